"""What must hold when Berth moves a pod: the move costs no availability and no work."""

from tests.soak.checker import fields as f
from tests.soak.checker import workloads
from tests.soak.checker.checks import Check
from tests.soak.checker.past import Past

_LEAST_CRITICAL_PRIORITY = 2_000_000_000


def is_announced(view, pod):
    """Whether a RebalancePolicy's status lists the pod. Only that tells a move's eviction from a drain's."""
    moves = (
        move for each in view.every("RebalancePolicy") for move in each.get("status", {}).get("moves", ())
    )
    return any(move["uid"] == f.uid(pod) for move in moves)


def objections(past: Past, pod, at):
    """The view shows the pod as it was just before. The policy lifts no exemption."""
    if f.priority(pod) >= _LEAST_CRITICAL_PRIORITY:
        yield Check.MOVED_CRITICAL
    if f.owner_kind(pod) in ("Job", "PyTorchJob"):
        yield Check.MOVED_JOB
    if int(f.annotations(pod).get(f.GROUP_SIZE, 1)) > 1 or f.gang_of(pod):
        yield Check.MOVED_FROM_A_GROUP
    if f.is_protected(pod):
        yield Check.MOVED_PROTECTED
    if f.is_healthy(pod) and _ready_peers(past, pod, at) == 0:
        yield Check.MOVED_LAST_READY
    if _rolling_since(past, pod) < past.seen_until(pod, at):
        yield Check.MOVED_IN_ROLLOUT


def _ready_peers(past, pod, at):
    """The most that Berth could believe there to be."""
    ready = sum(map(f.is_healthy, workloads.pods_of(past.view, pod)))
    return ready - 1 + past.unseen_losses(pod, at)


def _rolling_since(past, pod):
    """Since when its workload has had a pod that a rollout is to replace. Infinity if it has none."""
    view = past.view
    old = (
        f.revision(other)
        for other in workloads.pods_of(view, pod)
        if workloads.is_outdated(view, other)
        and not f.is_leaving(other)
        # Once the old ReplicaSet wants no pods, the rollout has nothing left to decide.
        and workloads.controller_of(view, other)["spec"]["replicas"]
    )
    oldest = min(old, default=float("inf"))
    begun = past.revised_at[workloads.key_of(view, pod)]
    return min((at for revision, at in begun.items() if revision > oldest), default=float("inf"))
