"""Manifests, applied to a simulated cluster as `kubectl apply` would."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any
from zlib import crc32

import msgspec
from msgspec.structs import replace

from berth.engine.policies.policy import Policy, compile_policy
from berth.model import wire
from berth.model.api.kind import Kind, source_of
from berth.model.api.kinds import KINDS, parse_object
from berth.model.devices import devices_wire
from berth.model.devices.device_claims import parse_needs
from berth.model.gangs import template_gangs
from berth.model.pods.pod import Pod, parse_pod
from berth.model.policies.eviction import drain_rule
from berth.model.policies.policy import StoredPolicy
from berth.model.policies.queue import team_queue
from berth.model.policies.rebalance import rebalance_rule
from berth.model.record import Owner, Record
from berth.model.workloads import controllers
from berth.model.workloads.groupings import Namespace
from berth.plugins.catalog import Catalog
from berth.simulated.controllers.budgets import Budgets, WireBudget
from berth.simulated.controllers.deployments import Deployment, Strategy, pace_of
from berth.simulated.controllers.device_claims import DeviceClaims
from berth.simulated.controllers.jobs import Job, JobSpec
from berth.simulated.controllers.replica_sets import ReplicaSet
from berth.simulated.controllers.stateful_sets import REVISION, StatefulSet
from berth.simulated.controllers.workloads import PodMaker, Workloads

Manifest = Mapping[str, Any]
_NAMESPACED_AND_NOT_WATCHED = ("Deployment", "ResourceClaimTemplate")


class _ReplicatedSpec(wire.Wire):
    template: wire.Pod
    replicas: int = 1
    strategy: Strategy = msgspec.field(default_factory=Strategy)


class Manifests:
    """No admission plugin runs, so a pod has only the priority and tolerations that it is written with."""

    def __init__(self, workloads: Workloads, budgets: Budgets, devices: DeviceClaims) -> None:
        self._workloads, self._budgets, self._devices, self._api = workloads, budgets, devices, workloads.api
        self._serial = count()
        self.policies: dict[str, Policy] = {}
        """The SchedulingPolicies, by name. They may name only the built-in plugins."""
        self.on_policies_changed: Callable[[], None] = lambda: None

    def apply(self, written: Manifest) -> None:
        """A namespace that does not exist yet is created, with no labels."""
        manifest = completed(written)
        metadata = manifest["metadata"]
        if (name := metadata.get("namespace")) and self._api.get(Namespace, name) is None:
            self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        match manifest["kind"]:
            case "Deployment":
                self._apply_deployment(manifest)
            case "StatefulSet":
                self._apply_stateful_set(manifest)
            case "Job":
                self._create_job(manifest)
            case "PodDisruptionBudget":
                self._budgets.follow([msgspec.convert(manifest, WireBudget)])
            case "ResourceClaimTemplate":
                spec = msgspec.convert(manifest, devices_wire.ResourceClaimTemplate).spec.spec
                self._devices.templates[metadata["namespace"], metadata["name"]] = parse_needs(spec)
            case "SchedulingPolicy":
                name = metadata["name"]
                self.policies[name] = compile_policy(name, manifest.get("spec", {}), Catalog({}))
                self.on_policies_changed()
            case "Pod":
                self._api.create_pod(parse_pod(msgspec.convert(manifest, wire.Pod)))
            case _:
                self._api.put(as_record(manifest, self._api.clock.now))

    def delete(self, written: Manifest) -> None:
        uid = completed(written)["metadata"]["uid"]
        if workload := self._workloads.by_uid.get(uid):
            workload.delete()
        elif written["kind"] == "SchedulingPolicy":
            del self.policies[written["metadata"]["name"]]
            self.on_policies_changed()
        elif written["kind"] == "Pod":
            self._api.delete_pod(uid)
        else:
            self._api.delete(uid)

    def _apply_deployment(self, manifest: Manifest) -> None:
        metadata, spec = manifest["metadata"], msgspec.convert(manifest["spec"], _ReplicatedSpec)
        deployment = self._workloads.by_uid.get(metadata["uid"])
        if not isinstance(deployment, Deployment) or deployment.is_deleted:
            deployment = Deployment(self._workloads, metadata["uid"])
        digest = _digest(manifest["spec"]["template"])
        uid, label = f"{metadata['uid']}/{digest}", {"pod-template-hash": digest}
        revision = next((each for each in deployment.revisions if each.uid == uid), None)
        if revision is None:
            owner = Owner("apps/v1", "ReplicaSet", f"{metadata['name']}-{digest}", uid)
            written = msgspec.convert(manifest, controllers.WireReplicaSet)
            selector = written.spec.selector = written.spec.selector or wire.LabelSelector()
            selector.match_labels = (selector.match_labels or {}) | label
            seen = replace(
                controllers.parse_replica_set(written), uid=uid, name=owner.name, deployment=deployment.uid
            )
            make_pod = _pod_maker(spec.template, metadata["namespace"], owner, label, self._serial)
            revision = ReplicaSet(self._workloads, uid, 0, make_pod, seen)
        deployment.update(revision, spec.replicas, pace_of(spec.strategy, spec.replicas))

    def _apply_stateful_set(self, manifest: Manifest) -> None:
        metadata, spec = manifest["metadata"], msgspec.convert(manifest["spec"], _ReplicatedSpec)
        written = msgspec.convert(
            {**manifest, "spec": {"replicas": 1, **manifest["spec"]}}, controllers.WireStatefulSet
        )
        revision = _digest(manifest["spec"]["template"])
        owner = Owner("apps/v1", "StatefulSet", metadata["name"], metadata["uid"])
        make_pod = _pod_maker(spec.template, metadata["namespace"], owner, {REVISION: revision}, self._serial)
        present = self._workloads.by_uid.get(owner.uid)
        if isinstance(present, StatefulSet) and not present.is_deleted:
            present.update(written, revision, make_pod)
        else:
            StatefulSet(self._workloads, written, revision, make_pod)

    def _create_job(self, manifest: Manifest) -> None:
        metadata, spec = manifest["metadata"], msgspec.convert(manifest["spec"], JobSpec)
        owner = Owner("batch/v1", "Job", metadata["name"], metadata["uid"])
        seen = template_gangs.parse_job(msgspec.convert(manifest, template_gangs.WireJob))
        labels = dict.fromkeys(("job-name", "batch.kubernetes.io/job-name"), owner.name)
        make_pod = _pod_maker(spec.template, metadata["namespace"], owner, labels, self._serial)
        Job(self._workloads, seen, spec, make_pod)


def completed(manifest: Manifest, kinds: Sequence[Kind] = KINDS) -> Manifest:
    """With the namespace and the UID that an API server would have filled in."""
    metadata, kind = dict(manifest["metadata"]), source_of(manifest, kinds)
    if kind.namespaced if kind else manifest["kind"] in _NAMESPACED_AND_NOT_WATCHED:
        metadata.setdefault("namespace", "default")
    key = kind.key if kind else manifest["kind"]
    metadata.setdefault("uid", f"{key}/{metadata.get('namespace', '')}/{metadata['name']}")
    return {**manifest, "metadata": metadata}


def as_record(written: Manifest, now: float = 0.0, kinds: Sequence[Kind] = KINDS) -> Record:
    """What the engine is told of this object."""
    manifest = completed(written, kinds)
    if manifest["kind"] not in ("Queue", "RebalancePolicy", "EvictionPolicy"):
        return parse_object(manifest, kinds)
    metadata = manifest["metadata"]
    stored = StoredPolicy(metadata["uid"], "", metadata["name"], 1, manifest["spec"], {})
    if manifest["kind"] == "Queue":
        return team_queue(stored)
    return rebalance_rule(stored) if manifest["kind"] == "RebalancePolicy" else drain_rule(stored, now)


def _digest(template: Manifest) -> str:
    return f"{crc32(msgspec.json.encode(template, order='sorted')):08x}"


def _pod_maker(
    template: wire.Pod, namespace: str, owner: Owner, labels: dict[str, str], serial: Iterator[int]
) -> PodMaker:
    metadata = wire.Metadata(
        namespace=namespace,
        labels=(template.metadata.labels or {}) | labels,
        annotations=template.metadata.annotations,
        owner_references=(wire.OwnerReference(owner.api_version, owner.kind, owner.name, owner.uid, True),),
    )

    def make_pod(number: int) -> Pod:
        named = replace(metadata, name=f"{owner.name}-{number}", uid=f"pod {next(serial)}")
        return parse_pod(wire.Pod(named, template.spec))

    return make_pod
