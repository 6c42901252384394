"""Puts EvictionPolicies in force."""

import time
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import kopf

from berth.engine.drains.clock import stamp
from berth.engine.policies.ranking import Shadow, overlap
from berth.kube.client import Client
from berth.kube.events import Recorder
from berth.kube.writer import Writer
from berth.model.eviction import DrainRule, GovernedTaint, drain_rule
from berth.model.policy import API_VERSION, StoredPolicy
from berth.service.feed import Feed
from berth.service.reconciler import Reconciler, Standing, carried_on, evicting, shadowed, unmatched
from berth.whatif.survey import Survey


@kopf.on.event(API_VERSION, "evictionpolicies", id="evictionpolicies")
async def reconcile(event: kopf.RawEvent, memo: Any, **_: Any) -> None:
    memo.scheduling.eviction_policies.handle(event)


class EvictionPolicies(Reconciler):
    kind, plural = "EvictionPolicy", "evictionpolicies"

    def __init__(self, client: Client, writer: Writer, events: Recorder, feed: Feed) -> None:
        super().__init__(client, writer, events)
        self._feed = feed
        self._since: dict[tuple[str, int], float] = {}
        self._evicted: dict[str, int] = {}

    def apply(self, policies: list[StoredPolicy]) -> list[Standing]:
        scheduler = self._feed.scheduler
        self._since = {(p.uid, p.generation): self._in_force_since(p) for p in policies}
        rules = [drain_rule(stored, self._since[stored.uid, stored.generation]) for stored in policies]
        self._feed.keep_only(DrainRule, rules if scheduler.settings.evicts else [])
        self._evicted = carried_on(self._evicted, policies, "evicted", scheduler.evictor.evicted)
        survey = Survey(scheduler.cluster)
        return [self._standing(rule, rules, survey) for rule in rules]

    def _in_force_since(self, stored: StoredPolicy) -> float:
        generations = {
            condition.get("observedGeneration") for condition in stored.status.get("conditions") or ()
        }
        if stored.generation in generations and "inForceSince" in stored.status:
            return datetime.fromisoformat(stored.status["inForceSince"].upper()).timestamp()
        return self._since.get((stored.uid, stored.generation), int(time.time()))

    def _standing(self, rule: DrainRule, rules: list[DrainRule], survey: Survey) -> Standing:
        scheduler = self._feed.scheduler
        ready = evicting(
            rule.problem and f"{rule.problem}. Its drains are paused.", scheduler.settings.evicts
        )
        counts = scheduler.evictor.cases.counts(rule.name)
        fields = {
            "waiting": sum(count for state, count in counts.items() if state.waiting),
            "blocked": sum(count for state, count in counts.items() if state.blocked),
            "evicted": self._evicted[rule.uid],
            "inForceSince": stamp(rule.since),
        }
        return Standing([ready, shadowed(_shadows(rule, rules)), unmatched(survey.warnings(rule))], fields)


def _shadows(rule: DrainRule, rules: list[DrainRule]) -> Iterator[Shadow]:
    for winner in rules:
        if winner.choice.rank < rule.choice.rank and not winner.spec.dry_run:
            shared = [any(_meet(own, other) for other in winner.spec.taints) for own in rule.spec.taints]
            if any(shared) and (shadow := overlap(winner.choice, rule.choice)):
                yield Shadow(shadow.name, shadow.wholly and all(shared))


def _meet(a: GovernedTaint, b: GovernedTaint) -> bool:
    return (a.key, a.effect) == (b.key, b.effect) and (None in (a.value, b.value) or a.value == b.value)
