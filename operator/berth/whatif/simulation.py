"""Runs the operator's own scheduler on a copy of the cluster, and grants all that it asks for at once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from msgspec.structs import replace

from berth.engine.decisions import Bind, Preempt, Report
from berth.engine.policy import Policy
from berth.engine.scheduler import Scheduler
from berth.model.checking import nearest
from berth.model.errors import BerthError
from berth.model.eviction import belongs_to_node
from berth.model.frozen import FrozenMap
from berth.model.groupings import Budget
from berth.model.node import HOSTNAME, Node
from berth.model.pod import Pod
from berth.model.quantity import CPU, MEMORY, PODS, is_extended
from berth.model.storage import CSINode
from berth.plugins import Cluster
from berth.whatif.world import Stage

MOST_ADDED = 50_000


class Usage(NamedTuple):
    totals: dict[str, tuple[int, int]]
    """By resource: requested and allocatable, over the nodes that take pods."""
    nodes: dict[str, float]
    """For each node, the share of its fullest resource. A cordoned one has -1."""
    nodes_in_use: int
    """Those with a pod that is not a DaemonSet's."""


@dataclass
class Plan:
    pods: Sequence[Pod]
    drained: Sequence[str] = ()
    added: Sequence[tuple[int, str]] = ()
    """How many nodes, like which."""
    removed: Sequence[Pod] = ()
    """Running pods to take off before anything is placed."""
    policies: dict[str, Policy] | None = None
    preempts: bool = True


@dataclass
class Outcome:
    before: Usage
    after: Usage
    placed: list[Pod] = field(default_factory=list)
    pending: list[tuple[Pod, str]] = field(default_factory=list)
    preempted: list[Pod] = field(default_factory=list)
    added: list[str] = field(default_factory=list)


Progress = Callable[[int, int], None]
"""Told how many pods have been decided, and of how many."""


def simulate(plan: Plan, stage: Stage, now: float, progress: Progress = lambda *_: None) -> Outcome:
    cluster = stage.cluster
    before = usage(cluster)
    with cluster.trial():
        added = [
            name for number, like in plan.added for name in _add_nodes(number, _node(like, cluster), cluster)
        ]
        moved = [pod for name in dict.fromkeys(plan.drained) for pod in _drain(_node(name, cluster), stage)]
        for pod in plan.removed:
            cluster.delete(pod.uid)
        blocked = [(pod, why) for pod in moved if (why := _held_by_budget(pod, cluster))]
        stuck = {pod.uid for pod, _ in blocked}
        pods = [*(pod for pod in moved if pod.uid not in stuck), *plan.pods]
        scheduler = stage.scheduler({pod.spec.scheduler_name for pod in pods}, plan.policies, plan.preempts)
        messages, preempted = _run(scheduler, pods, now, progress)
        outcome = Outcome(before, usage(cluster), pending=blocked, preempted=preempted, added=added)
        for pod in pods:
            if isinstance(placed := cluster.get(pod.uid), Pod):
                outcome.placed.append(placed)
            else:
                outcome.pending.append(
                    (pod, messages.get(pod.uid, "It waits for its scheduling gates to be lifted."))
                )
    return outcome


def fewest_nodes(plan: Plan, like: str, stage: Stage, now: float, progress: Progress) -> Outcome:
    """With the fewest more nodes like this one that place as many pods as any number would."""

    def attempt(number: int) -> Outcome:
        more = Plan(
            plan.pods, plan.drained, [*plan.added, (number, like)], plan.removed, plan.policies, plan.preempts
        )
        return simulate(more, stage, now, progress)

    def trouble(outcome: Outcome) -> int:
        return len(outcome.pending) + len(outcome.preempted)

    best = attempt(0)
    too_few, enough = -1, 0
    # A node for each pod is always as good as more.
    most = min(trouble(best), MOST_ADDED)
    for number in (min(2**power, most) for power in range(most.bit_length() + 1)):
        if trouble(best) and trouble(outcome := attempt(number)) < trouble(best):
            too_few, enough, best = max(enough, number // 2), number, outcome
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        if trouble(outcome := attempt(middle)) <= trouble(best):
            enough, best = middle, outcome
        else:
            too_few = middle
    return best


def usage(cluster: Cluster) -> Usage:
    nodes, open_nodes = cluster.nodes, ~cluster.nodes.cordoned
    special = sorted(
        {name for node in nodes for name, n in node.allocatable.items() if n and is_extended(name)}
    )
    totals, fullest = {}, nodes.allocatable(PODS) * 0.0
    for resource in (CPU, MEMORY, *special, PODS):
        requested, allocatable = cluster.pods.requested(resource), nodes.allocatable(resource)
        totals[resource] = sum(requested[open_nodes].tolist()), sum(allocatable[open_nodes].tolist())
        fullest = fullest.clip(min=requested / allocatable.clip(min=1))
    shares = {
        node.name: -1 if node.cordoned else share for node, share in zip(nodes, fullest.tolist(), strict=True)
    }
    in_use = sum(not all(map(belongs_to_node, cluster.pods.on(node.name))) for node in nodes)
    return Usage(totals, shares, in_use)


def _run(
    scheduler: Scheduler, pods: list[Pod], now: float, progress: Progress
) -> tuple[dict[str, str], list[Pod]]:
    messages: dict[str, str] = {}
    decided: set[str] = set()
    preempted: list[Pod] = []
    for pod in pods:
        scheduler.put(pod, now)
    while (decisions := scheduler.step(now)) is not None:
        for decision in decisions:
            if isinstance(decision, Preempt):
                preempted += decision.victims
                for victim in decision.victims:
                    messages[victim.uid] = "It was placed, and then preempted."
                    scheduler.delete(victim.uid, now)
            elif isinstance(decision, Bind | Report):
                decided.add(decision.pod.uid)
                if isinstance(decision, Report):
                    messages[decision.pod.uid] = decision.message
        progress(len(decided), len(pods))
    return messages, preempted


def _node(name: str, cluster: Cluster) -> Node:
    node = cluster.nodes.get(name)
    if node is None:
        meant = nearest(name, (node.name for node in cluster.nodes))
        raise BerthError(
            f"the cluster has no node {name!r}" + (f"; did you mean {meant!r}?" if meant else "")
        )
    return node


def _add_nodes(number: int, like: Node, cluster: Cluster) -> Iterator[str]:
    """Each is healthy, has no images yet, and carries the same DaemonSet pods."""
    taints = tuple(taint for taint in like.taints if not taint.key.startswith("node.kubernetes.io/"))
    daemons = [pod for pod in cluster.pods.on(like.name) if belongs_to_node(pod) and not pod.terminating]
    limits = cluster.objects.get(CSINode, like.name)
    names = (name for index in count(1) if cluster.nodes.get(name := f"{like.name}-new-{index}") is None)
    for _, name in zip(range(number), names, strict=False):
        labels = FrozenMap(like.labels | {HOSTNAME: name})
        fresh = replace(like, uid=f"new/{name}", name=name, labels=labels, cordoned=False, images=FrozenMap())
        cluster.put(replace(fresh, taints=taints, tainted_at=(None,) * len(taints)))
        for pod in daemons:
            cluster.put(replace(pod, uid=f"new/{name}/{pod.uid}", node_name=name))
        if limits is not None:
            cluster.put(replace(limits, uid=f"new/CSINode/{name}", name=name))
        yield name


def _drain(node: Node, stage: Stage) -> list[Pod]:
    """As `kubectl drain` would: cordons it, and gives back the pods that must go elsewhere."""
    cluster, moved = stage.cluster, []
    cluster.put(replace(node, cordoned=True))
    for pod in [pod for pod in cluster.pods.on(node.name) if not belongs_to_node(pod)]:
        cluster.delete(pod.uid)
        if not pod.terminating:
            moved.append(unplaced(pod))
        if pod.owner is None:
            stage.world.note("that drained pods with no controller would not be recreated")
    return moved


def _held_by_budget(pod: Pod, cluster: Cluster) -> str | None:
    for budget in cluster.objects.selecting(Budget, pod.namespace, pod.labels):
        if budget.disruptions_allowed <= 0:
            return f"It cannot be evicted: PodDisruptionBudget {budget.name} allows no disruption now."
    return None


def unplaced(pod: Pod) -> Pod:
    return replace(pod, node_name="", nominated_node="", conditions=(), started=None)
