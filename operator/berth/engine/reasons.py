"""Why a job waits, as values. This module alone puts them into words, and no code reads the words back."""

from collections.abc import Mapping
from typing import Literal

import msgspec

from berth.model.values.quantity import spelled
from berth.model.values.text import NOTE_BYTES, capped

UNSCHEDULABLE = "Unschedulable"
"""The condition's reason when filters reject a pod. Autoscalers add nodes for this reason only."""
SCHEDULER_ERROR = "SchedulerError"
INVALID_POLICY = "InvalidPolicy"
NOT_SERVED = "SchedulerNameNotServed"
WAITING_FOR_GANG = "WaitingForGang"
NOT_ADMITTED = "NotAdmitted"
OVER_QUOTA = "OverQuota"
UNSUPPORTED = "UnsupportedConstraint"


class _Value(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    """Every value here can be stored as JSON."""


class _Fact(_Value, frozen=True, tag_field="fact", tag=True):
    """One thing that is so about a waiting job. As text it is one or more whole sentences."""


class Stated(_Fact, frozen=True):
    """What a plugin, a filter or an error said, in its own words."""

    text: str

    def __str__(self) -> str:
        return self.text


class GangFit(_Fact, frozen=True):
    """How near a gang is to having room for its quorum."""

    gang: str
    fitting: int
    quorum: int
    levels: tuple[str, ...] = ()
    more_nodes: int = 0
    like_node: str = ""
    fits_singly: bool = False
    """Whether only its minResources or its topology is in the way. Autoscalers read neither."""

    def __str__(self) -> str:
        text = f"{self.gang}: {self.fitting} of {self.quorum} members fit"
        if self.levels:
            text += f" within one {' and '.join(self.levels)}"
        if self.more_nodes:
            nodes = "node" if self.more_nodes == 1 else "nodes"
            text += f"; {self.more_nodes} more {nodes} like {self.like_node} would do"
        return f"{text}. {_NO_AUTOSCALING}" if self.fits_singly else f"{text}."


class LacksMinResources(_Fact, frozen=True):
    gang: str
    lacking: dict[str, int]
    fits_singly: bool = False

    def __str__(self) -> str:
        amounts = " and ".join(f"{spelled(name, n)} more {name}" for name, n in self.lacking.items())
        text = f"{self.gang} waits for its minResources: the free room needs {amounts}."
        return f"{text} {_NO_AUTOSCALING}" if self.fits_singly else text


class OverLimit(_Fact, frozen=True):
    """The job would take a Queue over its limit."""

    queue: str
    limit: dict[str, int]
    """Only the limits that it would exceed, like the next two."""
    asked: dict[str, int]
    excess: dict[str, int]
    is_gang: bool = False
    awaits_stopping_pods: bool = False
    """Whether it will be within the limit once the Queue's terminating pods have gone."""

    @property
    def too_large(self) -> dict[str, int]:
        """What it asks for that is more than the whole limit. Such a job can never run."""
        return {name: n for name, n in self.asked.items() if n > self.limit[name]}

    def __str__(self) -> str:
        who = "Its gang" if self.is_gang else "It"
        text = f"{who} would take Queue {self.queue} over its limit of {_listed(self.limit)}."
        if self.too_large:
            return f"{text} That must be at least {_listed(self.too_large)}."
        if self.awaits_stopping_pods:
            return f"{text} Pods of the Queue that are stopping count until they have gone."
        return f"{text} The Queue's pods must free {_listed(self.excess)}, or the limit must rise by that."


class BeyondLimit(_Fact, frozen=True):
    """The job fits no node, and the jobs ahead of it ask autoscalers for all that the limit allows."""

    queue: str

    def __str__(self) -> str:
        return f"It asks for no new node, since the jobs ahead of it use up the limit of Queue {self.queue}."


Obstacle = Literal["Never", "BeyondGuarantee", "MinRuntime", "NotBorrowed", "InvalidQueue", "Scattered"]


class NoReclaim(_Fact, frozen=True):
    """What stands in the way of a reclaim. It names no other team's Queue or workload."""

    obstacle: Obstacle
    queue: str
    """The waiting job's own."""
    amounts: dict[str, int] = {}
    """For `BeyondGuarantee`, by how much the job would exceed the guarantee."""
    ready_at: str = ""
    """For `MinRuntime`, the time at which the first of those pods may be reclaimed."""

    def __str__(self) -> str:
        match self.obstacle:
            case "Never":
                why = "its preemptionPolicy is Never, or preemption is turned off for it"
            case "BeyondGuarantee":
                why = (
                    f"it would take Queue {self.queue} {_listed(self.amounts)} beyond its guarantee, "
                    "and no Queue that borrows over twice as much could make room and still borrow no less"
                )
            case "MinRuntime":
                why = f"the borrowers in its way have minRuntimeSeconds, the first until {self.ready_at}"
            case "NotBorrowed":
                why = "no other Queue borrows what it lacks"
            case "InvalidQueue":
                why = "a Queue that holds what it lacks is not valid, which keeps its pods safe"
            case "Scattered":
                why = "it would not fit even with all borrowed work gone"
        return f"It cannot reclaim, since {why}."


class MakingRoom(_Fact, frozen=True):
    def __str__(self) -> str:
        return "Berth is moving other pods to make room for it."


Fact = Stated | GangFit | LacksMinResources | OverLimit | BeyondLimit | NoReclaim | MakingRoom


class Remedy(_Value, frozen=True):
    """The smallest change that would let a pod fit."""

    node: str | None
    """None for a hint, where what is missing is outside the pod and the nodes."""
    message: str
    is_kept_room: bool = False
    """Whether the node has the room, and only keeps it for another pod."""
    is_typo: bool = False
    """Whether it guesses at a misspelling in the pod."""


class PlaceInLine(_Value, frozen=True):
    """It gives no total, which would be untrue as soon as the next job came."""

    queue: str
    number: int


class WaitReason(_Value, frozen=True):
    code: str
    """The reason of the pod's `PodScheduled` condition."""
    facts: tuple[Fact, ...]
    """Pods that wait for the same thing have the same facts."""
    remedy: Remedy | None = None
    place: PlaceInLine | None = None
    room_kept_on: str = ""
    """The node on which room that comes free is kept for this pod."""

    @property
    def obstacles(self) -> str:
        return " ".join(map(str, self.facts))

    @property
    def message(self) -> str:
        """An event is cut at the end, so a long list of obstacles gives way to what follows it."""
        ending = ""
        if self.remedy is not None:
            advice = capped(self.remedy.message, NOTE_BYTES // 2)
            ending += f" Nearest: {advice}" if advice.endswith("?") else f" Nearest: {advice}."
        if self.place is not None:
            ending += f" It is number {self.place.number} in the line of Queue {self.place.queue}."
        if self.room_kept_on:
            ending += f" Room that comes free is kept for it on {self.room_kept_on}."
        return capped(self.obstacles, NOTE_BYTES - len(ending.encode())) + ending


def stated(code: str, text: str) -> WaitReason:
    return WaitReason(code, (Stated(text),))


_NO_AUTOSCALING = "Taken singly its pods fit, so autoscalers will add no node for it."


def _listed(amounts: Mapping[str, int]) -> str:
    return " and ".join(f"{spelled(name, amount)} {name}" for name, amount in amounts.items())
