"""Loads a copy of a cluster into a sandbox, in an order that leaves the controllers nothing to change."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from berth.kube.reads.reading import path_of
from berth.model import wire
from berth.model.nodes.load import NODE_SAMPLES
from berth.model.record import owner_of
from berth.sandbox.api import Api, Refused
from berth.sandbox.copies import ADOPTING, controller_manifest, manifest_of, pod_manifest
from berth.sandbox.simulation import Manifest
from berth.whatif.world import World

_WRITERS = 8
_BY_THEMSELVES = ("Namespace", "Pod", "PriorityClass", "LimitRange", *ADOPTING)
_NOT_COPIED = ("Job.batch", "ResourceQuota", "VolumeAttachment", NODE_SAMPLES.key)
"""A Job would start again, and a quota could refuse the copies.

The others are reports, which the sandbox's own components make.
"""


class Loader:
    def __init__(self, world: World, api: Api) -> None:
        self._world, self._api = world, api
        self._refusals: defaultdict[str, list[str]] = defaultdict(list)
        self._uids: dict[str, str] = {}
        """Each copy's, by that of its original."""

    def load(self) -> list[str]:
        """Returns what the API server refused, in a line for each kind."""
        world, pods = self._world, list(filter(_goes_on, self._world.all("Pod")))
        self._namespaces()
        defaults = self._priority_classes(pods)
        for kind in (kind for kind in world.sources if kind not in (*_BY_THEMSELVES, *_NOT_COPIED)):
            self._create(kind, world.all(kind))
        self._create("Pod", pods, lambda pod: pod_manifest(pod, self._controller_of(pod) is not None))
        self._controllers([pod for pod in pods if pod.metadata.uid in self._uids])
        self._allocations()
        # These would have changed the pods.
        self._create("LimitRange", world.all("LimitRange"))
        for name in defaults:
            self._api.request("PATCH", self._path("PriorityClass", "", name), {"globalDefault": True})
        return [f"{len(own):,} {kind}, such as {min(own)}" for kind, own in self._refusals.items()]

    def _namespaces(self) -> None:
        world = self._world
        names = {name for _, name in world.objects["Namespace"]}
        names |= {space for objects in world.objects.values() for space, _ in objects if space}
        for name in sorted(names):
            labels = (world.get("Namespace", name) or wire.Object()).metadata.labels or {}
            # The sandbox's pods lack a security context, so Pod Security would refuse them.
            kept = {k: v for k, v in labels.items() if not k.startswith("pod-security.kubernetes.io/")}
            self._create("Namespace", [wire.Object(wire.Metadata(name))])
            with suppress(Refused):
                self._api.request("PATCH", self._path("Namespace", "", name), {"metadata": {"labels": kept}})
                account = {"metadata": {"name": "default"}}
                self._api.request("POST", path_of("v1", "serviceaccounts", name), account)

    def _priority_classes(self, pods: list[wire.Pod]) -> list[str]:
        """Also makes up those that only the pods tell of. Returns the ones that are the default."""
        known = {each.metadata.name: each for each in self._world.all("PriorityClass")}
        defaults = [name for name, each in known.items() if each.global_default]
        for spec in (pod.spec for pod in pods if pod.spec.priority or pod.spec.priority_class_name):
            name = spec.priority_class_name = spec.priority_class_name or f"copy-of-{spec.priority}"
            made_up: Any = self._world.sources["PriorityClass"].wire
            known.setdefault(name, made_up(wire.Metadata(name), spec.priority, False, spec.preemption_policy))
        self._create(
            "PriorityClass", known.values(), lambda each: manifest_of("", each) | {"globalDefault": False}
        )
        return defaults

    def _controller_of(self, pod: wire.Pod) -> Any:
        owner = owner_of(pod.metadata)
        if owner is None or owner.kind not in ADOPTING:
            return None
        return self._world.get(owner.kind, owner.name, pod.metadata.namespace)

    def _controllers(self, pods: list[wire.Pod]) -> None:
        owned: defaultdict[str, list[wire.Pod]] = defaultdict(list)
        for pod in pods:
            if controller := self._controller_of(pod):
                owned[controller.metadata.uid].append(pod)
        for kind in ADOPTING:
            present = (each for each in self._world.all(kind) if each.metadata.uid in owned)
            self._create(kind, present, partial(controller_manifest, kind, owned))

    def _allocations(self) -> None:
        for claim in self._world.all("ResourceClaim"):
            own, status = claim.metadata, manifest_of("ResourceClaim", claim).get("status", {})
            if own.uid in self._uids and "allocation" in status:
                users = (each for each in status.get("reservedFor", ()) if each["uid"] in self._uids)
                reserved = [each | {"uid": self._uids[each["uid"]]} for each in users]
                patch = {"status": {"allocation": status["allocation"], "reservedFor": reserved}}
                path = f"{self._path('ResourceClaim', own.namespace, own.name)}/status"
                self._write("ResourceClaim", claim, "PATCH", path, patch)

    def _create(self, kind: str, items: Iterable[Any], make: Callable[[Any], Manifest] | None = None) -> None:
        source = self._world.sources[kind]

        def create(item: wire.Object) -> None:
            version = source.version_of(item).api_version
            body = (make(item) if make else manifest_of(kind, item)) | {
                "apiVersion": version,
                "kind": source.name,
            }
            self._write(kind, item, "POST", path_of(version, source.plural, item.metadata.namespace), body)

        with ThreadPoolExecutor(_WRITERS) as writers:
            list(writers.map(create, items))

    def _write(self, kind: str, item: wire.Object, method: str, path: str, body: Manifest) -> None:
        try:
            self._uids[item.metadata.uid] = self._api.request(method, path, body)["metadata"]["uid"]
        except Refused as refusal:
            if refusal.status != 409:
                why = "the sandbox does not serve that kind" if refusal.status == 404 else refusal.message
                self._refusals[kind].append(f"{item.metadata.name}: {why}")

    def _path(self, kind: str, namespace: str, name: str) -> str:
        source = self._world.sources[kind]
        return path_of(source.api_version, source.plural, namespace, name)


def _goes_on(pod: wire.Pod) -> bool:
    return pod.status.phase not in ("Succeeded", "Failed") and not pod.metadata.deletion_timestamp
