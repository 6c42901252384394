"""The virtual clock of everything but the engine, and how long things take on it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from math import inf

from berth.engine.core.timers import Timers


@dataclass
class Timing:
    """Seconds. Any of them may be infinite, and may be changed during a run."""

    watch: float = 0.0
    """For one change to reach the engine. They come one after another."""
    decide: float = 0.0
    """One step of the engine's."""
    write: float = 0.0
    """From a decision of the engine's until the API server has carried it out."""
    controller: float = 0.1
    """From a change until a controller acts on it."""
    poll: float = 0.1
    """From the operator's first question to the metrics API until it has an answer, or knows of none."""
    start: float = 2.0
    """From a pod's Binding until it is ready."""
    stop: float = 5.0
    """From a pod's deletion until it has gone, unless the pod says how long it takes."""


class Clock(Timers):
    def after(self, seconds: float, action: Callable[[], object]) -> None:
        if seconds < inf:
            self.at(object(), self.now + seconds, action)

    def once_within(self, key: Hashable, seconds: float, action: Callable[[], object]) -> None:
        """Like `after`, but many calls with one key lead to one action, at the earliest of their times."""
        if seconds < inf:
            self.no_later(key, self.now + seconds, action)

    def catch_up(self) -> None:
        """Does all that is due, and all that this makes due."""
        while not self.fire():
            pass
