from collections.abc import Iterator
from functools import partial

from berth.model.eviction import DrainRule, exemption, grounds, rules_for
from berth.model.taint import Taint
from berth.plugins import Change, Cluster, Plugin, Pod, Rejection


class NodeDraining(Plugin):
    """Keeps pods off nodes that an EvictionPolicy would drain them from."""

    wakes_on = Change.NODE_TAINTS | Change.NAMESPACE_LABELS | Change.EVICTION_POLICIES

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


def _listing(rule: DrainRule, sets: list[tuple[Taint, ...] | None]) -> list[tuple[Taint, ...]]:
    return [taints for taints in sets if taints and any(map(rule.governing, taints))]


def _drains(rule: DrainRule, pod: Pod, taints: tuple[Taint, ...], rules: list[DrainRule]) -> bool:
    found = (ground for taint in taints for ground in grounds(pod, taint, rules))
    return any(ground.rule is rule and exemption(pod, ground) is None for ground in found)
