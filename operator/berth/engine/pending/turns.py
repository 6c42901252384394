"""A heap for each Queue, of which the one whose first item has the lowest turn goes first."""

from collections.abc import Callable, Hashable, Iterable
from typing import Generic, TypeVar

from berth.engine.core.heap import Heap
from berth.engine.pending.waiting import Rank
from berth.engine.sharing.shares import Turn

T = TypeVar("T", bound=Hashable)
Place = tuple[Turn, Rank]
Team = str | Turn
"""A Queue's name, or a turn that never changes."""


class Turns(Generic[T]):
    def __init__(self, turn_of: Callable[[T], Turn]) -> None:
        self._turn_of = turn_of
        self.entries: dict[T, Team] = {}
        self._heaps: dict[Team, Heap[Rank, T]] = {}
        self._teams: Heap[Place, Team] = Heap()
        self._unsorted: set[Team] = set()

    def push(self, item: T, rank: Rank, team: Team) -> None:
        if item in self.entries:
            self.discard(item)
        if team not in self._heaps:
            self._heaps[team] = Heap()
        self._heaps[team].push(item, rank)
        self.entries[item] = team
        self._unsorted.add(team)

    def discard(self, item: T) -> None:
        if (team := self.entries.pop(item, None)) is not None:
            self._heaps[team].discard(item)
            self._unsorted.add(team)

    def shares_changed(self, teams: Iterable[str] | None) -> None:
        """None stands for all."""
        self._unsorted.update(
            self._heaps if teams is None else (team for team in teams if team in self._heaps)
        )

    def peek(self) -> Place | None:
        for team in self._unsorted:
            if (rank := self._heaps[team].peek()) is None:
                del self._heaps[team]
                self._teams.discard(team)
            else:
                turn = self._turn_of(self._heaps[team].first()) if isinstance(team, str) else team
                self._teams.push(team, (turn, rank))
        self._unsorted.clear()
        return self._teams.peek()

    def pop(self) -> T:
        if len(self._heaps) == 1:
            [team] = self._heaps
        else:
            self.peek()
            team = self._teams.pop()
        del self.entries[item := self._heaps[team].pop()]
        self._unsorted.add(team)
        return item
