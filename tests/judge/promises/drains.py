"""Promise 12: a drain causes no outage that waiting would avoid."""

from copy import copy

from tests.judge.history import Cause
from tests.judge.promises.checks import KEPT, Findings, Occasion, check
from tests.judge.promises.cluster import Cluster, Pod
from tests.judge.promises.room import fits
from tests.judge.promises.waiting import is_within_limit, job_of


@check(12, Occasion.BEFORE_DRAIN, needs_plain_jobs=False)
def drained_with_no_room(cluster: Cluster, pod: Pod) -> Findings:
    """A pod is evicted while its replacement fits on no node."""
    has_room = fits(job_of([pod], cluster), cluster, {pod, *cluster.leaving()})
    yield KEPT if has_room else f"{pod} was evicted, and its replacement fits nowhere"


@check(12, Occasion.AT_REST)
def replacement_left_waiting(cluster: Cluster) -> Findings:
    """A pod was drained, nothing else has happened, and its replacement has no node."""
    drained = (
        each for each in cluster.followed if isinstance(each, Pod) and each.was_removed_by(Cause.DRAIN)
    )
    for pod in (each for each in drained if each.replacement and each.replacement.gone_since is None):
        if not any(each.created >= pod.removal.at and not each.replaces for each in cluster.every_pod):
            new = pod.replacement
            if new.reason == "OverQuota" and pod.work.hangs:
                # Promise 5 counts a hung pod toward the limit, and waiting would not have changed that.
                continue
            yield KEPT if new.node else f"{pod} was evicted, and its replacement waits as {new.reason}"


@check(12, Occasion.BEFORE_DRAIN, needs_plain_jobs=False)
def too_many_down(cluster: Cluster, pod: Pod) -> Findings:
    """With no budget to allow it, more than a quarter of a workload is down, and more than one pod."""
    work = pod.work
    if work.budget is not None or not pod.is_ready:
        return
    if work.is_service:
        down = work.pods - sum(each.is_ready for each in cluster.running_of(work))
    else:
        # A Job's pods also wait for their turn, which is no outage.
        evicted = (
            each for each in cluster.every_pod if each.work is work and each.was_removed_by(Cause.DRAIN)
        )
        down = sum(each in cluster.awaited() or _is_starting(each.replacement) for each in evicted)
    yield (
        KEPT if down < max(1, work.pods // 4) else f"{pod} was evicted while {down} of {work.pods} were down"
    )


@check(12, Occasion.BEFORE_DRAIN)
def lesser_pod_takes_the_room(cluster: Cluster, pod: Pod) -> Findings:
    """Wherever a drained pod's replacement goes, it takes the room that a more important one had."""
    if cluster.awaited() or pod.work.shares_a_claim:
        return
    for other in (each for each in cluster.running() if each.node in cluster.drained and _is_due(each)):
        job = job_of([other], cluster)
        if (
            other.work.priority > pod.work.priority
            and is_within_limit(job, cluster, {other})
            and fits(job, cluster)
        ):
            has_room = _leaves_room(pod, other, cluster)
            yield KEPT if has_room else f"{pod} was evicted, and takes the room of {other}"


def _is_starting(pod: Pod | None) -> bool:
    return pod is not None and not (pod.is_ready or pod.is_leaving or pod.gone_since)


def _is_due(pod: Pod) -> bool:
    work = pod.work
    return work.has_controller and not (work.quorum or work.protection or work.shares_a_claim)


def _leaves_room(pod: Pod, other: Pod, cluster: Cluster) -> bool:
    """Whether both replacements fit at once. It tries the first on every node."""
    for node in cluster.nodes.values():
        trial = copy(cluster)
        trial.nodes, trial.remembered = {node.name: node}, {}
        if fits(job_of([pod], trial), trial, cluster.leaving()):
            replacement = copy(pod)
            replacement.node, replacement.node_gpus = node.name, node.gpus
            trial.nodes, trial.pods, trial.remembered = cluster.nodes, cluster.pods | {"": replacement}, {}
            if fits(job_of([other], trial), trial, cluster.leaving()):
                return True
    return False
