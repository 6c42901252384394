from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from berth.model.quantity import CPU, MEMORY, PODS, STORAGE, Resources, is_extended
from berth.plugins import MAX_SCORE, Args, Change, Cluster, Event, Ints, Mask, Plugin, Pod, Rejection, Rows
from berth.plugins.arithmetic import Numbers, divisor, floored, real, smaller, whole


class WeightedResource(Args, frozen=True):
    name: str
    weight: Annotated[int, Meta(ge=0, le=100)] = 1
    """0 stands for the default, as it does for kube-scheduler."""


DEFAULT_RESOURCES = (WeightedResource(CPU), WeightedResource(MEMORY))


class ShapePoint(Args, frozen=True):
    utilization: Annotated[int, Meta(ge=0, le=100)] = 0
    score: Annotated[int, Meta(ge=0, le=10)] = 0


class Ratio(Args, frozen=True):
    shape: Annotated[tuple[ShapePoint, ...], Meta(min_length=1)]

    def __post_init__(self) -> None:
        if any(left.utilization >= right.utilization for left, right in pairwise(self.shape)):
            raise ValueError("the shape's utilization values must increase")

    def at(self, utilization: int) -> int:
        if utilization <= self.shape[0].utilization:
            return 10 * self.shape[0].score
        for left, right in pairwise(self.shape):
            if utilization <= right.utilization:
                rise = 10 * (right.score - left.score) * (utilization - left.utilization)
                return 10 * left.score + int(rise / (right.utilization - left.utilization))
        return 10 * self.shape[-1].score


class ScoringStrategy(Args, frozen=True):
    type: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"] = "LeastAllocated"
    resources: tuple[WeightedResource, ...] = DEFAULT_RESOURCES
    requested_to_capacity_ratio: Ratio | None = None

    def __post_init__(self) -> None:
        if self.type == "RequestedToCapacityRatio" and self.requested_to_capacity_ratio is None:
            raise ValueError("the type RequestedToCapacityRatio needs requestedToCapacityRatio.shape")


class FitArgs(Args, frozen=True):
    scoring_strategy: ScoringStrategy = ScoringStrategy()
    ignored_resources: frozenset[str] = frozenset()
    """Extended resources that the filter leaves to someone else."""
    ignored_resource_groups: frozenset[str] = frozenset()


def is_scored(resource: str, requests: Resources) -> bool:
    """A pod is scored on special hardware only if it asks for some."""
    return resource in (CPU, MEMORY, STORAGE) or (resource != PODS and requests.get(resource, 0) > 0)


class NodeResourcesFit(Plugin):
    """Keeps a node's requests within what it can allocate, and scores how full it would be."""

    wakes_on = Change.NODE_ADDED | Change.NODE_ALLOCATABLE | Change.POD_REMOVED | Change.POD_SHRUNK
    args: FitArgs = FitArgs()

    def __init__(self, args: FitArgs | None = None) -> None:
        super().__init__(args)
        strategy = self.args.scoring_strategy
        ratio = strategy.requested_to_capacity_ratio if strategy.type == "RequestedToCapacityRatio" else None
        self._curve = np.array([ratio.at(percent) for percent in range(101)]) if ratio else None

    def demands(self, pod: Pod) -> Iterator[tuple[str, int]]:
        """What must be free on a node for the pod to fit."""
        yield PODS, 1
        for resource, amount in pod.requests.items():
            if amount and not self._ignores(resource):
                yield resource, amount

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        for resource, amount in self.demands(pod):
            allocatable = cluster.nodes.allocatable(resource)
            free = allocatable - cluster.pods.requested(resource)
            if not len(free) or free[free.argmin()] >= amount:
                continue
            short = free < amount
            if resource == PODS:
                yield Rejection(short, "Too many pods", preemption_helps=True)
            else:
                yield Rejection(short, f"Insufficient {resource}", preemption_helps=allocatable >= amount)

    def score(self, pod: Pod, cluster: Cluster, feasible: Mask) -> Ints:
        requests = pod.spec.scored_requests
        return cluster.nodes.by_load((self, requests), partial(self._score, requests, cluster), singly=True)

    def helped_by(self, event: Event, pod: Pod, cluster: Cluster) -> bool:
        node = event.node or cluster.nodes.get(event.pods[0].node_name)
        if node is None:
            return False
        # Pods of lower priority are not in the way of a pod that may preempt them.
        staying = [
            other
            for other in cluster.pods.on(node.name)
            if other.priority >= pod.priority or not pod.spec.may_preempt
        ]
        return all(
            amount + (len(staying) if resource == PODS else sum(p.held.get(resource, 0) for p in staying))
            <= node.allocatable.get(resource, 0)
            for resource, amount in self.demands(pod)
        )

    def _ignores(self, resource: str) -> bool:
        return is_extended(resource) and (
            resource in self.args.ignored_resources
            or resource.partition("/")[0] in self.args.ignored_resource_groups
        )

    def _score(self, requests: Resources, cluster: Cluster, rows: Rows | int) -> Numbers:
        strategy = self.args.scoring_strategy
        total: Numbers = 0.0 if isinstance(rows, int) else cluster.nodes.allocatable(PODS)[rows] * 0.0
        weights = total
        for resource in strategy.resources or DEFAULT_RESOURCES:
            if not is_scored(resource.name, requests):
                continue
            allocatable = real(cluster.nodes.allocatable(resource.name)[rows])
            wanted = real(cluster.pods.scored(resource.name)[rows]) + requests.get(resource.name, 0)
            used = smaller(wanted, allocatable)
            share = allocatable - used if strategy.type == "LeastAllocated" else used
            capacity = divisor(allocatable)
            score, counts = floored(share * MAX_SCORE / capacity), allocatable / capacity
            if self._curve is not None:
                score = self._curve[whole(score)] * counts
                counts = smaller(score, 1)
            if resource.weight > 1:
                score, counts = score * resource.weight, counts * resource.weight
            total, weights = total + score, weights + counts
        mean = total / divisor(weights)
        return whole(mean if self._curve is None else mean + 0.5)
