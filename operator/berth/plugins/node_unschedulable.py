from collections.abc import Iterator

from berth.model.taint import CORDON
from berth.plugins import Change, Cluster, Event, Plugin, Pod, Rejection


class NodeUnschedulable(Plugin):
    """Keeps pods off cordoned nodes, unless they tolerate the cordon."""

    wakes_on = Change.NODE_ADDED | Change.NODE_UNCORDONED

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        if not pod.tolerates(CORDON):
            yield Rejection(cluster.nodes.cordoned, "node(s) were unschedulable")

    def helped_by(self, event: Event, pod: Pod, cluster: Cluster) -> bool:
        return event.node is not None and not event.node.cordoned
