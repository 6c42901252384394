"""The kinds of object that scheduling reads. A new one needs an entry here, and a rule in each role."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import msgspec

from berth.model import wire
from berth.model.api.change import Change
from berth.model.api.custom import declaration_of
from berth.model.api.kind import Kind, Older, source_of
from berth.model.devices import device_claims, devices, devices_wire
from berth.model.errors import BerthError
from berth.model.gangs import gang, template_gangs, upstream_gangs, volcano
from berth.model.nodes.load import NODE_SAMPLES
from berth.model.nodes.node import Node, parse_node
from berth.model.pods import admission
from berth.model.pods.pod import Pod, parse_pod
from berth.model.record import Record
from berth.model.storage import storage, storage_wire
from berth.model.workloads import controllers, groupings, resource_quota

_STORAGE = "storage.k8s.io/v1"
# fmt: off
KINDS = (
    Kind("Node", "v1", "nodes", wire.Node, parse_node, Node, Change.NODES, namespaced=False),
    Kind("Pod", "v1", "pods", wire.Pod, parse_pod, Pod, Change.PODS,
         field_selector="status.phase!=Succeeded,status.phase!=Failed"),
    Kind("Namespace", "v1", "namespaces", wire.Object,
         groupings.parse_namespace, groupings.Namespace, Change.NAMESPACE_LABELS, namespaced=False),
    Kind("Service", "v1", "services", groupings.WireService,
         groupings.parse_service, groupings.Service, Change.WORKLOADS),
    Kind("ReplicationController", "v1", "replicationcontrollers", controllers.WireReplicationController,
         controllers.parse_replication_controller, groupings.ReplicationController, Change.WORKLOADS),
    Kind("ReplicaSet", "apps/v1", "replicasets", controllers.WireReplicaSet,
         controllers.parse_replica_set, groupings.ReplicaSet, Change.WORKLOADS),
    Kind("StatefulSet", "apps/v1", "statefulsets", controllers.WireStatefulSet,
         controllers.parse_stateful_set, groupings.StatefulSet, Change.WORKLOADS),
    Kind("PodDisruptionBudget", "policy/v1", "poddisruptionbudgets", groupings.WireBudget,
         groupings.parse_budget, groupings.Budget, Change.NONE),
    Kind("ResourceQuota", "v1", "resourcequotas", resource_quota.WireResourceQuota,
         resource_quota.parse_resource_quota, resource_quota.ResourceQuota, Change.NONE, optional=True),
    Kind("LimitRange", "v1", "limitranges", admission.LimitRange,
         resource_quota.parse_limit_range, resource_quota.ContainerDefaults, Change.NONE, optional=True),
    Kind("PersistentVolumeClaim", "v1", "persistentvolumeclaims", storage_wire.Claim,
         storage_wire.parse_claim, storage.Claim, Change.STORAGE, writes=("patch",)),
    Kind("PersistentVolume", "v1", "persistentvolumes", storage_wire.PersistentVolume,
         storage_wire.parse_volume, storage.PersistentVolume, Change.STORAGE,
         namespaced=False, writes=("patch",)),
    Kind("StorageClass", _STORAGE, "storageclasses", storage_wire.StorageClass,
         storage_wire.parse_class, storage.StorageClass, Change.STORAGE, namespaced=False),
    Kind("CSINode", _STORAGE, "csinodes", storage_wire.CSINode,
         storage_wire.parse_csi_node, storage.CSINode, Change.STORAGE, namespaced=False),
    Kind("CSIDriver", _STORAGE, "csidrivers", storage_wire.CSIDriver,
         storage_wire.parse_csi_driver, storage.CSIDriver, Change.STORAGE, namespaced=False),
    Kind("CSIStorageCapacity", _STORAGE, "csistoragecapacities", storage_wire.StorageCapacity,
         storage_wire.parse_capacity, storage.StorageCapacity, Change.STORAGE),
    Kind("VolumeAttachment", _STORAGE, "volumeattachments", storage_wire.VolumeAttachment,
         storage_wire.parse_attachment, storage.VolumeAttachment, Change.STORAGE, namespaced=False),
    Kind("PodGroup", gang.API_VERSION, "podgroups", gang.WirePodGroup,
         gang.parse_pod_group, gang.PodGroup, Change.WORKLOADS, optional=True, writes=("patch status",)),
    Kind("PodGroup", "scheduling.k8s.io/v1beta1", "podgroups", upstream_gangs.Beta1,
         upstream_gangs.parse_group, upstream_gangs.UpstreamGroup, Change.WORKLOADS,
         optional=True, qualified=True, writes=("patch status",),
         older=(Older("v1alpha3", upstream_gangs.Alpha3), Older("v1alpha2", upstream_gangs.Alpha2))),
    Kind("Workload", "scheduling.k8s.io/v1alpha1", "workloads", upstream_gangs.WireWorkload,
         upstream_gangs.parse_workload, upstream_gangs.Workload, Change.WORKLOADS,
         optional=True, qualified=True),
    Kind("PodGroup", volcano.API_VERSION, "podgroups", volcano.WireGroup,
         volcano.parse_group, volcano.VolcanoGroup, Change.WORKLOADS, optional=True, qualified=True),
    Kind("Job", "batch/v1", "jobs", template_gangs.WireJob,
         template_gangs.parse_job, template_gangs.Job, Change.NONE, optional=True, qualified=True),
    Kind("DeviceClass", devices.API_VERSION, "deviceclasses", devices_wire.DeviceClass,
         devices.parse_class, devices.DeviceClass, Change.DEVICE_CLASSES, namespaced=False, optional=True),
    Kind("ResourceSlice", devices.API_VERSION, "resourceslices", devices_wire.ResourceSlice,
         devices.parse_slice, devices.ResourceSlice, Change.DEVICES, namespaced=False, optional=True),
    Kind("ResourceClaim", devices.API_VERSION, "resourceclaims", devices_wire.ResourceClaim,
         device_claims.parse_claim, device_claims.DeviceClaim, Change.DEVICES, optional=True,
         writes=("create", "patch", "patch status", "patch binding")),
    Kind("DeviceTaintRule", devices.API_VERSION, "devicetaintrules", devices_wire.DeviceTaintRule,
         devices.parse_taint_rule, devices.DeviceTaintRule, Change.DEVICES,
         namespaced=False, optional=True, older=(Older("v1beta2"), Older("v1alpha3"))),
    NODE_SAMPLES,
)
# fmt: on


@cache
def kind_for(record: type[Record]) -> Kind | None:
    """The kind that gives records of this type. Where several do, the first."""
    built_in = (kind for base in record.__mro__ for kind in KINDS if kind.record is base)
    return next(built_in, declaration_of(record))


def kind_of(record: Record) -> Kind:
    """The kind of an object that is to be patched. Raises `BerthError` if Berth cannot patch that kind."""
    kind = kind_for(type(record))
    # A patch is written for one version, and nothing says which of several the server has.
    if kind is None or kind.older:
        raise BerthError(f"Berth cannot patch a {type(record).__name__}")
    return kind


def parse_object(manifest: Mapping[str, Any], kinds: Iterable[Kind] = KINDS) -> Record:
    """The record for an object given as plain dicts and lists."""
    kind = source_of(manifest, kinds)
    if kind is None:
        raise BerthError(f"scheduling does not read objects of kind {manifest.get('kind')!r}")
    return kind.parse(msgspec.convert(manifest, kind.wire))
