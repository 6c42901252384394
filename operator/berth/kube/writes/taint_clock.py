"""The condition in which a pod keeps its countdowns across a restart."""

import time

import structlog

from berth.engine.drains.clock import CONDITION, stamp
from berth.kube.connection.client import Client
from berth.kube.connection.replies import is_gone
from berth.kube.writes.binding import pod_path
from berth.kube.writes.writer import Failure, Rank, Write
from berth.model.pods.pod import Pod

log = structlog.get_logger(__name__)


class ClockWrite(Write):
    """Sets the condition that says since when a pod's node is tainted. An empty message removes it."""

    rank = Rank.CONDITION
    attempts = None

    def __init__(self, pod: Pod, message: str) -> None:
        self._pod, self._message = pod, message

    async def attempt(self, client: Client) -> None:
        condition = {"type": CONDITION, "$patch": "delete"}
        if self._message:
            condition = {
                "type": CONDITION,
                "status": "True",
                "reason": "CountingDown",
                "message": self._message,
            }
            condition["lastTransitionTime"] = stamp(time.time())
        patch = {"metadata": {"uid": self._pod.uid}, "status": {"conditions": [condition]}}
        await client.request("PATCH", f"{pod_path(self._pod)}/status", patch, attempts=1)

    def finished(self, failure: Failure | None) -> None:
        if failure is not None and not is_gone(failure):
            pod = f"{self._pod.namespace}/{self._pod.name}"
            log.warning("Cannot set a pod's condition", pod=pod, error=str(failure))
