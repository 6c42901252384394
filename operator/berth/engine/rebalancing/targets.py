"""The order in which nodes are offered to a pod that is moved."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from berth.engine.hooks.scoring import Ranking
from berth.engine.placement.room import free
from berth.engine.policies.profile import Profile
from berth.model.nodes.node import Node
from berth.model.pods.pod import Pod
from berth.model.policies.rebalance import Goal
from berth.model.values.quantity import CPU, MEMORY, is_extended
from berth.plugins import Cluster, Ints, Mask
from berth.state.store import Store

Floats = np.typing.NDArray[np.float64]
_SIZES = 32
"""Nodes of one type differ a little in their memory."""
_ABOUT_LOAD = frozenset(
    {"NodeResourcesFit", "NodeResourcesBalancedAllocation", "ImageLocality", "Fragmentation", "NodeLoad"}
)


def best_first(pod: Pod, profile: Profile, open_nodes: Mask, goal: Goal, cluster: Store) -> Iterator[Node]:
    """By the pod's scores. A goal that packs heeds only its preferences, and then leaves the least unused."""
    tightly, names = goal in ("MakeRoom", "Consolidate"), {CPU, MEMORY, *pod.requests}
    if tightly:
        passed_over = _ABOUT_LOAD if pod.spec.spread else _ABOUT_LOAD | {"PodTopologySpread"}
        profile = replace(
            profile, scorers=[pair for pair in profile.scorers if pair[0].name not in passed_over]
        )
    total = np.zeros(len(cluster.nodes))
    for score in Ranking(pod, profile, cluster, open_nodes).scores.values():
        total += score
    if tightly:
        total -= share(partial(free, cluster), names, cluster) / (2 * _SIZES)
    if goal == "Consolidate":
        # The smallest nodes are emptied first, and the pod would have to move again.
        total += size_class(cluster) / 2
    total[~open_nodes] = -np.inf
    while total[row := int(total.argmax())] > -np.inf:
        total[row] = -np.inf
        yield cluster.nodes[row]


def share(amounts: Callable[[str], Ints], resources: Collection[str], cluster: Cluster) -> Floats:
    """For each node, the mean of its amounts as shares of the largest node's allocatable."""
    nodes = cluster.nodes
    parts = (amounts(name) / (nodes.allocatable(name).max(initial=0) or 1) for name in sorted(resources))
    return sum(parts, np.zeros(len(nodes))) / len(resources)


def size_class(cluster: Cluster) -> Floats:
    return np.round(share(cluster.nodes.allocatable, in_demand(cluster), cluster) * _SIZES) / _SIZES


def in_demand(cluster: Cluster) -> list[str]:
    """The resources by which nodes are compared."""
    nodes = cluster.nodes
    offered = nodes.by_layout(in_demand, lambda: {name for node in nodes for name in node.allocatable})
    return [
        CPU,
        MEMORY,
        *(name for name in offered if is_extended(name) and cluster.pods.requested(name).any()),
    ]
