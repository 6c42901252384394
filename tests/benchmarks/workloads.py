"""What the schedulers are given. To add a workload, add an entry to `WORKLOADS`."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from berth.model.node import ZONE
from berth.sandbox import ready_node
from berth.testing import node, pod
from berth.testing.builders import Manifest


@dataclass(frozen=True)
class Size:
    nodes: int
    pods: int


def empty_nodes(size: Size) -> Iterator[Manifest]:
    for index in range(size.nodes):
        labels = {ZONE: f"zone-{index % 3}"}
        yield ready_node(node(f"node-{index}", cpu=32, memory="128Gi", labels=labels))


@dataclass(frozen=True)
class Workload:
    title: str
    backlog: Callable[[Size], Iterable[Manifest]]
    """The pods to time. All of them must fit."""
    cluster: Callable[[Size], Iterable[Manifest]] = empty_nodes
    """Whatever exists before them. A run of objects of one kind is created before the next kind."""


def plain_pods(size: Size) -> Iterator[Manifest]:
    for index in range(size.pods):
        yield pod(f"pod-{index}", cpu="100m", memory="256Mi", labels={"app": "plain"})


def varied_pods(size: Size) -> Iterator[Manifest]:
    # The two periods share no factor, so no pair repeats within 200,000 pods.
    for index in range(size.pods):
        yield pod(f"pod-{index}", cpu=f"{50 + index % 211}m", memory=f"{64 + index % 1009}Mi")


WORKLOADS = {
    "plain": Workload("Plain pods", plain_pods),
    "varied": Workload("Every pod a different size", varied_pods),
}
