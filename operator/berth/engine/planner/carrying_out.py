"""The one place where a plan becomes real: its moves begin, its room is held, and its victims are removed."""

from collections.abc import Callable, Hashable
from functools import partial
from math import inf

from berth.engine.core.search import Steps
from berth.engine.core.transaction import Placement
from berth.engine.core.victims import Fate, Victim, pods_of
from berth.engine.decisions import Ground, Preempt
from berth.engine.mechanisms import Core
from berth.engine.pending.unsent import HeldPlan
from berth.engine.pending.waiting import Waiting
from berth.engine.placement.binder import Binder
from berth.engine.planner.keepers import Keepers
from berth.engine.planner.nominees import first_overdue
from berth.engine.planner.plan import Outcome, Plan
from berth.engine.planner.request import Request
from berth.engine.rebalancing.rebalancer import Rebalancer
from berth.engine.sharing.shares import ask_of, standing_of
from berth.model.pods.pod import Pod
from berth.model.pods.stopping import overdue_at
from berth.model.record import Record
from berth.state.reservations import Purpose

_HELD_AT_ONCE = 256
_REMOVED = Fate.PREEMPTED, Fate.RECLAIMED


class Outdated(Exception):
    """The job or the cluster changed while a search was paused, so that its plan is of no use."""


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
        is_nominated = plan.outcome is Outcome.NOMINATE
        removed = pods_of(each for each in plan.victims if each.fate in _REMOVED)
        if self._core.unsent.take_back_unless_kept(
            request.key, places if is_nominated else {}, bool(removed)
        ):
            raise Outdated
        for member in request.members:
            if member.pod.uid not in places:
                ledger.nominate(member.pod, "")
        self._keepers.planned(request.key, leader, [] if is_nominated else list(places), is_nominated)
        if is_nominated:
            self._nominate(plan, request.key, places, removed)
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

    def _nominate(self, plan: Plan, key: Hashable, places: dict[str, str], removed: tuple[Pod, ...]) -> None:
        core, table, taker = self._core, self._cluster.reservations, plan.placements[0].pod
        called_off = [pod for pod in removed if core.unsent.call_off(pod.uid)]
        core.round_trips.note(taker, called_off)
        for placement in plan.placements:
            if table.node_of(placement.pod.uid, Purpose.NOMINATION) != placement.node:
                core.ledger.nominate(self._latest(placement.pod), placement.node)
        nodes = set(places.values())
        removals = [removal for each in plan.placements if (removal := self._removal(each, nodes))]
        note = partial(core.round_trips.note, taker, [pod for pod in removed if pod not in called_off])
        ask = ask_of(taker, self._cluster)
        held = HeldPlan(places, removals, note, ask.queue.name, standing_of(ask, self._cluster).is_covered)
        core.unsent.remove_for(key, taker, held)
        for placement in plan.placements:
            self._wake_the_displaced(placement.pod, placement.node)
        awaited = pods_of(victim for victim in plan.victims if victim.fate is not Fate.MOVED)
        plan.look_again_at = min(plan.look_again_at, first_overdue(awaited, self._core.timers.now))
        for node in nodes if plan.look_again_at < inf else ():
            core.timers.no_later((self, node), plan.look_again_at, partial(self._start_afresh_if_hung, node))

    def _start_afresh_if_hung(self, node: str) -> None:
        """Its nominees let go, or the next job to plan there would make room for them too."""
        cluster, now = self._cluster, self._core.timers.now
        table, leaving = cluster.reservations, filter(cluster.leaving.__contains__, cluster.pods.on(node))
        own = filter(cluster.quotas.serves, table.kept_on(node))
        nominees = [pod for pod in own if table.node_of(pod.uid, Purpose.NOMINATION)]
        if any(0 <= now - overdue_at(pod) < 1 for pod in leaving):
            for pod in nominees:
                self._core.queue.wake(pod.uid)
                self._core.ledger.release(pod.uid)

    def _removal(self, placement: Placement, nodes: set[str]) -> Preempt | None:
        removed = (each for each in placement.victims if each.fate in _REMOVED)
        grounds = {pod.uid: _ground(victim, pod, nodes) for victim in removed for pod in victim.pods}
        found = (pod for uid in grounds if isinstance(pod := self._cluster.get(uid), Pod))
        present = [pod for pod in found if pod not in self._cluster.leaving]
        # A victim that was refused once goes first and alone, or the others might die for nothing again.
        chosen = [pod for pod in present if pod.uid in self._removals.refused] or present
        if not (victims := tuple(pod for pod in chosen if not self._binder.call_off(pod.uid))):
            return None
        pod = self._latest(placement.pod)
        removal = Preempt(pod, placement.node, victims, {p.uid: grounds[p.uid] for p in victims})
        self._removals.intend(removal)
        return removal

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
