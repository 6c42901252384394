"""A heap for each team, of which the team with the lowest share goes first."""

from collections.abc import Callable, Hashable, Iterable
from typing import Generic, TypeVar

from berth.engine.core.heap import Heap
from berth.engine.pending.waiting import Rank

T = TypeVar("T", bound=Hashable)
Turn = tuple[float, Rank]
Team = str | float
"""A Queue's name, or a share that never changes."""


class Turns(Generic[T]):
    def __init__(self, share_of: Callable[[str], float]) -> None:
        self._share_of = share_of
        self.entries: dict[T, Team] = {}
        self._heaps: dict[Team, Heap[Rank, T]] = {}
        self._teams: Heap[Turn, Team] = Heap()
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

    def shares_changed(self, teams: Iterable[str]) -> None:
        self._unsorted.update(team for team in teams if team in self._heaps)

    def peek(self) -> Turn | None:
        for team in self._unsorted:
            if (rank := self._heaps[team].peek()) is None:
                del self._heaps[team]
                self._teams.discard(team)
            else:
                self._teams.push(team, (self._share_of(team) if isinstance(team, str) else team, rank))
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
