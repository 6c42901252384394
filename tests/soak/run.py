"""One soak. Leaders are killed in its first half only, so that the second shows one process's memory."""

import os
import signal
import time
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from random import Random

from berth.sandbox import Sandbox
from tests.benchmarks.measure import memory_mib
from tests.e2e.harness import Cluster
from tests.e2e.janitor import MANIFESTS
from tests.e2e.operators import Operator, Operators
from tests.e2e.proxy import Proxy
from tests.e2e.waiting import wait_for
from tests.recorder import Recorder
from tests.soak import checker
from tests.soak.churn import Churn, furnish

BATCH = 25
QUIET, CROWDED = 240, 420
"""How many pods live at once. A fifth of the time it is a little more than the cluster holds."""
LEASE_SECONDS = 10


@dataclass
class Result:
    problems: list[str] = field(default_factory=list)
    counts: Counter = field(default_factory=Counter)
    memory: list[float] = field(default_factory=list)
    """The leader's, in MiB, over the second half."""


def soak(pods: int, seed: int, kills: int) -> Result:
    with ExitStack() as stack:
        sandbox = stack.enter_context(Sandbox(controllers=(), kubelets=False, taint_new_nodes=False))
        sandbox.kubectl("apply", "-k", MANIFESTS)
        sandbox.kubectl("wait", "crd", "--all", "--for=condition=Established")
        cluster, proxy = Cluster(sandbox, "soak"), stack.enter_context(Proxy(sandbox))
        furnish(cluster)
        operators = Operators(sandbox)
        kubeconfig = proxy.kubeconfig(operators.kubeconfig)
        with closing(operators):
            flags = ("--lease-seconds", str(LEASE_SECONDS))
            replicas = [operators(*flags, leader_elect=True, kubeconfig=kubeconfig) for _ in range(2)]
            return _Soak(cluster, proxy, replicas, Random(seed)).run(pods, kills)


class _Soak:
    def __init__(self, cluster: Cluster, proxy: Proxy, replicas: list[Operator], random: Random) -> None:
        self._cluster, self._proxy, self._replicas, self._random = cluster, proxy, replicas, random
        self._pods = Recorder(cluster.sandbox, "/api/v1/pods")
        self._nodes = Recorder(cluster.sandbox, "/api/v1/nodes")
        self._churn, self._result = Churn(cluster, random), Result()
        self._rules = []

    def run(self, pods: int, kills: int) -> Result:
        churn, result = self._churn, self._result
        kill_at = [pods * (kill + 1) // (2 * kills + 1) for kill in range(kills)]
        while churn.created < pods:
            churn.create(BATCH)
            self._keep_pace()
            churn.shuffle_taints()
            self._inject_fault()
            if kill_at and churn.created >= kill_at[0]:
                self._kill_leader(("kill", "stop", "freeze")[len(kill_at) % 3 - 1])
                kill_at.pop(0)
            elif churn.created > pods * 0.55 and churn.created % (BATCH * 20) == 0:
                result.memory.append(memory_mib(self._leader().process, "VmRSS"))
        self._settle()
        replay = checker.Replay(self._pods.finish(), self._nodes.finish(), churn.retired)
        preempted = self._cluster.list("Event", fields="reason=Preempted")
        result.problems += replay.problems + checker.wrong_preemptions(preempted, self._pods.changes)
        result.counts += replay.counts + Counter(
            created=churn.created, faults=sum(r.hits for r in self._rules)
        )
        return result

    def _keep_pace(self) -> None:
        """Waits until Berth has had its say on most pods, and then deletes the surplus."""

        def untouched():
            fresh = (pod for pod in list(self._pods.present.values()) if not pod["status"].get("conditions"))
            return sum(pod["spec"]["schedulerName"] == "berth" for pod in fresh)

        wait_for(lambda: self._revive() and untouched() <= 4 * BATCH, "Berth to keep up", timeout=120)
        names, live = list(self._pods.present), CROWDED if self._churn.created % 4000 < 800 else QUIET
        self._churn.retire(
            self._random.sample(names[: len(names) // 2], max(0, min(len(names) - live, len(names) // 2)))
        )
        self._proxy.requests.clear()

    def _inject_fault(self) -> None:
        random, proxy = self._random, self._proxy
        if random.random() < 0.3:
            fault = random.choice([429, 500, 503, "reset", "lose"])
            applies = random.choice([lambda r: r.is_binding, lambda r: r.is_write, lambda r: not r.is_watch])
            self._rules.append(proxy.inject(fault, applies, times=random.randint(1, 6)))
        if random.random() < 0.03:
            resource = random.choice(["/pods", "/nodes"])
            fault = random.choice([410, 500, "silence"])
            self._rules.append(proxy.inject(fault, lambda r: r.is_watch and r.path.endswith(resource)))
            proxy.cut_watches(resource)

    def _leader(self) -> Operator:
        def leading():
            self._revive()
            return next(
                (r for r in self._replicas if 'status{name="berth"} 1' in r.http("/metrics")[1]), None
            )

        return wait_for(leading, "a leader", timeout=90)

    def _kill_leader(self, how: str) -> None:
        leader = self._leader()
        self._churn.create(2 * BATCH)
        self._result.counts[f"leaders: {how}"] += 1
        if how == "freeze":
            os.kill(leader.process.pid, signal.SIGSTOP)
            [other] = (replica for replica in self._replicas if replica is not leader)
            wait_for(lambda: 'status{name="berth"} 1' in other.http("/metrics")[1], "the standby to lead", 90)
            os.kill(leader.process.pid, signal.SIGCONT)
            leader.process.wait(30)
        else:
            getattr(leader, how)()
        leader.start(wait=False)

    def _revive(self) -> bool:
        """As a kubelet would. A lost Lease, or a fault at start, may end a replica; a bug must not."""
        for replica in self._replicas:
            if replica.process.returncode is not None:
                if "Traceback" in replica.logs():
                    self._result.problems.append(f"a replica crashed: {replica.logs()[-2000:]}")
                self._result.counts["restarts"] += 1
                replica.start(wait=False)
        return True

    def _settle(self) -> None:
        for rule in self._rules:
            rule.lift()
        self._expect_no_stranded_pod()
        self._churn.retire(list(self._pods.present)[::8])
        self._expect_no_stranded_pod()

    def _expect_no_stranded_pod(self) -> None:
        def stranded():
            self._revive()
            return checker.stranded(list(self._pods.present.values()), list(self._nodes.present.values()))

        deadline = time.monotonic() + 90
        while (left := stranded()) and time.monotonic() < deadline:
            time.sleep(0.2)
        self._result.problems += [f"{name}: it fits, and is still pending" for name in left]
