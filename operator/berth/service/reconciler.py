"""Keeps one kind of policy in force, and its status true.

kopf's handler for the kind brings each change. The policies are also listed: first of all, since kopf does
not say when it has seen every one, and then every few seconds, since it misses deletions while its watch is
down.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, ClassVar, NamedTuple

import kopf
import structlog

from berth.engine.policies.ranking import Shadow
from berth.kube.connection.client import Client, collection_path
from berth.kube.connection.errors import ApiError, Unreachable
from berth.kube.writes.events import Recorder, Subject, Topic
from berth.kube.writes.policies import KnownPolicies, StatusWrite
from berth.kube.writes.writer import Writer
from berth.model.policies.policy import API_VERSION, StoredPolicy
from berth.model.values.text import timestamp

_PERIOD = 5.0

log = structlog.get_logger(__name__)


class Condition(NamedTuple):
    type: str
    holds: bool
    reason: str
    message: str
    warns: bool = False
    """Whether it deserves an event."""


class Standing(NamedTuple):
    conditions: list[Condition]
    fields: dict[str, Any]
    """The rest of the status."""


class Reconciler(ABC):
    kind: ClassVar[str]
    plural: ClassVar[str]
    optional: ClassVar[bool] = False
    """Whether Berth schedules under a role that does not let it read the kind, as an older role does not."""
    reads_status: ClassVar[bool] = False
    """Whether the engine waits to see what was written there."""

    def __init__(self, client: Client, writer: Writer, events: Recorder) -> None:
        self.loaded = asyncio.Event()
        self.standings: dict[str, Standing] = {}
        """By the policy's name."""
        self._writer, self._events = writer, events
        self._known = KnownPolicies(client, self.plural)
        self._stale = asyncio.Event()
        self._writes: dict[str, StatusWrite] = {}
        self._warned: set[tuple[str, int, Condition]] = set()
        self._installed = True
        self._refused = self._publishing = False
        self._awaiting: list[asyncio.Event] = []

    @abstractmethod
    def apply(self, policies: list[StoredPolicy]) -> list[Standing]:
        """Puts these policies, and no others, in force."""

    def handle(self, event: kopf.RawEvent) -> None:
        changed = self._known.take(event["object"], deleted=event["type"] == "DELETED")
        if (changed or self.reads_status) and self.loaded.is_set():
            self._reconcile()

    def changed(self) -> None:
        self._stale.set()

    def start_publishing(self) -> None:
        """Until then no status is written, as befits a standby."""
        self._publishing = True
        self.changed()

    async def refreshed(self) -> None:
        """Returns after a pass that began later than this call."""
        self._awaiting.append(done := asyncio.Event())
        self.changed()
        await done.wait()

    async def run(self) -> None:
        while True:
            self._stale.clear()
            awaiting = len(self._awaiting)
            try:
                await self._list()
                self._reconcile()
                for _ in range(awaiting):
                    self._awaiting.pop(0).set()
                wait = _PERIOD
            except (ApiError, Unreachable) as error:
                log.warning("Cannot list policies; keeping those in force", kind=self.kind, error=str(error))
                wait = 1.0
            with suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await self._stale.wait()

    async def _list(self) -> None:
        try:
            installed = await self._known.list_again()
        except ApiError as error:
            if not (self.optional and error.status == 403):
                raise
            if not self._refused:
                log.warning("May not list a kind of policy; going on with any in force", kind=self.kind)
            self._refused = True
            return
        self._refused = False
        if self._installed and not installed:
            log.warning("A CRD is not installed; going on without such policies until it is", kind=self.kind)
        self._installed = installed

    def _reconcile(self) -> None:
        policies = self._known.present
        pairs = list(zip(policies, self.apply(policies), strict=True))
        self.standings = {policy.name: standing for policy, standing in pairs}
        self.loaded.set()
        if not self._publishing:
            return
        self._writes = {uid: write for uid, write in self._writes.items() if not write.done}
        warnings = {(p.uid, p.generation, c) for p, standing in pairs for c in standing.conditions if c.warns}
        for policy, standing in pairs:
            self._publish(policy, standing, warnings - self._warned)
        self._warned = warnings

    def _publish(
        self, policy: StoredPolicy, standing: Standing, news: set[tuple[str, int, Condition]]
    ) -> None:
        before = {each.get("type"): each for each in policy.status.get("conditions") or ()}
        conditions = [_spelled(c, policy.generation, before.get(c.type, {})) for c in standing.conditions]
        for condition, spelled in zip(standing.conditions, conditions, strict=True):
            if (policy.uid, policy.generation, condition) in news and spelled != before.get(condition.type):
                log.warning(condition.message, kind=self.kind, policy=policy.name, reason=condition.reason)
                subject = Subject(API_VERSION, self.kind, "", policy.name, policy.uid)
                self._events.record(
                    subject, Topic("Warning", condition.reason, "Reconciling"), condition.message, "berth"
                )
        status = {"conditions": conditions, **standing.fields}
        if policy.uid in self._writes:
            self._writes[policy.uid].on_done = self.changed
        elif status != policy.status:
            path = f"{collection_path(API_VERSION, self.plural)}/{policy.name}"
            self._writes[policy.uid] = StatusWrite(path, policy.uid, status)
            self._writer.submit(self._writes[policy.uid])


def carried_on(
    totals: dict[str, int], policies: list[StoredPolicy], field: str, recent: dict[str, int]
) -> dict[str, int]:
    """Counts by UID, with the `recent` taken in. The status carries one over restarts, but may be behind."""
    counts = {
        each.uid: max(totals.get(each.uid, 0), each.status.get(field, 0)) + recent.get(each.uid, 0)
        for each in policies
    }
    # Those of a policy that has just been deleted go too.
    recent.clear()
    return counts


def evicting(problem: str | None, evicts: bool) -> Condition:
    """`Ready`, for a policy that evicts."""
    if problem is not None:
        return Condition("Ready", False, "InvalidPolicy", problem, warns=True)
    if not evicts:
        return Condition("Ready", False, "EvictionDisabled", "Berth runs with --no-eviction.", warns=True)
    return Condition("Ready", True, "InForce", "The policy is in force.")


def shadowed(shadows: Iterable[Shadow]) -> Condition:
    found = sorted(shadows, key=lambda shadow: (not shadow.lifts_node_selector, not shadow.wholly))
    if not found:
        return Condition(
            "Shadowed", False, "NotShadowed", "No policy that outranks this one can match its pods."
        )
    sentences = [
        f"{shadow.name} outranks it and {'takes all' if shadow.wholly else 'can take some'} of its pods"
        + (", without keeping them to its nodeSelector." if shadow.lifts_node_selector else ".")
        for shadow in found[:10]
    ]
    worst = found[0]
    reason = (
        "NodeSelectorLifted"
        if worst.lifts_node_selector
        else "Shadowed"
        if worst.wholly
        else "PartlyShadowed"
    )
    return Condition("Shadowed", True, reason, " ".join(sentences), warns=reason != "PartlyShadowed")


def unmatched(warnings: list[str]) -> Condition:
    if not warnings:
        return Condition("Unmatched", False, "Matched", "The cluster has what the policy names.")
    return Condition("Unmatched", True, "MatchesNothing", " ".join(warnings[:10]), warns=True)


def _spelled(condition: Condition, generation: int, before: dict[str, Any]) -> dict[str, Any]:
    status = str(condition.holds)
    since = before.get("lastTransitionTime") if before.get("status") == status else None
    return {
        "type": condition.type,
        "status": status,
        "reason": condition.reason,
        "message": condition.message[:4096],
        "observedGeneration": generation,
        "lastTransitionTime": since or timestamp(time.time()),
    }
