"""What a drain costs the operator for each pod: `make bench-drains`.

No controller runs, so no replacement ever comes. That is the worst case: room is kept for every pod that has
been evicted so far.
"""

import argparse
import asyncio
import time
from contextlib import ExitStack, closing, redirect_stdout
from io import StringIO

from berth.testing import node, pod
from tests.benchmarks.seed import ControlPlane, create_all
from tests.support.harness import Cluster
from tests.support.operators import Operators
from tests.support.parts import apart, drain, owned, term
from tests.support.paths import MANIFESTS
from tests.support.usage import cpu_seconds
from tests.support.waiting import wait_for

PODS_ON_A_NODE = 50
SHARED = "On shared nodes, with a placeholder each"
CASES = {
    "Plain pods": lambda name, index: {},
    "Three priorities": lambda name, index: {"spec": {"priorityClassName": f"class-{index % 3}"}},
    "Required anti-affinity": lambda name, index: {"spec": apart(term({"app": name}))},
    SHARED: lambda name, index: {},
}


def objects(count: int, fields):
    for value in range(3):
        yield {
            "apiVersion": "scheduling.k8s.io/v1",
            "kind": "PriorityClass",
            "metadata": {"name": f"class-{value}"},
            "value": value,
        }
    for index in range(count // PODS_ON_A_NODE):
        yield node(f"old-{index}", cpu=64, taints=["maintenance:NoSchedule"])
        yield node(f"new-{index}", cpu=64)
    for index in range(count):
        name, on = f"app-{index}", f"old-{index // PODS_ON_A_NODE}"
        yield owned(
            pod(name, cpu=1, on=on, namespace="bench", labels={"app": name}, **fields(name, index)), name
        )


def measure(count: int, case: str) -> tuple[float, float]:
    """Milliseconds of CPU for each pod, and seconds in all. It ends with the last event."""
    with ControlPlane() as plane, redirect_stdout(StringIO()), ExitStack() as cleanup:
        plane.kubectl("apply", "-k", MANIFESTS)
        cluster, berth = Cluster(plane, "bench"), cleanup.enter_context(closing(Operators(plane)))
        asyncio.run(create_all(plane.kubeconfig, objects(count, CASES[case])))
        if case == SHARED:
            Cluster(plane, "theirs").add(pod("theirs", on="new-0", scheduler="default-scheduler"))
        operator = berth()
        began, cpu = time.monotonic(), cpu_seconds(operator.process)
        cluster.apply(drain(maxPerMinute=1_000_000))

        def is_over() -> bool:
            time.sleep(1)
            evicted = cluster.get("EvictionPolicy", "drain").get("status", {}).get("evicted")
            return evicted == count and not operator.metric('berth_pending_writes{rank="event"}')

        wait_for(is_over, "the drain to end", timeout=900)
        return 1000 * (cpu_seconds(operator.process) - cpu) / count, time.monotonic() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pods", type=int, nargs="+", default=[200, 2000])
    parser.add_argument("--only", choices=CASES)
    options = parser.parse_args()
    for name in [options.only] if options.only else CASES:
        for count in options.pods:
            each, seconds = measure(count, name)
            print(f"{name}, {count:,}: {each:.1f} ms of CPU for each pod, {seconds:.0f} s in all", flush=True)


if __name__ == "__main__":
    main()
