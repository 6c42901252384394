"""One soak. Leaders are deposed only early on, so that its second half shows one process's memory."""

import gc
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from random import Random

from berth.testing import node, pod
from tests.soak import load, services, waves
from tests.soak.checker import fields as f
from tests.soak.checker.checks import Check, Problem
from tests.soak.checker.progress import is_unanswered
from tests.soak.churn import Churn
from tests.soak.faults import Faults
from tests.soak.judge import PATIENCE, Judge
from tests.soak.record import Record
from tests.soak.replicas import Replicas
from tests.support import devices, parts
from tests.support.harness import Cluster
from tests.support.operators import Operators
from tests.support.proxy import Proxy

BATCH = 25
QUIET, CROWDED = 260, 440
"""How many pods live at once. A third of the time it is more than the cluster holds."""
MEMORY_SAMPLES = 12
"""At least so many are taken over the second half."""
FLAGS = ("--lease-seconds", "10", "--gang-wait", "5")
ON_SPARE_NODES = load.BRISK | {
    "nodeSelector": {"rack": "spare"},
    "tolerations": [parts.tolerating(**load.SPARE)],
}
EXERCISED = (
    *("bound", "bound in a gang", "bound with a volume", "preempted", "evicted for NoExecute"),
    *(
        "drained",
        "drained with a budget",
        "drained from a workload with no budget",
        "drained before a more important pod",
        "moved",
        "rolled out",
        "comparisons of memory",
        "reclaimed",
        "reclaimed in a gang",
        "policy edits",
        "probes",
        "faults",
    ),
)
"""A soak that counts none of one of these has left some checks with nothing to judge."""
EXERCISED_BY_DEVICES = (
    "bound with devices",
    "bound in a gang with devices",
    "bound with shared devices",
    "removed with devices",
)


@dataclass
class Plan:
    pods: int
    seed: int
    kills: int
    in_waves: int = 0
    """How many short-lived pods come besides."""

    @property
    def fills_the_caches(self) -> bool:
        """Whether its first half can, so that any growth in the second is a leak."""
        return self.in_waves >= 2 * waves.TO_FILL_THE_CACHES


@dataclass
class Result:
    problems: list[Problem]
    counts: Counter
    memory: dict[int, list[float]]
    """The leader's over the second half, in MiB, by process id."""
    has_devices: bool

    @property
    def unexercised(self) -> list[str]:
        return [what for what in EXERCISED + EXERCISED_BY_DEVICES * self.has_devices if not self.counts[what]]


def soak(cluster: Cluster, plan: Plan) -> Result:
    with (
        closing(Record(cluster)) as record,
        Proxy(cluster.sandbox) as proxy,
        closing(Operators(cluster.sandbox)) as operators,
    ):
        cluster.add(
            *load.furniture(), *services.everyday(), *(load.device_furniture() if record.has_devices else ())
        )
        cluster.add_many(waves.nodes() if plan.in_waves else ())
        kubeconfig = proxy.kubeconfig(operators.kubeconfig)
        started = [operators(*FLAGS, leader_elect=True, kubeconfig=kubeconfig) for _ in range(2)]
        replicas = Replicas(started, plan.fills_the_caches)
        return _Soak(cluster, record, proxy, replicas, plan).run()


class _Soak:
    def __init__(
        self, cluster: Cluster, record: Record, proxy: Proxy, replicas: Replicas, plan: Plan
    ) -> None:
        self._cluster, self._record, self._replicas, self._plan = cluster, record, replicas, plan
        self._random = random = Random(plan.seed)
        self._churn = Churn(cluster, record, random)
        self._waves = waves.Waves(cluster, record, Random(plan.seed))
        self._faults = Faults(proxy, replicas, random)
        self._judge = Judge(cluster, record, replicas, self._churn.tend_volumes)

    def run(self) -> Result:
        self._churn_under_faults()
        gc.unfreeze()
        self._faults.stop()
        self._record.calm_since = float("inf")
        self._end_plans_for_moves()
        for errand in (
            self._free_room,
            self._outdate_a_node,
            self._drain_into_too_little_room,
            self._drain_for_good,
            self._send_urgent_pods,
            self._lend_to_a_gang,
            self._claim_a_guarantee,
        ):
            if self._judge.settle():
                self._record.calm_since = min(self._record.calm_since, time.time())
                errand()
        problems = self._judge.verdict()
        counts = self._judge.counts + self._churn.counts + self._faults.counts + self._replicas.counts
        counts += Counter({"created in waves": self._waves.sent})
        counts["comparisons of memory"] = sum(len(samples) - 1 for samples in self._replicas.memory.values())
        return Result(problems, counts, self._replicas.memory, self._record.has_devices)

    def _churn_under_faults(self) -> None:
        """It ends early if Berth stalls."""
        churn, (pods, kills) = self._churn, (self._plan.pods, self._plan.kills)
        batches = pods // BATCH
        early = batches // 5 if self._plan.fills_the_caches else batches
        depositions = {
            early * (k + 1) // (2 * kills + 1): ("kill", "stop", "freeze")[k % 3] for k in range(kills)
        }
        for batch in range(batches):
            churn.create(BATCH)
            self._waves.send(self._plan.in_waves * (batch + 1) // batches - self._waves.sent)
            if batch in depositions:
                if not (leader := self._await(self._replicas.leader, Check.NO_LEADER)):
                    return
                churn.create(BATCH)
                self._faults.depose(leader, depositions[batch])
            if not self._await(self._is_keeping_up, Check.UNANSWERED):
                return
            self._keep_to(CROWDED if batch % 90 < 30 else QUIET)
            churn.tend_volumes()
            churn.collect_claims()
            churn.shuffle_taints()
            churn.shuffle_labels()
            if batch % 5 == 0:
                churn.edit_a_policy()
            if batch % 7 == 3:
                churn.start_a_rollout()
            self._faults.inject()
            if batch >= batches / 2 and batch % max(1, min(10, batches // 2 // MEMORY_SAMPLES)) == 0:
                self._replicas.sample_memory()
            if not self._await(self._waves.is_bound, Check.STRANDED):
                return
            self._waves.end()
            # The record only grows, and the collector would go through all of it again and again.
            gc.freeze()

    def _is_keeping_up(self) -> bool:
        return sum(map(is_unanswered, self._churn.pods())) <= 4 * BATCH

    def _await(self, condition: Callable[[], object], otherwise: Check):
        """A stall is a problem even if Berth gets over it, since the rest of the load never came."""
        deadline = time.monotonic() + PATIENCE
        while not (result := condition()) and time.monotonic() < deadline:
            self._replicas.revive()
            time.sleep(0.05)
        if not result:
            self._judge.problems.append(Problem(otherwise, "the load", "Berth stalled under the faults."))
        return result

    def _keep_to(self, live: int) -> None:
        """Deletes the surplus from among the older half."""
        pods = self._churn.pods()
        older = [each for each in pods[: len(pods) // 2] if not f.owner(each) or self._random.random() < 0.1]
        self._churn.retire(self._random.sample(older, max(0, min(len(pods) - live, len(older)))))

    def _end_plans_for_moves(self) -> None:
        """A plan whose workload has lost a pod may keep its room for five minutes. Any edit ends it."""
        self._churn.lift_labels()
        self._churn.edit("RebalancePolicy", "tidy", services.POLICY["spec"] | {"maxPerMinute": 6000})

    # These errands come after the faults, so that each kind of progress has been due at least once.

    def _free_room(self) -> None:
        self._churn.lift_taints()
        for name in ("drain", "replace"):
            self._churn.edit("EvictionPolicy", name, {"dryRun": False, "respectDisruptionBudgets": True})
        self._churn.retire([each for each in self._record.present("Pod") if not f.owner(each)][::3])

    def _outdate_a_node(self) -> None:
        """It holds every kind of pod that a move must leave alone, beside some that it may take."""
        yard = services.Yard(self._cluster, "yard")
        yard.add_spared(*services.SPARED)
        yard.add_service("web", 2)
        yard.add_service("db", 2, "StatefulSet")
        yard.add_stuck_rollout()
        yard.open()
        yard.outdate("web", "db")

    def _drain_into_too_little_room(self) -> None:
        """There is room for the important pods, and for three of the eight others."""
        dock = services.Yard(self._cluster, "dock")
        dock.add_service("payments", 2, priorityClassName="important")
        dock.open()
        dock.add_service("catalog", 8)
        dock.wait_until_running()
        dock.drain(room=5)

    def _drain_for_good(self) -> None:
        self._churn.edit("EvictionPolicy", "drain", {"alsoEvict": ["Unmanaged"], "taints": [load.DRAIN]})
        bound = [each for each in self._record.view().every("Pod") if f.node_of(each)]
        tainted = set()
        for app, taint in (
            ("pinned", load.REPLACE),
            ("web", load.REPLACE),
            ("trainer", load.REPLACE),
            ("api", load.DRAIN),
            ("loose", load.SICK),
        ):
            hosts = {f.node_of(each) for each in bound if f.labels(each).get("app") == app}
            for host in sorted(hosts - tainted)[:2]:
                tainted.add(host)
                self._churn.taint(host, taint)

    def _send_urgent_pods(self) -> None:
        """A pod and a gang that each need whole nodes, in a rack with no empty ones."""
        spec = load.BRISK | {"nodeSelector": {"rack": "r4"}}
        self._cluster.add(
            pod("urgent", cpu=8, priority=20, spec=spec),
            parts.pod_group("rush", 2),
            *parts.members("rush", 8, 8, priority=20, spec=spec),
        )

    def _lend_to_a_gang(self) -> None:
        """It has GPUs, since the load's gangs may all have come when none were free."""
        spares, spec = ("spare0", "spare1"), ON_SPARE_NODES
        self._cluster.add(
            *(node(name, cpu=8, labels={"rack": "spare"}, taints=[load.SPARE]) for name in spares)
        )
        if self._record.has_devices:
            self._cluster.add(*(load.gpu_slice(name, 1) for name in spares))
            spec = spec | devices.claiming(templates=["one"])
        members = load.in_queue("guest", *parts.members("borrower", 8, 8, priority=9, spec=spec))
        self._cluster.add(parts.pod_group("borrower", 2), *members)

    def _claim_a_guarantee(self) -> None:
        """It needs the node of one member of that gang, which has the higher priority."""
        self._cluster.add(pod("owner", cpu=8, labels={"queue": "latecomer"}, spec=ON_SPARE_NODES))
