"""A node, as plugins see it."""

from sys import intern

from berth.model import wire
from berth.model.nodes.taint import Taint
from berth.model.record import Record, annotations_of
from berth.model.values.frozen import FrozenMap, Labels
from berth.model.values.quantity import LARGEST, Resources, exact, rounded

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"


class Node(Record, frozen=True):
    """A node, reduced to what scheduling reads."""

    labels: Labels
    annotations: Labels
    cordoned: bool
    taints: tuple[Taint, ...]
    tainted_at: tuple[float | None, ...]
    """Each taint's `timeAdded`, kept apart so that equal taints are equal values."""
    allocatable: Resources
    images: FrozenMap[int]
    """The size in bytes of each image on the node, under each of its names."""
    features: tuple[str, ...] = ()
    """Those that its kubelet declares."""


def parse_node(node: wire.Node) -> Node:
    metadata, taints = node.metadata, node.spec.taints
    return Node(
        uid=metadata.uid,
        namespace="",
        name=intern(metadata.name),
        labels=FrozenMap({intern(key): intern(value) for key, value in (metadata.labels or {}).items()}),
        annotations=annotations_of(metadata),
        cordoned=node.spec.unschedulable,
        taints=tuple(Taint(taint.key, taint.value, taint.effect) for taint in taints),
        tainted_at=tuple(taint.time_added.timestamp() if taint.time_added else None for taint in taints),
        # One less than the largest request, so that a request that was clamped never fits.
        allocatable=rounded(exact(node.status.allocatable), LARGEST - 1),
        images=FrozenMap(
            {intern(name): image.size_bytes for image in node.status.images for name in image.names or ()}
        ),
        features=tuple(map(intern, node.status.declared_features)),
    )
