"""The condition of a policy that depends on the nodes' measured load."""

from berth.model.api.kind import CATCHING_UP
from berth.model.nodes.load import NodeSample
from berth.model.values.selector import Selector
from berth.service.reconciler import Condition
from berth.state.cluster import Cluster

_MOST_NAMED = 3


def measured(cluster: Cluster, nodes: Selector, effect: str) -> Condition:
    """`effect` is what follows for a node with no sample, such as "NodeLoad is neutral"."""
    own, why = cluster.nodes.matching(nodes), cluster.objects.unavailable(NodeSample)
    lacking = (own & ~cluster.usage.sampled).nonzero()[0]
    if cluster.objects.cause_of_doubt(NodeSample) == CATCHING_UP:
        return Condition("Measured", False, "Polling", f"{effect} until the first samples have been read.")
    if why is not None:
        later = "" if len(lacking) == own.sum() else " once the last samples are stale"
        return Condition("Measured", False, "MetricsUnavailable", f"{effect}{later}: {why}.", warns=True)
    if not len(lacking):
        return Condition("Measured", True, "Fresh", "Every node has a fresh sample.")
    if len(lacking) == own.sum():
        return Condition("Measured", False, "NoSamples", f"{effect}: no node has a fresh sample.", warns=True)
    # Every new node is one of these for a while, so it is worth no event.
    names = sorted(node.name for node in cluster.nodes.at(lacking))
    listed = ", ".join(names[:_MOST_NAMED]) + (", ..." if names[_MOST_NAMED:] else "")
    message = f"{effect} on {len(names)} node(s) with no fresh sample: {listed}."
    return Condition("Measured", True, "PartlyMeasured", message)
