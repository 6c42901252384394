from collections.abc import Hashable, Iterator
from functools import partial

from berth.model.nodes.taint import Taint
from berth.model.policies.eviction import (
    DrainRule,
    belongs_to_node,
    exemption,
    reasons_to_stay,
    rules_for,
    triggers,
)
from berth.model.policies.rebalance import Vacated
from berth.plugins import MAX_SCORE, Change, Cluster, Ints, Mask, Plugin, Pod, Rejection


class NodeDraining(Plugin):
    """Keeps pods off nodes that an EvictionPolicy would drain them from.

    It also makes a node that a RebalancePolicy has emptied their last choice, or scores would refill it.
    """

    weight = 1000
    wakes_on = Change.NODE_TAINTS | Change.NAMESPACE_LABELS | Change.EVICTION_POLICIES

    def signature(self, pod: Pod, cluster: Cluster) -> Hashable:
        if not (live := [rule for rule in cluster.objects.all(DrainRule) if not rule.spec.dry_run]):
            return None
        rules = rules_for(pod, cluster.objects.namespace_labels(pod.namespace), live)
        return (
            tuple(rule.name for rule in rules),
            pod.spec.tolerations,
            belongs_to_node(pod),
            reasons_to_stay(pod),
        )

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        live = [rule for rule in cluster.objects.all(DrainRule) if not rule.spec.dry_run]
        if not live:
            return
        rules = rules_for(pod, cluster.objects.namespace_labels(pod.namespace), live)
        sets = cluster.nodes.taints
        for rule in rules:
            listed = cluster.nodes.by_layout(rule.spec.taints, partial(_listing, rule, sets.values))
            if draining := [taints for taints in listed if _drains(rule, pod, taints, rules)]:
                yield Rejection(
                    sets.among(draining), f"node(s) were being drained by EvictionPolicy {rule.name}"
                )

    def score(self, pod: Pod, cluster: Cluster, feasible: Mask) -> Ints | None:
        if not (version := cluster.objects.version(Vacated)):
            return None

        def compute() -> Ints | None:
            names = [each.name for each in cluster.objects.all(Vacated)]
            return ~cluster.nodes.named(*names) * MAX_SCORE if names else None

        scores: Ints | None = cluster.nodes.by_layout((Vacated, version), compute)
        return scores


def no_escape(pod: Pod, source: str, cluster: Cluster) -> Mask:
    """Where a replacement would make a loop: on the node that it left, or one that would throw it out."""
    sets = cluster.nodes.taints
    evicting = (
        taints for taints in sets.values if any(any(triggers(pod, each, ())) for each in taints or ())
    )
    return sets.among(evicting) | cluster.nodes.named(source)


def _listing(rule: DrainRule, sets: list[tuple[Taint, ...] | None]) -> list[tuple[Taint, ...]]:
    return [taints for taints in sets if taints and any(map(rule.governing, taints))]


def _drains(rule: DrainRule, pod: Pod, taints: tuple[Taint, ...], rules: list[DrainRule]) -> bool:
    found = (trigger for taint in taints for trigger in triggers(pod, taint, rules))
    return any(trigger.rule is rule and exemption(pod, trigger) is None for trigger in found)
