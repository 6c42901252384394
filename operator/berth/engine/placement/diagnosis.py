"""What a rejected pod is told: upstream's count of reasons, and then the nearest remedy."""

from functools import partial
from weakref import WeakKeyDictionary, WeakSet

from berth.engine.gangs.room import Member
from berth.engine.hooks.filtering import Verdict
from berth.engine.hooks.remedies import KEPT_FOR, Remedy, find_remedies
from berth.engine.mechanisms import Core
from berth.engine.pending.waiting import Group, PodState, Waiting
from berth.engine.policies.profile import Profile
from berth.engine.rebalancing.rebalancer import Rebalancer
from berth.model.pods.pod import Pod
from berth.model.record import Record
from berth.model.values.text import NOTE_BYTES, capped
from berth.state.reservations import Purpose

_KEPT_SECONDS = 60.0
"""A remedy is kept this long while the reasons stay the same, so that the event is not rewritten."""
_BUSY_GAP = 0.02
"""While other pods are ready, at most one remedy is worked out in this time."""


def with_remedy(message: str, remedy: Remedy | None) -> str:
    """An event is cut at the end, so a long list of reasons gives way to the remedy."""
    if remedy is None:
        return message
    ending = f" Nearest: {capped(remedy.message, NOTE_BYTES // 2)}{'.' * (not remedy.message.endswith('?'))}"
    return capped(message, NOTE_BYTES - len(ending.encode())) + ending


def _either(remedy: Remedy | None, move: Remedy | None) -> Remedy | None:
    """A slip of the pen, or room that is only kept, needs no move."""
    if remedy is None or move is None or KEPT_FOR in remedy.message or "?" in remedy.message:
        return remedy or move
    return remedy._replace(message=f"{remedy.message}. Or {move.message}")


class Diagnoses:
    def __init__(self, core: Core, rebalancer: Rebalancer) -> None:
        self._core, self._rebalancer, self._last = core, rebalancer, float("-inf")
        self._known: WeakKeyDictionary[Group, tuple[Remedy | None, float]] = WeakKeyDictionary()
        self._kept_out: dict[str, WeakSet[Group]] = {}
        """By node, the groups that were told whose room it has."""
        core.ledger.listeners.append(self._changed)

    def message(self, waiting: Waiting, group: Group, profile: Profile, verdict: Verdict) -> str:
        """For a pod that was just parked. The pods of a group share one remedy."""
        core, cluster, now = self._core, self._core.cluster, self._core.timers.now
        if cluster.reservations.get(waiting.pod.uid):
            return verdict.message()
        remedy, since = self._known.get(group, (None, float("-inf")))
        if now - since >= _KEPT_SECONDS or (remedy and remedy.node and not cluster.nodes.get(remedy.node)):
            if core.queue.counts[PodState.READY] and now - self._last < _BUSY_GAP:
                core.queue.revisit(waiting)
                return verdict.message()
            remedy = next(iter(find_remedies(waiting.pod, profile, cluster, verdict, limit=1)), None)
            remedy = _either(remedy, self._rebalancer.advice(Member(waiting.pod, profile), verdict))
            self._known[group], self._last = (remedy, now), now
            if remedy and remedy.node and KEPT_FOR in remedy.message:
                self._kept_out.setdefault(remedy.node, WeakSet()).add(group)
        return with_remedy(verdict.message(), remedy)

    def _changed(self, old: Record | None, new: Record | None) -> None:
        if self._kept_out and isinstance(pod := old or new, Pod) and pod.node_name in self._kept_out:
            timers = self._core.timers
            timers.no_later((self, pod.node_name), timers.now + 1, partial(self._tell_again, pod.node_name))

    def _tell_again(self, node: str) -> None:
        """Once the holders are bound, the room is no longer kept but taken."""
        cluster, table = self._core.cluster, self._core.cluster.reservations
        if table.kept_on(node) or any(
            table.node_of(pod.uid, Purpose.PRE_BIND) for pod in cluster.pods.on(node)
        ):
            return
        for group in self._kept_out.pop(node, ()):
            for uid in list(group.members) if self._known.pop(group, None) else ():
                self._core.queue.wake(uid)
