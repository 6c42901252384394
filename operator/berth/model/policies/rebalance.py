"""RebalancePolicies: which running pods may be moved, and what for."""

from collections.abc import Hashable, Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, field

from berth.model import wire
from berth.model.errors import BerthError
from berth.model.pods.pod import Pod, parse_pod
from berth.model.policies.eviction import Seconds
from berth.model.policies.policy import (
    Choice,
    Choosing,
    LabelSelector,
    StoredPolicy,
    Written,
    refuse_repeats,
    selector_of,
)
from berth.model.record import Record
from berth.model.values.checking import leniently, strictly
from berth.model.values.quantity import spelled
from berth.model.values.selector import EVERYTHING, Selector
from berth.model.workloads.successor import keeps_its_name, lineage

Goal = Literal["MakeRoom", "Repair", "Relieve", "Consolidate"]
Exemption = Literal[
    "Unmanaged", "LocalStorage", "GangMembers", "DoNotDisrupt", "LastReplica", "Jobs", "Critical"
]


class RebalanceSpec(Choosing, frozen=True, kw_only=True):
    """The spec of a RebalancePolicy."""

    goals: Annotated[tuple[Goal, ...], Meta(min_length=1)]
    node_selector: LabelSelector | None = None
    min_age_seconds: Seconds = 300
    max_per_minute: Annotated[int, Meta(ge=1, lt=2**31)] = 10
    also_evict: tuple[Exemption, ...] = ()
    dry_run: bool = False
    hot_above_percent: Annotated[int, Meta(ge=1, le=100)] = 80
    hot_for_seconds: Seconds = 300


class RebalanceRule(Record, frozen=True):
    """A RebalancePolicy, ready for use."""

    choice: Choice
    spec: RebalanceSpec
    nodes: Selector = EVERYTHING
    problem: str | None = None
    """While there is one, the policy still claims its pods, and has no goals."""
    packs: bool = False
    """Whether new pods are placed as Consolidate would have them. A what-if drops goals, and keeps this."""


class Vacated(Record, frozen=True):
    """Marks a node that is being emptied, or just was. It has the name of the node."""


class Refuge(Record, frozen=True):
    """Marks a node to which a drain has lately sent a pod. It has the name of the node."""

    since: float
    """When it sent the last, to the minute."""


class PodSample(Record, frozen=True):
    """What a pod that may be moved was measured to use. It is named by the pod's UID."""

    cpu: int
    memory: int


def pod_sample(pod: Pod, cpu: int, memory: int) -> PodSample:
    return PodSample(f"PodMetrics/{pod.uid}", "", pod.uid, cpu, memory)


class AddedLoad(Record, frozen=True):
    """What a move brings to a node, until that node's samples must show it."""

    cause: str
    node: str
    cpu: int
    memory: int

    def lookups(self) -> tuple[Hashable, ...]:
        return (self.cause,)


class RecordedMove(Written, frozen=True):
    """An evicted pod and the room for its replacement, as a policy's status has them for the next leader."""

    namespace: str
    name: str
    uid: str
    lineage: str
    source: str = field(name="from")
    target: str = field(name="to")
    controller: str = ""
    """Its UID."""
    since: int = 0
    requests: dict[str, str] = field(default_factory=dict)

    @staticmethod
    def of(pod: Pod, target: str, now: float) -> "RecordedMove":
        requests = {name: spelled(name, amount) for name, amount in pod.requests.items()}
        identity, controller = (pod.namespace, pod.name, pod.uid), pod.owner.uid if pod.owner else ""
        return RecordedMove(*identity, lineage(pod), pod.node_name, target, controller, int(now), requests)

    def is_followed_by(self, pod: Pod) -> bool:
        is_new = keeps_its_name(pod) or (pod.created is not None and pod.created >= self.since)
        return is_new and pod.uid != self.uid and lineage(pod) == self.lineage

    def stand_in(self) -> Pod:
        """Takes the room of a pod of which nothing else is left."""
        container = wire.Container(resources=wire.Requirements(dict(self.requests)))
        return parse_pod(
            wire.Pod(wire.Metadata(self.name, self.namespace), wire.PodSpec(containers=(container,)))
        )


def checked_rule(uid: str, name: str, written: object) -> RebalanceRule:
    """The rule for a RebalancePolicy's spec. Raises `BerthError`, naming the field that is wrong."""
    spec = strictly(written, RebalanceSpec, "spec")
    spec.check_labels()
    try:
        refuse_repeats(spec.goals, "spec.goals")
        refuse_repeats(spec.also_evict, "spec.alsoEvict")
    except ValueError as error:
        raise BerthError(str(error)) from None
    choice, nodes = Choice.of(name, spec), selector_of(spec.node_selector)
    return RebalanceRule(uid, "", name, choice, spec, nodes, packs="Consolidate" in spec.goals)


def rebalance_rule(stored: StoredPolicy) -> RebalanceRule:
    try:
        return checked_rule(stored.uid, stored.name, stored.spec)
    except BerthError as error:
        choosing = Choosing()
        try:
            choosing = leniently(stored.spec, Choosing, "spec")
            choosing.check_labels()
        except BerthError:
            # A pod that a mistyped selector let go of could fall to a policy that moves it.
            choosing = Choosing(priority=choosing.priority)
        spec = RebalanceSpec(goals=(), dry_run=stored.spec.get("dryRun") is True)
        return RebalanceRule(
            stored.uid, "", stored.name, Choice.of(stored.name, choosing), spec, problem=str(error)
        )


def recorded_moves(status: Mapping[str, Any], key: str = "moves") -> list[RecordedMove]:
    try:
        moves = msgspec.convert(status.get(key, []), list[RecordedMove])
        return [move for move in moves if move.stand_in()]
    except (msgspec.ValidationError, BerthError):
        return []
