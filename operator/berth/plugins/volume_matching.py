"""Which volume each of a pod's claims would get on each node. Shared by the volume plugins and the engine."""

from collections.abc import Iterable

import numpy as np

from berth.model.storage import Claim, CSIDriver, PersistentVolume, StorageCapacity, StorageClass
from berth.plugins import Change, Cluster, Event, Ints, Mask, Pod

NO_PROVISIONER = ("", "kubernetes.io/no-provisioner")


def claims_of(pod: Pod, cluster: Cluster) -> list[Claim]:
    """The pod's claims that exist."""
    if not pod.volumes.claims:
        return []
    claims = (cluster.objects.get(Claim, use.name, use.namespace) for use in pod.volumes.claims)
    return [claim for claim in claims if claim is not None]


def waits_for_pod(claim: Claim, cluster: Cluster) -> bool:
    """Whether the claim is bound only once its pod has a node."""
    storage_class = cluster.objects.get(StorageClass, claim.class_name)
    return not claim.volume_name and storage_class is not None and storage_class.waits_for_consumer


def could_change_volumes(event: Event, pod: Pod, cluster: Cluster) -> bool:
    """False for news of claims and volumes that are other pods' business."""
    record = event.new or event.old
    if event.change is not Change.STORAGE:
        return True
    if isinstance(record, Claim):
        return any((use.namespace, use.name) == (record.namespace, record.name) for use in pod.volumes.claims)
    claims = claims_of(pod, cluster)
    if isinstance(record, PersistentVolume):
        return any(
            c.volume_name == record.name or (not c.bound and c.class_name == record.class_name)
            for c in claims
        )
    return not all(claim.bound for claim in claims)


class Matching:
    """Claims take existing volumes, smallest claim first. What is left over must be provisioned."""

    def __init__(self, claims: Iterable[Claim], cluster: Cluster) -> None:
        self._cluster = cluster
        size = len(cluster.nodes)
        self._volumes: list[PersistentVolume] = []
        self._numbers: dict[str, int] = {}
        self._chosen: list[tuple[Claim, Ints]] = []
        """For each claim, on each node, the number of its volume, or -1."""
        self.unmatched: Mask = np.zeros(size, np.bool_)
        self.out_of_space: Mask = np.zeros(size, np.bool_)
        for claim in sorted(claims, key=lambda c: (0, 0) if c.selected_node else (1, c.size)):
            if claim.selected_node:
                self.unmatched |= ~cluster.nodes.named(claim.selected_node)
            self._chosen.append((claim, np.full(size, -1) if claim.selected_node else self._match(claim)))
        for claim, chosen in self._chosen:
            self._provision(claim, (chosen < 0) & ~self.unmatched & ~self.out_of_space)

    def on(self, row: int) -> list[tuple[Claim, PersistentVolume | None]]:
        """Each claim with its volume on one node. None means that it is to be provisioned."""
        return [
            (claim, self._volumes[chosen[row]] if chosen[row] >= 0 else None)
            for claim, chosen in self._chosen
        ]

    def _match(self, claim: Claim) -> Ints:
        chosen = np.full(len(self._cluster.nodes), -1)
        open_rows = len(chosen)
        for volume in self._offers(claim):
            number = self._numbers.setdefault(volume.name, len(self._volumes))
            if number == len(self._volumes):
                self._volumes.append(volume)
            rows = self._cluster.nodes.rows_matching(volume.nodes)
            rows = rows[chosen[rows] < 0]
            for _, earlier in self._chosen:
                rows = rows[earlier[rows] != number]
            chosen[rows] = number
            open_rows -= len(rows)
            if not open_rows:
                break
        return chosen

    def _offers(self, claim: Claim) -> list[PersistentVolume]:
        """The volumes that the claim could take, best first. One that is promised to it excludes the rest."""
        objects = self._cluster.objects
        for volume in objects.find(PersistentVolume, (claim.namespace, claim.name)):
            if volume.claim_ref and volume.claim_ref.names(claim) and _suits(volume, claim):
                return [volume]
        offers = [
            volume
            for volume in objects.find(PersistentVolume, claim.class_name)
            if volume.available and could_take(claim, volume)
        ]
        return sorted(offers, key=lambda volume: (volume.size, volume.name))

    def _provision(self, claim: Claim, needed: Mask) -> None:
        nodes, objects = self._cluster.nodes, self._cluster.objects
        storage_class = objects.get(StorageClass, claim.class_name)
        if storage_class is None or storage_class.provisioner in NO_PROVISIONER:
            self.unmatched |= needed
            return
        allowed = nodes.matching(storage_class.nodes)
        self.unmatched |= needed & ~allowed
        driver = objects.get(CSIDriver, storage_class.provisioner)
        if driver is not None and driver.reports_capacity:
            short = needed & allowed
            for capacity in objects.find(StorageCapacity, claim.class_name):
                if capacity.largest_volume is not None and capacity.largest_volume >= claim.size:
                    short[nodes.rows_matching(capacity.nodes)] = False
            self.out_of_space |= short


def could_take(claim: Claim, volume: PersistentVolume) -> bool:
    modes = claim.access_modes <= volume.access_modes
    return modes and _suits(volume, claim) and claim.selector.matches(volume.labels)


def _suits(volume: PersistentVolume, claim: Claim) -> bool:
    return (
        volume.size >= claim.size
        and not volume.terminating
        and volume.class_name == claim.class_name
        and volume.volume_mode == claim.volume_mode
        and volume.attributes_class == claim.attributes_class
    )
