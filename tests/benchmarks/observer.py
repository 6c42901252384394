"""Notes when each Binding and event shows on the API server's watch stream, whoever wrote it.

It shares the cores with what it measures, so the server filters the streams and only names are decoded.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

import msgspec

from berth.kube.client import Client
from berth.kube.credentials import load_credentials
from berth.kube.informer import Informer
from tests.benchmarks.seed import PodKey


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
    """Counts the first sighting of each expected pod. Times are `time.monotonic`'s."""

    def __init__(self, expected: frozenset[PodKey], on_first: Callable[[], None] = lambda: None) -> None:
        self.missing = set(expected)
        self.count = 0
        self.first = self.last = 0.0
        self._on_first = on_first

    def see(self, seen: Seen) -> None:
        pod = seen.involved_object or seen.metadata
        if (key := (pod.namespace, pod.name)) in self.missing:
            self.missing.remove(key)
            self.count += 1
            self.last = time.monotonic()
            if self.count == 1:
                self.first = self.last
                self._on_first()

    async def wait(self, patience: float, check: Callable[[], None]) -> None:
        """Until all have come, or none has for `patience` seconds. `check` raises if waiting is pointless."""
        began = time.monotonic()
        while self.missing and time.monotonic() - max(began, self.last) < patience:
            check()
            await asyncio.sleep(0.05)


@asynccontextmanager
async def observing(kubeconfig: Path, bindings: Arrivals, events: Arrivals) -> AsyncIterator[None]:
    """The informers resume from their last version when the server ends a watch."""
    streams = [("/api/v1/pods", "spec.nodeName!=", bindings), ("/api/v1/events", "reason=Scheduled", events)]
    async with Client(load_credentials(kubeconfig), "berth-bench") as client:
        # The server answers a watch with 429 until its cache is full, which would delay someone unfairly.
        for path in ("/api/v1/nodes", "/api/v1/pods"):
            nothing = {"resourceVersion": 0, "fieldSelector": "metadata.name=none"}
            await client.request("GET", path, params=nothing, attempts=30)
        informers = [
            Informer(client, path, Seen, arrivals.see, lambda _: None, field_selector=selector)
            for path, selector, arrivals in streams
        ]
        tasks = [asyncio.create_task(informer.run()) for informer in informers]
        try:
            async with asyncio.timeout(300):
                for informer in informers:
                    await informer.synced.wait()
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
