"""Since when each taint has stood.

A taint's own `timeAdded` says so if it has one. Otherwise Berth notes when it saw the taint come, and writes
that in a condition of each pod that is counting down, which is what it reads after a restart.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from math import ceil

from berth.engine.drains.countdown_notes import Countdown, countdowns_in, note_of
from berth.model.nodes.node import Node
from berth.model.nodes.taint import Taint
from berth.model.pods.pod import Pod
from berth.model.values.text import timestamp

CONDITION = "berth.dev/Tainted"

# A sick node goes back and forth between these, and its pods' countdown goes on.
_SICK = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_LAST_MOMENT = 253402300799
_LIFTS_REMEMBERED = 8


def stamp(moment: float) -> str:
    """The moment as a timestamp, rounded up so that a countdown read back from it never ends early."""
    return timestamp(max(0, min(ceil(moment), _LAST_MOMENT)))


@dataclass(frozen=True, slots=True)
class _Sighting:
    """When one taint of one node is taken to have begun, and what that is based on."""

    start: float
    time_added: float | None
    inherited: bool
    """Whether the taint was already there when Berth first saw the node."""


class TaintClock:
    """Keeps the time at which each node's taints began, from which the pods' countdowns run."""

    def __init__(self) -> None:
        self._nodes: dict[str, dict[Taint, _Sighting]] = {}
        self._lifted: dict[str, list[tuple[Taint, float | None]]] = {}

    def observe(self, old: Node | None, node: Node, now: float) -> None:
        first_sight = old is None or old.uid != node.uid
        before = {} if first_sight else self._nodes.get(node.name, {})
        lifted = [] if first_sight else self._lifted.get(node.name, [])
        present: dict[Taint, _Sighting] = {}
        for taint, added in zip(node.taints, node.tainted_at, strict=True):
            known = before.get(taint)
            twin = next(
                (seen for other, seen in before.items() if _swapped(taint, other.key, other.effect)), None
            )
            if known is not None and added in (None, known.time_added):
                present[taint] = known
            elif known is None and twin is not None:
                present[taint] = _Sighting(twin.start, added, twin.inherited)
            else:
                # A manifest that is applied again brings its old timeAdded with it.
                start = now if added is None or (taint, added) in lifted else added
                present[taint] = _Sighting(start, added, first_sight)
        lifted += [(taint, seen.time_added) for taint, seen in before.items() if taint not in present]
        self._nodes[node.name], self._lifted[node.name] = present, lifted[-_LIFTS_REMEMBERED:]

    def forget(self, node: str) -> None:
        self._nodes.pop(node, None)
        self._lifted.pop(node, None)

    def start(self, pod: Pod, taint: Taint) -> float:
        """When the pod's countdown for this taint of its node began."""
        seen = self._nodes[pod.node_name][taint]
        noted = _noted(pod, taint, seen) if seen.inherited else None
        if noted is not None and (noted < seen.start or seen.time_added is not None):
            return max(noted, _bound_at(pod))
        return max(seen.start, _bound_at(pod))

    def note(self, pod: Pod, taints: Iterable[Taint]) -> str:
        """The message of the pod's condition. One that is still right stays, even in the earlier form."""
        countdowns = []
        for taint in taints:
            start, added = stamp(self.start(pod, taint)), self._nodes[pod.node_name][taint].time_added
            time_added = "" if added is None or stamp(added) == start else stamp(added)
            countdowns.append(Countdown(taint.key, taint.effect, start, time_added))
        present = pod.condition(CONDITION)
        if countdowns and present and countdowns_in(present.message) == countdowns:
            return present.message
        return note_of(countdowns)


def _swapped(taint: Taint, key: str, effect: str) -> bool:
    return effect == taint.effect and key != taint.key and key in _SICK and taint.key in _SICK


def _noted(pod: Pod, taint: Taint, seen: _Sighting) -> float | None:
    """The start that the pod's condition gives, unless it is about an earlier taint of that name."""
    condition = pod.condition(CONDITION)
    if condition is None:
        return None
    for countdown in countdowns_in(condition.message):
        key, effect, since = countdown.key, countdown.effect, countdown.since
        same = (key, effect) == (taint.key, taint.effect)
        if _swapped(taint, key, effect) or (
            same and (seen.time_added is None or stamp(seen.time_added) == (countdown.time_added or since))
        ):
            try:
                start = datetime.fromisoformat(since).timestamp()
            except (ValueError, OverflowError):
                continue
            # A swap after the countdown would have ended is more likely a new illness.
            seconds = next((t.seconds for t in pod.spec.tolerations if t.tolerates(taint)), None) or 0
            if same or seen.start <= start + seconds:
                return start
    return None


def _bound_at(pod: Pod) -> float:
    scheduled = pod.scheduled
    if scheduled is not None and scheduled.status == "True" and scheduled.last_transition_time:
        return scheduled.last_transition_time.timestamp()
    return pod.created or 0.0
