"""Evicts the pods whose time has come, as far as rates, budgets and room allow."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from random import Random

from berth.engine.core import Core
from berth.engine.decisions import DrainNews, Evict
from berth.engine.drains.cases import Case, Cases, State
from berth.engine.drains.clock import CONDITION
from berth.engine.drains.replacements import Replacements
from berth.engine.drains.review import Review, cause
from berth.engine.hooks.profile import Profile
from berth.model.errors import BerthError
from berth.model.eviction import DrainRule
from berth.model.groupings import Namespace
from berth.model.kind import Unavailable
from berth.model.node import Node
from berth.model.pod import Pod
from berth.model.record import Record
from berth.model.upstream_gangs import UpstreamGroup
from berth.state.changes import event_between

_MOST_IN_FLIGHT = 16
"""Evictions share their rank with Bindings, which a dead zone's worth of them must not hold up."""
_SUMMARY_DELAY = 1.0
_LONGEST_RETRY = 60.0


class Evictor:
    def __init__(
        self, core: Core, serves: Callable[[Pod], bool], profile_of: Callable[[Pod], Profile | None]
    ) -> None:
        self._core, self._cluster, self._timers, self._profile_of = (
            core,
            core.cluster,
            core.timers,
            profile_of,
        )
        self._budgets = core.removals.budgets
        self.cases = Cases(core.timers)
        self.replacements = Replacements(core, Random(core.settings.seed))
        self.evicted: Counter[str] = Counter()
        """By the policy's UID, or "" for the NoExecute contract."""
        self._review = Review(core, self.cases, self.replacements, serves)
        self._stale: dict[str, None] = {}
        """Nodes to review because taints or policies changed."""
        self._touched: dict[str, None] = {}
        """Nodes to review because a pod did. These hold up no eviction elsewhere."""
        self._summarised: dict[str, str | None] = {}
        self._in_flight: dict[str, Case] = {}
        self._resumed = False
        core.removals.on_end[Evict], self._budgets.on_easing = self._ended, self._check_budgets_soon
        core.ledger.listeners.append(self._room_changed)

    def changed(self, old: Record | None, new: Record | None) -> None:
        """For what the watch shows."""
        record = new or old
        if isinstance(record, Pod):
            self._pod_changed(record, new is None)
        elif isinstance(record, Node):
            self._node_changed(old if isinstance(old, Node) else None, record, new is None)
        elif (isinstance(record, DrainRule | Namespace) and old != new) or (
            isinstance(record, UpstreamGroup | Unavailable) and self.cases and event_between(old, new).change
        ):
            self.review_all()

    def review_all(self) -> None:
        self._stale |= dict.fromkeys(node.name for node in self._cluster.nodes if node.taints)
        if self.cases.count(State.NO_ROOM):
            self._timers.at((self, State.NO_ROOM), self._timers.now, self._check_room)

    def step(self, room_is_known: bool) -> bool:
        """Does a little, and returns whether there was anything to do.

        Just after a start, free room may belong to replacements that have yet to be placed.
        """
        now = self._timers.now
        if self._stale:
            # All of them before any eviction, so that the lowest priority really goes first.
            self._review_node(next(iter(self._stale)), now)
            return True
        worked = bool(self._touched)
        if worked:
            self._review_node(next(iter(self._touched)), now)
        for case in self.cases.turns(now) if self.cases and len(self._in_flight) < _MOST_IN_FLIGHT else ():
            if case.pod.node_name in self._touched:
                self.cases.move(case, State.IN_LINE)
                self._review_node(case.pod.node_name, now)
            elif room_is_known or case.rule is None or not case.rule.spec.require_replacement:
                self._take_turn(case, now)
            else:
                self.cases.move(case, State.COUNTING, now + 0.5)
            worked = True
        return worked

    def is_wanted(self, evict: Evict, now: float) -> bool:
        """Asked before each request, since the taint may have been lifted while it was queued."""
        self._timers.now = now
        if evict.pod.node_name in self._stale or evict.pod.node_name in self._touched:
            self._review_node(evict.pod.node_name, now)
        case = self._in_flight.get(evict.pod.uid)
        return case is not None and self.cases.is_open(case) and case.state is State.EVICTING

    def _ended(self, evict: Evict, refusal: str | None, in_doubt: bool) -> None:
        """An empty refusal is not worth an event. One `in_doubt` may have evicted the pod all the same."""
        case, now = self._in_flight.pop(evict.pod.uid), self._timers.now
        pod = self._cluster.get(evict.pod.uid)
        if refusal is None:
            self.evicted[case.rule.uid if case.rule else ""] += 1
            self._review.tell(case, "Evicted", evict.message)
        elif not in_doubt or (isinstance(pod, Pod) and not pod.terminating and not self.cases.is_open(case)):
            self.replacements.release(case.pod.uid, dry=False)
        else:
            self.replacements.lapse_later(case.pod.uid)
        if not self.cases.is_open(case) or (refusal is not None and case.state is not State.EVICTING):
            return
        if refusal is None:
            self.cases.move(case, State.DONE)
            return
        case.refusals += 1
        self.cases.refund_turn(case)
        retry = now + min(_LONGEST_RETRY, 2.0 ** min(case.refusals - 1, 8))
        self._block(case, State.REFUSED, refusal, now, retry)

    def _pod_changed(self, pod: Pod, gone: bool) -> None:
        node = self._cluster.nodes.get(pod.node_name)
        if not (node and node.taints) and not self.cases and pod.condition(CONDITION) is None and not gone:
            return
        if gone or pod.terminating:
            for case in self.cases.of(pod.uid).values():
                self.cases.close(case)
            self._review.forget(pod.uid)
        if gone:
            self.replacements.original_gone(pod.uid)
        if (node and node.taints) or (not gone and pod.condition(CONDITION)):
            self._touched[pod.node_name] = None

    def _node_changed(self, old: Node | None, node: Node, gone: bool) -> None:
        same = old is not None and (old.uid, old.taints, old.tainted_at) == (
            node.uid,
            node.taints,
            node.tainted_at,
        )
        if gone:
            self._review.clock.forget(node.name)
            if not self.cases and node.name not in self._summarised:
                # A standby reviews nothing, and must not collect every node that ever was.
                self._stale.pop(node.name, None)
                self._touched.pop(node.name, None)
                return
        elif same or not (node.taints or (old and old.taints)):
            return
        else:
            self._review.clock.observe(old, node, self._timers.now)
        self._stale[node.name] = None

    def _review_node(self, name: str, now: float) -> None:
        self._stale.pop(name, None)
        self._touched.pop(name, None)
        self._review.node(name, now)
        self._summarise_soon(name, now)

    def _take_turn(self, case: Case, now: float) -> None:
        pod, spec = case.pod, case.rule.spec if case.rule else None
        if not case.dry and pod.uid in self._in_flight:
            self.cases.move(case, State.COUNTING, now + 1)
            return
        forced = spec is not None and now >= case.after(spec.force_after_seconds)
        asks_budgets = spec is not None and spec.respect_disruption_budgets and not forced
        if asks_budgets and (budget := self._budgets.spent(pod)):
            self._block(case, State.NO_BUDGET, f"PodDisruptionBudget {budget} allows no disruption now", now)
            return
        waits_for_room = (
            case.after(spec.replacement_wait_seconds) if spec and spec.require_replacement else now
        )
        lack = self._reserve_room(case) if spec and spec.require_replacement else None
        if lack and now < waits_for_room and not forced:
            self._block(case, State.NO_ROOM, lack, now, waits_for_room)
            return
        self.cases.spend_turn(case, now)
        if case.dry:
            self.cases.move(case, State.DONE)
            self._review.tell(case, "EvictionDryRun", f"Would now be evicted for {cause(case)}.")
            return
        self.cases.move(case, State.EVICTING)
        self._in_flight[pod.uid] = case
        self._review.evicted(case)
        message = f"Evicted for {cause(case)}{', by force' * forced}."
        self._core.removals.request(Evict(pod, case.trigger.taint, case.policy, message, asks_budgets))

    def _reserve_room(self, case: Case) -> str | None:
        """Returns why there is none."""
        if not self._resumed:
            self._resumed = True
            self._reserve_for_earlier_evictions()
        pod, successor = case.pod, self.replacements.successor(case.pod, case.dry)
        self.replacements.release(pod.uid, case.dry)
        if (profile := self._profile_of(successor)) is None or successor.spec.unsupported:
            return "Berth could not place its replacement"
        try:
            found = self.replacements.find(pod, profile, case.dry)
        except BerthError as error:
            return str(error)
        if not isinstance(found, str):
            return f"its replacement would fit nowhere: {found.message().removesuffix('.')}"
        self.replacements.reserve(pod, found, case.dry)
        return None

    def _reserve_for_earlier_evictions(self) -> None:
        """After a restart, pods may be on their way out whose replacements have yet to be made."""
        for node in [node for node in self._cluster.nodes if node.taints]:
            for pod in [pod for pod in self._cluster.pods.on(node.name) if pod.terminating and pod.owner]:
                # A ReplicaSet replaces a pod as soon as it begins to terminate. Others may wait for its end.
                replaced = pod.owner is not None and pod.owner.kind in ("ReplicaSet", "DaemonSet")
                if not replaced and pod.condition("DisruptionTarget") and (profile := self._profile_of(pod)):
                    with suppress(BerthError):
                        if isinstance(found := self.replacements.find(pod, profile, dry=False), str):
                            self.replacements.reserve(pod, found, dry=False)

    def _block(self, case: Case, state: State, why: str, now: float, until: float = float("inf")) -> None:
        force = case.after(case.rule.spec.force_after_seconds) if case.rule else float("inf")
        self.cases.move(case, state, min(until, force) if force > now else until)
        if why:
            self._review.tell(case, "EvictionBlocked", f"Not yet evicted for {cause(case)}: {why}.")
        self._summarise_soon(case.pod.node_name, now)

    def _room_changed(self, old: Record | None, new: Record | None) -> None:
        if (blocked := self.cases.count(State.NO_ROOM)) and event_between(old, new).change:
            # However busy the cluster, asking again for every blocked pod takes a small share of the time.
            self._timers.no_later(
                (self, State.NO_ROOM), self._timers.now + 0.2 + 0.005 * blocked, self._check_room
            )

    def _check_room(self) -> None:
        for case in self.cases.within(State.NO_ROOM):
            self.cases.move(case, State.IN_LINE)

    def _check_budgets_soon(self, namespace: str) -> None:
        if self.cases.count(State.NO_BUDGET):
            self._timers.no_later(
                (self, Namespace, namespace), self._timers.now, partial(self._check_budgets, namespace)
            )

    def _check_budgets(self, namespace: str) -> None:
        for case in self.cases.within(State.NO_BUDGET):
            if case.pod.namespace == namespace and not self._budgets.spent(case.pod):
                self.cases.move(case, State.IN_LINE)

    def _summarise_soon(self, node: str, now: float) -> None:
        self._timers.no_later((self, Node, node), now + _SUMMARY_DELAY, partial(self._summarise, node))

    def _summarise(self, name: str) -> None:
        if name in self._stale or name in self._touched:
            self._review.node(name, self._timers.now)
        node = self._cluster.nodes.get(name)
        summary, before = self._review.remains(node) if node else None, self._summarised.pop(name, None)
        if node is not None and summary is not None:
            self._summarised[name] = summary
            if summary != before:
                self._core.outbox.append(DrainNews(node, summary))
