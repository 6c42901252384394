"""Keeps the conditions of Kubernetes' own PodGroups: whether each was scheduled, or preempted."""

import asyncio
import time
from collections.abc import Iterator
from datetime import UTC, datetime

import structlog

from berth.engine.decisions import PREEMPTED
from berth.engine.reasons import SCHEDULER_ERROR, UNSCHEDULABLE, UNSUPPORTED
from berth.kube.connection.client import MERGE_PATCH, Client
from berth.kube.connection.errors import ApiError
from berth.kube.reads.reading import path_of
from berth.kube.writes.writer import Failure, Rank, Write, Writer
from berth.model import wire
from berth.model.gangs.gang import Gang
from berth.model.gangs.upstream_gangs import GROUP, Condition, UpstreamGroup, group_of
from berth.model.pods.pod import Pod
from berth.service.feed import Feed

_PERIOD, _REST = 0.5, 30.0
_DISRUPTED = "DisruptionTarget"
_REASONS = {UNSCHEDULABLE: UNSCHEDULABLE, SCHEDULER_ERROR: SCHEDULER_ERROR, UNSUPPORTED: SCHEDULER_ERROR}
"""A group's reason for each of a member's. As upstream, one that only lacks members gets no condition."""

log = structlog.get_logger(__name__)


class _ConditionsWrite(Write):
    """It replaces the whole list, so it applies only to the version of the group that Berth saw."""

    rank, attempts = Rank.CONDITION, 1

    def __init__(self, group: UpstreamGroup, conditions: list[Condition]) -> None:
        self.version, self._conditions = group.resource_version, conditions
        self._path = path_of(f"{GROUP}/{group.version}", "podgroups", group.namespace, group.name)
        self.retry_at = float("inf")

    async def attempt(self, client: Client) -> None:
        patch = {"metadata": {"resourceVersion": self.version}, "status": {"conditions": self._conditions}}
        await client.request("PATCH", f"{self._path}/status", patch, content_type=MERGE_PATCH, attempts=1)

    def finished(self, failure: Failure | None) -> None:
        # After a conflict, the watch brings the next version.
        if failure is not None and not (isinstance(failure, ApiError) and failure.status in (404, 409)):
            self.retry_at = time.monotonic() + _REST
            log.warning("Cannot write a status", path=self._path, error=str(failure))


class GroupConditions:
    def __init__(self, writer: Writer, feed: Feed) -> None:
        self._writer, self._scheduler = writer, feed.scheduler
        self._preempted: set[str] = set()
        """The UIDs of groups whose status has yet to say so."""
        self._writes: dict[str, _ConditionsWrite] = {}

    def preempted(self, victim: Pod) -> None:
        group = victim.gang and group_of(victim.gang, self._scheduler.cluster.objects.get)
        if group and group.disrupted_whole:
            self._preempted.add(group.uid)

    async def publish(self) -> None:
        """For the leader alone."""
        while True:
            groups = {group.uid: group for group in self._scheduler.cluster.objects.all(UpstreamGroup)}
            self._preempted.intersection_update(groups)
            self._writes = {uid: write for uid, write in self._writes.items() if uid in groups}
            complaints = self._complaints() if groups else {}
            for group in groups.values():
                if self._scheduler.settings.covers(group.namespace):
                    self._write(group, list(self._news(group, complaints.get(group.gang))))
            await asyncio.sleep(_PERIOD)

    def _complaints(self) -> dict[Gang, wire.Condition]:
        """For each gang, why one of its members waits."""
        found: dict[Gang, wire.Condition] = {}
        for waiting in self._scheduler.queue:
            pod = waiting.pod
            if (
                (gang := pod.spec.gang)
                and not waiting.has_node
                and (said := pod.scheduled)
                and said.reason in _REASONS
            ):
                found.setdefault(gang, said)
        return found

    def _news(self, group: UpstreamGroup, complaint: wire.Condition | None) -> Iterator[Condition]:
        true = {each.type for each in group.conditions if each.status == "True"}
        is_final = group.version != "v1alpha2"
        scheduled = "PodGroupInitiallyScheduled" if is_final else "PodGroupScheduled"
        if group.uid in self._preempted and _DISRUPTED not in true:
            yield Condition(_DISRUPTED, "True", PREEMPTED, "Berth removed its pods. Their events say why.")
            return
        self._preempted.discard(group.uid)
        if scheduled in true and _DISRUPTED not in true and (is_final or complaint is None):
            return
        if self._has_quorum(group):
            yield Condition(scheduled, "True", "Scheduled", "Enough of its pods are bound.")
            if _DISRUPTED in true:
                yield Condition(_DISRUPTED, "False", "Scheduled", "Enough of its pods are bound again.")
        elif complaint is not None and not (is_final and scheduled in true):
            yield Condition(scheduled, "False", _REASONS[complaint.reason], complaint.message)

    def _has_quorum(self, group: UpstreamGroup) -> bool:
        """One of its pods must be Berth's, so that another scheduler's groups are left alone."""
        scheduler, cluster = self._scheduler, self._scheduler.cluster
        members = scheduler.core.jobs.members.get(group.gang, {}).values()
        bound = [pod for pod in members if cluster.reservations.get(pod.uid) is None]
        return len(bound) >= group.min_member and any(
            pod.spec.scheduler_name in scheduler.policies.served for pod in bound
        )

    def _write(self, group: UpstreamGroup, news: list[Condition]) -> None:
        last = self._writes.get(group.uid)
        if not news or (last and last.version == group.resource_version and time.monotonic() < last.retry_at):
            return
        conditions = {each.type: each for each in group.conditions}
        for new in news:
            old = conditions.get(new.type)
            since = old.last_transition_time if old and old.status == new.status else None
            new.last_transition_time = since or datetime.now(UTC).replace(microsecond=0)
            new.observed_generation = group.generation
            conditions[new.type] = new
        if tuple(conditions.values()) != group.conditions:
            self._writes[group.uid] = _ConditionsWrite(group, list(conditions.values()))
            self._writer.submit(self._writes[group.uid])
