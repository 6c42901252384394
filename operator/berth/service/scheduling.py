"""The loops that schedule: the election, the informers, the engine's driver and the writer."""

import asyncio
import gc
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

import structlog

from berth.engine.scheduler import Scheduler
from berth.kube.connection.client import Client
from berth.kube.connection.errors import ApiError, Unreachable
from berth.kube.election.lease import NAME, Elector, LeaseLost
from berth.kube.extenders.calls import ExtenderCalls
from berth.kube.writes.events import Recorder
from berth.kube.writes.job_tracking import track_again
from berth.kube.writes.pods import PodWriter
from berth.kube.writes.writer import Rank, Writer
from berth.model.api.server import server
from berth.service.actions import Actions
from berth.service.eviction_policies import EvictionPolicies
from berth.service.feed import Feed
from berth.service.gang_events import announce_waiting_gangs
from berth.service.group_conditions import GroupConditions
from berth.service.lasting_events import lasting_events
from berth.service.metrics import Metrics, Standing
from berth.service.options import Options
from berth.service.pod_groups import PodGroups
from berth.service.queues import Queues
from berth.service.rebalance_policies import RebalancePolicies
from berth.service.reconciler import Reconciler
from berth.service.scheduling_policies import SchedulingPolicies
from berth.service.server_version import ServerVersion

_SLICE_SECONDS = 0.004
"""How long the engine runs before watches, replies and probes get a turn."""
_DRAIN_SECONDS = 15.0
"""Well inside a pod's default grace period of 30 seconds."""

log = structlog.get_logger(__name__)


class Scheduling:
    """Every loop is meant to run until `stop`. One that ends sooner sets `failed` and calls `on_failure`."""

    def __init__(self, client: Client, options: Options, on_failure: Callable[[], None]) -> None:
        self.ready = self._stopping = self._active = False
        self.failed: str | None = None
        self._gaps_closed = 0
        self.metrics = Metrics()
        self._client, self._dry_run, self._on_failure = client, options.dry_run, on_failure
        self._elector = (
            Elector(client, options.system_namespace, options.lease_seconds) if options.elects else None
        )
        self._scheduler = Scheduler(options.engine)
        self._scheduler.core.stopwatch = time.perf_counter
        self._writer = Writer(client)
        self._pods = PodWriter(self._writer)
        self._feed = Feed(client, self._scheduler, self._pods)
        self._version = ServerVersion(client, lambda version: self._feed.tell(Scheduler.put, server(version)))
        self.metrics.untested_server.set_function(lambda: self._version.is_untested)
        self._events = events = Recorder(self._writer)
        self._reminders = lasting_events(events, self._feed)
        self.scheduling_policies = SchedulingPolicies(client, self._writer, events, self._feed, options)
        self.eviction_policies = EvictionPolicies(client, self._writer, events, self._feed)
        self.queues = Queues(client, self._writer, events, self._feed)
        self.rebalance_policies = RebalancePolicies(client, self._writer, events, self._feed, options.dry_run)
        self._reconcilers: list[Reconciler] = [
            self.scheduling_policies,
            self.eviction_policies,
            self.queues,
            self.rebalance_policies,
        ]
        self._pod_groups = PodGroups(client, self._writer, self._feed)
        self._extenders = ExtenderCalls(client, options.system_namespace)
        self._actions = Actions(self._writer, self._pods, events, self._feed, self._extenders, self.metrics)
        self._actions.on_drain_progress, self._actions.dry_run = (
            self.eviction_policies.changed,
            options.dry_run,
        )
        self._actions.on_moves_changed = self.rebalance_policies.changed
        self._group_conditions = GroupConditions(self._writer, self._feed)
        self._actions.on_preempted = self._group_conditions.preempted
        self.metrics.registry.register(Standing(client, self._feed, self._writer, events, self._reconcilers))
        self.metrics.leading.labels(NAME).set_function(lambda: self._active and self._may_write)
        self.metrics.serving(options.engine.scheduler_names)
        self._deciding: list[asyncio.Task[None]] = []
        self._writing: list[asyncio.Task[None]] = []

    @property
    def scheduler(self) -> Scheduler:
        """For reading. Changes go through the feed."""
        return self._scheduler

    @property
    def _may_write(self) -> bool:
        return self._elector is None or self._elector.leading

    def start(self) -> None:
        self._writing.append(self._supervise("the writer", self._writer.run()))
        self._also_run("the engine", self._run())

    def _also_run(self, name: str, loop: Coroutine[Any, Any, None]) -> None:
        self._deciding.append(self._supervise(name, loop))

    async def stop(self) -> None:
        """Decides no more, writes what is already decided, and then gives up the Lease."""
        log.info("Stopping")
        self.ready, self._stopping = False, True
        await _cancel([*self._deciding, *self._actions.consulting])
        with suppress(TimeoutError):
            async with asyncio.timeout(_DRAIN_SECONDS if self._may_write else 0):
                if self._active and self._may_write:
                    self._actions.placeholders.remove_needless()
                await self._writer.drain()
        left = {rank.name.lower(): count for rank in Rank if (count := self._writer.backlog(rank))}
        if left:
            log.warning("Stopping with writes left undone", left=left)
        await _cancel(self._writing)
        await self._extenders.close()
        # An abandoned Binding may yet land, so the Lease is then left to expire.
        if self._elector is not None and self._elector.elected.is_set() and not left.keys() - {"event"}:
            await self._elector.release()

    async def _run(self) -> None:
        started = time.monotonic()
        led_from_the_start = await self._stand_for_election()
        self._follow_the_cluster()
        await self._feed.synced()
        await self._version.refresh()
        for reconciler in self._reconcilers:
            await reconciler.loaded.wait()
        # What exists by now mostly lives as long as the process, so the collector need not visit it again.
        gc.freeze()
        self.ready = True
        counts = {plural: len(informer) for plural, informer in self._feed.informers.items() if len(informer)}
        if self._elector is not None and not led_from_the_start:
            log.info("Standing by", identity=self._elector.identity, **counts)
            await self._elector.elected.wait()
            started = time.monotonic()
            self._feed.catch_up()
            await self._caught_up()
        self._active = True
        self._also_run("the hot nodes' pods", self.rebalance_policies.pod_samples.run())
        if not self._dry_run:
            self._also_run("the PodGroups' status", self._pod_groups.publish())
            self._also_run("the PodGroups' conditions", self._group_conditions.publish())
            self._also_run("the gangs' events", announce_waiting_gangs(self._scheduler, self._events))
            self._also_run("the placeholders", self._actions.placeholders.keep_renewing())
            self._also_run("the reminders", self._reminders.run())
            self._also_run("the Jobs' finalizers", self._mend_finalizers())
            for reconciler in self._reconcilers:
                reconciler.start_publishing()
        log.info("Scheduling", sync_seconds=round(time.monotonic() - started, 2), **counts)
        await self._drive()

    async def _mend_finalizers(self) -> None:
        await track_again(self._client, self._writer, self._scheduler.settings.covers)
        # Once is enough, but a loop that ends would stop the process.
        await asyncio.Event().wait()

    async def _stand_for_election(self) -> bool:
        """Returns whether this replica won at once. Its first lists then follow its predecessor's writes."""
        if self._elector is None:
            return True
        self._client.before_write = self._elector.until_leading
        # Whatever cut it off from the Lease may have silenced the watches too.
        self._elector.on_regained = self._feed.catch_up
        with suppress(ApiError, Unreachable):
            await self._elector.try_once()
        self._writing.append(self._supervise("the election", self._elector.run()))
        return self._elector.elected.is_set()

    def _follow_the_cluster(self) -> None:
        loops = {
            "the plugin host": self.scheduling_policies.plugins.run(),
            "the reads on demand": self._feed.follow_on_demand(),
            "the watch on gangs' pods": self._pod_groups.follow(),
            "the version check": self._version.run(),
            **{f"the {each.kind} reconciler": each.run() for each in self._reconcilers},
            **{f"the watch on {plural}": informer.run() for plural, informer in self._feed.informers.items()},
        }
        for name, loop in loops.items():
            self._also_run(name, loop)

    async def _drive(self) -> None:
        while True:
            await self._pods.room()
            if self._elector is not None:
                await self._elector.until_leading()
            await self._caught_up()
            if self._decide_for_a_slice():
                await asyncio.sleep(0)
            else:
                await self._wait_for_work()

    async def _caught_up(self) -> None:
        """Whatever interrupted a watch may have hidden an upgrade, or a change to a policy or a PodGroup."""
        await self._feed.synced()
        while self._gaps_closed != self._feed.gaps:
            self._gaps_closed = self._feed.gaps
            self._feed.retry_optional()
            await asyncio.gather(self._version.refresh(), *(each.refreshed() for each in self._reconcilers))
            await self._feed.synced()

    def _decide_for_a_slice(self) -> bool:
        """Returns whether there may be more to decide."""
        end = time.monotonic() + _SLICE_SECONDS
        while (began := time.monotonic()) < end and not self._pods.full:
            decisions = self._scheduler.step(time.time())
            if decisions is None:
                return False
            self.metrics.deciding.observe(time.monotonic() - began)
            for decision in decisions:
                self._actions.carry_out(decision)
        return True

    async def _wait_for_work(self) -> None:
        self._feed.changed.clear()
        due = self._scheduler.next_due()
        # The loop's timers count whole milliseconds, and waking early would spin. The wall clock can jump.
        wait = None if due is None else min(max(due - time.time(), 0) + 0.001, 60)
        with suppress(TimeoutError):
            async with asyncio.timeout(wait):
                await self._feed.changed.wait()

    def _supervise(self, name: str, loop: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(loop, name=name)
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task: asyncio.Task[None]) -> None:
        if task.cancelled() and self._stopping:
            return
        error = asyncio.CancelledError() if task.cancelled() else task.exception()
        if isinstance(error, LeaseLost):
            self.failed = self.failed or str(error)
        else:
            log.error("A loop died", loop=task.get_name(), exc_info=error)
            self.failed = self.failed or f"{task.get_name()} failed with {error!r}"
        self._on_failure()


async def _cancel(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
