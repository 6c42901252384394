"""Where a pod wants to be: its node affinity, pod affinity and topology spread."""

from collections.abc import Iterator

from berth.model import wire
from berth.model.record import Value
from berth.model.values.selector import (
    EVERYTHING,
    NodeTerm,
    NodeTerms,
    PodMatcher,
    Selector,
    parse_node_term,
    parse_node_terms,
    parse_selector,
)


class NodeConstraint(Value, frozen=True):
    """A `nodeSelector` together with a required node affinity."""

    selector: Selector = EVERYTHING
    terms: NodeTerms | None = None

    def matches(self, name: str, labels: dict[str, str]) -> bool:
        return self.selector.matches(labels) and (
            self.terms is None or any(term.matches(name, labels) for term in self.terms)
        )


ANY_NODE = NodeConstraint()
NodePreferences = tuple[tuple[int, NodeTerm], ...]
"""Preferred node affinity: each term with its weight."""


def parse_node_affinity(
    affinity: wire.NodeAffinity | None, node_selector: dict[str, str] | None = None
) -> tuple[NodeConstraint, NodePreferences]:
    affinity = affinity or wire.NodeAffinity()
    required = NodeConstraint(Selector.of(node_selector), parse_node_terms(affinity.required))
    preferred = tuple((term.weight, parse_node_term(term.preference)) for term in affinity.preferred)
    return ANY_NODE if required == ANY_NODE else required, preferred


class PodTerm(Value, frozen=True):
    """One term of pod affinity or anti-affinity."""

    attracts: bool
    weight: int | None
    """None when the term is required."""
    topology_key: str
    pods: PodMatcher


def parse_pod_terms(affinity: wire.Affinity, namespace: str) -> Iterator[PodTerm]:
    for attracts, terms in ((True, affinity.pod_affinity), (False, affinity.pod_anti_affinity)):
        if terms is None:
            continue
        weighted = [(term.weight, term.pod_affinity_term) for term in terms.preferred]
        for weight, term in [*((None, term) for term in terms.required), *weighted]:
            yield PodTerm(attracts, weight, term.topology_key, _matcher(term, namespace))


def _matcher(term: wire.PodAffinityTerm, namespace: str) -> PodMatcher:
    selector = parse_selector(term.label_selector)
    if term.namespace_selector is None:
        return PodMatcher(selector, frozenset(term.namespaces or (namespace,)))
    return PodMatcher(selector, frozenset(term.namespaces), parse_selector(term.namespace_selector))


class Spread(Value, frozen=True):
    """One topology spread constraint."""

    topology_key: str
    max_skew: int
    required: bool
    selector: Selector
    min_domains: int = 1
    honours_affinity: bool = True
    honours_taints: bool = False
    match_label_keys: tuple[str, ...] = ()


def parse_spread(constraint: wire.SpreadConstraint) -> Spread:
    return Spread(
        topology_key=constraint.topology_key,
        max_skew=constraint.max_skew,
        required=constraint.when_unsatisfiable != "ScheduleAnyway",
        selector=parse_selector(constraint.label_selector),
        min_domains=constraint.min_domains or 1,
        honours_affinity=constraint.node_affinity_policy == "Honor",
        honours_taints=constraint.node_taints_policy == "Honor",
        match_label_keys=constraint.match_label_keys,
    )
