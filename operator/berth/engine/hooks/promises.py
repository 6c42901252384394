"""A moved pod's replacement is promised its node, so no other pod may spoil its rules meanwhile.

Filters see kept room only on its own node. But a pod elsewhere in the zone could take the replacement's
place under its anti-affinity or spread, so such a pod keeps out of that zone until the replacement is bound.
"""

from collections.abc import Hashable, Iterator

from berth.model.pods.pod import Pod
from berth.model.pods.spread_rules import spread_rules
from berth.plugins import Change, Cluster, Plugin, Rejection
from berth.plugins.api import Kept

_REASON = "node(s) would have kept a moved pod's replacement out"


class Promises(Plugin):
    wakes_on = Change.POD_PLACED | Change.POD_REMOVED | Change.NODE_LABELS

    def signature(self, pod: Pod, cluster: Cluster) -> Hashable:
        return pod.labels, pod.spec.pod_terms

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        spoiling = None
        for holder in cluster.reservations.promised_before(pod):
            node = cluster.nodes.get(holder.node_name)
            for key, attracts in ties(holder, pod, cluster):
                if node is not None and key in node.labels:
                    inside = cluster.nodes.label(key).among([node.labels[key]])
                    # The first pods that require each other's company decide where the rest must go.
                    if not attracts or ties_itself(holder, cluster):
                        barred = ~inside if attracts else inside
                        spoiling = barred if spoiling is None else spoiling | barred
        if spoiling is not None:
            yield Kept(spoiling, _REASON)


PROMISES = Promises()


def ties(holder: Pod, other: Pod, cluster: Cluster) -> Iterator[tuple[str, bool]]:
    """For each required rule by which the other's place bears on the holder, its key and if it attracts."""
    for term in holder.spec.pod_terms:
        if term.weight is None and cluster.pods.matches(term.pods, other):
            yield term.topology_key, term.attracts
    for term in other.spec.pod_terms:
        if term.weight is None and not term.attracts and cluster.pods.matches(term.pods, holder):
            yield term.topology_key, False
    for rule in spread_rules(holder.namespace, holder.spec, holder.labels) if holder.spec.spread else ():
        if other.namespace == rule.namespace and rule.constraint.selector.matches(other.labels):
            yield rule.constraint.topology_key, False


def relies_on(pod: Pod, other: Pod, cluster: Cluster) -> bool:
    """Whether the other's going could rule out a node for this pod: by required affinity, or by spread."""
    wanted = (term for term in pod.spec.pod_terms if term.weight is None and term.attracts)
    rules = spread_rules(pod.namespace, pod.spec, pod.labels) if pod.namespace == other.namespace else ()
    return any(cluster.pods.matches(term.pods, other) for term in wanted) or any(
        rule.constraint.selector.matches(other.labels) for rule in rules
    )


def ties_itself(pod: Pod, cluster: Cluster) -> bool:
    return any(attracts for _, attracts in ties(pod, pod, cluster))
