"""PodGroups, in the form that scheduler-plugins defined and that Kubeflow, KubeRay and Spark emit.

Those in `upstream_gangs`, `volcano` and `template_gangs` become the same records.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from dataclasses import field as dataclass_field
from datetime import datetime
from itertools import islice
from typing import Literal, TypeVar

from msgspec import field
from msgspec.structs import replace

from berth.model import wire
from berth.model.pods.limits import MOST_RESOURCES
from berth.model.record import Owner, Record, Value, seconds
from berth.model.values.quantity import Quantity, Resources, exact, rounded

API_VERSION = "scheduling.x-k8s.io/v1alpha1"
GANG_LABEL = "scheduling.x-k8s.io/pod-group"
TOPOLOGY_KEY = "berth.dev/topology-key"
PREFERRED_TOPOLOGY = "berth.dev/preferred-topology"
_MOST_LEVELS = 8
DEFAULT_TIMEOUT = 60
_LABEL_KEY = re.compile(r"([a-z0-9.-]{1,253}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")

Membership = Literal["label", "schedulingGroup", "workloadRef", "volcano", "template"]
"""How pods name their gang. Each way has its own kind of object, and so its own names."""


@dataclass(frozen=True, slots=True)
class Template:
    """What a pod says of a gang that has no PodGroup."""

    owner: Owner
    attempt: str
    """A JobSet that restarts makes a new gang."""
    terms: tuple[str, ...] = dataclass_field(compare=False)
    """The annotations as written. Pods from before and after an edit of them are still one gang."""


class Gang(Value, frozen=True):
    """The name of a PodGroup, which may not exist yet."""

    namespace: str
    name: str
    by: Membership = "label"
    template: Template | None = None

    @property
    def title(self) -> str:
        return f"{self.template.owner.kind if self.template else 'PodGroup'} {self.name}"


class PodGroup(Record, frozen=True):
    min_member: int
    min_resources: Resources
    timeout: int
    succeeded: int
    """Members that have finished still count toward `min_member`."""
    status: "GroupStatus"
    created: float | None = None
    by: Membership = "label"
    basic: bool = False
    """It has no quorum, so its pods are placed one by one."""
    disrupted_whole: bool = False
    """Whether even its spare members go only with all the others."""
    disrupted_singly: bool = False
    """Whether it has asked that each member go alone, even from its quorum."""
    priority: int | None = None
    may_preempt: bool = True
    unsupported: tuple[str, ...] = ()
    required_levels: tuple[str, ...] = ()
    """Node labels, in each of which all its members' nodes agree."""
    preferred_levels: tuple[str, ...] = ()
    """Node labels, from wide to narrow."""
    problem: str = ""
    """What is wrong with its annotations."""
    template: Template | None = None

    @property
    def gang(self) -> Gang:
        return Gang(self.namespace, self.name, self.by, self.template)

    def terms(self) -> "PodGroup":
        """Without what changes whenever its status is written."""
        return replace(self, status=GroupStatus())


G = TypeVar("G", bound=PodGroup)


class _Spec(wire.Wire):
    min_member: int = 1
    min_resources: wire.Quantities = None
    schedule_timeout_seconds: int | None = None


class GroupStatus(wire.Wire):
    phase: str = ""
    occupied_by: str = ""
    running: int = 0
    succeeded: int = 0
    failed: int = 0
    schedule_start_time: datetime | None = None


class WirePodGroup(wire.Object):
    spec: _Spec = field(default_factory=_Spec)
    status: GroupStatus = field(default_factory=GroupStatus)


def with_topology(annotations: Mapping[str, str] | None, group: G) -> G:
    """The group with the levels of its annotations, or with what is wrong with them."""
    for name in (TOPOLOGY_KEY, PREFERRED_TOPOLOGY):
        if group.problem or not (written := (annotations or {}).get(name)):
            continue
        levels = tuple(key.strip() for key in written.split(",", _MOST_LEVELS))
        if len(levels) > _MOST_LEVELS or not all(map(_LABEL_KEY.fullmatch, levels)):
            wanted = f"up to {_MOST_LEVELS} keys of node labels, with commas between"
            group = replace(group, problem=f"{name} must be {wanted}, not {written!r:.100}")
        elif name == TOPOLOGY_KEY:
            group = replace(group, required_levels=levels)
        else:
            group = replace(group, preferred_levels=levels)
    return group


def gang_in(spec: wire.PodSpec, namespace: str) -> Gang | None:
    if spec.scheduling_group is not None and spec.scheduling_group.pod_group_name:
        return Gang(namespace, spec.scheduling_group.pod_group_name, "schedulingGroup")
    if (ref := spec.workload_ref) is not None:
        return Gang(
            namespace,
            f"{ref.name}/{ref.pod_group}/{ref.pod_group_replica_key}".removesuffix("/"),
            "workloadRef",
        )
    return None


def parse_min_resources(amounts: Mapping[str, Quantity]) -> Resources:
    """One resource beyond the limit is enough to show that the group must be refused."""
    return rounded(exact(dict(islice(amounts.items(), MOST_RESOURCES + 1))))


def parse_pod_group(group: WirePodGroup) -> PodGroup:
    metadata, spec, status = group.metadata, group.spec, group.status
    # A run that is between two waves of pods is not one that a whole quorum has finished.
    between_waves = status.phase == "Running" and not status.running
    parsed = PodGroup(
        uid=metadata.uid,
        namespace=metadata.namespace,
        name=metadata.name,
        min_member=max(spec.min_member, 1),
        min_resources=parse_min_resources(spec.min_resources or {}),
        timeout=spec.schedule_timeout_seconds or DEFAULT_TIMEOUT,
        succeeded=min(status.succeeded, max(spec.min_member - 1, 0)) if between_waves else status.succeeded,
        status=status,
        created=seconds(metadata.creation_timestamp),
    )
    return with_topology(metadata.annotations, parsed)
