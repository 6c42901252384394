"""Binds one pod, and finds out what happened when the reply does not say.

A pod can be bound only once, so repeating a Binding is safe, and its refusal is the cue to read the pod:

    accepted ................................................ bound
    no reply, or a server error ............................. repeat; the Binding is now in doubt
    refused, with no doubt and no sign of a race ............ failed
    refused otherwise, and the pod is   on our node ......... bound
                                        gone or elsewhere ... nothing to do: the watch will say so
                                        still pending ....... failed, once no attempt in doubt can still land
"""

import time
from collections.abc import Callable

import msgspec
import structlog

from berth.kube.connection.client import Client
from berth.kube.connection.errors import UNREADABLE, ApiError, Unreachable
from berth.kube.connection.replies import from_admission, may_have_applied
from berth.kube.writes.writer import Failure, Rank, Write
from berth.model import wire
from berth.model.pods.pod import Pod

DOUBT_SECONDS = 60.0
"""The API server abandons a request after this long."""

log = structlog.get_logger(__name__)


def pod_path(pod: Pod) -> str:
    return f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}"


async def read_pod(client: Client, pod: Pod) -> wire.Pod | None:
    """The pod as the API server has it now. None if it has gone, even if another pod has its name."""
    try:
        found = msgspec.json.decode(await client.request("GET", pod_path(pod), attempts=1), type=wire.Pod)
    except (ApiError, *UNREADABLE) as error:
        if isinstance(error, ApiError) and error.status == 404:
            return None
        raise Unreachable(f"cannot read the pod: {error}") from error
    return found if found.metadata.uid == pod.uid else None


class Binding(Write):
    """A write that binds a pod. It calls `on_failed` only if it surely did not and will not apply."""

    __slots__ = ("_bound", "_doubt_ends", "_node", "_on_bound", "_on_failed", "_on_finished", "_pod")

    rank = Rank.BINDING
    attempts = None

    def __init__(
        self,
        pod: Pod,
        node: str,
        *,
        on_bound: Callable[[], None],
        on_failed: Callable[[str], None],
        on_finished: Callable[[], None],
    ) -> None:
        self._pod = pod
        self._node = node
        self._on_bound = on_bound
        self._on_failed = on_failed
        self._on_finished = on_finished
        self._bound = False
        self._doubt_ends = 0.0

    async def attempt(self, client: Client) -> None:
        pod = self._pod
        body = {
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"namespace": pod.namespace, "name": pod.name, "uid": pod.uid},
            "target": {"kind": "Node", "name": self._node},
        }
        try:
            await client.create(f"{pod_path(pod)}/binding", body)
            self._bound = True
        except (ApiError, Unreachable) as failure:
            if may_have_applied(failure):
                if not self._doubt_ends:
                    log.warning(
                        "A Binding's outcome is unknown; keeping its room",
                        pod=f"{pod.namespace}/{pod.name}",
                        error=str(failure),
                    )
                self._doubt_ends = time.monotonic() + DOUBT_SECONDS
                raise
            if isinstance(failure, Unreachable) or (failure.transient and not from_admission(failure)):
                raise
            await self._settle(client, failure)

    async def _settle(self, client: Client, refusal: ApiError) -> None:
        if self._doubt_ends or refusal.status in (404, 409):
            # Judged before the read: an attempt could land between the read and a later look at the clock.
            in_doubt = time.monotonic() < self._doubt_ends
            if not await self._is_pending(client, in_doubt):
                return
        # Not raised as it is, since a webhook's 500 would be retried.
        raise ApiError(400, refusal.reason, refusal.message)

    async def _is_pending(self, client: Client, in_doubt: bool) -> bool:
        found = await read_pod(client, self._pod)
        if found is None:
            return False
        if found.spec.node_name:
            self._bound = found.spec.node_name == self._node
            return False
        if in_doubt and found.metadata.deletion_timestamp is None:
            raise Unreachable("an earlier attempt may still apply")
        return True

    def finished(self, failure: Failure | None) -> None:
        if isinstance(failure, ApiError):
            self._on_failed(f"Binding rejected: {failure.message}")
        elif self._bound:
            self._on_bound()
        self._on_finished()
