"""The nearest remedy for a pod that fits nowhere."""

from functools import partial
from weakref import WeakKeyDictionary, WeakSet

from berth.engine.core.search import finish
from berth.engine.core.transaction import Transaction
from berth.engine.hooks.filtering import Verdict
from berth.engine.hooks.remedies import find_remedies
from berth.engine.mechanisms import Core
from berth.engine.pending.waiting import Group, PodState, Waiting
from berth.engine.placement.room import Member
from berth.engine.planner.search import Effort, RoomSearch
from berth.engine.planner.ways.leaving import AwaitLeavingPods
from berth.engine.planner.ways.move import MovePods
from berth.engine.policies.profile import Profile
from berth.engine.reasons import Remedy
from berth.engine.rebalancing.rebalancer import Rebalancer
from berth.model.pods.pod import Pod
from berth.model.record import Record
from berth.plugins.api import Kept
from berth.state.reservations import Purpose

_KEPT_SECONDS = 60.0
"""A remedy is kept this long while the reasons stay the same, so that the event is not rewritten."""
_FOR_ADVICE = Effort(enough=1, most=2)
_MOST_TOLD_OF_KEPT_ROOM = 16
"""Of alike pods. That soon stops being true, and a whole backlog must not be told anew each time."""
_BUSY_GAP = 0.02
"""While other pods are ready, at most one remedy is worked out in this time."""


def _either(remedy: Remedy | None, move: Remedy | None) -> Remedy | None:
    """A typo, or room that is only kept, needs no move."""
    if remedy is None:
        return move
    if move is None or remedy.is_kept_room or remedy.is_typo:
        return Remedy(remedy.node, remedy.message, remedy.is_kept_room, remedy.is_typo)
    return Remedy(remedy.node, f"{remedy.message}. Or {move.message}")


def move_that_would_help(
    member: Member, verdict: Verdict, rebalancer: Rebalancer, is_hurried: bool = True
) -> Remedy | None:
    """A few moves that would let the pod in, whether or not a policy allows them."""
    pod, relocator = member.pod, rebalancer.relocator_for_any_pod(is_hurried)
    if pod.gang or member.profile.extenders_for(pod) or relocator.profile_of(pod) is None:
        return None
    way = MovePods(relocator, [member], most_moves=3)
    search = RoomSearch([AwaitLeavingPods(relocator.core), way], [member], _FOR_ADVICE, relocator.core, None)
    with Transaction(relocator.core.cluster) as transaction:
        placement = finish(search.clear(member, verdict, transaction))
    if placement is None or (plan := way.plan([placement])) is None:
        return None
    first = plan.moves[0]
    # Names from other namespaces are not the reader's to see.
    name = first.pod.name if first.pod.namespace == pod.namespace else "a pod"
    what = f"{name} from {placement.node} to {first.target}"
    if len(plan.moves) > 1:
        what = f"{len(plan.moves)} pods off {placement.node}"
    return Remedy(placement.node, f"move {what}, as a RebalancePolicy can with the goal MakeRoom")


class Diagnoses:
    def __init__(self, core: Core, rebalancer: Rebalancer) -> None:
        self._core, self._rebalancer, self._last = core, rebalancer, float("-inf")
        self._known: WeakKeyDictionary[Group, tuple[Remedy | None, float, bool]] = WeakKeyDictionary()
        """Each remedy, when it was found, and whether kept room was in the way then."""
        self._kept_out: dict[str, WeakSet[Waiting]] = {}
        """By node, the pods that were told whose room it has."""
        core.ledger.listeners.append(self._changed)

    def remedy(self, waiting: Waiting, group: Group, profile: Profile, verdict: Verdict) -> Remedy | None:
        """For a pod that was just parked. The pods of a group share one remedy."""
        core, cluster, now = self._core, self._core.cluster, self._core.timers.now
        if cluster.reservations.node_of(waiting.pod.uid, Purpose.NOMINATION):
            return None
        is_kept = any(isinstance(rejection, Kept) for _, rejection in verdict.reported)
        remedy, since, was_kept = self._known.get(group, (None, float("-inf"), is_kept))
        is_gone = remedy and remedy.node and not cluster.nodes.get(remedy.node)
        if now - since >= _KEPT_SECONDS or is_gone or is_kept != was_kept:
            if core.queue.counts[PodState.READY] and now - self._last < _BUSY_GAP:
                core.queue.revisit(waiting)
                return None
            remedy = next(iter(find_remedies(waiting.pod, profile, cluster, verdict, limit=1)), None)
            remedy = _either(
                remedy, move_that_would_help(Member(waiting.pod, profile), verdict, self._rebalancer)
            )
            self._known[group], self._last = (remedy, now, is_kept), now
        if remedy and remedy.node and remedy.is_kept_room:
            if len(group.members) > _MOST_TOLD_OF_KEPT_ROOM and waiting is not group.first:
                return None
            self._kept_out.setdefault(remedy.node, WeakSet()).add(waiting)
        return remedy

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
        for waiting in sorted(self._kept_out.pop(node, ()), key=lambda each: each.rank):
            if waiting.group is not None:
                self._known.pop(waiting.group, None)
                self._core.queue.wake(waiting.pod.uid)
