"""The pods, and the claims, that a workload's controller would create."""

from collections.abc import Iterator
from copy import deepcopy
from hashlib import sha256
from typing import Annotated

import msgspec
from msgspec import Meta, field

from berth.model import groupings, storage_wire, wire
from berth.model.checking import leniently
from berth.model.errors import BerthError
from berth.model.pod import Pod, parse_pod
from berth.plugins.volume_matching import NO_PROVISIONER, could_take
from berth.whatif.defaults import admit
from berth.whatif.world import World

MOST_PODS = 150_000
"""Kubernetes' own limit for a cluster."""
WORKLOADS = {
    "Pod": "v1",
    "Deployment": "apps/v1",
    "ReplicaSet": "apps/v1",
    "StatefulSet": "apps/v1",
    "Job": "batch/v1",
    "CronJob": "batch/v1",
}
_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
_Count = Annotated[int, Meta(ge=0)]


class _Ordinals(wire.Wire):
    start: _Count = 0


class _Spec(wire.Wire):
    template: wire.Pod
    replicas: _Count = 1
    parallelism: _Count = 1
    completions: _Count | None = None
    selector: wire.LabelSelector | None = None
    ordinals: _Ordinals = field(default_factory=_Ordinals)
    volume_claim_templates: tuple[storage_wire.Claim, ...] = ()


class Workload(wire.Object, kw_only=True):
    spec: _Spec


class _JobTemplate(wire.Wire):
    spec: _Spec


class _CronSpec(wire.Wire):
    job_template: _JobTemplate


class CronJob(wire.Object, kw_only=True):
    spec: _CronSpec


class Expansion:
    """Adds to the world what the pods need, such as their claims, but not the pods themselves."""

    def __init__(
        self, kind: str, source: wire.Pod | Workload | CronJob, namespace: str, world: World, serial: int
    ) -> None:
        self._kind, self._world, self._metadata = kind, world, source.metadata
        self._name = (
            source.metadata.name or f"{source.metadata.generate_name or kind.lower() + '-'}new{serial}"
        )
        self._namespace = source.metadata.namespace or namespace
        self.identity = kind, self._namespace, self._name
        if isinstance(source, wire.Pod):
            self._spec = _Spec(source)
        else:
            self._spec = source.spec.job_template.spec if isinstance(source, CronJob) else source.spec
        self.count = self._spec.replicas
        if kind.endswith("Job"):
            completions = self._spec.completions
            self.count = (
                self._spec.parallelism if completions is None else min(self._spec.parallelism, completions)
            )

    def pods(self, count: int) -> Iterator[Pod]:
        template = self._spec.template
        if not template.spec.containers:
            raise BerthError("containers: a pod needs at least one")
        labels = {**(template.metadata.labels or {}), **self._controller_labels()}
        spec = deepcopy(template.spec)
        admit(spec, labels, self._namespace, self._world)
        _pin(spec)
        owners = self._owners(labels)
        for index in range(self._spec.ordinals.start, self._spec.ordinals.start + count):
            name = self._name if self._kind == "Pod" else f"{self._name}-{index}"
            uid = f"new/{self._kind}/{self._namespace}/{name}"
            identity = {
                "statefulset.kubernetes.io/pod-name": name,
                "apps.kubernetes.io/pod-index": str(index),
            }
            metadata = wire.Metadata(
                name=name,
                namespace=self._namespace,
                uid=uid,
                labels=labels | identity if self._kind == "StatefulSet" else labels,
                annotations=template.metadata.annotations,
                owner_references=owners,
            )
            yield parse_pod(
                wire.Pod(metadata, msgspec.structs.replace(spec, volumes=self._volumes(spec, name, uid)))
            )

    def _controller_labels(self) -> dict[str, str]:
        revision = sha256(msgspec.json.encode(self._spec.template)).hexdigest()[:10]
        return {
            "Deployment": {"pod-template-hash": revision},
            "StatefulSet": {"controller-revision-hash": f"{self._name}-{revision}"},
            **{
                kind: {"job-name": self._name, "batch.kubernetes.io/job-name": self._name}
                for kind in ("Job", "CronJob")
            },
        }.get(self._kind, {})

    def _owners(self, labels: dict[str, str]) -> tuple[wire.OwnerReference, ...]:
        """Also adds the controller, from whose selector the default spreading comes."""
        if self._kind == "Pod":
            return self._metadata.owner_references
        kind, name = {"Deployment": "ReplicaSet", "CronJob": "Job"}.get(self._kind, self._kind), self._name
        selector = deepcopy(self._spec.selector) or wire.LabelSelector(labels)
        if self._kind == "Deployment":
            name = f"{name}-{labels['pod-template-hash']}"
            selector.match_labels = {
                **(selector.match_labels or {}),
                "pod-template-hash": labels["pod-template-hash"],
            }
        if kind != "Job":
            controller = groupings.WireBySelector(wire.Metadata(name, self._namespace))
            controller.spec.selector = selector
            self._world.add(kind, controller)
        return (
            wire.OwnerReference(WORKLOADS[kind], kind, name, f"new/{kind}/{self._namespace}/{name}", True),
        )

    def _volumes(self, spec: wire.PodSpec, pod_name: str, uid: str) -> tuple[wire.Volume, ...]:
        for volume in spec.volumes:
            if volume.ephemeral is not None:
                written = {
                    k: v for k, v in (volume.ephemeral.volume_claim_template or {}).items() if k == "spec"
                }
                template = leniently(
                    written, storage_wire.Claim, f"volumes[{volume.name}].ephemeral.volumeClaimTemplate"
                )
                owner = wire.OwnerReference("v1", "Pod", pod_name, uid, True)
                self._claim(template, f"{pod_name}-{volume.name}", (owner,))
        own = {claim.metadata.name: claim for claim in self._spec.volume_claim_templates}
        for name, template in own.items():
            if self._world.get("PersistentVolumeClaim", f"{name}-{pod_name}", self._namespace) is None:
                self._claim(template, f"{name}-{pod_name}", ())
        mounted = (wire.Volume(name, wire.ClaimSource(f"{name}-{pod_name}")) for name in own)
        return (*mounted, *(volume for volume in spec.volumes if volume.name not in own))

    def _claim(
        self, template: storage_wire.Claim, name: str, owners: tuple[wire.OwnerReference, ...]
    ) -> None:
        metadata = wire.Metadata(
            name, self._namespace, annotations=template.metadata.annotations, owner_references=owners
        )
        add_new_claim(storage_wire.Claim(metadata, msgspec.structs.replace(template.spec)), self._world)


def add_new_claim(claim: storage_wire.Claim, world: World) -> None:
    """Gives it the default class. One that would be bound with no pod's help is taken to be."""
    defaults = [
        c for c in world.all("StorageClass") if (c.metadata.annotations or {}).get(_DEFAULT_CLASS) == "true"
    ]
    if claim.spec.storage_class_name is None and defaults:
        claim.spec.storage_class_name = defaults[-1].metadata.name
    storage_class = world.get("StorageClass", claim.spec.storage_class_name or "")
    if (
        storage_class is None
        or storage_class.volume_binding_mode != "WaitForFirstConsumer"
        or claim.spec.volume_name
    ):
        _bind_now(claim, storage_class, world)
    world.add("PersistentVolumeClaim", claim)


def _bind_now(
    claim: storage_wire.Claim, storage_class: storage_wire.StorageClass | None, world: World
) -> None:
    """As the PV controller would: to the smallest volume that suits, or else to a new one."""
    wanted = storage_wire.parse_claim(claim)
    offers = (storage_wire.parse_volume(volume) for volume in world.all("PersistentVolume"))
    free = (v for v in offers if (v.claim_ref.names(wanted) if v.claim_ref else v.available))
    suitable = [v for v in free if wanted.volume_name in ("", v.name) and could_take(wanted, v)]
    if suitable:
        volume = world.get(
            "PersistentVolume", min(suitable, key=lambda v: (v.claim_ref is None, v.size)).name
        )
    elif storage_class and not wanted.volume_name and storage_class.provisioner not in NO_PROVISIONER:
        world.note(
            f"where the class {storage_class.metadata.name} would put new volumes; any node is assumed"
        )
        volume = storage_wire.PersistentVolume(wire.Metadata(f"new/{wanted.namespace}/{wanted.name}"))
        world.add("PersistentVolume", volume)
    else:
        return
    volume.spec.claim_ref = storage_wire.Reference(wanted.namespace, wanted.name)
    claim.spec.volume_name = volume.metadata.name
    claim.metadata.annotations = {**(claim.metadata.annotations or {}), storage_wire.BIND_COMPLETED: "yes"}


def _pin(spec: wire.PodSpec) -> None:
    """A pod that names its node is asked about that node alone, as a DaemonSet's pod would be."""
    if not spec.node_name:
        return
    affinity = spec.affinity = spec.affinity or wire.Affinity()
    nodes = affinity.node_affinity = affinity.node_affinity or wire.NodeAffinity()
    terms = (nodes.required and nodes.required.node_selector_terms) or (wire.NodeSelectorTerm(),)
    for term in terms:
        term.match_fields += (wire.Expression("metadata.name", "In", (spec.node_name,)),)
    # It bypasses the scheduler, and so the taints that only a scheduler heeds.
    spec.tolerations += (wire.Toleration(operator="Exists", effect="NoSchedule"),)
    nodes.required, spec.node_name = wire.NodeSelector(terms), ""
