from collections.abc import Iterator

import numpy as np

from berth.model.taint import NO_EXECUTE, NO_SCHEDULE, PREFER_NO_SCHEDULE, untolerated
from berth.plugins import MAX_SCORE, Change, Cluster, Event, Ints, Mask, Plugin, Pod, Rejection, scaled

HARD = (NO_SCHEDULE, NO_EXECUTE)


class TaintToleration(Plugin):
    """Keeps pods off nodes whose taints they do not tolerate, and prefers nodes with few soft ones."""

    weight = 3
    wakes_on = Change.NODE_ADDED | Change.NODE_TAINTS

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        tainted = cluster.nodes.untolerated(pod.spec.tolerations, HARD) > 0
        yield Rejection(tainted, "node(s) had untolerated taint(s)")

    def score(self, pod: Pod, cluster: Cluster, feasible: Mask) -> Ints | int:
        soft = cluster.nodes.untolerated(pod.spec.tolerations, (PREFER_NO_SCHEDULE,))
        return MAX_SCORE - scaled(soft, feasible) if np.count_nonzero(soft) else MAX_SCORE

    def helped_by(self, event: Event, pod: Pod, cluster: Cluster) -> bool:
        return event.node is not None and not untolerated(event.node.taints, pod.spec.tolerations, HARD)
