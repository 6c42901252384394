"""Stands between the engine and a plugin that Berth did not write, so that its faults stay its own."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import msgspec
import numpy as np

from berth.model.api.kind import Unavailable
from berth.model.api.kinds import kind_of
from berth.model.errors import BerthError
from berth.model.nodes.node import Node
from berth.model.pods.pod import Pod
from berth.model.record import Writable
from berth.plugins.api import MAX_SCORE, Patch, Plugin, Rejection
from berth.plugins.custom.reads import kinds_read_by
from berth.plugins.custom.rules import RulePlugin
from berth.state.changes import Change, Event
from berth.state.cluster import Cluster
from berth.state.table import Ints, Mask

T = TypeVar("T")
Timer = Callable[[str], AbstractContextManager[object]]
"""Given a plugin's name, a context that raises `Overrun` inside a call that takes too long."""


class PluginError(BerthError):
    """A plugin's fault. It fails only the pod that was being decided."""


class Overrun(BaseException):
    """Raised inside a plugin that has run out of time.

    It is not an Exception, so that a plugin's own `except Exception` does not swallow it.
    """


class Guarded(Plugin):
    """Wraps a third party's plugin: it times each call, checks each answer and catches each error."""

    def __init__(self, inner: Plugin, timer: Timer = nullcontext) -> None:
        if not isinstance(inner.wakes_on, Change):
            raise TypeError("wakes_on must be a Change")
        if not isinstance(inner.weight, int) or not 0 <= inner.weight < 2**31:
            raise TypeError("weight must be a whole number, 0 or more")
        self.inner, self._timer = inner, timer
        self.kinds = kinds_read_by([inner])
        self.weight = inner.weight
        self.wakes_on = inner.wakes_on | (Change.CUSTOM_OBJECTS if self.kinds else Change.NONE)

    @property
    def name(self) -> str:
        return type(self.inner).__name__

    def signature(self, pod: Pod, cluster: Cluster) -> Hashable:
        def call() -> Hashable:
            hash(signature := self.inner.signature(pod, cluster.view))
            return signature

        return self._call("signature", call)

    def admit(self, pod: Pod, cluster: Cluster) -> str | None:
        why = self._blind(cluster) or self._call("admit", lambda: _text(self.inner.admit(pod, cluster.view)))
        return self._signed(why) if why else None

    def precheck(self, pod: Pod, cluster: Cluster) -> str | Rejection | None:
        def call() -> str | Rejection | None:
            outcome = self._blind(cluster) or self.inner.precheck(pod, cluster.view)
            if outcome is None or isinstance(outcome, str):
                return outcome and self._signed(outcome)
            return self._checked(outcome, cluster)

        return self._call("precheck", call) or None

    def filter(self, pod: Pod, cluster: Cluster) -> Iterable[Rejection]:
        def call() -> list[Rejection]:
            if why := self._blind(cluster):
                return [Rejection(np.ones(len(cluster.nodes), np.bool_), self._signed(why))]
            found: Any = self.inner.filter(pod, cluster.view)
            if isinstance(found, np.ndarray | str | bool):
                raise TypeError(f"filter must yield Rejections, not return {type(found).__name__}")
            if isinstance(found, Rejection):
                found = [found]
            return [self._checked(rejection, cluster) for rejection in found or ()]

        return self._call("filter", call)

    def score(self, pod: Pod, cluster: Cluster, feasible: Mask) -> Ints | int | None:
        def call() -> Ints | None:
            given = self.inner.score(pod, cluster.view, feasible.copy())
            if given is None:
                return None
            scores = np.asarray(given)
            if scores.dtype.kind not in "iuf" or scores.shape not in ((), feasible.shape):
                raise TypeError(f"a score must be a number, or an array of {len(feasible)} numbers")
            scores = np.where(feasible, scores, 0)
            if not ((scores >= 0) & (scores <= MAX_SCORE)).all():
                raise ValueError(f"scores must be from 0 to {MAX_SCORE}")
            return scores.astype(np.int64)

        return None if self._blind(cluster) else self._call("score", call)

    def reserve(self, pod: Pod, node: Node, cluster: Cluster) -> list[Writable]:
        def call() -> list[Writable]:
            reserved = _all(Writable, self.inner.reserve(pod, node, cluster.view))
            for each in reserved:
                present = cluster.objects.get(type(each), each.name, each.namespace)
                if present is None or present.uid != each.uid:
                    raise LookupError(f"the cluster has no such object as {each.name!r:.60}")
            return reserved

        return self._call("reserve", call)

    def pre_bind(self, pod: Pod, node: Node, reserved: Sequence[Any], cluster: Cluster) -> list[Patch]:
        def call() -> list[Patch]:
            patches = _all(Patch, self.inner.pre_bind(pod, node, reserved, cluster.view))
            for target in _all(Writable, (patch.target for patch in patches)):
                kind_of(target)
            # A copy, which also shows now whether it can be sent.
            bodies = msgspec.json.decode(
                msgspec.json.encode([p.body for p in patches]), type=list[dict[str, Any]]
            )
            if not all(isinstance(body.get("metadata", {}), dict) for body in bodies):
                raise TypeError("a patch's metadata must be a mapping")
            return [
                Patch(p.target, body, str(p.subresource)) for p, body in zip(patches, bodies, strict=True)
            ]

        return self._call("pre_bind", call)

    def may_bind(self, pod: Pod, node: Node, reserved: Sequence[Any], cluster: Cluster) -> bool | str:
        def call() -> bool | str:
            answer = self.inner.may_bind(pod, node, reserved, cluster.view)
            if not isinstance(answer, bool | str):
                raise TypeError(f"expected True, False or a reason, not {answer!r:.60}")
            return answer if isinstance(answer, bool) else answer[:200]

        return False if self._blind(cluster) else self._call("may_bind", call)

    def remedy(self, pod: Pod, node: Node, rejection: Rejection, cluster: Cluster) -> str | None:
        if self._blind(cluster):
            return None
        own = Rejection(rejection.nodes.copy(), rejection.reason.removesuffix(byline(self)))
        text = self._call("remedy", lambda: _text(self.inner.remedy(pod, node, own, cluster.view)))
        return text and text[:200]

    def helped_by(self, event: Event, pod: Pod, cluster: Cluster) -> bool:
        if event.change is Change.CUSTOM_OBJECTS:
            record = event.new or event.old
            changed = record.kind.record if isinstance(record, Unavailable) else type(record)
            return any(kind.record is changed for kind in self.kinds)
        try:
            return self._call("helped_by", lambda: bool(self.inner.helped_by(event, pod, cluster.view)))
        except PluginError:
            return True

    def _blind(self, cluster: Cluster) -> str | None:
        """Why a kind that it reads cannot be trusted. Not every what-if asks `admit` first."""
        for kind in self.kinds:
            if why := cluster.objects.unavailable(kind.record):
                return why
        return None

    def _call(self, hook: str, call: Callable[[], T]) -> T:
        try:
            with self._timer(self.name):
                return call()
        except Overrun as overrun:
            raise PluginError(f"plugin {self.name} {overrun} in {hook}") from None
        except KeyboardInterrupt:
            raise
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
        """The reason, followed by the plugin's name.

        An autoscaler cannot see what a plugin wants, so the pod's owner must be told who is asking.
        """
        return reason[:200] + byline(self)


def title(plugin: Plugin) -> str:
    return plugin.title if isinstance(plugin, RulePlugin) else f"plugin {plugin.name}"


def byline(plugin: Plugin) -> str:
    return f" ({title(plugin)})"


def _text(answer: object) -> str | None:
    if answer is not None and not isinstance(answer, str):
        raise TypeError(f"expected text or None, not {answer!r:.60}")
    return answer


def _all(kind: type[T], given: Iterable[object] | None) -> list[T]:
    checked = []
    for each in given or ():
        if not isinstance(each, kind):
            raise TypeError(f"expected a {kind.__name__}, not {each!r:.60}")
        checked.append(each)
    return checked
