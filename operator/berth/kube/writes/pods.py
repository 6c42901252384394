"""Binds pending pods, and writes why they wait.

The API server accepts `PodScheduled=False` on a pod that is already bound, and a request can land late, even
after a change of leader. So each condition carries a resource version at which its pod was pending.
A pod has at most one condition queued: a newer one replaces it, and a Binding drops it.
"""

import asyncio
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec
import structlog

from berth.engine.reasons import WaitReason
from berth.engine.stored_reasons import LAST_WAIT, encoded
from berth.kube.connection.client import Client
from berth.kube.connection.errors import UNREADABLE, ApiError, Unreachable
from berth.kube.connection.replies import is_gone
from berth.kube.writes.binding import Binding, pod_path, read_pod
from berth.kube.writes.writer import Failure, Rank, Write, Writer
from berth.model.pods.pod import Pod
from berth.model.values.text import timestamp
from berth.model.wire import Metadata

_MOST_BINDINGS = 256
"""Enough to keep the API server busy, and few enough that an urgent pod does not wait long behind them."""

log = structlog.get_logger(__name__)


class Waiting(NamedTuple):
    """Why a pod waits."""

    reason: str
    """Empty leaves the condition as it is."""
    message: str
    generation: int
    nominated_node: str | None
    """None leaves the nomination as it is."""
    since: str | None
    """None keeps the condition's present transition time."""
    last_wait: str = ""
    """The message of the condition `berth.dev/LastWait`. Empty removes that condition."""


def next_status(pod: Pod, wanted: Waiting, last: Waiting | None) -> Waiting | None:
    """What to write, if anything. `last` is our previous write, which the watch may not have shown yet."""
    seen = pod.scheduled
    if last is not None:
        nominated = last.nominated_node if wanted.nominated_node is None else wanted.nominated_node
        merged = wanted._replace(nominated_node=nominated, since=last.since)
        return None if merged == last else merged
    if seen is None or seen.status != "False":
        return wanted
    stored = pod.condition(LAST_WAIT)
    shown = seen.reason, seen.message, stored.message if stored else ""
    same = shown == (wanted.reason, wanted.message, wanted.last_wait)
    return (
        None if same and wanted.nominated_node in (None, pod.nominated_node) else wanted._replace(since=None)
    )


def status_patch(uid: str, version: str, waiting: Waiting) -> dict[str, Any]:
    condition = {
        "type": "PodScheduled",
        "status": "False",
        "reason": waiting.reason,
        "message": waiting.message,
        "observedGeneration": waiting.generation,
    }
    if waiting.since:
        condition["lastTransitionTime"] = waiting.since
    status: dict[str, Any] = {"conditions": [condition, _last_wait_patch(waiting)]} if waiting.reason else {}
    if waiting.nominated_node is not None:
        status["nominatedNodeName"] = waiting.nominated_node or None
    # A UID cannot change, so the server refuses this patch on a new pod of the same name.
    return {"metadata": {"uid": uid, "resourceVersion": version}, "status": status}


def _last_wait_patch(waiting: Waiting) -> dict[str, str]:
    if not waiting.last_wait:
        # The pod may have one that the watch has yet to show. Deleting one that is not there does no harm.
        return {"type": LAST_WAIT, "$patch": "delete"}
    return {"type": LAST_WAIT, "status": "True", "reason": waiting.reason, "message": waiting.last_wait}


class _Reply(msgspec.Struct):
    metadata: Metadata


class _Status(Write):
    """Brings one pending pod's status up to `wanted`. It is submitted again each time that changes."""

    __slots__ = ("_pod", "_sent", "_submitted", "_writer", "version", "wanted")

    rank = Rank.CONDITION
    attempts = None

    def __init__(self, pod: Pod, version: str, writer: Writer) -> None:
        self._pod = pod
        self._writer = writer
        self._submitted = False
        self._sent: Waiting | None = None
        self.wanted: Waiting | None = None
        self.version = version
        """The pod's resource version. If it is empty, the pod is read first."""

    def want(self, waiting: Waiting) -> None:
        self.wanted = waiting
        if not self._submitted:
            self._submitted = True
            self._writer.submit(self)

    async def attempt(self, client: Client) -> None:
        self._sent = self.wanted
        if self._sent is None:
            return
        if not self.version:
            found = await read_pod(client, self._pod)
            if found is None or found.spec.node_name:
                return
            self.version = found.metadata.resource_version
        version, patch = self.version, status_patch(self._pod.uid, self.version, self._sent)
        try:
            reply = await client.request_once("PATCH", f"{pod_path(self._pod)}/status", patch)
            self.version = msgspec.json.decode(reply, type=_Reply).metadata.resource_version
        except UNREADABLE as error:
            raise Unreachable(f"cannot read the pod: {error}") from error
        except ApiError as refusal:
            if refusal.status != 409:
                raise
            # The watch may have brought a newer version meanwhile.
            if self.version == version:
                self.version = ""
            raise Unreachable("the pod has changed") from refusal

    def finished(self, failure: Failure | None) -> None:
        self._submitted = False
        if self.wanted is not None and self.wanted is not self._sent:
            self.want(self.wanted)
        elif failure:
            self.wanted = None
        if failure and not is_gone(failure):
            pod = f"{self._pod.namespace}/{self._pod.name}"
            log.warning("Cannot set a pod's condition", pod=pod, error=str(failure))


class PodWriter:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._statuses: dict[str, _Status] = {}
        self._versions: dict[str, str] = {}
        """The resource versions of pending pods, by UID."""
        self._bindings = 0
        self._has_room = asyncio.Event()
        self._has_room.set()

    @property
    def full(self) -> bool:
        """Whether decisions should pause until `room` returns."""
        return not self._has_room.is_set()

    async def room(self) -> None:
        await self._has_room.wait()

    def bind(
        self, pod: Pod, node: str, on_bound: Callable[[], None], on_failed: Callable[[str], None]
    ) -> None:
        binding = Binding(
            pod, node, on_bound=on_bound, on_failed=on_failed, on_finished=self._binding_finished
        )
        self._bindings += 1
        if self._bindings >= _MOST_BINDINGS:
            self._has_room.clear()
        self.submit_binding(pod.uid, binding)

    def submit_binding(self, uid: str, binding: Binding) -> None:
        """Like `bind`, but however many are waiting, decisions do not pause for them."""
        self.forget(uid)
        self._writer.submit(binding)

    def saw(self, uid: str, version: str) -> None:
        """The watch shows the pod as pending at this resource version."""
        self._versions[uid] = version
        if status := self._statuses.get(uid):
            status.version = version

    def mark_waiting(self, pod: Pod, why: WaitReason, nominated_node: str | None) -> None:
        """Sets `PodScheduled=False` and the stored reason, unless the pod says just this already."""
        status = self._statuses.get(pod.uid)
        now = timestamp(time.time())
        wanted = Waiting(why.code, why.message, pod.generation, nominated_node, now, encoded(why))
        if waiting := next_status(pod, wanted, status.wanted if status else None):
            self._want(pod, waiting)

    def nominate(self, pod: Pod, node: str) -> None:
        """Sets `nominatedNodeName`, after any condition that is still to be written."""
        status = self._statuses.get(pod.uid)
        if status is not None and status.wanted is not None:
            self._want(pod, status.wanted._replace(nominated_node=node))
        elif pod.nominated_node != node:
            waits = pod.scheduled is not None and pod.scheduled.status == "False"
            self._want(pod, Waiting("", "", pod.generation, node, None if waits else timestamp(time.time())))

    def forget(self, uid: str) -> None:
        """Drops the queued condition of a pod that is bound or gone."""
        self._versions.pop(uid, None)
        if status := self._statuses.pop(uid, None):
            status.wanted = None

    def _want(self, pod: Pod, waiting: Waiting) -> None:
        if pod.uid not in self._statuses:
            self._statuses[pod.uid] = _Status(pod, self._versions.get(pod.uid, ""), self._writer)
        self._statuses[pod.uid].want(waiting)

    def _binding_finished(self) -> None:
        self._bindings -= 1
        # Waiting for a quarter to go lets the engine decide in batches.
        if self._bindings <= _MOST_BINDINGS * 3 // 4:
            self._has_room.set()
