"""Which waiting pods ask autoscalers for nodes, by being `Unschedulable`.

Under a limit, only as many do as the limit would let in, from the front of the line. The others are told
`OverQuota`, and change places with them as the Queue's use and its line change.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from berth.engine.core.timers import Timers
from berth.engine.pending.waiting import Waiting
from berth.engine.reasons import OVER_QUOTA, UNSCHEDULABLE, BeyondLimit, WaitReason
from berth.engine.sharing.limits import is_limited
from berth.engine.sharing.shares import ask_of
from berth.model.gangs.gang import Gang
from berth.model.pods.pod import Pod
from berth.model.record import Record
from berth.plugins import Cluster
from berth.state.accounts import add_to

_FEW_PODS, _SECONDS_PER_POD = 100, 0.001
"""With more pods in a line than a few, two reviews of it are this far apart."""


@dataclass(slots=True)
class _Allowance:
    """What a Queue's limit has left for the pods that lack room, as it is handed out from the front."""

    left: dict[str, int]
    for_gangs: dict[Gang, dict[str, int] | None] = field(default_factory=dict)
    """What was set aside for the rest of each gang's quorum. None if its quorum is beyond the limit."""
    claims: set[str] = field(default_factory=set)


@dataclass(slots=True)
class _Line:
    allowance: _Allowance
    pods: dict[Waiting, tuple[WaitReason, bool]] = field(default_factory=dict)
    """Why each lacks room, and whether it was last told so."""


class Autoscaling:
    def __init__(self, cluster: Cluster, timers: Timers, tell: Callable[[Waiting, WaitReason], None]) -> None:
        self._cluster, self._quotas, self._timers, self._tell = cluster, cluster.quotas, timers, tell
        self._lines: dict[str, _Line] = {}
        self._queue_of: dict[Waiting, str] = {}

    def worded(self, waiting: Waiting, why: WaitReason, is_nominated: bool) -> WaitReason:
        """What the pod is really to be told. A nominee asks for no node."""
        queue = self._quotas.queue_of(waiting.pod)
        if why.code != UNSCHEDULABLE or is_nominated or not is_limited(queue, self._cluster):
            self.forget(waiting)
            return why
        if self._queue_of.get(waiting) != queue.name:
            self.forget(waiting)
            line = self._lines.get(queue.name) or self._lines.setdefault(
                queue.name, _Line(self._unused(queue.name))
            )
            self._queue_of[waiting] = queue.name
            line.pods[waiting] = why, self._take(waiting.pod, line.allowance)
        line = self._lines[queue.name]
        line.pods[waiting] = why, (asks := line.pods[waiting][1])
        self._review_soon(queue.name)
        return why if asks else _beyond_the_limit(why, queue.name)

    def has_room_for(self, pod: Pod) -> bool:
        """Whether this pod too could ask for a node, as of the last review."""
        line = self._lines.get(self._quotas.queue_of(pod).name)
        return line is None or _fits(dict(ask_of(pod, self._cluster).amounts), line.allowance.left)

    def forget(self, waiting: Waiting) -> None:
        if (name := self._queue_of.pop(waiting, None)) is not None:
            del self._lines[name].pods[waiting]
            self._review_soon(name)

    def changed(self, old: Record | None, new: Record | None) -> None:
        if self._lines and isinstance(pod := new or old, Pod):
            for name in self._quotas.tree.family(self._quotas.queue_of(pod).name):
                if name in self._lines:
                    self._review_soon(name)

    def _review_soon(self, name: str) -> None:
        pause = max(0, len(self._lines[name].pods) - _FEW_PODS) * _SECONDS_PER_POD
        self._timers.no_later((self, name), self._timers.now + pause, partial(self._review, name))

    def _review(self, name: str) -> None:
        line = self._lines[name]
        for waiting in [each for each in line.pods if each.has_node]:
            del line.pods[waiting], self._queue_of[waiting]
        if not line.pods:
            del self._lines[name]
        line.allowance = self._unused(name)
        for waiting in sorted(line.pods, key=lambda each: each.rank):
            why, asked = line.pods[waiting]
            if (asks := self._take(waiting.pod, line.allowance)) != asked:
                line.pods[waiting] = why, asks
                self._tell(waiting, why if asks else _beyond_the_limit(why, name))

    def _unused(self, name: str) -> _Allowance:
        left: dict[str, int] = {}
        for queue in self._quotas.tree.path(name):
            account = self._quotas.account(queue.name)
            for each, most in queue.limit.items():
                unused = most - account.expected(each) - account.unspent.get(each, 0)
                left[each] = min(unused, left.get(each, unused))
        return _Allowance(left)

    def _take(self, pod: Pod, allowance: _Allowance) -> bool:
        """A gang's first member takes what its whole quorum needs, and the others draw on that."""
        charge, account = self._quotas.charge(pod), self._quotas.account(self._quotas.queue_of(pod).name)
        wanted = dict(charge.own)
        if (gang := pod.gang) is not None and gang in self._quotas.gang_needs:
            if gang not in allowance.for_gangs:
                quorum = dict(ask_of(pod, self._cluster).amounts)
                allowance.for_gangs[gang] = quorum if _spend(quorum, allowance.left) else None
                allowance.claims.update(claim for claim, _ in charge.shared if allowance.for_gangs[gang])
            if (set_aside := allowance.for_gangs[gang]) is None:
                return False
            if _spend(wanted, set_aside):
                return True
        for claim, devices in charge.shared:
            if claim not in allowance.claims and not account.pays_for(claim):
                add_to(wanted, devices)
        if fits := _spend(wanted, allowance.left):
            allowance.claims.update(claim for claim, _ in charge.shared)
        return fits


def _fits(wanted: dict[str, int], left: dict[str, int]) -> bool:
    return all(n <= left[name] for name, n in wanted.items() if n and name in left)


def _spend(wanted: dict[str, int], left: dict[str, int]) -> bool:
    if not _fits(wanted, left):
        return False
    for name in left:
        left[name] -= wanted.get(name, 0)
    return True


def _beyond_the_limit(why: WaitReason, queue: str) -> WaitReason:
    return replace(why, code=OVER_QUOTA, facts=(*why.facts, BeyondLimit(queue)))
