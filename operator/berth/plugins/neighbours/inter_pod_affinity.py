from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import reduce
from itertools import chain
from typing import Annotated

import numpy as np
from msgspec import Meta

from berth.model.pods.constraints import PodTerm
from berth.plugins import (
    MAX_SCORE,
    Args,
    Change,
    Cluster,
    Event,
    Ints,
    Mask,
    Node,
    Pod,
    Rejection,
    Selector,
)
from berth.plugins.api import Fix
from berth.plugins.fixable import Fixable, listed, respecified
from berth.plugins.preparation import Preparing
from berth.plugins.resources.arithmetic import span, whole

NO_COMPANY = "node(s) didn't match pod affinity rules"
BAD_COMPANY = "node(s) didn't match pod anti-affinity rules"
UNWELCOME = "node(s) didn't satisfy existing pods anti-affinity rules"
_FEW_TERMS = 16


class AffinityArgs(Args, frozen=True):
    """The arguments of InterPodAffinity."""

    hard_pod_affinity_weight: Annotated[int, Meta(ge=0, le=100)] = 1
    """How strongly a running pod's required affinity draws the pods that it matches."""
    ignore_preferred_terms_of_existing_pods: bool = False


class InterPodAffinity(Fixable, Preparing):
    """Places pods near or away from other pods, by their own terms and by those of the pods already there."""

    weight = 2
    effort = 3.0
    wakes_on = (
        Change.NODE_REMOVED
        | Change.NODE_LABELS
        | Change.NAMESPACE_LABELS
        | Change.POD_PLACED
        | Change.POD_REMOVED
        | Change.POD_LABELS
    )
    args: AffinityArgs = AffinityArgs()

    def signature(self, pod: Pod, cluster: Cluster) -> Hashable:
        own = tuple((t, cluster.pods.matches(t.pods, pod)) for t in pod.spec.pod_terms if t.weight is None)
        theirs = _required(cluster.pods.terms_about(pod), attracts=False)
        theirs += [term for term in cluster.reservations.shunning if cluster.pods.matches(term.pods, pod)]
        return (own, frozenset(theirs)) if own or theirs else None

    def prepare(self, pod: Pod, cluster: Cluster) -> Iterator[None]:
        theirs = cluster.pods.terms_about(pod)
        if not pod.spec.pod_terms and not theirs:
            return
        yield from cluster.nodes.prepare_labels({t.topology_key for t in chain(pod.spec.pod_terms, theirs)})
        if wanted := _required(pod.spec.pod_terms, attracts=True):
            yield from cluster.pods.prepare_matching(*(term.pods for term in wanted))
        for term in pod.spec.pod_terms:
            if term.weight is not None or not term.attracts:
                yield from cluster.pods.prepare_matching(term.pods)

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        terms, about = pod.spec.pod_terms, cluster.pods.terms_about(pod)
        if not terms and not about:
            return
        # A node gives only the first of the three reasons.
        left: Mask | bool = True
        if wanted := _required(terms, attracts=True):
            left = _accompanied(pod, wanted, cluster)
            yield Rejection(~left, NO_COMPANY)
        if shunned := _required(terms, attracts=False):
            crowded = _near(cluster, ((term, cluster.pods.matching(term.pods)) for term in shunned))
            yield Rejection(crowded if left is True else crowded & left, BAD_COMPANY, preemption_helps=True)
            left = ~crowded if left is True else left & ~crowded
        if shunning := _required(about, attracts=False):
            barred = _near_holders(shunning, cluster)
            yield Rejection(barred if left is True else barred & left, UNWELCOME, preemption_helps=True)

    def score(self, pod: Pod, cluster: Cluster, feasible: Mask) -> Ints | int | None:
        own, theirs = [term for term in pod.spec.pod_terms if term.weight], list[PodTerm]()
        if own or not self.args.ignore_preferred_terms_of_existing_pods:
            theirs = [term for term in cluster.pods.terms_about(pod) if self._pull(term)]
        if not own and not theirs:
            return None
        pulls = [(t.topology_key, cluster.pods.matching(t.pods) * self._pull(t)) for t in own]
        by_key: dict[str, Ints] = {}
        for key, pull in chain(pulls, _held(theirs, self._pull, cluster)):
            by_key[key] = by_key[key] + pull if key in by_key else pull
        if not by_key:
            return 0
        raw = reduce(np.add, (cluster.nodes.label(key).shared(pull) for key, pull in by_key.items()))
        lowest, highest = span(raw, feasible)
        if lowest == highest:
            return 0
        scores: Ints = whole(MAX_SCORE * ((raw - lowest) / (highest - lowest)))
        return scores

    def helped_by(self, event: Event, pod: Pod, cluster: Cluster) -> bool:
        if not event.pods:
            return True
        wanted = _required(pod.spec.pod_terms, attracts=True)
        # A newcomer can only satisfy affinity. A departure can lift anti-affinity on either side.
        own = (
            wanted
            if event.change is Change.POD_PLACED
            else [t for t in pod.spec.pod_terms if t.weight is None]
        )
        if any(cluster.pods.matches(term.pods, other) for term in own for other in event.pods):
            return True
        theirs = _required(event.pods[0].spec.pod_terms, attracts=False)
        return Change.POD_REMOVED in event.change and any(cluster.pods.matches(t.pods, pod) for t in theirs)

    def remedy(self, pod: Pod, node: Node, rejection: Rejection, cluster: Cluster) -> Fix | None:
        if rejection.reason != UNWELCOME:
            attracts = rejection.reason == NO_COMPANY
            kept = tuple(t for t in pod.spec.pod_terms if t.weight is not None or t.attracts != attracts)
            text = f"make its required pod {'affinity' if attracts else 'anti-affinity'} a preference"
            return Fix("soften affinity", attracts, text, respecified(pod, pod_terms=kept))
        if not (hostile := {other.uid: other for other in _hostile(pod, node, cluster)}):
            return None
        # Its event may name only pods that its reader can see anyway.
        own = [other.name for other in hostile.values() if other.namespace == pod.namespace]
        if len(own) == len(hostile) <= 2:
            who = listed(own)
        elif len(hostile) == 1:
            who = "1 pod"
        else:
            who = f"{len(hostile)} pods"
        text = f"move {who}, whose anti-affinity keeps it off {node.name}"
        return Fix("remove pods", list(hostile), text, leaving=tuple(hostile))

    def _pull(self, term: PodTerm) -> int:
        if term.weight is None:
            return self.args.hard_pod_affinity_weight if term.attracts else 0
        return term.weight if term.attracts else -term.weight


def _required(terms: Iterable[PodTerm], attracts: bool) -> list[PodTerm]:
    return [term for term in terms if term.weight is None and term.attracts == attracts]


def _accompanied(pod: Pod, terms: list[PodTerm], cluster: Cluster) -> Mask:
    """The nodes that satisfy required affinity, for which only pods that match every term count."""
    accompanied = np.ones(len(cluster.nodes), np.bool_)
    counts = cluster.pods.matching(*(term.pods for term in terms))
    anyone = False
    for term in terms:
        present = cluster.nodes.label(term.topology_key).around(counts)
        anyone = anyone or bool(np.count_nonzero(present))
        accompanied &= present
    # Otherwise a group that wants its own company could never start.
    if not anyone and all(cluster.pods.matches(term.pods, pod) for term in terms):
        return cluster.nodes.matching(Selector.having(term.topology_key for term in terms))
    return accompanied


def _near(cluster: Cluster, counted: Iterable[tuple[PodTerm, Ints]]) -> Mask:
    """The nodes that share a term's domain with a pod counted for that term."""
    near: Mask = reduce(
        np.logical_or, (cluster.nodes.label(term.topology_key).around(counts) for term, counts in counted)
    )
    return near


def _near_holders(terms: list[PodTerm], cluster: Cluster) -> Mask:
    """The nodes that share a term's domain with a running pod that has the term."""
    near = np.zeros(len(cluster.nodes), np.bool_)
    for key, counts in _held(terms, lambda _: 1, cluster):
        near |= cluster.nodes.label(key).around(counts)
    return near


def _held(
    terms: list[PodTerm], weight: Callable[[PodTerm], int], cluster: Cluster
) -> Iterator[tuple[str, Ints]]:
    """Topology keys, each with weighted counts of the pods on every node that have a term with that key."""
    if len(terms) <= _FEW_TERMS:
        yield from ((term.topology_key, cluster.pods.holding(term) * weight(term)) for term in terms)
        return
    # Most of so many terms have one holder, so they are summed without a column for each.
    sums: dict[str, dict[str, int]] = {}
    for term in terms:
        by_node, each = sums.setdefault(term.topology_key, {}), weight(term)
        for name, holders in cluster.pods.holders(term).items():
            by_node[name] = by_node.get(name, 0) + holders * each
    nodes = cluster.nodes
    for key, by_node in sums.items():
        rows = ((nodes.row(name), total) for name, total in by_node.items())
        if labelled := {row: total for row, total in rows if row is not None and key in nodes[row].labels}:
            counts = np.zeros(len(nodes), np.int64)
            counts[list(labelled)] = list(labelled.values())
            yield key, counts


def _hostile(pod: Pod, node: Node, cluster: Cluster) -> Iterator[Pod]:
    by_node: dict[str, set[PodTerm]] = {}
    for term in _required(cluster.pods.terms_about(pod), attracts=False):
        domain = node.labels.get(term.topology_key)
        if domain is None:
            continue
        for name in cluster.pods.holders(term):
            host = cluster.nodes.get(name)
            if host is not None and host.labels.get(term.topology_key) == domain:
                by_node.setdefault(name, set()).add(term)
    for name, terms in by_node.items():
        yield from (other for other in cluster.pods.on(name) if not terms.isdisjoint(other.spec.pod_terms))
