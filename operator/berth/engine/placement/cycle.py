"""One attempt for one pod: admit, filter, then score and bind, or else hand it to the planner."""

from collections.abc import Callable, Hashable
from itertools import chain
from random import Random

import numpy as np

from berth.engine.core.search import Steps, if_any
from berth.engine.hooks.filtering import Verdict, assess, run_filters
from berth.engine.hooks.scoring import choose
from berth.engine.mechanisms import Core
from berth.engine.other_schedulers.giving_way import GivingWay
from berth.engine.pending.waiting import Group, PodState, Waiting
from berth.engine.placement.binder import Binder
from berth.engine.placement.extenders import Advice, Consultations
from berth.engine.placement.runs import Runs
from berth.engine.policies.profile import Profile
from berth.engine.reasons import INVALID_POLICY, NOT_ADMITTED, UNSUPPORTED, stated
from berth.engine.sharing.limits import over_limit
from berth.model.pods.pod import Pod
from berth.plugins import Change, Event, Plugin
from berth.plugins.fixable import Soon
from berth.state.reservations import Purpose

OUTSIDE_RETRY = 30.0
"""An extender can change its mind, and a write can fail, with no change in the cluster."""
_SOON_SECONDS = 10.0
_NO_ADVICE = Advice()
_NODE_ADDED = Change.NODE_ADDED.value


class Cycle:
    on_no_room: Callable[[Waiting, Profile, Verdict, Advice], Steps[None]]
    """Takes over the turn of a pod that fits nowhere, or is over its limit. The planner sets it."""

    def __init__(self, core: Core, giving_way: GivingWay) -> None:
        self._core, self._cluster, self.giving_way = core, core.cluster, giving_way
        self.random = Random(core.settings.seed)
        self._runs, self.consultations = Runs(core.cluster, self.random), Consultations(core)
        self.binder = Binder(core, giving_way.may_yet_clash)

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
            core.report(waiting, stated(NOT_ADMITTED, str(why)))
        key = profile.signature(waiting.pod, self._cluster, [plugin]), why, quietly
        group = core.queue.park(waiting, self.group(key, (plugin,), state=PodState.GATED))
        if quietly:
            core.queue.groups.wake_at(group, patience)
        elif core.give_back(waiting):
            core.queue.groups.wake_at(group, core.timers.now + OUTSIDE_RETRY)

    def _decide(self, waiting: Waiting, profile: Profile) -> None:
        pod, cluster = waiting.pod, self._cluster
        advice = self.consultations.advice(waiting, profile) if profile.extenders else _NO_ADVICE
        promised = cluster.reservations.node_of(pod.uid, Purpose.NOMINATION)
        if cluster.quotas.active and over_limit([pod], cluster, now=True):
            steps = self.on_no_room(waiting, profile, assess(pod, profile, cluster), advice)
            return self._core.search(waiting, steps)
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
            return self._core.search(waiting, self.on_no_room(waiting, profile, verdict, advice))
        if row is not None and verdict.feasible[row]:
            return self._take(waiting, row, {})
        if advice.extenders:
            advised = advice.scores(cluster)
            return self._take(waiting, *choose(pod, profile, cluster, verdict.feasible, self.random, advised))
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
            self._take(waiting, *choose(pod, profile, cluster, spare, self.random))

    def _take(self, waiting: Waiting, row: int, scores: dict[str, int]) -> None:
        node = self._cluster.nodes[row]
        if not self.giving_way.holds_back(waiting, node):
            self.binder.bind(waiting, node, scores)

    def take(self, waiting: Waiting, node: str) -> None:
        """Binds the pod to a node that the planner has found ready."""
        if (row := self._cluster.nodes.row(node)) is None:
            self._core.queue.move(waiting, PodState.READY)
        else:
            self._take(waiting, row, {})

    def group(
        self, key: Hashable, blockers: tuple[Plugin, ...], also_on: int = 0, state: PodState = PodState.PARKED
    ) -> Group:
        """For pods that wait until one of these plugins may have changed its mind."""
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

        wakes_on = _NODE_ADDED | also_on
        for _, wanted in listeners:
            wakes_on |= wanted
        return Group(key, wakes_on, helped_by, state)
