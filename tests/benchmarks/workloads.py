"""What the schedulers are given. To add a workload, add an entry to `WORKLOADS`."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain

from berth.model.nodes.node import ZONE
from berth.sandbox import ready_node
from berth.testing import node, pod
from berth.testing.builders import Manifest
from tests.benchmarks import deployments
from tests.benchmarks.copies import NODE, SERIAL, Copies, node_name
from tests.support import devices, parts
from tests.support.crowds import INDEX


@dataclass(frozen=True)
class Size:
    nodes: int
    pods: int


Objects = Callable[[Size], Iterable[Manifest]]


def machine(index: int, images: dict[str, int] | None = None) -> Manifest:
    labels = {ZONE: f"zone-{index % 3}", "pool": "general"}
    return ready_node(node(node_name(index), cpu=32, memory="128Gi", labels=labels, images=images))


def empty_nodes(size: Size) -> Iterator[Manifest]:
    return map(machine, range(size.nodes))


def nothing(_: Size) -> tuple[()]:
    return ()


@dataclass(frozen=True)
class Workload:
    title: str
    backlog: Objects
    """The pods to time. All of them must find a place."""
    cluster: Objects = empty_nodes
    """Whatever exists before them. A run of objects of one kind is created before the next kind."""
    running: Callable[[Size], Iterable[Copies]] = nothing
    unschedulable: Objects | None = None
    """The scheduler first rejects these. Then the backlog arrives, and nodes start to change."""
    one_at_a_time: bool = False
    slow_to_load: bool = False
    """An API server takes minutes to start on it, so the runs share one and make the backlog again."""
    most_nodes: int | None = None
    """It never has more, whatever is asked for."""
    has_ceiling: bool = False
    """Whether the client that decides nothing runs too. Only the size of the pods matters to it."""


def alike(spec: Manifest, size: Size) -> Iterator[Manifest]:
    for index in range(size.pods):
        yield pod(f"pod-{index}", cpu="100m", memory="256Mi", labels=_APP, spec=spec)


def varied_pods(size: Size) -> Iterator[Manifest]:
    # The two periods share no factor, so no pair repeats within 200,000 pods.
    for index in range(size.pods):
        yield pod(f"pod-{index}", cpu=f"{50 + index % 211}m", memory=f"{64 + index % 1009}Mi")


def busy_cluster(size: Size) -> Iterator[Manifest]:
    for index in range(size.nodes):
        images = {deployments.image_of((index + 50 * n) % deployments.COUNT): 200 << 20 for n in range(10)}
        yield machine(index, images | {deployments.PROXY: 90 << 20})
    yield from deployments.groupings()


def running_replicas(per_node: int, size: Size) -> Iterator[Copies]:
    """A Deployment's pods are on consecutive nodes, which satisfies every kind of constraint."""
    each = per_node * size.nodes // deployments.COUNT
    for number in range(deployments.COUNT):
        nodes = [(number * each + index) % size.nodes for index in range(each)]
        yield Copies(deployments.replica(number, SERIAL), nodes)


def new_replicas(size: Size) -> Iterator[Manifest]:
    for index in range(size.pods):
        yield deployments.replica(index % deployments.COUNT, f"new{index}")


def filler(size: Size) -> Iterator[Copies]:
    """Four pods fill each node. With no grace period they go at once, so no kubelet is needed."""
    made = pod(f"low-{SERIAL}", cpu="7500m", memory="1Gi", on=NODE, spec={"terminationGracePeriodSeconds": 0})
    yield Copies(made, list(range(size.nodes)) * 4)


def with_priority_class(size: Size) -> Iterable[Manifest]:
    return chain(empty_nodes(size), [parts.manifest("PriorityClass", "high", value=1000)])


def preemptors(size: Size) -> Iterator[Manifest]:
    """Each displaces two pods."""
    for index in range(max(size.pods // 3, 2)):
        yield pod(f"pod-{index}", cpu=16, memory="1Gi", spec={"priorityClassName": "high"})


def misfits(size: Size) -> Iterator[Manifest]:
    """One for each node, in workloads of ten: too large, or asking for a label or a GPU that no node has."""
    for index in range(size.nodes):
        group = index // 10
        wish = [
            {"cpu": 40},
            {"cpu": 1, "spec": {"nodeSelector": {"pool": f"pool-{group}"}}},
            {"cpu": 1, "resources": {"nvidia.com/gpu": 1}},
        ][group % 3]
        yield pod(f"misfit-{index}", labels={"app": f"misfit-{group}"}, **wish)


def gpu_cluster(size: Size) -> Iterator[Manifest]:
    """With a claim for each pod of the backlog, since no controller runs to make them from a template."""
    yield from empty_nodes(size)
    yield devices.device_class(devices.CLASS, f"device.driver == '{devices.DRIVER}'")
    for name in map(node_name, range(size.nodes)):
        cards = devices.gpus(_GPUS, {"model": "a100"}, {"memory": "80Gi"})
        for card in cards:
            # As a real driver's devices do, each differs from every other.
            card["attributes"]["uuid"] = {"string": f"{name}-{card['name']}"}
        yield devices.resource_slice(name, cards)
    yield from (devices.resource_claim(each["metadata"]["name"]) for each in claimants(size))


def claimants(size: Size) -> Iterator[Manifest]:
    for index in range(min(size.pods, _GPUS * size.nodes)):
        yield devices.claimant(f"pod-{index}", f"pod-{index}", cpu="100m", memory="256Mi")


def indexed(kind: str, key: str, size: Size) -> Iterator[Manifest]:
    """The pods of one controller, each with a label of its own."""
    for index in range(size.pods):
        made = pod(f"pod-{index}", cpu="100m", memory="256Mi", labels=_APP | {key: str(index)})
        yield parts.owned(made, "pod", kind)


def with_stateful_set(size: Size) -> Iterable[Manifest]:
    """From which both schedulers take the default spreading."""
    made = parts.workload("StatefulSet", "pod", size.pods, pod("t"), selector={"matchLabels": _APP})
    made["spec"]["template"]["metadata"]["labels"] = _APP
    return chain(empty_nodes(size), [made])


def with_queues(size: Size) -> Iterable[Manifest]:
    """The backlog's Queue soon borrows from 200 idle ones. The peer knows nothing of them."""
    idle = (parts.team(f"team-{number}", {"cpu": 10})[1] for number in range(200))
    return chain(empty_nodes(size), idle, [parts.team("bench", {"cpu": 10}, namespaceSelector={})[1]])


def fewer(backlog: Objects, divisor: int) -> Objects:
    return lambda size: backlog(Size(size.nodes, max(size.pods // divisor, 2)))


_GPUS = 8
_APP = {"app": "bench"}
plain_pods = partial(alike, {})

WORKLOADS = {
    "plain": Workload("Plain pods", plain_pods, has_ceiling=True),
    "sustained": Workload(
        "Plain pods, five times as many",
        lambda size: plain_pods(Size(size.nodes, 5 * size.pods)),
        has_ceiling=True,
    ),
    "varied": Workload("Every pod a different size", varied_pods),
    "spread": Workload("Zone spread", partial(alike, parts.spread(_APP, ZONE))),
    "anti-affinity": Workload("Required host anti-affinity", partial(alike, parts.apart(parts.term(_APP)))),
    "affinity": Workload(
        "Preferred pod affinity", partial(alike, parts.preferring("podAffinity", parts.term(_APP)))
    ),
    "deployments": Workload(
        "500 Deployments, 10 pods on each node",
        new_replicas,
        busy_cluster,
        partial(running_replicas, 10),
        has_ceiling=True,
        slow_to_load=True,
    ),
    "preemption": Workload("Preemption on a full cluster", preemptors, with_priority_class, filler),
    "crowded": Workload("Plain pods among unschedulable ones", plain_pods, unschedulable=misfits),
    "devices": Workload("A claim each, 8 GPUs on each node", claimants, gpu_cluster, most_nodes=1000),
    "indexed-job": Workload("An Indexed Job", partial(indexed, "Job", INDEX)),
    "stateful-set": Workload(
        "A StatefulSet", partial(indexed, "StatefulSet", "apps.kubernetes.io/pod-index"), with_stateful_set
    ),
    "queues": Workload("Plain pods, with 200 Queues", plain_pods, with_queues),
    "latency": Workload("One pod at a time", fewer(plain_pods, 6), one_at_a_time=True),
    "largest": Workload(
        "500 Deployments, 30 pods on each node",
        fewer(new_replicas, 6),
        busy_cluster,
        partial(running_replicas, 30),
        slow_to_load=True,
    ),
}
