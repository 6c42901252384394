from collections.abc import Hashable, Iterator
from itertools import islice
from math import log
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from berth.model import wire
from berth.model.nodes.node import HOSTNAME, ZONE
from berth.model.nodes.taint import NO_EXECUTE, NO_SCHEDULE
from berth.model.pods.constraints import Spread, parse_spread
from berth.model.pods.limits import MOST_CONDITIONS
from berth.model.pods.spec import Spec
from berth.model.pods.spread_rules import SpreadRule, with_label_keys
from berth.model.values.selector import EVERYTHING
from berth.model.workloads.groupings import ReplicaSet, ReplicationController, Selecting, Service, StatefulSet
from berth.plugins import (
    MAX_SCORE,
    Args,
    Change,
    Cluster,
    Event,
    Ints,
    Mask,
    Node,
    Pod,
    PodMatcher,
    Rejection,
    Selector,
)
from berth.plugins.api import Fix
from berth.plugins.fixable import Fixable, respecified
from berth.plugins.preparation import Preparing
from berth.plugins.resources.arithmetic import Numbers, span, whole

SKEWED = "node(s) didn't match pod topology spread constraints"
UNLABELLED = f"{SKEWED} (missing required label)"

_SYSTEM_DEFAULTS = (Spread(HOSTNAME, 3, False, EVERYTHING), Spread(ZONE, 5, False, EVERYTHING))
_CONTROLLERS: dict[tuple[str, str], type[Selecting]] = {
    ("apps/v1", "ReplicaSet"): ReplicaSet,
    ("apps/v1", "StatefulSet"): StatefulSet,
    ("v1", "ReplicationController"): ReplicationController,
}


class SpreadArgs(Args, frozen=True):
    """The arguments of PodTopologySpread."""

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


class PodTopologySpread(Fixable, Preparing):
    """Spreads the pods that a selector matches evenly over zones, nodes or any other label."""

    weight = 2
    effort = 2.2
    wakes_on = (
        Change.NODE_REMOVED | Change.NODE_LABELS | Change.NODE_TAINTS | Change.WORKLOADS | Change.PODS
    ) & ~Change.POD_SHRUNK
    args: SpreadArgs = SpreadArgs()

    def __init__(self, args: SpreadArgs | None = None) -> None:
        super().__init__(args)
        self._system = self.args.defaulting_type == "System"
        listed = tuple(map(parse_spread, self.args.default_constraints))
        self._defaults = _SYSTEM_DEFAULTS if self._system else listed

    def signature(self, pod: Pod, cluster: Cluster) -> Hashable:
        if not pod.spec.spread:
            # Which Services select a pod can change for one of two pods alone.
            return (pod.spec, pod.labels, pod.owner) if any(c.required for c in self._defaults) else None
        rules = tuple(
            (c, c.selector.matches(pod.labels)) for c in self.constraints(pod, cluster, required=True)
        )
        return (rules, pod.spec.required_nodes, pod.spec.tolerations) if rules else None

    def prepare(self, pod: Pod, cluster: Cluster) -> Iterator[None]:
        for constraint in pod.spec.spread:
            yield from cluster.nodes.prepare_labels([constraint.topology_key])
            if (selector := with_label_keys(constraint, pod.labels).selector).requirements:
                matcher = PodMatcher(selector, frozenset((pod.namespace,)))
                yield from cluster.pods.prepare_matching(matcher, terminating=False)

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        constraints = self.constraints(pod, cluster, required=True)
        if not constraints:
            return
        keys = tuple(constraint.topology_key for constraint in constraints)
        # A node reports the first constraint that it fails.
        unlabelled, skewed = np.zeros((2, len(cluster.nodes)), np.bool_)
        for constraint in constraints:
            domains = cluster.nodes.label(constraint.topology_key)
            totals, fewest, scope = _census(pod.spec, pod.namespace, constraint, keys, cluster)
            most = fewest + constraint.max_skew - constraint.selector.matches(pod.labels)
            if scope.unlabelled is not None:
                unlabelled |= scope.unlabelled & ~skewed
            skewed |= (totals > most)[domains.codes] & ~unlabelled
        yield Rejection(unlabelled, UNLABELLED)
        yield Rejection(skewed, SKEWED, preemption_helps=True)

    def score(self, pod: Pod, cluster: Cluster, feasible: Mask) -> Ints | int | None:
        constraints = self.constraints(pod, cluster, required=False)
        if not constraints:
            return None
        # The built-in defaults must work on nodes that have no zone.
        lenient = self._system and not pod.spec.spread
        keys = () if lenient else tuple(constraint.topology_key for constraint in constraints)
        scored = feasible & _labelled(keys, cluster) if keys else feasible
        if not (count := np.count_nonzero(scored)):
            return 0
        crowding: Numbers = 0.0
        for constraint in constraints:
            domains, scope = (
                cluster.nodes.label(constraint.topology_key),
                _scope(pod.spec, constraint, keys, cluster),
            )
            counts, offset = _matching(pod.namespace, constraint, cluster), constraint.max_skew - 1
            if constraint.topology_key == HOSTNAME:
                own = counts * log(count + 2) + offset
            else:
                size = np.count_nonzero(np.bincount(domains.codes[scored]))
                own = (domains.totals(scope.counted(counts)) * log(size + 2) + offset)[domains.codes]
            crowding += own if scope.unlabelled is None else own * ~scope.unlabelled
        raw = whole(crowding + 0.5)
        lowest, highest = map(int, span(raw, scored))
        scores: Ints = MAX_SCORE * (highest + lowest - raw) // highest if highest else MAX_SCORE + raw
        return scores if count == len(scored) else scores * scored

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

    def remedy(self, pod: Pod, node: Node, rejection: Rejection, cluster: Cluster) -> Fix | None:
        spread, row = pod.spec.spread, cluster.nodes.row(node.name)

        def fails(constraint: Spread) -> bool:
            return any(
                each.nodes[row] for each in self.filter(respecified(pod, spread=(constraint,)), cluster)
            )

        if not (hard := [constraint for constraint in spread if constraint.required]):
            return None
        culprit = next(filter(fails, hard), hard[0])
        looser = (msgspec.structs.replace(culprit, max_skew=culprit.max_skew + more) for more in (1, 2, 3))
        eased = next((c for c in looser if not fails(c)), msgspec.structs.replace(culprit, required=False))
        how = f"maxSkew: {eased.max_skew}" if eased.required else "whenUnsatisfiable: ScheduleAnyway"
        return Fix(
            "ease spread",
            (spread.index(culprit), eased),
            f"give its spread over `{eased.topology_key}` {how}",
            respecified(pod, spread=tuple(eased if each is culprit else each for each in spread)),
        )

    def constraints(self, pod: Pod, cluster: Cluster, required: bool) -> list[Spread]:
        """The pod's own or else the defaults, each with the selector that applies to this pod."""
        chosen = [c for c in pod.spec.spread or self._defaults if c.required == required]
        if pod.spec.spread or not chosen:
            return [with_label_keys(constraint, pod.labels) for constraint in chosen]
        selector = _workload_selector(pod, cluster)
        return [msgspec.structs.replace(c, selector=selector) for c in chosen if selector.requirements]


def excess(rule: SpreadRule, cluster: Cluster) -> Ints:
    """How many running pods each domain has beyond the allowed skew, indexed by the domain's code."""
    totals, fewest, _ = _census(rule, rule.namespace, rule.constraint, rule.keys, cluster)
    return (totals - fewest - rule.constraint.max_skew).clip(min=0)


def _census(
    spec: Spec | SpreadRule, namespace: str, constraint: Spread, keys: tuple[str, ...], cluster: Cluster
) -> tuple[Ints, int, "_Scope"]:
    """The matching pods in each domain, and the number from which the skew is counted."""
    scope = _scope(spec, constraint, keys, cluster)
    counts = scope.counted(_matching(namespace, constraint, cluster))
    totals = cluster.nodes.label(constraint.topology_key).totals(counts)
    return totals, totals[scope.domains].min() if len(scope.domains) >= constraint.min_domains else 0, scope


def _workload_selector(pod: Pod, cluster: Cluster) -> Selector:
    groupings: list[Selecting] = list(cluster.objects.selecting(Service, pod.namespace, pod.labels))
    if pod.owner and (kind := _CONTROLLERS.get((pod.owner.api_version, pod.owner.kind))):
        controller = cluster.objects.get(kind, pod.owner.name, pod.namespace)
        groupings += [controller] if controller else []
    # Nothing limits these selectors, and the first conditions are enough to tell a workload's pods.
    conditions = (each for grouping in groupings for each in grouping.selector.requirements[:MOST_CONDITIONS])
    return Selector(tuple(islice(dict.fromkeys(conditions), MOST_CONDITIONS)))


def _matching(namespace: str, constraint: Spread, cluster: Cluster) -> Ints:
    if not constraint.selector.requirements:
        # Here, unlike elsewhere, an empty selector counts no pods.
        return np.zeros(len(cluster.nodes), np.int64)
    return cluster.pods.matching(PodMatcher(constraint.selector, frozenset((namespace,))), terminating=False)


def _labelled(keys: tuple[str, ...], cluster: Cluster) -> Mask:
    return cluster.nodes.matching(Selector.having(keys))


class _Scope(NamedTuple):
    """The nodes that a constraint concerns. None saves a pass over them in the usual case."""

    eligible: Mask | None
    """Those whose pods count, unless all do."""
    unlabelled: Mask | None
    """Those without the topology key, if any."""
    domains: Ints
    """The codes of the eligible nodes' domains."""

    def counted(self, counts: Ints) -> Ints:
        return counts if self.eligible is None else counts * self.eligible


def _scope(spec: Spec | SpreadRule, constraint: Spread, keys: tuple[str, ...], cluster: Cluster) -> _Scope:
    nodes = cluster.nodes
    affinity = spec.required_nodes if constraint.honours_affinity else EVERYTHING
    tolerations = spec.tolerations if constraint.honours_taints else None

    def compute() -> _Scope:
        mask, domains = (
            _labelled(keys, cluster) & nodes.matching(affinity),
            nodes.label(constraint.topology_key),
        )
        if tolerations is not None:
            mask &= nodes.untolerated(tolerations, (NO_SCHEDULE, NO_EXECUTE)) == 0
        unlabelled = domains.codes == 0
        return _Scope(
            None if mask.all() else mask,
            unlabelled if unlabelled.any() else None,
            domains.totals(mask).nonzero()[0],
        )

    scope: _Scope = nodes.by_layout((constraint.topology_key, keys, affinity, tolerations), compute)
    return scope
