"""Promise 1: a guarantee is kept."""

from itertools import combinations

from tests.judge.promises.checks import KEPT, Findings, Occasion, check
from tests.judge.promises.cluster import Cluster, Pod, size_of
from tests.judge.promises.cover import AGES, reclaimable_for
from tests.judge.promises.preemption import Preemption
from tests.judge.promises.room import NOTHING, can_start, fits, keepers, least_that_must_go
from tests.judge.promises.waiting import (
    WaitingJob,
    first_in_line,
    guaranteed_to,
    is_within_guarantee,
    is_within_limit,
    may_claim_guarantee,
    waiting_jobs,
)
from tests.judge.scenes import RESOURCES


@check(1, Occasion.AT_REST)
def guarantee_waits(cluster: Cluster) -> Findings:
    """A job within its guarantee waits, though it would fit with borrowed work gone."""
    for queue in cluster.valid_queues():
        first = _first_that_could_run(queue.name, cluster)
        if first and all(guaranteed_to(job, cluster) for job in first):
            obstacles = [_borrowers_in_the_way(job, cluster, _room_of_rivals(job, cluster)) for job in first]
            yield f"{first[0]} waits, and only {_named(obstacles[0])} had to go" if all(obstacles) else KEPT


@check(1, Occasion.BEFORE_PREEMPTION)
def slow_victim_chosen(cluster: Cluster, preemption: Preemption) -> Findings:
    """A victim with over ten minutes of grace is reclaimed, though others would have done."""
    taker = preemption.taker
    if not (preemption.other_queues and is_within_guarantee(taker, cluster)):
        return
    slow = [pod for pod in preemption.victims if pod.has_long_grace]
    if slow and all(preemption.would_do(_quick(reclaimable_for(taker, cluster, age))) for age in AGES):
        yield f"{preemption}, and waits for {slow[0]} though quicker borrowers would do"
    else:
        yield KEPT


@check(1, Occasion.BEFORE_PREEMPTION)
def removal_forbidden(cluster: Cluster, preemption: Preemption) -> Findings:
    """A pod with `preemptionPolicy: Never` removes another, or a reclaim ignores `minRuntimeSeconds`."""
    taker = preemption.taker
    reclaimed = [pod for pod in preemption.victims if _is_reclaimed(pod, taker)]
    ripe = [pod for pod in reclaimed if cluster.now >= int(pod.bound) + cluster.queues[pod.queue].min_runtime]
    # A member that joined late goes with the rest of its gang.
    ripe_gangs = [pod.work for pod in ripe if pod.work.quorum]
    young = [pod for pod in reclaimed if pod not in ripe and pod.work not in ripe_gangs]
    if not taker.work.preempts:
        yield f"{preemption}, though it may never preempt"
    elif reclaimed:
        yield f"{preemption} before {young[0]} had had its minimum runtime" if young else KEPT


def has_a_rival(job: WaitingJob, cluster: Cluster) -> bool:
    """Whether room may be kept for a job with as good a claim, which this one cannot then insist on."""
    return bool(_rivals(job, cluster) or cluster.awaited())


def _rivals(job: WaitingJob, cluster: Cluster) -> list[WaitingJob]:
    def has_as_good_a_claim(other: WaitingJob) -> bool:
        is_outside_queues = not other.queue and other.is_nominated
        return other.queue != job.queue and (is_outside_queues or may_claim_guarantee(other, cluster))

    others = keepers(cluster, but=job)
    return list(filter(has_as_good_a_claim, others)) if is_within_guarantee(job, cluster) else others


def _room_of_rivals(job: WaitingJob, cluster: Cluster) -> dict[str, int]:
    """The most that they may keep on any one node.

    A rival that is owed a reclaim itself is no excuse: of two such jobs, at least one must start.
    """
    works = [rival.work for rival in _rivals(job, cluster) if not _is_owed_a_reclaim(rival, cluster)]
    most_gpus = max((node.gpus for node in cluster.nodes.values()), default=0)
    sizes = [size_of(pod.work, most_gpus) for pod in cluster.waiting() if pod.work in works]
    return {name: sum(size[name] for size in sizes) for name in RESOURCES}


def _is_owed_a_reclaim(job: WaitingJob, cluster: Cluster) -> bool:
    first = _first_that_could_run(job.queue, cluster) if job.queue not in cluster.invalid_queues else []
    return job in first and all(_borrowers_in_the_way(each, cluster, NOTHING) for each in first)


def _first_that_could_run(queue: str, cluster: Cluster) -> list[WaitingJob]:
    return first_in_line(queue, cluster, lambda job: can_start(job, cluster, cluster.placed()))


def _borrowers_in_the_way(job: WaitingJob, cluster: Cluster, set_aside: dict[str, int]) -> set[Pod] | None:
    if not job.work.preempts or fits(job, cluster):
        return None
    if not is_within_limit(job, cluster, with_nominees=True) or cluster.awaited():
        return None
    # Only the resources that it lacks are judged. Each choice of those that it is owed is tried as those.
    owed, unrationed = sorted(guaranteed_to(job, cluster)), set(RESOURCES) - cluster.rationed()
    choices = (each for count in range(1, len(owed) + 1) for each in combinations(owed, count))
    found = (_borrowers_that_free({*each, *unrationed}, job, cluster, set_aside) for each in choices)
    if not is_within_guarantee(job, cluster):
        # A job that borrows something has a claim only if it lacks something that it is owed.
        found = (gone for gone in found if gone and not fits(job, cluster, gone, unrationed))
    return next((gone for gone in found if gone and not _would_be_reclaimed(job, cluster, gone)), None)


def _would_be_reclaimed(job: WaitingJob, cluster: Cluster, gone: set[Pod]) -> bool:
    """Promise 6 forbids starting a job that borrows in part, if one that waits could then take its room."""
    others = (each for each in waiting_jobs(cluster) if each.queue != job.queue and each.work.preempts)
    return not is_within_guarantee(job, cluster) and any(
        guaranteed_to(other, cluster) and can_start(other, cluster, gone) for other in others
    )


def _borrowers_that_free(
    freeing: set[str], job: WaitingJob, cluster: Cluster, set_aside: dict[str, int]
) -> set[Pod] | None:
    def suffice(gone: set[Pod]) -> bool:
        return fits(job, cluster, gone, freeing, set_aside=set_aside)

    awaits_last_resort = any(not cluster.is_overdue(pod) for pod in cluster.leaving())
    for age in reversed(AGES):
        borrowers = set(reclaimable_for(job, cluster, age, lacking=freeing))
        if awaits_last_resort:
            borrowers = _quick(borrowers)
        if not suffice(borrowers):
            return None
    return least_that_must_go(_named(borrowers), cluster, 4, suffice) or borrowers


def _is_reclaimed(victim: Pod, taker: WaitingJob) -> bool:
    return victim.queue not in ("", taker.queue) and victim.work.priority >= taker.work.priority


def _quick(pods) -> set[Pod]:
    return {pod for pod in pods if not pod.has_long_grace}


def _named(pods: set[Pod]) -> list[Pod]:
    return sorted(pods, key=lambda pod: pod.number)
