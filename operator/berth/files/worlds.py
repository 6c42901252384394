"""Fills a world from files: a cluster's objects, and then the manifests that someone means to apply."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from berth.engine.policy import Policy
from berth.files.documents import Document, read_documents, without_nulls
from berth.files.policy_files import is_policy, read_policy
from berth.files.slips import check_pod_spec
from berth.files.snapshot import read_snapshot
from berth.model import storage_wire, wire
from berth.model.checking import leniently
from berth.model.errors import BerthError
from berth.model.eviction import DrainRule
from berth.model.pod import Pod
from berth.model.quantity import nanos
from berth.plugins.catalog import Catalog
from berth.whatif.workloads import MOST_PODS, WORKLOADS, CronJob, Expansion, Workload, add_new_claim
from berth.whatif.world import SOURCES, World

_AMOUNTS = {
    "requests",
    "limits",
    "allocatable",
    "capacity",
    "overhead",
    "podFixed",
    "default",
    "defaultRequest",
    "max",
    "min",
}
_POD_SPEC = {"Pod": ("spec",), "CronJob": ("spec", "jobTemplate", "spec", "template", "spec")}


def read_cluster(paths: list[str]) -> tuple[World, list[Document]]:
    """Also returns the workloads, whose pods are in the world already."""
    world, workloads = World(), []
    for document in read_documents(paths):
        with document.blamed():
            if document.kind == "Snapshot":
                read_snapshot(document.value, world)
            elif _is(document, SOURCES.get(document.kind, ("",))[0]):
                world.add(document.kind, _typed(document, SOURCES[document.kind].wire))
        if document.kind != "Pod" and _is(document, WORKLOADS.get(document.kind, "")):
            workloads.append(document)
    if {"Node", "Pod"} & set(world.unread) or not world.objects["Node"]:
        raise BerthError(f"found no nodes in {', '.join(paths)}; `berth snapshot` writes all that is needed")
    if not world.objects["Pod"]:
        world.note(f"any running pods: {', '.join(paths)} has none, so every node is taken to be empty")
    return world, workloads


def blame_quantities(paths: list[str]) -> None:
    """Finds the place of a bad quantity. Looking beforehand would double the time to read a large cluster."""
    for document in read_documents(path for path in paths if path != "-"):
        with document.blamed():
            _check_quantities(document.value, "")


class Manifests:
    """What `kubectl apply` would be given."""

    def __init__(self, documents: Iterable[Document], world: World, namespace: str, catalog: Catalog) -> None:
        self.policies: list[Policy | DrainRule] = []
        by_identity: dict[object, tuple[Document, Expansion]] = {}
        claims, skipped = [], Counter[str]()
        for document in documents:
            if is_policy(document) and document.kind != "Snapshot":
                self.policies.append(read_policy(document, catalog))
                continue
            with document.blamed():
                if _is(document, WORKLOADS.get(document.kind, "")):
                    expansion = _expansion(document, namespace, world, len(by_identity))
                    # A later document about the same object replaces an earlier one, as when applied.
                    by_identity[expansion.identity] = document, expansion
                elif _is(document, SOURCES.get(document.kind, ("",))[0]):
                    _check_quantities(document.value, "")
                    item = _typed(document, SOURCES[document.kind].wire)
                    item.metadata.namespace = item.metadata.namespace or namespace
                    if isinstance(item, storage_wire.PersistentVolume):
                        item.status.phase = item.status.phase or "Available"
                    if isinstance(item, storage_wire.Claim):
                        claims.append(item)
                    else:
                        world.add(document.kind, item)
                elif isinstance(spec := document.value.get("spec"), dict) and "template" in str(spec).lower():
                    skipped[document.kind] += 1
        self.workloads = list(by_identity.values())
        # After their classes, wherever in the files those were.
        for claim in claims:
            if world.get("PersistentVolumeClaim", claim.metadata.name, claim.metadata.namespace) is None:
                add_new_claim(claim, world)
        for kind, count in skipped.items():
            world.note(f"the pods of {count} {kind[:60]} object(s), which Berth cannot expand")

    def pods(self, most_each: int = MOST_PODS) -> list[Pod]:
        total = 0
        for document, expansion in self.workloads:
            total += min(expansion.count, most_each if most_each < MOST_PODS else MOST_PODS + 1)
            if total > MOST_PODS:
                raise BerthError(
                    f"{document.place}: the replicas add up to more than the limit of {MOST_PODS:,}"
                )
        return list(self._pods(most_each))

    def _pods(self, most_each: int) -> Iterator[Pod]:
        for document, expansion in self.workloads:
            try:
                yield from expansion.pods(min(expansion.count, most_each) if most_each > 1 else 1)
            except BerthError as error:
                raise BerthError(f"{document.place}: {'.'.join(_pod_spec_path(document))}.{error}") from None


def _is(document: Document, api_version: str) -> bool:
    """Other groups reuse names such as Service and Job."""
    group = str(document.value.get("apiVersion") or api_version).rpartition("/")[0]
    return bool(api_version) and group == api_version.rpartition("/")[0]


def _typed(document: Document, kind: type[Any]) -> Any:
    try:
        item = leniently(document.value, kind, "")
    except BerthError:
        item = leniently(without_nulls(document.value), kind, "")
    if not item.metadata.name and not item.metadata.generate_name:
        raise BerthError("metadata.name: is missing")
    return item


def _pod_spec_path(document: Document) -> tuple[str, ...]:
    return _POD_SPEC.get(document.kind, ("spec", "template", "spec"))


def _expansion(document: Document, namespace: str, world: World, serial: int) -> Expansion:
    kind = document.kind
    source = _typed(document, wire.Pod if kind == "Pod" else CronJob if kind == "CronJob" else Workload)
    _check_quantities(document.value, "")
    check_pod_spec(without_nulls(document.value), _pod_spec_path(document))
    return Expansion(kind, source, namespace, world, serial)


def _check_quantities(value: Any, path: str) -> None:
    if isinstance(value, list):
        for index, item in enumerate(value):
            _check_quantities(item, f"{path}[{index}]")
    elif isinstance(value, dict):
        for key, item in value.items():
            for name, amount in item.items() if key in _AMOUNTS and isinstance(item, dict) else ():
                try:
                    if amount is not None and nanos(str(amount)) < 0:
                        raise BerthError("must not be negative")
                except BerthError as error:
                    raise BerthError(f"{path}.{key}.{name[:80]}: {error}".lstrip(".")) from None
            _check_quantities(item, f"{path}.{key}")
