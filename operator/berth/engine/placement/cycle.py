"""One attempt for one pod: admit, filter, then score and bind, or else preempt and park."""

from collections.abc import Hashable
from itertools import chain
from random import Random

import numpy as np

from berth.engine.core.removals import REFUSAL_SECONDS
from berth.engine.core.search import Steps, if_any
from berth.engine.core.transaction import Placement
from berth.engine.decisions import AskAboutVictims
from berth.engine.gangs.room import Member
from berth.engine.hooks.filtering import Verdict, assess, run_filters
from berth.engine.hooks.scoring import choose
from berth.engine.mechanisms import Core
from berth.engine.other_schedulers.giving_way import GivingWay
from berth.engine.pending.groups import RECLAIM
from berth.engine.pending.waiting import Group, PodState, Waiting
from berth.engine.placement.binder import Binder
from berth.engine.placement.diagnosis import Diagnoses
from berth.engine.placement.extenders import EXTENDERS, Advice, Consultations
from berth.engine.placement.runs import Runs
from berth.engine.policies.profile import Profile, is_node_local
from berth.engine.preemption.preemptor import Preemptor
from berth.engine.preemption.search import VictimSearch, may_preempt
from berth.engine.reasons import INVALID_POLICY, NOT_ADMITTED, OVER_QUOTA, UNSCHEDULABLE, UNSUPPORTED
from berth.engine.rebalancing.make_room import MAKING_ROOM, placing
from berth.engine.rebalancing.rebalancer import Rebalancer
from berth.model.pods.pod import Pod
from berth.plugins import Change, Event, Plugin
from berth.plugins.api import Kept
from berth.plugins.fixable import Soon
from berth.plugins.quota import OverQuota
from berth.state.reservations import Purpose

OUTSIDE_RETRY = 30.0
"""An extender can change its mind, and a write can fail, with no change in the cluster."""
_SOON_SECONDS = 10.0
_NO_ADVICE = Advice()
_NODE_ADDED = Change.NODE_ADDED.value


class Cycle:
    def __init__(self, core: Core, rebalancer: Rebalancer, giving_way: GivingWay) -> None:
        self.rebalancer, self.giving_way = rebalancer, giving_way
        self._core, self._cluster, self._random = core, core.cluster, Random(core.settings.seed)
        self._diagnoses, self._runs = Diagnoses(core, rebalancer), Runs(core.cluster, self._random)
        self.consultations = Consultations(core)
        self.binder = Binder(core, giving_way.may_yet_clash)
        self.preemptor = Preemptor(core, self.binder.call_off)

    def attempt(self, waiting: Waiting) -> None:
        core, pod, policy = self._core, waiting.pod, waiting.policy
        if self.consultations.is_asking(pod.uid):
            core.queue.move(waiting, PodState.ASKING)
        elif policy is None:
            core.queue.move(waiting, PodState.PARKED)
        elif pod.spec.unsupported:
            missing = " or ".join(pod.spec.unsupported)
            message = f"Berth does not implement {missing}, so it will not place this pod."
            core.set_aside(waiting, UNSUPPORTED, message)
        elif (profile := policy.profile) is None:
            message = f"SchedulingPolicy {policy.name} chooses this pod, and cannot be used: {policy.problem}"
            core.set_aside(waiting, INVALID_POLICY, message)
        elif refusal := profile.refusal(pod, self._cluster):
            self._hold_at_the_gate(waiting, profile, *refusal)
        elif preparation := if_any(profile.preparation(pod, self._cluster)):
            core.search(waiting, self._decide_after(preparation, waiting, profile))
        else:
            self._decide(waiting, profile)

    def _decide_after(self, preparation: Steps[None], waiting: Waiting, profile: Profile) -> Steps[None]:
        yield from preparation
        # The cluster may have changed while the preparation was paused.
        if refusal := profile.refusal(waiting.pod, self._cluster):
            self._hold_at_the_gate(waiting, profile, *refusal)
        else:
            self._decide(waiting, profile)

    def _hold_at_the_gate(self, waiting: Waiting, profile: Profile, plugin: Plugin, why: str) -> None:
        core, patience = self._core, waiting.since + _SOON_SECONDS
        quietly = isinstance(why, Soon) and core.timers.now < patience
        if not quietly:
            core.ledger.release(waiting.pod.uid)
            over = isinstance(why, OverQuota)
            core.report(
                waiting,
                OVER_QUOTA if over else NOT_ADMITTED,
                f"{why} {core.queue.line.told_to(waiting)}" if over else str(why),
            )
        key = (
            profile.signature(waiting.pod, self._cluster, [plugin]),
            isinstance(why, OverQuota) or why,
            quietly,
        )
        group = core.queue.park(waiting, self._group(key, (plugin,), PodState.GATED))
        if quietly:
            core.queue.groups.wake_at(group, patience)
        elif core.give_back(waiting):
            core.queue.groups.wake_at(group, core.timers.now + OUTSIDE_RETRY)

    def _decide(self, waiting: Waiting, profile: Profile) -> None:
        pod, cluster = waiting.pod, self._cluster
        advice = self.consultations.advice(waiting, profile) if profile.extenders else _NO_ADVICE
        promised = cluster.reservations.node_of(pod.uid, Purpose.NOMINATION)
        row = cluster.nodes.row(promised)
        if (
            row is not None
            and not advice.extenders
            and assess(pod, profile, cluster, [promised]).feasible[row]
        ):
            return self._take(waiting, row, {})
        if (overtaken := self._core.queue.overtaken) is not None:
            return self._overtake(waiting, profile, overtaken)
        if row is None and (next_in_run := self._runs.go_on(pod, profile)):
            return self._take(waiting, *next_in_run)
        own = assess(pod, profile, cluster)
        if (verdict := advice.narrow(own, cluster)) is None:
            return self.consultations.ask_about_nodes(waiting, own)
        if not np.count_nonzero(verdict.feasible):
            return self._core.search(waiting, self._reject(waiting, profile, verdict, advice))
        if row is not None and verdict.feasible[row]:
            return self._take(waiting, row, {})
        if advice.extenders:
            advised = advice.scores(cluster)
            return self._take(
                waiting, *choose(pod, profile, cluster, verdict.feasible, self._random, advised)
            )
        return self._take(waiting, *self._runs.choose(pod, profile, verdict))

    def _overtake(self, waiting: Waiting, profile: Profile, overtaken: list[Waiting]) -> None:
        """The pod waits its turn unless a node has had no change, and has no room for the overtaken."""
        pod, cluster, queue = waiting.pod, self._cluster, self._core.queue
        spare = assess(pod, profile, cluster).feasible & ~cluster.nodes.named(*queue.groups.opened)
        gangs = (each.group.members.values() for each in overtaken if each.group and each.pod.gang)
        for other in {each.pod.requests: each for each in chain(overtaken, *gangs)}.values():
            fit = (other.profile or profile).fit
            spare &= ~Verdict(len(spare), list(run_filters(other.pod, [fit], cluster))).feasible
        if profile.extenders or not np.count_nonzero(spare):
            queue.move(waiting, PodState.READY)
        else:
            self._take(waiting, *choose(pod, profile, cluster, spare, self._random))

    def _take(self, waiting: Waiting, row: int, scores: dict[str, int]) -> None:
        node = self._cluster.nodes[row]
        if not self.giving_way.holds_back(waiting, node):
            self.binder.bind(waiting, node, scores)

    def _reject(self, waiting: Waiting, profile: Profile, verdict: Verdict, advice: Advice) -> Steps[None]:
        core, pod, groups = self._core, waiting.pod, self._core.queue.groups
        preempts = may_preempt(pod, profile, core)
        moves, making_room = (
            self.rebalancer.makes_room and not advice.extenders,
            self.rebalancer.mover.making_room,
        )
        spares = (preempts or moves) and core.removals.spares_any()
        gives_back = core.give_back(waiting)
        alone = spares or gives_back or bool(profile.extenders)
        rivals = self.giving_way.rivals_of(pod)
        if gives_back or pod.uid in making_room or self.preemptor.awaits_room(pod, profile, verdict, rivals):
            pass
        elif not (preempts or moves) or not self._should_search(waiting, profile, verdict, alone):
            core.ledger.nominate(pod, "")
        else:
            latest: Verdict | None = verdict
            if moves:
                latest = yield from self._move_others(waiting, profile, verdict)
            if latest is not None and pod.uid not in making_room:
                if preempts:
                    latest = yield from self._preempt(waiting, profile, latest, advice)
                else:
                    core.ledger.nominate(pod, "")
            if latest is None:
                return
            # A deletion may have been refused while the search was paused.
            verdict, spares = latest, spares or core.removals.spares_any()
            alone = alone or spares
        group = core.queue.park(waiting, self._group_for(pod, profile, verdict, preempts or moves, alone))
        outside = gives_back or advice.victims is not None or EXTENDERS in verdict.blockers(preempts)
        if outside or spares:
            groups.wake_at(group, core.timers.now + (OUTSIDE_RETRY if outside else REFUSAL_SECONDS))
        message = self._diagnoses.message(waiting, group, profile, verdict)
        core.report(waiting, UNSCHEDULABLE, message + MAKING_ROOM * (pod.uid in making_room))

    def _should_search(self, waiting: Waiting, profile: Profile, verdict: Verdict, alone: bool) -> bool:
        """A pod that joins others like it need not, since they found no victims or are looking now."""
        alone = alone or self._cluster.reservations.get(waiting.pod.uid) is not None
        group = self._core.queue.groups.join(
            waiting, self._group_for(waiting.pod, profile, verdict, True, alone)
        )
        return alone or group.awake is waiting

    def _move_others(self, waiting: Waiting, profile: Profile, verdict: Verdict) -> Steps[Verdict | None]:
        """Returns as `_preempt` does."""
        core, pod, version = self._core, waiting.pod, self._core.ledger.version
        if not verdict.curable().any():
            return verdict
        member = Member(pod, profile, self._cluster.reservations.node_of(pod.uid, Purpose.NOMINATION))
        plan = yield from self.rebalancer.make_room(waiting, [member], placing(member, self._cluster))
        if core.ledger.version != version:
            verdict = assess(pod, profile, self._cluster)
        if np.count_nonzero(verdict.feasible) or (plan is not None and not self.rebalancer.begin(plan)):
            core.queue.move(waiting, PodState.READY)
            return None
        if plan is not None:
            core.ledger.nominate(waiting.pod, plan.nominees[pod.uid])
        return verdict

    def _preempt(
        self, waiting: Waiting, profile: Profile, verdict: Verdict, advice: Advice
    ) -> Steps[Verdict | None]:
        """Returns the verdict after the search, or None if the attempt is to go on at a later turn."""
        core, pod = self._core, waiting.pod
        search, version = VictimSearch(pod, profile, core), core.ledger.version
        judges = tuple(extender for extender in advice.extenders if extender.preempt_verb)

        def judge() -> Verdict | None:
            return advice.narrow(assess(pod, profile, self._cluster), self._cluster)

        if advice.victims is not None:
            plans = search.amended(advice.victims)
        elif judges:
            plans = yield from search.plans(verdict, self._random, widely=True)
        else:
            plans = yield from self.preemptor.plans(
                search, waiting.group and waiting.group.key, verdict, self._random, judge
            )
        if core.ledger.version != version:
            latest = judge()
            if latest is None or np.count_nonzero(latest.feasible):
                core.queue.move(waiting, PodState.READY)
                return None
            verdict = latest
        if judges and plans and advice.victims is None:
            self.consultations.ask(waiting, AskAboutVictims(pod, judges, tuple(plans)))
            return None
        if plan := (yield from search.first_that_holds(plans, renewed=advice.victims is None)):
            if self.giving_way.holds_back_preemption(waiting):
                return None
            self.preemptor.carry_out(Placement(waiting.pod, plan.node, plan.victims))
        else:
            core.ledger.nominate(pod, "")
        return verdict

    def _group_for(self, pod: Pod, profile: Profile, verdict: Verdict, preempts: bool, alone: bool) -> Group:
        blockers, nominated = verdict.blockers(preempts), self._cluster.reservations.get(pod.uid) is not None
        # Nominees are alike everywhere but on their own nodes, where any change wakes them singly. That is
        # enough as long as nothing that happens elsewhere could open such a node.
        if alone or (nominated and not all(map(is_node_local, blockers))):
            return self._group((pod.uid, blockers), blockers)
        # Removing pods can turn a filter against a node too.
        signature = profile.signature(pod, self._cluster, None if preempts else verdict.blockers(True))
        reasons = frozenset((r.reason, isinstance(r, Kept)) for _, r in verdict.reported)
        return self._group((signature, blockers, reasons, nominated), blockers)

    def _group(self, key: Hashable, blockers: tuple[Plugin, ...], state: PodState = PodState.PARKED) -> Group:
        cluster = self._cluster
        listeners = [(plugin, plugin.wakes_on.value | _NODE_ADDED) for plugin in blockers]

        def helped_by(event: Event, group: Group) -> bool:
            bits, pod = event.change.value, group.first.pod
            for plugin, wanted in listeners:
                if wanted & bits and plugin.helped_by(event, pod, cluster):
                    return True
            if isinstance(event.old, Pod) and cluster.reservations.keeps_unseen(event.old.node_name):
                self._core.queue.groups.refresh(group)
            # With no nodes, nothing rejects a pod, and it still needs one.
            return not blockers

        wakes_on = _NODE_ADDED | RECLAIM * (state is PodState.PARKED)
        for _, wanted in listeners:
            wakes_on |= wanted
        return Group(key, wakes_on, helped_by, state)
