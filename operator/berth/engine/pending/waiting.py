"""A pod that is Berth's and is not bound yet. It is in exactly one state, which `PendingPods` alone changes.

                     ┌────────────── its delay is over, or there is nothing else to do ──┐
                     ▼                                                                   │
    GATED ───────► READY ──► DECIDING ── an error, or it gives way ──────────────► BACKING_OFF
      ▲              ▲        │ │ │ │                                                ▲   ▲
      │    an answer │        │ │ │ └─ it fits nowhere ──► PARKED ── a change ───────┘   │
      │            ASKING ◄───┘ │ │                                  that could help     │
      └──── not admitted ───────┘ └─ it fits ──► RESERVED ──► BINDING ── it failed ──────┘
                                                                 │
                                                                 └──► the watch shows its node

A pod whose plugins have nothing to write skips RESERVED. BINDING has no deadline: it ends only when the API
server has said what happened. Between two slices of a long search, a pod is READY or BACKING_OFF.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from enum import IntEnum
from operator import attrgetter

from berth.engine.core.heap import Heap
from berth.engine.core.search import Search
from berth.engine.policies.policy import Policy
from berth.engine.policies.profile import Profile
from berth.engine.reasons import Fact
from berth.model.pods.pod import Pod
from berth.plugins import Event

Rank = tuple[int, int]
"""Lower goes first."""

_request = attrgetter("spec", "labels", "annotations", "owner", "volumes", "device_claims")


class PodState(IntEnum):
    GATED, READY, BACKING_OFF, PARKED, DECIDING, ASKING, RESERVED, BINDING = range(8)


@dataclass(slots=True, weakref_slot=True, eq=False)
class Waiting:
    pod: Pod
    arrival: int
    since: float
    state: PodState = PodState.DECIDING
    group: "Group | None" = None
    search: Search | None = None
    """One that is paused."""
    policy: Policy | None = None
    """The one that chose the pod when it was last tried."""
    held_since: float | None = None
    """When it first gave way to another scheduler."""
    mends_a_gang: bool = False
    """It then goes first among pods of its priority, since its running peers hold room and do nothing."""
    lacks_room: bool = False
    """Whether it was last told that it waits for room or for quota, with none being made for it."""
    tried: bool = False
    was_nominated: bool = False
    rejections: int = 0
    errors: int = 0
    """Since the last attempt that ended without one."""
    backoff_ends: float = 0.0
    rests_until: float = float("-inf")

    @property
    def rank(self) -> Rank:
        return -self.pod.spec.priority, self.arrival - 2**60 if self.mends_a_gang else self.arrival

    @property
    def profile(self) -> Profile | None:
        return self.policy.profile if self.policy else None

    @property
    def has_node(self) -> bool:
        return self.state >= PodState.RESERVED


@dataclass(slots=True, weakref_slot=True, eq=False)
class Group:
    """Pods that wait for the same thing. Only the first is tried, and the next only once that has left."""

    key: Hashable
    wakes_on: int
    """The bits of a `Change`."""
    helped_by: Callable[[Event, "Group"], bool]
    state: PodState = PodState.PARKED
    """That of its members while they wait."""
    members: dict[str, Waiting] = field(default_factory=dict)
    awake: Waiting | None = None
    """The member that is being tried for them all."""
    seen: int | None = None
    """The number of the last change that is known not to help. With None, it is tried in any case."""
    tried_at: float = 0.0
    rests_until: float = float("-inf")
    facts: tuple[Fact, ...] = ()
    """What the last plan for one of them found, which holds for the others too."""
    order: Heap[Rank, Waiting] = field(default_factory=Heap)

    @property
    def first(self) -> Waiting:
        return self.order.first()


def asks_the_same(pod: Pod, other: Pod) -> bool:
    """Whether two versions of a pod ask for the same."""
    return _request(pod) == _request(other)
