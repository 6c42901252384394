"""What goes wrong when two schedulers share nodes: `make bench-sharing`.

Nodes have 4 CPUs, and are shared by kube-scheduler and a second scheduler. No kubelet runs, so a pod that
would have failed stays and is counted. `--only` picks scenes, and docs/sharing.md describes them.
"""

import argparse
import os
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from random import Random
from statistics import quantiles
from tempfile import TemporaryDirectory

from berth.sandbox import Sandbox
from berth.testing import node, pod
from tests.benchmarks.contenders import start_berth
from tests.support import beside, devices, parts
from tests.support.allocations import given_twice
from tests.support.beside import OURS, SLOTS, THEIRS, overfilled
from tests.support.harness import Cluster
from tests.support.paths import MANIFESTS
from tests.support.recorder import Change, Recorder
from tests.support.release import unpack_release
from tests.support.waiting import wait_for

NODES, BURST = 100, 500
STREAM_RATE, STREAM_SECONDS, STREAM_LIVE = 40, 20, 390
JOINING, FREED, PLACES, LONE_PODS, HOPELESS = 50, 25, 5, 200, 200
RIVALS, RIVALS_NODES = 6, 4
GPUS_ON_A_NODE = 8
FAST = {"clientConnection": {"qps": 5000, "burst": 5000}}


def some_pod(index: int):
    return pod(f"p{index}", cpu=1, scheduler=_scheduler(index))


def _scheduler(index: int) -> str:
    return (THEIRS, OURS)[index % 2]


def add_nodes(cluster: Cluster, count: int = NODES) -> None:
    cluster.add_many(node(f"n{i}", cpu=SLOTS) for i in range(count))


def delays(changes: list[Change]) -> list[float]:
    """From creation to Binding, for the second scheduler's pods."""
    created, bound = {}, {}
    for change in (change for change in changes if change.object["spec"]["schedulerName"] == "berth"):
        created.setdefault(change.object["metadata"]["name"], change.at)
        if "nodeName" in change.object["spec"]:
            bound.setdefault(change.object["metadata"]["name"], change.at)
    return [at - created[name] for name, at in bound.items()]


def settle(record: Recorder, pods: int) -> None:
    def judged():
        present = list(record.present.values())
        return len(present) == pods and all(each["status"].get("conditions") for each in present)

    wait_for(judged, "every pod to be bound or rejected", timeout=120)
    wait_for(lambda: time.time() - record.changes[-1].at > 1.5, "quiet")


def burst(cluster: Cluster, record: Recorder) -> str:
    add_nodes(cluster)
    with ThreadPoolExecutor(16) as threads:
        list(threads.map(cluster.create, map(some_pod, range(BURST))))
    settle(record, BURST)
    load = Counter(cluster.placements().values())
    filled = sum(min(count, SLOTS) for count in load.values())
    over = len(set(overfilled(record.changes)))
    return f"{over} nodes overcommitted, {filled} of {NODES * SLOTS} slots filled"


def stream(cluster: Cluster, record: Recorder) -> str:
    """On a nearly full cluster, a random pod ends as each new one comes."""
    add_nodes(cluster)
    random, live = Random(0), [f"old{i}" for i in range(STREAM_LIVE)]
    cluster.add_many(pod(name, cpu=1, on=f"n{i % NODES}", scheduler="none") for i, name in enumerate(live))
    began = time.monotonic()
    for index in range(STREAM_RATE * STREAM_SECONDS):
        time.sleep(max(0, began + index / STREAM_RATE - time.monotonic()))
        bound = [name for name in live if "nodeName" in record.present.get(name, {"spec": {}})["spec"]]
        live.remove(ended := random.choice(bound))
        cluster.delete("Pod", ended, grace=0)
        live.append(cluster.create(some_pod(index))["metadata"]["name"])
    wait_for(lambda: time.time() - record.changes[-1].at > 2, "quiet", timeout=60)
    return f"{len(overfilled(record.changes))} Bindings overfilled a node; {time_to_bind(record.changes)}"


def time_to_bind(changes: list[Change]) -> str:
    cuts = quantiles(delays(changes), n=100)
    return f"p50 {cuts[49] * 1000:.1f} ms, p99 {cuts[98] * 1000:.1f} ms to bind"


def joining(cluster: Cluster, record: Recorder) -> str:
    """Both schedulers have rejected pods, and between them just enough to fill the nodes."""
    beside.add_rejected(cluster, record, beside.for_both(each=JOINING * SLOTS // 2))
    beside.join_one_by_one(cluster, record, JOINING)
    settle(record, JOINING * SLOTS)
    over = len(set(overfilled(record.changes)))
    return f"{over} of {JOINING} nodes overfilled; {len(cluster.placements())} pods bound"


def freed(cluster: Cluster, record: Recorder) -> str:
    """All pods of one node after another end together. kube-scheduler's need two CPUs, and so wake later."""
    add_nodes(cluster, FREED)
    running = [pod(f"old{i}", cpu=1, on=f"n{i // SLOTS}", scheduler="none") for i in range(FREED * SLOTS)]
    cluster.add_many(running)
    waiting = [pod(f"large{i}", cpu=2, scheduler=THEIRS) for i in range(2 * FREED)]
    waiting += [pod(f"small{i}", cpu=1, scheduler=OURS) for i in range(FREED * SLOTS)]
    beside.add_rejected(cluster, record, waiting)
    for each in running:
        cluster.delete("Pod", each["metadata"]["name"], grace=0)
    beside.wait_no_placeholders(cluster)
    settle(record, len(waiting))
    return f"{len(set(overfilled(record.changes)))} of {FREED} nodes overfilled"


def preemption(cluster: Cluster, record: Recorder) -> str:
    """A Deployment of kube-scheduler's fills the nodes, and replaces each victim at once."""
    beside.fill_with_a_deployment(cluster, nodes=PLACES, replicas=PLACES * SLOTS)
    victims = beside.victims_for(cluster, record, PLACES)
    over = len(set(overfilled(record.changes)))
    cluster.delete("Deployment", "filler")
    for each in cluster.list("ReplicaSet"):
        cluster.delete("ReplicaSet", each["metadata"]["name"])
    return f"{PLACES} places took {victims} victims; {over} nodes overfilled"


def rivals(cluster: Cluster, record: Recorder) -> str:
    """Both schedulers preempt at once on full nodes, and each victim takes a second to stop."""
    add_nodes(cluster, RIVALS_NODES)
    running = {"phase": "Running", "startTime": "2020-01-01T00:00:00Z"}
    slots = range(RIVALS_NODES * SLOTS)
    cluster.add(
        *(pod(f"old{i}", cpu=1, on=f"n{i // SLOTS}", scheduler=THEIRS, status=running) for i in slots)
    )
    wait_for(lambda: time.time() - record.up_to_now()[-1].at > 0.5, "quiet")
    names = [f"important{index}" for index in range(RIVALS)]
    cluster.add(*(pod(name, cpu=1, priority=100, scheduler=_scheduler(i)) for i, name in enumerate(names)))
    told_to_stop: dict[str, float] = {}

    def stop_victims_until_all_are_bound() -> bool:
        for each in cluster.list("Pod"):
            name, now = each["metadata"]["name"], time.monotonic()
            if "deletionTimestamp" in each["metadata"] and now > told_to_stop.setdefault(name, now) + 1:
                cluster.delete("Pod", name, grace=0)
        return cluster.placements().keys() >= set(names)

    wait_for(stop_victims_until_all_are_bound, "the important pods to be bound", timeout=120)
    over = len(set(overfilled(record.up_to_now())))
    return f"{RIVALS} places took {len(told_to_stop)} victims; {over} nodes overfilled"


def lone(cluster: Cluster, record: Recorder) -> str:
    """One pod at a time takes a node's last CPU: first alone, then beside pods that can never be placed."""
    add_nodes(cluster)
    resident = {"cpu": SLOTS - 1, "labels": {"app": "old"}, "scheduler": THEIRS}
    cluster.add_many(pod(f"old{i}", on=f"n{i}", **resident) for i in range(NODES))
    alone = _one_at_a_time(cluster, record, "first")
    obstacles = (
        {"cpu": 2 * SLOTS},
        {"cpu": 2},
        {"cpu": 1, "spec": {"nodeSelector": {"pool": "none"}}},
        {"cpu": 1, "spec": parts.apart(parts.term({"app": "old"}))},
        {"cpu": 1, "spec": parts.mounting("missing")},
    )
    hopeless = [pod(f"never{i}", scheduler=THEIRS, **obstacles[i % len(obstacles)]) for i in range(HOPELESS)]
    beside.add_rejected(cluster, record, hopeless)
    return f"{alone} alone; {_one_at_a_time(cluster, record, 'second')} beside unschedulable pods"


def _one_at_a_time(cluster: Cluster, record: Recorder, prefix: str) -> str:
    wait_for(lambda: time.time() - record.up_to_now()[-1].at > 3, "quiet")
    for name in (f"{prefix}{index}" for index in range(LONE_PODS)):
        cluster.create(pod(name, cpu=1, scheduler=OURS))
        wait_for(lambda: record.present.get(name, {}).get("spec", {}).get("nodeName"))  # noqa: B023
        cluster.delete("Pod", name, grace=0)
    return time_to_bind([c for c in record.up_to_now() if c.object["metadata"]["name"].startswith(prefix)])


def ever_given_twice(changes: list[Change]) -> set[tuple]:
    claims, found = {}, set()
    for change in changes:
        claims[change.object["metadata"]["uid"]] = {} if change.type == "DELETED" else change.object
        found.update(given_twice(claims.values()))
    return found


def claiming_burst(cluster: Cluster, record: Recorder, gpus: int) -> str:
    """There are as many pods as GPUs. A clash counts even if Berth then backs out of it."""
    names = [f"p{index}" for index in range(gpus)]
    cluster.add_many(map(devices.resource_claim, names))
    claims = Recorder(cluster.sandbox, f"/apis/{devices.API_VERSION}/resourceclaims")
    pods = (devices.claimant(name, name, scheduler=_scheduler(index)) for index, name in enumerate(names))
    with ThreadPoolExecutor(16) as threads:
        list(threads.map(cluster.create, pods))
    settle(record, gpus)
    claims.up_to_now()
    ever, still = ever_given_twice(claims.finish()), given_twice(claims.present.values())
    bound = len(cluster.placements())
    return f"{len(ever)} of {gpus} devices given out twice, {len(still)} still so; {bound} pods bound"


def compete_for_devices(second: str, options: argparse.Namespace) -> None:
    """Each run has a new cluster, since kube-scheduler loses track of a device that had two holders."""
    for _ in range(options.runs or 5):
        with two_schedulers(second, options.throttled) as cluster:
            record = fresh_record(cluster)
            add_nodes(cluster)
            cluster.add(devices.device_class())
            hosts = (f"n{i}" for i in range(options.gpus // GPUS_ON_A_NODE))
            cluster.add_many(devices.resource_slice(host, devices.gpus(GPUS_ON_A_NODE)) for host in hosts)
            print(f"{second}, devices: {claiming_burst(cluster, record, options.gpus)}", flush=True)
            record.finish()


def compete(second: str, scene: Callable[[Cluster, Recorder], str], runs: int, throttled: bool) -> None:
    controllers = ("deployment", "replicaset") if scene is preemption else ()
    with two_schedulers(second, throttled, controllers) as cluster:
        for _ in range(runs):
            record = fresh_record(cluster)
            print(f"{second}, {scene.__name__}: {scene(cluster, record)}", flush=True)
            record.finish()


def fresh_record(cluster: Cluster) -> Recorder:
    def is_empty() -> bool:
        cluster.sandbox.api.request("DELETE", "/api/v1/namespaces/bench/pods", {"gracePeriodSeconds": 0})
        return not cluster.list("Pod")

    wait_for(is_empty, "the last run's pods to go")
    cluster.sandbox.api.request("DELETE", "/api/v1/nodes")
    return beside.record_pods(cluster)


@contextmanager
def two_schedulers(second: str, throttled: bool, controllers: tuple[str, ...] = ()) -> Iterator[Cluster]:
    sandbox = Sandbox(controllers=controllers, kubelets=False, taint_new_nodes=False)
    with sandbox as plane, TemporaryDirectory() as folder:
        plane.kubectl("apply", "-k", MANIFESTS)
        plane.kubectl("scale", "deployment", "berth", "--replicas=0", "-n", "berth-system")
        cluster = Cluster(plane, "bench")
        add_nodes(cluster, 2)
        plane.start_scheduler({} if throttled else FAST)
        if second == "kube-scheduler":
            plane.start_scheduler(FAST | {"profiles": [{"schedulerName": OURS}]})
        else:
            start_berth(plane, os.environ | unpack_release(Path(folder)) if second == "release" else None)
        cluster.add(some_pod(0), some_pod(1))
        wait_for(lambda: len(cluster.placements()) == 2, "both schedulers to start", timeout=60)
        yield cluster


RUNS = {burst: 5, stream: 1, joining: 1, freed: 3, preemption: 10, rivals: 10, lone: 3}

if __name__ == "__main__":
    scenes = [*(scene.__name__ for scene in RUNS), "devices"]
    parser = argparse.ArgumentParser(prog="make bench-sharing ARGS=")
    parser.add_argument("--runs", type=int, help="of each scene")
    parser.add_argument(
        "--second",
        nargs="+",
        choices=["kube-scheduler", "release", "berth"],
        default=["kube-scheduler", "berth"],
        help="release is Berth's last release",
    )
    parser.add_argument("--only", nargs="+", choices=[*scenes, "room"], help="room is burst and stream")
    parser.add_argument(
        "--throttled", action="store_true", help="kube-scheduler keeps its 50 requests a second"
    )
    sizes = range(GPUS_ON_A_NODE, GPUS_ON_A_NODE * NODES + 1, GPUS_ON_A_NODE)
    parser.add_argument(
        "--gpus", type=int, choices=sizes, default=400, metavar="N", help="a multiple of 8, up to 800"
    )
    options = parser.parse_args()
    chosen = {*(options.only or scenes)}
    if "room" in chosen:
        chosen |= {"burst", "stream"}
    for contender in options.second:
        for scene, runs in RUNS.items():
            if scene.__name__ in chosen:
                compete(contender, scene, options.runs or runs, options.throttled)
        if "devices" in chosen:
            compete_for_devices(contender, options)
