"""What happened in a scene, as anyone could have seen it with `kubectl`."""

from enum import Enum, auto
from typing import NamedTuple

from tests.judge.scenes import Step


class Change(Enum):
    CREATED = auto()
    TOLD = auto()
    """Why it waits, or its nominated node, has changed."""
    BOUND = auto()
    READY = auto()
    UNREADY = auto()
    LEAVING = auto()
    SUCCEEDED = auto()
    GONE = auto()
    COUNTED_AS_FAILURE = auto()
    """Toward its Job's `backoffLimit`."""


class PodEvent(NamedTuple):
    at: float
    change: Change
    uid: str
    name: str
    work: str
    queue: str
    revision: str
    node: str
    """Its own, or else the one that it is nominated to."""
    reason: str

    def __str__(self) -> str:
        return _line(self.at, self.name, self.change.name.lower().replace("_", " "), self.node, self.reason)


class Cause(Enum):
    PREEMPTION = auto()
    """Or a reclaim, which differs only in who loses to whom."""
    RESTART = auto()
    """Of what is left of a broken gang."""
    MOVE = auto()
    DRAIN = auto()
    NO_EXECUTE = auto()


class Removal(NamedTuple):
    """Berth is about to delete a pod."""

    at: float
    uid: str
    cause: Cause
    for_uid: str = ""
    """The preemptor."""
    node: str = ""
    """Where the preemptor, or a moved pod's replacement, is to go."""
    goal: str = ""

    def __str__(self) -> str:
        return _line(
            self.at,
            "Berth removes a pod:",
            self.cause.name.lower(),
            self.goal,
            self.node and f"for {self.node}",
        )


class Crash(NamedTuple):
    """The engine has reported an error of its own."""

    at: float
    error: str


class End(NamedTuple):
    at: float
    is_cut_short: bool = False


History = list[Step | PodEvent | Removal | Crash | End]


def _line(at: float, *words: str) -> str:
    return f"{at:>9.1f}  {' '.join(filter(None, words))}"
