"""Whom a pod would displace on one node.

All pods of lower priority are taken off. If the pod then fits, they are put back one by one, the most
important first, and those that no longer leave it room are the victims. Pods whose removal would break a
disruption budget get the first chance to stay.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from berth.engine.filtering import fits_on
from berth.model.gang import PodGroup
from berth.model.groupings import Budget
from berth.model.pod import Pod
from berth.model.quantity import PODS
from berth.plugins import Cluster, Plugin


@dataclass(frozen=True, slots=True)
class Plan:
    node: str
    victims: tuple[Pod, ...]
    """The most important first."""
    violations: int
    """How many of them a disruption budget would have protected."""
    cost: tuple[float, ...]
    """Lower is better."""


class Lineup:
    """The pods on a node that could be displaced, in the order in which they get their chance to stay."""

    def __init__(self, node: str, pods: Iterable[Pod], cluster: Cluster, now: float) -> None:
        self._node, self._now = node, now
        ranked = sorted(pods, key=self._importance)
        self._protected = _protected(ranked, cluster)
        self.pods = (
            sorted(ranked, key=lambda pod: pod.uid not in self._protected) if self._protected else ranked
        )

    def plan(self, can_stay: Callable[[Pod], bool]) -> Plan | None:
        return self.plan_for([pod for pod in self.pods if not can_stay(pod)])

    def plan_for(self, victims: list[Pod]) -> Plan | None:
        if not victims:
            return None
        victims = sorted(victims, key=self._importance)
        violations = sum(victim.uid in self._protected for victim in victims)
        top, started = self._importance(victims[0])
        # The offset makes every victim cost something, even one of negative priority.
        weight = sum(victim.priority + 2**31 for victim in victims)
        return Plan(
            self._node, tuple(victims), violations, (violations, -top, weight, len(victims), -started)
        )

    def _importance(self, pod: Pod) -> tuple[int, float]:
        return -pod.spec.priority, self._now if pod.started is None else pod.started


def by_trial(pod: Pod, lineup: Lineup, row: int, filters: Sequence[Plugin], cluster: Cluster) -> Plan | None:
    """Asks the filters after each change."""

    def can_stay(other: Pod) -> bool:
        cluster.put(other)
        if fits_on(pod, filters, cluster, row):
            return True
        cluster.delete(other.uid)
        return False

    with cluster.trial():
        for other in lineup.pods:
            cluster.delete(other.uid)
        return lineup.plan(can_stay) if fits_on(pod, filters, cluster, row) else None


def by_arithmetic(lineup: Lineup, spare: dict[str, int], nominees: Iterable[Pod]) -> Plan | None:
    """The same answer, much sooner, when only resources matter.

    `spare` is what the node would have left with the pod on it and no one gone.
    """

    def shift(other: Pod, sign: int) -> None:
        held = other.load.held
        for resource in spare:
            spare[resource] += sign * (1 if resource == PODS else held.get(resource, 0))

    def can_stay(other: Pod) -> bool:
        shift(other, -1)
        if min(spare.values()) >= 0:
            return True
        shift(other, +1)
        return False

    for nominee in nominees:
        shift(nominee, -1)
    for other in lineup.pods:
        shift(other, +1)
    return lineup.plan(can_stay) if min(spare.values()) >= 0 else None


def _protected(pods: Iterable[Pod], cluster: Cluster) -> set[str]:
    """The UIDs of those pods that, leaving in this order, would break a budget or a gang."""
    allowed: dict[str, int] = {}
    protected = set()
    for pod in pods:
        if (gang := pod.gang) and (group := cluster.objects.get(PodGroup, gang.name, gang.namespace)):
            # A running gang is like a budget: it can spare the members beyond its quorum.
            spare = sum(cluster.pods.holders(gang).values()) + group.succeeded - group.min_member
            allowed[group.uid] = allowed.get(group.uid, spare) - 1
            if spare >= 0 and allowed[group.uid] < 0 and not pod.terminating:
                protected.add(pod.uid)
        for budget in cluster.objects.selecting(Budget, pod.namespace, pod.labels) if pod.labels else ():
            if budget.selector.requirements and pod.name not in budget.disrupted_pods:
                allowed[budget.uid] = allowed.get(budget.uid, budget.disruptions_allowed) - 1
                if allowed[budget.uid] < 0:
                    protected.add(pod.uid)
    return protected
