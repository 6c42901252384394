"""Promise 10: a move costs no availability and no work. Promise 11: a move makes nothing worse."""

from tests.judge.history import Cause, Removal
from tests.judge.promises.checks import KEPT, Findings, Occasion, check
from tests.judge.promises.cluster import Cluster, Pod
from tests.judge.scenes import SYSTEM_PRIORITY

_MEASURED_AFTER_SECONDS = 180
_HOT_SHARE = 0.8


@check(10, Occasion.BEFORE_MOVE, needs_plain_jobs=False)
def move_costs_availability(cluster: Cluster, pod: Pod, move: Removal) -> Findings:
    """A workload's last ready pod is moved, or a pod of one that is being rolled out."""
    own = [each for each in cluster.pods.values() if each.work is pod.work and not each.is_leaving]
    if pod.is_ready and sum(each.is_ready for each in own) == 1:
        yield f"{pod} was moved, and was its workload's last ready pod"
    else:
        is_rolling = len({each.revision for each in own}) > 1
        yield f"{pod} was moved in the middle of a rollout" if is_rolling else KEPT


@check(10, Occasion.BEFORE_MOVE, needs_plain_jobs=False)
def move_costs_work(cluster: Cluster, pod: Pod, move: Removal) -> Findings:
    """A pod is moved that is critical, protected, or no service's."""
    work = pod.work
    is_exempt = not work.is_service or work.protection or work.priority == SYSTEM_PRIORITY
    yield f"{pod} was moved, though it must stay" if is_exempt else KEPT


@check(11, Occasion.BEFORE_BINDING, needs_plain_jobs=False)
def preference_met_worse(cluster: Cluster, pod: Pod, node: str) -> Findings:
    """A moved pod's replacement goes to a node that suits its declared preferences less."""
    old = pod.replaces
    if old in cluster.followed and old.was_removed_by(Cause.MOVE):
        before, after = _drawbacks(old.node, pod, cluster), _drawbacks(node, pod, cluster)
        worse = [name for name in before if after[name] > before[name]]
        yield f"{old} went from {old.node} to {node}, which is worse for {worse[0]}" if worse else KEPT


@check(11, Occasion.BEFORE_MOVE, needs_plain_jobs=False)
def moved_beyond_measured_memory(cluster: Cluster, pod: Pod, move: Removal) -> Findings:
    """A pod is moved to a node that cannot bear what it and the pods there are measured to use."""
    if not cluster.is_measured:
        return
    there = (each for each in cluster.running() if each.node == move.node)
    known = [each for each in there if each.replaces or each.bound + _MEASURED_AFTER_SECONDS < cluster.now]
    coming = [each for each in cluster.awaited() if each.removal.node == move.node]
    used = sum(each.work.uses_memory or each.work.memory for each in [pod, *known, *coming])
    is_overfull = used > cluster.every_node[move.node].memory
    yield f"{pod} was moved to {move.node}, whose pods then use {used} GiB" if is_overfull else KEPT


@check(11, Occasion.AT_REST)
def plan_misses_its_goal(cluster: Cluster) -> Findings:
    """Pods were moved, nothing else has happened, and what they were moved for has not come about."""
    moved = [each for each in cluster.followed if isinstance(each, Pod) and each.was_removed_by(Cause.MOVE)]
    for pod in () if cluster.leaving() else moved:
        later = [each for each in cluster.every_pod if each.created >= pod.removal.at]
        if any(not each.replaces for each in later) or cluster.last_end > pod.bound_number:
            continue
        is_reached = _has_reached_its_goal(pod, cluster)
        yield KEPT if is_reached else f"{pod} was moved from {pod.node} for {pod.removal.goal}, to no end"


def _has_reached_its_goal(moved: Pod, cluster: Cluster) -> bool:
    since, source = moved.removal.at, cluster.every_node[moved.node]
    if moved.removal.goal == "MakeRoom":
        return any(pod.node and pod.bound >= since and not pod.replaces for pod in cluster.every_pod)
    stayed = [pod for pod in cluster.running() if pod.node == source.name and pod.bound <= since]
    if moved.removal.goal == "Consolidate":
        return not stayed
    cpus = sum(pod.work.uses_cpus or pod.work.cpus for pod in stayed)
    memory = sum(pod.work.uses_memory or pod.work.memory for pod in stayed)
    return cpus <= _HOT_SHARE * source.cpus and memory <= _HOT_SHARE * source.memory


def _drawbacks(name: str, pod: Pod, cluster: Cluster) -> dict[str, int]:
    """What speaks against this node, by each preference. Less is better."""
    node, prefers = cluster.every_node[name], pod.work.prefers
    peers = [cluster.every_node[each.node] for each in cluster.running_of(pod.work)]
    drawbacks = {"PreferNoSchedule": int(node.avoided)}
    if prefers == "spread":
        drawbacks["its spread"] = sum(each.rack == node.rack for each in peers)
    elif prefers == "apart":
        drawbacks["its anti-affinity"] = peers.count(node)
    elif prefers:
        drawbacks["its node affinity"] = int(node.model != prefers)
    return drawbacks
