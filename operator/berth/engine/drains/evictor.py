"""Evicts the pods whose time has come, as far as rates, budgets, their workloads and room allow."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress

from berth.engine.decisions import Evict
from berth.engine.disruption.pacing import Hindrance
from berth.engine.disruption.replacements import Replacement
from berth.engine.drains.cases import Case, Cases, State
from berth.engine.drains.clock import CONDITION
from berth.engine.drains.earmarks import SECONDS_PER_RETRY, Earmarks
from berth.engine.drains.progress import Remainder, Summaries, remainder_of
from berth.engine.drains.review import Review, cause
from berth.engine.drains.room import RoomFinder, StillPreparing
from berth.engine.mechanisms import Core
from berth.engine.policies.profile import Profile
from berth.model.api.kind import Unavailable
from berth.model.errors import BerthError
from berth.model.gangs.upstream_gangs import UpstreamGroup
from berth.model.nodes.node import Node
from berth.model.pods.pod import Pod
from berth.model.policies.eviction import DrainRule
from berth.model.policies.rebalance import RecordedMove
from berth.model.record import Record
from berth.model.workloads.groupings import Budget, Controller, Namespace
from berth.model.workloads.resource_quota import ContainerDefaults, ResourceQuota
from berth.state.changes import event_between
from berth.state.reservations import Purpose

_MOST_IN_FLIGHT = 16
"""Evictions share their rank with Bindings, which a dead zone's worth of them must not hold up."""
_LONGEST_RETRY = 60.0
_MOST_RECORDED = 200


class Evictor:
    """Runs drains: it reviews what has changed, gives each due case its turn, and follows the evictions."""

    def __init__(
        self, core: Core, serves: Callable[[Pod], bool], profile_of: Callable[[Pod], Profile | None]
    ) -> None:
        self._core, self._cluster, self._timers, self._serves = core, core.cluster, core.timers, serves
        self.cases = Cases(core.timers, core.pacing)
        self.evicted: Counter[str] = Counter()
        """By the policy's UID, or "" for the NoExecute contract."""
        self._room = RoomFinder(core, profile_of)
        self._earmarks = Earmarks(core, self._room)
        self._review = Review(core, self.cases, self._room, serves)
        self._summaries = Summaries(core, self.cases, serves)
        self._stale_nodes: dict[str, None] = {}
        """To review because taints or policies changed."""
        self._stale_pods: dict[str, None] = {}
        """To review because they changed. These hold up no other pod's eviction."""
        self._in_flight: dict[str, Case] = {}
        self.recorded: Mapping[str, list[RecordedMove]] = {}
        """The awaited replacements in each policy's status. Only a leader that starts reads them."""
        self._resumed = False
        self.cases.on_change = self._case_changed
        core.removals.on_end[Evict], core.removals.budgets.on_easing = self._ended, self.cases.wake
        core.replacements.listeners.append(self._replacement_changed)
        core.replacements.holds_up_a_drain = self.cases.any_behind
        core.ledger.listeners.append(self._room_changed)

    def changed(self, old: Record | None, new: Record | None) -> None:
        """Takes in a change that the watch has shown."""
        record = new or old
        if isinstance(record, Pod):
            self._pod_changed(record, new is None)
        elif isinstance(record, Node):
            self._node_changed(old if isinstance(old, Node) else None, record, new is None)
        elif isinstance(record, Controller):
            self._core.pacing.rollouts.changed(old, new)
            self.cases.wake(record.workload)
        elif isinstance(record, ResourceQuota | ContainerDefaults):
            self.cases.wake(record.namespace)
        elif isinstance(record, Budget) and old is None:
            self._put_in_line(State.PACED, State.STALLED)
        elif (isinstance(record, DrainRule | Namespace) and old != new) or (
            isinstance(record, UpstreamGroup | Unavailable) and self.cases and event_between(old, new).change
        ):
            self.review_all()

    def review_all(self) -> None:
        self._stale_nodes |= dict.fromkeys(node.name for node in self._cluster.nodes if node.taints)
        if self.cases.count(State.NO_ROOM):
            self._timers.at((self, State.NO_ROOM), self._timers.now, self._check_room)

    def step(self, room_is_known: bool) -> bool:
        """Does a little, and returns whether there was anything to do.

        Just after a start, free room may belong to replacements that have yet to be placed.
        """
        now = self._timers.now
        if self._stale_nodes:
            # All of them before any eviction, so that priorities count across nodes.
            self._review_node(next(iter(self._stale_nodes)))
            return True
        worked = bool(self._stale_pods)
        if worked:
            self._review_pod(next(iter(self._stale_pods)))
        if not self.cases or len(self._in_flight) >= _MOST_IN_FLIGHT:
            return worked
        for case in self.cases.turns(now):
            if case.pod.uid in self._stale_pods:
                self.cases.move(case, State.IN_LINE)
                self._review_pod(case.pod.uid)
            elif room_is_known or not case.is_gentle:
                self._take_turn(case, now)
            else:
                self.cases.move(case, State.COUNTING, now + 0.5)
            worked = True
        return worked

    def is_wanted(self, evict: Evict, now: float) -> bool:
        """Whether the eviction should still be sent. The taint may have been lifted while it was queued."""
        self._timers.now = now
        if evict.pod.node_name in self._stale_nodes:
            self._review_node(evict.pod.node_name)
        elif evict.pod.uid in self._stale_pods:
            self._review_pod(evict.pod.uid)
        case = self._in_flight.get(evict.pod.uid)
        return case is not None and self.cases.is_open(case) and case.state is State.EVICTING

    def awaited(self, policy: str) -> list[RecordedMove]:
        """The replacements that the policy is waiting for, to be recorded in its status."""
        if not self._resumed:
            return self.recorded.get(policy, [])
        return self._core.replacements.to_record(policy, _MOST_RECORDED)

    def remainder(self, rule: DrainRule) -> Remainder:
        return remainder_of(rule, self._cluster, self._serves)

    def _take_turn(self, case: Case, now: float) -> None:
        pod, rule = case.pod, case.rule
        if not case.dry and (pod.uid in self._in_flight or pod in self._core.cluster.leaving):
            self.cases.move(case, State.COUNTING, now + 1)
            return
        if rule is None:
            self._evict(case, asks_budgets=False, forced=False)
            return
        if not case.dry:
            # What is left of an earlier try whose outcome was in doubt.
            self._core.replacements.cancel(pod.uid)
        forced = now >= case.after(rule.spec.force_after_seconds)
        asks_budgets = rule.spec.respect_disruption_budgets and not forced
        if not forced and self._is_hindered(case, asks_budgets):
            return
        if not (case.dry or self._earmarks.are_made_before(case)):
            self.cases.move(case, State.IN_LINE)
            return
        try:
            self._keep_room(case, rule)
        except StillPreparing:
            self.cases.move(case, State.IN_LINE)
            return
        except BerthError as lack:
            patience = case.after(rule.spec.replacement_wait_seconds)
            if rule.spec.require_replacement and case.is_gentle and not forced and now < patience:
                self._block(case, State.NO_ROOM, str(lack), patience)
                return
            if not case.dry:
                self._expect(pod, pod.on(""), rule.name)
        self._core.pacing.spend_turn(rule)
        if case.dry:
            self.cases.move(case, State.DONE)
            self._review.tell(case, "EvictionDryRun", f"Would now be evicted for {cause(case)}.")
        else:
            self._evict(case, asks_budgets, forced)

    def _is_hindered(self, case: Case, asks_budgets: bool) -> bool:
        pacing = self._core.pacing
        hindrance: Hindrance | None = None
        if case.is_gentle:
            hindrance = pacing.drain_hindrance(case.pod, asks_budgets)
        if hindrance is not None:
            state = State.PACED if hindrance.passes else State.STALLED
        elif asks_budgets and (hindrance := pacing.budget_hindrance(case.pod)):
            state = State.NO_BUDGET
        else:
            return False
        self._block(case, state, hindrance.why, hindrance.until, hindrance.subject)
        return True

    def _keep_room(self, case: Case, rule: DrainRule) -> None:
        """Holds room for the pod's replacement. Raises `BerthError` to say why there is none."""
        if case.dry:
            self._room.release(case.pod.uid, Purpose.REHEARSED)
            self._room.hold_tentatively(case.pod, Purpose.REHEARSED)
        else:
            self._earmarks.give_up(case)
            coming = self._room.find(case.pod, Purpose.REPLACEMENT)
            self._expect(case.pod, coming, rule.name)
            self._room.sent(case.pod, coming.node_name)

    def _expect(self, pod: Pod, coming: Pod, policy: str) -> None:
        record = RecordedMove.of(pod, coming.node_name, self._timers.now)
        self._core.replacements.expect(record, coming, drain=policy)

    def _evict(self, case: Case, asks_budgets: bool, forced: bool) -> None:
        self.cases.move(case, State.EVICTING)
        self._in_flight[case.pod.uid] = case
        self._review.evicted(case)
        message = f"Evicted for {cause(case)}{', by force' if forced else ''}."
        self._core.removals.request(Evict(case.pod, case.trigger.taint, case.policy, message, asks_budgets))

    def _ended(self, evict: Evict, refusal: str | None, in_doubt: bool) -> None:
        """Takes in the result of an eviction request.

        An empty refusal is not worth an event. A request that is `in_doubt` may have evicted the pod all the
        same.
        """
        case, now = self._in_flight.pop(evict.pod.uid), self._timers.now
        pod = self._cluster.get(evict.pod.uid)
        stays_anyway = isinstance(pod, Pod) and not pod.terminating and not self.cases.is_open(case)
        if refusal is None or (in_doubt and not stays_anyway):
            self._core.replacements.start_clock(evict.pod.uid)
        else:
            self._core.replacements.cancel(evict.pod.uid)
        if refusal is None:
            self.evicted[case.rule.uid if case.rule else ""] += 1
            self._review.tell(case, "Evicted", evict.message)
        if not self.cases.is_open(case) or (refusal is not None and case.state is not State.EVICTING):
            return
        if refusal is None:
            self.cases.move(case, State.DONE)
            return
        case.refusals += 1
        if case.rule:
            self._core.pacing.refund_turn(case.rule)
        self._block(case, State.REFUSED, refusal, now + min(_LONGEST_RETRY, 2.0 ** min(case.refusals - 1, 8)))

    def resume(self) -> None:
        """Takes over the replacements that an earlier leader was waiting for, before any pod is placed."""
        self._resumed = True
        if not self._core.settings.evicts:
            return
        for policy, records in self.recorded.items():
            for record in records:
                self._core.replacements.resume(record, policy)
        # The status is written a moment after an eviction, so it may lack the last ones.
        rules = list(self._cluster.objects.all(DrainRule))
        for node in [node for node in self._cluster.nodes if node.taints]:
            if not (policy := next((r.name for r in rules if any(map(r.governing, node.taints))), "")):
                continue
            for pod in list(filter(self._has_no_replacement_yet, self._cluster.pods.on(node.name))):
                coming = pod.on("")
                with suppress(BerthError, StillPreparing):
                    coming = self._room.find(pod, Purpose.REPLACEMENT)
                self._expect(pod, coming, policy)

    def _has_no_replacement_yet(self, pod: Pod) -> bool:
        # A ReplicaSet replaces a pod as soon as it begins to terminate. Others may wait for its end.
        waits = pod.owner is not None and pod.owner.kind not in ("ReplicaSet", "DaemonSet")
        is_evicted = pod.terminating and pod.condition("DisruptionTarget") is not None
        return waits and is_evicted and self._serves(pod) and self._core.replacements.of(pod.uid) is None

    def _block(
        self, case: Case, state: State, why: str, until: float = float("inf"), subject: str = ""
    ) -> None:
        force = case.after(case.rule.spec.force_after_seconds) if case.rule else float("inf")
        self.cases.move(case, state, min(until, force) if force > self._timers.now else until, subject)
        if why:
            self._review.tell(case, "EvictionBlocked", f"Not yet evicted for {cause(case)}: {why}.")
        self._summaries.soon(case.pod.node_name)

    def _pod_changed(self, pod: Pod, gone: bool) -> None:
        node = self._cluster.nodes.get(pod.node_name)
        is_tainted = node is not None and bool(node.taints)
        if not (is_tainted or self.cases or gone or pod.condition(CONDITION)):
            return
        if gone or pod.terminating:
            for case in self.cases.of(pod.uid).values():
                self.cases.close(case)
            self._review.forget(pod.uid)
            self._room.forget(pod.uid)
            self._stale_pods.pop(pod.uid, None)
        elif is_tainted or pod.condition(CONDITION):
            self._stale_pods[pod.uid] = None
        if pod.node_name in self._summaries.told:
            self._summaries.soon(pod.node_name)
        if self.cases:
            self.cases.wake(self._cluster.workloads.key_of(pod))

    def _node_changed(self, old: Node | None, node: Node, gone: bool) -> None:
        if (
            gone
            or old is None
            or (old.labels, old.taints, old.cordoned) != (node.labels, node.taints, node.cordoned)
        ):
            self._earmarks.node_changed(node.name)
        same = old is not None and (old.uid, old.taints, old.tainted_at) == (
            node.uid,
            node.taints,
            node.tainted_at,
        )
        if gone:
            self._review.clock.forget(node.name)
            if not self.cases and node.name not in self._summaries.told:
                # A standby reviews nothing, and must not collect every node that ever was.
                self._stale_nodes.pop(node.name, None)
                return
        elif same or not (node.taints or (old and old.taints)):
            return
        else:
            self._review.clock.observe(old, node, self._timers.now)
        self._stale_nodes[node.name] = None

    def _case_changed(self, case: Case) -> None:
        is_open, pod = self.cases.is_open(case), case.pod
        self._earmarks.follow(case, is_open)
        if pod.owner is not None:
            will_leave = is_open and not case.dry and case.state not in (State.EXEMPT, State.PAUSED)
            if will_leave:
                self._core.pacing.due_to_leave.add(pod.owner.uid, case.key)
            else:
                self._core.pacing.due_to_leave.discard(pod.owner.uid, case.key)
            if not is_open:
                self._core.replacements.drop_written_off(pod.owner.uid)

    def _replacement_changed(self, replacement: Replacement) -> None:
        self.cases.wake(replacement.workload)
        self.cases.wake(replacement.record.namespace)

    def _review_node(self, name: str) -> None:
        del self._stale_nodes[name]
        self._review.node(name, self._timers.now)
        self._summaries.soon(name)

    def _review_pod(self, uid: str) -> None:
        del self._stale_pods[uid]
        if isinstance(pod := self._cluster.get(uid), Pod):
            self._review.pod(pod, self._timers.now)

    def _room_changed(self, old: Record | None, new: Record | None) -> None:
        if self.cases and event_between(old, new).change:
            self._earmarks.room_changed()
            if blocked := self.cases.count(State.NO_ROOM):
                due = self._timers.now + 0.2 + SECONDS_PER_RETRY * blocked
                self._timers.no_later((self, State.NO_ROOM), due, self._check_room)

    def _check_room(self) -> None:
        self._earmarks.retry_the_roomless()
        self._put_in_line(State.NO_ROOM)

    def _put_in_line(self, *states: State) -> None:
        for state in states:
            for case in self.cases.within(state):
                self.cases.move(case, State.IN_LINE)
