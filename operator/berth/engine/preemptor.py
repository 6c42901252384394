"""Acts on a preemption plan: dooms the victims, and promises their room to the pod that displaces them."""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from berth.engine.decisions import PREEMPTED, Preempt
from berth.engine.filtering import Verdict
from berth.engine.ledger import Ledger
from berth.engine.victims import Plan
from berth.model.groupings import Budget
from berth.model.pod import Pod

REFUSAL_SECONDS = 300.0
"""How long a pod that could not be deleted is left alone."""


class Preemptor:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._cluster = ledger, ledger.cluster
        self._doomed: set[str] = set()
        """The UIDs of victims that are still there."""
        self._charged: dict[str, list[Budget]] = {}
        """For each doomed pod that has budgets, the versions that did not know of its fate."""
        self._refused: dict[str, float] = {}

    def awaits_victims(self, pod: Pod, verdict: Verdict) -> bool:
        """Whether room is already being made on the pod's nominated node, so nobody else need go."""
        node = self._cluster.nominations.node_of(pod.uid)
        row = self._cluster.nodes.row(node)
        if row is None or not verdict.curable()[row]:
            return False
        return self.is_clearing(node, pod)

    def is_clearing(self, node: str, pod: Pod) -> bool:
        return any(
            other.priority < pod.priority and self._leaving(other) for other in self._cluster.pods.on(node)
        )

    def spared(self, now: float) -> frozenset[str]:
        """The UIDs of pods whose deletion was refused lately."""
        return frozenset(uid for uid, moment in self._refused.items() if now < moment + REFUSAL_SECONDS)

    @contextmanager
    def budgets_as_they_will_be(self) -> Iterator[None]:
        """A burst of preemptions outruns the budgets' controller, and must not spend one allowance twice."""
        cluster = self._cluster
        charges: dict[str, set[str]] = {}
        for uid, budgets in self._charged.items():
            victim = cluster.get(uid)
            for budget in budgets:
                if isinstance(victim, Pod) and (not victim.terminating or cluster.get(budget.uid) == budget):
                    charges.setdefault(budget.uid, set()).add(victim.name)
        with cluster.trial():
            for uid, names in charges.items():
                if isinstance(present := cluster.get(uid), Budget):
                    allowed = present.disruptions_allowed - len(names - present.disrupted_pods)
                    counted = present.disrupted_pods | names
                    cluster.put(
                        msgspec.structs.replace(present, disruptions_allowed=allowed, disrupted_pods=counted)
                    )
            yield

    def carry_out(self, pod: Pod, plan: Plan) -> None:
        ledger = self._ledger
        ledger.nominate(pod, plan.node)
        # A victim that was refused once goes first and alone, or the others might die for nothing again.
        chosen = [victim for victim in plan.victims if victim.uid in self._refused] or plan.victims
        victims = tuple(
            victim for victim in chosen if not victim.terminating and victim.uid not in self._doomed
        )
        self._doomed.update(victim.uid for victim in chosen)
        for victim in victims:
            if budgets := self._cluster.objects.selecting(Budget, victim.namespace, victim.labels):
                self._charged[victim.uid] = budgets
        if victims:
            ledger.outbox.append(Preempt(pod, plan.node, victims))
        for nominee in list(self._cluster.nominations.on(plan.node)):
            # Another scheduler's nominations are its own to clear.
            if nominee.priority < pod.priority and (waiting := ledger.queue.get(nominee.uid)):
                ledger.nominate(waiting.pod, "")
                ledger.queue.nudge(nominee.uid)

    def failed(self, uid: str, victim_uid: str, message: str, now: float) -> None:
        ledger = self._ledger
        self.gone(victim_uid)
        if isinstance(victim := self._cluster.get(victim_uid), Pod):
            self._refused[victim_uid] = now
            # Other pods may have counted on that room too.
            for nominee in self._cluster.nominations.on(victim.node_name):
                ledger.queue.nudge(nominee.uid)
        if uid not in ledger.assumed and (waiting := ledger.queue.get(uid)):
            ledger.fail(waiting, message, now)

    def gone(self, uid: str) -> None:
        self._doomed.discard(uid)
        self._charged.pop(uid, None)
        self._refused.pop(uid, None)

    def _leaving(self, pod: Pod) -> bool:
        condition = pod.condition("DisruptionTarget")
        marked = condition is not None and condition.status == "True" and condition.reason == PREEMPTED
        return pod.uid in self._doomed or (pod.terminating and marked)
