"""Volcano's PodGroups, as the records that the gang engine already reads."""

from collections.abc import Iterator

from msgspec import field

from berth.model import wire
from berth.model.gangs.gang import DEFAULT_TIMEOUT, GroupStatus, PodGroup, parse_min_resources, with_topology

API_VERSION = "scheduling.volcano.sh/v1beta1"
_FOR_QUOTAS = ("count/", "requests.", "limits.")
"""A ResourceQuota's names, which no node has."""


class VolcanoGroup(PodGroup, frozen=True):
    pass


class _NetworkTopology(wire.Wire):
    mode: str = "hard"


class _Spec(wire.Wire):
    min_member: int = 1
    min_resources: wire.Quantities = None
    min_task_member: dict[str, int] | None = None
    network_topology: _NetworkTopology | None = None
    sub_group_policy: tuple[wire.Present, ...] = ()


class WireGroup(wire.Object):
    spec: _Spec = field(default_factory=_Spec)


def parse_group(group: WireGroup) -> VolcanoGroup:
    metadata, spec = group.metadata, group.spec
    amounts = {name: n for name, n in (spec.min_resources or {}).items() if not name.startswith(_FOR_QUOTAS)}
    parsed = VolcanoGroup(
        uid=metadata.uid,
        namespace=metadata.namespace,
        name=metadata.name,
        min_member=max(spec.min_member, 1),
        min_resources=parse_min_resources(amounts),
        timeout=DEFAULT_TIMEOUT,
        succeeded=0,
        status=GroupStatus(),
        by="volcano",
        unsupported=tuple(_unsupported(spec)),
    )
    return with_topology(metadata.annotations, parsed)


def _unsupported(spec: _Spec) -> Iterator[str]:
    if spec.min_task_member:
        yield "spec.minTaskMember"
    if spec.network_topology is not None and spec.network_topology.mode != "soft":
        yield "a hard spec.networkTopology"
    if spec.sub_group_policy:
        yield "spec.subGroupPolicy"
