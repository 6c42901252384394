"""Holds Bindings back for a moment, while jobs that might remove their pods have yet to be tried.

Jobs of different Queues take turns by share, and that is not the order in which they may remove each other.
A victim whose Binding has not been sent just goes back to its line, and loses nothing.
"""

from collections.abc import Callable
from functools import partial

from berth.engine.mechanisms import Core
from berth.engine.pending.waiting import PodState, Waiting
from berth.state.reservations import Purpose

_MOST_HELD, LONGEST_HOLD_SECONDS = 128, 0.1


class UnsentBindings:
    def __init__(self, core: Core) -> None:
        self._core, self._timers = core, core.timers
        self._held = core.removals.unsent

    def holds(self, waiting: Waiting, node: str, send: Callable[[], None]) -> bool:
        """If true, the pod holds its room, and `send` is called later unless it is called off."""
        core, pod = self._core, waiting.pod
        if not (self._held or (core.cluster.quotas.active and self._has_rival(waiting))):
            return False
        core.queue.move(waiting, PodState.RESERVED)
        core.ledger.hold(pod, node, Purpose.BINDING)
        self._held[pod.uid] = send
        self._timers.no_later(self, self._timers.now + LONGEST_HOLD_SECONDS, self.send_all)
        if len(self._held) > _MOST_HELD:
            self._held.pop(next(iter(self._held)))()
        return True

    def send_all(self) -> None:
        self._timers.cancel(self)
        while self._held:
            self._held.pop(next(iter(self._held)))()

    def call_off(self, uid: str) -> bool:
        """Whether the pod was held. It gives its room back once the job that takes it has had its turn."""
        if self._held.pop(uid, None) is None:
            return False
        self._core.ledger.set_being_removed(uid, True)
        self._timers.at((self, uid), self._timers.now, partial(self._give_back, uid))
        return True

    def forget(self, uid: str) -> None:
        self._held.pop(uid, None)

    def _has_rival(self, waiting: Waiting) -> bool:
        return self._core.queue.line.has_rival_of(waiting.pod)

    def _give_back(self, uid: str) -> None:
        core = self._core
        if (waiting := core.queue.get(uid)) is not None:
            core.queue.move(waiting, PodState.READY)
            core.ledger.release(uid)
        core.ledger.set_being_removed(uid, False)
