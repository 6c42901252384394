"""New nodes like one that the cluster has."""

from collections.abc import Iterator
from itertools import count, islice

from msgspec.structs import replace

from berth.model.nodes.node import HOSTNAME, Node
from berth.model.pods.constraints import NodeConstraint
from berth.model.policies.eviction import DrainRule, belongs_to_node
from berth.model.storage.storage import CSINode, PersistentVolume, StorageCapacity, StorageClass
from berth.model.values.frozen import FrozenMap
from berth.model.values.selector import Requirement, Selector
from berth.plugins import Cluster
from berth.plugins.volumes.volume_matching import NO_PROVISIONER
from berth.simulated.controllers.capacities import Capacities
from berth.whatif.devices import copy_slices
from berth.whatif.world import Stage

_PASSING_TAINTS = (
    "node.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
    "karpenter.sh/disrupt",
)
_WIDER_THAN_A_NODE = ("zone", "region")


def add_copies(number: int, like: Node, stage: Stage, capacities: Capacities) -> Iterator[str]:
    """Each is healthy, has no images or volumes yet, and carries the same DaemonSet pods."""
    cluster = stage.cluster
    rules = list(cluster.objects.all(DrainRule))
    taints = tuple(
        taint
        for taint in like.taints
        if not taint.key.startswith(_PASSING_TAINTS) and not any(rule.governing(taint) for rule in rules)
    )
    blank = replace(like, cordoned=False, images=FrozenMap(), taints=taints, tainted_at=(None,) * len(taints))
    daemons = [pod for pod in cluster.pods.on(like.name) if belongs_to_node(pod) and not pod.terminating]
    limits = cluster.objects.get(CSINode, like.name)
    reports = capacities.at(like)
    reachable = [v for v in cluster.objects.all(PersistentVolume) if v.nodes.matches(like.name, like.labels)]
    keys = _own_keys(like, [each.nodes for each in reports] + [each.nodes for each in reachable], cluster)
    elsewhere = like.labels | dict.fromkeys(keys, "another node")
    local = [volume for volume in reachable if not volume.nodes.matches("", elsewhere)]
    emptied = [_emptied(c, local, capacities) for c in reports if not c.nodes.matches("", elsewhere)]
    if number and not all(_is_provisioned(volume, cluster) for volume in local):
        stage.world.note(f"any static local volumes on the copies of {like.name}")
    names = (name for index in count(1) if cluster.nodes.get(name := f"{like.name}-new-{index}") is None)
    for name in islice(names, number):
        own = dict.fromkeys(keys, name)
        cluster.put(replace(blank, uid=f"new/{name}", name=name, labels=FrozenMap(like.labels | own)))
        for pod in daemons:
            cluster.put(replace(pod, uid=f"new/{name}/{pod.uid}", node_name=name))
        if limits is not None:
            cluster.put(replace(limits, uid=f"new/CSINode/{name}", name=name))
        for capacity, free in emptied:
            uid, there = f"new/{name}/{capacity.uid}", NodeConstraint(Selector.of({HOSTNAME: name}))
            capacities.add(replace(capacity, uid=uid, name=uid, nodes=there), free)
        for driver in copy_slices(like.name, name, cluster):
            stage.world.note(f"the devices of {driver} on the copies of {like.name}, whose pool spans nodes")
        yield name


def _own_keys(node: Node, storage: list[NodeConstraint], cluster: Cluster) -> list[str]:
    """The labels that name this very node. Drivers of local storage each have one, beside the host name."""
    used = {requirement.key for constraint in storage for requirement in _requirements(constraint)}
    return [HOSTNAME] + [
        key
        for key, value in node.labels.items()
        if key in used
        and value in (node.name, node.labels.get(HOSTNAME))
        and not key.endswith(_WIDER_THAN_A_NODE)
        and cluster.nodes.matching(Selector.of({key: value})).sum() == 1
    ]


def _requirements(constraint: NodeConstraint) -> Iterator[Requirement]:
    yield from constraint.selector.requirements
    for term in constraint.terms or ():
        yield from term.labels.requirements


def _emptied(
    capacity: StorageCapacity, local: list[PersistentVolume], capacities: Capacities
) -> tuple[StorageCapacity, int | None]:
    """As it was before the node's volumes were made, and how many bytes were free."""
    free = capacities.free.get(capacity.uid)
    if free is None:
        return capacity, None
    total = free + sum(volume.size for volume in local if volume.class_name == capacity.class_name)
    # Any other largest size is a limit of the driver's, which free room does not raise.
    return replace(capacity, largest_volume=total) if capacity.largest_volume == free else capacity, total


def _is_provisioned(volume: PersistentVolume, cluster: Cluster) -> bool:
    storage_class = cluster.objects.get(StorageClass, volume.class_name)
    return storage_class is not None and storage_class.provisioner not in NO_PROVISIONER
