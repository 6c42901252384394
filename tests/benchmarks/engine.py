"""The engine alone, with no API server: `make bench-engine`."""

import argparse
import cProfile
import gc
import pstats
import subprocess
import sys
import time
from collections import defaultdict
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from berth.engine.decisions import Bind
from berth.model.nodes.node import ZONE
from berth.testing import make_cluster, node, pod
from berth.testing.cluster import record
from tests.benchmarks.load import deep_backlog, load
from tests.benchmarks.planning import planning
from tests.benchmarks.queue_cost import queues
from tests.benchmarks.workloads import WORKLOADS, Size
from tests.support import parts
from tests.support.command import listed

RUNS, ROUNDS, PODS = 3, 9, 500
SIZES = ((500, 5000), (5000, 5000), (50_000, 5000), (5000, 50_000))
"""Nodes, and running pods."""
BERTH = Path(sys.executable).with_name("berth")
SHAPES = ("plain", "varied", "spread", "anti-affinity", "affinity")


def nodes(count):
    return [node(f"node-{i}", cpu=32, memory="128Gi", labels={ZONE: f"zone-{i % 3}"}) for i in range(count)]


def running(count, hosts):
    """Of 500 workloads, a third of which have anti-affinity."""
    for index in range(count):
        app = {"app": f"app-{index % 500}"}
        spec = parts.apart(parts.term(app)) if index % 500 % 3 == 0 else {}
        made = pod(
            f"old-{index}", cpu="100m", memory="256Mi", labels=app, on=f"node-{index % hosts}", spec=spec
        )
        yield parts.owned(made, app["app"]) | {"status": {"phase": "Running"}}


def seconds_to_place(cluster, manifests) -> float:
    records = [record(manifest) for manifest in manifests]
    gc.freeze()
    began = time.perf_counter()
    for each in records:
        cluster.scheduler.put(each, 0)
    placed = sum(isinstance(decision, Bind) for decision in cluster.run())
    took = time.perf_counter() - began
    assert placed == len(records)
    cluster.delete(*manifests)
    return took


def joiners(count):
    """Each keeps apart from one of the running workloads, whose pods its selector therefore matches."""
    for index in range(count):
        app = {"app": f"app-{index % 500}"}
        yield pod(f"pod-{index}", cpu="100m", memory="256Mi", labels=app, spec=parts.apart(parts.term(app)))


def decisions() -> None:
    """Every round visits every cluster, so that a machine that speeds up or slows down favours none."""
    backlogs = {name: list(WORKLOADS[name].backlog(Size(0, PODS))) for name in SHAPES}
    backlogs["joining"] = list(joiners(PODS))
    clusters = {size: make_cluster(*nodes(size[0]), *running(size[1], size[0])) for size in SIZES}
    rates = defaultdict(list)
    for _, name, size in product(range(ROUNDS), backlogs, SIZES):
        rates[size, name].append(PODS / seconds_to_place(clusters[size], backlogs[name]))
    for size in SIZES:
        figures = ", ".join(f"{name} {median(rates[size, name]):,.0f}" for name in backlogs)
        print(f"Decisions a second, {size[0]:,} nodes and {size[1]:,} running pods: {figures}", flush=True)


def profile() -> None:
    cluster, backlog = make_cluster(*nodes(5000)), list(WORKLOADS["plain"].backlog(Size(0, 5 * PODS)))
    for manifest in backlog:
        cluster.put(manifest)
    with cProfile.Profile() as profiler:
        cluster.run()
    pstats.Stats(profiler).strip_dirs().sort_stats("cumulative").print_stats(40)


def gang() -> None:
    cluster = make_cluster(*nodes(5000), parts.pod_group("g", 1000))
    cluster.scheduler.core.stopwatch = time.perf_counter
    took = median(seconds_to_place(cluster, parts.members("g", *[4] * 1000)) for _ in range(RUNS))
    print(f"A gang of 1,000 on 5,000 nodes: {took:.2f} s", flush=True)


def explain() -> None:
    with TemporaryDirectory() as folder:
        objects, snapshot, times = Path(folder, "objects.json"), Path(folder, "snapshot.json"), []
        objects.write_bytes(listed(*nodes(5000), *running(50_000, 5000), pod("waits", cpu=32)))
        snapshot.write_bytes(
            subprocess.run([BERTH, "snapshot", "--cluster", objects], capture_output=True).stdout
        )
        for _ in range(RUNS):
            began = time.perf_counter()
            done = subprocess.run(
                [BERTH, "explain", "waits", "--cluster", snapshot], capture_output=True, text=True
            )
            times.append(time.perf_counter() - began)
            assert "fits none of 5,000 nodes" in done.stdout, done.stderr
    print(f"berth explain on a snapshot of 5,000 nodes and 50,000 pods: {median(times):.1f} s", flush=True)


if __name__ == "__main__":
    known = {
        each.__name__: each
        for each in (decisions, gang, queues, load, deep_backlog, planning, explain, profile)
    }
    parser = argparse.ArgumentParser(prog="make bench-engine ARGS=")
    parser.add_argument(
        "--only",
        nargs="+",
        choices=known,
        default=["decisions", "gang", "queues", "load", "deep_backlog", "planning", "explain"],
    )
    gc.set_threshold(50_000)  # As the operator does.
    for name in parser.parse_args().only:
        known[name]()
