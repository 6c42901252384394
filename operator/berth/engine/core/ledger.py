"""Every lasting change to the cluster goes through here, so none can fail to reach those that it concerns.

That includes the table of reservations, whose rows are in `berth.state.reservations`. A pod that has been
given a node holds its room at once, so the next decision need not wait for the API server.
"""

from collections.abc import Callable, Iterable
from functools import partial

from berth.engine.core.marks import Marks, key_of
from berth.engine.core.timers import Timers
from berth.model.nodes.load import NodeSample
from berth.model.pods.pod import Pod
from berth.model.policies.rebalance import AddedLoad, PodSample
from berth.model.record import Record, Writable
from berth.state.reservations import PLACED, Purpose, Reservation, Terms
from berth.state.store import Store

_NO_TERMS = Terms()
_MEASURED = (NodeSample, PodSample, AddedLoad)
_LONGEST_WATCH_LAG = 60.0
"""A watch that is silent for this long has been replaced by a list, which may have skipped a version."""
Listener = Callable[[Record | None, Record | None], None]
"""Given an object before and after. Room that is kept counts as its pod. It must not change the cluster."""


class Ledger:
    def __init__(self, cluster: Store, timers: Timers) -> None:
        self._cluster, self._timers = cluster, timers
        self._marks = Marks()
        self.listeners: list[Listener] = []
        self.on_row: Callable[[str, Reservation | None], None] = lambda uid, row: None
        """Called with a pod's UID and its new row. It must not change the cluster."""
        self.version = 0

    def put(self, record: Record) -> Record | None:
        """For an object from the watch, other than a pod. Returns what it replaced."""
        return self._store(self._marks.over(record) if self._marks.objects else record)

    def put_bound(self, pod: Pod) -> None:
        """Its room takes the place of any that it held."""
        row = self._replace_row(pod.uid, None)
        self._store(pod)
        if row is not None and row.node != pod.node_name:
            self._unmark(pod.uid)
            if row.purpose not in PLACED:
                self._announce(row.pod, None)

    def delete(self, uid: str) -> Record | None:
        self.release(uid)
        if (old := self._cluster.delete(uid)) is not None:
            self._marks.objects.pop(key_of(old), None)
            self._announce(old, None)
        return old

    def hold(self, pod: Pod, node: str, purpose: Purpose, terms: Terms = _NO_TERMS) -> None:
        """Takes the place of whatever room the pod held before."""
        row = Reservation(pod.on(node), purpose, terms)
        old = self._replace_row(pod.uid, row)
        if purpose in PLACED:
            self._store(row.pod)
            if old is not None and old.purpose not in PLACED and old.node != node:
                self._announce(old.pod, None)
        elif old is not None and (old.purpose in PLACED or purpose is Purpose.SPOKEN_FOR):
            self._give_back(old)
        elif old is not None:
            self._announce(old.pod, row.pod if old.terms == terms else None)

    def nominate(self, pod: Pod, node: str) -> None:
        """An empty name ends whatever reservation the pod has."""
        if node:
            self.hold(pod, node, Purpose.NOMINATION)
        elif self._cluster.reservations.get(pod.uid) is not None:
            self.release(pod.uid)

    def release(self, uid: str) -> None:
        if (old := self._replace_row(uid, None)) is not None:
            self._give_back(old)
        else:
            self._unmark(uid)

    def set_being_removed(self, uid: str, is_being_removed: bool) -> None:
        """Such a pod counts as leaving, although the watch does not show it so yet."""
        self._cluster.set_being_removed(uid, is_being_removed)
        if (pod := self._cluster.get(uid)) is not None:
            self._announce(pod, pod)

    def expire_at(self, uid: str, due: float, action: Callable[[], object]) -> None:
        """The action is dropped if the row ends first, or changes its purpose."""
        self._timers.at((Reservation, uid), due, action)

    def mark(self, holder: str, reserved: Writable) -> None:
        """Shows an object as a plugin has reserved it, until it has a newer version or the pod lets go."""
        present = self._cluster.get(reserved.uid)
        if isinstance(present, Writable | None) and present != reserved:
            self._marks.add(holder, present, reserved)
            self._store(reserved)

    def writes_begun(self, holder: str, targets: Iterable[Record]) -> None:
        """The pod's marks on these objects outlast its row, since a write may land after it has gone."""
        self._timers.cancel((Marks, holder))
        self._marks.writes_begun(holder, targets)

    def writes_ended(self, holder: str, unwritten: Iterable[Record]) -> None:
        self._marks.writes_ended(holder, unwritten)
        self._unmark_unless_placed(holder)

    def forget_writes(self, holder: str) -> None:
        """No watch will show them, so the pod's marks end with its row again."""
        self._marks.forget_writes(holder)
        self._unmark_unless_placed(holder)

    def _unmark_unless_placed(self, holder: str) -> None:
        if not isinstance(self._cluster.get(holder), Pod):
            self._unmark(holder)

    def _replace_row(self, uid: str, row: Reservation | None) -> Reservation | None:
        self.version += 1
        old = self._cluster.reserve(uid, row)
        if (
            old is not None
            and old.purpose is not Purpose.BINDING
            and (row and row.purpose) is not old.purpose
        ):
            self._timers.cancel((Reservation, uid))
        self.on_row(uid, row)
        return old

    def _give_back(self, row: Reservation) -> None:
        if row.purpose in PLACED:
            self._cluster.delete(row.uid)
        self._unmark(row.uid)
        self._announce(row.pod, None)

    def _unmark(self, holder: str) -> None:
        for marked, record in self._marks.drop(holder):
            self.delete(marked.uid) if record is None else self._store(record)
        if self._marks.awaits_the_watch(holder):
            due = self._timers.now + _LONGEST_WATCH_LAG
            self._timers.no_later((Marks, holder), due, partial(self.forget_writes, holder))

    def _store(self, record: Record) -> Record | None:
        old = self._cluster.put(record)
        self._announce(old, record)
        return old

    def _announce(self, old: Record | None, new: Record | None) -> None:
        # Thousands come every few seconds, and none changes where a pod fits.
        if isinstance(new or old, _MEASURED):
            return
        self.version += 1
        for listener in self.listeners:
            listener(old, new)
