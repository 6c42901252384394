"""Whose turn it is to keep the room that comes free.

In each Queue it is that of the first job in line that has waited for `--gang-wait`. A gang that is partly
bound need not wait. A job whose obstacles cannot end passes the turn on, until the cluster has eased.
"""

from collections.abc import Hashable, Iterator
from heapq import nsmallest
from math import inf

from berth.engine.mechanisms import Core
from berth.engine.pending.waiting import Group, Waiting
from berth.engine.planner.request import Request
from berth.model.pods.pod import Pod
from berth.model.record import Record
from berth.model.workloads.successor import is_lasting
from berth.state.changes import Change, event_between
from berth.state.reservations import Purpose

_KEEPERS_WITH_NO_QUEUES = 4
"""Kept room stands idle, so the jobs behind these keep none."""
_FEW_HOPELESS, _SECONDS_PER_HOPELESS = 8, 1.0
"""The more jobs have passed their turn on, the longer each waits before it has another."""
_FEW_GROUPS, _SECONDS_PER_GROUP = 100, 0.001
"""With more groups of waiting pods than a few, two reviews are this far apart."""


class Keepers:
    def __init__(self, core: Core) -> None:
        self._core, self._cluster, self._timers, self._queue = core, core.cluster, core.timers, core.queue
        self._turns: dict[Hashable, Waiting] = {}
        """By the job's key, which is a gang or a lone pod's UID."""
        self._rows: dict[Hashable, list[str]] = {}
        self._hopeless: dict[Hashable, tuple[int, float]] = {}
        """When each job passed its turn on, as a count of easings and as a time."""
        self._easings = 0
        core.ledger.listeners.append(self._changed)

    def has_turn(self, key: Hashable) -> bool:
        return key in self._turns

    def follow(self, request: Request) -> None:
        """A spare member's turn becomes its gang's when that loses its quorum."""
        for pod in request.job.pods if request.job.group and self._turns else ():
            if (waiting := self._turns.pop(pod.uid, None)) is not None:
                self._turns.setdefault(request.key, waiting)
                self._rows.setdefault(request.key, []).extend(self._rows.pop(pod.uid, ()))

    def may_keep_room(self, request: Request, leader: Waiting) -> bool:
        """A job that has just lost its nomination cannot wait for a review, or others would slip in."""
        if request.promised and self._due(leader) <= self._timers.now:
            self.review_soon()
            return True
        return self.has_turn(request.key)

    def restore(self, waiting: Waiting) -> None:
        """After a start, for a pod whose status says that room is kept for it."""
        key, waiting.lacks_room = waiting.pod.gang or waiting.pod.uid, True
        self._turns.setdefault(key, waiting)
        self._rows.setdefault(key, []).append(waiting.pod.uid)

    def planned(self, key: Hashable, leader: Waiting, kept_for: list[str], is_nominated: bool) -> None:
        """Is told the outcome of each turn of a job that goes on waiting."""
        if kept_for:
            self._turns.setdefault(key, leader)
            self._rows[key] = kept_for
        elif key in self._turns:
            del self._turns[key]
            self._rows.pop(key, None)
            if not is_nominated:
                self._hopeless[key] = self._easings, self._timers.now
            self.review_soon()
        elif not is_nominated:
            self._review_at(self._due(leader))

    def review_soon(self) -> None:
        if self._turns or self._queue.groups.by_key:
            self._review_at(self._timers.now)

    def left(self, waiting: Waiting) -> None:
        if waiting.lacks_room and (self._turns or self._hopeless):
            self._review_at(self._timers.now)

    def _review_at(self, due: float) -> None:
        pause = max(0, len(self._queue.groups.by_key) - _FEW_GROUPS) * _SECONDS_PER_GROUP
        if due < inf:
            self._timers.no_later(self, max(due, self._timers.now + pause), self._review)

    def _due(self, waiting: Waiting) -> float:
        since = waiting.since if waiting.pod.created is None else waiting.pod.created
        return self._timers.now if waiting.mends_a_gang else since + self._core.settings.gang_wait

    def _review(self) -> None:
        quotas, lines = self._cluster.quotas, dict[str, list[tuple[Hashable, Waiting]]]()
        waiting_jobs = dict(self._waiting_jobs())
        if any(key not in waiting_jobs for key in self._rows):
            # The room that it kept may be all that stood in another job's way.
            self._easings += 1
        # A pod that stands behind another like it for a moment is no less hopeless afterwards.
        self._hopeless = {
            key: when
            for key, when in self._hopeless.items()
            if key in waiting_jobs or (isinstance(key, str) and self._queue.get(key))
        }
        rest = max(0, len(self._hopeless) - _FEW_HOPELESS) * _SECONDS_PER_HOPELESS
        for key, waiting in waiting_jobs.items():
            easings, passed_at = self._hopeless.get(key, (-1, -inf))
            if easings == self._easings:
                continue
            if (due := max(self._due(waiting), passed_at + rest)) > self._timers.now:
                self._review_at(due)
            else:
                lines.setdefault(quotas.queue_of(waiting.pod).name, []).append((key, waiting))
        most = 1 if quotas.active else _KEEPERS_WITH_NO_QUEUES
        firsts = (nsmallest(most, line, key=lambda pair: pair[1].rank) for line in lines.values())
        before, self._turns = self._turns, {key: waiting for line in firsts for key, waiting in line}
        easings = self._easings
        for key in [key for key in before if key not in self._turns]:
            for uid in self._rows.pop(key, ()):
                if self._cluster.reservations.node_of(uid, Purpose.WAITING):
                    self._core.ledger.release(uid)
            self._wake(before[key])
        # Room that only changes hands eases nothing. Otherwise two jobs could hand it to and fro for ever.
        self._easings = easings
        for key, waiting in self._turns.items():
            if key not in before:
                self._wake(waiting)

    def _waiting_jobs(self) -> Iterator[tuple[Hashable, Waiting]]:
        """Alike pods wait as one group, so only the first of those could have its turn."""
        for key, waiting in self._turns.items():
            if self._queue.get(waiting.pod.uid) is waiting and waiting.lacks_room and not waiting.has_node:
                yield key if waiting.group is None else _key_of(waiting.group, waiting), waiting
        for group in self._queue.groups.by_key.values():
            if (first := group.first).lacks_room and not first.has_node:
                yield _key_of(group, first), first

    def _wake(self, waiting: Waiting) -> None:
        """A lone pod leaves its group, since those behind it have nothing to learn from its turn."""
        if waiting.group is not None and waiting.group.key == waiting.pod.gang:
            self._queue.groups.wake(waiting.group)
        else:
            self._queue.wake(waiting.pod.uid)

    def _changed(self, old: Record | None, new: Record | None) -> None:
        if not (self._turns or self._hopeless):
            return
        record, change = new or old, event_between(old, new).change
        if not isinstance(record, Pod):
            is_eased = bool(change & ~Change.WORKLOADS)
        elif change is Change.POD_PLACED:
            self._placed(record)
            return
        else:
            is_eased = bool(change) and is_lasting(record)
        if is_eased and self._hopeless:
            self._easings += 1
            self.review_soon()

    def _placed(self, pod: Pod) -> None:
        """A service's pod will not end, so a job that counted on its room or its quota must plan again."""
        quotas, table = self._cluster.quotas, self._cluster.reservations
        if pod.uid in self._turns or pod.gang in self._turns:
            self.review_soon()
        if is_lasting(pod):
            there = {key for each in table.kept_on(pod.node_name) for key in (each.gang, each.uid) if key}
            queue = quotas.queue_of(pod)
            for key, waiting in list(self._turns.items()):
                is_affected = key in there or (queue.limit and quotas.queue_of(waiting.pod) is queue)
                if is_affected and key not in (pod.uid, pod.gang):
                    self._wake(waiting)


def _key_of(group: Group, waiting: Waiting) -> Hashable:
    return group.key if group.key == waiting.pod.gang else waiting.pod.uid
