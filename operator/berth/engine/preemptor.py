"""Acts on a preemption plan: dooms the victims, and promises their room to the pod that displaces them."""

from berth.engine.decisions import PREEMPTED, Preempt
from berth.engine.filtering import Verdict
from berth.engine.ledger import Ledger
from berth.engine.victims import Plan
from berth.model.pod import Pod


class Preemptor:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._doomed: dict[str, str] = {}
        """The UIDs of victims that are still there, each with that of the pod that displaced it."""

    def awaits_victims(self, pod: Pod, verdict: Verdict) -> bool:
        """Whether room is already being made on the pod's nominated node, so nobody else need go."""
        cluster = self._ledger.cluster
        node = cluster.nominations.node_of(pod.uid)
        row = cluster.nodes.row(node)
        if row is None or not verdict.curable()[row]:
            return False
        return any(other.priority < pod.priority and self._leaving(other) for other in cluster.pods.on(node))

    def carry_out(self, pod: Pod, plan: Plan) -> None:
        ledger = self._ledger
        ledger.nominate(pod, plan.node)
        victims = tuple(
            victim for victim in plan.victims if not victim.terminating and victim.uid not in self._doomed
        )
        for victim in plan.victims:
            self._doomed.setdefault(victim.uid, pod.uid)
        if victims:
            ledger.outbox.append(Preempt(pod, plan.node, victims))
        for nominee in list(ledger.cluster.nominations.on(plan.node)):
            # Another scheduler's nominations are its own to clear.
            if nominee.priority < pod.priority and (waiting := ledger.queue.get(nominee.uid)):
                ledger.nominate(waiting.pod, "")
                ledger.queue.nudge(nominee.uid)

    def failed(self, uid: str, message: str, now: float) -> None:
        ledger = self._ledger
        for victim in [victim for victim, preemptor in self._doomed.items() if preemptor == uid]:
            del self._doomed[victim]
            # Other pods may have counted on that room too.
            if isinstance(spared := ledger.cluster.get(victim), Pod):
                for nominee in ledger.cluster.nominations.on(spared.node_name):
                    ledger.queue.nudge(nominee.uid)
        if uid not in ledger.assumed and (waiting := ledger.queue.get(uid)):
            ledger.fail(waiting, message, now)

    def gone(self, uid: str) -> None:
        self._doomed.pop(uid, None)

    def _leaving(self, pod: Pod) -> bool:
        condition = pod.condition("DisruptionTarget")
        marked = condition is not None and condition.status == "True" and condition.reason == PREEMPTED
        return pod.uid in self._doomed or (pod.terminating and marked)
