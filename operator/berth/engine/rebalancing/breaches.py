"""How far running pods are from the required rules that they were placed under.

Node affinity and anti-affinity can be broken only by the pod that moves, and the filters see to that. But
one pod's move can skew another's spread, or take away the company that another needs. So those are counted
before and after each move, and no move may add to them.
"""

from collections.abc import Callable, Hashable, Iterator

import numpy as np

from berth.model.pods.constraints import ANY_NODE, PodTerm
from berth.model.pods.pod import Pod
from berth.model.pods.spread_rules import SpreadRule, spread_rules
from berth.plugins import Cluster, Ints, Mask
from berth.plugins.neighbours.pod_topology_spread import excess

SharedRule = SpreadRule | PodTerm


def shared_rules(pod: Pod, cluster: Cluster) -> set[SharedRule]:
    """Those that the pod's place bears on, whichever pod has them."""
    terms = (*pod.spec.pod_terms, *cluster.pods.terms_about(pod))
    return {*cluster.pods.spreads_about(pod), *(t for t in terms if t.attracts and t.weight is None)}


def count_breaches(rules: set[SharedRule], cluster: Cluster) -> int:
    """The pods beyond a domain's allowed skew, and those without the company that they require."""
    total = 0
    for rule in rules:
        if isinstance(rule, SpreadRule):
            total += int(excess(rule, cluster).sum())
        else:
            total += int(cluster.pods.holding(rule)[~_accompanied(rule, cluster)].sum())
    return total


def lasting_company(pod: Pod, cluster: Cluster) -> Mask:
    """Where the pod's required affinity holds without the pods that terminate, which the filter counts."""
    nodes = np.ones(len(cluster.nodes), np.bool_)
    for term in _required(pod, attracts=True):
        if (accompanied := _accompanied(term, cluster)).any() or not cluster.pods.matches(term.pods, pod):
            nodes &= accompanied
    return nodes


def _accompanied(term: PodTerm, cluster: Cluster) -> Mask:
    return cluster.nodes.label(term.topology_key).around(cluster.pods.matching(term.pods, terminating=False))


class Inspection:
    """Finds the pods whose own rules do not hold. It counts for each rule once, so it is soon out of date."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._counts: dict[Hashable, dict[str | None, int]] = {}

    def misplacement(self, pod: Pod) -> str | None:
        """A broken rule that any move mends."""
        node, spec = self._cluster.nodes.get(pod.node_name), pod.spec
        if node is None:
            return None
        if spec.required_nodes is not ANY_NODE and not spec.required_nodes.matches(node.name, node.labels):
            return "its node affinity"
        for constraint in spec.spread:
            if constraint.required and constraint.topology_key not in node.labels:
                return f"its spread over {constraint.topology_key}"
        for term in _required(pod, attracts=False):
            if self._matches_around(pod, term) > self._cluster.pods.matches(term.pods, pod):
                return "its pod anti-affinity"
        return None

    def broken_rule(self, pod: Pod) -> str | None:
        if misplaced := self.misplacement(pod):
            return misplaced
        if any(not self._matches_around(pod, term) for term in _required(pod, attracts=True)):
            return "its pod affinity"
        for rule in spread_rules(pod.namespace, pod.spec, pod.labels) if pod.spec.spread else ():
            key = rule.constraint.topology_key
            if self._count(pod, rule, key, lambda: excess(rule, self._cluster)):  # noqa: B023
                return f"its spread over {key}"
        return None

    def _matches_around(self, pod: Pod, term: PodTerm) -> int:
        cluster, key = self._cluster, term.topology_key
        return self._count(
            pod, term, key, lambda: cluster.nodes.label(key).totals(cluster.pods.matching(term.pods))
        )

    def _count(self, pod: Pod, rule: SharedRule, key: str, by_domain: Callable[[], Ints]) -> int:
        if rule not in self._counts:
            counts, values = by_domain(), self._cluster.nodes.label(key).values
            self._counts[rule] = {values[code]: int(counts[code]) for code in np.flatnonzero(counts)}
        node = self._cluster.nodes.get(pod.node_name)
        return self._counts[rule].get(node.labels.get(key), 0) if node else 0


def _required(pod: Pod, attracts: bool) -> Iterator[PodTerm]:
    return (term for term in pod.spec.pod_terms if term.weight is None and term.attracts == attracts)
