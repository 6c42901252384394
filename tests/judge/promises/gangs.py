"""Promise 7: a gang runs whole, or gives its room back."""

from tests.judge.history import Cause
from tests.judge.promises.checks import KEPT, Findings, Occasion, check
from tests.judge.promises.cluster import REPAIR_SECONDS, Cluster, Pod
from tests.judge.promises.preemption import Preemption
from tests.judge.promises.room import can_start, keepers
from tests.judge.promises.waiting import WaitingJob, job_of, waiting_jobs


@check(7, Occasion.AFTER_INSTANT, needs_plain_jobs=False)
def gang_bound_in_part(cluster: Cluster) -> Findings:
    """Members are bound, and the gang still lacks its quorum."""
    removed_from = {pod.work.name for pod in cluster.removed_now}
    for name in {pod.work.name for pod in cluster.bound_now if pod.work.quorum} - removed_from:
        yield f"{name} was bound without its quorum" if name in cluster.broken_since else KEPT


@check(7, Occasion.AFTER_INSTANT, needs_plain_jobs=False)
def gang_left_in_part(cluster: Cluster) -> Findings:
    """Berth takes a member of the quorum, and leaves the others running."""
    taken = (
        pod for pod in cluster.removed_now if pod.work.quorum and not pod.was_removed_by(Cause.NO_EXECUTE)
    )
    for pod in taken:
        is_broken = cluster.broken_since.get(pod.work.name) == cluster.now
        yield f"{pod} was removed, and {cluster.running_of(pod.work)} hold their room" if is_broken else KEPT


@check(7, Occasion.BEFORE_PREEMPTION)
def quorum_taken_for_spares(cluster: Cluster, preemption: Preemption) -> Findings:
    """A gang loses its quorum, though its spare members would have done."""
    for name in dict.fromkeys(pod.work.name for pod in preemption.victims):
        work = cluster.works[name]
        members = cluster.running_of(work)
        if 0 < work.quorum < len(members):
            is_ended = sum(pod not in preemption.victims for pod in members) < work.quorum
            spares = is_ended and preemption.smaller_part and preemption.smaller_part.intersection(members)
            is_needless = spares and len(spares) < len(members)
            yield f"{preemption}, though its spare members {spares} would have done" if is_needless else KEPT


@check(7, Occasion.AT_REST)
def broken_gang_stays(cluster: Cluster) -> Findings:
    """A gang has been broken for ten minutes, and would fit whole or is in another job's way."""
    for name, since in cluster.broken_since.items():
        work = cluster.works[name]
        if not work.has_controller or cluster.now < since + REPAIR_SECONDS or cluster.succeeded[name]:
            continue
        if work.queue in cluster.invalid_queues:
            # Its pods could not start again.
            continue
        members = cluster.running_of(work)
        # Until its lost members have gone, the controller may not make them again.
        gone = set(members)
        whole = job_of([members[0]] * work.quorum, cluster)
        others = [job for job in waiting_jobs(cluster) if job.work is not work]
        can_be_made = work.kind == "Job" and not work.ignores_disruption
        can_be_made = can_be_made or not any(pod.work is work for pod in cluster.leaving())
        if can_be_made and can_start(whole, cluster, gone) and not keepers(cluster, but=whole):
            yield f"{name} has been broken since {since:g}, and would fit whole"
        elif blocked := [job for job in others if _waits_for(gone, job, cluster)]:
            yield f"{name} has been broken since {since:g}, and {blocked[0]} waits for its room"
        else:
            yield KEPT


@check(7, Occasion.BEFORE_RESTART, needs_plain_jobs=False)
def gang_restarted_too_soon(cluster: Cluster, member: Pod) -> Findings:
    """A gang is restarted that has no controller, or has not been broken for ten minutes."""
    since = cluster.broken_since.get(member.work.name, cluster.now)
    is_due = member.work.has_controller and cluster.now >= int(since) + REPAIR_SECONDS
    yield KEPT if is_due else f"{member} was deleted, though its gang has been broken only since {since:g}"


def _waits_for(members: set, job: WaitingJob, cluster: Cluster) -> bool:
    is_valid = job.queue not in cluster.invalid_queues
    return is_valid and not can_start(job, cluster) and can_start(job, cluster, members)
