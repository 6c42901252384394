"""Free room, by pool of nodes."""

from typing import NamedTuple

import numpy as np

from berth.engine.placement.room import free
from berth.model.devices.devices import DeviceClass
from berth.model.policies.queue import OF_A_CLASS
from berth.model.values.quantity import CPU, MEMORY, is_extended
from berth.plugins import Cluster
from berth.plugins.devices.stock import devices_of

_POOL_LABELS = (
    "karpenter.sh/nodepool",
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "kubernetes.azure.com/agentpool",
    "pool",
    "node.kubernetes.io/instance-type",
)


class Room(NamedTuple):
    allocatable: int
    free: int
    most_on_one_node: int


class Pool(NamedTuple):
    name: str | None
    """None for the nodes without the label."""
    nodes: int
    cordoned: int
    room: dict[str, Room]
    """By resource, on the nodes that are not cordoned."""


def pool_label(cluster: Cluster) -> str | None:
    return next((key for key in _POOL_LABELS if any(key in node.labels for node in cluster.nodes)), None)


def pools(cluster: Cluster, label: str | None) -> list[Pool]:
    nodes, rows = cluster.nodes, dict[str | None, list[int]]()
    for row, node in enumerate(nodes):
        rows.setdefault(node.labels.get(label or ""), []).append(row)
    special = sorted(filter(is_extended, {name for node in nodes for name in node.allocatable}))
    columns = {name: (nodes.allocatable(name), free(cluster, name)) for name in (CPU, MEMORY, *special)}
    for each in sorted(each.name for each in cluster.objects.all(DeviceClass)):
        unused, in_use = devices_of(each, cluster)
        columns[each + OF_A_CLASS] = unused + in_use, unused
    found = []
    for name, own in sorted(rows.items(), key=lambda pair: (pair[0] is None, pair[0])):
        usable = np.array(own)[~nodes.cordoned[own]]
        room = {
            resource: Room(sum(has[usable].tolist()), sum(left[usable].tolist()), int(left[usable].max()))
            for resource, (has, left) in columns.items()
            if has[usable].any()
        }
        found.append(Pool(name, len(own), len(own) - len(usable), room))
    return found
