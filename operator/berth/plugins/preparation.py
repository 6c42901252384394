"""Work that a plugin does for a pod in small pieces, before the pod's turn.

A filter must answer for all nodes in one call, and the event loop waits for that call. So a plugin whose
answers can be costly works them out beforehand and remembers them. The engine may pause it after any piece.

Work is counted in the units of `berth.model.cel.cost`, which are about ten nanoseconds.
"""

from collections.abc import Iterator

from berth.model.pods.pod import Pod
from berth.plugins.api import Plugin
from berth.state.cluster import Cluster

PIECE = 300_000
"""The work between two chances to pause."""


class Preparing(Plugin):
    """A built-in plugin that can work out its answers ahead of time."""

    def prepare(self, pod: Pod, cluster: Cluster) -> Iterator[None]:
        """Yields after each piece, and the cluster may change before the next. It changes no answer."""
        raise NotImplementedError


class OutOfWork(Exception):
    """An allowance has been used up. What was worked out until then is remembered."""


class Allowance:
    """How much more work a caller will wait for. By default there is no end to it."""

    def __init__(self, units: float = float("inf")) -> None:
        self._left = units

    def charge(self, units: int) -> None:
        self._left -= units

    def spend(self, units: int) -> None:
        """Counts the work as `charge` does, and raises `OutOfWork` if the allowance is used up.

        Call it after the result of the work is remembered, so that each try gets further.
        """
        self._left -= units
        if self._left < 0:
            raise OutOfWork
