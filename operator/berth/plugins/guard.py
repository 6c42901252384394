"""Stands between the engine and a plugin that Berth did not write, so that its faults stay its own."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import numpy as np

from berth.model.errors import BerthError
from berth.model.pod import Pod
from berth.plugins.api import MAX_SCORE, Plugin, Rejection
from berth.state.changes import Change, Event
from berth.state.cluster import Cluster
from berth.state.table import Ints, Mask

T = TypeVar("T")
Timer = Callable[[str], AbstractContextManager[object]]
"""Given a plugin's name, a context that raises `Overrun` inside a call that takes too long."""


class PluginError(BerthError):
    """Fails the one pod that was being decided."""


class Overrun(BaseException):
    """Not an Exception, so that a plugin's own `except Exception` does not swallow it."""


class Guarded(Plugin):
    def __init__(self, inner: Plugin, timer: Timer = nullcontext) -> None:
        if not isinstance(inner.wakes_on, Change):
            raise TypeError("wakes_on must be a Change")
        if not isinstance(inner.weight, int) or not 0 <= inner.weight < 2**31:
            raise TypeError("weight must be a whole number, 0 or more")
        self.inner, self._timer = inner, timer
        self.weight, self.wakes_on = inner.weight, inner.wakes_on

    @property
    def name(self) -> str:
        return type(self.inner).__name__

    def precheck(self, pod: Pod, cluster: Cluster) -> str | Rejection | None:
        def call() -> str | Rejection | None:
            outcome = self.inner.precheck(pod, cluster)
            if outcome is None or isinstance(outcome, str):
                return outcome and self._signed(outcome)
            return self._checked(outcome, cluster)

        return self._call("precheck", call) or None

    def filter(self, pod: Pod, cluster: Cluster) -> Iterable[Rejection]:
        def call() -> list[Rejection]:
            found: Any = self.inner.filter(pod, cluster)
            if isinstance(found, np.ndarray | str | bool):
                raise TypeError(f"filter must yield Rejections, not return {type(found).__name__}")
            return [
                self._checked(r, cluster) for r in ([found] if isinstance(found, Rejection) else found or ())
            ]

        return self._call("filter", call)

    def score(self, pod: Pod, cluster: Cluster, feasible: Mask) -> Ints | int | None:
        def call() -> Ints | None:
            given = self.inner.score(pod, cluster, feasible.copy())
            if given is None:
                return None
            scores = np.asarray(given)
            if scores.dtype.kind not in "iuf" or scores.shape not in ((), feasible.shape):
                raise TypeError(f"a score must be a number, or an array of {len(feasible)} numbers")
            scores = np.where(feasible, scores, 0)
            if not ((scores >= 0) & (scores <= MAX_SCORE)).all():
                raise ValueError(f"scores must be from 0 to {MAX_SCORE}")
            return scores.astype(np.int64)

        return self._call("score", call)

    def helped_by(self, event: Event, pod: Pod, cluster: Cluster) -> bool:
        try:
            return self._call("helped_by", lambda: bool(self.inner.helped_by(event, pod, cluster)))
        except PluginError:
            return True

    def _call(self, hook: str, call: Callable[[], T]) -> T:
        try:
            with self._timer(self.name):
                return call()
        except Overrun as overrun:
            raise PluginError(f"plugin {self.name} {overrun} in {hook}") from None
        except BaseException as error:
            raise PluginError(f"plugin {self.name} failed in {hook}: {error!r:.300}") from error

    def _checked(self, rejection: object, cluster: Cluster) -> Rejection:
        if not isinstance(rejection, Rejection) or not isinstance(rejection.reason, str):
            raise TypeError(f"expected a Rejection with a reason, not {rejection!r:.60}")
        nodes, helps = np.asarray(rejection.nodes), np.asarray(rejection.preemption_helps)
        shape = (len(cluster.nodes),)
        if nodes.shape != shape or (shape[0] and nodes.dtype != np.bool_):
            raise TypeError(f"a Rejection's nodes must be an array of {shape[0]} booleans")
        if helps.dtype != np.bool_ or helps.shape not in ((), shape):
            raise TypeError(f"preemption_helps must be a boolean, or an array of {shape[0]}")
        return Rejection(nodes.astype(np.bool_), self._signed(rejection.reason), helps, rejection.is_error)

    def _signed(self, reason: str) -> str:
        """An autoscaler cannot see what a plugin wants, so the pod's owner must be told who is asking."""
        return reason[:200] + signature(self)


def signature(plugin: Plugin) -> str:
    return f" (plugin {plugin.name})"
