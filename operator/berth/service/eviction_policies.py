"""Puts EvictionPolicies in force."""

import time
from collections.abc import Iterator
from datetime import datetime

from berth.engine.eviction.clock import stamp
from berth.engine.policies import Shadow, overlap
from berth.engine.scheduler import Scheduler
from berth.kube.client import Client
from berth.kube.events import Recorder
from berth.kube.writer import Writer
from berth.model.eviction import DrainRule, GovernedTaint, drain_rule
from berth.model.policy import StoredPolicy
from berth.service.feed import Feed
from berth.service.reconciler import Condition, Reconciler, Standing, shadowed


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
        in_force = rules if scheduler.settings.evicts else []
        for old in list(scheduler.cluster.objects.all(DrainRule)):
            if all(old.uid != rule.uid for rule in in_force):
                self._feed.tell(Scheduler.delete, old.uid)
        for rule in in_force:
            if scheduler.cluster.get(rule.uid) != rule:
                self._feed.tell(Scheduler.put, rule)
        # The status carries the count over restarts, and may be behind what this process has written.
        self._evicted = {
            stored.uid: max(self._evicted.get(stored.uid, 0), stored.status.get("evicted", 0))
            + scheduler.evictor.evicted.pop(stored.uid, 0)
            for stored in policies
        }
        return [self._standing(rule, rules) for rule in rules]

    def _in_force_since(self, stored: StoredPolicy) -> float:
        generations = {
            condition.get("observedGeneration") for condition in stored.status.get("conditions") or ()
        }
        if stored.generation in generations and "inForceSince" in stored.status:
            return datetime.fromisoformat(stored.status["inForceSince"].upper()).timestamp()
        return self._since.get((stored.uid, stored.generation), int(time.time()))

    def _standing(self, rule: DrainRule, rules: list[DrainRule]) -> Standing:
        scheduler = self._feed.scheduler
        ready = Condition("Ready", True, "InForce", "The policy is in force.")
        if rule.problem is not None:
            ready = Condition(
                "Ready", False, "InvalidPolicy", f"{rule.problem}. Its drains are paused.", warns=True
            )
        elif not scheduler.settings.evicts:
            ready = Condition(
                "Ready", False, "EvictionDisabled", "Berth runs with --no-eviction.", warns=True
            )
        counts = scheduler.evictor.cases.counts(rule.name)
        fields = {
            "waiting": sum(count for state, count in counts.items() if state.waiting),
            "blocked": sum(count for state, count in counts.items() if state.blocked),
            "evicted": self._evicted[rule.uid],
            "inForceSince": stamp(rule.since),
        }
        return Standing([ready, shadowed(_shadows(rule, rules))], fields)


def _shadows(rule: DrainRule, rules: list[DrainRule]) -> Iterator[Shadow]:
    for winner in rules:
        if winner.choice.rank < rule.choice.rank and not winner.spec.dry_run:
            shared = [any(_meet(own, other) for other in winner.spec.taints) for own in rule.spec.taints]
            if any(shared) and (shadow := overlap(winner.choice, rule.choice)):
                yield Shadow(shadow.name, shadow.wholly and all(shared))


def _meet(a: GovernedTaint, b: GovernedTaint) -> bool:
    return (a.key, a.effect) == (b.key, b.effect) and (None in (a.value, b.value) or a.value == b.value)
