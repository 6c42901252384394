"""Scenes in which Berth and kube-scheduler want the same room, for tests and for `make bench-sharing`.

Every node has four CPUs, and every pod requests whole ones.
"""

from collections import Counter
from collections.abc import Iterable

from berth.testing import node, pod
from tests.support.harness import Cluster
from tests.support.parts import workload
from tests.support.recorder import Change, Recorder
from tests.support.waiting import wait_for

SLOTS = 4
THEIRS, OURS = "default-scheduler", "berth"


def overfilled(changes: Iterable[Change]) -> list[str]:
    """The node of each Binding that took it past its capacity."""
    places, load, found = {}, Counter(), []
    for change in changes:
        uid, where = change.object["metadata"]["uid"], change.object["spec"].get("nodeName")
        cpus = int(change.object["spec"]["containers"][0]["resources"]["requests"]["cpu"])
        if change.type == "DELETED":
            load[places.pop(uid, None)] -= cpus
        elif where and uid not in places:
            places[uid] = where
            load[where] += cpus
            found += [where] * (load[where] > SLOTS)
    return found


def record_pods(cluster: Cluster) -> Recorder:
    return Recorder(cluster.sandbox, f"/api/v1/namespaces/{cluster.namespace}/pods")


def for_both(each: int) -> list[dict]:
    return [pod(f"{name}-{i}", cpu=1, scheduler=name) for name in (THEIRS, OURS) for i in range(each)]


def add_rejected(cluster: Cluster, record: Recorder, pods: list[dict]) -> None:
    """Returns once their schedulers have found no room for them."""
    cluster.add_many(pods)

    def is_rejected(manifest) -> bool:
        return bool(record.present.get(manifest["metadata"]["name"], {}).get("status", {}).get("conditions"))

    wait_for(lambda: all(map(is_rejected, pods)), "every pod to be rejected", timeout=120)


def wait_full(record: Recorder, name: str) -> None:
    """Or until no pod is left, as happens when earlier nodes were overfilled."""

    def is_full() -> bool:
        load = Counter(each["spec"].get("nodeName") for each in list(record.present.values()))
        return load[name] >= SLOTS or not load[None]

    wait_for(is_full, f"node {name} to be filled", timeout=120)


def join_one_by_one(cluster: Cluster, record: Recorder, nodes: int) -> None:
    for name in (f"new{index}" for index in range(nodes)):
        cluster.add(node(name, cpu=SLOTS))
        wait_full(record, name)


def fill_with_a_deployment(cluster: Cluster, nodes: int, replicas: int, **fields) -> None:
    """Its pods are kube-scheduler's, and go at once, so a replacement comes as the room is freed."""
    template = pod("", cpu=1, scheduler=THEIRS, **fields)
    template["spec"]["terminationGracePeriodSeconds"] = 0
    cluster.add_many(node(f"full{index}", cpu=SLOTS) for index in range(nodes))
    cluster.add(workload("Deployment", "filler", replicas, template))
    wait_for(lambda: len(cluster.placements()) == replicas, "the Deployment's pods to be bound", timeout=120)


def victims_for(cluster: Cluster, record: Recorder, places: int, **fields) -> int:
    """How many running pods go for so many important pods of Berth's."""
    names = [f"important{index}" for index in range(places)]
    cluster.add(*(pod(name, cpu=1, priority=100, **fields) for name in names))
    wait_for(lambda: cluster.placements().keys() >= set(names), "the important pods to be bound", timeout=120)
    wait_no_placeholders(cluster)
    record.up_to_now()
    return sum(each.type == "DELETED" and "nodeName" in each.object["spec"] for each in record.changes)


def placeholders(cluster: Cluster) -> list[dict]:
    return cluster.list("Pod", "berth-system", labels="berth.dev/placeholder")


def wait_no_placeholders(cluster: Cluster) -> None:
    wait_for(lambda: not placeholders(cluster), "the placeholders to go", timeout=60)
