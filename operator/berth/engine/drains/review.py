"""Brings a node's or a pod's cases up to date with its taints, its pods and the policies."""

from collections.abc import Callable

from berth.engine.decisions import EvictionNews, KeepClock
from berth.engine.disruption.exemptions import why_a_drain_leaves
from berth.engine.drains.cases import Case, Cases, State
from berth.engine.drains.clock import CONDITION, TaintClock, stamp
from berth.engine.drains.room import RoomFinder
from berth.engine.mechanisms import Core
from berth.model.nodes.node import Node
from berth.model.nodes.taint import Taint
from berth.model.pods.pod import Pod
from berth.model.policies.eviction import (
    DO_NOT_DISRUPT,
    DrainRule,
    Trigger,
    belongs_to_node,
    exemption,
    protected_until,
    rules_for,
    triggers,
)
from berth.model.workloads.groupings import Namespace
from berth.state.reservations import Purpose

_PUT_BACK = "its controller put it on this node after another was evicted, and would do so again"


class Review:
    """Opens, updates and closes cases as taints, pods and policies change, and tells the pods by events."""

    def __init__(self, core: Core, cases: Cases, room: RoomFinder, serves: Callable[[Pod], bool]) -> None:
        self._core, self._cluster = core, core.cluster
        self._cases, self._room, self._serves = cases, room, serves
        self.clock = TaintClock()
        self._written: dict[str, tuple[str, str]] = {}
        """For each pod, the condition that was last asked for, and the one that it had then."""
        self._drained: dict[str, dict[tuple[Taint, str], frozenset[str]]] = {}
        """By node, taint and controller, the pods that were there at the controller's first eviction."""

    def node(self, name: str, now: float) -> None:
        node, drained = self._cluster.nodes.get(name), self._drained.pop(name, {})
        if kept := {key: pods for key, pods in drained.items() if node and key[0] in node.taints}:
            self._drained[name] = kept
        for pod in self._cluster.pods.on(name):
            self.pod(pod, now)

    def pod(self, pod: Pod, now: float) -> None:
        if pod.terminating or self._cluster.reservations.get(pod.uid):
            return
        node, is_served = self._cluster.nodes.get(pod.node_name), self._serves(pod)
        found = self._triggers(pod, node) if node and is_served else []
        self._update(pod, found, now)
        if is_served:
            self._keep_clock(pod, found)

    def evicted(self, case: Case) -> None:
        pod = case.pod
        if pod.owner is not None:
            drained, key = self._drained.setdefault(pod.node_name, {}), (case.trigger.taint, pod.owner.uid)
            if key not in drained:
                neighbours = self._cluster.pods.on(pod.node_name)
                drained[key] = frozenset(
                    o.uid for o in neighbours if o.owner and o.owner.uid == pod.owner.uid
                )

    def forget(self, uid: str) -> None:
        self._written.pop(uid, None)

    def tell(self, case: Case, reason: str, text: str) -> None:
        """Records an event on the pod, unless it would only repeat the last."""
        message = f"Dry run: {text}" if case.dry else text
        if message != case.told:
            case.told = message
            self._core.outbox.append(EvictionNews(case.pod, reason, message))

    def _exemption(self, pod: Pod, trigger: Trigger) -> str | None:
        return why_a_drain_leaves(pod, trigger, self._cluster, self._core.settings)

    def _triggers(self, pod: Pod, node: Node) -> list[Trigger]:
        rules = list(self._cluster.objects.all(DrainRule))
        namespace = self._cluster.objects.get(Namespace, pod.namespace)
        if namespace is None and any(rule.choice.namespaces.requirements for rule in rules):
            return []
        own = rules_for(pod, namespace.labels if namespace else {}, rules)
        found = (trigger for taint in node.taints for trigger in triggers(pod, taint, own))
        return [trigger for trigger in found if not (belongs_to_node(pod) and self._exemption(pod, trigger))]

    def _update(self, pod: Pod, found: list[Trigger], now: float) -> None:
        candidates = []
        for trigger in found:
            start = self.clock.start(pod, trigger.taint)
            due = start + trigger.grace if trigger.grace else min(start, now)
            candidates.append(Case(pod, trigger, max(due, protected_until(pod, trigger))))
        before = self._cases.of(pod.uid)
        # Of one policy's triggers the earliest counts, and one that spares the pod comes last.
        candidates.sort(
            key=lambda case: (self._exemption(pod, case.trigger) is not None, case.due), reverse=True
        )
        for policy, case in {case.policy: case for case in candidates}.items():
            self._adopt(before.pop(policy, None), case, now)
        for case in before.values():
            self._cases.close(case)
            others = {other.state for other in self._cases.of(pod.uid).values() if not other.dry}
            if case.dry:
                self._room.release(pod.uid, Purpose.REHEARSED)
            elif not {case.state, *others} & {State.EVICTING, State.DONE} and case.refusals:
                # An eviction that was in doubt is not tried again.
                self._core.replacements.cancel(pod.uid)
            if case.state not in (State.DONE, State.EXEMPT):
                self.tell(case, "EvictionCancelled", f"Will no longer be evicted for {cause(case)}.")

    def _adopt(self, known: Case | None, fresh: Case, now: float) -> None:
        if known is not None and known.dry != fresh.dry:
            self._cases.close(known)
            self._room.release(known.pod.uid, Purpose.REHEARSED)
            known = None
        case, spared = known or fresh, self._spared(fresh)
        if known is None:
            self._cases.open(case)
        else:
            same = known.trigger == fresh.trigger and (
                known.due == fresh.due or max(known.due, fresh.due) <= now
            )
            same = same and (known.pod.ready, known.pod.labels) == (fresh.pod.ready, fresh.pod.labels)
            case.pod, case.trigger, case.due = fresh.pod, fresh.trigger, known.due if same else fresh.due
            under_way = case.state in (State.EVICTING, State.DONE)
            if under_way and (case.state is State.DONE or not (spared or case.due > now or _paused(case))):
                return
            if same and not under_way and (case.state is State.EXEMPT) == bool(spared):
                return
        if case.state is State.EXEMPT:
            case.exempt_until = now
        if spared:
            self._cases.move(case, State.EXEMPT)
            self.tell(case, "EvictionSkipped", f"Stays despite {cause(case)}: {spared}.")
        elif _paused(case):
            self._cases.move(case, State.PAUSED)
            self.tell(case, "EvictionBlocked", f"Not evicted for {cause(case)}: the policy is not valid.")
        elif case.due > now:
            self._cases.move(case, State.COUNTING, case.due)
            why = cause(case)
            if case.due == protected_until(case.pod, case.trigger):
                why += f", when its {DO_NOT_DISRUPT} has run out"
            self.tell(case, "EvictionPlanned", f"Will be evicted at {stamp(case.due)} for {why}.")
        else:
            self._cases.move(case, State.IN_LINE)
            if case.rule and not case.told:
                rate = case.rule.spec.max_per_minute
                self.tell(
                    case,
                    "EvictionPlanned",
                    f"Will be evicted for {cause(case)}, in its turn at {rate} a minute.",
                )

    def _spared(self, case: Case) -> str | None:
        pod = case.pod
        earlier = (
            self._drained.get(pod.node_name, {}).get((case.trigger.taint, pod.owner.uid))
            if pod.owner
            else None
        )
        looping = case.rule is not None and earlier is not None and pod.uid not in earlier
        return self._exemption(pod, case.trigger) or (
            _PUT_BACK if looping and case.trigger.taint.effect != "NoExecute" else None
        )

    def _keep_clock(self, pod: Pod, found: list[Trigger]) -> None:
        timed = dict.fromkeys(trigger.taint for trigger in found if _is_timed(pod, trigger))
        condition = pod.condition(CONDITION)
        wanted, present = self.clock.note(pod, timed), condition.message if condition else ""
        if wanted == present:
            self._written.pop(pod.uid, None)
        elif self._written.get(pod.uid) != (wanted, present):
            self._written[pod.uid] = wanted, present
            self._core.outbox.append(KeepClock(pod, wanted))


def cause(case: Case) -> str:
    taint = case.trigger.taint
    under = f" under EvictionPolicy {case.policy}" if case.policy else ""
    return f"the taint {taint.key}:{taint.effect} on {case.pod.node_name}{under}"


def _paused(case: Case) -> bool:
    return case.rule is not None and case.rule.problem is not None


def _is_timed(pod: Pod, trigger: Trigger) -> bool:
    """Whether anything hangs on when the taint came."""
    if trigger.rule is None:
        return trigger.grace is not None
    spec = trigger.rule.spec
    timers = (trigger.grace, spec.force_after_seconds, spec.replacement_wait_seconds)
    return not spec.dry_run and exemption(pod, trigger) is None and any(t is not None for t in timers)
