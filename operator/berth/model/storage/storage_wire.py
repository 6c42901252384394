"""Storage objects as the API server sends them, and how each becomes a record."""

from msgspec import field

from berth.model import wire
from berth.model.pods.constraints import NodeConstraint
from berth.model.record import owner_of
from berth.model.storage import storage
from berth.model.storage.storage import MIGRATED, SELECTED_NODE, ClaimRef, Handle
from berth.model.values.frozen import shared
from berth.model.values.quantity import Quantity, whole
from berth.model.values.selector import EVERYTHING, parse_node_terms, parse_selector

_BETA_CLASS = "volume.beta.kubernetes.io/storage-class"
BIND_COMPLETED = "pv.kubernetes.io/bind-completed"


class _Phase(wire.Wire):
    """The status of a PersistentVolumeClaim or a PersistentVolume."""

    phase: str = ""


class _VolumeTerms(wire.Wire):
    """The fields that the specs of a claim and of a volume have in common."""

    storage_class_name: str | None = None
    access_modes: tuple[str, ...] = ()
    volume_mode: str = "Filesystem"
    volume_attributes_class_name: str | None = None


class _ClaimSpec(_VolumeTerms):
    """The spec of a PersistentVolumeClaim."""

    resources: wire.Requirements = field(default_factory=wire.Requirements)
    selector: wire.LabelSelector | None = None
    volume_name: str = ""


class Claim(wire.Object):
    """A PersistentVolumeClaim as the API server sends it."""

    spec: _ClaimSpec = field(default_factory=_ClaimSpec)
    status: _Phase = field(default_factory=_Phase)


def parse_claim(claim: Claim) -> storage.Claim:
    metadata, spec = claim.metadata, claim.spec
    annotations, owner = metadata.annotations or {}, owner_of(metadata)
    return storage.Claim(
        *_identity(metadata),
        resource_version=metadata.resource_version,
        owner_uid=owner.uid if owner else "",
        class_name=annotations.get(_BETA_CLASS, spec.storage_class_name or ""),
        size=whole((spec.resources.requests or {}).get("storage", 0)),
        access_modes=frozenset(spec.access_modes),
        volume_mode=spec.volume_mode,
        attributes_class=spec.volume_attributes_class_name or "",
        selector=EVERYTHING if spec.selector is None else parse_selector(spec.selector),
        volume_name=spec.volume_name,
        bound=bool(spec.volume_name) and BIND_COMPLETED in annotations,
        selected_node=annotations.get(SELECTED_NODE, ""),
        lost=claim.status.phase == "Lost",
        terminating=metadata.deletion_timestamp is not None,
    )


class Reference(wire.Wire):
    """A PersistentVolume's `claimRef`."""

    namespace: str = ""
    name: str = ""
    uid: str = ""


class _Affinity(wire.Wire):
    """A PersistentVolume's `nodeAffinity`."""

    required: wire.NodeSelector | None = None


class _Source(wire.Wire):
    """The fields that identify a volume, over CSI and the in-tree volume types."""

    driver: str = ""
    volume_handle: str = ""
    volume_id: str = field(default="", name="volumeID")
    pd_name: str = ""
    disk_uri: str = field(default="", name="diskURI")


class _VolumeSpec(_VolumeTerms):
    """The spec of a PersistentVolume."""

    capacity: wire.Quantities = None
    claim_ref: Reference | None = None
    node_affinity: _Affinity = field(default_factory=_Affinity)
    csi: _Source | None = None
    aws_elastic_block_store: _Source | None = None
    gce_persistent_disk: _Source | None = None
    azure_disk: _Source | None = None
    cinder: _Source | None = None
    portworx_volume: _Source | None = None


class PersistentVolume(wire.Object):
    """A PersistentVolume as the API server sends it."""

    spec: _VolumeSpec = field(default_factory=_VolumeSpec)
    status: _Phase = field(default_factory=_Phase)


def parse_volume(volume: PersistentVolume) -> storage.PersistentVolume:
    metadata, spec, ref = volume.metadata, volume.spec, volume.spec.claim_ref
    return storage.PersistentVolume(
        *_identity(metadata),
        resource_version=metadata.resource_version,
        labels=shared(metadata.labels),
        class_name=(metadata.annotations or {}).get(_BETA_CLASS, spec.storage_class_name or ""),
        size=whole((spec.capacity or {}).get("storage", 0)),
        access_modes=frozenset(spec.access_modes),
        volume_mode=spec.volume_mode,
        attributes_class=spec.volume_attributes_class_name or "",
        nodes=NodeConstraint(terms=parse_node_terms(spec.node_affinity.required)),
        handle=_handle(spec),
        claim_ref=ClaimRef(ref.namespace, ref.name, ref.uid) if ref else None,
        available=volume.status.phase == "Available",
        terminating=metadata.deletion_timestamp is not None,
    )


def _handle(spec: _VolumeSpec) -> Handle | None:
    if spec.csi:
        return Handle(spec.csi.driver, spec.csi.volume_handle)
    in_tree = {
        "awsElasticBlockStore": spec.aws_elastic_block_store,
        "gcePersistentDisk": spec.gce_persistent_disk,
        "azureDisk": spec.azure_disk,
        "cinder": spec.cinder,
        "portworxVolume": spec.portworx_volume,
    }
    for kind, source in in_tree.items():
        if source:
            return Handle(MIGRATED[kind][1], source.volume_id or source.pd_name or source.disk_uri)
    return None


class _Topology(wire.Wire):
    """One entry of a StorageClass's `allowedTopologies`."""

    match_label_expressions: tuple[wire.Expression, ...] = ()


class StorageClass(wire.Object):
    """A StorageClass as the API server sends it."""

    provisioner: str = ""
    volume_binding_mode: str = ""
    allowed_topologies: tuple[_Topology, ...] = ()


def parse_class(source: StorageClass) -> storage.StorageClass:
    terms = tuple(
        wire.NodeSelectorTerm(
            tuple(wire.Expression(e.key, "In", e.values) for e in t.match_label_expressions)
        )
        for t in source.allowed_topologies
    )
    return storage.StorageClass(
        *_identity(source.metadata),
        provisioner=source.provisioner,
        waits_for_consumer=source.volume_binding_mode == "WaitForFirstConsumer",
        nodes=NodeConstraint(terms=parse_node_terms(wire.NodeSelector(terms) if terms else None)),
    )


class _Count(wire.Wire):
    """How many volumes a driver can attach to a node. None means no limit."""

    count: int | None = None


class _NodeDriver(wire.Named):
    """One driver that a CSINode lists."""

    allocatable: _Count = field(default_factory=_Count)


class _NodeDrivers(wire.Wire):
    """The spec of a CSINode."""

    drivers: tuple[_NodeDriver, ...] | None = None


class CSINode(wire.Object):
    """A CSINode as the API server sends it."""

    spec: _NodeDrivers = field(default_factory=_NodeDrivers)


def parse_csi_node(source: CSINode) -> storage.CSINode:
    drivers = source.spec.drivers or ()
    limits = {d.name: d.allocatable.count for d in drivers if d.allocatable.count is not None}
    return storage.CSINode(
        *_identity(source.metadata), limits=shared(limits), drivers=frozenset(d.name for d in drivers)
    )


class _DriverSpec(wire.Wire):
    """The spec of a CSIDriver."""

    storage_capacity: bool = False
    prevent_pod_scheduling_if_missing: bool = False


class CSIDriver(wire.Object):
    """A CSIDriver as the API server sends it."""

    spec: _DriverSpec = field(default_factory=_DriverSpec)


def parse_csi_driver(source: CSIDriver) -> storage.CSIDriver:
    return storage.CSIDriver(
        *_identity(source.metadata),
        reports_capacity=source.spec.storage_capacity,
        required=source.spec.prevent_pod_scheduling_if_missing,
    )


class StorageCapacity(wire.Object):
    """A CSIStorageCapacity as the API server sends it."""

    storage_class_name: str = ""
    node_topology: wire.LabelSelector | None = None
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None


def parse_capacity(source: StorageCapacity) -> storage.StorageCapacity:
    largest = source.capacity if source.maximum_volume_size is None else source.maximum_volume_size
    return storage.StorageCapacity(
        *_identity(source.metadata),
        class_name=source.storage_class_name,
        nodes=NodeConstraint(parse_selector(source.node_topology)),
        largest_volume=None if largest is None else whole(largest),
        free=whole(source.capacity or 0),
    )


class _Attached(wire.Wire):
    """A VolumeAttachment's `source`."""

    persistent_volume_name: str = ""


class _AttachmentSpec(wire.Wire):
    """The spec of a VolumeAttachment."""

    attacher: str = ""
    node_name: str = ""
    source: _Attached = field(default_factory=_Attached)


class VolumeAttachment(wire.Object):
    """A VolumeAttachment as the API server sends it."""

    spec: _AttachmentSpec = field(default_factory=_AttachmentSpec)


def parse_attachment(source: VolumeAttachment) -> storage.VolumeAttachment:
    spec = source.spec
    return storage.VolumeAttachment(
        *_identity(source.metadata), spec.attacher, spec.node_name, spec.source.persistent_volume_name
    )


def _identity(metadata: wire.Metadata) -> tuple[str, str, str]:
    return metadata.uid, metadata.namespace, metadata.name
