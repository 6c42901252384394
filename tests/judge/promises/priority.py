"""Promise 4: priority works inside a Queue."""

from tests.judge.promises.checks import KEPT, Findings, Occasion, check
from tests.judge.promises.cluster import GANG_WAIT_SECONDS, PATIENCE_SECONDS, Cluster, Pod
from tests.judge.promises.cover import AGES, reclaimable_for
from tests.judge.promises.guarantees import has_a_rival
from tests.judge.promises.preemption import Preemption
from tests.judge.promises.room import can_start, fits, keepers, nodes_kept_from
from tests.judge.promises.waiting import (
    WaitingJob,
    first_in_line,
    is_within_guarantee,
    is_within_limit,
    may_claim_guarantee,
    waiting_jobs,
)


@check(4, Occasion.AT_REST)
def lesser_jobs_stay(cluster: Cluster) -> Findings:
    """The first in line waits for room or for quota that its Queue's jobs of lower priority hold."""
    for queue in (each.name for each in cluster.valid_queues()):
        first = first_in_line(queue, cluster)
        if not first or not all(job.work.preempts and _lesser_pods(job, cluster) for job in first):
            continue
        # A job that another Queue's guarantee would then remove is rightly not started.
        if any(job.queue != queue and may_claim_guarantee(job, cluster) for job in waiting_jobs(cluster)):
            continue
        is_held_up = all(_only_lesser_pods_are_in_the_way(job, cluster) for job in first)
        why = "room" if is_within_limit(first[0], cluster) else "quota"
        yield (
            f"{first[0]} waits for {why} that {_lesser_pods(first[0], cluster)} hold" if is_held_up else KEPT
        )


@check(4, Occasion.AT_REST)
def lesser_jobs_and_borrowers_stay(cluster: Cluster) -> Findings:
    """The first in line would be covered in its lesser jobs' place, and waits for them and for borrowers."""
    if cluster.leaving():
        return
    for queue in (each.name for each in cluster.valid_queues()):
        first = first_in_line(queue, cluster)
        if not first or not all(_is_covered_in_place_of_lesser_pods(job, cluster) for job in first):
            continue
        if not any(has_a_rival(job, cluster) for job in first):
            is_held_up = all(_lesser_pods_and_borrowers_are_in_the_way(job, cluster) for job in first)
            lesser = _lesser_pods(first[0], cluster)
            yield f"{first[0]} waits, though only {lesser} and borrowers had to go" if is_held_up else KEPT


@check(4, Occasion.BEFORE_PREEMPTION)
def own_jobs_go_before_borrowers(cluster: Cluster, preemption: Preemption) -> Findings:
    """A job within its guarantee preempts in its own Queue, though it could have reclaimed."""
    taker = preemption.taker
    if not is_within_guarantee(taker, cluster, with_nominees=True) or preemption.would_do(set()):
        return
    own = [pod for pod in preemption.victims if pod.queue == taker.queue]

    def could_reclaim(age) -> bool:
        borrowers = reclaimable_for(taker, cluster, age)
        return preemption.would_do({p for p in borrowers if not p.has_long_grace and p.work.budget is None})

    is_needless = own and all(map(could_reclaim, AGES))
    yield f"{preemption}, though other Queues' borrowers would have done" if is_needless else KEPT


@check(4, Occasion.BEFORE_PREEMPTION)
def greater_job_goes_first(cluster: Cluster, preemption: Preemption) -> Findings:
    """A pod is preempted in its own Queue, though that Queue's pods of lower priority would have done."""
    taker, victims = preemption.taker, preemption.victims
    if any(pod.queue != taker.queue for pod in victims) or preemption.would_do(set()):
        return
    # Room that is made where a job ahead in line keeps it would go to that job.
    ahead = (job for job in keepers(cluster, but=taker) if job.queue == taker.queue and not job.is_nominated)
    if any((-job.work.priority, job.since) < (-taker.work.priority, taker.since) for job in ahead):
        return
    top = max(pod.work.priority for pod in victims)
    # A budget, or a gang that would be broken, is a fair reason to spare a pod.
    easy = (pod for pod in _lesser_pods(taker, cluster) if pod.work.budget is None and not pod.work.quorum)
    if lesser := {pod for pod in easy if pod.work.priority < top}:
        yield (
            f"{preemption}, though pods of lower priority would have done"
            if preemption.would_do(lesser)
            else KEPT
        )


@check(4, Occasion.BEFORE_BINDING)
def first_in_line_overtaken(cluster: Cluster, pod: Pod, node: str) -> Findings:
    """After `--gang-wait`, a job from further back takes the last room or quota that the first could get."""
    first = first_in_line(pod.queue, cluster)
    if len(first) != 1 or first[0].work is pod.work or pod.queue in cluster.invalid_queues:
        return
    [job] = first
    due = _first_since(job, cluster) + GANG_WAIT_SECONDS + PATIENCE_SECONDS
    if cluster.now < due or pod.replaces or pod.nominated or pod.work.name in cluster.broken_since:
        return
    # The devices are held already. Its running peers may need it in order to end.
    if pod.work.shares_a_claim and cluster.running_of(pod.work):
        return
    # A service that is nominated there will take part of that room for good.
    if any(other.nominated == node and not other.can_end for other in cluster.waiting()):
        return
    # Whichever nodes Berth keeps for the job, the pods that were let past it must not be in its way.
    overtakers = [each for each in cluster.running(pod.queue) if each.bound >= due]
    ending = {each for each in cluster.placed() if each.can_end and not job.needs(each)} - {*overtakers}
    if not _would_start(job, cluster, ending):
        return
    with cluster.supposing_bound(pod, node):
        is_blocked = not _would_start(job, cluster, ending)
    yield f"{pod} took what {job} has waited for since {job.since:g}" if is_blocked else KEPT


def _lesser_pods(job: WaitingJob, cluster: Cluster) -> list[Pod]:
    lesser = (pod for pod in cluster.running(job.queue) if pod.work.priority < job.work.priority)
    return [pod for pod in lesser if not pod.has_long_grace]


def _only_lesser_pods_are_in_the_way(job: WaitingJob, cluster: Cluster) -> bool:
    lesser = _lesser_pods(job, cluster)
    return not can_start(job, cluster) and can_start(job, cluster, lesser, nodes_kept_from(job, cluster))


def _is_covered_in_place_of_lesser_pods(job: WaitingJob, cluster: Cluster) -> bool:
    lesser = _lesser_pods(job, cluster)
    return job.work.preempts and bool(lesser) and is_within_guarantee(job, cluster, lesser)


def _lesser_pods_and_borrowers_are_in_the_way(job: WaitingJob, cluster: Cluster) -> bool:
    lesser = set(_lesser_pods(job, cluster))
    choices = [set(reclaimable_for(job, cluster, age)) for age in AGES]
    return not fits(job, cluster, lesser) and all(
        can_start(job, cluster, lesser | borrowers)
        and not (is_within_guarantee(job, cluster) and can_start(job, cluster, borrowers))
        for borrowers in choices
    )


def _would_start(job: WaitingJob, cluster: Cluster, gone: set[Pod]) -> bool:
    return is_within_limit(job, cluster, gone) and fits(job, cluster, gone)


def _first_since(job: WaitingJob, cluster: Cluster) -> float:
    """When it came, or when the last pod that was ahead of it stopped waiting."""
    place = -job.work.priority, job.since
    ahead = (
        p for p in cluster.every_pod if p.queue == job.queue and (-p.work.priority, int(p.created)) <= place
    )
    return max([job.since, *(pod.bound or pod.gone_since or 0 for pod in ahead)])
