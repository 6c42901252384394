from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from berth.model import wire
from berth.model.pods.constraints import ANY_NODE, parse_node_affinity
from berth.model.values.selector import NodeTerms
from berth.plugins import Args, Change, Cluster, Event, Ints, Mask, Node, Pod, Rejection, scaled
from berth.plugins.api import Fix
from berth.plugins.fixable import Distance, Fixable
from berth.plugins.nodes.label_fixes import corrected_label, dropped_label
from berth.plugins.preparation import Preparing

MISMATCH = "node(s) didn't match Pod's node affinity/selector"


class NodeAffinityArgs(Args, frozen=True):
    """The arguments of NodeAffinity."""

    added_affinity: wire.NodeAffinity | None = None
    """Applies to every pod, on top of its own."""


class NodeAffinity(Fixable, Preparing):
    """Honours a pod's `nodeSelector` and node affinity."""

    weight = 2
    effort = 4.0
    node_local = True
    wakes_on = Change.NODE_ADDED | Change.NODE_LABELS
    args: NodeAffinityArgs = NodeAffinityArgs()

    def __init__(self, args: NodeAffinityArgs | None = None) -> None:
        super().__init__(args)
        self._required, self._preferred = parse_node_affinity(self.args.added_affinity)

    def signature(self, pod: Pod, cluster: Cluster) -> Hashable:
        return pod.spec.required_nodes

    def prepare(self, pod: Pod, cluster: Cluster) -> Iterator[None]:
        required, preferred = pod.spec.required_nodes, pod.spec.preferred_nodes
        if required is not ANY_NODE or preferred:
            terms = *(required.terms or ()), *(term for _, term in preferred)
            selectors = required.selector, *(term.labels for term in terms)
            yield from cluster.nodes.prepare_labels(r.key for each in selectors for r in each.requirements)

    def precheck(self, pod: Pod, cluster: Cluster) -> str | Rejection | None:
        terms = pod.spec.required_nodes.terms
        names = _named_nodes(terms) if terms else None
        if names is None:
            return None
        if not names:
            return "pod affinity terms conflict"
        # A nominated node is left to the filters, so it reports their reason, as it does upstream.
        tried = cluster.nodes.named(*names, pod.nominated_node)
        return Rejection(~tried, "node(s) didn't satisfy plugin(s) [NodeAffinity]")

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        allowed: Mask | bool = True
        if self._required is not ANY_NODE:
            allowed = cluster.nodes.matching(self._required)
            yield Rejection(np.logical_not(allowed), "node(s) didn't match scheduler-enforced node affinity")
        if pod.spec.required_nodes is not ANY_NODE:
            # A node gives only the first of the two reasons.
            yield Rejection(allowed & ~cluster.nodes.matching(pod.spec.required_nodes), MISMATCH)

    def score(self, pod: Pod, cluster: Cluster, feasible: Mask) -> Ints | int | None:
        preferences = self._preferred + pod.spec.preferred_nodes
        if not preferences:
            return None
        raw = np.zeros(len(cluster.nodes), np.int64)
        for weight, term in preferences:
            raw += weight * cluster.nodes.matching(term)
        return scaled(raw, feasible)

    def helped_by(self, event: Event, pod: Pod, cluster: Cluster) -> bool:
        node = event.node
        return node is not None and all(
            required.matches(node.name, node.labels) for required in (self._required, pod.spec.required_nodes)
        )

    def remedy(self, pod: Pod, node: Node, rejection: Rejection, cluster: Cluster) -> Fix | None:
        return dropped_label(pod, node, cluster) if rejection.reason == MISMATCH else None

    def typo(self, pod: Pod, cluster: Cluster) -> Fix | None:
        return corrected_label(pod, cluster)

    def distance(self, pod: Pod, rejections: Sequence[Rejection], cluster: Cluster) -> Distance:
        fixed = [rejection.nodes for rejection in rejections if rejection.reason != MISMATCH]
        return np.where(np.logical_or.reduce(fixed), np.inf, self.effort) if fixed else self.effort


def _named_nodes(terms: NodeTerms) -> set[str] | None:
    """The only nodes possible when every term names its nodes, as a DaemonSet's pods do."""
    names: set[str] = set()
    for term in terms:
        named = [r.values for r in term.fields.requirements if (r.key, r.operator) == ("metadata.name", "In")]
        if not named:
            return None
        names |= frozenset.intersection(*named)
    return names
