"""Elects one replica to write, through a Lease.

No replica trusts another's clock. A standby takes the Lease when it has itself seen it unchanged for the
Lease's duration. The leader stops writing a third of that time sooner, counted from when it *sent* its last
successful renewal, which leaves that third for requests in flight to land.

Every change to the Lease carries the version that it was read at, so two replicas cannot both win.
"""

import asyncio
import os
import socket
import time
from collections.abc import Callable
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import msgspec
import structlog

from berth.kube.connection.client import Client, collection_path
from berth.kube.connection.errors import UNREADABLE, ApiError, Unreachable
from berth.kube.connection.retry import asked_wait
from berth.model.errors import BerthError

NAME = "berth"
LEADER = "berth.dev/leader"
"""On the Lease: its last writer's identity and version."""
_POLL_SECONDS = 0.3

log = structlog.get_logger(__name__)


def _clock() -> float:
    """Seconds on a clock that, unlike the monotonic one, goes on while the machine is suspended."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class LeaseLost(BerthError):
    """This replica led, and no longer holds the Lease."""


def _leases_in(namespace: str) -> str:
    return collection_path("coordination.k8s.io/v1", f"namespaces/{namespace}/leases")


async def check_namespace(client: Client, namespace: str) -> None:
    """Raises `BerthError` if the Lease's namespace does not exist, since nobody could then lead.

    Only a write can tell a missing namespace from a missing Lease.
    """
    path = _leases_in(namespace)
    for request in (("GET", f"{path}/{NAME}"), ("POST", f"{path}?dryRun=All", {"metadata": {"name": NAME}})):
        try:
            await client.request(*request, seconds=5, attempts=1)
            return
        except (ApiError, Unreachable) as error:
            if not isinstance(error, ApiError) or error.status != 404:
                return
    raise BerthError(
        f"the Lease's namespace {namespace} does not exist: apply the manifests, or add --no-leader-elect"
    )


class Elector:
    """Takes and renews the Lease for this replica, and says whether it may write."""

    def __init__(self, client: Client, namespace: str, duration: int) -> None:
        self.identity = f"{socket.gethostname()}_{os.urandom(4).hex()}"
        self._signature = f"{self.identity} {version('berth-scheduler')}"
        self.elected = asyncio.Event()
        """Set once, for good: a leader that loses the Lease must exit, since its decisions are void."""
        self._client, self._duration = client, duration
        self._path = _leases_in(namespace)
        self._lease: dict[str, Any] = {}
        self._seen_at = self._valid_until = float("-inf")
        self._renewed = asyncio.Event()
        self.on_regained: Callable[[], None] = lambda: None

    @property
    def leading(self) -> bool:
        return _clock() < self._valid_until

    async def until_leading(self) -> None:
        """Returns without yielding if the Lease is good now, so a write can follow at once."""
        while not self.leading:
            self._renewed.clear()
            await self._renewed.wait()

    async def run(self) -> None:
        """Keeps trying to take or renew the Lease. Raises `LeaseLost` if this replica loses it.

        It waits for an API server that is away, since nobody else can win in that time either.
        """
        failing = False
        while True:
            try:
                await self.try_once()
                failing, wait = False, self._duration / 7 if self.leading else _POLL_SECONDS
            except (ApiError, Unreachable) as error:
                if not failing:
                    log.warning("Cannot reach the Lease; will try again", error=str(error))
                failing, wait = True, max(asked_wait(error), _POLL_SECONDS)
            await asyncio.sleep(wait)

    async def try_once(self) -> None:
        lease = await self._read()
        if lease.get("spec") != self._lease.get("spec"):
            self._seen_at = _clock()
        self._lease, spec = lease, lease.get("spec", {})
        holder = spec.get("holderIdentity")
        if holder != self.identity:
            if self.elected.is_set():
                self._valid_until = float("-inf")
                raise LeaseLost(f"the Lease went to {holder or 'nobody'}")
            # A Lease that was deleted may still have a leader who does not know.
            vanished = not lease and self._seen_at > float("-inf")
            lasts = spec.get("leaseDurationSeconds", self._duration)
            if (holder or vanished) and _clock() < self._seen_at + lasts:
                return
        sent = _clock()
        if await self._write(self._claim(spec)):
            if self.elected.is_set() and not self.leading:
                self.on_regained()
            self._valid_until = sent + self._duration * 2 / 3
            self._renewed.set()
            if not self.elected.is_set():
                log.info("Elected leader", identity=self.identity)
                self.elected.set()

    async def release(self) -> None:
        """Lets a standby take over at once. Call it only when no write can still land."""
        self._valid_until = float("-inf")
        try:
            self._lease = await self._read()
            if self._lease.get("spec", {}).get("holderIdentity") == self.identity:
                await self._write(self._lease["spec"] | {"holderIdentity": ""})
                log.info("Released the Lease")
        except (ApiError, Unreachable) as error:
            log.warning("Cannot release the Lease; it will expire", error=str(error))

    def _claim(self, spec: dict[str, Any]) -> dict[str, Any]:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        claim = spec | {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": self._duration,
            "renewTime": now,
        }
        if spec.get("holderIdentity") != self.identity:
            claim |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        return claim

    async def _read(self) -> dict[str, Any]:
        try:
            return await self._request("GET", f"{self._path}/{NAME}")
        except ApiError as error:
            if error.status != 404:
                raise
            return {}

    async def _write(self, spec: dict[str, Any]) -> bool:
        """Writes the Lease. Returns False if another replica wrote it first."""
        metadata = self._lease.get("metadata", {"name": NAME})
        metadata = metadata | {"annotations": metadata.get("annotations", {}) | {LEADER: self._signature}}
        method, path = ("PUT", f"{self._path}/{NAME}") if self._lease else ("POST", self._path)
        try:
            await self._request(method, path, self._lease | {"metadata": metadata, "spec": spec})
        except ApiError as error:
            if error.status != 409:
                raise
            return False
        return True

    async def _request(self, method: str, path: str, body: object = None) -> dict[str, Any]:
        reply = await self._client.request(
            method, path, body, seconds=max(1, self._duration // 5), attempts=1, urgent=True
        )
        try:
            return msgspec.json.decode(reply, type=dict[str, Any])
        except UNREADABLE as error:
            raise Unreachable(f"cannot read the Lease: {error}") from error
