"""Puts RebalancePolicies in force, and keeps the moves that are under way in their status."""

from collections.abc import Iterator
from typing import Any

import kopf
import msgspec
from msgspec.structs import replace

from berth.engine.policies.ranking import Shadow, overlap
from berth.engine.scheduler import Scheduler
from berth.kube.connection.client import Client
from berth.kube.writes.events import Recorder
from berth.kube.writes.writer import Writer
from berth.model.api.kind import CATCHING_UP, NOT_SERVED
from berth.model.nodes.load import NODE_SAMPLES, NodeSample
from berth.model.policies.policy import API_VERSION, StoredPolicy
from berth.model.policies.rebalance import RebalanceRule, rebalance_rule, recorded_moves
from berth.service.feed import Feed
from berth.service.measured import measured
from berth.service.pod_samples import PodSamples
from berth.service.reconciler import (
    Condition,
    Reconciler,
    Standing,
    carried_on,
    evicting,
    shadowed,
    unmatched,
)
from berth.whatif.survey import Survey


@kopf.on.event(API_VERSION, "rebalancepolicies", id="rebalancepolicies")
async def reconcile(event: kopf.RawEvent, memo: Any, **_: Any) -> None:
    memo.scheduling.rebalance_policies.handle(event)


class RebalancePolicies(Reconciler):
    kind, plural, optional, reads_status = "RebalancePolicy", "rebalancepolicies", True, True

    def __init__(self, client: Client, writer: Writer, events: Recorder, feed: Feed, dry_run: bool) -> None:
        super().__init__(client, writer, events)
        self._feed, self._dry_run = feed, dry_run
        self.pod_samples = PodSamples(client, feed, self.changed)
        self._moved: dict[str, int] = {}

    def apply(self, policies: list[StoredPolicy]) -> list[Standing]:
        feed, scheduler = self._feed, self._feed.scheduler
        rules, mover = list(map(rebalance_rule, policies)), scheduler.rebalancer.mover
        in_force = [
            replace(rule, spec=replace(rule.spec, dry_run=rule.spec.dry_run or self._dry_run))
            for rule in (rules if scheduler.settings.evicts else ())
        ]
        feed.keep_only(RebalanceRule, in_force)
        feed.read_for(self, {NODE_SAMPLES for rule in in_force if rule.spec.goals})
        feed.tell(Scheduler.moves_recorded, {each.name: recorded_moves(each.status) for each in policies})
        self._moved = carried_on(self._moved, policies, "moved", mover.moved)
        survey, planned = Survey(scheduler.cluster), mover.planned() + scheduler.rebalancer.dry_runs.counts()
        standings = []
        for rule in rules:
            fields: dict[str, Any] = {"planned": planned[rule.name], "moved": self._moved[rule.uid]}
            if moves := mover.under_way(rule.name):
                fields["moves"] = msgspec.to_builtins(moves)
            standings.append(Standing(list(self._conditions(rule, rules, survey)), fields))
        return standings

    def _conditions(
        self, rule: RebalanceRule, rules: list[RebalanceRule], survey: Survey
    ) -> Iterator[Condition]:
        scheduler = self._feed.scheduler
        yield evicting(rule.problem and f"{rule.problem}. Its pods are not moved.", scheduler.settings.evicts)
        yield shadowed(_shadows(rule, rules))
        yield unmatched(survey.warnings(rule))
        if "Relieve" in rule.spec.goals and scheduler.settings.evicts:
            if cause := self.pod_samples.trouble:
                message = f"Relieve moves nothing, since the pods' load cannot be read: {cause}."
                yield Condition("Measured", False, "MetricsUnavailable", message, warns=True)
            else:
                yield measured(scheduler.cluster, rule.nodes, "Relieve moves nothing")
        elif rule.spec.goals and scheduler.settings.evicts:
            # With no metrics at all, these goals go by requests.
            cause = scheduler.cluster.objects.cause_of_doubt(NodeSample)
            if cause not in (NOT_SERVED, CATCHING_UP):
                yield measured(scheduler.cluster, rule.nodes, "No pod is moved")


def _shadows(rule: RebalanceRule, rules: list[RebalanceRule]) -> Iterator[Shadow]:
    for winner in (each for each in rules if each.choice.rank < rule.choice.rank and not each.spec.dry_run):
        if shadow := overlap(winner.choice, rule.choice):
            yield shadow
