"""Moves on Alibaba's 2023 GPU trace, against repacking from scratch: `make bench-moves ARGS=FOLDER`."""

import argparse
from collections import Counter
from pathlib import Path
from random import Random

import numpy as np

from berth.testing import make_cluster
from berth.testing.cluster import record
from tests.benchmarks.gpu_trace import GPU, TRACES, gpus, machines, tasks
from tests.support.moves import Fleet, moving_lone_pods, name_of, running

RESOURCES = GPU, "cpu", "memory"
LARGE = 8


def decayed(nodes, pods, departing: float, seed: int):
    """The pods that are left of a full cluster, placed with the default scores."""
    cluster, random = make_cluster(*nodes, *pods), Random(seed)
    places = cluster.binds()
    left = (each for each in pods if name_of(each) in places and random.random() >= departing)
    return [running(each | {"spec": each["spec"] | {"nodeName": places[name_of(each)]}}) for each in left]


class Packer:
    """First-fit-decreasing: pods and nodes by GPUs, then cpu, then memory, the largest first."""

    def __init__(self, nodes):
        self._nodes = sorted(map(record, nodes), key=lambda node: [-node.allocatable[r] for r in RESOURCES])
        self._room = np.array([[node.allocatable[name] for node in self._nodes] for name in RESOURCES])
        self._suits = {}

    def nodes_needed(self, pods) -> int | None:
        """None if a pod fits nowhere."""
        room, used = self._room.copy(), set()
        for pod in sorted(pods, key=lambda pod: [-pod.takes(name) for name in RESOURCES]):
            size = np.array([pod.takes(name) for name in RESOURCES])
            fits = (room >= size[:, None]).all(axis=0) & self._suitable(pod.spec.required_nodes)
            if not fits[first := int(fits.argmax())]:
                return None
            room[:, first] -= size
            used.add(first)
        return len(used)

    def _suitable(self, wanted):
        if wanted not in self._suits:
            self._suits[wanted] = np.array([wanted.matches(node.name, node.labels) for node in self._nodes])
        return self._suits[wanted]


def most_added(nodes, pods, extra) -> int:
    """What the free room would hold if it were all in one place. No repacking can do better."""
    has, takes = [record(each).allocatable for each in nodes], list(map(record, pods))
    free = {r: sum(each[r] for each in has) - sum(each.takes(r) for each in takes) for r in RESOURCES}
    return min(free[name] // extra.takes(name) for name in RESOURCES)


def at_rest(fleet: Fleet, goal: str) -> Fleet:
    waiting = set(fleet.pending())
    fleet.put(moving_lone_pods(goal, maxPerMinute=600))
    while len(fleet.moves) != len(fleet.run(700).moves):
        pass
    assert set(fleet.pending()) <= waiting, "a pod that ran was left pending"
    assert not fleet.astray(), "a replacement went elsewhere"
    return fleet


def make_room(nodes, left, drawn) -> str:
    shapes = Counter(str(each["spec"]["containers"]) for each in drawn if gpus(each) == LARGE)
    usual = next(each for each in drawn if str(each["spec"]["containers"]) == shapes.most_common(1)[0][0])
    usual = usual | {"spec": {key: value for key, value in usual["spec"].items() if key != "affinity"}}
    count = (sum(map(gpus, nodes)) - sum(map(gpus, left))) // LARGE
    fleet = Fleet(*nodes, *left, *(usual | {"metadata": {"name": f"large-{i}"}} for i in range(count)))
    unaided = count - len(fleet.run(1).pending())
    aided = count - len(at_rest(fleet, "MakeRoom").pending())
    best = most_added(nodes, left, record(usual))
    return (
        f"8-GPU pods let in: {unaided} with no moves, {aided} with {len(fleet.moves)} moves, "
        f"at most {best} by repacking ({aided / best:.1%})"
    )


def consolidate(nodes, left, drawn) -> str:
    fleet = Fleet(*nodes, *left)
    before, after = len(fleet.in_use()), len(at_rest(fleet, "Consolidate").in_use())
    best = Packer(nodes).nodes_needed(list(map(record, left)))
    return (
        f"nodes in use: {before} with no moves, {after} with {len(fleet.moves)} moves, "
        f"{best} by repacking ({after / best - 1:+.1%})"
    )


GOALS = {"MakeRoom": make_room, "Consolidate": consolidate}


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench-moves ARGS=")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--trace", choices=TRACES, default="default")
    parser.add_argument("--departing", type=float, nargs="+", default=[0.3, 0.5])
    parser.add_argument("--goals", nargs="+", choices=GOALS, default=list(GOALS))
    options = parser.parse_args()
    nodes = machines(options.folder)
    for departing in options.departing:
        for seed in range(options.seeds):
            drawn = tasks(options.folder, options.trace, seed, sum(map(gpus, nodes)))
            left = decayed(nodes, drawn, departing, seed)
            for goal in options.goals:
                result = GOALS[goal](nodes, left, drawn)
                print(f"{goal}, {departing:.0%} gone, seed {seed}, {len(left)} pods: {result}", flush=True)


if __name__ == "__main__":
    main()
