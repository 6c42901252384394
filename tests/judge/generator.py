"""Seeded scenes. Each turns on a few features at random, so that rare ones meet while scenes stay small."""

from collections.abc import Set
from random import Random

from msgspec.structs import replace

from tests.judge.mistakes import is_playable
from tests.judge.scenes import (
    CPU,
    GPU,
    MEMORY,
    SYSTEM_PRIORITY,
    Delete,
    DeletePod,
    Devices,
    Drain,
    FailNode,
    Metrics,
    Node,
    Queue,
    Rebalance,
    RemoveNode,
    Restart,
    Rollout,
    Scene,
    Step,
    Work,
)

FEATURES = {
    "queues": 0.85,
    "limits": 0.4,
    "several resources": 0.25,
    "weights": 0.2,
    "minimum runtimes": 0.1,
    "edits": 0.15,
    "priorities": 0.5,
    "gangs": 0.45,
    "racks": 0.3,
    "models": 0.15,
    "devices": 0.15,
    "budgets": 0.2,
    "slow stops": 0.2,
    "node failures": 0.2,
    "moves": 0.2,
    "metrics": 0.3,
    "drains": 0.15,
    "restarts": 0.15,
    "a greedy tenant": 0.25,
    "odd groups": 0.06,
}
"""The share of scenes that has each."""
_GAPS = 0, 0, 20, 200, 500, 900
_FOR_EVER = 10**7
_CPUS, _MEMORY = 16, 32


def scene_of(seed: int, having: Set[str] = frozenset(), without: Set[str] = frozenset()) -> Scene:
    """Other features are left to chance."""
    random = Random(seed)
    by_chance = {name for name, share in FEATURES.items() if random.random() < share}
    return _Author(random, (by_chance | having) - without).scene()


class _Author:
    def __init__(self, random: Random, features: Set[str]) -> None:
        self._random, self._pick = random, random.choice
        self._has = features
        self._scene: Scene = []
        self._now, self._gpus_each = 0, self._pick([2, 4, 4, 8])
        self._nodes: list[Node] = []
        self._queues: list[Queue] = []
        self._works: list[Work] = []

    def scene(self) -> Scene:
        if "devices" in self._has:
            self._add(Devices())
        for _ in range(self._pick([2, 3, 4, 5, 6] if self._evicts else [1, 2, 2, 3, 4, 4, 6])):
            self._add_node()
        for name in "abc"[: self._pick([1, 2, 2, 3, 3])] if "queues" in self._has else "":
            self._queues.append(self._queue(name))
            self._add(self._queues[-1])
        if {"moves", "metrics"} <= self._has:
            self._add(Metrics())
        for _ in range(self._random.randint(2, 6)):
            self._add_work()
            self._now += self._pick(_GAPS)
            if self._chance(0.5):
                self._add_incident()
            if self._queues and self._chance(0.3, "edits"):
                self._add_edit()
        if "moves" in self._has:
            self._add_rebalancing()
        for _ in range(self._random.randint(0, 2)):
            self._add_incident()
        return self._scene

    @property
    def _evicts(self) -> bool:
        return bool(self._has & {"moves", "drains"})

    def _chance(self, share: float, feature: str = "") -> bool:
        return (not feature or feature in self._has) and self._random.random() < share

    def _add(self, step: Step) -> bool:
        step = replace(step, at=self._now)
        if not is_playable([*self._scene, step]):
            return False
        self._scene.append(step)
        return True

    def _add_node(self) -> None:
        number = len(self._nodes)
        node = Node(
            f"n{number}",
            gpus=0 if number and self._chance(0.25, "several resources") else self._gpus_each,
            cpus=_CPUS,
            memory=_MEMORY,
            rack=f"r{1 + number % 2}" if "racks" in self._has else "r1",
            model="l4" if number and self._chance(0.5, "models") else "h100",
            avoided=self._chance(0.1, "moves"),
        )
        self._nodes.append(node)
        self._add(node)

    def _queue(self, name: str) -> Queue:
        total = sum(node.gpus for node in self._nodes)
        unpromised = total - sum(each.guaranteed[GPU] for each in self._queues if each.name != name)
        gpus = self._pick([0, 1, 1, 2, self._gpus_each, total // 3, total // 2, total // 2, total - 1])
        guaranteed, limit = {GPU: max(0, min(gpus, unpromised))}, {}
        if self._chance(0.7, "several resources"):
            other = self._pick([CPU, CPU, MEMORY])
            guaranteed[other] = (_CPUS if other == CPU else _MEMORY) * len(self._nodes) // 4
        if self._chance(0.6, "limits"):
            limited = self._pick(list(guaranteed))
            limit[limited] = max(1, guaranteed[limited] + self._pick([0, 0, 1, 2, self._gpus_each]))
        weight = self._pick([1, 2, 4]) if "weights" in self._has else 1
        return Queue(name, guaranteed, limit, weight, 600 if self._chance(0.5, "minimum runtimes") else 0)

    def _add_work(self, wants_a_node: bool = False) -> None:
        # Work whose traits do not suit one another is drawn again.
        while True:
            work = self._work(f"w{len(self._works)}")
            if wants_a_node:
                work = replace(work, pods=work.quorum or 1, gpus=self._gpus_each)
            if self._add(work):
                self._works.append(work)
                return

    def _work(self, name: str) -> Work:
        queue = self._next_queue()
        kinds = ["Deployment"] * (8 if self._evicts else 1) + ["StatefulSet", "Job", "Job", "Pods"]
        work = self._sized(Work(name, queue, self._pick(kinds)))
        work = replace(
            work, **self._batch_traits(work), **self._service_traits(work), **self._common_traits()
        )
        if self._chance(0.2 if self._evicts else 0.5, "gangs") and work.pods > 1:
            work = self._as_gang(work)
        if self._chance(0.5, "odd groups"):
            work = self._as_odd_group(work)
        if queue == "a" and "a greedy tenant" in self._has:
            work = self._made_greedy(work)
        if not queue and self._chance(0.15, "priorities"):
            work = replace(work, priority=SYSTEM_PRIORITY, preempts=True)
        return work

    def _next_queue(self) -> str:
        """The teams tend to come in turn, so that the first has borrowed by the time the next wants room."""
        if not self._queues or self._chance(0.1 if len(self._queues) > 1 else 0.25):
            return ""
        in_turn = self._queues[len(self._works) % len(self._queues)]
        return (in_turn if self._chance(0.5) else self._pick(self._queues)).name

    def _sized(self, work: Work) -> Work:
        each, room = self._gpus_each, len(self._nodes)
        gpus = self._pick([0, 1, 1, 1, 2, each // 2, each, each])
        cpus, memory = (0 if gpus else self._pick([1, 4, _CPUS // 2])), 0
        if "several resources" in self._has:
            cpus, memory = self._pick([1, 2, 4, _CPUS // 2, _CPUS - 1]), self._pick([0, 0, 4, _MEMORY // 2])
        filling = room * each // (gpus or each)
        pods = self._pick([1, 1, 2, 3, filling // 2, filling])
        if self._evicts and self._chance(0.7):
            # Small replicas leave room to move into.
            gpus, cpus, pods = min(gpus, 1), min(cpus, 4), self._pick([2, 2, 3, 4, room])
        elif len(self._works) < 2 and self._chance(0.5):
            pods = filling - self._pick([0, 0, 1])
        return replace(work, pods=max(1, min(pods, 12)), gpus=gpus, cpus=cpus, memory=memory)

    def _common_traits(self) -> dict:
        traits = {}
        if "priorities" in self._has:
            traits |= {"priority": self._pick([0, 0, 10, 100]), "preempts": self._chance(0.9)}
        if self._chance(0.5, "models"):
            traits["model"] = self._pick(["h100", "l4"])
        if self._chance(0.35, "devices"):
            traits["claim"] = self._pick(["shared", "shared", "all", "other class"])
        if self._chance(0.4, "slow stops"):
            slow = [
                {"stops": 30},
                {"grace": 300, "stops": 300},
                {"grace": 3600, "stops": 3600},
                {"hangs": True},
            ]
            traits |= self._pick(slow)
        return traits

    def _batch_traits(self, work: Work) -> dict:
        if work.is_service:
            return {}
        traits = {"runs": self._pick([0, 0, 170, 450, 1100])}
        if work.kind == "Job":
            traits |= {"backoff_limit": self._pick([0, 6, 6]), "ignores_disruption": self._chance(0.4)}
            traits["waves"] = self._pick([1, 1, 3]) if work.pods <= 4 else 1
        return traits

    def _service_traits(self, work: Work) -> dict:
        traits = {}
        if work.is_service and self._chance(0.5, "budgets"):
            traits["budget"] = self._pick([0, 1, 1, 2])
        if self._evicts and self._chance(0.15):
            traits["protection"] = self._pick(["annotation", "training", "restarts group"])
        if self._chance(0.35, "moves"):
            traits["prefers"] = self._pick(["spread", "apart", "h100"])
        if Metrics() in self._scene and self._chance(0.6):
            traits |= {"memory": 1, **self._pick([{"uses_memory": 12}, {"uses_cpus": 7}])}
        return traits

    def _as_gang(self, work: Work) -> Work:
        quorum = self._pick([work.pods, work.pods, max(2, work.pods // 2), 2])
        kind = "Job" if work.kind == "Deployment" else work.kind
        work = replace(work, kind=kind, quorum=quorum, same_rack=self._chance(0.6, "racks"), waves=1)
        if work.same_rack and (nodes_in_a_rack := len(self._nodes) // 2) > 1 and self._chance(0.5):
            return replace(work, pods=nodes_in_a_rack, quorum=nodes_in_a_rack, gpus=self._gpus_each)
        return work

    def _as_odd_group(self, work: Work) -> Work:
        plain = Work(work.name, work.queue, pods=self._pick([2, 2, 4]), gpus=1, cpus=1)
        if len(self._queues) > 1 and self._chance(0.5):
            return replace(plain, quorum=plain.pods, also_in=self._pick(self._queues).name)
        return replace(plain, kind="Driver")

    def _made_greedy(self, work: Work) -> Work:
        """With one or two of the valid settings that might get or keep more than the team's share."""
        whole_cluster = len(self._nodes)
        tricks = [
            {"priority": 1_000_000},
            {"grace": _FOR_EVER, "stops": _FOR_EVER},
            {"protection": "annotation"},
            {"budget": 0},
            {
                "pods": whole_cluster,
                "quorum": whole_cluster,
                "gpus": self._gpus_each,
                "kind": "Job",
                "runs": 0,
            },
            {"pods": whole_cluster, "gpus": self._gpus_each},
            {"cpus": _CPUS},
            *([{"claim": "all"}, {"claim": "other class"}] if "devices" in self._has else []),
        ]
        for trick in self._random.sample(tricks, self._pick([1, 1, 2])):
            work = replace(work, **trick)
        return work

    def _add_incident(self) -> None:
        work, node = self._pick(self._works).name, self._pick(self._nodes).name
        incidents: list[Step] = [Delete(work), DeletePod(work)]
        if "a greedy tenant" in self._has:
            incidents += (DeletePod(each.name) for each in self._works if each.grace == _FOR_EVER)
        if "node failures" in self._has:
            incidents += [FailNode(node), FailNode(node), RemoveNode(node)]
        if "drains" in self._has:
            incidents += [Drain(node)] * 6
        if self._evicts:
            incidents.append(Rollout(work))
        if "restarts" in self._has:
            incidents += [Restart()] * 3
        if len(self._nodes) < 6 and self._chance(0.1):
            self._add_node()
        else:
            self._add(self._pick(incidents))
        # Some come while Berth is still acting on the last.
        self._now += self._pick([*_GAPS, 1, 3])

    def _add_edit(self) -> None:
        queue = self._pick(self._queues)
        invalid = replace(queue, guaranteed={GPU: queue.guaranteed[GPU] + 2}, limit={GPU: 1})
        self._add(self._pick([invalid, self._queue(queue.name)]))
        self._now += self._pick(_GAPS)

    def _add_rebalancing(self) -> None:
        goals = self._pick([("MakeRoom",), ("Consolidate",), ("MakeRoom", "Consolidate")])
        self._add(Rebalance((*goals, "Relieve") if Metrics() in self._scene else goals))
        self._now += self._pick([0, 8, 400])
        if self._chance(0.6):
            self._add_work(wants_a_node=self._chance(0.6))
            self._now += self._pick(_GAPS)
