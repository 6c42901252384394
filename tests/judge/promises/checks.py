"""The table of checks. Each belongs to one promise, and is asked on one kind of occasion.

A check is a generator. It yields `KEPT` each time that the promise had something to say and was kept, and
otherwise a sentence that says how it was broken. Where the promise is silent, it yields nothing.
"""

from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import NamedTuple

PROMISES = {
    1: "A guarantee is kept",
    2: "Covered work is safe from other Queues",
    3: "Idle room is shared by weight",
    4: "Priority works inside a Queue",
    5: "A limit holds",
    6: "No work is lost needlessly",
    7: "A gang runs whole, or gives its room back",
    8: "Kept room pays for itself",
    9: "A Job survives",
    10: "A move costs no availability and no work",
    11: "A move makes nothing worse",
    12: "A drain causes no outage that waiting would avoid",
}
KEPT = ""
Findings = Iterator[str]


class Occasion(Enum):
    """A check gets the cluster, and whatever else is named here."""

    AT_REST = auto()
    """Nothing has changed for long enough that Berth has done all that it means to."""
    BEFORE_BINDING = auto()
    """The pod, and its node."""
    BEFORE_PREEMPTION = auto()
    """The `Preemption`, with all the victims of one job."""
    BEFORE_MOVE = auto()
    """The pod, and its `Removal`."""
    BEFORE_DRAIN = auto()
    """The pod."""
    BEFORE_RESTART = auto()
    """A member of the gang."""
    AFTER_INSTANT = auto()
    """Berth has done all that it does at one time, before the next step or a later event."""
    FAILURE_COUNTED = auto()
    """The pod that its Job counts as failed."""


class Check(NamedTuple):
    name: str
    promise: int
    occasion: Occasion
    ask: Callable[..., Findings]
    needs_plain_jobs: bool


CHECKS: dict[str, Check] = {}


def check(promise: int, occasion: Occasion, needs_plain_jobs: bool = True):
    """Most checks say nothing while a gang spans two Queues, or is yet to be made whole by its driver."""

    def register(ask: Callable[..., Findings]) -> Callable[..., Findings]:
        CHECKS[ask.__name__] = Check(ask.__name__, promise, occasion, ask, needs_plain_jobs)
        return ask

    return register
