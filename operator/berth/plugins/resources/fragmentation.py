from collections import Counter
from typing import Annotated

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from berth.model.nodes.taint import NO_EXECUTE, NO_SCHEDULE, Toleration
from berth.model.pods.constraints import ANY_NODE
from berth.model.values.frozen import FrozenMap
from berth.plugins import MAX_SCORE, Args, Cluster, Ints, Mask, Plugin, Pod
from berth.plugins.devices.stock import stock_of
from berth.state.placed import Shape

_ANY_TAINT = (Toleration(operator="Exists"),)


class FragmentationArgs(Args, frozen=True):
    """The arguments of Fragmentation."""

    resource: Annotated[str, Meta(pattern="^[^/]+/[^/]+$")] = "nvidia.com/gpu"
    """An extended resource, or `CLASS.deviceclass.resource.k8s.io/devices` for the devices of a class."""
    shapes: Annotated[int, Meta(ge=1, le=1024)] = 64
    """How many of the commonest pod shapes stand for the workload."""


class Fragmentation(Plugin):
    """Prefers the node where the least of a resource would become unusable for the pods that really run.

    A node's usable amount is what it has free, times the share of the workload that could go there. The rule
    is that of Weng et al., "Beware of Fragmentation" (USENIX ATC 2023), for whole devices.
    """

    args: FragmentationArgs = FragmentationArgs()

    def score(self, pod: Pod, cluster: Cluster, feasible: Mask) -> Ints | None:
        resource, rows = self.args.resource, feasible.nonzero()[0]
        stock, asks = stock_of(resource, pod, cluster), dict(pod.requests)
        workload = Counter(
            {shape: n for shape, n in cluster.pods.shapes.items() if shape.requests.get(resource)}
        )
        if stock is not None:
            # A claim does not say what else its pod asks for, so its size alone is its shape.
            asks[resource], sizes = stock.asked, stock.sizes.copy()
            if stock.asked:
                sizes[stock.asked] += 1
            workload = Counter(
                {Shape(FrozenMap({resource: size}), ANY_NODE, _ANY_TAINT): n for size, n in sizes.items()}
            )
        elif asks.get(resource):
            workload[Shape.of(pod)] += 1
        if not workload:
            return None
        shapes, counts = zip(*workload.most_common(self.args.shapes), strict=True)
        before = np.array([self._allowed(shape, cluster) for shape in shapes])[:, rows]
        after = before.copy()
        free: dict[str, Ints] = {}
        for name in {name for shape in shapes for name in shape.requests}:
            left = stock.free if stock else cluster.nodes.allocatable(name) - cluster.pods.requested(name)
            free[name] = left[rows].clip(min=0)
            needs = np.array([shape.requests.get(name, 0) for shape in shapes])[:, None]
            before &= needs <= free[name]
            after &= needs <= (free[name] - asks.get(name, 0)).clip(min=0)
        weights, left = np.array(counts, np.float32), free[resource] - asks.get(resource, 0)
        lost = free[resource] * (weights @ before).astype(np.float64) - left * (weights @ after).astype(
            np.float64
        )
        # Losses are whole numbers, so this only breaks ties: toward the node with the most in use.
        in_use = (stock.in_use if stock else cluster.pods.requested(resource))[rows]
        scores = np.zeros(len(feasible), np.int64)
        scores[rows] = _ranked(lost - in_use / (in_use.max() + 1))
        return scores

    @staticmethod
    def _allowed(shape: Shape, cluster: Cluster) -> Mask:
        def compute() -> Mask:
            tolerated = cluster.nodes.untolerated(shape.tolerations, (NO_SCHEDULE, NO_EXECUTE)) == 0
            allowed: Mask = cluster.nodes.matching(shape.nodes) & tolerated
            return allowed

        mask: Mask = cluster.nodes.by_layout((shape.nodes, shape.tolerations), compute)
        return mask


def _ranked(costs: NDArray[np.float64]) -> Ints:
    """Turns costs into scores. Only the least cost gets the full score, however close the next is."""
    lowest, highest = costs.min(), costs.max()
    scaled = (MAX_SCORE - 1) * (highest - costs) / ((highest - lowest) or 1)
    return np.where(costs == lowest, MAX_SCORE, scaled).astype(np.int64)
