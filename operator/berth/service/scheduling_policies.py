"""Puts SchedulingPolicies in force."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import kopf
import msgspec

from berth.engine.policies.policy import Policy, in_force
from berth.engine.scheduler import Scheduler
from berth.kube.connection.client import Client
from berth.kube.writes.events import Recorder
from berth.kube.writes.writer import Writer
from berth.model.nodes.load import NODE_SAMPLES
from berth.model.policies.policy import API_VERSION, LastGood, StoredPolicy
from berth.plugins.catalog import Catalog, PluginUnavailable
from berth.service.feed import Feed
from berth.service.measured import measured
from berth.service.options import Options
from berth.service.plugin_host import PluginHost
from berth.service.reconciler import Condition, Reconciler, Standing, shadowed, unmatched
from berth.whatif.survey import Survey

_IMPORT_PATIENCE = 5.0


@kopf.on.event(API_VERSION, "schedulingpolicies", id="schedulingpolicies")
async def reconcile(event: kopf.RawEvent, memo: Any, **_: Any) -> None:
    memo.scheduling.scheduling_policies.handle(event)


@dataclass(frozen=True)
class _Compiled:
    generation: int
    catalog: Catalog
    policy: Policy
    last_good: LastGood | None


class SchedulingPolicies(Reconciler):
    kind, plural = "SchedulingPolicy", "schedulingpolicies"

    def __init__(
        self, client: Client, writer: Writer, events: Recorder, feed: Feed, options: Options
    ) -> None:
        super().__init__(client, writer, events)
        self.plugins = PluginHost(options.plugin_dirs, options.plugin_budget, self.changed)
        self._feed = feed
        self._compiled: dict[str, _Compiled] = {}

    async def run(self) -> None:
        # After that, only the policies that need a slow import wait for it.
        with suppress(TimeoutError):
            async with asyncio.timeout(_IMPORT_PATIENCE):
                await self.plugins.loaded.wait()
        await super().run()

    def apply(self, policies: list[StoredPolicy]) -> list[Standing]:
        before, self._compiled = self._compiled, {stored.uid: self._compile(stored) for stored in policies}
        if self._compiled != before:
            in_use = [each.policy for each in self._compiled.values()]
            self._feed.read_for(
                self, {kind for each in in_use if each.profile for kind in each.profile.reads}
            )
            self._feed.tell(Scheduler.set_policies, in_use)
        survey = Survey(self._feed.scheduler.cluster)
        return [self._standing(self._compiled[stored.uid], survey) for stored in policies]

    def _compile(self, stored: StoredPolicy) -> _Compiled:
        known = self._compiled.get(stored.uid)
        if known is not None and known.generation != stored.generation:
            for change in stored.spec.get("plugins") or ():
                self.plugins.pardon(change.get("name"))
        catalog = self.plugins.catalog
        if known is not None and known.generation == stored.generation and known.catalog is catalog:
            return known
        # A standby's memory may be older than what the leader wrote, and the leader's is newer.
        versions = filter(None, [known.last_good if known else None, stored.last_good])
        last_good = max(versions, key=lambda version: version.generation, default=None)
        policy = in_force(stored, last_good, catalog)
        if policy.problem is None:
            last_good = LastGood(generation=stored.generation, spec=stored.spec)
        return _Compiled(stored.generation, catalog, policy, last_good)

    def _standing(self, compiled: _Compiled, survey: Survey) -> Standing:
        policy = compiled.policy
        shadow = shadowed(self._feed.scheduler.policies.shadows(policy))
        lacking = unmatched(survey.warnings(policy))
        # `kubectl get -o wide` shows only this message.
        message = f"The policy is in force. {lacking.message}" if lacking.warns else "The policy is in force."
        if shadow.warns:
            message = f"The policy is valid, but {shadow.message}"
        ready = Condition("Ready", True, "InForce", message)
        if policy.problem is not None:
            reason = "PluginUnavailable" if isinstance(policy.problem, PluginUnavailable) else "InvalidPolicy"
            effect = f"Generation {policy.generation} stays in force." if policy.profile else "Its pods wait."
            ready = Condition("Ready", False, reason, f"{policy.problem}. {effect}", warns=True)
        fields = {"lastGood": msgspec.to_builtins(compiled.last_good)} if compiled.last_good else {}
        conditions, cluster = [ready, shadow, lacking], self._feed.scheduler.cluster
        if policy.profile and NODE_SAMPLES in policy.profile.reads:
            conditions.append(measured(cluster, policy.nodes, "NodeLoad is neutral"))
        return Standing(conditions, fields)
