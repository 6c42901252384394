"""A heap for each Queue, of which the one whose first item has the lowest turn goes first."""

from collections.abc import Callable, Hashable, Iterable
from operator import itemgetter
from typing import Any, Generic, TypeVar

from berth.engine.core.heap import Heap
from berth.engine.pending.waiting import Rank, Waiting
from berth.engine.sharing.shares import Turn

T = TypeVar("T", bound=Hashable)
Place = tuple[Turn, Rank]
Team = str | Turn
"""A Queue's name, or a turn that never changes."""


class Turns(Generic[T]):
    def __init__(self, waiting_of: Callable[[T], Waiting], lanes: "Lanes") -> None:
        self._waiting_of, self._lanes = waiting_of, lanes
        lanes.all.append(self)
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
        self._changed(team)

    def discard(self, item: T) -> None:
        if (team := self.entries.pop(item, None)) is not None:
            self._heaps[team].discard(item)
            self._changed(team)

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
                turn = self._lanes.turn_of(team) if isinstance(team, str) else team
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
        self._changed(team)
        return item

    def first(self) -> T:
        """After a `peek` that found any."""
        return self._heaps[self._teams.first()].first()

    def head_of(self, team: str) -> tuple[Rank, Waiting] | None:
        heap = self._heaps.get(team)
        rank = None if heap is None else heap.peek()
        return None if heap is None or rank is None else (rank, self._waiting_of(heap.first()))

    def _changed(self, team: Team) -> None:
        self._unsorted.add(team)
        if isinstance(team, str):
            for lane in self._lanes.all:
                if team in lane._heaps:
                    lane._unsorted.add(team)


class Lanes:
    """The `Turns` that the line is spread over. A Queue has one turn in all, so rank decides in it."""

    def __init__(self, turn_of: Callable[[Waiting], Turn]) -> None:
        self._turn_of = turn_of
        self.all: list[Turns[Any]] = []

    def turn_of(self, queue: str) -> Turn:
        heads = filter(None, [lane.head_of(queue) for lane in self.all])
        return self._turn_of(min(heads, key=itemgetter(0))[1])
