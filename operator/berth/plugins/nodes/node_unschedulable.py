from collections.abc import Hashable, Iterator

from berth.model.nodes.taint import CORDON
from berth.plugins import Change, Cluster, Event, Node, Pod, Rejection
from berth.plugins.api import Fix
from berth.plugins.fixable import Fixable


class NodeUnschedulable(Fixable):
    """Keeps pods off cordoned nodes, unless they tolerate the cordon."""

    effort = 2.0
    node_local = True
    wakes_on = Change.NODE_ADDED | Change.NODE_UNCORDONED

    def signature(self, pod: Pod, cluster: Cluster) -> Hashable:
        return None if pod.tolerates(CORDON) else True

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        if not pod.tolerates(CORDON):
            yield Rejection(cluster.nodes.cordoned, "node(s) were unschedulable")

    def helped_by(self, event: Event, pod: Pod, cluster: Cluster) -> bool:
        return event.node is not None and not event.node.cordoned

    def remedy(self, pod: Pod, node: Node, rejection: Rejection, cluster: Cluster) -> Fix:
        return Fix("uncordon", None, f"uncordon {node.name}")
