"""Says where a pod's volume is, in front of a remedy for one of the nodes that reach it."""

from collections.abc import Sequence

import numpy as np

from berth.model.nodes.node import HOSTNAME, ZONE
from berth.plugins import Cluster, Mask, Rejection
from berth.plugins.api import Fix

OUT_OF_REACH = "node(s) didn't match PersistentVolume's node affinity"
WRONG_ZONE = "node(s) had no available volume zone"


def whereabouts(rejections: Sequence[Rejection], fixes: Sequence[Fix], cluster: Cluster) -> str:
    away = [rejection.nodes for rejection in rejections if rejection.reason in (OUT_OF_REACH, WRONG_ZONE)]
    if not away:
        return ""
    within: Mask = ~np.logical_or.reduce(away)
    nodes = cluster.nodes
    first = nodes[int(within.argmax())]
    zone = first.labels.get(ZONE)
    if zone is not None and np.array_equal(nodes.label(ZONE).among([zone]), within):
        cordoned = any(fix.kind == "uncordon" for fix in fixes) and nodes.cordoned[within].all()
        return f"its volume is in zone {zone}{', where every node is cordoned' if cordoned else ''}: "
    if np.count_nonzero(within) == 1:
        return f"its volume is on {first.labels.get(HOSTNAME, first.name)}: "
    return "of the nodes that reach its volume, "
