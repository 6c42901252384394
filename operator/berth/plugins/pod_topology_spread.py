from collections.abc import Iterator
from math import log
from typing import Literal

import msgspec
import numpy as np

from berth.model import wire
from berth.model.constraints import Spread, parse_spread
from berth.model.groupings import ReplicaSet, ReplicationController, Selecting, Service, StatefulSet
from berth.model.node import HOSTNAME, ZONE
from berth.model.selector import EVERYTHING
from berth.model.taint import NO_EXECUTE, NO_SCHEDULE
from berth.plugins import (
    MAX_SCORE,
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

SKEWED = "node(s) didn't match pod topology spread constraints"
UNLABELLED = f"{SKEWED} (missing required label)"

_SYSTEM_DEFAULTS = (Spread(HOSTNAME, 3, False, EVERYTHING), Spread(ZONE, 5, False, EVERYTHING))
_CONTROLLERS: dict[tuple[str, str], type[Selecting]] = {
    ("apps/v1", "ReplicaSet"): ReplicaSet,
    ("apps/v1", "StatefulSet"): StatefulSet,
    ("v1", "ReplicationController"): ReplicationController,
}


class SpreadArgs(Args, frozen=True):
    defaulting_type: Literal["System", "List"] = "System"
    default_constraints: tuple[wire.SpreadConstraint, ...] = ()
    """For pods that have none of their own. The selector comes from the pod's Services and controller."""

    def __post_init__(self) -> None:
        if self.default_constraints and self.defaulting_type != "List":
            raise ValueError("defaultConstraints needs defaultingType: List")
        for constraint in self.default_constraints:
            if constraint.label_selector is not None:
                raise ValueError("a default constraint takes no labelSelector")
            if constraint.when_unsatisfiable not in ("DoNotSchedule", "ScheduleAnyway"):
                raise ValueError("whenUnsatisfiable must be DoNotSchedule or ScheduleAnyway")
            if constraint.max_skew < 1 or not constraint.topology_key:
                raise ValueError("a default constraint needs a topologyKey and a maxSkew of 1 or more")


class PodTopologySpread(Plugin):
    """Spreads the pods that a selector matches evenly over zones, nodes or any other label."""

    weight = 2
    wakes_on = (
        Change.NODE_REMOVED | Change.NODE_LABELS | Change.NODE_TAINTS | Change.WORKLOADS | Change.PODS
    ) & ~Change.POD_SHRUNK
    args: SpreadArgs = SpreadArgs()

    def __init__(self, args: SpreadArgs | None = None) -> None:
        super().__init__(args)
        self._system = self.args.defaulting_type == "System"
        listed = tuple(map(parse_spread, self.args.default_constraints))
        self._defaults = _SYSTEM_DEFAULTS if self._system else listed

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        constraints = self.constraints(pod, cluster, required=True)
        if not constraints:
            return
        keys = tuple(constraint.topology_key for constraint in constraints)
        # A node reports the first constraint that it fails.
        unlabelled, skewed = np.zeros((2, len(cluster.nodes)), np.bool_)
        for constraint in constraints:
            domains = cluster.nodes.label(constraint.topology_key)
            eligible, present = _eligible(pod, constraint, keys, cluster)
            totals = domains.totals(_matching(pod, constraint, cluster) * eligible)
            fewest = totals.take(present).min() if len(present) >= constraint.min_domains else 0
            most = fewest + constraint.max_skew - constraint.selector.matches(pod.labels)
            unlabelled |= (domains.codes == 0) & ~skewed
            skewed |= (totals > most).take(domains.codes) & ~unlabelled
        yield Rejection(unlabelled, UNLABELLED)
        yield Rejection(skewed, SKEWED, preemption_helps=True)

    def score(self, pod: Pod, cluster: Cluster, feasible: Mask) -> Ints | int | None:
        constraints = self.constraints(pod, cluster, required=False)
        if not constraints:
            return None
        # The built-in defaults must work on nodes that have no zone.
        lenient = self._system and not pod.spec.spread
        keys = () if lenient else tuple(constraint.topology_key for constraint in constraints)
        scored = feasible & _labelled(keys, cluster)
        if not np.count_nonzero(scored):
            return 0
        crowding = np.zeros(len(feasible))
        for constraint in constraints:
            domains = cluster.nodes.label(constraint.topology_key)
            counts = _matching(pod, constraint, cluster)
            if constraint.topology_key == HOSTNAME:
                size = np.count_nonzero(scored)
            else:
                size = np.count_nonzero(np.bincount(domains.codes[scored]))
                counts = domains.shared(counts * _eligible(pod, constraint, keys, cluster)[0])
            crowding += (counts * log(size + 2) + (constraint.max_skew - 1)) * (domains.codes > 0)
        raw = (crowding + 0.5).astype(np.int64)
        lowest, highest = int(raw[scored].min()), int(raw[scored].max())
        scores: Ints = (
            MAX_SCORE * (highest + lowest - raw) // highest if highest else np.int64(MAX_SCORE) + raw
        )
        return scores * scored

    def helped_by(self, event: Event, pod: Pod, cluster: Cluster) -> bool:
        constraints = self.constraints(pod, cluster, required=True)
        if event.pods:
            neighbours = [other for other in event.pods if other.namespace == pod.namespace]
            return any(c.selector.matches(other.labels) for other in neighbours for c in constraints)
        if event.change is Change.WORKLOADS:
            return not pod.spec.spread
        if event.change is Change.NODE_TAINTS:
            return any(constraint.honours_taints for constraint in constraints)
        return True

    def constraints(self, pod: Pod, cluster: Cluster, required: bool) -> list[Spread]:
        """The pod's own or else the defaults, each with the selector that applies to this pod."""
        chosen = [c for c in pod.spec.spread or self._defaults if c.required == required]
        if pod.spec.spread or not chosen:
            return [_with_label_keys(constraint, pod) for constraint in chosen]
        selector = _workload_selector(pod, cluster)
        return [msgspec.structs.replace(c, selector=selector) for c in chosen if selector.requirements]


def _with_label_keys(constraint: Spread, pod: Pod) -> Spread:
    own = {key: pod.labels[key] for key in constraint.match_label_keys if key in pod.labels}
    return (
        msgspec.structs.replace(constraint, selector=constraint.selector & Selector.of(own))
        if own
        else constraint
    )


def _workload_selector(pod: Pod, cluster: Cluster) -> Selector:
    selector = EVERYTHING
    for service in cluster.objects.selecting(Service, pod.namespace, pod.labels):
        selector &= service.selector
    if pod.owner and (kind := _CONTROLLERS.get((pod.owner.api_version, pod.owner.kind))):
        controller = cluster.objects.get(kind, pod.owner.name, pod.namespace)
        selector &= controller.selector if controller else EVERYTHING
    return selector


def _matching(pod: Pod, constraint: Spread, cluster: Cluster) -> Ints:
    if not constraint.selector.requirements:
        # Here, unlike elsewhere, an empty selector counts no pods.
        return np.zeros(len(cluster.nodes), np.int64)
    return cluster.pods.matching(
        PodMatcher(constraint.selector, frozenset((pod.namespace,))), terminating=False
    )


def _labelled(keys: tuple[str, ...], cluster: Cluster) -> Mask:
    return cluster.nodes.matching(Selector.having(keys))


def _eligible(pod: Pod, constraint: Spread, keys: tuple[str, ...], cluster: Cluster) -> tuple[Mask, Ints]:
    """The nodes whose pods count, and the codes of their domains."""
    nodes = cluster.nodes
    affinity = pod.spec.required_nodes if constraint.honours_affinity else EVERYTHING
    tolerations = pod.spec.tolerations if constraint.honours_taints else None

    def compute() -> tuple[Mask, Ints]:
        mask = _labelled(keys, cluster) & nodes.matching(affinity)
        if tolerations is not None:
            mask &= nodes.untolerated(tolerations, (NO_SCHEDULE, NO_EXECUTE)) == 0
        return mask, nodes.label(constraint.topology_key).totals(mask).nonzero()[0]

    eligible: tuple[Mask, Ints] = nodes.by_layout(
        (constraint.topology_key, keys, affinity, tolerations), compute
    )
    return eligible
