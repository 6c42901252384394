"""The engine's time, and all its deadlines."""

from collections.abc import Callable, Hashable

from berth.engine.core.heap import Heap

_MOST_AT_ONCE = 128


class Timers:
    """A key has one timer at most. Its owner cancels it when the thing that it is about ends."""

    def __init__(self) -> None:
        self.now = 0.0
        self._due: Heap[float, Hashable] = Heap()
        self._actions: dict[Hashable, Callable[[], object]] = {}
        self._step_is_over = False

    def at(self, key: Hashable, due: float, action: Callable[[], object]) -> None:
        self._due.push(key, due)
        self._actions[key] = action

    def no_later(self, key: Hashable, due: float, action: Callable[[], object]) -> None:
        """Like `at`, unless the key's timer is due by then already."""
        if (present := self.due(key)) is None or due < present:
            self.at(key, due, action)

    def in_the_next_step(self, action: Callable[[], object]) -> None:
        """For an action that has had its slice. It goes on after the watches, and before any pod's turn."""
        self.at(action, self.now, action)
        self._step_is_over = True

    def cancel(self, key: Hashable) -> None:
        if self._actions.pop(key, None) is not None:
            self._due.discard(key)

    def due(self, key: Hashable) -> float | None:
        return self._due.entries[key][0] if key in self._actions else None

    def next_due(self) -> float | None:
        return self._due.peek()

    def fire(self) -> bool:
        """Runs some of the actions that are due, and returns whether that was all of them."""
        self._step_is_over = False
        for _ in range(_MOST_AT_ONCE):
            if (due := self._due.peek()) is None or due > self.now:
                return True
            self._actions.pop(self._due.pop())()
            if self._step_is_over:
                break
        return False
