"""Relieve: each plan brings one node's load under the limit, and takes no other node above it."""

from collections.abc import Iterator, Mapping

from berth.engine.core.search import Steps
from berth.engine.core.transaction import Transaction
from berth.engine.disruption.load import amounts
from berth.engine.rebalancing.heat import overload
from berth.engine.rebalancing.plans import Move, MovePlan
from berth.engine.rebalancing.relocation import Relocator
from berth.model.nodes.load import NodeSample
from berth.model.nodes.node import Node
from berth.model.policies.rebalance import PodSample

_LEAST_GAIN = 0.02
"""A pod that would take off less than this share of a node stays, unless that is all that is needed."""


def reliefs(relocator: Relocator) -> Iterator[Steps[MovePlan | None]]:
    for name, rules in list(relocator.heat.hot.items()):
        for rule in rules:
            if rule in relocator.rules:
                yield _cool(relocator, name, rule.name, rule.spec.hot_above_percent)


def _cool(relocator: Relocator, name: str, policy: str, percent: int) -> Steps[MovePlan | None]:
    cluster, get = relocator.core.cluster, relocator.core.cluster.objects.get
    node, sample = cluster.nodes.get(name), get(NodeSample, name)
    if node is None or sample is None or name not in relocator.heat.hot or not relocator.may_leave(name):
        return None
    uses = {
        pod.uid: (pod, amounts(own))
        for pod in cluster.pods.on(name)
        if (own := get(PodSample, pod.uid))
        and (rule := relocator.rule_for(pod))
        and rule.name == policy
        and relocator.is_movable(pod)
    }
    over, moves = overload(node, sample, percent), list[Move]()
    with Transaction(cluster) as transaction:
        while over and uses:
            # Of the pods that help the most, the one that burdens its target the least.
            pod, use = max(
                uses.values(), key=lambda pair: (_gain(pair[1], over, node), -_gain(pair[1], pair[1], node))
            )
            if _gain(use, over, node) < min(_LEAST_GAIN, _gain(over, over, node)):
                break
            del uses[pod.uid]
            if found := (yield from relocator.move_all([pod], transaction)):
                moves += found
                over = {resource: n - use[resource] for resource, n in over.items() if n > use[resource]}
            yield False

    def is_still_hot(plan: MovePlan, source: str) -> bool:
        latest = get(NodeSample, source)
        return latest is not None and bool(overload(node, latest, percent))

    # Moves that would leave the node hot restart pods for nothing.
    if over or not moves:
        return None
    return MovePlan(relocator, moves, f"to bring that node's load under {percent}%", is_still_hot)


def _gain(use: Mapping[str, float], over: Mapping[str, float], node: Node) -> float:
    return sum(min(use[name], n) / (node.allocatable.get(name) or 1) for name, n in over.items())
