from collections.abc import Hashable, Iterator

import numpy as np

from berth.model.api.server import version_of
from berth.model.pods.spec import USERS_WITH_HOST_NETWORK
from berth.plugins import Change, Cluster, Event, Mask, Node, Pod, Rejection, Rows
from berth.plugins.fixable import Fixable, listed

UNDECLARED = "node(s) didn't match Pod's required features"


class NodeDeclaredFeatures(Fixable):
    """Keeps a pod off nodes whose kubelet does not declare a feature that the pod's spec uses."""

    node_local = True
    wakes_on = Change.NODE_ADDED | Change.NODE_ALLOCATABLE

    def signature(self, pod: Pod, cluster: Cluster) -> Hashable:
        return _wanted(pod, cluster) or None

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        if not (wanted := _wanted(pod, cluster)):
            return

        def lacking(rows: Rows) -> Mask:
            return np.array([not wanted.issubset(node.features) for node in cluster.nodes.at(rows)], np.bool_)

        yield Rejection(cluster.nodes.by_node((self, wanted), lacking), UNDECLARED)

    def helped_by(self, event: Event, pod: Pod, cluster: Cluster) -> bool:
        return event.node is not None and _wanted(pod, cluster).issubset(event.node.features)

    def remedy(self, pod: Pod, node: Node, rejection: Rejection, cluster: Cluster) -> str:
        missing = sorted(_wanted(pod, cluster).difference(node.features))
        return f"add a node whose kubelet declares {listed(missing)}"


def _wanted(pod: Pod, cluster: Cluster) -> frozenset[str]:
    features = pod.spec.node_features
    # Kubelets of 1.35 had this one without declaring it. The others were declared from the start.
    if USERS_WITH_HOST_NETWORK in features and version_of(cluster.objects.get) < (1, 36):
        return features - {USERS_WITH_HOST_NETWORK}
    return features
