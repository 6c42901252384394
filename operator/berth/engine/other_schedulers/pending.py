"""The other schedulers' pending pods, and how far each scheduler has got with them."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from heapq import heappop, heappush
from itertools import count

from berth.engine.mechanisms import Core
from berth.engine.pending.waiting import asks_the_same
from berth.engine.reasons import SCHEDULER_ERROR, UNSCHEDULABLE
from berth.model.pods.pod import Pod
from berth.model.pods.spec import Spec
from berth.model.workloads.successor import controller_of
from berth.plugins import Mask, Plugin
from berth.state.index import Index
from berth.state.reservations import Purpose

PATIENCE = 20.0
"""How long a scheduler may take to act on a pod: twice kube-scheduler's longest backoff."""
ABSENT_AFTER = 2.0
"""A scheduler that was never seen to act, and has had work for this long, is taken not to be running."""
_OUT_OF_ORDER = 2.0
"""A pod's Binding may land after that of one that came up to this much later."""
_SHORTEST_LINGER, _LINGER = 0.01, 0.5
"""A pod still counts for a while after its scheduler dealt with it: in a burst, more are on their way."""
_BURST = 4
"""With so many pods before one scheduler at once, they linger the longest."""
_NOMINATION_SECONDS = 60.0
_PRE_BIND_SECONDS = 600.0
"""How long kube-scheduler lets a nominee wait for its volumes or devices. Its gang gets less."""


@dataclass(slots=True)
class Entry:
    """A pending pod, since it became fresh or was first rejected."""

    pod: Pod
    since: float
    order: int
    """Its place among the pod changes that Berth has seen."""
    rejections: list[tuple[Plugin, Mask]] = field(default_factory=list)
    """What kube-scheduler's filters still hold against it, as far as `TheirFilters` knows."""
    judged_at: int = -1
    checked_at: int = 0
    """The numbers of the changes at which its rejections were found, and were last checked."""
    refused_in: int = -1
    """The era in which it was found to fit nowhere whatever other pods do, as when its claim is missing."""


@dataclass(slots=True)
class Opening:
    """A node on which a rejected pod has been seen to fit, at every look since `since`."""

    node: str
    since: float
    seen_at: float


@dataclass(slots=True)
class Shape:
    """The pods of one scheduler that have the same spec, oldest first."""

    spec: Spec
    fresh: dict[str, Entry] = field(default_factory=dict)
    """Those that their scheduler has yet to bind or reject."""
    rejected: dict[str, Entry] = field(default_factory=dict)
    lingering: deque[Pod] = field(default_factory=deque)
    """Those that it has just dealt with, which stand for more that may be on their way."""
    opening: Opening | None = None
    is_stuck: bool = False
    """True if its scheduler left it pending where it fits, so it must wait for something else."""


@dataclass(slots=True, eq=False)
class OtherScheduler:
    """What Berth knows of one scheduler, while that has pods."""

    name: str
    idle_since: float
    shapes: dict[Spec, Shape] = field(default_factory=dict)
    fresh: int = 0
    backlog: int = 0
    """The most fresh pods that it has had at once since it had none."""
    reached: float = float("-inf")
    """When the newest fresh pod that it has dealt with arrived."""
    _dealt_with: deque[tuple[float, float]] = field(default_factory=deque)
    """When it dealt with a pod, and since when that had waited. Only the longest waits are kept."""

    def deal_with(self, entry: Entry, now: float) -> None:
        while self._dealt_with and self._dealt_with[-1][1] >= entry.since:
            self._dealt_with.pop()
        self._dealt_with.append((now, entry.since))
        self._forget_before(now - PATIENCE)

    def may_still_act(self, moment: float, now: float) -> bool:
        """Whether it may yet act on what it saw at that moment, as when it works through a backlog."""
        self._forget_before(now - PATIENCE)
        return now < moment + PATIENCE or bool(self._dealt_with and self._dealt_with[0][1] <= moment)

    def linger(self, pod: Pod, now: float) -> float:
        """How long a fresh pod still counts: as long as it waited, which is how far the two views lag."""
        if self.backlog >= _BURST or not pod.claims_nothing:
            return _LINGER
        return min(max(now - self.idle_since, _SHORTEST_LINGER), _LINGER)

    def _forget_before(self, moment: float) -> None:
        while self._dealt_with and self._dealt_with[0][0] <= moment:
            self._dealt_with.popleft()


class OtherSchedulers:
    """Every pending pod that is not Berth's, by scheduler and by shape."""

    def __init__(self, core: Core) -> None:
        self._core, self._timers = core, core.timers
        self.pending: dict[str, Pod] = {}
        """All of them. A policy may make one Berth's at any time."""
        self.by_name: dict[str, OtherScheduler] = {}
        self.order = count(1)
        self.on_new_shape: Callable[[], None] = lambda: None
        self.on_changed: Callable[[], None] = lambda: None
        """Called when a pod asks for something else, or a placeholder goes. Either may make a pod fit."""
        self.on_bound: Callable[[Pod], None] = lambda pod: None
        self._seen_acting: set[str] = set()
        self._lingering: list[tuple[float, int, Pod]] = []
        """A heap."""
        self._claiming: dict[str, Pod] = {}
        """The pending pods that may want devices."""
        self._pending_of: Index[str, str] = Index()
        """Their UIDs, by that of their controller."""
        self.nominated_at = float("-inf")
        """When one of them was last nominated to a node."""

    def put(self, pod: Pod) -> None:
        old, self.pending[pod.uid] = self.pending.get(pod.uid), pod
        if old and old.owner:
            self._pending_of.discard(old.owner.uid, pod.uid)
        if pod.owner:
            self._pending_of.add(pod.owner.uid, pod.uid)
        if not pod.claims_nothing:
            self._claiming[pod.uid] = pod
        self._core.ledger.nominate(pod, pod.nominated_node)
        if pod.nominated_node:
            self._lapse_later(pod)
            if old is None or old.nominated_node != pod.nominated_node:
                self.nominated_at = self._timers.now
                self._wake_nominees(pod.nominated_node)
        entry = self._entry_of(old) if old else None
        if entry and entry.pod.spec == pod.spec and _state(entry.pod) == _state(pod):
            if not asks_the_same(entry.pod, pod):
                self.on_changed()
            entry.pod = pod
            return
        # The new entry comes first, so that a scheduler with one pod is not forgotten in between.
        self._enter(pod)
        if entry:
            self._leave(entry, dealt_with=_is_fresh(entry.pod) and not _is_fresh(pod))

    def remove(self, uid: str, bound: Pod | None = None) -> None:
        """Forgets a pod that is no longer pending. If it was bound, `bound` is the pod on its node."""
        if not self.pending or (pod := self.pending.pop(uid, None)) is None:
            return
        self._claiming.pop(uid, None)
        if pod.owner:
            self._pending_of.discard(pod.owner.uid, uid)
        if bound and pod.nominated_node:
            self._wake_nominees(bound.node_name)
        if entry := self._entry_of(pod):
            if bound:
                shape = self.by_name[pod.spec.scheduler_name].shapes[pod.spec]
                shape.is_stuck, shape.opening = False, None
                self.on_bound(bound)
            self._leave(entry, dealt_with=bound is not None)

    def running(self) -> list[OtherScheduler]:
        """The schedulers that have pods, except for any that seems to be absent."""
        self._expire()
        now = self._timers.now
        return [
            each
            for each in self.by_name.values()
            if each.name in self._seen_acting or not each.fresh or now - each.idle_since < ABSENT_AFTER
        ]

    def undecided(self, scheduler: OtherScheduler, shape: Shape) -> Iterator[Entry]:
        """The fresh pods whose Bindings may be on their way, oldest first."""
        now = self._timers.now
        if not shape.fresh or not scheduler.may_still_act(next(reversed(shape.fresh.values())).since, now):
            return
        for entry in shape.fresh.values():
            # Only a pod with claims can take much longer to bind than those that came after it.
            passed_over = (
                entry.pod.claims_nothing
                and scheduler.reached > entry.since + _OUT_OF_ORDER
                and now >= entry.since + self._core.settings.contention_wait
            )
            if not passed_over and scheduler.may_still_act(entry.since, now):
                yield entry

    def choosing_devices(self, or_rejected: bool = False) -> Iterator[Pod]:
        """The pods whose devices, if they want any, may be chosen already without Berth seeing it."""
        running = {each.name for each in self.running()}
        for pod in self._claiming.values():
            if or_rejected or pod.nominated_node or (_is_fresh(pod) and pod.spec.scheduler_name in running):
                yield pod
        lingering = (pod for *_, pod in self._lingering if not pod.claims_nothing)
        yield from (pod for pod in lingering if pod.uid not in self._claiming)

    def yet_to_be_made(self, pods: Iterable[Pod]) -> int:
        """How many more the controllers of these pods are about to make. They make them in batches."""
        cluster, owned = self._core.cluster, {pod.owner.uid: pod for pod in pods if pod.owner}
        controllers = filter(None, (controller_of(pod, cluster.objects.get) for pod in owned.values()))
        return sum(
            max(0, cluster.workloads.unplaced(each) - len(self._pending_of.under(each.uid)))
            for each in controllers
            if each.makes_pods_at_once
        )

    def _wake_nominees(self, node: str) -> None:
        """Wakes Berth's nominees on the node, since another scheduler's may count on the same victims."""
        table = self._core.cluster.reservations
        for holder in table.kept_on(node):
            if holder.gang is None and table.node_of(holder.uid, Purpose.NOMINATION):
                self._core.queue.wake(holder.uid)

    def _entry_of(self, pod: Pod) -> Entry | None:
        scheduler = self.by_name.get(pod.spec.scheduler_name)
        shape = scheduler.shapes.get(pod.spec) if scheduler else None
        return shape.fresh.get(pod.uid) or shape.rejected.get(pod.uid) if shape else None

    def _enter(self, pod: Pod) -> None:
        if not any(_state(pod)):
            return
        now, name = self._timers.now, pod.spec.scheduler_name
        scheduler = self.by_name.setdefault(name, OtherScheduler(name, now))
        if pod.spec not in scheduler.shapes:
            scheduler.shapes[pod.spec] = Shape(pod.spec)
            self.on_new_shape()
        shape, entry = scheduler.shapes[pod.spec], Entry(pod, now, next(self.order))
        if _is_fresh(pod):
            if not scheduler.fresh:
                scheduler.idle_since, scheduler.backlog = now, 0
            scheduler.fresh += 1
            scheduler.backlog = max(scheduler.backlog, scheduler.fresh)
            shape.fresh[pod.uid] = entry
        else:
            self._seen_acting.add(name)
            shape.rejected[pod.uid] = entry

    def _leave(self, entry: Entry, dealt_with: bool) -> None:
        now, pod = self._timers.now, entry.pod
        scheduler = self.by_name[pod.spec.scheduler_name]
        shape = scheduler.shapes[pod.spec]
        if dealt_with:
            self._seen_acting.add(scheduler.name)
            scheduler.deal_with(entry, now)
        if _is_fresh(pod):
            del shape.fresh[pod.uid]
            scheduler.fresh -= 1
            if dealt_with:
                shape.lingering.append(pod)
                # A pod that has just been bound is not counted on its node yet.
                seconds = _LINGER if self.yet_to_be_made([pod]) > 1 else scheduler.linger(pod, now)
                heappush(self._lingering, (now + seconds, next(self.order), pod))
                scheduler.idle_since, scheduler.reached = now, max(scheduler.reached, entry.since)
        else:
            del shape.rejected[pod.uid]
        self._drop_if_empty(scheduler, shape)
        self._expire()

    def _expire(self) -> None:
        while self._lingering and self._lingering[0][0] <= self._timers.now:
            spec = heappop(self._lingering)[-1].spec
            scheduler = self.by_name[spec.scheduler_name]
            scheduler.shapes[spec].lingering.popleft()
            self._drop_if_empty(scheduler, scheduler.shapes[spec])
        if self._lingering:
            self._timers.no_later(self, self._lingering[0][0] + _LINGER, self._expire)

    def _drop_if_empty(self, scheduler: OtherScheduler, shape: Shape) -> None:
        if not (shape.fresh or shape.rejected or shape.lingering):
            del scheduler.shapes[shape.spec]
            if not scheduler.shapes:
                del self.by_name[scheduler.name]

    def _lapse_later(self, pod: Pod) -> None:
        may_wait = bool(pod.volumes.claims or pod.device_claims or pod.gang)
        due = self._timers.now + _NOMINATION_SECONDS + _PRE_BIND_SECONDS * may_wait
        self._core.ledger.expire_at(pod.uid, due, partial(self._lapse, pod))

    def _lapse(self, pod: Pod) -> None:
        """Releases the room of another scheduler's nominee, unless a pod on its node is still stopping.

        If the room has stood free for this long, that scheduler must be gone.
        """
        if any(other.terminating for other in self._core.cluster.pods.on(pod.nominated_node)):
            self._lapse_later(pod)
        elif pod.uid in self.pending:
            if entry := self._entry_of(self.pending[pod.uid]):
                self._leave(entry, dealt_with=False)
            self._core.ledger.release(pod.uid)


def _state(pod: Pod) -> tuple[bool, bool]:
    """Whether the pod is fresh, and whether it is rejected. With neither, it waits for something but room."""
    condition = pod.scheduled
    rejected = condition is not None and condition.reason in (UNSCHEDULABLE, SCHEDULER_ERROR)
    return _is_fresh(pod), rejected or bool(pod.nominated_node)


def _is_fresh(pod: Pod) -> bool:
    """Whether the pod's scheduler has yet to choose a node for it, or to find that it does not fit."""
    condition = pod.scheduled
    return not pod.nominated_node and (condition is None or condition.reason == "SchedulingGated")
