"""Other schedulers' pending pods, and the room that they may be about to take.

Two schedulers can give the same room to two pods, since each learns of the other's choice a moment late.
So Berth gives way: while a live scheduler has fresh pods that could use up what a placement would leave on
its node, that placement is held back, for a bounded time.
"""

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from berth.engine.heap import Heap
from berth.model.node import Node
from berth.model.pod import Pod
from berth.model.quantity import PODS
from berth.model.spec import Spec
from berth.model.taint import CORDON, untolerated
from berth.plugins import Cluster
from berth.plugins.taint_toleration import HARD

_ABSENT_AFTER = 2.0
"""A scheduler that has had work for this long, and has done none, is taken not to be running."""
_LINGER = 0.5
"""A pod still counts this long after its scheduler dealt with it: in a burst, more are on their way."""
_NOMINATION_SECONDS = 60.0


@dataclass(slots=True)
class _Rival:
    idle_since: float
    untouched: int = 0
    shapes: Counter[Spec] = field(default_factory=Counter)
    """Its fresh pods, and those that linger."""


class Rivals:
    def __init__(self) -> None:
        self.pending: dict[str, Pod] = {}
        """All of them, fresh or not. A policy may make one Berth's at any time."""
        self.nominees: Heap[float] = Heap()
        self._rivals: dict[str, _Rival] = {}
        self._lingering: deque[tuple[float, Spec]] = deque()

    def put(self, pod: Pod, now: float) -> None:
        old = self.pending.get(pod.uid)
        self.pending[pod.uid] = pod
        if pod.nominated_node:
            self.nominees.push(pod.uid, now + _NOMINATION_SECONDS)
        if _is_fresh(pod):
            rival = self._rivals.setdefault(pod.spec.scheduler_name, _Rival(now))
            if not rival.untouched:
                rival.idle_since = now
            rival.untouched += 1
            rival.shapes[pod.spec] += 1
        self._leave(old, handled=not _is_fresh(pod), now=now)

    def remove(self, uid: str, bound: bool, now: float) -> None:
        if self.pending:
            self.nominees.discard(uid)
            self._leave(self.pending.pop(uid, None), bound, now)

    def contest(self, pod: Pod, node: Node, cluster: Cluster, now: float) -> bool:
        """Whether the pod and all the rivals' pods that could go to the node would not fit there together."""
        self._expire(now)
        live = [r for r in self._rivals.values() if not r.untouched or now - r.idle_since < _ABSENT_AFTER]
        if not live:
            return False
        row = cluster.nodes.row(node.name)
        wanted = {PODS: 1, **{name: amount for name, amount in pod.requests.items() if amount}}
        free = {
            name: node.allocatable.get(name, 0) - int(cluster.pods.requested(name)[row]) for name in wanted
        }
        for spec, count in (shape for rival in live for shape in rival.shapes.items()):
            if _could_go_to(spec, node, free):
                for name in wanted:
                    wanted[name] += count * (1 if name == PODS else spec.requests.get(name, 0))
                    if wanted[name] > free[name]:
                        return True
        return False

    def abandoned(self, cluster: Cluster, now: float) -> Iterator[str]:
        """The UIDs of nominees whose room has stood free for so long that their scheduler must be gone."""
        while (due := self.nominees.peek()) is not None and due <= now:
            uid = self.nominees.pop()
            if any(pod.terminating for pod in cluster.pods.on(cluster.nominations.node_of(uid))):
                self.nominees.push(uid, now + _NOMINATION_SECONDS)
            else:
                yield uid

    def _leave(self, pod: Pod | None, handled: bool, now: float) -> None:
        if pod is not None and _is_fresh(pod):
            rival = self._rivals[pod.spec.scheduler_name]
            rival.untouched -= 1
            if handled:
                rival.idle_since = now
                self._lingering.append((now + _LINGER, pod.spec))
            else:
                self._drop(pod.spec)
        self._expire(now)

    def _expire(self, now: float) -> None:
        while self._lingering and self._lingering[0][0] <= now:
            self._drop(self._lingering.popleft()[1])

    def _drop(self, spec: Spec) -> None:
        shapes = self._rivals[spec.scheduler_name].shapes
        shapes[spec] -= 1
        if not shapes[spec]:
            del shapes[spec]
            if not shapes:
                del self._rivals[spec.scheduler_name]


def _is_fresh(pod: Pod) -> bool:
    """Its scheduler has yet to find that it does not fit."""
    condition = pod.scheduled
    return condition is None or condition.reason == "SchedulingGated"


def _could_go_to(spec: Spec, node: Node, free: dict[str, int]) -> bool:
    return (
        all(amount <= free.get(name, node.allocatable.get(name, 0)) for name, amount in spec.requests.items())
        and spec.required_nodes.matches(node.name, node.labels)
        and not untolerated((*node.taints, *(CORDON,) * node.cordoned), spec.tolerations, HARD)
    )
