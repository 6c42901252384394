"""Gives the verdict on a cluster that has been left alone. Soaks and sabotage trials both end here."""

import time
from collections import Counter
from collections.abc import Callable
from itertools import count

from berth.testing import pod
from tests.soak.checker import fields as f
from tests.soak.checker.checks import Check, Problem
from tests.soak.checker.devices import free_gpus
from tests.soak.checker.fit import free_volumes
from tests.soak.checker.progress import Progress
from tests.soak.checker.view import View
from tests.soak.record import Record
from tests.soak.replicas import Replicas
from tests.support import devices, parts
from tests.support.harness import Cluster

PATIENCE = 90.0
"""Seconds. It outlasts the minute for which Berth may keep room for a replacement."""


class Judge:
    def __init__(
        self, cluster: Cluster, record: Record, replicas: Replicas, tend: Callable[[], None] = lambda: None
    ) -> None:
        """`tend` does what the cluster's other parts would do meanwhile."""
        self._cluster, self._record, self._replicas, self._tend = cluster, record, replicas, tend
        self._serial = count()
        self.problems: list[Problem] = []
        self.counts = Counter()

    def verdict(self, patience: float = PATIENCE) -> list[Problem]:
        """Once progress has failed, only safety is judged: more waiting would find the same again."""
        if self.settle(patience):
            self._probe(patience)
        replay = self._record.replay()
        self.counts += replay.counts
        return [*map(self._with_log, replay.problems), *self.problems, *self._replicas.problems()]

    def _with_log(self, problem: Problem) -> Problem:
        """A run cannot be repeated exactly, so a problem must say what Berth meant to do."""
        if logged := self._replicas.last_words_on(problem.subject):
            return problem._replace(detail=f"{problem.detail} Berth last logged: {logged}")
        return problem

    def settle(self, patience: float = PATIENCE) -> bool:
        """Waits until Berth owes nothing. Gangs that cannot run are deleted, since they may keep room."""
        while not self.problems:
            progress = self._wait(patience)
            self.problems += map(self._with_its_last_word, progress.problems)
            if not progress.stuck:
                break
            for gang in progress.stuck:
                self._record.retire_gang(gang.name)
                self.counts["gangs given up"] += 1
        return not self.problems

    def _with_its_last_word(self, problem: Problem) -> Problem:
        """Only an event says why a pod is not drained."""
        if problem.check is not Check.NOT_DRAINED:
            return problem
        notes = [each.get("note") for each in self._cluster.events(problem.subject, "EvictionBlocked")]
        return problem._replace(detail=f"{problem.detail} It was told: {notes}")

    def _wait(self, patience: float) -> Progress:
        deadline, before = time.monotonic() + patience, None
        while True:
            self._tend()
            led, view = self._replicas.leader(), self._record.view()
            progress, pods = Progress(view), view.all["Pod"]
            if not led:
                progress.problems.append(Problem(Check.NO_LEADER, "Berth"))
            at_rest = pods == before and all(f.is_healthy(p) for p in pods.values() if f.node_of(p))
            if (at_rest and not progress.problems) or time.monotonic() > deadline:
                return progress
            before = pods
            time.sleep(0.25)

    def _probe(self, patience: float) -> None:
        """Asks for exactly the room, the volumes and the devices that are free, and then for one CPU more."""
        probes = self._cluster.add_many(self._probes(self._record.view()))
        if self.settle(patience):
            probes += self._cluster.add(self._probe_pod("room", 1))
            self.settle(patience)
        self.counts["probes"] += len(probes)
        self._record.retire([probe for probe in probes if probe["kind"] == "Pod"])

    def _probes(self, view: View):
        for name, node in view.all["Node"].items():
            if (free := f.capacity(node) - sum(map(f.cpu, view.on[name].values()))) > 0:
                yield self._probe_pod("room", free, nodeSelector={"kubernetes.io/hostname": name})
            for _ in range(free_gpus(view, name)):
                claim = f"probe{next(self._serial)}"
                yield devices.resource_claim(claim)
                pinned = {"kubernetes.io/hostname": name}
                yield self._probe_pod("device", None, nodeSelector=pinned, **devices.claiming(claim))
        for _ in free_volumes(view):
            claim = f"probe{next(self._serial)}"
            yield parts.claim(claim, storageClassName="local")
            yield self._probe_pod("volume", None, **parts.mounting(claim))

    def _probe_pod(self, what: str, cpu: int | None, **spec):
        # Of the lowest priority, since kept room is kept only from pods of no higher priority.
        spec["tolerations"] = [{"operator": "Exists"}]
        return pod(f"probe{next(self._serial)}", cpu=cpu, labels={f.PROBE: what}, spec=spec)
