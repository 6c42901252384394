"""Why a controller has not created the pods that it should: a quota, a webhook, a missing account."""

import asyncio
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from msgspec import field

from berth.kube.connection.client import Client
from berth.kube.connection.errors import ApiError
from berth.kube.reads.listing import decode
from berth.kube.reads.reading import list_all, path_of
from berth.model import wire
from berth.model.api.kind import Source
from berth.model.gangs.gang import GANG_LABEL

_CONTROLLERS = {
    "CronJob": "batch/v1",
    "Job": "batch/v1",
    "DaemonSet": "apps/v1",
    "ReplicaSet": "apps/v1",
    "StatefulSet": "apps/v1",
    "ReplicationController": "v1",
}
_CREATES = {"Deployment": "ReplicaSet", "CronJob": "Job"}
_MOST_READ = 50


class Workload(NamedTuple):
    """The kind and the name of a workload that a user asks about."""

    kind: str
    name: str


class _Event(wire.Object):
    """An event about a controller."""

    involved_object: wire.OwnerReference = field(default_factory=wire.OwnerReference)
    message: str = ""
    last_timestamp: datetime | None = None


class _Spec(wire.Wire):
    """The fields of any controller's spec that say which pods it wants, and how many."""

    template: wire.Object = field(default_factory=wire.Object)
    replicas: int = 1
    parallelism: int = 1
    completions: int | None = None
    suspend: bool = False
    pod_management_policy: str = ""


class _Status(wire.Wire):
    """The fields of any controller's status that say how many pods it has."""

    replicas: int = 0
    ready_replicas: int = 0
    succeeded: int = 0
    desired_number_scheduled: int = 0
    conditions: tuple[wire.Condition, ...] = ()


class _Controller(wire.Object):
    """A controller of any kind, such as a ReplicaSet or a Job."""

    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)

    def wanted(self, kind: str) -> int:
        spec, status = self.spec, self.status
        if spec.pod_management_policy == "OrderedReady" and status.ready_replicas < status.replicas:
            return status.replicas
        if kind != "Job":
            return status.desired_number_scheduled if kind == "DaemonSet" else spec.replicas
        ended = any(c.type in ("Complete", "Failed") and c.status == "True" for c in status.conditions)
        if ended or spec.suspend:
            return 0
        left = spec.parallelism if spec.completions is None else spec.completions - status.succeeded
        return min(spec.parallelism, left)


class Refusals:
    """Finds out why the controllers of a workload or a gang, in one namespace, are short of pods."""

    def __init__(self, namespace: str, workload: Workload, gang: str | None) -> None:
        self.found: list[str] = []
        self.unseen: list[str] = []
        self._namespace, self._workload, self._gang = namespace, workload, gang

    async def read(self, client: Client, pods: Iterable[wire.Pod]) -> None:
        await self._read_suspension(client)
        source = Source("Event", "v1", "events", _Event, field_selector="reason=FailedCreate")
        try:
            events: list[_Event] = await list_all(client, source, self._namespace)
        except ApiError:
            self.unseen.append("whether a controller fails to create pods, since events could not be listed")
            return
        events.sort(key=lambda event: event.last_timestamp.timestamp() if event.last_timestamp else 0)
        latest = {event.involved_object.uid: event for event in events}.values()
        suspects = [event for event in latest if self._gang or self._may_be_own(event.involved_object)]
        suspects.sort(key=lambda event: not self._may_be_own(event.involved_object))
        if len(suspects) > _MOST_READ:
            self.unseen.append(f"{len(suspects) - _MOST_READ} more controllers that failed to create pods")
        existing = Counter(
            owner.uid
            for pod in pods
            if pod.status.phase not in ("Succeeded", "Failed") and not pod.metadata.deletion_timestamp
            for owner in pod.metadata.owner_references
        )
        judged = await asyncio.gather(*(self._judge(client, e, existing) for e in suspects[:_MOST_READ]))
        self.found += sorted(filter(None, judged))

    async def _read_suspension(self, client: Client) -> None:
        if self._workload.kind not in ("Job", "CronJob"):
            return
        kind, name = self._workload
        try:
            if (await self._get(client, kind, name)).spec.suspend:
                self.found.append(f"{kind} {name} is suspended, so it creates no pods.")
        except ApiError as error:
            if error.status != 404:
                self.unseen.append(f"whether {kind} {name} is suspended, since it could not be read")

    async def _judge(self, client: Client, event: _Event, existing: Counter[str]) -> str | None:
        """What the event says about pods that cannot be created, or None if it no longer applies.

        An event outlives its cause by an hour, so it counts only while pods are still missing.
        """
        about = event.involved_object
        cause = event.message.removeprefix("(combined from similar events): ").removeprefix(
            "Error creating: "
        )
        past = f"{about.kind} {about.name} failed to create a pod within the last hour or so: {cause}"
        if about.kind == "CronJob" or about.api_version != _CONTROLLERS.get(about.kind):
            # There is no telling how many pods it wants.
            return past if self._is_own(about) else None
        try:
            controller = await self._get(client, about.kind, about.name)
        except ApiError as error:
            if error.status == 404:
                return None
            if self._may_be_own(about):
                return past
            self.unseen.append(
                f"{about.kind} {about.name}, which failed to create pods and could not be read"
            )
            return None
        labels = controller.spec.template.metadata.labels or {}
        related = any(map(self._is_own, (about, *controller.metadata.owner_references))) or (
            self._gang is not None and labels.get(GANG_LABEL) == self._gang
        )
        short = existing[about.uid] < controller.wanted(about.kind)
        if related and short and controller.metadata.uid == about.uid:
            return f"{about.kind} {about.name} cannot create a pod: {cause}"
        return None

    async def _get(self, client: Client, kind: str, name: str) -> _Controller:
        path = path_of(_CONTROLLERS[kind], f"{kind.lower()}s", self._namespace, name)
        return decode(await client.request("GET", path), _Controller)

    def _is_own(self, reference: wire.OwnerReference) -> bool:
        return (reference.kind, reference.name) == self._workload

    def _may_be_own(self, reference: wire.OwnerReference) -> bool:
        """Whether the referenced controller may belong to the workload.

        A Deployment or a CronJob acts through controllers that are named after it.
        """
        if reference.kind != _CREATES.get(self._workload.kind):
            return self._is_own(reference)
        return reference.name.rpartition("-")[0] == self._workload.name
