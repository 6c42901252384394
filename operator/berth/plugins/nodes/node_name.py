from collections.abc import Hashable, Iterator

from berth.plugins import Change, Cluster, Plugin, Pod, Rejection


class NodeName(Plugin):
    """Holds a pod that names its node to that node."""

    wakes_on = Change.NODE_ADDED

    def signature(self, pod: Pod, cluster: Cluster) -> Hashable:
        return pod.node_name or None

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        if pod.node_name:
            yield Rejection(
                ~cluster.nodes.named(pod.node_name), "node(s) didn't match the requested node name"
            )
