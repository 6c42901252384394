"""Makes sure that a cluster with no arrivals comes to rest.

Where several resources are shared, rights can run in a circle: one job may remove a second, whose replacement
may remove a third, whose replacement may remove the first. So a workload that keeps taking room and losing it
again stops removing pods, until something happens that Berth did not cause.
"""

from collections import Counter
from collections.abc import Hashable, Iterable

from berth.model.nodes.node import Node
from berth.model.pods.pod import Pod
from berth.model.policies.queue import TeamQueue
from berth.model.record import Record
from berth.state.changes import event_between


class RoundTrips:
    def __init__(self) -> None:
        self._have_taken: set[Hashable] = set()
        self._trips: Counter[Hashable] = Counter()
        self._victims: set[str] = set()
        self._called_off: set[tuple[Hashable, str]] = set()

    def note(self, taker: Pod, victims: Iterable[Pod]) -> None:
        for victim in victims:
            self._have_taken.add(_workload(taker))
            if victim.started is not None:
                self._victims.add(victim.uid)
            elif (call_off := (_workload(taker), victim.uid)) in self._called_off:
                # That pod has taken the room back, before the taker could have it.
                self._trips[_workload(taker)] += 1
            else:
                self._called_off.add(call_off)
            if (loser := _workload(victim)) in self._have_taken:
                self._have_taken.remove(loser)
                self._trips[loser] += 1

    def of(self, pod: Pod) -> int:
        """How often its workload has taken room and lost it again."""
        return self._trips[_workload(pod)] if self._trips else 0

    def changed(self, old: Record | None, new: Record | None) -> None:
        if isinstance(old, Pod) and new is None and old.uid in self._victims:
            self._victims.remove(old.uid)
        elif (self._have_taken or self._trips) and _is_news(old, new):
            self._have_taken.clear()
            self._trips.clear()
            self._called_off.clear()


def _is_news(old: Record | None, new: Record | None) -> bool:
    if isinstance(old, Pod):
        return new is None and old.started is not None
    if isinstance(new or old, Node):
        return bool(event_between(old, new).change)
    return isinstance(new or old, TeamQueue) and old != new


def _workload(pod: Pod) -> Hashable:
    return pod.namespace, pod.owner.uid if pod.owner else pod.name
