"""Sees plans through. A plan holds the room at all its targets, and its pods then go one by one:

    planned ──its turn──► recorded in the policy's status ──proven again──► evicted ──► replacement ready

A controller has one move under way at a time. So the status tells the next leader where its next pod belongs.
"""

from collections import Counter
from collections.abc import Callable, Mapping

from msgspec.structs import replace

from berth.engine.core.transaction import Transaction
from berth.engine.decisions import EvictionNews, Fault, MoveOut
from berth.engine.mechanisms import Core
from berth.engine.rebalancing.in_progress import MoveInProgress, MovesInProgress
from berth.engine.rebalancing.plans import Move, MovePlan, OffLimits
from berth.engine.rebalancing.relocation import planned_uid
from berth.model.pods.pod import Pod
from berth.model.policies.rebalance import RecordedMove
from berth.model.values.frozen import EMPTY
from berth.state.reservations import Purpose

STUCK_SECONDS = 300.0
"""A plan that waits this long for anything but the rate is given up, and its nodes are left alone as long."""
_DISTRUST_SECONDS = 86400.0
"""How long a controller's pods stay, once a replacement has not gone where it was planned to."""


class Mover:
    def __init__(self, core: Core, off_limits: OffLimits, on_end: Callable[[MovePlan], None]) -> None:
        self._core, self._cluster, self._timers = core, core.cluster, core.timers
        self._off_limits, self._on_end = off_limits, on_end
        self.plans: dict[MovePlan, None] = {}
        self.making_room: set[str] = set()
        """The UIDs of the pods that wait for a plan, and so do not preempt."""
        self.moved: Counter[str] = Counter()
        """By the policy's UID."""
        self._in_progress = MovesInProgress(core, self._move_ended)
        self._recorded: Mapping[str, list[RecordedMove]] = {}
        self._resumed = False
        core.removals.on_end[MoveOut] = self._ended

    def begin(self, plan: MovePlan) -> None:
        self.plans[plan] = None
        self._off_limits.sources |= plan.sources
        self.making_room.update(plan.nominees)
        for move in plan.moves:
            self._hold(plan, move)
        self.look_soon()

    def give_up_all(self) -> None:
        """Pods that are evicted already are still steered."""
        for plan in list(self.plans):
            self._end(plan)

    def planned(self) -> Counter[str]:
        """How many pods each policy has yet to evict."""
        return Counter(move.rule.name for plan in self.plans for move in plan.moves)

    def under_way(self, policy: str) -> list[RecordedMove]:
        if not self._resumed:
            return self._recorded.get(policy, [])
        return [each.record for each in self._in_progress if each.policy == policy]

    def recorded(self, moves: Mapping[str, list[RecordedMove]]) -> None:
        """What the API server has, by policy."""
        self._recorded = moves
        self.look_soon(0)

    def resume(self) -> None:
        self._resumed = True
        self._in_progress.resume(self._recorded)

    def is_wanted(self, out: MoveOut) -> bool:
        """Asked before the request, which may have been queued for a while."""
        begun = self._in_progress.of(out.pod)
        return (
            begun is not None
            and begun.plan in self.plans
            and self._core.replacements.of(out.pod.uid) is not None
            and not self._cluster.workloads.census_of(out.pod).is_rolling
        )

    def look_soon(self, delay: float = 0.1) -> None:
        if self.plans:
            self._timers.no_later(self, self._timers.now + delay, self._look)

    def _look(self) -> None:
        now = self._timers.now
        for plan in list(self.plans):
            plan.stuck_for += max(0, now - plan.stuck_since)
            if plan.stuck_for >= STUCK_SECONDS:
                self._end(plan, failed=True)
            else:
                plan.stuck_since = float("inf") if self._try_to_go_on(plan) else now
        if self.plans:
            self._timers.no_later(self, now + 1, self._look)

    def _try_to_go_on(self, plan: MovePlan) -> bool:
        try:
            return self._go_on(plan)
        except Exception as error:  # One plugin or plan fails alone.
            self._core.outbox.append(Fault(None, error))
            if plan in self.plans:
                self._end(plan, failed=True)
            return True

    def _go_on(self, plan: MovePlan) -> bool:
        """False while it waits for anything but the rate."""
        table = self._cluster.reservations
        if any(table.node_of(uid, Purpose.NOMINATION) != node for uid, node in plan.nominees.items()):
            self._end(plan)
        elif plan.moves:
            return self._take_turn(plan, plan.moves[0])
        elif self._is_under_way(plan) or (plan.nominees and self._awaits_departure(plan)):
            return False
        else:
            self._end(plan)
        return True

    def _take_turn(self, plan: MovePlan, move: Move) -> bool:
        pod, policy, now = self._cluster.get(move.pod.uid), move.rule.name, self._timers.now
        if not isinstance(pod, Pod) or pod in self._core.cluster.leaving:
            # Its controller will replace it wherever there is room, perhaps on the very node.
            self._end(plan)
            return True
        begun = self._in_progress.of(pod)
        can_spare = self._core.pacing.can_spare_for_a_move(pod, move.rule.spec.also_evict)
        if self._in_progress.holds_up(move) or now < plan.retry_at or not can_spare:
            return False
        if begun is None:
            due = max(self._core.pacing.next_turn(move.rule), self._in_progress.earliest_start(pod))
            if due > now or any(each.policy == policy and not each.is_evicting for each in self._in_progress):
                self._timers.no_later(self, due if due > now else now + 1, self._look)
                return True
        elif begun.record not in self._recorded.get(policy, ()):
            return False
        if not self._is_proven(plan, move):
            self._put_off(plan, begun)
            return False
        if begun is None:
            begun = MoveInProgress(RecordedMove.of(pod, move.target, now), policy, plan, move)
            self._in_progress.add(begun)
            return False
        self._evict(begun, plan, move._replace(pod=pod))
        return True

    def _put_off(self, plan: MovePlan, begun: MoveInProgress | None) -> None:
        """The plan took its earlier moves to be over, and they may not be yet."""
        if begun is not None:
            self._in_progress.forget(begun)
        if not self._is_under_way(plan) and not self._awaits_departure(plan):
            self._end(plan, failed=True)

    def _is_under_way(self, plan: MovePlan) -> bool:
        return any(each.plan is plan for each in self._in_progress)

    def _awaits_departure(self, plan: MovePlan) -> bool:
        """Not of a preempted pod whose deletion was refused, which stays."""
        present = (self._cluster.get(each.uid) for each in plan.leaving)
        return any(isinstance(pod, Pod) and pod in self._core.cluster.leaving for pod in present)

    def _is_proven(self, plan: MovePlan, move: Move) -> bool:
        cluster, relocator = self._cluster, plan.relocator
        if not (
            plan.is_worthwhile(plan, move.pod.node_name) and all(self._has_room(plan, m) for m in plan.moves)
        ):
            return False
        awaited = filter(None, (self._core.replacements.of(each.record.uid) for each in self._in_progress))
        coming = (uid for each in awaited for uid in (each.uid, each.row_uid))
        with Transaction(cluster) as transaction:
            transaction.release(planned_uid(move.pod.uid))
            for leaving in map(cluster.get, list(self._core.removals.being_removed)):
                if isinstance(leaving, Pod):
                    transaction.put(replace(leaving, terminating=True))
            rows = {row.uid: row.pod for row in map(cluster.reservations.get, coming) if row is not None}
            rows |= {holder.uid: holder for holder in cluster.reservations.kept_on(move.target)}
            if (profile := relocator.profile_of(move.pod)) is None:
                return False
            for holder in (holder for holder in rows.values() if cluster.get(holder.uid) is None):
                transaction.stand_in(holder, profile)
            return relocator.move(move.pod, transaction, to=move.target) is not None

    def _has_room(self, plan: MovePlan, move: Move) -> bool:
        """A quick look at a later move, so that a plan stops as soon as it cannot be finished."""
        cluster, pod = self._cluster, self._cluster.get(move.pod.uid)
        row, holders = cluster.nodes.row(move.target), cluster.reservations.kept_on(move.target)
        if row is None or not isinstance(pod, Pod) or plan.relocator.rule_for(pod) is None:
            return False
        has, used = cluster.nodes[row].allocatable, cluster.pods.requested
        return all(
            used(name)[row] + sum(holder.takes(name) for holder in holders) <= has[name]
            for name in pod.requests
            if has.get(name)
        )

    def _evict(self, begun: MoveInProgress, plan: MovePlan, move: Move) -> None:
        core = self._core
        del plan.moves[0]
        plan.leaving.append(move.pod)
        core.pacing.spend_turn(move.rule)
        core.ledger.release(planned_uid(move.pod.uid))
        begun.replacement = core.replacements.expect(begun.record, plan.relocator.replacement(move.pod))
        begun.awaits_answer = True
        core.removals.request(
            MoveOut(move.pod, move.target, move.rule.uid, plan.relocator.goal, plan.message(move))
        )
        core.moved_load.add(move.pod, move.target)
        plan.relocator.heat.moved_off(move.pod)
        self.look_soon()

    def _ended(self, out: MoveOut, refusal: str | None, in_doubt: bool) -> None:
        self._in_progress.eviction_answered(out.pod)
        begun = self._in_progress.of(out.pod)
        if refusal is None:
            self._core.outbox.append(EvictionNews(out.pod, "Moved", f"Moved {out.message}."))
            self.moved[out.policy_uid] += 1
        if begun is None or begun.plan is None or begun.move is None:
            return
        if refusal is None:
            begun.plan.stuck_for = 0
        if refusal is not None and not in_doubt:
            self._refused(begun.plan, begun.move, refusal)
        else:
            self._core.replacements.start_clock(out.pod.uid)
        self.look_soon()

    def _refused(self, plan: MovePlan, move: Move, refusal: str) -> None:
        self._core.replacements.cancel(move.pod.uid)
        if plan in self.plans:
            plan.moves.insert(0, move)
            plan.leaving[:] = [pod for pod in plan.leaving if pod.uid != move.pod.uid]
            plan.retry_at = self._timers.now + max(1, plan.stuck_for)
            self._hold(plan, move)
            news = f"Not yet moved {plan.message(move)}: {refusal}."
            self._core.outbox.append(EvictionNews(move.pod, "EvictionBlocked", news))

    def _move_ended(self, begun: MoveInProgress, went_astray: bool) -> None:
        if went_astray:
            self._off_limits.rest(begun.record.controller, _DISTRUST_SECONDS)
            if begun.plan in self.plans:
                self._end(begun.plan, failed=True)
        self.look_soon()

    def _hold(self, plan: MovePlan, move: Move) -> None:
        """With no labels or rules, since the pod itself still counts for spread and affinity."""
        coming = plan.relocator.replacement(move.pod)
        bare = replace(coming, labels=EMPTY, spec=replace(coming.spec, pod_terms=(), spread=()))
        self._core.ledger.hold(bare, move.target, Purpose.MOVE)

    def _end(self, plan: MovePlan, failed: bool = False) -> None:
        del self.plans[plan]
        self._off_limits.sources -= plan.sources
        for begun in self._in_progress:
            if begun.plan is plan and not begun.is_evicting:
                self._in_progress.forget(begun)
        for move in plan.moves:
            self._core.ledger.release(planned_uid(move.pod.uid))
        for uid in plan.nominees:
            self.making_room.discard(uid)
            self._core.queue.wake(uid)
        # No other plan is made for its nominees meanwhile, so preemption has its turn.
        for key in (*plan.sources, *plan.nominees) if failed else ():
            self._off_limits.rest(key, STUCK_SECONDS)
        self._on_end(plan)
