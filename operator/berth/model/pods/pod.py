"""A pod, as plugins see it."""

from functools import lru_cache
from sys import intern

import msgspec

from berth.model import wire
from berth.model.devices.device_claims import Needs
from berth.model.gangs.gang import GANG_LABEL, Gang
from berth.model.gangs.template_gangs import annotated_gang
from berth.model.nodes.taint import Taint
from berth.model.pods import requests
from berth.model.pods.limits import (
    MOST_CONTAINERS,
    MOST_DEVICE_CLAIMS,
    MOST_VOLUMES,
    Measure,
    first_excess,
    within_limits,
)
from berth.model.pods.requests import Load
from berth.model.pods.spec import Spec, parse_spec
from berth.model.record import Owner, Record, Value, annotations_of, owner_of, seconds
from berth.model.storage.volumes import Volumes, parse_volumes
from berth.model.values.frozen import Labels, shared
from berth.model.values.quantity import CPU, MEMORY, PODS, STORAGE, Resources

_BASIC = frozenset({CPU, MEMORY, STORAGE})


class DeviceClaimUse(Value, frozen=True):
    """One of a pod's `spec.resourceClaims`."""

    entry: str
    name: str | None
    """The ResourceClaim's. None until a controller has made it from the template; empty if it needs none."""
    template: str = ""
    needs: Needs | None = None
    """For a pod that does not exist yet, what its claim would ask for."""


class Deletion(Value, frozen=True):
    """The time that a terminating pod was given to stop."""

    grace: int
    deadline: float
    """Its `deletionTimestamp`, at which the grace period ends."""


class Pod(Record, frozen=True):
    labels: Labels
    annotations: Labels
    owner: Owner | None
    spec: Spec
    volumes: Volumes
    load: Load
    node_name: str
    """Empty while the pod is pending."""
    nominated_node: str
    gated: bool
    terminating: bool
    ready: bool
    phase: str
    generation: int
    created: float | None
    started: float | None
    conditions: tuple[wire.Condition, ...]
    """Only those that scheduling and eviction read."""
    device_claims: tuple[DeviceClaimUse, ...] = ()
    _packed_spec: bytes = b""
    """What `spec` was parsed from. The pods of one workload share it."""
    _annotated_gang: Gang | None = None
    deletion: Deletion | None = None

    @property
    def priority(self) -> int:
        return self.spec.priority

    @property
    def requests(self) -> Resources:
        return self.spec.requests

    @property
    def held(self) -> Resources:
        """What the pod takes from its node. It differs from `requests` during a resize."""
        return self.load.held

    @property
    def gang(self) -> Gang | None:
        if (own := self.spec.gang) is not None or GANG_LABEL not in self.labels:
            return own or self._annotated_gang
        name = self.labels[GANG_LABEL]
        return Gang(self.namespace, name) if name else self._annotated_gang

    @property
    def claims_nothing(self) -> bool:
        """Whether it can need no volume, no device and no feature of a kubelet."""
        volumes = self.volumes
        return (
            not (volumes.claims or volumes.disks or self.device_claims or self.spec.node_features)
            and self.spec.resource_names <= _BASIC
        )

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def scheduled(self) -> wire.Condition | None:
        return self.condition("PodScheduled")

    def condition(self, kind: str) -> wire.Condition | None:
        for condition in self.conditions:
            if condition.type == kind:
                return condition
        return None

    def takes(self, resource: str) -> int:
        """How much of a node's resource, of which `pods` is one."""
        return 1 if resource == PODS else self.load.held.get(resource, 0)

    def tolerates(self, taint: Taint) -> bool:
        return any(toleration.tolerates(taint) for toleration in self.spec.tolerations)

    def on(self, node_name: str) -> "Pod":
        """This pod as it would be on that node."""
        return msgspec.structs.replace(self, node_name=node_name)


_KEPT_CONDITIONS = ("PodScheduled", "DisruptionTarget", "berth.dev/")
_encode = msgspec.msgpack.Encoder().encode
_decode_spec = msgspec.msgpack.Decoder(wire.PodSpec).decode
_decode_statuses = msgspec.msgpack.Decoder(tuple[wire.ContainerStatus, ...]).decode
_decode_status = msgspec.msgpack.Decoder(wire.ContainerStatus).decode


def parse_pod(pod: wire.Pod) -> Pod:
    metadata, status = pod.metadata, pod.status
    namespace = intern(metadata.namespace)
    # Without what differs from pod to pod, the spec's bytes are a cheap key to an already parsed one.
    written = msgspec.structs.replace(pod.spec, node_name="", volumes=(), scheduling_gates=())
    common = _encode(written)
    if len(written.containers) + len(written.init_containers) <= MOST_CONTAINERS:
        spec, common, limited = _shared_spec(common, namespace)
        containers = status.container_statuses + status.init_container_statuses
    else:
        # Decoding so many again would take long. One container stands in for them, and it has no status.
        spec, common, limited = _limited_spec(written, common, namespace)
        containers = ()
    statuses = _encode(containers) if containers else b""
    whole = (
        _encode(wire.ContainerStatus("", status.resources, status.allocated_resources))
        if status.resources
        else b""
    )
    ready, infeasible, kept = False, False, []
    for condition in status.conditions:
        if condition.type == "Ready":
            ready = condition.status == "True"
        elif condition.type == "PodResizePending":
            infeasible = condition.reason == "Infeasible"
            kept.append(condition)
        elif condition.type.startswith(_KEPT_CONDITIONS):
            kept.append(condition)
    volumes = parse_volumes(pod.spec.volumes, namespace, metadata.name)
    if (mounted := len(volumes.claims) + len(volumes.disks) + len(volumes.images)) > MOST_VOLUMES:
        measure = Measure(mounted, MOST_VOLUMES, "claims, disks and images as volumes", "spec.volumes")
        spec, most = spec.over(first_excess([measure])), MOST_VOLUMES
        volumes = Volumes(volumes.claims[:most], volumes.disks[:most], volumes.local)
    return Pod(
        uid=metadata.uid,
        namespace=namespace,
        name=metadata.name,
        labels=shared(metadata.labels),
        annotations=annotations_of(metadata),
        owner=_shared_owner(owner_of(metadata)),
        spec=spec,
        volumes=volumes,
        load=_shared_load(limited, statuses, whole, infeasible),
        node_name=intern(pod.spec.node_name),
        nominated_node=status.nominated_node_name,
        gated=bool(pod.spec.scheduling_gates),
        terminating=metadata.deletion_timestamp is not None,
        ready=ready,
        phase=intern(status.phase),
        generation=metadata.generation,
        created=seconds(metadata.creation_timestamp),
        started=seconds(status.start_time),
        conditions=tuple(kept),
        device_claims=_device_claims(pod) if pod.spec.resource_claims else (),
        _packed_spec=common,
        _annotated_gang=annotated_gang(metadata) if metadata.annotations else None,
        deletion=None if metadata.deletion_timestamp is None else _deletion(metadata, spec),
    )


def _deletion(metadata: wire.Metadata, spec: Spec) -> Deletion:
    grace = metadata.deletion_grace_period_seconds
    return Deletion(spec.grace if grace is None else grace, seconds(metadata.deletion_timestamp) or 0.0)


def _device_claims(pod: wire.Pod) -> tuple[DeviceClaimUse, ...]:
    made = {status.name: status.resource_claim_name for status in pod.status.resource_claim_statuses}
    return tuple(
        DeviceClaimUse(
            each.name, each.resource_claim_name or made.get(each.name), each.resource_claim_template_name
        )
        for each in pod.spec.resource_claims[:MOST_DEVICE_CLAIMS]
    )


def as_counted_by(version: tuple[int, int], pod: Pod) -> Pod:
    """The pod, holding what a resize holds on a server of this version."""
    if pod.load.other is None or pod.load.by_totals == (version >= requests.BY_TOTALS_FROM):
        return pod
    return msgspec.structs.replace(pod, load=pod.load.by_the_other_rule())


def written_spec(pod: Pod) -> wire.PodSpec:
    """A fresh copy of the spec that the pod was parsed from, without its node, volumes and gates."""
    return _decode_spec(pod._packed_spec)


def with_spec(pod: Pod, written: wire.PodSpec) -> Pod:
    """The pod as it would be, before it starts, with a changed `written_spec`."""
    spec, common, limited = _shared_spec(_encode(written), pod.namespace)
    if pod.spec.oversized and not spec.oversized:
        # A limit on volumes, which the written spec lacks, still holds.
        spec = spec.over(*pod.spec.oversized)
    load = _shared_load(limited, b"", b"", False)
    return msgspec.structs.replace(pod, spec=spec, load=load, _packed_spec=common)


@lru_cache(maxsize=4096)
def _shared_spec(common: bytes, namespace: str) -> tuple[Spec, bytes, bytes]:
    """The parsed spec, the one copy of the bytes that pods share, and the same cut down to the limits."""
    return _limited_spec(_decode_spec(common), common, namespace)


def _limited_spec(written: wire.PodSpec, common: bytes, namespace: str) -> tuple[Spec, bytes, bytes]:
    limited, excesses = within_limits(written)
    spec = parse_spec(limited, namespace)
    return (spec.over(*excesses), common, _encode(limited)) if excesses else (spec, common, common)


@lru_cache(maxsize=4096)
def _shared_load(common: bytes, statuses: bytes, whole: bytes, infeasible: bool) -> Load:
    containers = _decode_statuses(statuses) if statuses else ()
    granted = requests.Granted(containers, _decode_status(whole) if whole else None, infeasible)
    return requests.load(_decode_spec(common), granted)


@lru_cache(maxsize=4096)
def _shared_owner(owner: Owner | None) -> Owner | None:
    return owner
