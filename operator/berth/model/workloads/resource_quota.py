"""Kubernetes' ResourceQuotas, as far as they foretell that a pod would not be created.

A quota that is added or lowered stops no running pod, but it may refuse the one that would take its place.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import Protocol, TypeVar

from msgspec import field
from msgspec.structs import replace

from berth.model import wire
from berth.model.pods import admission
from berth.model.pods.pod import Pod, written_spec
from berth.model.record import Record
from berth.model.values.frozen import FrozenMap
from berth.model.values.quantity import CPU, MEMORY, PODS, STORAGE, Quantity, exact, nanos, spelled
from berth.model.values.selector import Requirement, Selector
from berth.model.workloads.successor import Lookup, controller_of, successor

R = TypeVar("R", bound=Record)
_COMPULSORY = frozenset(f"{side}.{name}" for side in ("requests", "limits") for name in (CPU, MEMORY))
"""A quota that counts one of these refuses a container that does not state it."""


class Objects(Protocol):
    """The methods of `cluster.objects` that this module needs."""

    @property
    def get(self) -> Lookup: ...

    def find(self, kind: type[R], key: Hashable) -> list[R]: ...


class _Scope(wire.Wire):
    """One condition of a quota's `scopeSelector`."""

    scope_name: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()


class _ScopeSelector(wire.Wire):
    """A ResourceQuota's `scopeSelector`."""

    match_expressions: tuple[_Scope, ...] = ()


class _Spec(wire.Wire):
    """The spec of a ResourceQuota."""

    hard: dict[str, Quantity] = field(default_factory=dict)
    scopes: tuple[str, ...] = ()
    scope_selector: _ScopeSelector | None = None


class _Status(wire.Wire):
    """The status of a ResourceQuota: the limits that are enforced, and how much is used."""

    hard: dict[str, Quantity] = field(default_factory=dict)
    used: dict[str, Quantity] = field(default_factory=dict)


class WireResourceQuota(wire.Object):
    """A ResourceQuota as the API server sends it."""

    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)

    def forget_status(self) -> None:
        self.status = _Status()


class ResourceQuota(Record, frozen=True):
    """A ResourceQuota: which pods it counts, and how much it has left."""

    scopes: Selector
    spare: FrozenMap[int]
    """In billionths, and below zero where more is used than allowed. `cpu` is spelled `requests.cpu`."""

    def lookups(self) -> tuple[Hashable, ...]:
        return (self.namespace,)


class ContainerDefaults(Record, frozen=True):
    """A LimitRange."""

    names: frozenset[str]
    """What it fills in, such as `limits.memory`."""

    def lookups(self) -> tuple[Hashable, ...]:
        return (self.namespace,)


def parse_resource_quota(source: WireResourceQuota) -> ResourceQuota:
    metadata, spec, status = source.metadata, source.spec, source.status
    selected = spec.scope_selector.match_expressions if spec.scope_selector else ()
    scopes = Selector(tuple(Requirement(s.scope_name, s.operator, frozenset(s.values)) for s in selected))
    spare: dict[str, int] = {}
    for written, hard in status.hard.items():
        name, left = _full_name(written), nanos(hard) - nanos(status.used.get(written, 0))
        spare[name] = min(left, spare.get(name, left))
    scopes &= Selector.having(spec.scopes)
    return ResourceQuota(metadata.uid, metadata.namespace, metadata.name, scopes, FrozenMap(spare))


def parse_limit_range(source: admission.LimitRange) -> ContainerDefaults:
    names: set[str] = set()
    for limit in (each for each in source.spec.limits if each.type == "Container"):
        limited = {*(limit.default or ()), *(limit.max or ())}
        names.update(f"limits.{name}" for name in limited)
        names.update(
            f"requests.{name}" for name in (*limited, *(limit.default_request or ()), *(limit.min or ()))
        )
    metadata = source.metadata
    return ContainerDefaults(metadata.uid, metadata.namespace, metadata.name, frozenset(names))


def refusal_of(pod: Pod, objects: Objects) -> str | None:
    """Why a quota would refuse the pod's replacement, even once the pod has gone."""
    if pod.owner is None or not (quotas := objects.find(ResourceQuota, pod.namespace)):
        return None
    coming = successor(pod, controller_of(pod, objects.get))
    # What only the old pod has may come from admission, which would add it again.
    had, unstated = _charges(pod), _unstated(pod) & _unstated(coming)
    needs = had | _charges(coming)
    for defaults in objects.find(ContainerDefaults, pod.namespace):
        unstated -= defaults.names
    for quota in _counting(pod, quotas):
        if why := _objection(quota, needs, unstated, freed=had):
            return f"ResourceQuota {quota.name} would refuse its replacement, {why}"
    return None


class QuotaUse:
    """Follows the quotas' use as pods come and go. A new pod must have its defaults."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._freed: defaultdict[str, Counter[str]] = defaultdict(Counter)
        """By the quota's UID, and below zero where more is used than at first."""

    def refusal(self, pod: Pod) -> str | None:
        for quota in self._quotas_of(pod):
            if why := _objection(quota, _charges(pod), _unstated(pod), self._freed[quota.uid]):
                return f"ResourceQuota {quota.name} would refuse the pod, {why}"
        return None

    def charge(self, pod: Pod) -> None:
        for quota in self._quotas_of(pod):
            self._freed[quota.uid].subtract(_charges(pod))

    def release(self, pod: Pod) -> None:
        for quota in self._quotas_of(pod):
            self._freed[quota.uid].update(_charges(pod))

    def _quotas_of(self, pod: Pod) -> list[ResourceQuota]:
        quotas = self._objects.find(ResourceQuota, pod.namespace)
        return _counting(pod, quotas) if quotas else []


def as_first_counted(source: WireResourceQuota, pods: Iterable[Pod]) -> ResourceQuota:
    """A quota that has no status yet, once its controller has counted these pods of its namespace."""
    quota = parse_resource_quota(replace(source, status=_Status(hard=source.spec.hard)))
    used = Counter[str]()
    for pod in (pod for pod in pods if _counting(pod, [quota])):
        used.update(_charges(pod))
    return replace(quota, spare=FrozenMap({name: hard - used[name] for name, hard in quota.spare.items()}))


def _counting(pod: Pod, quotas: list[ResourceQuota]) -> list[ResourceQuota]:
    scopes = _scopes_of(pod)
    return [quota for quota in quotas if quota.scopes.matches(scopes)]


def _objection(
    quota: ResourceQuota, needs: Mapping[str, int], unstated: set[str], freed: Mapping[str, int]
) -> str | None:
    if missing := [name for name in sorted(unstated) if name in quota.spare]:
        return f"which must state {missing[0]}"
    for name, amount in needs.items():
        if name in quota.spare and amount > quota.spare[name] + freed.get(name, 0):
            return f"for lack of {name}"
    return None


def _full_name(name: str) -> str:
    if name == f"count/{PODS}":
        return PODS
    is_a_request = name in (CPU, MEMORY, STORAGE) or name.startswith("hugepages-")
    return f"requests.{name}" if is_a_request else name


def _charges(pod: Pod) -> dict[str, int]:
    """What the pod adds to a quota's use, in billionths.

    Init containers' limits count as if they ran together, which holds for sidecars.
    """
    charges = Counter({f"requests.{name}": nanos(spelled(name, n)) for name, n in pod.requests.items()})
    spec = written_spec(pod)
    parts = (
        [spec.resources] if spec.resources else [c.resources for c in spec.init_containers + spec.containers]
    )
    for part in filter(None, parts):
        charges.update({f"limits.{name}": amount for name, amount in exact(part.limits).items()})
    return {PODS: nanos(1), **+charges}


def _unstated(pod: Pod) -> set[str]:
    spec, unstated = written_spec(pod), set[str]()
    if spec.resources:
        return unstated
    for container in spec.init_containers + spec.containers:
        own = container.resources or wire.Requirements()
        stated = {f"requests.{name}" for name in (*(own.requests or ()), *(own.limits or ()))}
        unstated |= _COMPULSORY - stated - {f"limits.{name}" for name in own.limits or ()}
    return unstated


def _scopes_of(pod: Pod) -> dict[str, str]:
    """The quota scopes that the pod is in, given as labels so that a label selector can match them."""
    spec, written = pod.spec, written_spec(pod)
    is_best_effort = spec.resource_names.isdisjoint((CPU, MEMORY)) and written.resources is None
    scopes = {
        "BestEffort" if is_best_effort else "NotBestEffort": "",
        "Terminating" if spec.deadline else "NotTerminating": "",
    }
    if written.priority_class_name:
        scopes["PriorityClass"] = written.priority_class_name
    if any(term.pods.only_namespace != pod.namespace for term in spec.pod_terms):
        scopes["CrossNamespacePodAffinity"] = ""
    return scopes
