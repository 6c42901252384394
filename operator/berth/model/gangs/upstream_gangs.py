"""Kubernetes' own gangs, in `scheduling.k8s.io`, as the records that the gang engine already reads.

1.35  v1alpha1            a Workload lists groups, and each replica key of a group is a gang
1.36  v1alpha2            a PodGroup is a gang
1.37  v1beta1, v1alpha3   the same, with another form of `disruptionMode` and another condition
"""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, ClassVar

from msgspec import field
from msgspec.structs import replace

from berth.model import wire
from berth.model.gangs.gang import PREFERRED_TOPOLOGY, Gang, GroupStatus, PodGroup, with_topology
from berth.model.gangs.template_gangs import declared_group
from berth.model.gangs.volcano import VolcanoGroup
from berth.model.pods.limits import MOST_MEMBERS, MOST_RESOURCES
from berth.model.pods.pod import Pod
from berth.model.record import Record
from berth.model.values.frozen import EMPTY
from berth.model.workloads.successor import Lookup

GROUP = "scheduling.k8s.io"


class Condition(wire.Wire):
    type: str
    status: str
    reason: str
    message: str
    last_transition_time: datetime | None = None
    observed_generation: int = 0


class UpstreamGroup(PodGroup, frozen=True):
    version: str = ""
    """Of the API in which it was read."""
    resource_version: str = ""
    generation: int = 0
    conditions: tuple[Condition, ...] = ()

    def terms(self) -> PodGroup:
        return replace(self, resource_version="", conditions=())


class Workload(Record, frozen=True):
    groups: tuple[PodGroup, ...]


RECORD_OF: dict[str, type[Record]] = {
    "label": PodGroup,
    "schedulingGroup": UpstreamGroup,
    "workloadRef": Workload,
    "volcano": VolcanoGroup,
}


def group_of(gang: Gang, get: Lookup) -> PodGroup | None:
    """`get` is `cluster.objects.get`."""
    if gang.template is not None:
        return declared_group(gang, gang.template)
    if gang.by == "volcano":
        return get(VolcanoGroup, gang.name, gang.namespace)
    if gang.by != "workloadRef":
        return get(PodGroup if gang.by == "label" else UpstreamGroup, gang.name, gang.namespace)
    name, wanted, *_ = gang.name.split("/")
    workload = get(Workload, name, gang.namespace)
    for group in workload.groups if workload else ():
        if group.name == wanted:
            return replace(group, uid=f"{group.uid}/{gang.name}", name=gang.name)
    return None


def objection(group: PodGroup, pod: Pod) -> str | None:
    """Why Berth cannot place this member as its group asks."""
    own_terms = pod.gang and pod.gang.template and declared_group(pod.gang, pod.gang.template)
    if problem := (own_terms or group).problem:
        return f"{group.gang.title} cannot be placed as a gang: {problem}."
    if group.min_member > MOST_MEMBERS:
        needs = f"{group.gang.title} needs {group.min_member:,} members at once"
        return f"{needs}, and the limit is {MOST_MEMBERS:,}."
    if len(group.min_resources) > MOST_RESOURCES:
        return f"PodGroup {group.name} is over the limit of {MOST_RESOURCES} resources in spec.minResources."
    if group.unsupported:
        return f"Berth does not implement {' or '.join(group.unsupported)}, which PodGroup {group.name} has."
    if group.priority not in (None, pod.priority):
        own = f"its pod {pod.name} has {pod.priority}"
        return f"PodGroup {group.name} has priority {group.priority}, and {own}. They must be equal."
    if pod.spec.may_preempt and not group.may_preempt:
        return (
            f"PodGroup {group.name} has the preemptionPolicy Never, and its pod {pod.name} must have it too."
        )
    return None


class _Quorum(wire.Wire):
    min_count: int = 1


class _Policy(wire.Wire):
    basic: wire.Present | None = None
    gang: _Quorum | None = None


class _Topology(wire.Wire):
    key: str = ""


class _Constraints(wire.Wire):
    topology: tuple[_Topology, ...] = ()


class _Spec(wire.Wire):
    scheduling_policy: _Policy = field(default_factory=_Policy)
    scheduling_constraints: _Constraints = field(default_factory=_Constraints)
    disruption_mode: str | dict[str, Any] | None = None
    priority: int | None = None
    preemption_policy: str = ""
    resource_claims: tuple[wire.Named, ...] = ()
    parent_composite_pod_group_name: str = ""


class _Status(wire.Wire):
    conditions: tuple[Condition, ...] = ()


class Beta1(wire.Object):
    version: ClassVar[str] = "v1beta1"
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


class Alpha3(Beta1):
    version = "v1alpha3"


class Alpha2(Beta1):
    version = "v1alpha2"


class _Listed(wire.Named):
    policy: _Policy = field(default_factory=_Policy)


class _WorkloadSpec(wire.Wire):
    pod_groups: tuple[_Listed, ...] = ()


class WireWorkload(wire.Object):
    spec: _WorkloadSpec = field(default_factory=_WorkloadSpec)


_IS_WHOLE = {"": False, "Pod": False, "single": False, "PodGroup": True, "all": True}


def parse_group(source: Beta1) -> UpstreamGroup:
    metadata, spec = source.metadata, source.spec
    keys = spec.scheduling_constraints.topology
    levels = (metadata.annotations or {}).get(PREFERRED_TOPOLOGY, "")
    return replace(
        with_topology({PREFERRED_TOPOLOGY: levels}, _group(metadata, metadata.name, spec.scheduling_policy)),
        required_levels=tuple(each.key for each in keys[:1]),
        disrupted_whole=_IS_WHOLE.get(_mode(spec), True),
        disrupted_singly=_mode(spec) in ("Pod", "single"),
        priority=spec.priority,
        may_preempt=spec.preemption_policy != "Never",
        unsupported=tuple(_unsupported(spec)),
        version=source.version,
        resource_version=metadata.resource_version,
        generation=metadata.generation,
        conditions=source.status.conditions,
    )


def parse_workload(source: WireWorkload) -> Workload:
    metadata = source.metadata
    groups = (
        replace(
            _group(metadata, each.name, each.policy),
            by="workloadRef",
            unsupported=tuple(_unsupported(_Spec(each.policy))),
        )
        for each in source.spec.pod_groups
    )
    return Workload(metadata.uid, metadata.namespace, metadata.name, tuple(groups))


def _group(metadata: wire.Metadata, name: str, policy: _Policy) -> UpstreamGroup:
    return UpstreamGroup(
        uid=metadata.uid,
        namespace=metadata.namespace,
        name=name,
        min_member=max(policy.gang.min_count, 1) if policy.gang else 1,
        min_resources=EMPTY,
        timeout=0,
        succeeded=0,
        status=GroupStatus(),
        by="schedulingGroup",
        basic=policy.gang is None,
    )


def _mode(spec: _Spec) -> str:
    mode = spec.disruption_mode or ""
    return (
        mode
        if isinstance(mode, str)
        else ", ".join(name for name, value in mode.items() if value is not None)
    )


def _unsupported(spec: _Spec) -> Iterator[str]:
    if spec.scheduling_policy.basic is None and spec.scheduling_policy.gang is None:
        yield "a policy other than basic and gang"
    if spec.scheduling_constraints.topology[1:]:
        yield "more than one topology key"
    if _mode(spec) not in _IS_WHOLE:
        yield f"the disruptionMode {_mode(spec)!r:.60}"
    if spec.resource_claims:
        yield "spec.resourceClaims"
    if spec.parent_composite_pod_group_name:
        yield "spec.parentCompositePodGroupName"
