"""The pods, and the claims, that a workload's controller would create."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from hashlib import sha256
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, UnsetType, field

from berth.model import wire
from berth.model.errors import BerthError
from berth.model.pods.pod import Pod, parse_pod
from berth.model.storage import storage_wire
from berth.model.values.checking import leniently
from berth.simulated.controllers.deployments import Strategy, pace_of
from berth.whatif.defaults import admit
from berth.whatif.devices import with_claims_made
from berth.whatif.rollouts import Rollout, differs
from berth.whatif.updates import REVISIONED, count_running
from berth.whatif.world import SOURCES, World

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
_PARTS = {"RayCluster": "ray.io/v1", "PyTorchJob": "kubeflow.org/v1"}
"""Kinds that own their pods directly. Each of their templates comes as a workload that names its owner."""
EXPANDED = (
    WORKLOADS
    | _PARTS
    | {"DaemonSet": "apps/v1", "ReplicationController": "v1", "Rollout": "argoproj.io/v1alpha1"}
)
"""With those that only `simulate` is asked about."""
_SCALED = ("Deployment", "Rollout", "StatefulSet", "ReplicaSet", "ReplicationController")
_DAEMON_TOLERATIONS = {
    "NoExecute": ("not-ready", "unreachable"),
    "NoSchedule": ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"),
}
_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
_Count = Annotated[int, Meta(ge=0)]


class _Ordinals(wire.Wire):
    start: _Count = 0


class _Spec(wire.Wire):
    template: wire.Pod
    replicas: _Count | UnsetType = UNSET
    parallelism: _Count = 1
    completions: _Count | None = None
    selector: wire.LabelSelector | None = None
    ordinals: _Ordinals = field(default_factory=_Ordinals)
    volume_claim_templates: tuple[storage_wire.Claim, ...] = ()
    strategy: Strategy = field(default_factory=Strategy)
    update_strategy: Strategy = field(default_factory=Strategy)


class _Status(wire.Wire):
    conditions: tuple[wire.Condition, ...] = ()


class Workload(wire.Object, kw_only=True):
    spec: _Spec
    status: _Status = field(default_factory=_Status)


class _JobTemplate(wire.Wire):
    spec: _Spec


class _CronSpec(wire.Wire):
    job_template: _JobTemplate


class CronJob(wire.Object, kw_only=True):
    spec: _CronSpec


class _Target(wire.Named):
    kind: str = ""


class _AutoscalerSpec(wire.Wire):
    scale_target_ref: _Target
    min_replicas: _Count = 1


class Autoscaler(wire.Object, kw_only=True):
    spec: _AutoscalerSpec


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
        self.count = 1 if self._spec.replicas is UNSET else self._spec.replicas
        if self._spec.replicas is UNSET and kind in _SCALED:
            # Applying it leaves the number as an autoscaler has set it.
            self.count = count_running(self.identity, world.all("Pod")) or 1
        if kind in ("Job", "CronJob"):
            completions = self._spec.completions
            self.count = (
                self._spec.parallelism if completions is None else min(self._spec.parallelism, completions)
            )
        ended = (
            (c for c in source.status.conditions if c.status == "True")
            if isinstance(source, Workload)
            else ()
        )
        if kind == "Job" and any(condition.type in ("Complete", "Failed") for condition in ended):
            self.count = 0

    def pods(self, count: int) -> Iterator[Pod]:
        template = self._spec.template
        if not template.spec.containers:
            raise BerthError("containers: a pod needs at least one")
        labels = {**(template.metadata.labels or {}), **self._controller_labels()}
        spec = deepcopy(template.spec)
        if self._kind == "DaemonSet":
            _tolerate_as_a_daemon(spec)
            if self._spec.update_strategy.asks_for_surge:
                self._world.note(
                    f"the maxSurge of DaemonSet {self._name}, by which a node has two of its pods"
                )
        admit(spec, labels, self._namespace, self._world)
        _pin(spec)
        owners = self._owners(labels)
        for index in range(self._spec.ordinals.start, self._spec.ordinals.start + count):
            name = self._name if self._kind in ("Pod", "DaemonSet") else f"{self._name}-{index}"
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
            made = wire.Pod(metadata, msgspec.structs.replace(spec, volumes=self._volumes(spec, name, uid)))
            yield with_claims_made(parse_pod(made), self._world)

    def rollout(self, new: Sequence[Pod], running: Sequence[Pod]) -> Rollout | None:
        """How the new pods would replace the running ones. None unless that is by a rolling update."""
        pace = pace_of(self._spec.strategy, len(new)) if self._kind in REVISIONED else None
        if pace is None or not new or not running:
            return None
        return Rollout(f"{self._kind} {self._name}", pace, new, running, self.surely_replaces(running))

    def surely_replaces(self, running: Sequence[Pod]) -> bool:
        one_of_each_revision = {pod.owner: pod for pod in running}.values()
        return bool(running) and all(map(self._has_changed_since, one_of_each_revision))

    def _has_changed_since(self, pod: Pod) -> bool:
        """Whether the template is not the one that this pod was made from."""
        written, present = self._spec.template, self._world.get("Pod", pod.name, pod.namespace)
        owner = self._world.get("ReplicaSet", pod.owner.name, pod.namespace) if pod.owner else None
        # A webhook may have rewritten the pod, so its ReplicaSet's template is the better witness.
        return differs(written, (owner and owner.spec.template) or present, pod.annotations)

    def _controller_labels(self) -> dict[str, str]:
        revision = sha256(msgspec.json.encode(self._spec.template)).hexdigest()[:10]
        return {
            **{kind: {key: revision} for kind, key in REVISIONED.items()},
            "StatefulSet": {"controller-revision-hash": f"{self._name}-{revision}"},
            **{
                kind: {"job-name": self._name, "batch.kubernetes.io/job-name": self._name}
                for kind in ("Job", "CronJob")
            },
        }.get(self._kind, {})

    def _owners(self, labels: dict[str, str]) -> tuple[wire.OwnerReference, ...]:
        """Also adds the controller, from whose selector the default spreading comes."""
        if self._kind == "Pod" or self._kind in _PARTS:
            return self._metadata.owner_references
        kind, name = {"CronJob": "Job"}.get(self._kind, self._kind), self._name
        selector = deepcopy(self._spec.selector) or wire.LabelSelector(labels)
        if key := REVISIONED.get(self._kind):
            kind, name = "ReplicaSet", f"{name}-{labels[key]}"
            selector.match_labels = {**(selector.match_labels or {}), key: labels[key]}
        # A running namesake has the same selector, and the template that a drain needs.
        if kind in SOURCES and self._world.get(kind, name, self._namespace) is None:
            controller: Any = SOURCES[kind].wire(wire.Metadata(name, self._namespace))
            controller.spec.selector = labels if kind == "ReplicationController" else selector
            self._world.add(kind, controller)
        return (
            wire.OwnerReference(EXPANDED[kind], kind, name, f"new/{kind}/{self._namespace}/{name}", True),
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
    """Gives it the default class."""
    defaults = [
        c for c in world.all("StorageClass") if (c.metadata.annotations or {}).get(_DEFAULT_CLASS) == "true"
    ]
    if claim.spec.storage_class_name is None and defaults:
        claim.spec.storage_class_name = defaults[-1].metadata.name
    world.add("PersistentVolumeClaim", claim)
    world.new_claims[claim.metadata.namespace, claim.metadata.name] = None


def _tolerate_as_a_daemon(spec: wire.PodSpec) -> None:
    """The controller adds these, so that its pods run on sick and cordoned nodes."""
    added = [(key, effect) for effect, keys in _DAEMON_TOLERATIONS.items() for key in keys]
    added += [("network-unavailable", "NoSchedule")] if spec.host_network else []
    spec.tolerations += tuple(
        wire.Toleration(f"node.kubernetes.io/{key}", "Exists", effect=effect) for key, effect in added
    )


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
