"""How often two schedulers overfill a node: `make bench-sharing`.

100 nodes of 4 CPUs, and one-CPU pods split between an unthrottled kube-scheduler and a second scheduler.
No kubelet runs, so a pod that would have failed stays and is counted.
"""

import argparse
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from random import Random
from statistics import quantiles

from berth.testing import node, pod
from tests.benchmarks.contenders import start_berth
from tests.benchmarks.seed import MANIFESTS, ControlPlane
from tests.e2e.harness import Cluster
from tests.e2e.waiting import wait_for
from tests.recorder import Change, Recorder

NODES, SLOTS, BURST = 100, 4, 500
STREAM_RATE, STREAM_SECONDS, STREAM_LIVE = 40, 20, 390
FAST = {"clientConnection": {"qps": 5000, "burst": 5000}}


def some_pod(index: int):
    return pod(f"p{index}", cpu=1, scheduler=("default-scheduler", "berth")[index % 2])


def overfilled(changes: list[Change]) -> list[str]:
    """The node of each Binding that took it past its capacity."""
    places, load, found = {}, Counter(), []
    for change in changes:
        name, where = change.object["metadata"]["name"], change.object["spec"].get("nodeName")
        if change.type == "DELETED":
            load[places.pop(name, None)] -= 1
        elif where and name not in places:
            places[name] = where
            load[where] += 1
            found += [where] * (load[where] > SLOTS)
    return found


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
    with ThreadPoolExecutor(16) as threads:
        list(threads.map(cluster.create, map(some_pod, range(BURST))))
    settle(record, BURST)
    load = Counter(cluster.placements().values())
    filled = sum(min(count, SLOTS) for count in load.values())
    over = len(set(overfilled(record.changes)))
    return f"{over} nodes overcommitted, {filled} of {NODES * SLOTS} slots filled"


def stream(cluster: Cluster, record: Recorder) -> str:
    """On a nearly full cluster, a random pod ends as each new one comes."""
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
    cuts = quantiles(delays(record.changes), n=100)
    over = len(overfilled(record.changes))
    return f"{over} Bindings overfilled a node; p50 {cuts[49]:.2f} s, p99 {cuts[98]:.2f} s to bind"


def compete(second: str, runs: int) -> None:
    with ControlPlane() as plane:
        plane.kubectl("apply", "-k", MANIFESTS)
        cluster = Cluster(plane, "bench")
        cluster.add_many(node(f"n{i}", cpu=SLOTS) for i in range(NODES))
        plane.start_scheduler(FAST)
        if second == "berth":
            start_berth(plane)
        else:
            plane.start_scheduler(FAST | {"profiles": [{"schedulerName": "berth"}]})
        cluster.add(some_pod(0), some_pod(1))
        wait_for(lambda: len(cluster.placements()) == 2, "both schedulers to start", timeout=60)
        for experiment in (*[burst] * runs, stream):
            plane.api.request("DELETE", "/api/v1/namespaces/bench/pods", {"gracePeriodSeconds": 0})
            record = Recorder(plane, "/api/v1/pods")
            print(f"{second}, {experiment.__name__}: {experiment(cluster, record)}", flush=True)
            record.finish()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="make bench-sharing ARGS=")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--second", nargs="+", default=["kube-scheduler", "berth"])
    options = parser.parse_args()
    for contender in options.second:
        compete(contender, options.runs)
