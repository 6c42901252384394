"""The loops that schedule: the informers, the engine's driver and the writer."""

import asyncio
import gc
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

import structlog

from berth.engine.scheduler import Scheduler
from berth.kube.client import Client
from berth.kube.events import Recorder
from berth.kube.extenders import ExtenderCalls
from berth.kube.pods import PodWriter
from berth.kube.writer import Rank, Writer
from berth.service.actions import Actions
from berth.service.eviction_policies import EvictionPolicies
from berth.service.feed import Feed
from berth.service.options import Options
from berth.service.reconciler import Reconciler
from berth.service.scheduling_policies import SchedulingPolicies

_SLICE_SECONDS = 0.004
"""How long the engine runs before watches, replies and probes get a turn."""
_DRAIN_SECONDS = 15.0
"""Well inside a pod's default grace period of 30 seconds."""

log = structlog.get_logger(__name__)


class Scheduling:
    """Every loop is meant to run until `stop`. One that ends sooner sets `failed` and calls `on_failure`."""

    def __init__(self, client: Client, options: Options, on_failure: Callable[[], None]) -> None:
        self.ready = self._stopping = False
        self.failed: str | None = None
        self._on_failure = on_failure
        self._scheduler = Scheduler(options.engine)
        self._writer = Writer(client)
        self._pods = PodWriter(self._writer)
        self._feed = Feed(client, self._scheduler, self._pods)
        self._events = Recorder(self._writer)
        self._extenders = ExtenderCalls(client, options.system_namespace)
        self._actions = Actions(self._writer, self._pods, self._events, self._feed, self._extenders)
        self._policies = SchedulingPolicies(client, self._writer, self._events, self._feed, options)
        drains = EvictionPolicies(client, self._writer, self._events, self._feed)
        self.reconcilers: list[Reconciler] = [self._policies, drains]
        self._actions.on_drain_progress = drains.changed
        self._deciding: list[asyncio.Task[None]] = []
        self._writing: list[asyncio.Task[None]] = []

    def start(self) -> None:
        self._writing.append(self._supervise("the writer", self._writer.run()))
        self._deciding.append(self._supervise("the engine", self._drive()))
        self._deciding.append(self._supervise("the plugin host", self._policies.plugins.run()))
        for reconciler in self.reconcilers:
            self._deciding.append(self._supervise(f"the {reconciler.kind} reconciler", reconciler.run()))
        for plural, informer in self._feed.informers.items():
            self._deciding.append(self._supervise(f"the watch on {plural}", informer.run()))

    async def stop(self) -> None:
        """Decides no more, and writes what is already decided."""
        log.info("Stopping")
        self.ready, self._stopping = False, True
        await _cancel([*self._deciding, *self._actions.consulting])
        try:
            async with asyncio.timeout(_DRAIN_SECONDS):
                await self._writer.drain()
        except TimeoutError:
            left = {rank.name.lower(): count for rank in Rank if (count := self._writer.backlog(rank))}
            log.warning("Stopping with writes left undone", **left)
        await _cancel(self._writing)
        await self._extenders.close()

    async def _drive(self) -> None:
        started = time.monotonic()
        await self._feed.synced()
        for reconciler in self.reconcilers:
            await reconciler.loaded.wait()
        # What exists by now mostly lives as long as the process, so the collector need not visit it again.
        gc.freeze()
        self.ready = True
        counts = {plural: len(informer) for plural, informer in self._feed.informers.items()}
        log.info("Scheduling", sync_seconds=round(time.monotonic() - started, 2), **counts)
        while True:
            await self._pods.room()
            await self._feed.synced()
            if self._decide_for_a_slice():
                await asyncio.sleep(0)
            else:
                await self._wait_for_work()

    def _decide_for_a_slice(self) -> bool:
        """Returns whether there may be more to decide."""
        end = time.monotonic() + _SLICE_SECONDS
        while time.monotonic() < end and not self._pods.full:
            decisions = self._scheduler.step(time.time())
            if decisions is None:
                return False
            for decision in decisions:
                self._actions.carry_out(decision)
        return True

    async def _wait_for_work(self) -> None:
        self._feed.changed.clear()
        due = self._scheduler.next_due()
        with suppress(TimeoutError):
            # The loop's timers count whole milliseconds, and waking early would spin.
            async with asyncio.timeout(None if due is None else max(due - time.time(), 0) + 0.001):
                await self._feed.changed.wait()

    def _supervise(self, name: str, loop: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(loop, name=name)
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task: asyncio.Task[None]) -> None:
        if not (task.cancelled() and self._stopping):
            error = asyncio.CancelledError() if task.cancelled() else task.exception()
            log.error("A loop died", loop=task.get_name(), exc_info=error)
            self.failed = self.failed or f"{task.get_name()} failed with {error!r}"
            self._on_failure()


async def _cancel(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
