from functools import partial

import numpy as np

from berth.model.api.server import version_of
from berth.model.values.frozen import EMPTY
from berth.model.values.quantity import Resources
from berth.plugins import MAX_SCORE, Args, Cluster, Ints, Mask, Plugin, Pod, Rows
from berth.plugins.resources.arithmetic import Numbers, capacity_of, pick, smaller, times, whole
from berth.plugins.resources.node_resources_fit import DEFAULT_RESOURCES, WeightedResource, is_scored


class BalancedArgs(Args, frozen=True):
    """The arguments of NodeResourcesBalancedAllocation."""

    resources: tuple[WeightedResource, ...] = DEFAULT_RESOURCES


class NodeResourcesBalancedAllocation(Plugin):
    """Prefers nodes whose resources would be evenly used, so that none runs out while others sit idle.

    From Kubernetes 1.36 it scores how much the pod would improve that, so no change gives 75.
    """

    args: BalancedArgs = BalancedArgs()

    def score(self, pod: Pod, cluster: Cluster, feasible: Mask) -> Ints | None:
        requests = pod.requests
        names = [r.name for r in self.args.resources or DEFAULT_RESOURCES if is_scored(r.name, requests)]
        if not any(requests.get(name) for name in names):
            return None
        rule = _improvement if version_of(cluster.objects.get) >= (1, 36) else _balance
        return cluster.nodes.by_load(
            (self, rule, requests), partial(rule, names, requests, cluster), singly=len(names) == 2
        )


def _improvement(names: list[str], requests: Resources, cluster: Cluster, rows: Rows | int) -> Numbers:
    gain = _balance(names, requests, cluster, rows) - _balance(names, EMPTY, cluster, rows)
    return MAX_SCORE // 2 + (MAX_SCORE // 2 + gain) // 2


def _balance(names: list[str], requests: Resources, cluster: Cluster, rows: Rows | int) -> Numbers:
    fractions, present = [], []
    for name in names:
        capacity, counts = capacity_of(name, cluster.nodes, rows)
        used = smaller(pick(cluster.pods.requested(name), rows) + requests.get(name, 0), capacity)
        fractions.append(times(used / capacity, counts))
        present.append(counts)
    if len(names) == 2:
        deviation = abs(fractions[0] - fractions[1]) * (present[0] * present[1] * 0.5)
    else:
        # The order of these operations is kube-scheduler's, so that the rounding is too.
        table = np.array(fractions)
        has = np.array([np.broadcast_to(each, table.shape[1:]) > 0 for each in present])
        count = np.maximum(has.sum(axis=0), 1)
        squares = np.square(table - table.sum(axis=0) / count) * has
        gap = table.max(axis=0) - np.where(has, table, 1).min(axis=0)
        deviation = np.where(count == 2, gap / 2, np.sqrt(squares.sum(axis=0) / count))
    return whole((1 - deviation) * MAX_SCORE)
