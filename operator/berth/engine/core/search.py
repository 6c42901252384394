"""Work that may take too long for one turn of the event loop.

A search is a generator that yields wherever it may be paused. While it is paused, its transactions' changes
are taken off the cluster, and watches and other pods have their turn. So it must keep no row number or mask
across a `yield`, and must check what it found before it acts on it.

It yields True to keep its turn: then watches go on, but no other pod is placed.
"""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import TypeVar

from berth.state.journal import Journal
from berth.state.store import Store

T = TypeVar("T")
Steps = Generator[bool, None, T]
Stopwatch = Callable[[], float]

_SLICE_SECONDS = 0.015
_LONGER = 3
"""A search that keeps its turn has longer slices, since each pause undoes and redoes all its placements."""
_STEP_SECONDS = 0.07
"""A longer slice shrinks, so that it fits in this time together with the redoing and the undoing."""


def counting_stopwatch() -> Stopwatch:
    """Takes every step to be as long as the next, which makes slices repeatable."""
    return partial(next, count(0, 0.0004))


def finish(steps: Steps[T]) -> T:
    """Runs a search without a pause."""
    try:
        while True:
            next(steps)
    except StopIteration as stop:
        result: T = stop.value
        return result


def one_slice(work: Iterator[None], stopwatch: Stopwatch) -> bool:
    """Runs one slice of work that has no transaction open, and returns whether the work is over."""
    began = stopwatch()
    return all(stopwatch() - began < _SLICE_SECONDS for _ in work)


def if_any(steps: Steps[None]) -> Steps[None] | None:
    """Runs the first step now, and returns the rest. None means that the work was over without a pause."""
    if (keeps_turn := next(steps, None)) is None:
        return None

    def rest() -> Steps[None]:
        yield keeps_turn
        yield from steps

    return rest()


def pausing_if_slow(steps: Steps[T], stopwatch: Stopwatch) -> Steps[T]:
    """For work that is better done in one go. It offers a pause only after a whole slice of its own."""
    try:
        next(steps)
        began = stopwatch()
        while True:
            keeps_turn = next(steps)
            if stopwatch() - began >= _SLICE_SECONDS:
                yield keeps_turn
                began = stopwatch()
    except StopIteration as stop:
        result: T = stop.value
        return result
    finally:
        steps.close()


@dataclass(slots=True, eq=False)
class Search:
    steps: Steps[None]
    cluster: Store
    began: int
    """The number of the last change before it."""
    seconds: float = 0.0
    slices: int = 0
    keeps_turn: bool = False
    _journal: Journal | None = None

    def advance(self, stopwatch: Stopwatch) -> bool:
        """Runs one slice, and returns whether the search is over."""
        start, over = stopwatch(), True
        if self._journal is not None:
            self.cluster.resume(self._journal)
        resumed, kept_turn = stopwatch(), self.keeps_turn
        longer = min(max(_STEP_SECONDS - 2 * (resumed - start), _SLICE_SECONDS), _LONGER * _SLICE_SECONDS)
        if self.slices and self._journal is None:
            # The last pause had nothing to undo, so the next is likely to be cheap too.
            longer = _SLICE_SECONDS
        for keeps_turn in self.steps:
            self.keeps_turn = keeps_turn
            spent = stopwatch() - resumed >= (longer if keeps_turn else _SLICE_SECONDS)
            if spent or (kept_turn and not self.keeps_turn):
                self._journal, over = self.cluster.pause(), False
                break
        self.slices, self.seconds = self.slices + 1, self.seconds + stopwatch() - start
        return over
