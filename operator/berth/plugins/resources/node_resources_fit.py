from collections.abc import Hashable, Iterator, Sequence
from functools import partial, reduce
from itertools import pairwise
from operator import add
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from berth.model.values.quantity import CPU, MEMORY, PODS, STORAGE, Resources, is_extended, spelled
from berth.plugins import (
    MAX_SCORE,
    Args,
    Change,
    Cluster,
    Event,
    Ints,
    Mask,
    Node,
    Pod,
    Rejection,
    Rows,
)
from berth.plugins.api import Fix, Kept
from berth.plugins.devices.wants import class_serving
from berth.plugins.fixable import Distance, Fixable, neighbours
from berth.plugins.resources.arithmetic import (
    Numbers,
    capacity_of,
    divisor,
    floored,
    pick,
    smaller,
    times,
    whole,
)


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


class NodeResourcesFit(Fixable):
    """Keeps a node's requests within what it can allocate, and scores how full it would be."""

    effort = 1.0
    node_local = True
    wakes_on = (
        Change.DEVICE_CLASSES
        | Change.NODE_ADDED
        | Change.NODE_ALLOCATABLE
        | Change.POD_REMOVED
        | Change.POD_SHRUNK
    )
    args: FitArgs = FitArgs()

    def __init__(self, args: FitArgs | None = None) -> None:
        super().__init__(args)
        strategy = self.args.scoring_strategy
        ratio = strategy.requested_to_capacity_ratio if strategy.type == "RequestedToCapacityRatio" else None
        self._curve = np.array([ratio.at(percent) for percent in range(101)]) if ratio else None

    def demands(self, pod: Pod, cluster: Cluster) -> Iterator[tuple[str, int]]:
        """What must be free on a node for the pod to fit."""
        yield PODS, 1
        for resource, amount in pod.requests.items():
            if amount and not (
                "/" in resource and (self._ignores(resource) or class_serving(resource, cluster))
            ):
                yield resource, amount

    def signature(self, pod: Pod, cluster: Cluster) -> Hashable:
        return pod.requests

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        reserved = cluster.reservations if cluster.reservations.nodes() else None
        for resource, amount in self.demands(pod, cluster):
            allocatable = cluster.nodes.allocatable(resource)
            free = allocatable - cluster.pods.requested(resource)
            unkept = free if reserved is None else free - reserved.kept_in_all(resource)
            if not len(free) or unkept[unkept.argmin()] >= amount:
                continue
            short, reason = free < amount, "Too many pods" if resource == PODS else f"Insufficient {resource}"
            yield Rejection(short, reason, preemption_helps=resource == PODS or allocatable >= amount)
            if reserved is None or not np.count_nonzero(in_doubt := ~short & (unkept < amount)):
                continue
            if (kept := reserved.kept_from(pod, resource, in_doubt)) is not None:
                yield Kept(in_doubt & (free - kept < amount), reason, preemption_helps=True)

    def has_room(self, pod: Pod, row: int, cluster: Cluster) -> bool:
        """On one node, leaving aside what is reserved there."""
        node = cluster.nodes[row]
        for resource, amount in self.demands(pod, cluster):
            if cluster.pods.requested(resource).item(row) + amount > node.allocatable.get(resource, 0):
                return False
        return True

    def score(self, pod: Pod, cluster: Cluster, feasible: Mask) -> Ints:
        requests = pod.spec.scored_requests
        return cluster.nodes.by_load((self, requests), partial(self._score, requests, cluster), singly=True)

    def helped_by(self, event: Event, pod: Pod, cluster: Cluster) -> bool:
        if event.change is Change.DEVICE_CLASSES:
            return not pod.claims_nothing
        changed = event.old or event.new
        node = cluster.nodes.get(
            changed.node_name if isinstance(changed, Pod) else changed.name if changed else ""
        )
        if node is None:
            return False
        ahead = cluster.reservations.ahead_of(pod, node.name)
        # Resources first, since a node seldom runs out of room for pods.
        for resource, amount in reversed([*self.demands(pod, cluster)]):
            taken = cluster.pods.in_the_way(pod, node.name, resource)
            if ahead:
                taken += sum(other.takes(resource) for other in ahead)
            if amount + taken > node.allocatable.get(resource, 0):
                return False
        return True

    def remedy(self, pod: Pod, node: Node, rejection: Rejection, cluster: Cluster) -> Fix:
        # Nominees take over their victims' room, so the node never needs both at once.
        now, short = cluster.pods.on(node.name), {}
        later = [other for other in neighbours(pod, node.name, cluster) if other not in cluster.leaving]
        for resource, amount in self.demands(pod, cluster):
            used = max(sum(other.takes(resource) for other in others) for others in (now, later))
            if (lack := used + amount - node.allocatable.get(resource, 0)) > 0:
                short[resource] = -(-lack // 2**20) * 2**20 if resource in (MEMORY, STORAGE) else lack
        amounts = (
            f"room for {n} more pod{'s' * (n > 1)}" if name == PODS else f"{spelled(name, n)} more {name}"
            for name, n in short.items()
        )
        return Fix("add resources", short, f"{node.name} needs {' and '.join(amounts)}" if short else "")

    def distance(self, pod: Pod, rejections: Sequence[Rejection], cluster: Cluster) -> Distance:
        """As a share of what the pod asks. Room that can be freed is nearer than room to be bought."""
        total = np.full(len(cluster.nodes), self.effort)
        for resource, amount in self.demands(pod, cluster):
            allocatable = cluster.nodes.allocatable(resource)
            total += ((cluster.pods.requested(resource) + amount - allocatable) / amount).clip(0, 2) * 0.4
            total += (allocatable < amount) * 2.0 + (allocatable == 0) * 4.0
        return total

    def preface(
        self, pod: Pod, rejections: Sequence[Rejection], fixes: Sequence[Fix], cluster: Cluster
    ) -> str:
        large = [
            cluster.nodes.allocatable(name) >= n for name, n in self.demands(pod, cluster) if name != PODS
        ]
        too_small = fixes[-1].kind == "add resources" and large and not np.logical_and.reduce(large).any()
        return "no node is large enough: " if too_small else ""

    def _ignores(self, resource: str) -> bool:
        return is_extended(resource) and (
            resource in self.args.ignored_resources
            or resource.partition("/")[0] in self.args.ignored_resource_groups
        )

    def _score(self, requests: Resources, cluster: Cluster, rows: Rows | int) -> Numbers:
        strategy, scores, weights = self.args.scoring_strategy, [], 0
        for resource in strategy.resources or DEFAULT_RESOURCES:
            if not is_scored(resource.name, requests):
                continue
            capacity, counts = capacity_of(resource.name, cluster.nodes, rows)
            wanted = pick(cluster.pods.scored(resource.name), rows) + requests.get(resource.name, 0)
            used = smaller(wanted, capacity)
            share = capacity - used if strategy.type == "LeastAllocated" else used
            score = floored(share * MAX_SCORE / capacity)
            if self._curve is not None:
                score = self._curve[whole(score)]
                counts = counts * (score > 0)
            counts = times(counts, resource.weight or 1)
            scores.append(times(score, counts))
            weights = weights + counts
        if not scores:
            return whole(pick(cluster.nodes.allocatable(PODS), rows) * 0)
        mean = reduce(add, scores) / divisor(weights)
        return whole(mean if self._curve is None else mean + 0.5)
