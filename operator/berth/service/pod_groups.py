"""Keeps the status of the PodGroups whose pods are Berth's.

The counts need finished pods, which the engine never sees, so this has an informer of its own.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from berth.kube.client import Client, collection_path
from berth.kube.informer import Informer
from berth.kube.policies import StatusWrite
from berth.kube.writer import Writer
from berth.model import wire
from berth.model.gang import API_VERSION, GANG_LABEL, Gang, GroupStatus, PodGroup
from berth.model.record import owner_of
from berth.service.feed import Feed

_PERIOD = 1.0


class Member(NamedTuple):
    gang: Gang
    scheduler: str
    owner: str
    phase: str
    bound: bool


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
    owners = sorted({f"{group.namespace}/{member.owner}" for member in members if member.owner})
    return GroupStatus(phase, ",".join(owners[:8]), running, succeeded, failed, started)


class PodGroups:
    def __init__(self, client: Client, writer: Writer, feed: Feed) -> None:
        self._writer, self._feed = writer, feed
        self._members: dict[str, Member] = {}
        self._by_gang: dict[Gang, dict[str, Member]] = {}
        self._emptied: set[Gang] = set()
        self._writes: dict[str, StatusWrite] = {}
        self._changed = asyncio.Event()
        self._informer = Informer(
            client, "/api/v1/pods", wire.Pod, self._put, self._delete, label_selector=GANG_LABEL
        )

    async def follow(self) -> None:
        """Listing by label makes the server read every pod, which a cluster with no PodGroups is spared."""
        while not len(self._feed.informers["podgroups"]):  # noqa: ASYNC110
            await asyncio.sleep(0.2)
        await self._informer.run()

    async def publish(self) -> None:
        """For the leader alone."""
        while True:
            await self._informer.synced.wait()
            self._changed.clear()
            self._writes = {uid: write for uid, write in self._writes.items() if not write.done}
            for gang in {*self._by_gang, *self._emptied}:
                self._publish(gang)
            await asyncio.sleep(0.2)
            with suppress(TimeoutError):
                async with asyncio.timeout(_PERIOD):
                    await self._changed.wait()

    def _publish(self, gang: Gang) -> None:
        scheduler, members = self._feed.scheduler, self._by_gang.get(gang, {}).values()
        group = scheduler.cluster.objects.get(PodGroup, gang.name, gang.namespace)
        status = group and status_of(group, members, time.time())
        ours = gang in self._emptied or any(
            member.scheduler in scheduler.policies.served for member in members
        )
        if (
            group is None
            or status == group.status
            or not ours
            or not scheduler.settings.covers(gang.namespace)
        ):
            self._emptied.discard(gang)
        elif group.uid not in self._writes:
            path = collection_path(API_VERSION, f"namespaces/{gang.namespace}/podgroups/{gang.name}")
            self._writes[group.uid] = StatusWrite(path, group.uid, msgspec.to_builtins(status))
            self._writer.submit(self._writes[group.uid])

    def _put(self, pod: wire.Pod) -> None:
        metadata, owner = pod.metadata, owner_of(pod.metadata)
        self._delete(metadata.uid)
        if metadata.deletion_timestamp is None:
            gang = Gang(metadata.namespace, (metadata.labels or {}).get(GANG_LABEL, ""))
            member = Member(
                gang,
                pod.spec.scheduler_name,
                owner.name if owner else "",
                pod.status.phase,
                bool(pod.spec.node_name),
            )
            self._members[metadata.uid] = self._by_gang.setdefault(gang, {})[metadata.uid] = member
            self._emptied.discard(gang)

    def _delete(self, uid: str) -> None:
        self._changed.set()
        if member := self._members.pop(uid, None):
            del self._by_gang[member.gang][uid]
            if not self._by_gang[member.gang]:
                del self._by_gang[member.gang]
                scheduler = self._feed.scheduler
                exists = scheduler.cluster.objects.get(PodGroup, member.gang.name, member.gang.namespace)
                if exists and member.scheduler in scheduler.policies.served:
                    self._emptied.add(member.gang)
