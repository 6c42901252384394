"""Shows kube-scheduler the room that Berth keeps.

kube-scheduler keeps room only for its own nominees. So for a row of the table of reservations, Berth makes a
placeholder: a gated pod of the default scheduler, with the same requests, that is nominated to the same node.

    asked for ──► seen in the watch ──► its holder is bound, or lets go ──► spare ──► deleted
                        ▲                                                     │
                        └──────────── another row needs the same room ────────┘
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import NamedTuple

from berth.engine.decisions import AddPlaceholder, RemovePlaceholder
from berth.engine.mechanisms import Core
from berth.engine.other_schedulers.expected import ExpectedPods
from berth.engine.other_schedulers.pending import OtherSchedulers
from berth.engine.other_schedulers.rooms import Room, Rooms
from berth.engine.pending.waiting import PodState
from berth.model.nodes.node import Node
from berth.model.pods.placeholder import DEFAULT_SCHEDULER
from berth.model.pods.pod import Pod, written_spec
from berth.state.reservations import PLACED, Purpose, Reservation

_SHOWN = (Purpose.NOMINATION, Purpose.REPLACEMENT, Purpose.MOVE)
_SLOW_PRE_BIND = 1.0
"""A pod that waits this long for its volumes or devices gets a placeholder too."""
_SPARE_SECONDS = 0.25
"""How long one that was not used waits for another row, as when a replacement takes over its room."""
_LOST_AFTER = 60.0
"""A placeholder that the watch has not shown by then was deleted unseen."""
_RETRY_LOST, _RETRY_REFUSED = 1.0, 30.0
_REVIEW_GAP = 0.05


@dataclass(slots=True, eq=False)
class Placeholder:
    """A placeholder pod that Berth has asked for, or has found in the cluster."""

    name: str
    room: Room
    holder: str = ""
    """The UID of the pod that it keeps room for. Empty while it is spare."""
    pod: Pod | None = None
    """None until the watch has shown its nomination."""
    order: int = 0
    seen_at: float = 0.0
    came_late: bool = False
    """True if one of kube-scheduler's rejected pods could have taken the room before the nomination."""
    is_used: bool = False
    """True once its holder has been placed, and so counts on the node itself."""

    def serves(self, room: Room) -> bool:
        return not self.is_used and self.room.includes(room)


class _Insistence(NamedTuple):
    """What `insist` was asked for a pod."""

    made_its_nomination: bool
    outranks_all: bool


class Placeholders:
    """Keeps the placeholders in step with the table of reservations."""

    def __init__(self, core: Core, others: OtherSchedulers, expected: ExpectedPods) -> None:
        self._core, self._cluster, self._timers = core, core.cluster, core.timers
        self._others, self._rooms = others, Rooms(core, others, expected)
        self._random = Random(core.settings.seed)
        self.is_open_to_rejected: Callable[[Node], bool] = lambda node: False
        self.by_name: dict[str, Placeholder] = {}
        self.by_holder: dict[str, Placeholder] = {}
        self._by_node: dict[str, list[Placeholder]] = {}
        self._names: dict[str, str] = {}
        """By UID, for every placeholder in the watch."""
        self._changed: dict[str, None] = {}
        self._needless: set[str] = set()
        """The rows on nodes that kube-scheduler has no use for at present."""
        self._refused: set[str] = set()
        self._insisted: dict[str, _Insistence] = {}
        self.next_in_line: dict[str, str] = {}
        """For a pod with no row, the node whose next free room is to be kept from kube-scheduler."""
        if core.settings.placeholder_namespace:
            core.ledger.on_row = self._row_changed
            others.on_new_shape = self._review_soon

    def on(self, node: str) -> Collection[Placeholder]:
        return self._by_node.get(node, ())

    def may_have_one(self, pod: Pod) -> bool:
        return bool(self._core.settings.placeholder_namespace) and pod.uid not in self._refused

    def insist(self, pod: Pod, node: str, outranks_all: bool) -> None:
        """Keeps free room for the pod until it is bound, at its own priority or at Berth's."""
        before = self._insisted.get(pod.uid)
        made_its_nomination = not self.was_made_room_for(pod, node)
        if self._cluster.reservations.node_of(pod.uid, Purpose.NOMINATION) != node:
            self._core.ledger.nominate(pod, node)
        outranks_all = outranks_all or (before is not None and before.outranks_all)
        self._insisted[pod.uid] = _Insistence(made_its_nomination, outranks_all)
        if self._insisted[pod.uid] != before:
            self.review(pod.uid)

    def was_made_room_for(self, pod: Pod, node: str) -> bool:
        """Whether the pod is nominated to the node, for another reason than `insist`."""
        nominated = self._cluster.reservations.node_of(pod.uid, Purpose.NOMINATION) == node
        return nominated and not (pod.uid in self._insisted and self._insisted[pod.uid].made_its_nomination)

    def review(self, uid: str) -> None:
        self._changed[uid] = None
        self._timers.no_later(self, self._timers.now, self.decide)

    def decide(self) -> None:
        """Asks for the placeholders that are missing. They go ahead of any removal that frees their room."""
        if not self._changed:
            return
        wanted = {uid: self._wanted(uid) for uid in self._changed}
        self._changed.clear()
        for uid, want in wanted.items():
            own = self.by_holder.get(uid)
            if own and not (self._is_being_bound(own) or (want and own.serves(want[1]))):
                self._let_go(own)
        asked = [self._provide(*want) for uid, want in wanted.items() if want and uid not in self.by_holder]
        self._core.outbox[:0] = filter(None, asked)

    def put(self, pod: Pod) -> None:
        """Takes in a placeholder that the watch shows. One that this process did not ask for is spare."""
        is_new, self._names[pod.uid] = pod.uid not in self._names, pod.name
        known = self.by_name.get(pod.name)
        stands = bool(pod.nominated_node) and not pod.terminating
        if known is not None and known.holder:
            if stands and known.pod is None:
                self._seen(known, pod)
            elif not stands and known.pod is not None:
                self._lose(known, _RETRY_LOST)
        elif known is not None or is_new:
            room = Room(pod.nominated_node, dict(pod.requests), written_spec(pod).priority_class_name)
            spare = Placeholder(pod.name, room, pod=pod if stands else None)
            if known is not None:
                spare.order, spare.is_used = known.order, known.is_used
                self._forget(known)
            self._add(spare)
            self._let_go(spare)

    def delete(self, uid: str) -> None:
        if self._names and (known := self.by_name.get(self._names.pop(uid, ""))):
            self._lose(known, _RETRY_LOST, exists=False)

    def refused(self, name: str) -> None:
        """Notes that a creation failed. If the watch shows the pod all the same, it is deleted."""
        if known := self.by_name.get(name):
            self._lose(known, _RETRY_REFUSED, exists=name in self._names.values())

    def _row_changed(self, uid: str, row: Reservation | None) -> None:
        purpose = row.purpose if row else None
        if row is None and uid in self.next_in_line and self._core.queue.get(uid) is None:
            del self.next_in_line[uid]
        if own := self.by_holder.get(uid):
            own.is_used = own.is_used or self._is_being_bound(own)
        if purpose is Purpose.PRE_BIND and own is None:
            self._timers.at((self, uid), self._timers.now + _SLOW_PRE_BIND, partial(self.review, uid))
        elif own or purpose in _SHOWN or uid in self._needless or uid in self._insisted:
            self.review(uid)
        elif self._changed and uid not in self.next_in_line:
            # A standby decides nothing, and must not remember every nominee.
            self._changed.pop(uid, None)

    def _review_soon(self) -> None:
        def review() -> None:
            for uid in self._needless:
                self.review(uid)

        if self._needless:
            self._timers.no_later(self._review_soon, self._timers.now + _REVIEW_GAP, review)

    def _wanted(self, uid: str) -> tuple[Pod, Room] | None:
        table, waiting = self._cluster.reservations, self._core.queue.get(uid)
        self._needless.discard(uid)
        if (row := table.get(uid)) is None:
            self._insisted.pop(uid, None)
        if row is not None and row.purpose in (*_SHOWN, Purpose.PRE_BIND) and uid not in self._others.pending:
            pod = row.pod
        elif row is None and waiting is not None and uid in self.next_in_line:
            pod = waiting.pod.on(self.next_in_line[uid])
        else:
            return None
        node = self._cluster.nodes.get(pod.node_name)
        if node is None or uid in self._refused or pod.spec.scheduler_name == DEFAULT_SCHEDULER:
            return None
        if not (uid in self._insisted or self._rooms.is_shared(node)):
            self._needless.add(uid)
            return None
        outranks_all = uid in self._insisted and self._insisted[uid].outranks_all
        return pod, self._rooms.needed_by(pod, node, outranks_all or table.is_safe_from_priority(uid))

    def _is_being_bound(self, placeholder: Placeholder) -> bool:
        return self._cluster.reservations.node_of(placeholder.holder, *PLACED) == placeholder.room.node

    def _provide(self, pod: Pod, room: Room) -> AddPlaceholder | None:
        for spare in self.on(room.node):
            if not spare.holder and spare.pod is not None and spare.serves(room):
                self._timers.cancel(spare)
                spare.holder, self.by_holder[pod.uid] = pod.uid, spare
                return None
        made = Placeholder(f"placeholder-{self._random.getrandbits(48):012x}", room, pod.uid)
        self._add(made)
        self.by_holder[pod.uid] = made
        self._timers.at(made, self._timers.now + _LOST_AFTER, partial(self._lose, made, _RETRY_LOST))
        return AddPlaceholder(pod, made.name, *room)

    def _seen(self, placeholder: Placeholder, pod: Pod) -> None:
        node = self._cluster.nodes.get(placeholder.room.node)
        placeholder.came_late = node is not None and self.is_open_to_rejected(node)
        placeholder.pod, placeholder.seen_at = pod, self._timers.now
        placeholder.order = next(self._others.order)
        placeholder.is_used = self._is_being_bound(placeholder)
        self._timers.cancel(placeholder)
        waiting = self._core.queue.get(placeholder.holder)
        is_held = waiting is not None and waiting.held_since is not None and not waiting.errors
        if waiting is not None and is_held and waiting.state is PodState.BACKING_OFF:
            self._core.queue.move(waiting, PodState.READY)

    def _let_go(self, placeholder: Placeholder) -> None:
        self.by_holder.pop(placeholder.holder, None)
        placeholder.holder = ""
        # kube-scheduler counts the room twice while the holder is bound too, and might preempt for that.
        due = self._timers.now + (0 if placeholder.is_used else _SPARE_SECONDS)
        self._timers.at(placeholder, due, partial(self._remove, placeholder))

    def _remove(self, placeholder: Placeholder) -> None:
        # A new leader's rows must have their pick of the spares first.
        self.decide()
        if placeholder.holder:
            return
        if not placeholder.is_used and any(
            p.holder and p.pod is None for p in self.on(placeholder.room.node)
        ):
            # Its room may be what the new one is to keep.
            self._let_go(placeholder)
        else:
            self._lose(placeholder, 0)

    def _lose(self, placeholder: Placeholder, retry_after: float, exists: bool = True) -> None:
        self._forget(placeholder)
        if placeholder.pod is not None and not placeholder.is_used:
            self._others.on_changed()
        if exists:
            self._core.outbox.append(RemovePlaceholder(placeholder.name))
        if holder := placeholder.holder:
            del self.by_holder[holder]
            self._refused.add(holder)
            self._timers.at(
                (self, holder, "retry"), self._timers.now + retry_after, partial(self._retry, holder)
            )

    def _retry(self, uid: str) -> None:
        self._refused.discard(uid)
        self.review(uid)

    def _add(self, placeholder: Placeholder) -> None:
        self.by_name[placeholder.name] = placeholder
        self._by_node.setdefault(placeholder.room.node, []).append(placeholder)

    def _forget(self, placeholder: Placeholder) -> None:
        self._timers.cancel(placeholder)
        del self.by_name[placeholder.name]
        neighbours = self._by_node[placeholder.room.node]
        neighbours.remove(placeholder)
        if not neighbours:
            del self._by_node[placeholder.room.node]
