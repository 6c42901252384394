"""The engine alone, with no API server: `make bench-engine`."""

import argparse
import gc
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from berth.engine.decisions import Bind
from berth.model.node import ZONE
from berth.testing import make_cluster, node, pod
from berth.testing.cluster import record
from tests import parts
from tests.benchmarks.workloads import WORKLOADS, Size
from tests.command import listed

RUNS, PODS = 3, 1000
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


def decisions() -> None:
    for hosts, residents in ((500, 5000), (5000, 5000), (50_000, 5000), (5000, 50_000)):
        cluster, rates = make_cluster(*nodes(hosts), *running(residents, hosts)), []
        for name in SHAPES:
            backlog = list(WORKLOADS[name].backlog(Size(hosts, min(PODS, hosts))))
            took = median(seconds_to_place(cluster, backlog) for _ in range(RUNS))
            rates.append(f"{name} {len(backlog) / took:,.0f}")
        print(
            f"Decisions a second, {hosts:,} nodes and {residents:,} running pods:",
            ", ".join(rates),
            flush=True,
        )


def gang() -> None:
    cluster = make_cluster(*nodes(5000), parts.pod_group("g", 1000))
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
    known = {each.__name__: each for each in (decisions, gang, explain)}
    parser = argparse.ArgumentParser(prog="make bench-engine ARGS=")
    parser.add_argument("--only", nargs="+", choices=known, default=list(known))
    for name in parser.parse_args().only:
        known[name]()
