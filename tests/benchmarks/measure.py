"""One run: one scheduler places one backlog."""

import asyncio
import signal
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from statistics import quantiles

import uvloop

from berth.kube.connection.client import Client
from berth.kube.connection.credentials import load_credentials
from berth.model.errors import BerthError
from berth.sandbox import Process, Sandbox
from tests.benchmarks.churn import change_a_pod, change_nodes
from tests.benchmarks.observer import EVENTS, PODS, Arrivals, cached_version, observing
from tests.benchmarks.seed import ControlPlane, create_all, key_of, path_of, recreate_all
from tests.benchmarks.workloads import Size, Workload
from tests.support.usage import cpu_seconds, memory_mib

Start = Callable[[Sandbox], Process]

BINDING_PATIENCE = 300
EVENT_PATIENCE = 15
"""kube-scheduler drops events under load, so after this many quiet seconds the rest count as lost."""


@dataclass(frozen=True)
class Run:
    """The clock starts with the first Binding, or with the first write to a victim of preemption."""

    pods_per_second: float
    pods_per_second_with_events: float
    """Until every pod has both its Binding and its Scheduled event."""
    last_binding_seconds: float
    last_event_seconds: float
    events: int
    """Pods whose Scheduled event arrived."""
    cpu_ms_per_pod: float
    """Until the last event."""
    server_cpu_ms_per_pod: float
    """The same for the API server and etcd."""
    peak_memory_mib: float
    first_binding_seconds: float
    """From the start of the scheduler's process."""
    p50_ms: float | None = None
    p99_ms: float | None = None


@contextmanager
def arena(
    workload: Workload, size: Size, seed: Path, lively: bool = False
) -> Iterator[Callable[[Start], Run]]:
    """Gives a function that makes one run, each time on the same objects."""

    def race(plane: Sandbox, start: Start) -> Run:
        return uvloop.run(_Race(workload, size, plane).run(start, lively))

    def afresh(start: Start) -> Run:
        with ControlPlane(seed) as plane:
            return race(plane, start)

    def again(start: Start) -> Run:
        if next(runs):
            uvloop.run(recreate_all(shared.kubeconfig, list(workload.backlog(size))))
        # The last write is then never a pod's, so no run can list from the cache by luck. See `Listing`.
        shared.api.request(
            "POST", "/api/v1/namespaces/default/configmaps", {"metadata": {"generateName": "run-"}}
        )
        return race(shared, start)

    if workload.slow_to_load:
        with ControlPlane(seed) as shared:
            runs = count()
            yield again
    else:
        yield afresh


class _Race:
    def __init__(self, workload: Workload, size: Size, plane: Sandbox) -> None:
        self._workload, self._size, self._plane = workload, size, plane
        self._client = Client(load_credentials(plane.kubeconfig), "berth-bench")
        self._backlog = list(workload.backlog(size))
        self._bindings, self._events = Arrivals(self._backlog, self._note_cpu), Arrivals(self._backlog)

    async def run(self, start: Start, lively: bool) -> Run:
        client, latencies = self._client, {}
        async with client, AsyncExitStack() as stack:
            await cached_version(client, "/api/v1/nodes")
            await stack.enter_async_context(observing(client, PODS, "spec.nodeName!=", self._bindings))
            await stack.enter_async_context(observing(client, EVENTS, "reason=Scheduled", self._events))
            if lively:
                stack.enter_context(_meanwhile(change_a_pod(client)))
            self._scheduler, started = start(self._plane), time.monotonic()
            stack.callback(self._scheduler.kill)
            if self._workload.unschedulable:
                await self._arrive_once_the_rest_are_rejected()
                stack.enter_context(_meanwhile(change_nodes(client, self._size)))
            elif self._workload.one_at_a_time:
                latencies = await self._one_at_a_time()
            await self._expect(self._bindings, "unbound")
            await self._events.wait(EVENT_PATIENCE, self._check)
            if self._events.missing and self._scheduler.name == "berth":
                raise BerthError(f"Berth left {len(self._events.missing)} pods without their event")
            return self._figures(started, latencies)

    async def _arrive_once_the_rest_are_rejected(self) -> None:
        """The scheduler is frozen meanwhile, or the rate at which pods can be created would be measured."""
        rejections = Arrivals(self._workload.unschedulable(self._size))
        async with observing(self._client, EVENTS, "reason=FailedScheduling", rejections):
            await rejections.wait(EVENT_PATIENCE * 2, self._check)
        await self._until_idle()
        self._scheduler.send_signal(signal.SIGSTOP)
        try:
            await create_all(self._plane.kubeconfig, self._backlog)
        finally:
            self._scheduler.send_signal(signal.SIGCONT)

    async def _until_idle(self) -> None:
        before = -1.0
        while (used := cpu_seconds(self._scheduler)) - before > 0.03:
            before = used
            await asyncio.sleep(1)

    async def _one_at_a_time(self) -> dict[str, float]:
        """From sending a pod to seeing it bound. The first also waits for the start, and is left out."""
        waits = []
        for number, pod in enumerate(self._backlog, 1):
            sent = time.monotonic()
            await self._client.request("POST", path_of(pod), pod)
            await self._expect(self._bindings, "unbound", leaving=len(self._backlog) - number)
            waits.append(1000 * (self._bindings.times[key_of(pod)] - sent))
            if number == 1:
                await self._until_idle()
            await asyncio.sleep(0.01)
        percentiles = quantiles(waits[1:], n=100, method="inclusive")
        return {"p50_ms": percentiles[49], "p99_ms": percentiles[98]}

    async def _expect(self, arrivals: Arrivals, fate: str, leaving: int = 0) -> None:
        await arrivals.wait(BINDING_PATIENCE, self._check, leaving)
        if left := len(arrivals.missing) - leaving:
            raise BerthError(
                f"{self._scheduler.name} left {left} pods {fate}: {self._scheduler.last_words()}"
            )

    def _check(self) -> None:
        self._plane.check()
        self._scheduler.check()

    def _cpu(self) -> tuple[float, float]:
        return cpu_seconds(self._scheduler), sum(map(cpu_seconds, self._plane.components.values()))

    def _note_cpu(self) -> None:
        self._cpu_before = self._cpu()

    def _figures(self, started: float, latencies: dict[str, float]) -> Run:
        self._check()
        bindings, pods = self._bindings, len(self._backlog)
        own, servers = (1000 * (b - a) / pods for a, b in zip(self._cpu_before, self._cpu(), strict=True))
        return Run(
            pods_per_second=(pods - 1) / (bindings.last - bindings.began),
            pods_per_second_with_events=(pods - 1) / (max(bindings.last, self._events.last) - bindings.began),
            last_binding_seconds=bindings.last - bindings.began,
            last_event_seconds=max(self._events.last - bindings.began, 0),
            events=len(self._events.times),
            cpu_ms_per_pod=own,
            server_cpu_ms_per_pod=servers,
            peak_memory_mib=memory_mib(self._scheduler, "VmHWM"),
            first_binding_seconds=min(bindings.times.values()) - started,
            **latencies,
        )


@contextmanager
def _meanwhile(endless: Coroutine) -> Iterator[None]:
    task = asyncio.create_task(endless)
    try:
        yield
    finally:
        if not task.cancel():
            task.result()
