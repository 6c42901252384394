"""One run: one scheduler drains one backlog on a fresh control plane."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import uvloop

from berth.model.errors import BerthError
from berth.sandbox import Process, Sandbox
from tests.benchmarks.observer import Arrivals, observing
from tests.benchmarks.seed import ControlPlane, Seed

BINDING_PATIENCE = 120
EVENT_PATIENCE = 15
"""kube-scheduler drops events under load, so after this many quiet seconds the rest count as lost."""


@dataclass(frozen=True)
class Run:
    pods_per_second: float
    """From the first Binding to the last."""
    first_binding_seconds: float
    """From the start of the scheduler's process."""
    last_binding_seconds: float
    """From the first Binding."""
    last_event_seconds: float
    """From the first Binding."""
    events: int
    """Pods whose Scheduled event arrived."""
    startup_cpu_seconds: float
    """Up to the first Binding."""
    cpu_ms_per_pod: float
    """From the first Binding to the last event."""
    peak_memory_mib: float


def measure(seed: Seed, start: Callable[[Sandbox], Process]) -> Run:
    with ControlPlane(seed) as plane:
        return uvloop.run(_drain(plane, seed, start))


async def _drain(plane: Sandbox, seed: Seed, start: Callable[[Sandbox], Process]) -> Run:
    startup_cpu = 0.0

    def note_startup() -> None:
        nonlocal startup_cpu
        startup_cpu = _cpu_seconds(scheduler)

    def check() -> None:
        plane.check()
        scheduler.check()

    bindings, events = Arrivals(seed.backlog, note_startup), Arrivals(seed.backlog)
    async with observing(plane.kubeconfig, bindings, events):
        scheduler = start(plane)
        started = time.monotonic()
        await bindings.wait(BINDING_PATIENCE, check)
        if bindings.missing:
            raise BerthError(
                f"{scheduler.name} left {len(bindings.missing)} pods unbound: {scheduler.last_words()}"
            )
        await events.wait(EVENT_PATIENCE, check)
        check()
        return Run(
            pods_per_second=(bindings.count - 1) / (bindings.last - bindings.first),
            first_binding_seconds=bindings.first - started,
            last_binding_seconds=bindings.last - bindings.first,
            last_event_seconds=max(events.last - bindings.first, 0),
            events=events.count,
            startup_cpu_seconds=startup_cpu,
            cpu_ms_per_pod=1000 * (_cpu_seconds(scheduler) - startup_cpu) / bindings.count,
            peak_memory_mib=memory_mib(scheduler, "VmHWM"),
        )


def _cpu_seconds(process: Process) -> float:
    """User and system time, of all threads."""
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def memory_mib(process: Process, field: str) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) / 1024
