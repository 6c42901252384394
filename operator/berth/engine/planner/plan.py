"""What the planner decides for a job that does not simply fit."""

from dataclasses import dataclass, field
from enum import Enum, auto
from math import inf

from berth.engine.core.transaction import Placement
from berth.engine.core.victims import Victim
from berth.engine.reasons import Fact
from berth.engine.rebalancing.plans import MovePlan
from berth.state.reservations import Terms


class Outcome(Enum):
    NOTHING = auto()
    """The job waits, and holds no room."""
    UNDECIDED = auto()
    """It holds what it did, while moves or writes that it waits for are under way."""
    KEEP_ROOM = auto()
    """It keeps the room that comes free at its placements."""
    NOMINATE = auto()
    """Room is made for it at its placements: their victims are removed or moved, or are leaving already."""
    BIND = auto()
    """The room that was made for it is ready."""


@dataclass
class Plan:
    outcome: Outcome = Outcome.NOTHING
    placements: list[Placement] = field(default_factory=list)
    moves: MovePlan | None = None
    terms: Terms = field(default_factory=Terms)
    facts: tuple[Fact, ...] = ()
    """What else the job is told about its wait."""
    look_again_at: float = inf
    """When the plan may be another, even if nothing happens until then."""
    is_last_resort: bool = False
    """Whether it waits for a pod that is slow to stop, so that a better way is still worth finding."""

    @property
    def victims(self) -> list[Victim]:
        return [victim for placement in self.placements for victim in placement.victims]
