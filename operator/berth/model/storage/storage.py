"""Claims, volumes and the other storage objects that bear on where a pod can run."""

from collections.abc import Hashable

from berth.model.pods.constraints import NodeConstraint
from berth.model.record import Record, Value, Writable
from berth.model.values.frozen import FrozenMap, Labels
from berth.model.values.selector import Selector

SELECTED_NODE = "volume.kubernetes.io/selected-node"

# In-tree volume types, whose volumes a CSI driver attaches: the plugin's name, and the driver's.
MIGRATED = {
    "awsElasticBlockStore": ("kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    "gcePersistentDisk": ("kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    "azureDisk": ("kubernetes.io/azure-disk", "disk.csi.azure.com"),
    "cinder": ("kubernetes.io/cinder", "cinder.csi.openstack.org"),
    "portworxVolume": ("kubernetes.io/portworx-volume", "pxd.portworx.com"),
}


class Storage(Record, frozen=True):
    """The base of every kind here."""


class Claim(Writable, Storage, frozen=True):
    """A PersistentVolumeClaim, reduced to what scheduling reads."""

    owner_uid: str
    class_name: str
    size: int
    access_modes: frozenset[str]
    volume_mode: str
    attributes_class: str
    selector: Selector
    volume_name: str
    bound: bool
    selected_node: str
    lost: bool
    terminating: bool

    def lookups(self) -> tuple[Hashable, ...]:
        return (self.volume_name,) if self.volume_name else ()


class ClaimRef(Value, frozen=True):
    """The PersistentVolumeClaim that a volume is bound or promised to."""

    namespace: str
    name: str
    uid: str

    def names(self, claim: Claim) -> bool:
        return (self.namespace, self.name) == (claim.namespace, claim.name) and self.uid in ("", claim.uid)


class Handle(Value, frozen=True):
    """A volume as the driver that attaches it knows it."""

    driver: str
    id: str


class PersistentVolume(Writable, Storage, frozen=True):
    """A PersistentVolume, reduced to what scheduling reads."""

    labels: Labels
    class_name: str
    size: int
    access_modes: frozenset[str]
    volume_mode: str
    attributes_class: str
    nodes: NodeConstraint
    handle: Handle | None
    claim_ref: ClaimRef | None
    available: bool
    terminating: bool

    def lookups(self) -> tuple[Hashable, ...]:
        """Its handle, and either the claim that it is promised to or the class in which it is on offer."""
        ref = self.claim_ref
        return self.handle or self.uid, (ref.namespace, ref.name) if ref else self.class_name


class StorageClass(Storage, frozen=True):
    """A StorageClass: who provisions its volumes, when, and for which nodes."""

    provisioner: str
    waits_for_consumer: bool
    nodes: NodeConstraint


class CSINode(Storage, frozen=True):
    """The CSI drivers that are installed on one node, and their limits."""

    limits: FrozenMap[int]
    """How many volumes each driver can attach, for the drivers that have a limit."""
    drivers: frozenset[str] = frozenset()


class CSIDriver(Storage, frozen=True):
    """What a CSI driver asks of the scheduler."""

    reports_capacity: bool
    required: bool = False
    """Whether pods that use it must keep off nodes where it is not installed."""


class StorageCapacity(Storage, frozen=True):
    """A CSIStorageCapacity: the space that a storage class has for some nodes."""

    class_name: str
    nodes: NodeConstraint
    largest_volume: int | None
    free: int = 0

    def lookups(self) -> tuple[Hashable, ...]:
        return (self.class_name,)


class VolumeAttachment(Storage, frozen=True):
    """A volume that is attached to a node, and so counts toward its driver's limit there."""

    driver: str
    node_name: str
    volume_name: str

    def lookups(self) -> tuple[Hashable, ...]:
        return ("node", self.node_name), ("volume", self.volume_name)
