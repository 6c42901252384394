"""Has the waiting pods looked at again when a Queue changes, or pods may have changed Queue."""

from berth.engine.core.timers import Timers
from berth.engine.pending.pods import PendingPods
from berth.engine.pending.waiting import PodState
from berth.model.policies.queue import TeamQueue
from berth.model.record import Record
from berth.state.store import Store


class Regrouping:
    def __init__(self, cluster: Store, queue: PendingPods, timers: Timers) -> None:
        self._cluster, self._queue, self._timers = cluster, queue, timers
        self._recounts = cluster.quotas.recounts

    def changed(self, old: Record | None, new: Record | None) -> None:
        is_edit = isinstance(new or old, TeamQueue) and old != new
        if is_edit or self._recounts != self._cluster.quotas.recounts:
            self._recounts = self._cluster.quotas.recounts
            if is_edit or self._cluster.quotas.active:
                self._timers.no_later(self, self._timers.now, self._regroup)

    def _regroup(self) -> None:
        for row in list(self._cluster.reservations):
            # To whom a row yields depends on its Queue, and on what is rationed.
            self._cluster.reserve(row.uid, row)
        for waiting in list(self._queue):
            self._queue.line.place(waiting)
            if waiting.state in (PodState.READY, PodState.PARKED, PodState.GATED) and not waiting.pod.gated:
                self._queue.move(waiting, PodState.READY)
