"""The writes that move a pod off a tainted node."""

import time
from collections.abc import Callable

import msgspec
import structlog

from berth.engine.decisions import Evict
from berth.engine.eviction.clock import CONDITION, stamp
from berth.kube.binding import may_have_applied, pod_path
from berth.kube.client import Client
from berth.kube.errors import ApiError, Unreachable
from berth.kube.pods import is_gone
from berth.kube.removal import Removal
from berth.kube.writer import Failure, Rank, Write
from berth.model import wire
from berth.model.pod import Pod

log = structlog.get_logger(__name__)


class _Nodes(msgspec.Struct):
    items: list[wire.Node]


class Eviction(Removal):
    """`on_end` gets why the pod was not evicted, or None, and whether that is in doubt."""

    attempts = 1

    def __init__(
        self, evict: Evict, is_wanted: Callable[[], bool], on_end: Callable[[str | None, bool], None]
    ) -> None:
        reason = "DeletionByEvictionPolicy" if evict.policy else "DeletionByTaintManager"
        super().__init__(evict.pod, reason, evict.message)
        self._evict, self._is_wanted, self._on_end = evict, is_wanted, on_end

    async def attempt(self, client: Client) -> None:
        if not await self._taint_stands(client) or not self._is_wanted():
            raise ApiError(400, "Withdrawn", "the taint, the pod or the policy has just changed")
        if not self._evict.respects_budgets:
            await super().attempt(client)
            return
        pod = self._pod
        body = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"namespace": pod.namespace, "name": pod.name},
            "deleteOptions": {"preconditions": {"uid": pod.uid}},
        }
        await client.request("POST", f"{pod_path(pod)}/eviction", body, attempts=1)

    def finished(self, failure: Failure | None) -> None:
        if failure is None:
            self._on_end(None, False)
        elif is_gone(failure):
            self._on_end("", True)
        else:
            why = failure.message if isinstance(failure, ApiError) else str(failure)
            self._on_end(why.rstrip("."), may_have_applied(failure))

    async def _taint_stands(self, client: Client) -> bool:
        """A watch can be behind or silently dead, and an eviction cannot be undone."""
        params = {"fieldSelector": f"metadata.name={self._pod.node_name}"}
        body = await client.request("GET", "/api/v1/nodes", params=params, attempts=1)
        try:
            nodes = msgspec.json.decode(body, type=_Nodes).items
        except msgspec.DecodeError as error:
            raise Unreachable(f"cannot read the node: {error}") from error
        wanted = self._evict.taint
        return any(
            (t.key, t.value, t.effect) == (wanted.key, wanted.value, wanted.effect)
            for node in nodes
            for t in node.spec.taints
        )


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
