"""Puts EvictionPolicies in force."""

import time
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import kopf
import msgspec

from berth.engine.disruption.replacements import Replacement
from berth.engine.drains.cases import State
from berth.engine.drains.clock import stamp
from berth.engine.drains.progress import Remainder
from berth.engine.policies.ranking import Shadow, overlap
from berth.engine.scheduler import Scheduler
from berth.kube.connection.client import Client
from berth.kube.writes.events import Recorder
from berth.kube.writes.writer import Writer
from berth.model.policies.eviction import DrainRule, GovernedTaint, drain_rule
from berth.model.policies.policy import API_VERSION, StoredPolicy
from berth.model.policies.rebalance import recorded_moves
from berth.service.feed import Feed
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

_BLOCKS = {
    State.STALLED: "wait for replacements or for their workload to recover",
    State.NO_BUDGET: "wait for a disruption budget",
    State.NO_ROOM: "have nowhere to go",
    State.REFUSED: "were refused by the API server",
    State.PAUSED: "wait for the policy to be valid",
    State.EXEMPT: "are exempt",
}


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
        awaited = {each.name: recorded_moves(each.status, "awaited") for each in policies}
        self._feed.tell(Scheduler.drains_recorded, awaited)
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
        counts, remainder = scheduler.evictor.cases.counts(rule.name), scheduler.evictor.remainder(rule)
        stranded = 0 if rule.spec.dry_run else remainder.stranded.total()
        missing = [each for each in scheduler.core.replacements.missing() if each.drain == rule.name]
        fields = {
            "waiting": sum(count for state, count in counts.items() if state.waiting),
            "blocked": sum(count for state, count in counts.items() if state.blocked) + stranded,
            "unreplaced": len(missing),
            "evicted": self._evicted[rule.uid],
            "inForceSince": stamp(rule.since),
        }
        if empty := sorted(name for name, pods in remainder.by_node.items() if not pods):
            fields["drainedNodes"] = empty
        if awaited := scheduler.evictor.awaited(rule.name):
            fields["awaited"] = msgspec.to_builtins(awaited)
        drained = _drained(remainder, counts, missing)
        conditions = [ready, shadowed(_shadows(rule, rules)), unmatched(survey.warnings(rule)), drained]
        return Standing(conditions, fields)


def _drained(remainder: Remainder, counts: Counter[State], missing: list[Replacement]) -> Condition:
    """It is false while no node is tainted, or a script would not wait for a drain that it has just begun."""
    late = f" In the namespace {missing[0].record.namespace}, {missing[0].why}." if missing else ""
    if not remainder.by_node:
        return Condition("Drained", False, "NoTaintedNodes", f"No node has one of its taints.{late}")
    if not (remaining := sum(remainder.by_node.values())):
        return Condition(
            "Drained", True, "Drained", f"Its nodes hold only DaemonSets' and static pods.{late}"
        )
    nodes = sum(map(bool, remainder.by_node.values()))
    causes = [f"{counts[state]} {words}" for state, words in _BLOCKS.items() if counts[state]]
    causes += [
        f"{count} belong to the scheduler {name}" for name, count in sorted(remainder.stranded.items())
    ]
    message = f"{remaining} pod(s) remain on {nodes} node(s)" + (f": {', '.join(causes)}." if causes else ".")
    return Condition("Drained", False, "Blocked" if causes else "Draining", message + late)


def _shadows(rule: DrainRule, rules: list[DrainRule]) -> Iterator[Shadow]:
    for winner in rules:
        if winner.choice.rank < rule.choice.rank and not winner.spec.dry_run:
            shared = [any(_meet(own, other) for other in winner.spec.taints) for own in rule.spec.taints]
            if any(shared) and (shadow := overlap(winner.choice, rule.choice)):
                yield Shadow(shadow.name, shadow.wholly and all(shared))


def _meet(a: GovernedTaint, b: GovernedTaint) -> bool:
    return (a.key, a.effect) == (b.key, b.effect) and (None in (a.value, b.value) or a.value == b.value)
