"""The kinds of object that scheduling reads. The operator watches each one listed here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec

from berth.model import gang, groupings, wire
from berth.model import storage_wire as storage
from berth.model.errors import BerthError
from berth.model.node import parse_node
from berth.model.pod import parse_pod
from berth.model.record import Record


@dataclass(frozen=True)
class Kind:
    name: str
    api_version: str
    plural: str
    wire: type[wire.Object]
    parse: Callable[[Any], Record]
    field_selector: str | None = None
    optional: bool = False
    """Its CRD may not be installed."""

    @property
    def namespaced(self) -> bool:
        return self.name not in _CLUSTER_SCOPED


_CLUSTER_SCOPED = {
    "Node",
    "Namespace",
    "PersistentVolume",
    "StorageClass",
    "CSINode",
    "CSIDriver",
    "VolumeAttachment",
}


def _selecting(record: type[groupings.Selecting], api_version: str, source: type[wire.Object]) -> Kind:
    name = record.__name__
    return Kind(name, api_version, f"{name.lower()}s", source, partial(groupings.parse_selecting, record))


_STORAGE = "storage.k8s.io/v1"
KINDS = (
    Kind("Node", "v1", "nodes", wire.Node, parse_node),
    Kind("Pod", "v1", "pods", wire.Pod, parse_pod, "status.phase!=Succeeded,status.phase!=Failed"),
    Kind("Namespace", "v1", "namespaces", wire.Object, groupings.parse_namespace),
    _selecting(groupings.Service, "v1", groupings.WireByLabels),
    _selecting(groupings.ReplicationController, "v1", groupings.WireByLabels),
    _selecting(groupings.ReplicaSet, "apps/v1", groupings.WireBySelector),
    _selecting(groupings.StatefulSet, "apps/v1", groupings.WireBySelector),
    Kind(
        "PodDisruptionBudget",
        "policy/v1",
        "poddisruptionbudgets",
        groupings.WireBudget,
        groupings.parse_budget,
    ),
    Kind("PersistentVolumeClaim", "v1", "persistentvolumeclaims", storage.Claim, storage.parse_claim),
    Kind("PersistentVolume", "v1", "persistentvolumes", storage.PersistentVolume, storage.parse_volume),
    Kind("StorageClass", _STORAGE, "storageclasses", storage.StorageClass, storage.parse_class),
    Kind("CSINode", _STORAGE, "csinodes", storage.CSINode, storage.parse_csi_node),
    Kind("CSIDriver", _STORAGE, "csidrivers", storage.CSIDriver, storage.parse_csi_driver),
    Kind(
        "CSIStorageCapacity",
        _STORAGE,
        "csistoragecapacities",
        storage.StorageCapacity,
        storage.parse_capacity,
    ),
    Kind(
        "VolumeAttachment", _STORAGE, "volumeattachments", storage.VolumeAttachment, storage.parse_attachment
    ),
    Kind("PodGroup", gang.API_VERSION, "podgroups", gang.WirePodGroup, gang.parse_pod_group, optional=True),
)
_BY_NAME = {kind.name: kind for kind in KINDS}


def parse_object(manifest: Mapping[str, Any]) -> Record:
    """The record for an object given as plain dicts and lists."""
    kind = _BY_NAME.get(manifest.get("kind", ""))
    if kind is None:
        raise BerthError(f"scheduling does not read objects of kind {manifest.get('kind')!r}")
    return kind.parse(msgspec.convert(manifest, kind.wire))
