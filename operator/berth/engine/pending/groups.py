"""Which groups of waiting pods a change could help.

A change is only noted when it comes. Each group is checked against the latest changes at its turn, as the
cluster stands by then. So once freed room has been used up, it wakes nobody else.
"""

from collections import deque
from collections.abc import Callable, Hashable
from functools import partial

from berth.engine.core.timers import Timers
from berth.engine.pending.turns import Lanes, Team, Turns
from berth.engine.pending.waiting import Group, Waiting
from berth.plugins import Change, Event, Pod

LONGEST_BACKOFF = 10.0
SHARING = 1 << len(Change)
"""A kind of change of the engine's own, beside those that plugins know: Queues stand differently."""
_CHANGES_KEPT = 64
"""Of each kind. A group that has missed more is simply tried."""
_REFRESH_SECONDS, _SECONDS_PER_REFRESH = 60.0, 0.05
_GOLDEN = 0.6180339887
"""Its multiples' fractions are spread evenly."""
_FEW_GROUPS, _SECONDS_PER_GROUP = 100, 0.00005
"""With more groups than a few, ready pods get this long between two rounds of checks."""


class Groups:
    def __init__(self, timers: Timers, lanes: Lanes, team_of: Callable[[Waiting], Team]) -> None:
        self._timers, self._team_of = timers, team_of
        self.bears_on_sharing: Callable[[Event], bool] = lambda _: False
        """Asked once for a change, so that most changes need no check of every Queue's groups."""
        self.could_gain_by_sharing: Callable[[Waiting], bool] = lambda _: False
        """A quick look, which is false for most Queues of a busy cluster."""
        self.helps_through_sharing: Callable[[Event, Waiting], bool] = lambda *_: False
        self.by_key: dict[Hashable, Group] = {}
        self.changes = self.checks = 0
        """How many there have been."""
        self._latest: dict[int, deque[tuple[int, Event]]] = {}
        self._unchecked = 0
        """The kinds of change since the last round began."""
        self.opened: set[str] = set()
        """The nodes with changes that some group has yet to be checked against."""
        self.to_check: Turns[Group] = Turns(lambda group: group.first, lanes)
        self._next_round: float | None = 0.0

    @property
    def has_work(self) -> bool:
        return bool(self.to_check.entries or (self._unchecked and self.by_key))

    def join(self, waiting: Waiting, fresh: Group) -> Group:
        """Puts the pod in the group with that key, which is `fresh` if there is none yet."""
        group = self.by_key.setdefault(fresh.key, fresh)
        if waiting.group is not group:
            self.leave(waiting)
            waiting.group, group.members[waiting.pod.uid] = group, waiting
            group.order.push(waiting, waiting.rank)
        if group is fresh:
            group.awake = waiting
        return group

    def leave(self, waiting: Waiting) -> None:
        group, waiting.group = waiting.group, None
        if group is None:
            return
        del group.members[waiting.pod.uid]
        group.order.discard(waiting)
        if not group.members:
            del self.by_key[group.key]
            self.to_check.discard(group)
            self._timers.cancel(group)
            self._timers.cancel((group, "rest"))
        elif group.awake is waiting:
            group.awake = None
            self.check(group)

    def tried_in_vain(self, group: Group) -> None:
        group.awake, group.seen, group.tried_at = None, self.changes, self._timers.now
        self._timers.cancel(group)

    def note(self, event: Event) -> None:
        self.changes += 1
        self._unchecked |= (bits := event.change.value | SHARING * self.bears_on_sharing(event))
        if bits not in self._latest:
            self._latest[bits] = deque(maxlen=_CHANGES_KEPT)
        self._latest[bits].append((self.changes, event))
        if isinstance(event.old, Pod):
            self.opened.add(event.old.node_name)
        elif event.node is not None:
            self.opened.add(event.node.name)

    def wake(self, group: Group) -> None:
        """Has the group tried, whatever has changed."""
        group.seen = None
        self.check(group)

    def wake_at(self, group: Group, due: float) -> None:
        """The same later on, and without pushing in before pods that are ready then."""

        def wake() -> None:
            group.first.backoff_ends = self._timers.now + LONGEST_BACKOFF
            self.wake(group)

        self._timers.no_later(group, due, wake)

    def refresh(self, group: Group) -> None:
        """For a change that does not help the group, but may have made what it was told untrue."""
        # Thousands of groups that were tried together must not all fall due together.
        span = max(0, len(self.by_key) - _FEW_GROUPS) * _SECONDS_PER_REFRESH
        due = max(group.tried_at + _REFRESH_SECONDS, self._timers.now)
        self.wake_at(group, due + span * (group.first.arrival * _GOLDEN % 1))

    def check(self, group: Group) -> None:
        if group.rests_until > self._timers.now:
            self.to_check.discard(group)
            self._timers.no_later((group, "rest"), group.rests_until, partial(self.check, group))
        elif group.awake is None:
            self.to_check.push(group, group.first.rank, self._team_of(group.first))

    def begin_round(self, at_once: bool) -> None:
        """Lines up the groups that the latest changes concern, if it is time to."""
        rested = self._next_round is not None and self._timers.now >= self._next_round
        if self._unchecked and (rested or at_once):
            for group in self.by_key.values():
                bits = group.wakes_on & self._unchecked
                if bits and (bits != SHARING or self.could_gain_by_sharing(group.first)):
                    self.check(group)
            self._unchecked, self._next_round = 0, None

    def end_round(self) -> None:
        """Every group that ranks above the next pod has been checked."""
        if self._next_round is None:
            self._next_round = self._timers.now + max(0, len(self.by_key) - _FEW_GROUPS) * _SECONDS_PER_GROUP

    def could_go(self, group: Group) -> bool:
        self.checks += 1
        if group.seen is None:
            return True
        for bits, latest in self._latest.items():
            if bits & group.wakes_on and latest[-1][0] > group.seen:
                if len(latest) == _CHANGES_KEPT and latest[0][0] > group.seen:
                    return True
                for number, event in reversed(latest):
                    if number <= group.seen:
                        break
                    self.checks += 1
                    if event.change.value & group.wakes_on and group.helped_by(event, group):
                        return True
                    if bits & group.wakes_on & SHARING and self.helps_through_sharing(event, group.first):
                        return True
        group.seen = self.changes
        return False
