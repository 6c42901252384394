"""A pod, as plugins see it."""

from functools import lru_cache
from sys import intern

import msgspec

from berth.model import requests, wire
from berth.model.frozen import Labels, shared
from berth.model.gang import GANG_LABEL, Gang
from berth.model.quantity import Resources
from berth.model.record import Owner, Record, annotations_of, owner_of, seconds
from berth.model.requests import Load
from berth.model.spec import Spec, parse_spec
from berth.model.taint import Taint
from berth.model.volumes import Volumes, parse_volumes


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
        name = self.labels.get(GANG_LABEL)
        return Gang(self.namespace, name) if name else None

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

    def tolerates(self, taint: Taint) -> bool:
        return any(toleration.tolerates(taint) for toleration in self.spec.tolerations)

    def on(self, node_name: str) -> "Pod":
        """This pod as it would be on that node."""
        return msgspec.structs.replace(self, node_name=node_name)


_KEPT_CONDITIONS = ("PodScheduled", "DisruptionTarget", "berth.dev/")
_encode = msgspec.msgpack.Encoder().encode
_decode_spec = msgspec.msgpack.Decoder(wire.PodSpec).decode
_decode_statuses = msgspec.msgpack.Decoder(tuple[wire.ContainerStatus, ...]).decode


def parse_pod(pod: wire.Pod) -> Pod:
    metadata, status = pod.metadata, pod.status
    namespace = intern(metadata.namespace)
    # Without what differs from pod to pod, the spec's bytes are a cheap key to an already parsed one.
    common = _encode(msgspec.structs.replace(pod.spec, node_name="", volumes=(), scheduling_gates=()))
    statuses = _encode(status.container_statuses + status.init_container_statuses)
    ready, infeasible, kept = False, False, []
    for condition in status.conditions:
        if condition.type == "Ready":
            ready = condition.status == "True"
        elif condition.type == "PodResizePending":
            infeasible = condition.reason == "Infeasible"
        elif condition.type.startswith(_KEPT_CONDITIONS):
            kept.append(condition)
    return Pod(
        uid=metadata.uid,
        namespace=namespace,
        name=metadata.name,
        labels=shared(metadata.labels),
        annotations=annotations_of(metadata),
        owner=_shared_owner(owner_of(metadata)),
        spec=_shared_spec(common, namespace),
        volumes=parse_volumes(pod.spec.volumes, namespace, metadata.name),
        load=_shared_load(common, statuses, infeasible),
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
    )


@lru_cache(maxsize=4096)
def _shared_spec(common: bytes, namespace: str) -> Spec:
    return parse_spec(_decode_spec(common), namespace)


@lru_cache(maxsize=4096)
def _shared_load(common: bytes, statuses: bytes, infeasible: bool) -> Load:
    return requests.load(_decode_spec(common), _decode_statuses(statuses), infeasible)


@lru_cache(maxsize=4096)
def _shared_owner(owner: Owner | None) -> Owner | None:
    return owner
