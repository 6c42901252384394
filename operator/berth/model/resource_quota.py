"""Kubernetes' ResourceQuotas, as far as they foretell that a pod would not be replaced.

A quota that is lowered stops no running pod. But while it is exceeded, it refuses every new one.
"""

from collections.abc import Hashable
from itertools import chain

from msgspec import field

from berth.model import wire
from berth.model.pod import Pod, written_spec
from berth.model.quantity import CPU, MEMORY, PODS, Quantity, nanos
from berth.model.record import Record
from berth.model.selector import Requirement, Selector


class _Scope(wire.Wire):
    scope_name: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()


class _ScopeSelector(wire.Wire):
    match_expressions: tuple[_Scope, ...] = ()


class _Spec(wire.Wire):
    scopes: tuple[str, ...] = ()
    scope_selector: _ScopeSelector | None = None


class _Status(wire.Wire):
    hard: dict[str, Quantity] = field(default_factory=dict)
    used: dict[str, Quantity] = field(default_factory=dict)


class WireResourceQuota(wire.Object):
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


class ResourceQuota(Record, frozen=True):
    scopes: Selector
    exceeded: frozenset[str]
    """The names in `hard` of which more is used."""

    def lookups(self) -> tuple[Hashable, ...]:
        return (self.namespace,) if self.exceeded else ()


def parse_resource_quota(source: WireResourceQuota) -> ResourceQuota:
    metadata, spec, status = source.metadata, source.spec, source.status
    selected = spec.scope_selector.match_expressions if spec.scope_selector else ()
    scopes = Selector(tuple(Requirement(s.scope_name, s.operator, frozenset(s.values)) for s in selected))
    exceeded = frozenset(
        name
        for name, used in status.used.items()
        if nanos(used) and name in status.hard and nanos(used) > nanos(status.hard[name])
    )
    return ResourceQuota(
        metadata.uid, metadata.namespace, metadata.name, scopes & Selector.having(spec.scopes), exceeded
    )


def has_eased(old: Record | None, new: Record | None) -> bool:
    """Whether this is a change to a quota that may let in pods that it refused."""
    return isinstance(old, ResourceQuota) and bool(old.exceeded) and old != new


def refusal_of(pod: Pod, quotas: list[ResourceQuota]) -> str | None:
    """Why one of these would refuse the pod's replacement, even once the pod has gone."""
    if not quotas or pod.owner is None:
        return None
    charged, scopes = _charged_as(pod), _scopes_of(pod)
    for quota in quotas:
        if (names := quota.exceeded & charged) and quota.scopes.matches(scopes):
            return (
                f"ResourceQuota {quota.name} is exceeded for {min(names)}, and would refuse its replacement"
            )
    return None


def _charged_as(pod: Pod) -> set[str]:
    spec = written_spec(pod)
    parts = (spec.resources, *(each.resources for each in spec.init_containers + spec.containers))
    limited = chain.from_iterable(each.limits or () for each in parts if each)
    requested = [name for name, amount in pod.requests.items() if amount]
    return {
        PODS,
        f"count/{PODS}",
        *requested,
        *(f"requests.{name}" for name in requested),
        *(f"limits.{name}" for name in limited),
    }


def _scopes_of(pod: Pod) -> dict[str, str]:
    """As labels, since a quota's scopes select as a label selector does."""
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
