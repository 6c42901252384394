"""Removes a pod from its node. Every request carries the UID, so a successor of the same name is safe."""

import time
from collections.abc import Callable

from berth.kube.binding import pod_path
from berth.kube.client import Client
from berth.kube.errors import ApiError
from berth.kube.pods import is_gone
from berth.kube.writer import Failure, Rank, Write
from berth.model.pod import Pod
from berth.model.text import timestamp


class Removal(Write):
    """Sets `DisruptionTarget`, which a Job's failure policy reads, and then deletes the pod."""

    rank = Rank.BINDING

    def __init__(self, pod: Pod, reason: str, message: str) -> None:
        self._pod, self._reason, self._message = pod, reason, message
        self._marked = False

    async def attempt(self, client: Client) -> None:
        path, uid = pod_path(self._pod), self._pod.uid
        if not self._marked:
            condition = {
                "type": "DisruptionTarget",
                "status": "True",
                "reason": self._reason,
                "message": self._message,
                "observedGeneration": self._pod.generation,
                "lastTransitionTime": timestamp(time.time()),
            }
            patch = {"metadata": {"uid": uid}, "status": {"conditions": [condition]}}
            await client.request("PATCH", f"{path}/status", patch, attempts=1)
            self._marked = True
        await client.request("DELETE", path, {"preconditions": {"uid": uid}}, attempts=1)


class Deletion(Removal):
    """For a victim of preemption."""

    attempts = 8

    def __init__(
        self,
        pod: Pod,
        reason: str,
        message: str,
        *,
        on_deleted: Callable[[], None],
        on_failed: Callable[[str], None],
    ) -> None:
        super().__init__(pod, reason, message)
        self._on_deleted, self._on_failed = on_deleted, on_failed

    def finished(self, failure: Failure | None) -> None:
        if failure is None:
            self._on_deleted()
        elif not is_gone(failure):
            self._on_failed(failure.message if isinstance(failure, ApiError) else str(failure))
