"""Follows the PodGroups' runs for the engine, and keeps the status of those whose pods are Berth's.

Both need finished pods, which the engine never sees, so this has an informer of its own.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime

import msgspec
from msgspec.structs import replace

from berth.engine.scheduler import Scheduler
from berth.kube.connection.client import Client, collection_path
from berth.kube.reads.informer import Informer
from berth.kube.writes.policies import StatusWrite
from berth.kube.writes.writer import Failure, Writer
from berth.model import wire
from berth.model.gangs.gang import API_VERSION, GANG_LABEL, Gang, GroupStatus, PodGroup
from berth.model.gangs.runs import NO_RUN, Member, Run, present_run
from berth.service.feed import Feed
from berth.service.gang_members import GangMembers

_PERIOD = 1.0


def status_of(group: PodGroup, members: Collection[Member], now: float) -> GroupStatus:
    phases, least = Counter(member.phase for member in members), group.min_member
    running, succeeded, failed = phases["Running"], phases["Succeeded"], phases["Failed"]
    started = group.status.schedule_start_time if members else None
    if started is None and len(members) >= least:
        started = datetime.fromtimestamp(int(now), UTC)
    placed = sum(member.bound and member.phase != "Failed" for member in members)
    if succeeded >= least and not running and not phases["Pending"]:
        phase = "Finished"
    elif running + succeeded >= least:
        phase = "Running"
    elif failed and len(members) - failed < least:
        phase = "Failed"
    elif 0 < placed < least and started and now > started.timestamp() + group.timeout:
        phase = "Unknown"
    else:
        phase = "Scheduling" if placed else "Pending"
    owners = sorted({f"{group.namespace}/{member.owner.name}" for member in members if member.owner})
    return GroupStatus(phase, ",".join(owners[:8]), running, succeeded, failed, started)


class _GroupWrite(StatusWrite):
    def __init__(self, group: PodGroup, status: GroupStatus) -> None:
        path = collection_path(API_VERSION, f"namespaces/{group.namespace}/podgroups/{group.name}")
        super().__init__(path, group.uid, msgspec.to_builtins(status))
        self._status, self._landed = status, False

    def finished(self, failure: Failure | None) -> None:
        super().finished(failure)
        self._landed = failure is None

    def said(self, status: GroupStatus) -> bool:
        """Another start time is no news, but a first one is."""
        started = self._status.schedule_start_time and status.schedule_start_time
        return self._landed and status == replace(self._status, schedule_start_time=started)


class PodGroups:
    def __init__(self, client: Client, writer: Writer, feed: Feed) -> None:
        self._writer, self._feed = writer, feed
        self._members = GangMembers(self._group)
        self._runs: dict[Gang, tuple[PodGroup, list[Member]]] = {}
        """Each with the group as it was when the run was worked out."""
        self._stale: set[Gang] = set()
        self._emptied: set[Gang] = set()
        self._writes: dict[str, _GroupWrite] = {}
        """The last for each group, by its UID."""
        self._publishing = False
        self._changed = asyncio.Event()
        self._informer = Informer(
            client, "/api/v1/pods", wire.Pod, self._put, self._delete, label_selector=GANG_LABEL
        )

    async def follow(self) -> None:
        """Listing by label makes the server read every pod, which a cluster with no PodGroups is spared."""
        self._feed.tell(Scheduler.put, NO_RUN)
        groups = self._feed.informers["podgroups"]
        while not (len(groups) and groups.synced.is_set()):  # noqa: ASYNC110
            await asyncio.sleep(0.2)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._informer.run())
            tasks.create_task(self._keep_up())

    async def publish(self) -> None:
        """For the leader alone. It writes for as long as this runs."""
        self._publishing = True
        try:
            await asyncio.Future()
        finally:
            self._publishing = False

    async def _keep_up(self) -> None:
        while True:
            await self._informer.synced.wait()
            self._changed.clear()
            stale, self._stale = self._stale, set()
            for gang in {*self._members.by_gang, *self._runs, *self._emptied}:
                group, known = self._group(gang), self._runs.get(gang)
                if gang in stale or known is None or known[0] is not group:
                    self._work_out_run(gang, group)
                if self._publishing:
                    self._publish(gang, group)
                else:
                    self._emptied.discard(gang)
            cluster = self._feed.scheduler.cluster
            self._writes = {uid: write for uid, write in self._writes.items() if cluster.get(uid)}
            await asyncio.sleep(0.2)
            with suppress(TimeoutError):
                async with asyncio.timeout(_PERIOD):
                    await self._changed.wait()

    def _work_out_run(self, gang: Gang, group: PodGroup | None) -> None:
        members, summary = self._members.by_gang.get(gang), None
        if group is None or members is None:
            self._runs.pop(gang, None)
        else:
            self._runs[gang] = group, (run := present_run(group, members.values()))
            summary = self._members.summary(gang, group, run)
        told = self._feed.scheduler.cluster.objects.get(Run, gang.name, gang.namespace)
        if summary is not None and summary.succeeded:
            if summary != told:
                self._feed.tell(Scheduler.put, summary)
        elif told is not None:
            self._feed.tell(Scheduler.delete, told.uid)

    def _publish(self, gang: Gang, group: PodGroup | None) -> None:
        scheduler, members = self._feed.scheduler, self._members.by_gang.get(gang, {}).values()
        ours = gang in self._emptied or any(m.scheduler in scheduler.policies.served for m in members)
        if group is None or not ours or not scheduler.settings.covers(gang.namespace):
            self._emptied.discard(gang)
            return
        status = status_of(group, self._runs[gang][1] if gang in self._runs else (), time.time())
        last = self._writes.get(group.uid)
        if last is not None and not last.done:
            return
        # scheduler-plugins' controller rewrites every group's status by rules of its own, at each change.
        # Saying the same again would never end, so Berth writes only news.
        if last.said(status) if last else status == group.status:
            self._emptied.discard(gang)
        else:
            self._writes[group.uid] = _GroupWrite(group, status)
            self._writer.submit(self._writes[group.uid])

    def _group(self, gang: Gang) -> PodGroup | None:
        return self._feed.scheduler.cluster.objects.get(PodGroup, gang.name, gang.namespace)

    def _put(self, pod: wire.Pod) -> None:
        if pod.metadata.deletion_timestamp is not None:
            self._delete(pod.metadata.uid)
        else:
            self._touch(
                self._members.get(pod.metadata.uid),
                self._members.put(pod, time.time(), listed=not self._informer.version),
            )

    def _delete(self, uid: str) -> None:
        self._touch(self._members.delete(uid))

    def _touch(self, *members: Member | None) -> None:
        for member in filter(None, members):
            self._stale.add(member.gang)
            self._changed.set()
            if member.gang in self._members.by_gang:
                self._emptied.discard(member.gang)
            elif member.scheduler in self._feed.scheduler.policies.served:
                self._emptied.add(member.gang)
