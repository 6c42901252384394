"""Promise 3: idle room is shared by weight.

Shares of several resources can be compared in several fair ways, so these checks speak only where one
resource is rationed.
"""

from tests.judge.promises.checks import KEPT, Findings, Occasion, check
from tests.judge.promises.cluster import GANG_WAIT_SECONDS, PATIENCE_SECONDS, Cluster, Pod, held_by
from tests.judge.promises.cover import AGES, over_its_share, reclaimable_for
from tests.judge.promises.preemption import Preemption
from tests.judge.promises.room import can_start, keepers, least_that_must_go, nodes_kept_from
from tests.judge.promises.waiting import (
    WaitingJob,
    first_in_line,
    guaranteed_to,
    job_of,
    may_claim_guarantee,
    waiting_jobs,
)


@check(3, Occasion.AT_REST)
def one_borrower_has_everything(cluster: Cluster) -> Findings:
    """A Queue that borrows nothing waits, though another could give it room and still borrow as much."""
    if not (resource := _only_rationed(cluster)) or cluster.leaving():
        return
    if any(may_claim_guarantee(job, cluster) for job in waiting_jobs(cluster)):
        return
    for queue in (each.name for each in cluster.valid_queues() if each.name):
        first = [job for job in first_in_line(queue, cluster) if job.size[resource] and job.work.preempts]
        if first and first == first_in_line(queue, cluster) and over_its_share(queue, resource, cluster) <= 0:
            spared = [_what_could_be_spared(job, resource, cluster) for job in first]
            is_owed = all(spared) and not _would_lose_it(first[0], spared[0], cluster)
            yield f"{first[0]} waits, though {spared[0]} could go and leave no less" if is_owed else KEPT


@check(3, Occasion.BEFORE_PREEMPTION)
def reclaim_evens_nothing(cluster: Cluster, preemption: Preemption) -> Findings:
    """A borrower reclaims, and ends as far over its share as its victims' Queue was."""
    taker, resource = preemption.taker, _only_rationed(cluster)
    if resource not in preemption.lacking or may_claim_guarantee(taker, cluster):
        return
    own_loss = held_by(pod for pod in preemption.victims if pod.queue == taker.queue)[resource]
    after = over_its_share(taker.queue, resource, cluster, more=taker.size[resource] - own_loss)
    for queue in preemption.other_queues:
        if held_by(pod for pod in preemption.victims if pod.queue == queue)[resource]:
            before = over_its_share(queue, resource, cluster)
            yield (
                KEPT
                if after < before
                else f"{preemption}, and is {after:g} over its share; {queue} was {before:g}"
            )


@check(3, Occasion.BEFORE_PREEMPTION)
def victims_from_the_wrong_queue(cluster: Cluster, preemption: Preemption) -> Findings:
    """Another Queue could have lost no more, and would still have been as far over its share."""
    resource, losers = _only_rationed(cluster), {pod.queue for pod in preemption.victims}
    if resource not in preemption.lacking or len(losers) > 1 or not preemption.other_queues:
        return
    [loser], lost = losers, held_by(preemption.victims)[resource]
    borrowers = [
        pod for pod in reclaimable_for(preemption.taker, cluster, AGES[0]) if _is_easy_to_remove(pod)
    ]
    for queue in sorted({pod.queue for pod in borrowers} - losers):

        def is_fairer(gone: set[Pod], queue: str = queue) -> bool:
            amount = held_by(gone)[resource]
            left = over_its_share(queue, resource, cluster, more=-amount)
            return (
                amount <= lost
                and left >= over_its_share(loser, resource, cluster)
                and preemption.would_do(gone)
            )

        own = [pod for pod in borrowers if pod.queue == queue]
        fairer = least_that_must_go(own, cluster, min(len(preemption.victims), 4), is_fairer)
        yield (
            f"{preemption}, though {queue} is further over its share and could spare {fairer}"
            if fairer
            else KEPT
        )


@check(3, Occasion.BEFORE_BINDING)
def idle_room_to_the_wrong_queue(cluster: Cluster, pod: Pod, node: str) -> Findings:
    """Free room goes to a borrower, while a Queue that would still borrow less has long waited for it."""
    resource = _only_rationed(cluster)
    if not (resource and pod.queue) or pod.nominated or pod.replaces or pod.work.quorum:
        return
    winner = job_of([pod], cluster, node)
    if not winner.size[resource] or may_claim_guarantee(winner, cluster):
        return
    # Room may have been kept for a job that had waited long.
    if cluster.now >= pod.created + GANG_WAIT_SECONDS and winner.size[resource] > 1:
        return
    share = over_its_share(pod.queue, resource, cluster)
    for queue in (each.name for each in cluster.valid_queues() if each.name not in ("", pod.queue)):
        if first := first_in_line(queue, cluster):
            is_owed = all(_is_owed_room(job, share, resource, cluster) for job in first)
            with cluster.supposing_bound(pod, node):
                is_robbed = is_owed and not any(can_start(job, cluster) for job in first)
            yield f"{pod} took the room of {first[0]}, whose Queue borrows less" if is_robbed else KEPT


def _only_rationed(cluster: Cluster) -> str | None:
    rationed = cluster.rationed()
    return rationed.pop() if len(rationed) == 1 else None


def _is_easy_to_remove(pod: Pod) -> bool:
    return not pod.has_long_grace and pod.work.budget is None


def _is_owed_room(job: WaitingJob, winners_share: float, resource: str, cluster: Cluster) -> bool:
    return (
        job.size[resource] > 0
        and job.since + PATIENCE_SECONDS <= cluster.now
        and not (job.is_nominated or guaranteed_to(job, cluster))
        and over_its_share(job.queue, resource, cluster, more=job.size[resource]) < winners_share
        and can_start(job, cluster, kept=nodes_kept_from(job, cluster))
    )


def _what_could_be_spared(job: WaitingJob, resource: str, cluster: Cluster) -> set[Pod] | None:
    kept = set(cluster.nodes) if keepers(cluster, but=job) or cluster.awaited() else set()
    borrowers = [pod for pod in reclaimable_for(job, cluster, AGES[0]) if _is_easy_to_remove(pod)]
    after = over_its_share(job.queue, resource, cluster, more=job.size[resource])
    if can_start(job, cluster) or not can_start(job, cluster, borrowers, kept):
        return None
    for queue in sorted({pod.queue for pod in borrowers}):

        def evens_out(gone: set[Pod], queue: str = queue) -> bool:
            left = over_its_share(queue, resource, cluster, more=-held_by(gone)[resource])
            return left >= after and can_start(job, cluster, gone, kept)

        if spared := least_that_must_go([p for p in borrowers if p.queue == queue], cluster, 8, evens_out):
            return spared
    return None


def _would_lose_it(job: WaitingJob, gone: set[Pod], cluster: Cluster) -> bool:
    """Promise 6 forbids making room for a borrower that a waiting pod in no Queue would take by priority."""
    outsiders = (each for each in waiting_jobs(cluster) if not each.queue and each.work.preempts)
    return any(
        each.work.priority > job.work.priority and can_start(each, cluster, gone) for each in outsiders
    )
