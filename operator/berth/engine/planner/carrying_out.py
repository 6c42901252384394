"""The one place where a plan becomes real: its moves begin, its room is held, and its victims are removed."""

from collections.abc import Callable

from berth.engine.core.search import Steps
from berth.engine.core.transaction import Placement
from berth.engine.core.victims import Fate, Victim, pods_of
from berth.engine.decisions import Ground, Preempt
from berth.engine.mechanisms import Core
from berth.engine.pending.waiting import Waiting
from berth.engine.placement.binder import Binder
from berth.engine.placement.unsent import LONGEST_HOLD_SECONDS
from berth.engine.planner.keepers import Keepers
from berth.engine.planner.nominees import first_overdue
from berth.engine.planner.plan import Outcome, Plan
from berth.engine.planner.request import Request
from berth.engine.rebalancing.rebalancer import Rebalancer
from berth.model.pods.pod import Pod
from berth.model.record import Record
from berth.state.reservations import Purpose

_HELD_AT_ONCE = 256
_REMOVED = Fate.PREEMPTED, Fate.RECLAIMED


class Outdated(Exception):
    """The job or the cluster changed while a search was paused, so that its plan is of no use."""

    def __init__(self, pause: float = 0.0) -> None:
        self.pause = pause


class Executor:
    def __init__(self, core: Core, rebalancer: Rebalancer, keepers: Keepers, binder: Binder) -> None:
        self._rebalancer, self._keepers, self._binder = rebalancer, keepers, binder
        self._core, self._cluster, self._removals = core, core.cluster, core.removals
        core.removals.on_end[Preempt] = self._ended
        core.ledger.listeners += self._changed, core.round_trips.changed

    def carry_out(
        self, plan: Plan, request: Request, leader: Waiting, is_current: Callable[[], bool]
    ) -> Steps[None]:
        """For any outcome but a Binding. Raises `Outdated` once `is_current` is false."""
        ledger, places = self._core.ledger, {each.pod.uid: each.node for each in plan.placements}
        if not is_current() or (plan.moves and not self._rebalancer.begin(plan.moves)):
            raise Outdated
        if plan.outcome is Outcome.UNDECIDED:
            return
        for member in request.members:
            if member.pod.uid not in places:
                ledger.nominate(member.pod, "")
        is_nominated = plan.outcome is Outcome.NOMINATE
        self._keepers.planned(request.key, leader, [] if is_nominated else list(places), is_nominated)
        if is_nominated:
            self._nominate(plan)
            return
        for done, (pod, node, _) in enumerate(plan.placements, 1):
            # Not a nomination, which would stop autoscalers.
            ledger.hold(self._latest(pod), node, Purpose.WAITING, plan.terms)
            if done % _HELD_AT_ONCE == 0:
                yield True
                if not is_current():
                    raise Outdated

    def _latest(self, pod: Pod) -> Pod:
        waiting = self._core.queue.get(pod.uid)
        return waiting.pod if waiting else pod

    def _nominate(self, plan: Plan) -> None:
        table, nodes = self._cluster.reservations, {each.node for each in plan.placements}
        taker, removed = plan.placements[0].pod, pods_of(v for v in plan.victims if v.fate in _REMOVED)
        called_off = [pod for pod in removed if self._binder.unsent.call_off(pod.uid)]
        self._core.round_trips.note(taker, called_off)
        for placement in plan.placements:
            if table.node_of(placement.pod.uid, Purpose.NOMINATION) != placement.node:
                self._core.ledger.nominate(self._latest(placement.pod), placement.node)
        if self._removals.unsent and any(each.is_costly and each.fate in _REMOVED for each in plan.victims):
            # The plan took the Bindings that are held back to be made. No pod goes before they really are.
            if called_off:
                # Those may yet take the place of others that are held back.
                raise Outdated(pause=LONGEST_HOLD_SECONDS)
            self._binder.unsent.send_all()
            raise Outdated
        self._core.round_trips.note(taker, (pod for pod in removed if pod not in called_off))
        for placement in plan.placements:
            self._remove(placement, nodes)
        for placement in plan.placements:
            self._wake_the_displaced(placement.pod, placement.node)
        awaited = pods_of(victim for victim in plan.victims if victim.fate is not Fate.MOVED)
        plan.look_again_at = min(plan.look_again_at, first_overdue(awaited, self._core.timers.now))

    def _remove(self, placement: Placement, nodes: set[str]) -> None:
        removed = (each for each in placement.victims if each.fate in _REMOVED)
        grounds = {pod.uid: _ground(victim, pod, nodes) for victim in removed for pod in victim.pods}
        found = (pod for uid in grounds if isinstance(pod := self._cluster.get(uid), Pod))
        present = [pod for pod in found if pod not in self._cluster.leaving]
        # A victim that was refused once goes first and alone, or the others might die for nothing again.
        chosen = [pod for pod in present if pod.uid in self._removals.refused] or present
        if victims := tuple(pod for pod in chosen if not self._binder.call_off(pod.uid)):
            pod = self._latest(placement.pod)
            self._removals.request(
                Preempt(pod, placement.node, victims, {p.uid: grounds[p.uid] for p in victims})
            )

    def _wake_the_displaced(self, pod: Pod, node: str) -> None:
        """Berth's nominees whose room this pod may have taken look again."""
        table = self._cluster.reservations
        if not (others := [each for each in table.kept_on(node) if each.uid != pod.uid]):
            return
        ahead = {each.uid for each in table.ahead_of(pod, node)}
        for other in others:
            is_peer = pod.gang is not None and pod.gang == other.gang
            if table.node_of(other.uid, Purpose.NOMINATION) and other.uid not in ahead and not is_peer:
                self._core.queue.wake(other.uid)

    def _changed(self, old: Record | None, new: Record | None) -> None:
        if old is None and isinstance(new, Pod) and self._cluster.reservations.nodes():
            self._wake_the_displaced(new, new.node_name)

    def _ended(self, preempt: Preempt, refusal: str | None, in_doubt: bool) -> None:
        waiting = self._core.queue.get(preempt.pod.uid)
        if refusal and waiting is not None and not waiting.has_node:
            # The refusal may name a pod of another namespace, so only the log has it.
            message = (
                f"A pod of lower priority could not be removed from {preempt.node}; Berth's log says why."
            )
            self._core.fail(waiting, message)


def _ground(victim: Victim, pod: Pod, nodes: set[str]) -> Ground:
    if victim.fate is Fate.RECLAIMED:
        return Ground.RECLAIM
    if victim.is_for_the_limit:
        return Ground.LIMIT
    return Ground.PRIORITY if pod.node_name in nodes else Ground.GANG
