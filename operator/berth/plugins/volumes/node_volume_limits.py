from collections.abc import Hashable, Iterator

import numpy as np

from berth.model.storage.storage import (
    MIGRATED,
    Claim,
    CSIDriver,
    CSINode,
    Handle,
    PersistentVolume,
    StorageClass,
    VolumeAttachment,
)
from berth.model.storage.volumes import ClaimUse, Disk
from berth.plugins import Change, Cluster, Event, Ints, Mask, Node, Plugin, Pod, Rejection, Rows
from berth.plugins.volumes.volume_matching import claims_of, volumes_of

TOO_MANY = "node(s) exceed max volume count"
_MISSING = " CSI driver is not installed on the node"
_UNLIMITED = 2**31
_DRIVER_OF_PLUGIN = dict(MIGRATED.values())


class NodeVolumeLimits(Plugin):
    """Keeps the volumes on a node within what each CSI driver can attach there.

    A driver may also ask that its pods keep off the nodes where it is missing.
    """

    wakes_on = Change.POD_REMOVED | Change.STORAGE

    def signature(self, pod: Pod, cluster: Cluster) -> Hashable:
        return volumes_of(pod)

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        wanted = _handles(pod, cluster)
        if not wanted:
            return
        drivers = sorted({handle.driver for handle in wanted})
        missing, over = np.zeros((2, len(cluster.nodes)), np.bool_)
        for driver in drivers:
            if (known := cluster.objects.get(CSIDriver, driver)) and known.required:
                lacking = self._without(driver, cluster)
                yield Rejection(lacking & ~missing, driver + _MISSING)
                missing |= lacking
        for driver in drivers:
            over |= self._over(pod, {handle for handle in wanted if handle.driver == driver}, driver, cluster)
        yield Rejection(over & ~missing, TOO_MANY, preemption_helps=True)

    def helped_by(self, event: Event, pod: Pod, cluster: Cluster) -> bool:
        return not event.pods or any(other.volumes.claims or other.volumes.disks for other in event.pods)

    def remedy(self, pod: Pod, node: Node, rejection: Rejection, cluster: Cluster) -> str:
        if rejection.reason != TOO_MANY:
            return f"install the CSI driver {rejection.reason.removesuffix(_MISSING)} on a node"
        return "add a node that can attach more volumes"

    def _without(self, driver: str, cluster: Cluster) -> Mask:
        def compute(rows: Rows) -> Mask:
            found = (cluster.objects.get(CSINode, node.name) for node in cluster.nodes.at(rows))
            return np.array([each is None or driver not in each.drivers for each in found], np.bool_)

        return cluster.nodes.by_load((self, CSINode, driver), compute)

    def _over(self, pod: Pod, wanted: set[Handle], driver: str, cluster: Cluster) -> Mask:
        def free_slots(rows: Rows) -> Ints:
            return np.array([_slots(node.name, driver, cluster) for node in cluster.nodes.at(rows)], np.int64)

        free = cluster.nodes.by_load((self, driver), free_slots)
        over: Mask = free < len(wanted)
        # A volume that a node already has takes no further slot there.
        for name in set(_nodes_having(pod, wanted, cluster)):
            if (row := cluster.nodes.row(name)) is not None and over[row]:
                new = wanted - _mounted(name, cluster)
                over[row] = bool(new) and free[row] < len(new - _attached(name, cluster))
        return over


def _slots(node: str, driver: str, cluster: Cluster) -> int:
    csi_node = cluster.objects.get(CSINode, node)
    if csi_node is None or driver not in csi_node.limits:
        return _UNLIMITED
    in_use = _mounted(node, cluster) | _attached(node, cluster)
    return csi_node.limits[driver] - sum(handle.driver == driver for handle in in_use)


def _mounted(node: str, cluster: Cluster) -> set[Handle]:
    return {handle for pod in cluster.pods.on(node) for handle in _handles(pod, cluster)}


def _attached(node: str, cluster: Cluster) -> set[Handle]:
    attachments = cluster.objects.find(VolumeAttachment, ("node", node))
    volumes = (cluster.objects.get(PersistentVolume, attachment.volume_name) for attachment in attachments)
    return {volume.handle for volume in volumes if volume is not None and volume.handle is not None}


def _handles(pod: Pod, cluster: Cluster) -> set[Handle]:
    handles = {Handle(MIGRATED[disk.type][1], disk.id) for disk in pod.volumes.disks if disk.type in MIGRATED}
    for claim in claims_of(pod, cluster):
        if volume := cluster.objects.get(PersistentVolume, claim.volume_name):
            handles.update([volume.handle] if volume.handle else [])
        elif storage_class := cluster.objects.get(StorageClass, claim.class_name):
            # The volume does not exist yet, so the claim stands for it.
            driver = _DRIVER_OF_PLUGIN.get(storage_class.provisioner, storage_class.provisioner)
            handles.add(Handle(driver, f"claim {claim.namespace}/{claim.name}"))
    return handles


def _nodes_having(pod: Pod, handles: set[Handle], cluster: Cluster) -> Iterator[str]:
    objects, holders = cluster.objects, cluster.pods.holders
    claims = claims_of(pod, cluster)
    for handle in handles:
        for volume in objects.find(PersistentVolume, handle):
            claims += objects.find(Claim, volume.name)
            yield from (a.node_name for a in objects.find(VolumeAttachment, ("volume", volume.name)))
        for kind in MIGRATED:
            for read_only in (False, True):
                yield from holders(Disk(kind, handle.id, read_only))
    for claim in claims:
        yield from holders(ClaimUse(claim.namespace, claim.name))
