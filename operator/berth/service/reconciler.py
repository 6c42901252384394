"""Keeps one kind of policy in force, and its status true.

kopf's handlers only say that something changed. kopf misses deletions while its watch is down, so each
pass lists the policies afresh, and a pass also runs every few seconds.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, ClassVar, NamedTuple

import structlog

from berth.engine.policies import Shadow
from berth.kube.client import Client, collection_path
from berth.kube.errors import ApiError, Unreachable
from berth.kube.events import Recorder, Subject, Topic
from berth.kube.policies import StatusWrite, list_policies
from berth.kube.writer import Writer
from berth.model.policy import API_VERSION, StoredPolicy
from berth.model.text import timestamp

_PERIOD = 5.0
_PERIOD_WITHOUT_CRD = 1.0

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

    def __init__(self, client: Client, writer: Writer, events: Recorder) -> None:
        self.loaded = asyncio.Event()
        self.standings: dict[str, Standing] = {}
        """By the policy's name."""
        self._client, self._writer, self._events = client, writer, events
        self._stale = asyncio.Event()
        self._writes: dict[str, StatusWrite] = {}
        self._warned: set[tuple[str, int, Condition]] = set()
        self._period = _PERIOD
        self._publishing = False
        self.on_crd_arrival: Callable[[], None] = lambda: None
        self._awaiting: list[asyncio.Event] = []

    @abstractmethod
    def apply(self, policies: list[StoredPolicy]) -> list[Standing]:
        """Puts these policies, and no others, in force."""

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
                await self.reconcile()
                for _ in range(awaiting):
                    self._awaiting.pop(0).set()
                wait = self._period
            except (ApiError, Unreachable) as error:
                log.warning("Cannot list policies; keeping those in force", kind=self.kind, error=str(error))
                wait = 1.0
            with suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await self._stale.wait()

    async def reconcile(self) -> None:
        policies = await list_policies(self._client, self.plural)
        if policies is None and self._period == _PERIOD:
            log.warning("A CRD is not installed; going on without such policies until it is", kind=self.kind)
            self._period = _PERIOD_WITHOUT_CRD
        elif policies is not None and self._period != _PERIOD:
            self._period = _PERIOD
            self.on_crd_arrival()
        pairs = list(zip(policies or (), self.apply(policies or []), strict=True))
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
        if status != policy.status and policy.uid not in self._writes:
            path = f"{collection_path(API_VERSION, self.plural)}/{policy.name}"
            self._writes[policy.uid] = StatusWrite(path, policy.uid, status)
            self._writer.submit(self._writes[policy.uid])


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
