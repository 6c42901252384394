"""The turn of a lone pod that fits nowhere or is over its limit: it is planned for, parked and told why."""

from math import inf

from berth.engine.core.removals import REFUSAL_SECONDS
from berth.engine.core.search import Steps
from berth.engine.core.transaction import Transaction
from berth.engine.core.victims import pods_of
from berth.engine.decisions import AskAboutVictims, Displacement
from berth.engine.hooks.filtering import Verdict, assess
from berth.engine.mechanisms import Core
from berth.engine.pending.groups import SHARING
from berth.engine.pending.waiting import Group, PodState, Waiting
from berth.engine.placement.cycle import OUTSIDE_RETRY, Cycle
from berth.engine.placement.extenders import EXTENDERS, Advice
from berth.engine.placement.room import Member
from berth.engine.planner.blaming import MemberFailed
from berth.engine.planner.carrying_out import Executor, Outdated
from berth.engine.planner.diagnosis import Diagnoses
from berth.engine.planner.layouts import Layout
from berth.engine.planner.plan import Outcome, Plan
from berth.engine.planner.planner import Planner, nominating
from berth.engine.planner.request import Request
from berth.engine.planner.rights import may_remove_pods
from berth.engine.planner.search import Effort
from berth.engine.policies.profile import Profile, is_node_local
from berth.engine.reasons import OVER_QUOTA, UNSCHEDULABLE, Stated, WaitReason
from berth.engine.sharing.limits import over_limit
from berth.model.pods.pod import Pod
from berth.plugins import Change, Cluster, Event
from berth.state.reservations import Purpose

_EASES_A_LIMIT = Change.POD_REMOVED | Change.POD_SHRUNK | Change.POD_LABELS | Change.DEVICES | Change.NODES


class PodTurns:
    def __init__(
        self, core: Core, cycle: Cycle, planner: Planner, executor: Executor, diagnoses: Diagnoses
    ) -> None:
        self._core, self._cluster, self._queue, self._cycle = core, core.cluster, core.queue, cycle
        self._planner, self._executor, self._diagnoses = planner, executor, diagnoses
        cycle.on_no_room = self._turn

    def _turn(self, waiting: Waiting, profile: Profile, verdict: Verdict, advice: Advice) -> Steps[None]:
        core, cluster, pod = self._core, self._cluster, waiting.pod
        member = Member(pod, profile, cluster.reservations.node_of(pod.uid, Purpose.NOMINATION))
        request = Request([member], None, cluster, self._cycle.random).avoiding(_vetoed(verdict, cluster))
        gives_back, version = core.give_back(waiting), core.ledger.version
        alone = gives_back or bool(profile.extenders) or core.removals.spares_any()
        has_turn = self._planner.keepers.has_turn(pod.uid)
        plan = Plan()
        if gives_back:
            plan = Plan(Outcome.UNDECIDED)
        elif self._planner.could_plan(request) and self._should_plan(
            waiting, profile, verdict, alone or has_turn
        ):
            if (found := (yield from self._plan(waiting, request, verdict, advice))) is None:
                return
            plan = found
            if core.ledger.version != version:
                # The cluster changed during a pause. No victim must go if that has made room for the pod.
                latest = advice.narrow(assess(pod, profile, cluster), cluster)
                if latest is None or (latest.feasible.any() and not over_limit([pod], cluster, now=True)):
                    self._queue.move(waiting, PodState.READY)
                    return
                verdict = latest
            if not (yield from self._act_on(plan, request, waiting)):
                return
        else:
            core.ledger.nominate(pod, "")
            self._planner.keepers.planned(pod.uid, waiting, [], is_nominated=False)
            plan.facts = waiting.group.facts if waiting.group else ()
        # A pod that has passed its turn on goes back to those like it, which so need not try in turn.
        alone = alone or core.removals.spares_any() or self._planner.keepers.has_turn(pod.uid)
        self._park(waiting, profile, verdict, plan, alone)
        if waiting.group and (
            gives_back or advice.victims is not None or EXTENDERS in verdict.blockers(True)
        ):
            self._queue.groups.wake_at(waiting.group, core.timers.now + OUTSIDE_RETRY)
        elif waiting.group and core.removals.spares_any():
            self._queue.groups.wake_at(waiting.group, core.timers.now + REFUSAL_SECONDS)

    def _should_plan(self, waiting: Waiting, profile: Profile, verdict: Verdict, alone: bool) -> bool:
        """A pod that joins others like it need not, since they found no plan or are looking for one now."""
        group = self._queue.groups.join(waiting, self._group_for(waiting.pod, profile, verdict, alone))
        return alone or group.awake is waiting or self._cluster.reservations.get(waiting.pod.uid) is not None

    def _plan(
        self, waiting: Waiting, request: Request, verdict: Verdict, advice: Advice
    ) -> Steps[Plan | None]:
        """None if a plugin has failed, or the turn is to go on once the extenders have answered."""
        ignored = self._cycle.giving_way.yielding_nominees(waiting.pod)
        try:
            plan = yield from self._planner.plan(request, waiting, ignored)
        except MemberFailed as failure:
            self._core.fail(waiting, failure.cause)
            return None
        judges = tuple(extender for extender in advice.extenders if extender.preempt_verb)
        if not (judges and plan.outcome is Outcome.NOMINATE and any(each.is_costly for each in plan.victims)):
            return plan
        if any(victim.is_for_the_limit for victim in plan.victims):
            return plan
        [member], rights = request.members, self._planner.rights_of(request)
        search = self._planner.search(request, rights.ways(rights.reclaim()), Effort())
        if advice.victims is None:
            options = yield from search.options(member, assess(member.pod, member.profile, self._cluster))
            proposed = (
                Displacement(each.site.node, pods_of(each.victims), sum(v.violations for v in each.victims))
                for each in options
            )
            self._cycle.consultations.ask(waiting, AskAboutVictims(waiting.pod, judges, tuple(proposed)))
            return None
        answers = advice.victims.by_node.items()
        amended = ((broken, search.amended(member, node, uids)) for node, (uids, broken) in answers)
        for _, option in sorted(
            ((n, each) for n, each in amended if each), key=lambda pair: (pair[0], pair[1].cost[2:])
        ):
            with Transaction(self._cluster) as transaction:
                if placement := (yield from search.take(option, transaction)):
                    return nominating(Layout([placement]))
        return Plan()

    def _act_on(self, plan: Plan, request: Request, waiting: Waiting) -> Steps[bool]:
        """Returns whether the pod is to be parked."""
        if plan.outcome is Outcome.BIND:
            self._cycle.take(waiting, plan.placements[0].node)
            return False
        removes = (
            plan.outcome is Outcome.NOMINATE and not plan.moves and any(v.is_costly for v in plan.victims)
        )
        if removes and self._cycle.giving_way.holds_back_preemption(waiting):
            return False
        try:
            yield from self._executor.carry_out(plan, request, waiting, lambda: True)
        except Outdated:
            self._queue.move(waiting, PodState.READY)
            return False
        return True

    def _park(self, waiting: Waiting, profile: Profile, verdict: Verdict, plan: Plan, alone: bool) -> None:
        cluster, pod = self._cluster, waiting.pod
        over = over_limit([pod], cluster, now=True)
        alone = alone or plan.outcome is Outcome.KEEP_ROOM or plan.is_last_resort
        alone = alone or (over is not None and plan.outcome is Outcome.NOMINATE)
        group = self._queue.park(waiting, self._group_for(pod, profile, verdict, alone))
        group.facts = plan.facts
        if plan.look_again_at < inf:
            self._queue.wake_at(waiting, plan.look_again_at, alone=plan.outcome is Outcome.NOMINATE)
        kept_on = plan.placements[0].node if plan.outcome is Outcome.KEEP_ROOM else ""
        if over is not None:
            why = WaitReason(
                OVER_QUOTA, (over,), place=self._queue.line.place_of(waiting), room_kept_on=kept_on
            )
        else:
            remedy = self._diagnoses.remedy(waiting, group, profile, verdict)
            why = WaitReason(
                UNSCHEDULABLE, (Stated(verdict.message()), *plan.facts), remedy, room_kept_on=kept_on
            )
        self._core.report(waiting, why)

    def _group_for(self, pod: Pod, profile: Profile, verdict: Verdict, alone: bool) -> Group:
        core, cluster = self._core, self._cluster
        if over_limit([pod], cluster, now=True):
            key = pod.uid if alone else profile.signature(pod, cluster)
            return Group((OVER_QUOTA, key), _EASES_A_LIMIT.value | SHARING, self._is_worth_telling_again)
        makes_room = self._planner.may_move_pods or (
            may_remove_pods(Member(pod, profile), core)
            and (cluster.quotas.active or bool(cluster.pods.outranked_by(pod)))
        )
        blockers, nominated = verdict.blockers(makes_room), cluster.reservations.get(pod.uid) is not None
        # Nominees are alike everywhere but on their own nodes, where any change wakes them singly. That is
        # enough as long as nothing that happens elsewhere could open such a node.
        if alone or (nominated and not all(map(is_node_local, blockers))):
            return self._cycle.group((pod.uid, blockers), blockers, SHARING)
        # Removing pods can turn a filter against a node too.
        signature = profile.signature(pod, cluster, None if makes_room else verdict.blockers(True))
        reasons = frozenset(rejection.reason for _, rejection in verdict.reported)
        return self._cycle.group(
            (signature, blockers, reasons, nominated), blockers, 0 if nominated else SHARING
        )

    def _is_worth_telling_again(self, event: Event, group: Group) -> bool:
        """A pod that has come within its limit may ask for a node, if the jobs ahead of it leave it any."""
        pod = group.first.pod
        if over_limit([pod], self._cluster, now=True):
            return False
        return not event.pods or self._core.autoscaling.has_room_for(pod)


def _vetoed(verdict: Verdict, cluster: Cluster) -> list[str]:
    """The nodes that only the extenders have against the pod."""
    masks = [each.nodes for plugin, found in verdict.findings if plugin is EXTENDERS for each in found]
    return [node.name for mask in masks for node in cluster.nodes.at(mask.nonzero()[0])]
