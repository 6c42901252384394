from collections.abc import Iterator
from typing import Literal

import numpy as np

from berth.model.taint import NO_EXECUTE, NO_SCHEDULE, PREFER_NO_SCHEDULE, untolerated
from berth.plugins import MAX_SCORE, Change, Cluster, Event, Ints, Mask, Plugin, Pod, Rejection, scaled

HARD = (NO_SCHEDULE, NO_EXECUTE)
_Counts = Ints | Literal[False]
"""False when there are none on any node."""


class TaintToleration(Plugin):
    """Keeps pods off nodes whose taints they do not tolerate, and prefers nodes with few soft ones."""

    weight = 3
    wakes_on = Change.NODE_ADDED | Change.NODE_TAINTS

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        if (hard := _untolerated(pod, HARD, cluster)) is not False:
            yield Rejection(hard > 0, "node(s) had untolerated taint(s)")

    def score(self, pod: Pod, cluster: Cluster, feasible: Mask) -> Ints | int:
        soft = _untolerated(pod, (PREFER_NO_SCHEDULE,), cluster)
        return MAX_SCORE if soft is False else MAX_SCORE - scaled(soft, feasible)

    def helped_by(self, event: Event, pod: Pod, cluster: Cluster) -> bool:
        return event.node is not None and not untolerated(event.node.taints, pod.spec.tolerations, HARD)


def _untolerated(pod: Pod, effects: tuple[str, ...], cluster: Cluster) -> _Counts:
    def count() -> _Counts:
        counts = cluster.nodes.untolerated(pod.spec.tolerations, effects)
        return counts if np.count_nonzero(counts) else False

    found: _Counts = cluster.nodes.by_layout((TaintToleration, pod.spec.tolerations, effects), count)
    return found
