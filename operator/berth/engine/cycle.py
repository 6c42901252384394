"""One attempt for one pod: filter, then score and assume, or else preempt and park."""

from collections.abc import Hashable, Iterable
from random import Random
from weakref import WeakSet

import numpy as np

from berth.engine.consultation import EXTENDERS, Advice, Consultations
from berth.engine.decisions import (
    INVALID_POLICY,
    UNSCHEDULABLE,
    UNSUPPORTED,
    AskAboutNodes,
    AskAboutVictims,
    Bind,
    HeldBack,
)
from berth.engine.diagnosis import Diagnoses
from berth.engine.filtering import Verdict, assess
from berth.engine.ledger import Ledger, likeness
from berth.engine.preemption import Progress, Search, outranks_someone
from berth.engine.preemptor import REFUSAL_SECONDS, Preemptor
from berth.engine.profile import Profile
from berth.engine.queue import Waiting
from berth.engine.scoring import choose
from berth.engine.settings import Settings
from berth.engine.victims import Plan
from berth.engine.volumes import VolumeWaits
from berth.model.node import Node
from berth.model.policy import Extender
from berth.plugins import Plugin
from berth.plugins.guard import Guarded
from berth.plugins.node_affinity import NodeAffinity
from berth.plugins.node_ports import NodePorts
from berth.plugins.node_resources_fit import NodeResourcesFit
from berth.plugins.node_unschedulable import NodeUnschedulable
from berth.plugins.taint_toleration import TaintToleration

_NODE_LOCAL = (NodeAffinity, NodePorts, NodeResourcesFit, NodeUnschedulable, TaintToleration)
"""Filters that judge a node by nothing but itself and its pods."""
_EXTENDER_RETRY = 30.0
"""An extender can change its mind with no change in the cluster."""


class Cycle:
    def __init__(self, ledger: Ledger, settings: Settings) -> None:
        self._ledger, self._cluster = ledger, ledger.cluster
        self._random = Random(settings.seed)
        self._settings = settings
        self._held: dict[int, WeakSet[Waiting]] = {}
        """Pods that have given way, by priority."""
        self._diagnoses = Diagnoses(ledger, settings.unhurried)
        self.preemptor = Preemptor(ledger)
        self.volumes = VolumeWaits(ledger)
        self.consultations = Consultations(ledger)

    def attempt(self, waiting: Waiting, now: float) -> None:
        if self.consultations.is_asking(waiting.pod.uid):
            self._ledger.queue.hold(waiting)
        elif self._concludes(waiting, now):
            self.consultations.finish(waiting.pod.uid)

    def _concludes(self, waiting: Waiting, now: float) -> bool:
        """False when the attempt goes on, once an extender has answered."""
        pod, policy = waiting.pod, waiting.policy
        if policy is None:
            self._ledger.queue.hold(waiting)
        elif pod.spec.unsupported:
            missing = " or ".join(pod.spec.unsupported)
            message = f"Berth does not implement {missing}, so it will not place this pod."
            self._ledger.set_aside(waiting, UNSUPPORTED, message)
        elif policy.profile is None:
            message = f"SchedulingPolicy {policy.name} chooses this pod, and cannot be used: {policy.problem}"
            self._ledger.set_aside(waiting, INVALID_POLICY, message)
        else:
            return self._decide(waiting, policy.profile, now)
        return True

    def _decide(self, waiting: Waiting, profile: Profile, now: float) -> bool:
        pod, cluster = waiting.pod, self._cluster
        extenders = profile.extenders_for(pod) if profile.extenders else []
        promised = cluster.nominations.node_of(pod.uid)
        row = cluster.nodes.row(promised)
        # Every other nominated node would cost a trial.
        if row is not None and not extenders and assess(pod, profile, cluster, [promised]).feasible[row]:
            self.bind(waiting, promised, {}, now)
            return True
        verdict = assess(pod, profile, cluster)
        advice = self.consultations.advice(waiting) if extenders else _NO_ADVICE
        advisers = tuple(e for e in extenders if e.filter_verb or e.prioritize_verb)
        if advisers and np.count_nonzero(verdict.feasible):
            narrowed = advice.narrow(verdict, cluster)
            if narrowed is None:
                names = tuple(node.name for node in cluster.nodes.at(verdict.feasible.nonzero()[0]))
                self.consultations.ask(waiting, _line(extenders), AskAboutNodes(pod, advisers, names))
                return False
            verdict = narrowed
        if not np.count_nonzero(verdict.feasible):
            return self._reject(waiting, profile, verdict, advice, now)
        scores: dict[str, int] = {}
        if row is None or not verdict.feasible[row]:
            row, scores = choose(
                pod, profile, cluster, verdict.feasible, self._random, advice.scores(cluster)
            )
            if self.gives_way(waiting, cluster.nodes[row], now):
                return True
        self.bind(waiting, cluster.nodes[row].name, scores, now)
        return True

    def gives_way(self, waiting: Waiting, node: Node, now: float) -> bool:
        """Holds the pod back a moment if another scheduler may be filling the node."""
        ledger = self._ledger
        deadline = (
            now if waiting.held_since is None else waiting.held_since
        ) + self._settings.contention_wait
        if not ledger.rivals.contest(waiting.pod, node, self._cluster, now):
            return False
        if now >= deadline:
            return self._lets_its_betters_go_first(waiting)
        self._held.setdefault(waiting.pod.priority, WeakSet()).add(waiting)
        if waiting.held_since is None:
            waiting.held_since = now
            ledger.outbox.append(HeldBack(waiting.pod, node.name))
        # The more pods are held, the less often each looks again.
        ledger.queue.defer(waiting, min(deadline, now + 0.1 + 0.002 * ledger.queue.delayed()))
        return True

    def _lets_its_betters_go_first(self, waiting: Waiting) -> bool:
        """A pod whose wait is over must not overtake more important ones that began theirs later."""
        queue, higher = self._ledger.queue, [level for level in self._held if level > waiting.pod.priority]
        held = (other for level in higher for other in self._held.pop(level) if other.held_since is not None)
        betters = [other for other in held if queue.is_delayed(other) and not other.errors]
        for other in betters:
            other.held_since = float("-inf")
            queue.activate(other)
        if betters:
            queue.activate(waiting)
        return bool(betters)

    def bind(self, waiting: Waiting, node: str, scores: dict[str, int], now: float) -> None:
        pod, policy = waiting.pod, waiting.policy
        assert policy is not None
        assert policy.profile is not None
        note = f"Successfully assigned {pod.namespace}/{pod.name} to {node}"
        note += f" under SchedulingPolicy {policy.name}" if policy.name else ""
        extenders = policy.profile.extenders_for(pod) if policy.profile.extenders else ()
        binder = next((extender for extender in extenders if extender.bind_verb), None)
        self._ledger.assume(waiting, node)
        self.volumes.bind(Bind(pod, node, note, scores, waiting.since, binder), policy.profile, now)

    def _reject(
        self, waiting: Waiting, profile: Profile, verdict: Verdict, advice: Advice, now: float
    ) -> bool:
        pod, ledger, queue = waiting.pod, self._ledger, self._ledger.queue
        may_preempt = self._settings.preempts and profile.preempts and pod.spec.may_preempt
        may_preempt = may_preempt and outranks_someone(pod, self._cluster)
        blockers = verdict.blockers(may_preempt)
        spared = self.preemptor.spared(now) if may_preempt else frozenset()
        progress, waiting.search = waiting.search or Progress(), None
        if self.preemptor.awaits_victims(pod, verdict):
            pass
        elif not may_preempt or queue.was_given_up(waiting, likeness(pod)):
            ledger.nominate(pod, "")
        else:
            search = Search(
                pod,
                profile,
                self._cluster,
                now,
                lambda other: other.uid in spared or not self._settings.covers(other.namespace),
            )
            if not self._preempt(waiting, profile, search, progress, verdict, advice):
                return False
        outside = EXTENDERS in blockers or advice.victims is not None
        reasons = frozenset(rejection.reason for _, rejection in verdict.reported)
        # Code that Berth did not write may tell any two pods apart.
        alone = profile.extenders or spared or any(isinstance(plugin, Guarded) for plugin in blockers)
        key = pod.uid if alone else self._lot_key(waiting, blockers, reasons)
        queue.park(waiting, key, blockers, reasons, now)
        if waiting.search is not None:
            queue.go_on_searching(waiting)
            return False
        if outside or spared:
            queue.wake_at(waiting, now + (_EXTENDER_RETRY if outside else REFUSAL_SECONDS))
        ledger.report(waiting, UNSCHEDULABLE, self._diagnoses.message(waiting, profile, verdict, now))
        return True

    def _lot_key(self, waiting: Waiting, blockers: frozenset[Plugin], reasons: frozenset[str]) -> Hashable:
        pod = waiting.pod
        if not self._cluster.nominations.node_of(pod.uid):
            return likeness(pod)
        # Nominees are alike everywhere but on their own nodes, where any change wakes them singly. That is
        # enough as long as nothing that happens elsewhere could open such a node.
        local = waiting.search is None and all(isinstance(plugin, _NODE_LOCAL) for plugin in blockers)
        return (likeness(pod), blockers, reasons) if local else pod.uid

    def _preempt(
        self,
        waiting: Waiting,
        profile: Profile,
        search: Search,
        progress: Progress,
        verdict: Verdict,
        advice: Advice,
    ) -> bool:
        """False when extenders must be asked first. A search that is not over stays on `waiting`."""
        pod, extenders = waiting.pod, profile.extenders_for(waiting.pod)
        judges = tuple(extender for extender in extenders if extender.preempt_verb)
        with self.preemptor.budgets_as_they_will_be():
            plans: Iterable[Plan]
            if advice.victims is not None:
                plans = search.amended(advice.victims)
            elif not search.advance(progress, verdict, self._random, widely=bool(judges)):
                waiting.search = progress
                return True
            elif judges and progress.plans:
                question = AskAboutVictims(pod, judges, tuple(progress.plans))
                self.consultations.ask(waiting, _line(extenders), question)
                return False
            else:
                plans = search.renewed(progress.plans)
            plan = next(filter(search.holds, plans), None)
        if plan is None:
            self._ledger.nominate(pod, "")
        else:
            self.preemptor.carry_out(pod, plan)
        return True


_NO_ADVICE = Advice(None)


def _line(extenders: list[Extender]) -> tuple[str, ...]:
    return tuple(extender.url_prefix for extender in extenders)
