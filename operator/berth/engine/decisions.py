"""What the engine wants done. The service carries these out; a simulation only reads them."""

import msgspec

from berth.engine.victims import Plan
from berth.model.node import Node
from berth.model.pod import Pod
from berth.model.policy import Extender
from berth.model.storage import Claim, PersistentVolume
from berth.model.taint import Taint

UNSCHEDULABLE = "Unschedulable"
"""The condition's reason when filters reject a pod. Autoscalers add nodes for this reason only."""
SCHEDULER_ERROR = "SchedulerError"
INVALID_POLICY = "InvalidPolicy"
NOT_SERVED = "SchedulerNameNotServed"
WAITING_FOR_GANG = "WaitingForGang"
UNSUPPORTED = "UnsupportedConstraint"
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
    reason: str
    message: str
    nominated_node: str | None = None
    """None leaves the pod's nomination as it is, and an empty name clears it."""


class Preempt(msgspec.Struct, frozen=True):
    """Remove the victims to make room for the pod. If one cannot be removed, call `preemption_failed`."""

    pod: Pod
    node: str
    victims: tuple[Pod, ...]


class BindVolumes(msgspec.Struct, frozen=True):
    """Steer the pod's claims to its node. A `Bind` follows once they are bound.

    Each write must carry the record's resource version. If one fails, call `volumes_failed`.
    """

    pod: Pod
    node: str
    volumes: tuple[tuple[PersistentVolume, Claim], ...]
    """Existing volumes to promise to claims."""
    claims: tuple[Claim, ...]
    """Claims to have provisioned for the node."""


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
    plans: tuple[Plan, ...]


class VictimAdvice(msgspec.Struct, frozen=True):
    by_node: dict[str, tuple[list[str], int]]
    """The victims' UIDs, and how many disruption budgets their removal would break."""


class Fault(msgspec.Struct, frozen=True):
    """An error in deciding for a pod, for the log. A `Report` tells the pod."""

    pod: Pod
    error: Exception


class Evict(msgspec.Struct, frozen=True):
    """Remove the pod from its tainted node, and then call `eviction_ended`."""

    pod: Pod
    taint: Taint
    policy: str
    """Empty for the NoExecute contract."""
    message: str
    respects_budgets: bool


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


class Overcommitted(msgspec.Struct, frozen=True):
    node: Node
    resource: str
    excess: int


Decision = (
    Bind
    | Report
    | Preempt
    | BindVolumes
    | AskAboutNodes
    | AskAboutVictims
    | Fault
    | Evict
    | KeepClock
    | EvictionNews
    | DrainNews
    | HeldBack
    | Overcommitted
)
