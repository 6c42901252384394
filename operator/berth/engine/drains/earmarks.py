"""Gives room to the most important pods first, although the least important are evicted first.

Before a pod is evicted, each more important one that is due gets an earmark where it would fit. An earmark
keeps out only evictions, so one that waits long for its budget leaves no new pod pending.
"""

from berth.engine.core.heap import Heap
from berth.engine.drains.cases import Case, State
from berth.engine.drains.room import RoomFinder, StillPreparing
from berth.engine.mechanisms import Core
from berth.model.errors import BerthError
from berth.model.values.quantity import PODS
from berth.state.index import Index
from berth.state.reservations import Purpose

_DUE = (State.IN_LINE, State.PACED, State.STALLED, State.NO_BUDGET, State.NO_ROOM, State.REFUSED)
SECONDS_PER_RETRY = 0.005
"""However busy the cluster, asking again for every pod that has no room takes a small share of the time."""


class Earmarks:
    """Holds room for the replacements of important pods that are due, before lesser pods are evicted."""

    def __init__(self, core: Core, room: RoomFinder) -> None:
        self._core, self._cluster, self._room = core, core.cluster, room
        self._unasked: Heap[tuple[int, int], Case] = Heap()
        """The most important first."""
        self._roomless: dict[Case, None] = {}
        self._node_of: dict[Case, str] = {}
        self._on_node: Index[str, Case] = Index()
        self._resources = {PODS}
        self._room_has_changed, self._retried_at = False, float("-inf")
        self._is_making = False

    def follow(self, case: Case, is_open: bool) -> None:
        """Keeps a case's earmark in step with its state. Call it for every change of that state."""
        if not (is_open and case.state in _DUE and case.rule is not None and not case.dry):
            self._forget(case)
        elif not (case in self._node_of or case in self._roomless or case in self._unasked.entries):
            self._ask_again(case)

    def are_made_before(self, case: Case) -> bool:
        """Makes one more earmark, or else says that every more important pod has been offered room."""
        if not self._is_making:
            self._renew()
        first = self._unasked.peek()
        self._is_making = first is not None and -first[0] > case.pod.priority
        if not self._is_making:
            return True
        other = self._unasked.pop()
        try:
            coming = self._room.hold_tentatively(other.pod, Purpose.EARMARKED)
        except StillPreparing:
            self._ask_again(other)
        except BerthError:
            self._roomless[other] = None
        else:
            self._node_of[other] = coming.node_name
            self._on_node.add(coming.node_name, other)
            self._resources.update(coming.requests)
        return False

    def give_up(self, case: Case) -> None:
        """Releases the case's earmark when its own turn has come, since it then looks for room afresh."""
        if case in self._node_of:
            self._ask_again(case)

    def room_changed(self) -> None:
        self._room_has_changed = True

    def node_changed(self, name: str) -> None:
        for case in list(self._on_node.under(name)):
            self._ask_again(case)

    def retry_the_roomless(self) -> None:
        self._room_has_changed, self._retried_at = False, self._core.timers.now
        for case in list(self._roomless):
            self._ask_again(case)

    def _renew(self) -> None:
        now, nodes = self._core.timers.now, self._cluster.nodes
        if self._room_has_changed and now > self._retried_at + SECONDS_PER_RETRY * len(self._roomless):
            self.retry_the_roomless()
        if self._node_of:
            # New pods, and more important evictions, take earmarked room as if it were free.
            offered = [(name, 0) for name in self._resources if nodes.allocatable(name).any()]
            overbooked = self._cluster.held.crowded(
                offered, lambda purpose, _: purpose is not Purpose.REHEARSED
            )
            for node in nodes.at(overbooked.nonzero()[0]):
                self.node_changed(node.name)

    def _ask_again(self, case: Case) -> None:
        self._forget(case)
        self._unasked.push(case, (-case.pod.priority, case.arrival))

    def _forget(self, case: Case) -> None:
        self._unasked.discard(case)
        self._roomless.pop(case, None)
        if (node := self._node_of.pop(case, None)) is not None:
            self._on_node.discard(node, case)
            self._room.release(case.pod.uid, Purpose.EARMARKED)
