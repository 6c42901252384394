"""How much of a resource the nodes that take new pods have. A guarantee can be met only from that."""

from berth.model.devices.devices import DeviceClass
from berth.model.nodes.node import Node
from berth.model.nodes.taint import CORDON, PREFER_NO_SCHEDULE
from berth.model.policies.queue import OF_A_CLASS
from berth.plugins import Cluster

_OUT_OF_SERVICE = (
    CORDON.key,
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
    "node.kubernetes.io/network-unavailable",
    "node.kubernetes.io/out-of-service",
)
"""Other taints, such as those on GPU nodes, reserve a node for pods that tolerate them."""


def is_usable(node: Node) -> bool:
    """Whether the node is ready, and not cordoned."""
    barring = (taint for taint in node.taints if taint.effect != PREFER_NO_SCHEDULE)
    return not node.cordoned and not any(taint.key in _OUT_OF_SERVICE for taint in barring)


def usable_capacity(resource: str, cluster: Cluster) -> int:
    unusable = {node.name: node for node in cluster.nodes if not is_usable(node)}
    lost = sum(node.allocatable.get(resource, 0) for node in unusable.values())
    if unusable and (resource.endswith(OF_A_CLASS) or cluster.objects.find(DeviceClass, resource)):
        devices = (device for pool in cluster.devices.pools.values() for device in pool.devices.values())
        lost += sum(device.node_name in unusable for device in devices)
    return cluster.quotas.capacity(resource) - lost
