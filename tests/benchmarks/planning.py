"""How long planning moves holds the engine: `make bench-engine ARGS='--only planning'`."""

import gc
import time

from berth.model.nodes.load import NodeSample, sample_uid
from berth.model.nodes.node import ZONE
from berth.model.policies.rebalance import pod_sample
from berth.testing import node, pod
from tests.support import parts
from tests.support.moves import Fleet, running

NODES, PODS, WORKLOADS, MOVES = 5000, 50_000, 500, 200


def cluster_objects():
    """A third of the workloads keep their pods apart, and a third have a zone spread that is skewed."""
    zones = [f"zone-{min(i % 7, 2)}" for i in range(NODES)]
    yield from (node(f"n{i}", cpu=32, memory="128Gi", labels={ZONE: zone}) for i, zone in enumerate(zones))
    for index in range(PODS):
        app = {"app": f"app-{index % WORKLOADS}"}
        spec = [parts.apart(parts.term(app)), parts.spread(app, ZONE), {}][index % WORKLOADS % 3]
        made = pod(f"p{index}", cpu=1, memory="1Gi", labels=app, on=f"n{index * NODES // PODS}", spec=spec)
        yield running(made, app["app"])


def heat(fleet):
    """A fifth of the nodes are at 90%."""
    scheduler = fleet.scheduler
    for index in range(NODES):
        pods, each = list(scheduler.cluster.pods.on(name := f"n{index}")), 500 if index % 5 else 2900
        scheduler.put(NodeSample(sample_uid(name), "", name, each * len(pods), 0, fleet.now), fleet.now)
        for there in () if index % 5 else pods:
            scheduler.put(pod_sample(there, each, 0), fleet.now)


def large(count, **fields):
    return [pod(f"large-{i}", cpu=31 - i / 100, **fields) for i in range(count)]


CASES = {
    "Remedies for 20 large pods, with no policy": (None, large(20)),
    "MakeRoom for them": ("MakeRoom", []),
    "MakeRoom for a gang of 20": ("MakeRoom", [parts.pod_group("g", 20), *parts.members("g", *[31] * 20)]),
    "Repair": ("Repair", []),
    "Relieve": ("Relieve", []),
    "Consolidate": ("Consolidate", []),
}


def planning() -> None:
    fleet, steps = Fleet(*cluster_objects()), []
    scheduler = fleet.scheduler
    scheduler.core.stopwatch, step = time.process_time, scheduler.step

    def timed(now):
        began = time.process_time()
        decisions = step(now)
        steps.append(1000 * (time.process_time() - began))
        return decisions

    scheduler.step = timed
    for name, (goal, waiting) in CASES.items():
        if goal == "Relieve":
            heat(fleet)
        gc.freeze()
        steps.clear()
        fleet.moves.clear()
        fleet.put(*waiting, *([parts.rebalancing(goal, maxPerMinute=600, hotForSeconds=0)] if goal else []))
        fleet.run(3600, until=lambda: len(fleet.moves) >= MOVES)
        assert bool(fleet.moves) == bool(goal), name
        moves = len(fleet.moves)
        print(
            f"{name}: longest step {max(steps):,.0f} ms, {sum(steps) / 1000:.1f} s in all, {moves} moves",
            flush=True,
        )
        if goal:
            fleet.run(60 * (goal == "MakeRoom")).remove("tidy", "RebalancePolicy")
            fleet.run(60)
