"""What the engine wants done. The service carries these out; a simulation only reads them."""

from enum import Enum

import msgspec

from berth.engine.reasons import WaitReason
from berth.model.nodes.node import Node
from berth.model.nodes.taint import Taint
from berth.model.pods.pod import Pod
from berth.model.policies.policy import Extender
from berth.plugins import Patch

PREEMPTED = "PreemptionByScheduler"
"""The reason of a victim's `DisruptionTarget` condition."""


class Bind(msgspec.Struct, frozen=True):
    """Bind the pod. Its room on the node is held until the watch confirms it or `bind_failed` is called."""

    pod: Pod
    node: str
    note: str
    scores: dict[str, int]
    """Each plugin's weighted score for the node. Empty when the node was promised beforehand."""
    waiting_since: float
    extender: Extender | None = None
    """Binds in Berth's place."""


class Report(msgspec.Struct, frozen=True):
    """Say why the pod waits, in its `PodScheduled` condition and an event."""

    pod: Pod
    why: WaitReason
    nominated_node: str | None = None
    """None leaves the pod's nomination as it is, and an empty name clears it."""

    @property
    def reason(self) -> str:
        return self.why.code

    @property
    def message(self) -> str:
        return self.why.message


class Nominate(msgspec.Struct, frozen=True):
    """Show where the pod is going while it waits for its Binding. A `Report` clears that."""

    pod: Pod
    node: str


class Ground(Enum):
    """Why a victim goes. Kubernetes itself would have removed it only for its priority."""

    PRIORITY = "priority"
    """It is in the way of a pod of higher priority."""
    RECLAIM = "reclaim"
    """Its Queue borrows room that another Queue has a better right to."""
    LIMIT = "limit"
    """A job of higher priority in its own Queue needs its part of the limit."""
    GANG = "gang"
    """It is in nobody's way, but its gang has lost its quorum to this preemption."""


class Preempt(msgspec.Struct, frozen=True):
    """Remove the victims to make room for the pod, and call `removal_ended` for each."""

    pod: Pod
    node: str
    victims: tuple[Pod, ...]
    grounds: dict[str, Ground] = {}
    """By the victim's UID."""

    @property
    def reclaims(self) -> bool:
        return Ground.RECLAIM in self.grounds.values()


class RestartGang(msgspec.Struct, frozen=True):
    """Delete what is left of a broken gang, so that it starts again whole. Call `removal_ended` for each."""

    victims: tuple[Pod, ...]
    message: str
    """For each victim's event."""


class PreBind(msgspec.Struct, frozen=True):
    """Make these writes in order, and call `pre_bind_ended`. A `Bind` follows once the plugins agree."""

    pod: Pod
    node: str
    patches: tuple[Patch, ...]


class WriteRefused(msgspec.Struct, frozen=True):
    """Why the writes of a `PreBind` or a `GiveBack` stopped."""

    why: str
    made_before: int = 0
    """How many of them were made first. Those stand."""


class GiveBack(msgspec.Struct, frozen=True):
    """Make these writes, before any later `PreBind` of the pod. The watch tells of the outcome."""

    pod: Pod
    patches: tuple[Patch, ...]


class Displacement(msgspec.Struct, frozen=True):
    """Whom a pod would displace on one node."""

    node: str
    victims: tuple[Pod, ...]
    """The most important first."""
    violations: int
    """How many of them a disruption budget would have protected."""


class AskAboutNodes(msgspec.Struct, frozen=True):
    """Have the extenders filter and score these nodes, and pass what they say to `extenders_answered`."""

    pod: Pod
    extenders: tuple[Extender, ...]
    nodes: tuple[str, ...]


class NodeAdvice(msgspec.Struct, frozen=True):
    accepted: list[str] = msgspec.field(default_factory=list)
    rejected: dict[str, str] = msgspec.field(default_factory=dict)
    """The reason for each node, which may be empty."""
    unresolvable: list[str] = msgspec.field(default_factory=list)
    """Rejected nodes on which preemption would not help."""
    scores: dict[str, int] = msgspec.field(default_factory=dict)


class AskAboutVictims(msgspec.Struct, frozen=True):
    """Have the extenders amend these preemptions, and pass what they say to `extenders_answered`."""

    pod: Pod
    extenders: tuple[Extender, ...]
    plans: tuple[Displacement, ...]


class VictimAdvice(msgspec.Struct, frozen=True):
    by_node: dict[str, tuple[list[str], int]]
    """The victims' UIDs, and how many disruption budgets their removal would break."""


class Fault(msgspec.Struct, frozen=True):
    """An error in deciding for a pod, for the log. A `Report` tells the pod."""

    pod: Pod | None
    """None if it was in planning moves."""
    error: Exception


class Evict(msgspec.Struct, frozen=True):
    """Remove the pod from its tainted node, and then call `removal_ended`."""

    pod: Pod
    taint: Taint
    policy: str
    """Empty for the NoExecute contract."""
    message: str
    respects_budgets: bool

    @property
    def victims(self) -> tuple[Pod, ...]:
        return (self.pod,)


class MoveOut(msgspec.Struct, frozen=True):
    """Evict the pod, whose replacement has room on the target, and then call `removal_ended`."""

    pod: Pod
    target: str
    policy_uid: str
    goal: str
    message: str

    @property
    def victims(self) -> tuple[Pod, ...]:
        return (self.pod,)


Removal = Preempt | RestartGang | Evict | MoveOut


class MovesChanged(msgspec.Struct, frozen=True):
    """Write the moves that are under way into the policies' status, and call `moves_recorded`."""


class KeepClock(msgspec.Struct, frozen=True):
    """Keep this note of when the pod's countdowns began in its condition. An empty one removes that."""

    pod: Pod
    message: str


class EvictionNews(msgspec.Struct, frozen=True):
    """An event on a pod."""

    pod: Pod
    reason: str
    message: str


class DrainNews(msgspec.Struct, frozen=True):
    """An event on a node."""

    node: Node
    message: str


class HeldBack(msgspec.Struct, frozen=True):
    """The pod has begun to wait for another scheduler, whose pods could take the room on this node."""

    pod: Pod
    node: str


class AddPlaceholder(msgspec.Struct, frozen=True):
    """Create a placeholder for this pod before any later removal, or else call `placeholder_refused`."""

    pod: Pod
    name: str
    node: str
    requests: dict[str, int]
    priority_class: str


class RemovePlaceholder(msgspec.Struct, frozen=True):
    """Delete the placeholder of this name."""

    name: str


class ResizeWaits(msgspec.Struct, frozen=True):
    """Say that Berth will not preempt for this running pod's resize, as kube-scheduler might."""

    pod: Pod


class Oversized(msgspec.Struct, frozen=True):
    """Say that Berth does not heed all that this running pod asks, and why."""

    pod: Pod
    message: str


class Overcommitted(msgspec.Struct, frozen=True):
    node: Node
    resource: str
    excess: int


Decision = (
    Bind
    | Report
    | Nominate
    | Preempt
    | RestartGang
    | PreBind
    | GiveBack
    | AskAboutNodes
    | AskAboutVictims
    | Fault
    | Evict
    | MoveOut
    | MovesChanged
    | KeepClock
    | EvictionNews
    | DrainNews
    | HeldBack
    | AddPlaceholder
    | RemovePlaceholder
    | ResizeWaits
    | Oversized
    | Overcommitted
)
