from collections.abc import Hashable, Iterator, Sequence
from typing import Literal

import numpy as np

from berth.model.nodes.taint import (
    CORDON,
    NO_EXECUTE,
    NO_SCHEDULE,
    PREFER_NO_SCHEDULE,
    Toleration,
    untolerated,
)
from berth.model.pods.spec import Spec
from berth.plugins import MAX_SCORE, Change, Cluster, Event, Ints, Mask, Node, Pod, Rejection, scaled
from berth.plugins.api import Fix
from berth.plugins.fixable import Distance, Fixable, listed, respecified

HARD = (NO_SCHEDULE, NO_EXECUTE)
_CONDITIONS = "node.kubernetes.io/"
"""Kubernetes' own taints, for nodes that are unwell."""
_Counts = Ints | Literal[False]
"""A count of taints for each node, or False if no node has any."""


class TaintToleration(Fixable):
    """Keeps pods off nodes whose taints they do not tolerate, and prefers nodes with few soft ones."""

    weight = 3
    effort = 2.4
    node_local = True
    wakes_on = Change.NODE_ADDED | Change.NODE_TAINTS

    def signature(self, pod: Pod, cluster: Cluster) -> Hashable:
        return pod.spec.tolerations

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        if (hard := _untolerated(pod, HARD, cluster)) is not False:
            yield Rejection(hard > 0, "node(s) had untolerated taint(s)")

    def score(self, pod: Pod, cluster: Cluster, feasible: Mask) -> Ints | int:
        soft = _untolerated(pod, (PREFER_NO_SCHEDULE,), cluster)
        return MAX_SCORE if soft is False else MAX_SCORE - scaled(soft, feasible)

    def helped_by(self, event: Event, pod: Pod, cluster: Cluster) -> bool:
        return event.node is not None and not untolerated(event.node.taints, pod.spec.tolerations, HARD)

    def remedy(self, pod: Pod, node: Node, rejection: Rejection, cluster: Cluster) -> Fix:
        keys = sorted({taint.key for taint in untolerated(node.taints, pod.spec.tolerations, HARD)})
        # Kubernetes adds this taint to a cordoned node, and takes it off with the cordon.
        keys = [key for key in keys if not (node.cordoned and key == CORDON.key)]
        if not keys:
            return Fix("uncordon", None, "")
        # Nobody should be told to run on a node that is down.
        sick = [key for key in keys if key.startswith(_CONDITIONS)]
        added = (Toleration(key, "Exists") for key in sick or keys)
        tolerant = respecified(pod, tolerations=(*pod.spec.tolerations, *added))
        if sick:
            state = " and ".join(key.removeprefix(_CONDITIONS) for key in sick)
            return Fix("repair", sick, f"repair {node.name}, which is tainted {state}", tolerant)
        noun = "taints" if len(keys) > 1 else "taint"
        return Fix("tolerate", keys, f"tolerate the {noun} {listed(keys)}", tolerant)

    def distance(self, pod: Pod, rejections: Sequence[Rejection], cluster: Cluster) -> Distance:
        nodes = cluster.nodes
        taints = np.maximum(nodes.untolerated(pod.spec.tolerations, HARD) - nodes.cordoned, 0.1)
        distance: Distance = self.effort * taints + 5 * nodes.by_layout("unwell", lambda: _unwell(cluster))
        return distance

    def obstacle(self, cluster: Cluster) -> Ints:
        return cluster.nodes.taints.codes


def _unwell(cluster: Cluster) -> Mask:
    sets = cluster.nodes.taints
    return sets.among(
        ts for ts in sets.values if any(t.key.startswith(_CONDITIONS) and t != CORDON for t in ts or ())
    )


def _untolerated(pod: Pod, effects: tuple[str, ...], cluster: Cluster) -> _Counts:
    def count() -> _Counts:
        counts = cluster.nodes.untolerated(pod.spec.tolerations, effects)
        return counts if np.count_nonzero(counts) else False

    found: _Counts = cluster.nodes.by_layout((TaintToleration, pod.spec.tolerations, effects), count)
    return found


def is_allowed_on(spec: Spec, node: Node) -> bool:
    taints = node.taints
    if node.cordoned:
        taints = (*taints, CORDON)
    return spec.required_nodes.matches(node.name, node.labels) and not untolerated(
        taints, spec.tolerations, HARD
    )
