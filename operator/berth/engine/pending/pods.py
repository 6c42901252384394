"""Whose turn it is. Queues take turns by their shares. Within one, priority decides, and then arrival."""

from collections.abc import Iterator
from functools import partial
from itertools import count

from berth.engine.core.search import Search
from berth.engine.core.timers import Timers
from berth.engine.pending.groups import LONGEST_BACKOFF, Groups
from berth.engine.pending.line import Line
from berth.engine.pending.turns import Lanes, Team, Turns
from berth.engine.pending.waiting import Group, PodState, Rank, Waiting
from berth.engine.sharing.shares import Turn, ask_of, is_above_queues, turn_of
from berth.model.nodes.node import Node
from berth.model.pods.pod import Pod
from berth.model.record import Record
from berth.plugins import Cluster
from berth.state.changes import Change, event_between
from berth.state.quotas import EVERY_QUEUE

_KEEPS_TURN, FIRST, _LAST = (-(2**41), 0), (-(2**40), 0), (2**40, 0)
_AHEAD, _BEHIND = (float("-inf"),), (float("inf"),)
_NEVER = _BEHIND, _LAST
_MOST_CHECKS, _MOST_PASSED = 600, 128
_SLICES_IN_RANK, _SLICE_GAP = 10, 0.2
"""A search that needs more slices than that gets the rest this far apart, or when nothing else waits."""


class PendingPods:
    def __init__(self, timers: Timers, cluster: Cluster) -> None:
        self._cluster, self._quotas, self.line = cluster, cluster.quotas, Line(cluster)
        self._timers, self._arrivals = timers, count()
        self._waiting: dict[str, Waiting] = {}
        self.get = self._waiting.get
        lanes = Lanes(self._turn_of)
        self._ready: Turns[Waiting] = Turns(lambda waiting: waiting, lanes)
        self._if_idle: Turns[Waiting] = Turns(lambda waiting: waiting, lanes)
        """Pods that are backing off, but may go sooner if none is ready."""
        self.groups = Groups(timers, lanes, self._team_of)
        self.counts = [0] * len(PodState)
        self.searching: set[Waiting] = set()
        self._checks_ran_out = False
        self.overtaken: list[Waiting] | None = None
        """If the last pod went before older ones were checked, those among them that were ready."""

    def __iter__(self) -> Iterator[Waiting]:
        return iter(self._waiting.values())

    @property
    def has_work(self) -> bool:
        return bool(self._ready.entries or self._if_idle.entries or self.groups.has_work)

    def add(self, pod: Pod) -> Waiting:
        waiting = self._waiting[pod.uid] = Waiting(pod, next(self._arrivals), self._timers.now)
        self.counts[waiting.state] += 1
        self._enter(waiting, PodState.GATED if pod.gated else PodState.READY)
        return waiting

    def remove(self, waiting: Waiting) -> None:
        self.move(waiting, PodState.DECIDING)
        self.counts[waiting.state] -= 1
        del self._waiting[waiting.pod.uid]
        self.line.leave(waiting)
        self._timers.cancel((PendingPods, waiting))

    def move(
        self, waiting: Waiting, state: PodState, until: float | None = None, rank: Rank | None = None
    ) -> None:
        """The pod leaves its group, and gives up any search. At `until` it becomes ready."""
        if waiting.search is not None:
            search, waiting.search = waiting.search, None
            search.steps.close()
            self.searching.discard(waiting)
        if waiting.group is not None:
            self.groups.leave(waiting)
        self._enter(waiting, state, until, rank)

    def park(self, waiting: Waiting, fresh: Group) -> Group:
        """The pod waits in the group with that key, which is `fresh` if there is none yet."""
        waiting.errors, waiting.rejections, waiting.held_since = 0, waiting.rejections + 1, None
        waiting.backoff_ends = 0 if waiting.mends_a_gang else self._timers.now + backoff(waiting.rejections)
        group = self.groups.join(waiting, fresh)
        if group.awake is waiting:
            self.groups.tried_in_vain(group)
        self._enter(waiting, group.state)
        return group

    def pause(self, waiting: Waiting, search: Search) -> None:
        waiting.search = search
        self.searching.add(waiting)
        if search.keeps_turn or search.slices < _SLICES_IN_RANK:
            self._enter(waiting, PodState.READY, rank=_KEEPS_TURN if search.keeps_turn else None)
        else:
            self._enter(waiting, PodState.BACKING_OFF, self._timers.now + _SLICE_GAP, _LAST)

    def revisit(self, waiting: Waiting) -> None:
        """Tries a pod that was just parked once more, when there is nothing else to do."""
        self._enter(waiting, PodState.BACKING_OFF, rank=_LAST)

    def wake(self, uid: str) -> None:
        """Makes one parked pod ready, whatever rejected it."""
        waiting = self.get(uid)
        if waiting and waiting.group and waiting.search is None and waiting.state is not PodState.DECIDING:
            self.move(waiting, PodState.READY)

    def wake_at(self, waiting: Waiting, due: float, alone: bool) -> None:
        """Has a pod that was just parked tried again then: by itself, or as the first of its group."""
        if alone:
            self._timers.at((PendingPods, waiting), due, partial(self.wake, waiting.pod.uid))
        elif waiting.group is not None:
            self.groups.wake_at(waiting.group, due)

    def changed(self, old: Record | None, new: Record | None) -> None:
        """Is told of every lasting change to the cluster."""
        if not (self.groups.by_key or self.searching):
            return
        if (event := event_between(old, new)).change:
            self.groups.note(event)
        # A holder must also learn of changes for the worse, or it would keep room that it cannot use.
        cordoned = isinstance(old, Node) and isinstance(new, Node) and new.cordoned > old.cordoned
        if cordoned or event.change not in (Change.NONE, Change.POD_TERMINATING):
            node = old.node_name if isinstance(old, Pod) else old.name if isinstance(old, Node) else ""
            for holder in self._cluster.reservations.kept_on(node):
                # A gang judges for itself whether a pod's going changes its plan.
                is_for_its_gang = holder.gang is not None and holder.gang in self.groups.by_key
                if not (is_for_its_gang and event.change is Change.POD_REMOVED):
                    self.wake(holder.uid)

    def pop(self) -> Waiting | None:
        """None may also mean that groups are still being checked, which `has_work` tells."""
        groups, limit = self.groups, self.groups.checks + _MOST_CHECKS
        if changed := self._quotas.changed:
            family = self._quotas.tree.family
            names = None if EVERY_QUEUE in changed else [each for name in changed for each in family(name)]
            for turns in (self._ready, self._if_idle, groups.to_check):
                turns.shares_changed(names)
            changed.clear()
        if groups.opened and not groups.has_work:
            groups.opened.clear()
        if groups.by_key:
            groups.begin_round(at_once=not (self._ready.entries or groups.to_check.entries))
        self.overtaken, ran_out, self._checks_ran_out = None, self._checks_ran_out, False
        if ran_out and (overtaker := self._overtaker()):
            self._enter(overtaker, PodState.DECIDING)
            return overtaker
        while groups.checks < limit:
            line = self._next_line()
            if groups.to_check.entries and (groups.to_check.peek() or _NEVER) < (line.peek() or _NEVER):
                self._check(groups.to_check.pop())
                continue
            groups.end_round()
            if not line.entries:
                break
            waiting = line.pop()
            group = waiting.group
            if group and group.awake is waiting and waiting.search is None and not groups.could_go(group):
                group.awake = None
                self._enter(waiting, group.state)
            else:
                self._enter(waiting, PodState.DECIDING)
                return waiting
        self._checks_ran_out = groups.checks >= limit
        return None

    def _next_line(self) -> Turns[Waiting]:
        """A backoff lets only new equals go first. A lesser pod would take the room, and then lose it."""
        if not (self._ready.entries and self._if_idle.entries):
            return self._ready if self._ready.entries else self._if_idle
        (turn, rank), (its_turn, its_rank) = (line.peek() or _NEVER for line in (self._ready, self._if_idle))
        if self._ready.first().rejections:
            return self._if_idle if (its_turn, its_rank) < (turn, rank) else self._ready
        return self._if_idle if (its_turn, its_rank[0]) < (turn, rank[0]) else self._ready

    def _turn_of(self, waiting: Waiting) -> Turn:
        return turn_of(ask_of(waiting.pod, self._cluster), self._cluster)

    def _overtaker(self) -> Waiting | None:
        """A new pod that need not wait out a long round of checks, nor for the pods that those have woken."""
        passed, found = list[Waiting](), None
        while len(passed) < _MOST_PASSED and self._ready_pod_is_a_peer():
            waiting = self._ready.pop()
            if not (waiting.group or waiting.pod.gang or waiting.search):
                found, self.overtaken = waiting, passed
                break
            passed.append(waiting)
            if waiting.group is None or waiting.search or waiting.mends_a_gang:
                break
        for waiting in passed:
            self._enter(waiting, PodState.READY)
        return found

    def _ready_pod_is_a_peer(self) -> bool:
        """Whether only its arrival ranks it below the next group."""
        ready, unchecked = self._ready.peek(), self.groups.to_check.peek()
        if ready is None or unchecked is None:
            return False
        (share, (priority, _)), (its_share, (its_priority, arrival)) = ready, unchecked
        # A member that would mend a gang has a negative arrival.
        return (share, priority) == (its_share, its_priority) and arrival >= 0

    def _team_of(self, waiting: Waiting) -> Team:
        if not self._quotas.active or waiting.mends_a_gang or is_above_queues(waiting.pod, self._cluster):
            return _AHEAD
        return self._quotas.queue_of(waiting.pod).name

    def _check(self, group: Group) -> None:
        if group.awake is None and self.groups.could_go(group):
            first = group.awake = group.first
            if first.backoff_ends > self._timers.now:
                self._enter(first, PodState.BACKING_OFF, first.backoff_ends, first.rank)
            else:
                self._enter(first, PodState.READY)
            # It must not take room that has come free since the groups above it were checked.
            self.groups.begin_round(at_once=True)

    def _enter(
        self, waiting: Waiting, state: PodState, until: float | None = None, rank: Rank | None = None
    ) -> None:
        """The one place where a pod's state changes. A pod that backs off with a `rank` may go when idle."""
        if waiting.state is PodState.READY:
            self._ready.discard(waiting)
        elif waiting.state is PodState.BACKING_OFF:
            self._if_idle.discard(waiting)
            self._timers.cancel(waiting)
        self.counts[waiting.state] -= 1
        self.counts[state] += 1
        waiting.state = state
        if self._quotas.active and (waiting in self.line.places) == waiting.has_node:
            self.line.place(waiting)
        if state is PodState.READY:
            self._ready.push(
                waiting, rank or waiting.rank, self._team_of(waiting) if rank is None else _AHEAD
            )
        elif state is PodState.BACKING_OFF:
            if rank is not None:
                self._if_idle.push(waiting, rank, _BEHIND if rank is _LAST else self._team_of(waiting))
            if until is not None:
                self._timers.at(waiting, until, partial(self._enter, waiting, PodState.READY))


def backoff(failures: int) -> float:
    return min(LONGEST_BACKOFF, 2.0 ** min(failures - 1, 8))
