"""Keeps true what the first jobs at a Queue's limit were told: how much must be freed, and their places.

Both change without any hope of starting, which is all that wakes a job otherwise.
"""

from functools import partial
from heapq import nsmallest
from weakref import WeakKeyDictionary

from berth.engine.core.timers import Timers
from berth.engine.pending.pods import PendingPods
from berth.engine.pending.waiting import Waiting
from berth.engine.reasons import OverLimit, PlaceInLine, WaitReason
from berth.engine.sharing.limits import ask_over_limit
from berth.engine.sharing.shares import ask_of
from berth.model.pods.pod import Pod
from berth.model.record import Record
from berth.plugins import Cluster

_EVERY_SECONDS, _MOST_RETOLD = 30.0, 8
"""Of alike pods only the first is told again, since each would cost a write."""


class Retelling:
    def __init__(self, cluster: Cluster, timers: Timers, queue: PendingPods) -> None:
        self._cluster, self._timers, self._queue = cluster, timers, queue
        self._told: WeakKeyDictionary[Waiting, tuple[OverLimit | None, PlaceInLine | None]] = (
            WeakKeyDictionary()
        )

    def told(self, waiting: Waiting, why: WaitReason) -> None:
        if why.facts and isinstance(why.facts[0], OverLimit):
            self._told[waiting] = self._facts_of(waiting)
        else:
            self._told.pop(waiting, None)
        # It may have come before others in line.
        self.changed(None, waiting.pod)

    def changed(self, old: Record | None, new: Record | None) -> None:
        if self._told and isinstance(pod := new or old, Pod):
            name = self._cluster.quotas.queue_of(pod).name
            self._timers.no_later(
                (self, name), self._timers.now + _EVERY_SECONDS, partial(self._review, name)
            )

    def _review(self, name: str) -> None:
        quotas, groups = self._cluster.quotas, self._queue.groups
        told = (group for group in groups.by_key.values() if group.first in self._told)
        own = (group for group in told if quotas.queue_of(group.first.pod).name == name)
        for group in nsmallest(_MOST_RETOLD, own, key=lambda each: each.first.rank):
            if self._facts_of(group.first) != self._told[group.first]:
                groups.wake(group)

    def _facts_of(self, waiting: Waiting) -> tuple[OverLimit | None, PlaceInLine | None]:
        over = ask_over_limit(ask_of(waiting.pod, self._cluster), waiting.pod, self._cluster, now=True)
        return over, self._queue.line.place_of(waiting)
