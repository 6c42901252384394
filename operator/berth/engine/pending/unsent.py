"""Holds Bindings and removals back for a moment, until the jobs of other Queues have had their turns too.

Queues take turns by share, and that is not the order in which their jobs may take each other's room. The
cluster shows what is held back as done, and undoing it costs nothing: a pod that loses its node goes back to
its line, and the victims of a job that loses its room stay.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from berth.engine.core.ledger import Ledger
from berth.engine.core.removals import Removals
from berth.engine.core.timers import Timers
from berth.engine.decisions import Preempt
from berth.engine.pending.pods import PendingPods
from berth.engine.pending.waiting import PodState, Waiting
from berth.model.pods.pod import Pod
from berth.plugins import Change, Cluster, Event
from berth.state.reservations import Purpose

_MOST_BINDINGS, _LONGEST_SECONDS = 128, 0.1
_MOST_REVISIONS = 3
RIVALS_RETRY_SECONDS = 30.0
"""A job leaves a node to a rival for so long. Nothing tells it when that rival stops waiting."""


@dataclass(slots=True)
class HeldPlan:
    places: Mapping[str, str]
    """By UID, the nodes that the job's members are nominated to."""
    removals: Sequence[Preempt]
    """Empty if it counts only on pods that are leaving, or that another held plan removes."""
    on_sent: Callable[[], None]
    queue: str
    is_covered: bool
    """If not, its right to the room depends on what its own Queue uses, and on who else waits."""
    is_stale: bool = False
    """Whether something that it took for granted has been undone."""

    @property
    def victims(self) -> list[Pod]:
        return [pod for removal in self.removals for pod in removal.victims]


class Unsent:
    def __init__(
        self, cluster: Cluster, ledger: Ledger, timers: Timers, removals: Removals, queue: PendingPods
    ) -> None:
        self._cluster, self._ledger, self._timers = cluster, ledger, timers
        self._removals, self._queue = removals, queue
        self.bindings: dict[str, Callable[[], None]] = {}
        """By UID, how to send each. Such a pod can be called off at no cost."""
        self._plans: dict[Hashable, HeldPlan] = {}
        """By the job's key, like the next."""
        self.lost_to_rivals: dict[Hashable, set[str]] = {}
        """The nodes on which another job has lately taken the room that this one was about to make."""
        self._called_off: set[str] = set()
        self._untold: list[Pod] = []
        """Leaving pods that the parked jobs have yet to learn of, since no watch shows what is held."""
        self._revisions = 0

    @property
    def holds_any(self) -> bool:
        return bool(self.bindings or self._plans or self._called_off)

    def holds_binding(self, waiting: Waiting, node: str, send: Callable[[], None]) -> bool:
        """If true, the pod holds its room, and `send` is called later unless it is called off."""
        if not self._should_hold(waiting.pod):
            return False
        self._queue.move(waiting, PodState.RESERVED)
        self._ledger.hold(waiting.pod, node, Purpose.BINDING)
        self.bindings[waiting.pod.uid] = send
        queue = self._cluster.quotas.queue_of(waiting.pod).name
        for plan in self._plans.values():
            plan.is_stale |= not plan.is_covered and plan.queue == queue
        self._send_in_time()
        if len(self.bindings) > _MOST_BINDINGS:
            self.bindings.pop(next(iter(self.bindings)))()
        return True

    def note_rival(self, pod: Pod) -> None:
        """For a pod that has just been found to lack room. The plans so far did not reckon with it."""
        for plan in self._plans.values():
            plan.is_stale |= not plan.is_covered and plan.queue != self._cluster.quotas.queue_of(pod).name

    def call_off(self, uid: str) -> bool:
        """Whether its Binding was held. It gives its room back once its taker has had its turn."""
        if self.bindings.pop(uid, None) is None:
            return False
        self._ledger.set_being_removed(uid, True)
        self._timers.at((self, uid), self._timers.now, partial(self._give_back, uid))
        self._called_off.add(uid)
        self._make_stale()
        return True

    def remove_for(self, key: Hashable, taker: Pod, plan: HeldPlan) -> None:
        """Its removals must have been intended. They are sent now, or once all rivals have been tried."""
        if not self._should_hold(taker):
            self._send(plan)
        elif plan.removals or key not in self._plans:
            self._plans[key] = plan
            there = (pod for node in set(plan.places.values()) for pod in self._cluster.pods.on(node))
            awaited = plan.victims or [pod for pod in there if pod in self._cluster.leaving][:1]
            self._untold += awaited
            self._send_in_time()

    def take_back_unless_kept(self, key: Hashable, places: Mapping[str, str], has_victims: bool) -> bool:
        """For a job's new plan, which took its earlier victims to be leaving. True if they now stay."""
        held = self._plans.get(key)
        if held is None or not held.removals or (held.places == places and not has_victims):
            return False
        self._take_back(key, is_lost=not self._is_unrivalled(held) or held.places != places)
        return True

    def send_next(self) -> None:
        """For when no job is left to try. Bindings go first, so that no pod is deleted for a guess."""
        if self._untold:
            going, self._untold = self._untold, []
            self._tell_those_who_wait(Event(Change.POD_TERMINATING, pod, pod) for pod in going)
            if self._queue.has_work:
                return
        if self.bindings and not self._needs_revising():
            self._send_bindings()
        else:
            self._send_all()

    def _send_all(self) -> None:
        """If plans must first be made again, the rest is held a little longer."""
        self._timers.cancel(self)
        self._untold = []
        lost = [key for key, plan in self._plans.items() if not self._is_unrivalled(plan)]
        if any(self._plans[key].removals for key in lost):
            for key in lost:
                self._take_back(key, is_lost=True)
        stale = [key for key, plan in self._plans.items() if plan.is_stale]
        if self._revisions < _MOST_REVISIONS and any(self._plans[key].removals for key in stale):
            self._revisions += 1
            for key in list(self._plans):
                self._take_back(key, is_lost=False)
            self._send_in_time()
            return
        self._revisions = 0
        self._send_bindings()
        while self._plans:
            self._send(self._plans.pop(next(iter(self._plans))))

    def _needs_revising(self) -> bool:
        plans = (plan for plan in self._plans.values() if plan.removals)
        return any(plan.is_stale or not self._is_unrivalled(plan) for plan in plans)

    def _send_bindings(self) -> None:
        while self.bindings:
            self.bindings.pop(next(iter(self.bindings)))()
        if not self._plans:
            self._revisions = 0
            self._timers.cancel(self)

    def _should_hold(self, pod: Pod) -> bool:
        return self.holds_any or (self._cluster.quotas.active and self._queue.line.has_rival_of(pod))

    def _send_in_time(self) -> None:
        self._timers.no_later(self, self._timers.now + _LONGEST_SECONDS, self._send_all)

    def _send(self, plan: HeldPlan) -> None:
        for removal in plan.removals:
            self._removals.send(removal)
        plan.on_sent()

    def _is_unrivalled(self, plan: HeldPlan) -> bool:
        """Whether the job still has the room. Its members may have been given it meanwhile."""
        return all(self._cluster.reservations.node_of(uid) == node for uid, node in plan.places.items())

    def _take_back(self, key: Hashable, is_lost: bool) -> None:
        plan, table = self._plans.pop(key), self._cluster.reservations
        for removal in plan.removals:
            self._removals.take_back(removal)
        self._tell_those_who_wait(Event(Change.POD_PLACED, None, pod) for pod in plan.victims)
        for uid in plan.places:
            self._queue.wake(uid)
            if table.node_of(uid, Purpose.NOMINATION):
                self._ledger.release(uid)
        if plan.removals:
            self._make_stale()
        if is_lost and plan.removals:
            lost = (node for uid, node in plan.places.items() if table.kept_on(node))
            self.lost_to_rivals.setdefault(key, set()).update(lost)
            due = self._timers.now + RIVALS_RETRY_SECONDS
            self._timers.no_later((HeldPlan, key), due, partial(self.lost_to_rivals.pop, key, None))

    def _make_stale(self) -> None:
        for plan in self._plans.values():
            plan.is_stale = True

    def _tell_those_who_wait(self, events: Iterable[Event]) -> None:
        for event in events if self._queue.groups.by_key else ():
            self._queue.groups.note(event)

    def _give_back(self, uid: str) -> None:
        self._called_off.discard(uid)
        if (waiting := self._queue.get(uid)) is not None:
            self._queue.move(waiting, PodState.READY)
            self._ledger.release(uid)
        self._ledger.set_being_removed(uid, False)
