"""Promise 6: no work is lost needlessly. Promise 9: a Job survives."""

from collections import Counter

from tests.judge.history import Cause
from tests.judge.promises.checks import KEPT, Findings, Occasion, check
from tests.judge.promises.cluster import PATIENCE_SECONDS, Cluster, Pod, held_by
from tests.judge.promises.cover import AGES, reclaimable_for
from tests.judge.promises.gangs import quorum_taken_for_spares
from tests.judge.promises.preemption import Preemption
from tests.judge.promises.room import least_that_must_go
from tests.judge.promises.waiting import is_within_guarantee

_BERTHS_OWN = Cause.PREEMPTION, Cause.MOVE, Cause.RESTART


@check(6, Occasion.BEFORE_PREEMPTION)
def needless_victim(cluster: Cluster, preemption: Preemption) -> Findings:
    """A part of the victims would have done."""
    least = preemption.smaller_part
    if least is None:
        yield KEPT
    elif not any(quorum_taken_for_spares(cluster, preemption)):
        yield f"{preemption}, though {least or 'none'} would have done"


@check(6, Occasion.BEFORE_PREEMPTION)
def far_more_victims_than_needed(cluster: Cluster, preemption: Preemption) -> Findings:
    """Half as many pods of the same Queue, no larger together and no more important, would have done."""
    taker, victims = preemption.taker, preemption.victims
    queues, lowest = {pod.queue for pod in victims}, min(pod.work.priority for pod in victims)
    if len(victims) < 2 or len(taker.pods) > 1 or len(queues) > 1 or preemption.smaller_part is not None:
        return
    pool = reclaimable_for(taker, cluster, AGES[0]) if preemption.other_queues else cluster.running()
    if not preemption.other_queues and queues - {taker.queue, ""}:
        return
    cheap = (pod for pod in pool if pod.queue in queues and pod.work.priority <= lowest)
    easy = [pod for pod in cheap if not pod.has_long_grace and pod.work.budget is None]

    def is_better(gone: set[Pod]) -> bool:
        lost, instead = held_by(victims), held_by(gone)
        return all(instead[name] <= lost[name] for name in lost) and preemption.would_do(gone)

    fewer = least_that_must_go(easy, cluster, len(victims) // 2, is_better)
    yield f"{preemption}, though {fewer} would have done" if fewer else KEPT


@check(6, Occasion.AT_REST)
def victims_went_in_vain(cluster: Cluster) -> Findings:
    """The victims have gone, nothing else has happened, and the job that removed them still waits."""
    for preemption in (each for each in cluster.followed if isinstance(each, Preemption)):
        taker, involved = preemption.taker, {pod.work.name for pod in preemption.victims}
        later = (pod for pod in cluster.every_pod if pod.number > preemption.number)
        if any(pod.work.name not in involved for pod in later) or cluster.leaving():
            continue
        waits = all(not pod.node and pod.gone_since is None for pod in taker.pods)
        has_started = any(
            pod.work is taker.work and pod.bound_number > preemption.number for pod in cluster.every_pod
        )
        yield f"{preemption}, and did not start" if waits and not has_started else KEPT


@check(6, Occasion.BEFORE_PREEMPTION)
def bound_only_to_be_removed(cluster: Cluster, preemption: Preemption) -> Findings:
    """A pod was bound while a job waited, and a moment later it, or its like, is removed for that job."""
    taker = preemption.taker
    # A wait that ends by itself may have made the preemption possible only now.
    if any(queue.min_runtime for queue in cluster.queues.values()) or any(
        map(cluster.is_overdue, cluster.leaving())
    ):
        return
    news = max(cluster.last_step, cluster.last_end, taker.pods[-1].number, _last_arrival(preemption, cluster))
    recent = [
        p for p in cluster.running() if p.bound_number > news and p.bound + PATIENCE_SECONDS >= cluster.now
    ]
    if direct := [pod for pod in preemption.victims if pod in recent]:
        yield f"{preemption}, though {direct[0]} was bound while it already waited"
        return
    lowest = min(pod.work.priority for pod in preemption.victims)
    borrowers = set(reclaimable_for(taker, cluster, AGES[0]))
    in_the_way = {
        p
        for p in recent
        if p in borrowers and p.queue in preemption.other_queues and p.work.priority <= lowest
    }
    if in_the_way and is_within_guarantee(taker, cluster) and preemption.would_do(in_the_way):
        yield f"{preemption}, since {in_the_way} had been bound while it already waited"
    else:
        yield KEPT


@check(6, Occasion.AFTER_INSTANT)
def never_comes_to_rest(cluster: Cluster) -> Findings:
    """With no arrivals, one workload loses its pods again and again."""
    if not cluster.removed_now:
        return
    calm_since = max(cluster.last_step, cluster.last_end)
    removed = (pod for pod in cluster.every_pod if pod.was_removed_by(*_BERTHS_OWN))
    losses = Counter(pod.work.name for pod in removed if pod.bound_number > calm_since)
    restless = [name for name, count in losses.items() if count > 3 * cluster.works[name].pods + 3]
    yield f"{restless[0]} has lost {losses[restless[0]]} pods with no arrivals" if restless else KEPT


@check(9, Occasion.FAILURE_COUNTED, needs_plain_jobs=False)
def backoff_limit_spent(cluster: Cluster, pod: Pod) -> Findings:
    """A Job counts a loss as a failure that Kubernetes itself would not have caused."""
    if pod.was_removed_by(Cause.MOVE, Cause.RESTART):
        yield f"the removal of {pod} counts toward its Job's backoffLimit"
    elif pod.was_removed_by(Cause.PREEMPTION):
        taker = pod.taker.work
        is_plain_preemption = pod.work.priority < taker.priority and (
            pod.node == pod.removal.node or taker.quorum
        )
        yield (
            KEPT
            if is_plain_preemption
            else f"the loss of {pod} to {pod.taker} counts toward its Job's backoffLimit"
        )


def _last_arrival(preemption: Preemption, cluster: Cluster) -> int:
    """Of a pod that has room or is in the taker's line, and that Berth could not foresee."""
    lost = (pod for pod in cluster.every_pod if pod.was_removed_by(*_BERTHS_OWN))
    foreseen = {pod.work.name for pod in lost}
    others = (pod for pod in cluster.pods.values() if pod.work.name not in foreseen)
    queue = preemption.taker.queue
    return max((p.number for p in others if p.node or p.nominated or (queue and p.queue == queue)), default=0)
