"""Fills a world from files: a cluster's objects, and then the manifests that someone means to apply."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from berth.files.controllers import Identity, controllers_of, counted_by_kind, identity_of, may_make_pods
from berth.files.documents import Document, read_documents, without_nulls
from berth.files.object_types import ObjectTypes
from berth.files.operators import operate
from berth.files.policy_files import is_policy, read_policy
from berth.files.snapshot import read_snapshot
from berth.files.typos import check_pod_spec
from berth.model import wire
from berth.model.api.custom import is_custom
from berth.model.api.kind import Kind, Source, source_of
from berth.model.errors import BerthError
from berth.model.pods.pod import Pod
from berth.model.storage import storage_wire
from berth.model.values.checking import leniently
from berth.model.values.quantity import Quantity, likely_mistake, nanos
from berth.model.workloads.resource_quota import WireResourceQuota
from berth.plugins.catalog import Catalog
from berth.simulated.controllers.budgets import WireBudget
from berth.whatif.rollouts import Rollout
from berth.whatif.updates import by_workload
from berth.whatif.workloads import (
    EXPANDED,
    MOST_PODS,
    WORKLOADS,
    Autoscaler,
    CronJob,
    Expansion,
    Workload,
    add_new_claim,
)
from berth.whatif.world import AnyPolicy, World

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
    "usage",
    "minResources",
}
_POD_SPEC = {"Pod": ("spec",), "CronJob": ("spec", "jobTemplate", "spec", "template", "spec")}


def read_cluster(paths: list[str], kinds: Iterable[Kind] = ()) -> tuple[World, list[Document]]:
    """Reads a cluster from files. Returns the world, and the workloads whose pods are already in it."""
    world, workloads = World.reading(kinds), []
    has_snapshot = False
    for document in map(ObjectTypes(world).checked, read_documents(paths)):
        with document.blamed():
            if document.kind == "Snapshot":
                has_snapshot = True
                read_snapshot(document.value, world)
            elif source := source_of(document.value, world.sources.values()):
                world.add(source.key, _typed(document, source.wire))
        if document.kind != "Pod" and _is(document, WORKLOADS.get(document.kind, "")):
            workloads.append(document)
    if {"Node", "Pod"} & set(world.unread) or not world.objects["Node"]:
        raise BerthError(f"found no nodes in {', '.join(paths)}; `berth snapshot` writes all that is needed")
    if not has_snapshot:
        world.absent = list(world.sources)
        world.is_exported = any(node.metadata.resource_version for node in world.all("Node"))
    world.absent = [kind for kind in world.absent if kind in world.sources and not world.objects[kind]]
    if not world.objects["Pod"]:
        world.note(f"any running pods: {', '.join(paths)} has none, so every node is taken to be empty")
    return world, workloads


def blame_quantities(paths: list[str]) -> None:
    """Finds the place of a bad quantity. Looking beforehand would double the time to read a large cluster."""
    for document in read_documents(path for path in paths if path != "-"):
        with document.blamed():
            _check_quantities(document)


class Manifests:
    """What `kubectl apply` would be given."""

    def __init__(self, documents: Iterable[Document], world: World, namespace: str, catalog: Catalog) -> None:
        self.policies: list[AnyPolicy] = []
        self._world, self._namespace = world, namespace
        self._claims: list[storage_wire.Claim] = []
        expanded: dict[Identity, tuple[Document, Expansion]] = {}
        least: dict[Identity, int] = {}
        unknown: list[Document] = []
        types = ObjectTypes(world)
        documents = [each if is_policy(each) else types.checked(each) for each in documents]
        documents, operated = operate(documents, namespace, world.note)
        for document in documents:
            if is_policy(document) and document.kind != "Snapshot":
                self.policies.append(read_policy(document, catalog))
                continue
            with document.blamed():
                if _is(document, EXPANDED.get(document.kind, "")):
                    expansion = _expansion(document, namespace, world, len(expanded))
                    # A later document about the same object replaces an earlier one, as when applied.
                    expanded[expansion.identity] = document, expansion
                elif source := source_of(document.value, world.sources.values()):
                    self._add(document, source)
                elif document.kind == "HorizontalPodAutoscaler":
                    scaler: Autoscaler = _typed(document, Autoscaler)
                    target, space = scaler.spec.scale_target_ref, scaler.metadata.namespace or namespace
                    least[target.kind, space, target.name] = scaler.spec.min_replicas
                elif document.kind != "Snapshot" and may_make_pods(document):
                    unknown.append(document)
        # After their classes, wherever in the files those were.
        for claim in self._claims:
            if world.get("PersistentVolumeClaim", claim.metadata.name, claim.metadata.namespace) is None:
                add_new_claim(claim, world)
        self.workloads: list[tuple[Document, Expansion]] = []
        self.daemon_sets: list[tuple[Document, Expansion]] = []
        represented: set[Identity] = set()
        for document, expansion in expanded.values():
            controllers = set(controllers_of(document, namespace))
            represented |= controllers
            # An autoscaler leaves alone a workload that was scaled to nothing.
            expansion.count = expansion.count and max(expansion.count, least.get(expansion.identity, 0))
            if not any(controller in expanded for controller in controllers - operated):
                (self.daemon_sets if document.kind == "DaemonSet" else self.workloads).append(
                    (document, expansion)
                )
        self.identities = operated | expanded.keys()
        self.unexpanded = self._leave_out(d for d in unknown if identity_of(d, namespace) not in represented)
        """How many objects of each kind may make pods that are not counted, the likeliest first."""

    def daemons(self) -> list[Pod]:
        """For each DaemonSet, the pattern of its pods."""
        return list(_pods(self.daemon_sets, 1))

    def pods(self, most_each: int = MOST_PODS) -> list[Pod]:
        total = 0
        for document, expansion in self.workloads:
            total += min(expansion.count, most_each if most_each < MOST_PODS else MOST_PODS + 1)
            if total > MOST_PODS:
                raise BerthError(
                    f"{document.place}: the replicas add up to more than the limit of {MOST_PODS:,}"
                )
        return list(_pods(self.workloads, most_each))

    def rollouts(self, pods: Sequence[Pod], running: Sequence[Pod]) -> list[Rollout]:
        """The rolling updates among the workloads, by which `pods` take the places of the `running`."""
        if not running:
            return []
        new, old = by_workload(pods), by_workload(running)
        found = (each.rollout(new[each.identity], old[each.identity]) for _, each in self.workloads)
        return [rollout for rollout in found if rollout is not None]

    def undisturbed(self, pods: Sequence[Pod], running: Sequence[Pod]) -> set[str]:
        """The UIDs of the pods that stand in the place of one of the `running`, with no sign of a change."""
        in_place = [pod for pod in pods if pod.nominated_node]
        new, old = by_workload(in_place), by_workload(running)
        changed = (each.identity for _, each in self.workloads if each.surely_replaces(old[each.identity]))
        return {pod.uid for pod in in_place} - {pod.uid for identity in changed for pod in new[identity]}

    def _add(self, document: Document, source: Source) -> None:
        if not is_custom(source):
            self._world.warnings += _check_quantities(document)
        item = _typed(document, source.wire)
        item.metadata.namespace = item.metadata.namespace or self._namespace
        if isinstance(item, storage_wire.PersistentVolume):
            item.status.phase = item.status.phase or "Available"
        if isinstance(item, WireBudget | WireResourceQuota):
            item.forget_status()
        if isinstance(item, storage_wire.Claim):
            self._claims.append(item)
        else:
            self._world.add(source.key, item)

    def _leave_out(self, documents: Iterable[Document]) -> Counter[str]:
        likely, others = counted_by_kind(documents)
        for kind, count in likely.items():
            self._world.note(f"the pods of {count} {kind} object(s), which Berth cannot expand")
        for kind, count in others.items():
            self._world.note(f"any pods that an operator would make for {count} {kind} object(s)")
        return likely + others


def _pods(workloads: list[tuple[Document, Expansion]], most_each: int) -> Iterator[Pod]:
    for document, expansion in workloads:
        try:
            yield from expansion.pods(min(expansion.count, most_each) if most_each > 1 else 1)
        except BerthError as error:
            raise BerthError(f"{document.place}: {'.'.join(_pod_spec_path(document))}.{error}") from None


def _is(document: Document, api_version: str) -> bool:
    """Whether the document is in the API group of `api_version`.

    Other groups reuse names such as Service and Job. Only Kubernetes' own kinds may leave out `apiVersion`.
    """
    assumed = "" if "." in api_version else api_version
    group = str(document.value.get("apiVersion") or assumed).rpartition("/")[0]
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
    world.warnings += _check_quantities(document)
    check_pod_spec(without_nulls(document.value), _pod_spec_path(document))
    return Expansion(kind, source, namespace, world, serial)


def _check_quantities(document: Document) -> list[str]:
    """Raises `BerthError` for a quantity that is not valid, and returns a warning for each doubtful one."""
    warnings = []
    for path, resource, quantity in _quantities(document.value, ""):
        place = f"{path}.{resource[:80]}".lstrip(".")
        try:
            if nanos(quantity) < 0:
                raise BerthError("must not be negative")
        except BerthError as error:
            raise BerthError(f"{place}: {error}") from None
        if mistake := likely_mistake(resource, quantity):
            warnings.append(f"{document.place}: {place}: {mistake}")
    return warnings


def _quantities(value: Any, path: str) -> Iterator[tuple[str, str, Quantity]]:
    """Each quantity in a manifest, after the path of its mapping and its resource."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _quantities(item, f"{path}[{index}]")
    elif isinstance(value, dict):
        for key, item in value.items():
            inner = f"{path}.{key}"
            # A pod's overhead has amounts, and a RuntimeClass's has `podFixed`.
            if key in _AMOUNTS and isinstance(item, dict) and "podFixed" not in item:
                for name, amount in item.items():
                    # A device's capacity is a mapping, with its quantity under `value`.
                    quantity = amount.get("value", amount) if isinstance(amount, dict) else amount
                    if quantity is not None:
                        yield inner, name, str(quantity)
            else:
                yield from _quantities(item, inner)
