"""Keeps a few replicas of each workload on on-demand nodes, and sends the rest to spot nodes."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta

from berth.plugins import (
    Args,
    Change,
    Cluster,
    Event,
    Ints,
    Mask,
    Plugin,
    Pod,
    PodMatcher,
    Rejection,
    Selector,
)


class FloorArgs(Args, frozen=True):
    replicas: Annotated[int, Meta(ge=0)] = 2
    """How many of each workload's pods must be on on-demand nodes."""
    workload_label: str = "app"
    """Pods of one namespace with the same value of this label are one workload."""
    capacity_label: str = "karpenter.sh/capacity-type"
    spot_value: str = "spot"


class OnDemandFloor(Plugin):
    """Below the floor, spot nodes are ruled out. Above it they are only preferred."""

    weight = 10
    wakes_on = Change.NODE_LABELS | Change.POD_PLACED | Change.POD_LABELS
    args: FloorArgs

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        if self._below_floor(pod, cluster):
            yield Rejection(self._spot(cluster), "node(s) were spot, and too few replicas are on demand")

    def score(self, pod: Pod, cluster: Cluster, feasible: Mask) -> Ints | None:
        return 100 * self._spot(cluster) if self.args.workload_label in pod.labels else None

    def helped_by(self, event: Event, pod: Pod, cluster: Cluster) -> bool:
        return event.node is not None or not self._below_floor(pod, cluster)

    def _spot(self, cluster: Cluster) -> Mask:
        return cluster.nodes.matching(Selector.of({self.args.capacity_label: self.args.spot_value}))

    def _below_floor(self, pod: Pod, cluster: Cluster) -> bool:
        label = self.args.workload_label
        if label not in pod.labels:
            return False
        # During a rollout each revision keeps its own floor, since the old one is about to go.
        identity = {key: pod.labels[key] for key in (label, "pod-template-hash") if key in pod.labels}
        siblings = PodMatcher(Selector.of(identity), frozenset({pod.namespace}))
        counts = cluster.pods.matching(siblings, terminating=False)
        return bool(counts[~self._spot(cluster)].sum() < self.args.replicas)
