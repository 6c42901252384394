"""What must hold when Berth removes a pod."""

from tests.soak.checker import drains, moves, quotas
from tests.soak.checker import fields as f
from tests.soak.checker.checks import Check
from tests.soak.checker.fit import may_fit, obstacles
from tests.soak.checker.past import BURST, RECENT, SLACK, Past
from tests.soak.checker.view import Quorum

PREEMPTED, TAINTED = "PreemptionByScheduler", "DeletionByTaintManager"
EVICTED, DELETED = "EvictionByEvictionAPI", "DeletionByEvictionPolicy"


def reason(pod):
    return f.condition(pod, "DisruptionTarget").get("reason")


def is_move(view, pod):
    return reason(pod) == EVICTED and moves.is_announced(view, pod)


class Removals:
    def __init__(self, past: Past):
        self._past, self._view = past, past.view
        self._lost = []
        """When and which healthy pods went without a drain, and so without asking their budgets."""
        self._replaced = []
        """When and which pods were drained with the promise of a replacement."""
        self.passed_others = set()
        """The UIDs of the pods that were drained while a more important one was due."""

    def judge(self, pod, at):
        """The view shows the pod as it was just before."""
        if reason(pod) is None:
            return [Check.UNMARKED]
        if reason(pod) == PREEMPTED:
            return list(self._preemption(pod, at))
        if not f.is_berths(pod):
            return [Check.FOREIGN_EVICTED]
        verdicts = list((self._no_execute if reason(pod) == TAINTED else self._drain)(pod, at))
        if is_move(self._view, pod):
            verdicts.append([*moves.objections(self._past, pod, at), *self._budgets(pod, at)])
        # One good ground is enough.
        return min(verdicts, key=len, default=[Check.UNTAINTED])

    def lost(self, pod, at):
        if f.owner(pod) and f.is_healthy(pod):
            self._lost.append((at, pod))

    def judge_preemptor(self, event):
        """A Preempted event says: Preempted by pod UID on node NAME. It may end with the pod's own node."""
        words = event["message"].partition(",")[0].split()
        target = event["message"].partition("The preemptor goes to node ")[2] or words[6]
        born, node = self._past.created[words[3]], self._view.all["Node"][target]
        victim = self._past.created[event["involvedObject"]["uid"]].object
        if not self._may_displace(born.object, victim):
            yield Check.PREEMPTOR_RANK
        if self._past.policies["SchedulingPolicy"].forbid(born.object, born.version, f.may_preempt):
            yield Check.PREEMPTOR_FORBIDDEN
        if any(obstacles(born.object, node, [])):
            yield Check.PREEMPTOR_MISFIT

    def _preemption(self, pod, at):
        own = quotas.queue_of(self._view, pod)
        recent = (standing for standing, last in self._past.last_waited.items() if at - last < RECENT)
        waiting = ((quotas.queue_of(self._view, p), f.priority(p)) for p in self._view.on[None].values())
        if not any(
            priority > f.priority(pod) or (own and queue and queue != own)
            for queue, priority in (*recent, *waiting)
        ):
            yield Check.PREEMPTED_FOR_NOBODY

    def _may_displace(self, pod, other):
        return quotas.are_rivals(self._view, pod, other) or f.priority(pod) > f.priority(other)

    def _no_execute(self, pod, at):
        for taint, _, since in self._past.taints(f.node_of(pod), at):
            if taint["effect"] == "NoExecute":
                due = max(since, self._past.bound_at[f.uid(pod)]) + (f.tolerated_for(pod, taint) or 0)
                yield [Check.STILL_TOLERATED] * (at + SLACK < due)

    def _drain(self, pod, at):
        promised = []
        for taint, version, since in self._past.taints(f.node_of(pod), at):
            for specs in self._past.policies["EvictionPolicy"].since(version, at - SLACK):
                for spec in (spec for spec in specs if f.drains(spec, taint)):
                    promised.append(spec.get("requireReplacement"))
                    yield [
                        *self._objections(pod, at, taint, since, spec),
                        *self._outages(pod, at, taint, version, spec),
                    ]
        if promised and all(promised):
            self._replaced.append((at, pod))

    def _objections(self, pod, at, taint, since, spec):
        if spec.get("dryRun"):
            yield Check.DRY_RUN
        if f.is_exempt(pod, taint, spec):
            yield Check.EXEMPT
        if at + SLACK < since + f.drains(spec, taint).get("afterSeconds", 0):
            yield Check.DRAINED_EARLY
        if spec.get("respectDisruptionBudgets", True):
            yield from self._budgets(pod, at)

    def _outages(self, pod, at, taint, version, spec):
        if drains.takes_too_many(self._past, pod, at):
            yield Check.TOO_MANY_DOWN
        if not spec["requireReplacement"]:
            return
        if not self._has_room(pod, at, version):
            yield Check.NO_REPLACEMENT
        if others := drains.more_important(self._past, pod, at, taint, version, spec):
            self.passed_others.add(f.uid(pod))
        if any(drains.takes_their_room(self._past, pod, at, version, theirs) for theirs in others):
            yield Check.ROOM_TO_THE_LESSER

    def _budgets(self, pod, at):
        for budget in self._view.budgets_of(pod):
            if reason(pod) == DELETED:
                yield Check.BUDGET_UNASKED
            lately = (lost for then, lost in self._lost if at - then < BURST)
            unseen = sum(f.selects(budget["spec"]["selector"], lost) for lost in lately)
            if f.is_healthy(pod) and self._view.spare(budget) + unseen < 1:
                yield Check.BUDGET_BROKEN

    def _has_room(self, pod, at, version):
        """For its replacement, and for those of the siblings that have just left the same node."""
        place = f.owner(pod), f.node_of(pod)
        siblings = [
            p for then, p in self._replaced if at - then < BURST and (f.owner(p), f.node_of(p)) == place
        ]

        def may_have_taken_it(other):
            entitled = self._may_displace(other, pod) or f.owner(other) == f.owner(pod)
            return entitled and at - self._past.bound_at[f.uid(other)] < 2 * BURST

        others = [
            node
            for node in self._view.every("Node")
            if f.name(node) != f.node_of(pod) and self._past.may_be_open(pod, node, version)
        ]
        wanted = Quorum(f.name(pod), [pod, *siblings], 1 + len(siblings))
        return may_fit(self._view, wanted, others, without=may_have_taken_it)
