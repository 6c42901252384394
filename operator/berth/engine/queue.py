"""The pods that wait for a decision.

    add ──► ready ──pop──► being decided ──► placed, and removed
             ▲  ▲             │       │
       delay │  │ delay over  │ error │ rejected
        over │  │ or nothing  ▼       ▼
             │  │ else to do failed  parked
             └──│─────────────┘       │ a change that could help
                └───── backing off ◄──┘

Pods leave by priority, then in order of arrival.

Pods that the filters cannot tell apart park together, and a change wakes only the first of them, as a
scout. If the scout is rejected as before, so would the others be. If it leaves, the next one goes. So a
thousand replicas that fit nowhere cost one decision for each change, not a thousand.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from itertools import count

from berth.engine.heap import Heap
from berth.engine.policy import Policy
from berth.engine.preemption import Progress
from berth.engine.remedies import Remedy
from berth.model.pod import Pod
from berth.plugins import Change, Plugin

_LONGEST_BACKOFF = 10.0


@dataclass(slots=True, weakref_slot=True, eq=False)
class Waiting:
    pod: Pod
    arrival: int
    since: float
    held_since: float | None = None
    """When it first gave way to another scheduler."""
    policy: Policy | None = None
    """The one that chose the pod when it was last tried."""
    search: Progress | None = None
    tried: bool = False
    was_nominated: bool = False
    rejections: int = 0
    errors: int = 0
    """Since the last attempt that ended without one."""
    backoff_ends: float = 0.0
    lot: "Lot | None" = None

    @property
    def rank(self) -> tuple[int, int]:
        return -self.pod.priority, self.arrival


@dataclass(slots=True, eq=False)
class Lot:
    """Parked pods that are alike, and what rejected them."""

    likeness: Hashable
    reasons: frozenset[str]
    blockers: frozenset[Plugin] = frozenset()
    wakes_on: int = 0
    members: dict[str, Waiting] = field(default_factory=dict)
    scout: Waiting | None = None
    remedy: Remedy | None = None
    remedied_at: float = float("-inf")
    stirred: bool = False
    """Whether something that could help happened after the scout's search began."""

    @property
    def first(self) -> Waiting:
        return next(iter(self.members.values()))


class Queue:
    def __init__(self) -> None:
        self._arrivals = count()
        self._waiting: dict[str, Waiting] = {}
        self._ready: Heap[tuple[int, int]] = Heap()
        self._backing_off: Heap[tuple[int, int]] = Heap()
        self._delays: Heap[float] = Heap()
        self._lots: dict[Hashable, Lot] = {}

    def __iter__(self) -> Iterator[Waiting]:
        return iter(self._waiting.values())

    def get(self, uid: str) -> Waiting | None:
        return self._waiting.get(uid)

    @property
    def has_parked(self) -> bool:
        return bool(self._lots)

    @property
    def has_ready(self) -> bool:
        return bool(self._ready)

    def __len__(self) -> int:
        return len(self._waiting)

    def active(self) -> int:
        return len(self._ready)

    def delayed(self) -> int:
        return len(self._delays)

    def parked(self) -> int:
        """How many pods will not be tried again until something changes."""
        return sum(len(lot.members) for lot in self._lots.values() if lot.scout is None)

    def add(self, pod: Pod, now: float) -> None:
        waiting = self._waiting[pod.uid] = Waiting(pod, next(self._arrivals), now)
        self.activate(waiting)

    def remove(self, uid: str) -> None:
        if waiting := self._waiting.pop(uid, None):
            self.hold(waiting)

    def hold(self, waiting: Waiting) -> None:
        """Takes a pod out of every line, to wait for something that the caller keeps track of."""
        waiting.search = None
        self._unqueue(waiting)
        self._leave_lot(waiting)

    def activate(self, waiting: Waiting, first: bool = False) -> None:
        self.hold(waiting)
        self._ready.push(waiting.pod.uid, (-(2**32), waiting.arrival) if first else waiting.rank)

    def is_delayed(self, waiting: Waiting) -> bool:
        return waiting.pod.uid in self._delays

    def pop(self, now: float) -> Waiting | None:
        while (due := self._delays.peek()) is not None and due <= now:
            waiting = self._waiting[self._delays.pop()]
            self._backing_off.discard(waiting.pod.uid)
            self._ready.push(waiting.pod.uid, waiting.rank)
        line = self._ready or self._backing_off
        if not line:
            return None
        waiting = self._waiting[line.pop()]
        self._delays.discard(waiting.pod.uid)
        return waiting

    def next_due(self) -> float | None:
        return self._delays.peek()

    def defer(self, waiting: Waiting, due: float) -> None:
        self.hold(waiting)
        self._delays.push(waiting.pod.uid, due)

    def retry_later(self, waiting: Waiting, now: float) -> None:
        """After an error. The pod waits out its backoff even when there is nothing else to do."""
        waiting.errors += 1
        self.defer(waiting, now + _backoff(waiting.errors))

    def park(
        self,
        waiting: Waiting,
        likeness: Hashable,
        blockers: frozenset[Plugin],
        reasons: frozenset[str],
        now: float,
    ) -> None:
        waiting.errors, waiting.rejections, waiting.held_since = 0, waiting.rejections + 1, None
        waiting.backoff_ends = now + _backoff(waiting.rejections)
        lot = self._lots.get(likeness)
        if lot is not None and lot.reasons != reasons:
            # The others' events no longer say why they wait.
            self._disband(lot, sparing=waiting)
            lot = None
        if lot is None or waiting.lot is not lot:
            self._leave_lot(waiting)
            lot = waiting.lot = self._lots.setdefault(likeness, Lot(likeness, reasons))
            lot.members[waiting.pod.uid] = waiting
        if lot.scout is waiting and waiting.search is None:
            lot.scout = None
            if lot.stirred:
                self._send_scout(lot)
        lot.blockers = blockers
        # With no nodes, nothing rejects a pod, and it still needs one.
        lot.wakes_on = Change.NODE_ADDED.value
        for plugin in blockers:
            lot.wakes_on |= plugin.wakes_on.value

    def wake(self, change: Change, could_help: Callable[[Lot], bool]) -> None:
        bits = change.value
        for lot in self._lots.values():
            if not lot.wakes_on & bits:
                continue
            if lot.scout is None:
                if could_help(lot):
                    self._send_scout(lot)
            elif lot.scout.search is not None:
                lot.stirred = lot.stirred or could_help(lot)

    def was_given_up(self, waiting: Waiting, likeness: Hashable) -> bool:
        """Whether pods like this one found no room to preempt, and nothing has happened since."""
        lot = self._lots.get(likeness)
        return lot is not None and lot.scout is None and waiting.lot is not lot

    def go_on_searching(self, waiting: Waiting) -> None:
        """For a pod that was just parked with its search for victims unfinished."""
        assert waiting.lot is not None
        waiting.lot.scout = waiting.lot.scout or waiting
        self._ready.push(waiting.pod.uid, waiting.rank)

    def revisit(self, waiting: Waiting) -> None:
        """Tries a parked pod again when there is nothing else to do."""
        self._backing_off.push(waiting.pod.uid, waiting.rank)

    def wake_at(self, waiting: Waiting, due: float) -> None:
        """Tries a parked pod again by then, whatever happens."""
        self._delays.push(waiting.pod.uid, due)

    def nudge(self, uid: str) -> None:
        """Wakes one parked pod, whatever rejected it."""
        waiting = self._waiting.get(uid)
        if waiting is not None and waiting.lot is not None:
            self.activate(waiting)

    def _back_off(self, waiting: Waiting) -> None:
        self._backing_off.push(waiting.pod.uid, waiting.rank)
        self._delays.push(waiting.pod.uid, waiting.backoff_ends)

    def _unqueue(self, waiting: Waiting) -> None:
        for heap in (self._ready, self._backing_off, self._delays):
            heap.discard(waiting.pod.uid)

    def _leave_lot(self, waiting: Waiting) -> None:
        lot, waiting.lot = waiting.lot, None
        if lot is None:
            return
        del lot.members[waiting.pod.uid]
        if not lot.members:
            del self._lots[lot.likeness]
        elif lot.scout is waiting:
            self._send_scout(lot)

    def _send_scout(self, lot: Lot) -> None:
        lot.scout, lot.stirred = lot.first, False
        self._back_off(lot.scout)

    def _disband(self, lot: Lot, sparing: Waiting) -> None:
        del self._lots[lot.likeness]
        for member in lot.members.values():
            member.lot = None
            if member is not sparing and member is not lot.scout:
                self._back_off(member)


def _backoff(failures: int) -> float:
    return min(_LONGEST_BACKOFF, 2.0 ** min(failures - 1, 8))
