"""Promise 2: covered work is safe from other Queues."""

from itertools import groupby, product

from tests.judge.promises.checks import KEPT, Findings, Occasion, check
from tests.judge.promises.cluster import Cluster, Pod
from tests.judge.promises.cover import AGES, Age, RunningJob, jobs_among, line_of
from tests.judge.promises.preemption import Preemption
from tests.judge.scenes import SYSTEM_PRIORITY


@check(2, Occasion.BEFORE_PREEMPTION)
def covered_work_taken(cluster: Cluster, preemption: Preemption) -> Findings:
    """A Queue is left with less covered work, for the sake of a pod outside it."""
    for queue in _losing_queues(preemption):
        if queue not in cluster.invalid_queues:
            yield _verdict(queue, cluster, preemption)


@check(2, Occasion.BEFORE_PREEMPTION)
def invalid_edit_exposes(cluster: Cluster, preemption: Preemption) -> Findings:
    """Work that was covered before an invalid edit of its Queue is removed for a pod outside it."""
    for queue in _losing_queues(preemption):
        if queue in cluster.invalid_queues:
            yield _verdict(queue, cluster, preemption)


@check(2, Occasion.BEFORE_PREEMPTION)
def outsider_reclaimed(cluster: Cluster, preemption: Preemption) -> Findings:
    """A pod in no Queue is removed by one that does not outrank it."""
    for pod in (each for each in preemption.victims if not each.queue):
        is_outranked = pod.work.priority < preemption.taker.work.priority
        yield KEPT if is_outranked else f"{preemption}, though {pod} is in no Queue"


def _losing_queues(preemption: Preemption) -> list[str]:
    if preemption.taker.work.priority == SYSTEM_PRIORITY:
        return []
    return sorted({pod.queue for pod in preemption.victims} - {"", preemption.taker.queue})


def _verdict(queue: str, cluster: Cluster, preemption: Preemption) -> str:
    # Whether room was kept for others cannot be seen, and it decides what the taker lacked.
    readings = product(AGES, (preemption.lacking, preemption.lacking_beside(())))
    lost = [_covered_pod_lost(queue, cluster, preemption, *reading) for reading in readings]
    return f"{preemption}, though the guarantee of {queue} covered {lost[0]}" if all(lost) else KEPT


def _covered_pod_lost(
    queue: str, cluster: Cluster, preemption: Preemption, age: Age, lacking: set[str]
) -> Pod | None:
    victims, guaranteed = set(preemption.victims), cluster.queues[queue].guaranteed
    line = line_of(queue, cluster, age, taken=victims)
    _put_victims_last_among_equals(line, victims, sorted(cluster.rationed()))
    survivors = jobs_among([pod for pod in cluster.running(queue) if pod not in victims], cluster, age)
    for job in (each for each in line if victims.intersection(each.pods)):
        contested = {name for name in lacking & cluster.rationed() if job.size[name]}
        # A guarantee of one resource is no title to another that the taker lacks.
        at_stake = (job.covered_in if job.is_covered else contested) if contested <= job.covered_in else ()
        if not all(_can_cover_as_much(survivors, line, name, guaranteed[name]) for name in at_stake):
            return next(pod for pod in job.pods if pod in victims)
    return None


def _put_victims_last_among_equals(line: list[RunningJob], victims: set[Pod], rationed: list[str]) -> None:
    """It is all one to a Queue which of two lone pods of one size and priority it loses."""
    alike: dict[tuple, list[RunningJob]] = {}
    for job in (each for each in line if not each.pods[0].work.quorum and len(each.pods) == 1):
        alike.setdefault((job.priority, *map(job.size.get, rationed)), []).append(job)
    for jobs in alike.values():
        for job, pods in zip(jobs, sorted((job.pods for job in jobs), key=victims.issuperset), strict=True):
            job.pods = pods


def _can_cover_as_much(
    survivors: list[RunningJob], line: list[RunningJob], name: str, guarantee: int
) -> bool:
    """Whether some choice of the survivors covers as much as before, from the top down to each priority."""
    totals, covered_before = {0}, 0
    for priority, jobs in groupby(line, key=lambda job: job.priority):
        covered_before += sum(job.size[name] for job in jobs if name in job.covered_in)
        for job in (each for each in survivors if each.priority == priority):
            totals |= {total + job.size[name] for total in totals if total + job.size[name] <= guarantee}
        totals = {total for total in totals if total >= covered_before}
    return bool(totals)
