"""Checks an object's kind and apiVersion, so that a typo or another version is never skipped or misread."""

from copy import deepcopy
from typing import Any

from berth.files.controllers import PODLESS_KINDS, field_at
from berth.files.documents import Document
from berth.model.devices import devices
from berth.model.errors import BerthError
from berth.model.values.checking import nearest
from berth.whatif.workloads import EXPANDED
from berth.whatif.world import World

_ALSO_READ = {
    "HorizontalPodAutoscaler": ("autoscaling/v2", "autoscaling/v1"),
    "JobSet": ("jobset.x-k8s.io/v1alpha2",),
    "LeaderWorkerSet": ("leaderworkerset.x-k8s.io/v1",),
}
_DEVICES = devices.API_VERSION.partition("/")[0]
_CONVERTED = ("DeviceClass", "ResourceClaim", "ResourceClaimTemplate", "ResourceSlice")
_DEVICE_BETAS = (f"{_DEVICES}/v1beta1", f"{_DEVICES}/v1beta2")
_CLOSED_GROUPS = ("", "apps", "autoscaling", "batch", "policy")
"""Kubernetes' first groups. No custom resource can join them, so even a loose likeness is a typo."""
_UNREAD = {*PODLESS_KINDS, "Binding", "ComponentStatus", "Config", "Eviction", "List", "PodSecurityPolicy"}
_STABLE_GROUPS = ("storage.k8s.io", "node.k8s.io", _DEVICES)


class ObjectTypes:
    """The kinds that a world and its manifests are read for, and the versions of each."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._versions: dict[str, list[str]] = {kind: list(each) for kind, each in _ALSO_READ.items()}
        read = [
            (each.name, each.api_version) for source in world.sources.values() for each in source.versions
        ]
        for kind, api_version in dict.fromkeys((*read, *EXPANDED.items())):
            self._versions.setdefault(kind, []).append(api_version)
        self._accepted: set[tuple[str, str]] = set()

    def checked(self, document: Document) -> Document:
        """The document, in the version that Berth reads. Raises `BerthError` if a cluster would refuse it."""
        kind, api_version = document.kind, str(document.value.get("apiVersion") or "")
        if kind in _CONVERTED and api_version in _DEVICE_BETAS:
            self._world.note(f"whether the cluster serves {api_version}; its objects were converted to v1")
            return document._replace(value=_as_v1(document.value))
        if (kind, api_version) not in self._accepted and kind != "Snapshot":
            with document.blamed():
                if kind in self._versions:
                    self._check_version(kind, api_version)
                else:
                    self._check_kind(kind, api_version)
            self._accepted.add((kind, api_version))
        return document

    def _check_version(self, kind: str, api_version: str) -> None:
        known, group = self._versions[kind], _group(api_version)
        if not api_version or api_version in known:
            return
        own = [each for each in known if _group(each) == group]
        is_built_in = "." not in group or group in _STABLE_GROUPS or kind == "PriorityClass"
        if own and not is_built_in:
            # A custom resource or an alpha API may well be served in a version that Berth has not met.
            self._world.note(
                f"whatever sets {kind} {api_version[:80]} apart from {own[0]}, as which it was read"
            )
        elif own or "." not in group or nearest(group, map(_group, known), cutoff=0.9):
            # Any other group is another project's, which reuses a name such as Service or Job.
            read = " or ".join(own or known)
            raise BerthError(f"apiVersion: Berth reads a {kind} as {read}, not {api_version[:80]}")

    def _check_kind(self, kind: str, api_version: str) -> None:
        group = _group(api_version)
        if "." in group:
            names = [name for name, known in self._versions.items() if group in map(_group, known)]
        elif kind in _UNREAD:
            return
        else:
            names = [*self._versions, *_UNREAD]
        is_closed = bool(api_version) and group in _CLOSED_GROUPS
        if meant := nearest(kind, names, cutoff=0.65 if is_closed else 0.9):
            raise BerthError(f"kind: unknown kind {kind[:80]!r}; did you mean {meant!r}?")


def _group(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def _as_v1(beta: dict[str, Any]) -> dict[str, Any]:
    """Converts a beta object of `resource.k8s.io` to v1.

    v1beta2 has the shape of v1. v1beta1 nests a device's fields in `basic`, and has no `exactly`.
    """
    value = deepcopy(beta) | {"apiVersion": devices.API_VERSION}
    if beta["apiVersion"].endswith("v1beta1"):
        for device in _mappings_at(value, "spec", "devices"):
            if isinstance(basic := device.pop("basic", None), dict):
                device.update(basic)
        spec = ("spec", "spec") if beta["kind"] == "ResourceClaimTemplate" else ("spec",)
        for request in _mappings_at(value, *spec, "devices", "requests"):
            if request.get("deviceClassName"):
                request["exactly"] = {key: request.pop(key) for key in list(request) if key != "name"}
    return value


def _mappings_at(value: Any, *path: str) -> list[dict[str, Any]]:
    """The items of a list. Whatever has another shape is left for the typed reader to report."""
    items = field_at(value, *path)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
