"""What Queues add to a decision: `make bench-engine ARGS='--only queues'`.

The cluster is full and has a backlog. A decision is all that follows from one pod's end: the next is chosen
and bound, and a new one joins the backlog. Nothing is reclaimed: each team has just its guarantee, or all
borrow alike.
"""

import gc
import time
from collections import deque
from itertools import count
from math import inf
from statistics import median

from msgspec.structs import replace

from berth.engine.decisions import Bind, Preempt
from berth.simulated import SimulatedCluster, Timing
from berth.testing import node, pod
from berth.testing.cluster import record
from tests.support import parts

ROUNDS, DECISIONS = 9, 200
NODES_EACH, CPUS = 5, 8


class FullCluster:
    def __init__(
        self, teams: int, waiting: int, with_queues: bool, guaranteed: int = NODES_EACH * CPUS
    ) -> None:
        names = [f"team-{index}" for index in range(teams)]
        made = (parts.team(name, {"cpu": guaranteed})[: 1 + with_queues] for name in names)
        nodes = (node(f"node-{index}", cpu=CPUS) for index in range(teams * NODES_EACH))
        self._cluster = SimulatedCluster(timing=Timing(start=inf))
        self._cluster.apply(*nodes, *(each for pair in made for each in pair))
        self._cluster.on_decision = self._carry_out
        self._templates = {name: record(pod("pod", cpu=1, namespace=name)) for name in names}
        self._serial, self._running = count(), deque()
        for pods in (teams * NODES_EACH * CPUS, waiting):
            for index in range(pods):
                self._submit(names[index % teams])
            began = time.process_time()
            self._decide()
        self.seconds_to_refuse = (time.process_time() - began) / waiting
        """For each pod of the backlog, as it first came."""

    def seconds_to_decide(self) -> float:
        began = time.process_time()
        for _ in range(DECISIONS):
            ended = self._running.popleft()
            self._cluster.api.delete(ended.uid)
            self._submit(ended.namespace)
            bound = self._decide()
            assert bound == 1
        return (time.process_time() - began) / DECISIONS

    def _submit(self, team: str) -> None:
        name = f"pod-{next(self._serial)}"
        self._cluster.api.create_pod(replace(self._templates[team], uid=name, name=name))

    def _decide(self) -> int:
        """Returns how many pods were bound."""
        before = len(self._running)
        self._cluster.run(1)
        return len(self._running) - before

    def _carry_out(self, decision) -> None:
        """Only Bindings are written, so that little but the engine is measured."""
        assert not isinstance(decision, Preempt)
        if isinstance(decision, Bind):
            self._cluster.writes.carry_out(decision)
            self._running.append(decision.pod)


def queues(teams: int = 200, waiting: int = 20_000) -> None:
    """In CPU time. The rounds alternate, so that a machine that speeds up or slows down favours neither."""
    clusters = [FullCluster(teams, waiting, with_queues) for with_queues in (False, True)]
    clusters.append(FullCluster(teams, waiting, True, guaranteed=CPUS))
    gc.freeze()
    rounds = [[cluster.seconds_to_decide() for cluster in clusters] for _ in range(ROUNDS)]
    plain, owning, borrowing = map(median, zip(*rounds, strict=True))
    for what, without, within in (
        ("A decision", plain, owning),
        ("A decision while every team borrows", plain, borrowing),
        ("Refusing a pod of the backlog", clusters[0].seconds_to_refuse, clusters[1].seconds_to_refuse),
    ):
        print(
            f"{what}, with {waiting:,} waiting: {within * 1e3:.2f} ms with {teams} Queues and "
            f"{without * 1e3:.2f} ms with none, or {within / without:.2f} times as much",
            flush=True,
        )
