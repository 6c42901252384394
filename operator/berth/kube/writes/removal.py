"""Removes a pod from its node. Every request carries the UID, so a successor of the same name is safe."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import msgspec

from berth.engine.decisions import PREEMPTED, Evict, MoveOut, Preempt, Removal, RestartGang
from berth.kube.connection.client import Client
from berth.kube.connection.errors import UNREADABLE, ApiError, Unreachable
from berth.kube.connection.replies import is_gone, may_have_applied
from berth.kube.connection.retry import asked_wait
from berth.kube.writes.binding import pod_path
from berth.kube.writes.job_tracking import Preconditions, UncountedRemoval
from berth.kube.writes.writer import Failure, Rank, Write, Writer
from berth.model import wire
from berth.model.nodes.node import parse_node
from berth.model.pods.pod import Pod
from berth.model.values.text import timestamp
from berth.plugins.nodes.taint_toleration import is_allowed_on

OnEnd = Callable[[str | None, bool], None]
"""Gets why the pod was not removed, or None, and whether that is in doubt. Empty text: it was gone."""


class Victim(NamedTuple):
    pod: Pod
    message: str
    """For its `DisruptionTarget`. The Eviction API writes its own."""
    is_spared: bool = False
    """Whether its Job must not count the loss."""


class _Nodes(msgspec.Struct):
    items: list[wire.Node]


class RemovalWrite(Write):
    """Evicts the pod, or sets `DisruptionTarget`, which a Job's failure policy reads, and deletes it."""

    rank = Rank.BINDING

    def __init__(
        self, writer: Writer, removal: Removal, victim: Victim, is_wanted: Callable[[], bool], on_end: OnEnd
    ) -> None:
        self._removal, self._is_wanted, self._on_end = removal, is_wanted, on_end
        self._pod, self._message = victim.pod, victim.message
        self._uncounted: UncountedRemoval | None = None
        if victim.is_spared:
            self._uncounted = UncountedRemoval(victim.pod, writer, is_optional=isinstance(removal, MoveOut))
        # Drains and moves choose for themselves when to try again.
        self.attempts = 8 if isinstance(removal, Preempt | RestartGang) else 1
        self._marked = self._sent = False
        """Whether the request that removes the pod was made. Those before it leave no doubt."""
        self.asked_wait = 0.0

    async def attempt(self, client: Client) -> None:
        if not (await self._stands(client) and self._is_wanted()):
            raise _withdrawal(self._removal)
        if not _is_eviction(self._removal):
            await self._mark(client)
        if self._uncounted is None:
            await self._remove(client, {"uid": self._pod.uid})
        else:
            await self._uncounted.attempt(client, partial(self._remove, client))

    async def _remove(self, client: Client, preconditions: Preconditions) -> None:
        # A busy server can take seconds over the earlier requests. Kubernetes resets a mark that no
        # deletion follows.
        if not self._is_wanted():
            raise _withdrawal(self._removal)
        pod, options = self._pod, {"preconditions": preconditions}
        self._sent = True
        if _is_eviction(self._removal):
            metadata = {"namespace": pod.namespace, "name": pod.name}
            body = {
                "apiVersion": "policy/v1",
                "kind": "Eviction",
                "metadata": metadata,
                "deleteOptions": options,
            }
            await client.request_once("POST", f"{pod_path(pod)}/eviction", body)
        else:
            await client.request_once("DELETE", pod_path(pod), options)

    def finished(self, failure: Failure | None) -> None:
        if failure is not None and self._uncounted is not None:
            self._uncounted.undo()
        if failure is None:
            self._on_end(None, False)
        elif is_gone(failure):
            self._on_end("", True)
        else:
            why = failure.message if isinstance(failure, ApiError) else str(failure)
            self.asked_wait = asked_wait(failure)
            self._on_end(why.rstrip(".") or "it was refused", self._sent and may_have_applied(failure))

    async def _mark(self, client: Client) -> None:
        if self._marked:
            return
        condition = {
            "type": "DisruptionTarget",
            "status": "True",
            "reason": _reason(self._removal),
            "message": self._message,
            "observedGeneration": self._pod.generation,
            "lastTransitionTime": timestamp(time.time()),
        }
        patch = {"metadata": {"uid": self._pod.uid}, "status": {"conditions": [condition]}}
        await client.request_once("PATCH", f"{pod_path(self._pod)}/status", patch)
        self._marked = True

    async def _stands(self, client: Client) -> bool:
        """A watch can be behind or silently dead, and an eviction cannot be undone."""
        pod, removal = self._pod, self._removal
        if isinstance(removal, Preempt | RestartGang):
            return True
        name = removal.target if isinstance(removal, MoveOut) else pod.node_name
        params = {"fieldSelector": f"metadata.name={name}"}
        body = await client.request_once("GET", "/api/v1/nodes", params=params)
        try:
            nodes = msgspec.json.decode(body, type=_Nodes).items
        except UNREADABLE as error:
            raise Unreachable(f"cannot read the node: {error}") from error
        if isinstance(removal, MoveOut):
            return any(is_allowed_on(pod.spec, parse_node(node)) for node in nodes)
        return any(removal.taint in parse_node(node).taints for node in nodes)


def _withdrawal(removal: Removal) -> ApiError:
    cause = "target" if isinstance(removal, MoveOut) else "taint"
    return ApiError(400, "Withdrawn", f"the {cause}, the pod or the policy has just changed")


def _is_eviction(removal: Removal) -> bool:
    return isinstance(removal, MoveOut) or (isinstance(removal, Evict) and removal.respects_budgets)


def _reason(removal: Removal) -> str:
    if isinstance(removal, Evict):
        return "DeletionByEvictionPolicy" if removal.policy else "DeletionByTaintManager"
    return PREEMPTED


class RemovalWriter:
    """The engine hears of a refusal at once, and chooses when to try again. This adds the server's wish."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._paused: dict[str, list[RemovalWrite]] = {}
        """For each pod whose `Retry-After` has not passed, what to submit when it has."""

    def submit(self, removal: Removal, victim: Victim, is_wanted: Callable[[], bool], on_end: OnEnd) -> None:
        pod = victim.pod

        def ended(refusal: str | None, in_doubt: bool) -> None:
            if write.asked_wait:
                self._paused.setdefault(pod.uid, [])
                asyncio.get_running_loop().call_later(write.asked_wait, self._resume, pod.uid)
            on_end(refusal, in_doubt)

        write = RemovalWrite(self._writer, removal, victim, is_wanted, ended)
        # A budget that holds up an eviction has no say in a deletion.
        if pod.uid in self._paused and not isinstance(removal, Preempt | RestartGang):
            self._paused[pod.uid].append(write)
        else:
            self._writer.submit(write)

    def _resume(self, uid: str) -> None:
        for write in self._paused.pop(uid, ()):
            self._writer.submit(write)
