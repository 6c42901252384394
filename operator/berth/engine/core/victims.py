"""Pods that would leave a node so that another can have their room."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from berth.model.gangs.gang import Gang
from berth.model.pods.pod import Pod

Rank = tuple[int, int]
"""Victims of a lower rank go first."""
COSTS_NOTHING: Rank = (-1, 0)
"""For a pod that is leaving anyway, or whose Binding has not been sent."""


class Fate(Enum):
    LEAVING = auto()
    """It is on its way out already."""
    PREEMPTED = auto()
    RECLAIMED = auto()
    MOVED = auto()
    AWAITED = auto()
    """It is left to end by itself."""


@dataclass(slots=True, eq=False)
class Victim:
    """A lone pod, a spare member, or a whole gang."""

    pods: tuple[Pod, ...]
    in_the_way: tuple[Pod, ...]
    """Those of its pods whose room is counted on. A gang may have others elsewhere."""
    priority: int
    started: float
    is_slow: bool
    """Whether it may take over ten minutes to stop."""
    gang: Gang | None = None
    is_whole_gang: bool = False
    fate: Fate = Fate.LEAVING
    rank: Rank = COSTS_NOTHING
    order: float = 0.0
    """Among victims of one rank, the lower goes first."""
    violations: int = 0
    """How many of its pods a disruption budget would have protected."""
    lender: str = ""
    """The Queue that loses it, if that must be able to spare it."""
    loss: Mapping[str, int] = field(default_factory=dict)
    borrowers: tuple[tuple[Hashable, Hashable], ...] = ()
    """The borrowing jobs that it stands for, each as its kind and something that tells it apart."""
    is_stand_in: bool = False
    """Whether it is covered, and goes in the place of a borrower of its size and priority."""
    is_for_the_limit: bool = False
    """Whether it was chosen for its part of the Queue's limit, and not for its room."""
    target: str = ""
    """The node that it would be moved to."""

    @property
    def is_costly(self) -> bool:
        return self.rank != COSTS_NOTHING


def pods_of(victims: Iterable[Victim]) -> tuple[Pod, ...]:
    """Each once, although a gang that goes whole includes spare members that were chosen before."""
    return tuple({pod.uid: pod for victim in victims for pod in victim.pods}.values())
