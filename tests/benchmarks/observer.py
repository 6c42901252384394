"""Notes when each Binding and event shows on the API server's watch stream, whoever wrote it.

It shares the cores with what it measures, so the server filters the streams and only names are decoded.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress

import msgspec

from berth.kube.connection.client import Client
from berth.kube.reads.informer import Informer
from berth.testing.builders import Manifest
from tests.benchmarks.seed import PodKey, key_of

PODS, EVENTS = "/api/v1/pods", "/api/v1/events"


class Reference(msgspec.Struct, rename="camel", gc=False):
    namespace: str = ""
    name: str = ""
    uid: str = ""
    resource_version: str = ""


class Seen(msgspec.Struct, rename="camel", gc=False):
    """A pod, or an event about one."""

    metadata: Reference
    involved_object: Reference | None = None


class Arrivals:
    """When each expected pod was first seen, by `time.monotonic`."""

    def __init__(self, expected: Iterable[Manifest], on_began: Callable[[], None] = lambda: None) -> None:
        self.missing = set(map(key_of, expected))
        self.times: dict[PodKey, float] = {}
        self.began = self.last = 0.0
        """When anything at all first changed, a victim of preemption included, and the last arrival."""
        self._on_began = on_began
        self._arrived = asyncio.Event()

    def see(self, seen: Seen) -> None:
        pod, now = seen.involved_object or seen.metadata, time.monotonic()
        if not self.began:
            self.began = now
            self._on_began()
        if (key := (pod.namespace, pod.name)) in self.missing:
            self.missing.remove(key)
            self.times[key] = self.last = now
            self._arrived.set()

    async def wait(self, patience: float, check: Callable[[], None], leaving: int = 0) -> None:
        """Until all have come, or none has for `patience` seconds. `check` raises if waiting is pointless."""
        began = time.monotonic()
        while len(self.missing) > leaving and time.monotonic() - max(began, self.last) < patience:
            check()
            self._arrived.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._arrived.wait(), 1)
            await asyncio.sleep(0.02)


class _Follower(Informer):
    async def _close_gaps(self) -> None:
        """It never lists. That would load the server, and pass old pods and events off as news."""


@asynccontextmanager
async def observing(client: Client, path: str, selector: str, arrivals: Arrivals) -> AsyncIterator[None]:
    """Sees what changes from now on. The informer resumes from its last version when a watch is ended."""
    informer = _Follower(client, path, Seen, arrivals.see, lambda _: None, field_selector=selector)
    informer.version = await cached_version(client, path)
    task = asyncio.create_task(informer.run())
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])


async def cached_version(client: Client, path: str) -> str:
    """Also waits until the server's cache is full. Until then it answers 429, which would delay someone."""
    nothing = {"resourceVersion": 0, "fieldSelector": "metadata.name=none"}
    page = await client.request("GET", path, params=nothing, attempts=300)
    return msgspec.json.decode(page, type=Seen).metadata.resource_version
