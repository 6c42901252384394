"""Brings one node's cases up to date with its taints, its pods and the policies."""

from collections import Counter
from collections.abc import Callable

from berth.engine.core import Core
from berth.engine.decisions import EvictionNews, KeepClock
from berth.engine.drains.cases import Case, Cases, State
from berth.engine.drains.clock import CONDITION, TaintClock, stamp
from berth.engine.drains.replacements import Replacements
from berth.model.eviction import (
    DO_NOT_DISRUPT,
    DrainRule,
    Trigger,
    belongs_to_node,
    exemption,
    protected_until,
    rules_for,
    triggers,
)
from berth.model.groupings import Namespace
from berth.model.node import Node
from berth.model.pod import Pod
from berth.model.taint import Taint

_PUT_BACK = "its controller put it on this node after another was evicted, and would do so again"


class Review:
    def __init__(
        self, core: Core, cases: Cases, replacements: Replacements, serves: Callable[[Pod], bool]
    ) -> None:
        self._core, self._cluster = core, core.cluster
        self._exemption = core.removals.exemption
        self._cases, self._replacements, self._serves = cases, replacements, serves
        self.clock = TaintClock()
        self._written: dict[str, tuple[str, str]] = {}
        """For each pod, the condition that was last asked for, and the one that it had then."""
        self._drained: dict[str, dict[tuple[Taint, str], frozenset[str]]] = {}
        """By node, taint and controller, the pods that were there at the controller's first eviction."""

    def node(self, name: str, now: float) -> None:
        node, rules = self._cluster.nodes.get(name), list(self._cluster.objects.all(DrainRule))
        drained = self._drained.pop(name, {})
        if kept := {key: pods for key, pods in drained.items() if node and key[0] in node.taints}:
            self._drained[name] = kept
        for pod in self._cluster.pods.on(name):
            if pod.terminating or self._cluster.reservations.get(pod.uid):
                continue
            found = self._triggers(pod, node, rules) if node and self._serves(pod) else []
            self._update(pod, found, now)
            if self._serves(pod):
                self._keep_clock(pod, found)

    def evicted(self, case: Case) -> None:
        pod = case.pod
        if pod.owner is not None:
            present = frozenset(other.uid for other in self._cluster.pods.on(pod.node_name))
            self._drained.setdefault(pod.node_name, {}).setdefault(
                (case.trigger.taint, pod.owner.uid), present
            )

    def forget(self, uid: str) -> None:
        self._written.pop(uid, None)

    def tell(self, case: Case, reason: str, text: str) -> None:
        """An event on the pod, unless it would only repeat the last."""
        message = f"{'Dry run: ' * case.dry}{text}"
        if message != case.told:
            case.told = message
            self._core.outbox.append(EvictionNews(case.pod, reason, message))

    def remains(self, node: Node) -> str | None:
        """What is still on a node that a policy drains. It names no pods, since anyone may read it."""
        rules = self._cluster.objects.all(DrainRule)
        names = sorted(r.name for r in rules if not r.spec.dry_run and any(map(r.governing, node.taints)))
        if not names:
            return None
        counts = Counter(map(self._standing, self._cluster.pods.on(node.name)))
        listed = ", ".join(f"{count} {what}" for what, count in sorted(counts.items()))
        return f"EvictionPolicy {', '.join(names)} drains this node. Pods that remain: {listed or 'none'}."

    def _standing(self, pod: Pod) -> str:
        states = [case.state for case in self._cases.of(pod.uid).values() if not case.dry]
        if pod.terminating or State.DONE in states:
            return "terminating"
        if belongs_to_node(pod):
            return "of DaemonSets or static"
        if not self._serves(pod):
            return f"of the scheduler {pod.spec.scheduler_name}"
        if not states:
            return "that tolerate the taint or that no policy chooses"
        return (
            "waiting" if any(s.waiting for s in states) else "exempt" if State.EXEMPT in states else "blocked"
        )

    def _triggers(self, pod: Pod, node: Node, rules: list[DrainRule]) -> list[Trigger]:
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
            if case.dry or not {case.state, *others} & {State.EVICTING, State.DONE}:
                self._replacements.release(pod.uid, case.dry)
            if case.state not in (State.DONE, State.EXEMPT):
                self.tell(case, "EvictionCancelled", f"Will no longer be evicted for {cause(case)}.")

    def _adopt(self, known: Case | None, fresh: Case, now: float) -> None:
        if known is not None and known.dry != fresh.dry:
            self._cases.close(known)
            self._replacements.release(known.pod.uid, dry=True)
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
            protected = case.due == protected_until(case.pod, case.trigger)
            why = cause(case) + f", when its {DO_NOT_DISRUPT} has run out" * protected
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
