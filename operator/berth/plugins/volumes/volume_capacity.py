"""VolumeBinding's score: how much storage a pod's unbound claims would leave on each node.

Claims that get existing volumes are scored by those. Only where none does are the others scored, by what
their driver reports. Each storage class scores the share that stays free, and the node gets the mean.
"""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from berth.model.storage.storage import Claim, CSIDriver, StorageCapacity, StorageClass
from berth.plugins import MAX_SCORE, Cluster, Ints
from berth.plugins.resources.arithmetic import divisor
from berth.plugins.volumes.volume_matching import Matching

_Bytes = NDArray[np.float64]
"""Negative on nodes where there is nothing to score."""


def capacity_score(claims: list[Claim], cluster: Cluster) -> Ints:
    matching = Matching(claims, cluster)
    existing = [matching.existing(claim).astype(np.float64) for claim in claims]
    reported = [_reported(claim, cluster) for claim in claims]
    return np.where(
        np.max(existing, axis=0) >= 0,
        _mean_share_left(claims, existing, shared=False),
        _mean_share_left(claims, reported, shared=True),
    )


def _mean_share_left(claims: list[Claim], capacities: list[_Bytes], shared: bool) -> Ints:
    """For each node, the share of capacity that would stay free, averaged over the storage classes.

    If the capacity is `shared`, all of a class's claims draw on the same space, so it is not summed.
    """
    by_class: dict[str, list[tuple[int, _Bytes]]] = defaultdict(list)
    for claim, capacity in zip(claims, capacities, strict=True):
        by_class[claim.class_name].append((claim.size, capacity))
    total, classes = np.zeros((2, len(capacities[0])))
    for pairs in by_class.values():
        table = np.array([capacity for _, capacity in pairs])
        asked = np.array([float(size) for size, _ in pairs]) @ (table >= 0)
        has = table.clip(min=0).max(axis=0) if shared else table.clip(min=0).sum(axis=0)
        used = np.where(has > 0, np.floor(np.minimum(asked, has) * MAX_SCORE / divisor(has)), MAX_SCORE)
        total += MAX_SCORE - used
        classes += table.max(axis=0) >= 0
    mean: Ints = (total / classes.clip(min=1) + 0.5).astype(np.int64)
    return mean


def _reported(claim: Claim, cluster: Cluster) -> _Bytes:
    """The free space in each node's first report that has room for the claim."""
    nodes, objects = cluster.nodes, cluster.objects
    storage_class = objects.get(StorageClass, claim.class_name)
    driver = objects.get(CSIDriver, storage_class.provisioner) if storage_class else None
    if driver is None or not driver.reports_capacity:
        return np.full(len(nodes), -1.0)

    def compute() -> _Bytes:
        free = np.full(len(nodes), -1.0)
        for report in reversed(objects.find(StorageCapacity, claim.class_name)):
            if report.largest_volume is not None and report.largest_volume >= claim.size:
                free[nodes.rows_matching(report.nodes)] = report.free
        return free

    key = capacity_score, claim.class_name, claim.size, objects.version(StorageCapacity)
    free: _Bytes = nodes.by_layout(key, compute)
    return free
