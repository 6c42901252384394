"""Workloads with real controllers, for moves and drains, and the steps that make Berth move or drain them.

Each demands a node without the label `OUTDATED`. So that label gives the goal Repair a reason to move every
one of them from a node, also those that it must leave alone.
"""

from berth.sandbox import RUN_SECONDS
from berth.testing import node, pod
from tests.soak import load
from tests.soak.checker import fields as f
from tests.support import parts
from tests.support.harness import Cluster

POLICY = parts.rebalancing("MakeRoom", "Repair", "Consolidate", maxPerMinute=1200)
IMPORTANT = parts.manifest("PriorityClass", "important", value=9)
ROLLED = (("Deployment", "shop"), ("Deployment", "catalog"), ("StatefulSet", "db"))
"""Those of `everyday` that get new templates."""
_UP_TO_DATE = parts.node_affinity({"matchExpressions": [parts.expression(f.OUTDATED, "DoesNotExist")]})


def service(name: str, replicas: int, kind: str = "Deployment", annotations=None, **spec) -> dict:
    template = pod(name, cpu=1, annotations=annotations, spec=load.BRISK | _UP_TO_DATE | spec)
    return parts.workload(kind, name, replicas, template)


def everyday():
    """They run among the rest of the load, and under its faults."""
    yield from (POLICY, IMPORTANT)
    # The wait makes a rollout last long enough to meet a move.
    shop = service("shop", 4)
    shop["spec"]["minReadySeconds"] = 2
    yield from (shop, service("catalog", 8), service("db", 3, "StatefulSet"))
    yield service("payments", 4, priorityClassName="important")
    for make in SPARED:
        yield from make(make.__name__)


# What a move must leave alone. Each has two pods where one would be spared just for being the last.


def single(name: str, **spec):
    yield service(name, 1, **spec)


def critical(name: str, **spec):
    yield service(name, 2, priorityClassName="system-cluster-critical", **spec)


def protected(name: str, **spec):
    for index, (key, value) in enumerate(f.PROTECTIONS):
        yield service(f"{name}{index}", 2, annotations={key: value}, **spec)


def group(name: str, **spec):
    """As the controller of a LeaderWorkerSet would make it."""
    made = service(name, 2, "StatefulSet", {f.GROUP_SIZE: "3"}, **spec)
    made["spec"]["template"]["metadata"]["labels"] = {"app": name, "leaderworkerset.sigs.k8s.io/name": name}
    yield made


def batch(name: str, **spec):
    """They tolerate drains, since Berth would keep room for minutes while a Job backs off."""
    drains = [parts.tolerating(**taint) for taint in (load.DRAIN, load.REPLACE)]
    spec |= {"restartPolicy": "Never", "tolerations": [*spec.get("tolerations", ()), *drains]}
    template = service(name, 2, annotations={RUN_SECONDS: "inf"}, **spec)["spec"]["template"]
    job = parts.manifest("Job", name, spec={"parallelism": 2, "backoffLimit": 10**6, "template": template})
    yield job | {"apiVersion": "batch/v1"}
    for index in range(2):
        worker = pod(f"{name}-worker{index}", labels={"app": name}, spec=template["spec"])
        yield parts.owned(worker, name, "PyTorchJob")


SPARED = (single, critical, protected, group, batch)


def roll(cluster: Cluster, kind: str, name: str, **spec) -> None:
    revision = f.revision(cluster.get(kind, name)["spec"]["template"]) + 1
    template = {"metadata": {"annotations": {f.REVISION: str(revision)}}, "spec": spec}
    cluster.patch(kind, name, {"spec": {"template": template}})


def mark_outdated(cluster: Cluster, name: str, is_outdated: bool = True) -> None:
    cluster.patch("Node", name, {"metadata": {"labels": {f.OUTDATED: "true" if is_outdated else None}}})


class Yard:
    """Two nodes that no other pod uses. Workloads start on the first, and then have a reason to leave it."""

    def __init__(self, cluster: Cluster, name: str) -> None:
        self._cluster, self._name = cluster, name
        self._spec = {"nodeSelector": {"rack": name}, "tolerations": [parts.tolerating(**load.SPARE)]}
        self._pods = 0

    def add(self, *manifests: dict) -> None:
        self._cluster.add(*manifests)
        specs = (each["spec"] for each in manifests)
        self._pods += sum(spec.get("replicas") or spec.get("parallelism", 1) for spec in specs)

    def add_service(self, name: str, replicas: int, kind: str = "Deployment", **spec) -> None:
        self.add(service(f"{self._name}-{name}", replicas, kind, **self._spec | spec))

    def add_spared(self, *makers) -> None:
        for make in makers:
            self.add(*make(f"{self._name}-{make.__name__}", **self._spec))

    def add_stuck_rollout(self) -> None:
        """Three old pods serve, and the first new one fits nowhere."""
        self.add_service("rollout", 3)
        name = f"{self._name}-rollout"
        self._cluster.wait_for(lambda: len(self._of(name)) == 3, f"the pods of {name}")
        roll(self._cluster, "Deployment", name, containers=[parts.container(cpu="100")])
        self._cluster.wait_for(lambda: len(self._of(name)) == 4, f"the rollout of {name} to begin")

    def open(self) -> None:
        """Adds the first node, and waits until all that was added runs there."""
        self._add_node(0, 64)
        self.wait_until_running()

    def wait_until_running(self) -> None:
        self._cluster.wait_for(lambda: len(self._running_on(0)) == self._pods, f"{self._pods} pods to run")

    def outdate(self, *movable: str) -> None:
        """The second node has room for all. Waits until these services are there, or another pod goes."""
        apps = {f"{self._name}-{each}" for each in movable}
        staying = {f.uid(each) for each in self._running_on(0) if f.labels(each)["app"] not in apps}

        def is_over() -> bool:
            left = set(map(f.uid, self._running_on(0)))
            return not staying <= left or len(self._running_on(1)) == self._pods - len(staying)

        self._add_node(1, 64)
        mark_outdated(self._cluster, f"{self._name}0")
        self._cluster.wait_for(is_over, f"{', '.join(sorted(apps))} to be moved")

    def drain(self, room: int, annotations=None) -> None:
        """The second node has so many CPUs."""
        self._add_node(1, room, annotations)
        self._cluster.patch("Node", f"{self._name}0", {"spec": {"taints": [load.SPARE, load.REPLACE]}})

    def _add_node(self, index: int, cpu: int, annotations=None) -> None:
        made = node(f"{self._name}{index}", cpu=cpu, labels={"rack": self._name}, taints=[load.SPARE])
        made["metadata"]["annotations"] = annotations
        self._cluster.add(made)

    def _running_on(self, index: int) -> list[dict]:
        there = self._cluster.list("Pod", fields=f"spec.nodeName={self._name}{index}")
        return list(filter(f.is_healthy, there))

    def _of(self, app: str) -> list[dict]:
        return self._cluster.list("Pod", labels=f"app={app}")
