"""Which volume each of a pod's claims would get on each node. Shared by the volume plugins."""

from collections.abc import Hashable, Iterable
from functools import cached_property
from itertools import count

import numpy as np

from berth.model.storage.storage import Claim, CSIDriver, PersistentVolume, StorageCapacity, StorageClass
from berth.plugins import Change, Cluster, Event, Ints, Mask, Pod, Rows
from berth.plugins.preparation import Allowance

NO_PROVISIONER = ("", "kubernetes.io/no-provisioner")
_HUGE = 2**63 - 1
_BLOCK, _BLOCK_WORK = 128, 400_000
"""How many pairs of a node and a claim are matched at once, and about what work that is."""


def claims_of(pod: Pod, cluster: Cluster) -> list[Claim]:
    """The pod's claims that exist."""
    if not pod.volumes.claims:
        return []
    claims = (cluster.objects.get(Claim, use.name, use.namespace) for use in pod.volumes.claims)
    return [claim for claim in claims if claim is not None]


def volumes_of(pod: Pod) -> Hashable:
    """The volume plugins' signature."""
    return pod.volumes if pod.volumes.claims or pod.volumes.disks else None


def waits_for_pod(claim: Claim, cluster: Cluster) -> bool:
    """Whether the claim is bound only once its pod has a node."""
    storage_class = cluster.objects.get(StorageClass, claim.class_name)
    return not claim.volume_name and storage_class is not None and storage_class.waits_for_consumer


def could_change_volumes(event: Event, pod: Pod, cluster: Cluster) -> bool:
    """Whether the event could affect this pod's volumes. One about other pods' claims and volumes cannot."""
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
    """Matches a pod's unbound claims to existing volumes on each node, smallest claim first.

    A claim that gets no existing volume must be provisioned.
    """

    def __init__(self, claims: Iterable[Claim], cluster: Cluster, allowance: Allowance | None = None) -> None:
        self._cluster, self._allowance = cluster, allowance or Allowance()
        self._claims = sorted(claims, key=lambda c: (0, 0) if c.selected_node else (1, c.size))
        self._promised = {c.uid: volume for c in self._claims if (volume := _promised(c, cluster))}
        self._seeking = [
            claim
            for claim in self._claims
            if not claim.selected_node
            and claim.uid not in self._promised
            and cluster.offers.any_in(claim.class_name)
        ]

    def on(self, row: int) -> list[tuple[Claim, PersistentVolume | None]]:
        """Each claim with its volume on one node. None means that it is to be provisioned."""
        nodes = self._cluster.nodes
        volumes, numbers = self._match(np.array([row]))
        chosen = {c.uid: volumes[n] for c, [n] in zip(self._seeking, numbers, strict=True) if n >= 0}
        chosen |= {uid: volume for uid, volume in self._promised.items() if nodes.matching(volume.nodes)[row]}
        return [(claim, chosen.get(claim.uid)) for claim in self._claims]

    def obstacles(self) -> tuple[Mask, Mask]:
        """The nodes where some claim can get no volume, and those with no space for a new one."""
        nodes, objects = self._cluster.nodes, self._cluster.objects
        unmatched, out_of_space = np.zeros((2, len(nodes)), np.bool_)
        for claim in (claim for claim in self._claims if claim.selected_node):
            unmatched |= ~nodes.named(claim.selected_node)
        for claim in self._claims:
            needed = ~((self.existing(claim) >= 0) | unmatched | out_of_space)
            storage_class = objects.get(StorageClass, claim.class_name)
            if storage_class is None or storage_class.provisioner in NO_PROVISIONER:
                unmatched |= needed
                continue
            allowed = nodes.matching(storage_class.nodes)
            unmatched |= needed & ~allowed
            driver = objects.get(CSIDriver, storage_class.provisioner)
            if driver is not None and driver.reports_capacity:
                out_of_space |= needed & allowed & (_largest(claim.class_name, self._cluster) < claim.size)
        return unmatched, out_of_space

    def existing(self, claim: Claim) -> Ints:
        """The size of the volume that the claim gets on each node, or -1."""
        nodes = self._cluster.nodes
        if volume := self._promised.get(claim.uid):
            return np.where(nodes.matching(volume.nodes), min(volume.size, _HUGE), -1)
        for index, each in enumerate(self._seeking):
            if each is claim:
                return self._sizes[:, index]
        return np.full(len(nodes), -1)

    def work_out(self) -> None:
        """Matches the nodes whose offers have changed. With an allowance, that may end in `OutOfWork`."""
        if self._seeking:
            self.existing(self._seeking[0])

    @cached_property
    def _sizes(self) -> Ints:
        """The size of the volume that each seeking claim gets on each node.

        Only the nodes whose offers changed are matched again.
        """
        nodes, seeking, done = self._cluster.nodes, self._seeking, count()
        untied = tuple(map(self._cluster.offers.untied, dict.fromkeys(each.class_name for each in seeking)))
        # Every block of nodes is matched with all the untied volumes, so with many of those there is one.
        at_once = len(nodes) if sum(map(len, untied)) > _BLOCK else -(-_BLOCK // len(seeking))

        def sizes(rows: list[int]) -> Ints:
            # This pays for the block before, which is remembered by now.
            if next(done):
                self._allowance.spend(_BLOCK_WORK)
            volumes, numbers = self._match(np.array(rows))
            found: Ints = np.array([*(min(volume.size, _HUGE) for volume in volumes), -1])[numbers.T]
            return found

        key = Matching, tuple(map(_ask, seeking)), untied
        return nodes.by_load_resumably(key, sizes, at_once, len(seeking))

    def _match(self, rows: Rows) -> tuple[list[PersistentVolume], Ints]:
        """Returns a list of volumes, and a table of indexes into it.

        The table has a row for each seeking claim and a column for each of these nodes. -1 means no volume.
        """
        nodes, hosts = self._cluster.nodes, self._cluster.nodes.at(rows)
        classes = {claim.class_name for claim in self._seeking}
        near = (volume for name in classes for volume in self._cluster.offers.near(name, hosts))
        volumes = sorted(near, key=lambda volume: (volume.size, volume.name))
        chosen = np.full((len(self._seeking), len(nodes)), -1)
        asked = np.zeros(len(nodes), np.bool_)
        asked[rows] = True
        for index, claim in enumerate(self._seeking):
            still_open, left = asked.copy(), len(hosts)
            for number, volume in enumerate(volumes):
                if not left:
                    break
                if could_take(claim, volume):
                    reach = nodes.rows_matching(volume.nodes)
                    reach = reach[still_open[reach] & (chosen[:index, reach] != number).all(axis=0)]
                    chosen[index, reach], still_open[reach] = number, False
                    left -= len(reach)
        return volumes, chosen[:, rows]


def _ask(claim: Claim) -> Hashable:
    """A key that is equal for claims that could take the same volumes."""
    modes = claim.access_modes, claim.volume_mode
    return claim.class_name, claim.size, modes, claim.attributes_class, claim.selector


def _promised(claim: Claim, cluster: Cluster) -> PersistentVolume | None:
    """The suitable volume that is promised to the claim, if any. The claim can then take no other."""
    volumes = (
        [] if claim.selected_node else cluster.objects.find(PersistentVolume, (claim.namespace, claim.name))
    )
    return next((v for v in volumes if v.claim_ref and v.claim_ref.names(claim) and _suits(v, claim)), None)


def _largest(class_name: str, cluster: Cluster) -> Ints:
    """The largest new volume of this class that each node has space for, or -1."""

    def compute() -> Ints:
        largest = np.full(len(cluster.nodes), -1)
        for capacity in cluster.objects.find(StorageCapacity, class_name):
            if capacity.largest_volume is not None:
                rows = cluster.nodes.rows_matching(capacity.nodes)
                largest[rows] = largest[rows].clip(min=min(capacity.largest_volume, _HUGE))
        return largest

    key = StorageCapacity, class_name, cluster.objects.version(StorageCapacity)
    largest: Ints = cluster.nodes.by_layout(key, compute)
    return largest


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
