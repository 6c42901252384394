"""Whom a pod would displace on one node.

All pods of lower priority are taken off. If the pod then fits, they are put back one by one, the most
important first, and those that no longer leave it room are the victims. Pods whose removal would break a
disruption budget get the first chance to stay. A gang that may only be disrupted whole goes with any one of
its members, so they are put back together, before lone pods of their priority, and all count in the cost.
Beside another scheduler's nominee, pods that have been preempted already come last, as it may have broken a
tie the other way.
"""

from collections.abc import Callable, Iterable

from berth.engine.core.search import Steps
from berth.engine.core.transaction import Transaction
from berth.engine.decisions import Plan
from berth.engine.hooks.filtering import fits_on
from berth.engine.mechanisms import Core
from berth.engine.policies.profile import Profile
from berth.model.gangs.gang import Gang
from berth.model.pods.pod import Pod
from berth.model.values.quantity import PODS
from berth.plugins import Plugin
from berth.plugins.defaults import FOR_CLAIMS
from berth.state.gangs import placed_members
from berth.state.store import Store


class Lineup:
    """The pods on a node that could be displaced."""

    def __init__(
        self, node: str, pods: Iterable[Pod], core: Core, goes_whole: Callable[[Pod], bool] = lambda _: False
    ) -> None:
        """`goes_whole` says whether a gang's member takes the others with it."""
        self.node, self._now, self._core = node, core.timers.now, core
        self.pods = sorted(pods, key=self._importance)
        self._protected = core.removals.budgets.protected(self.pods)
        has_rival = not all(map(core.cluster.quotas.serves, core.cluster.reservations.kept_on(node)))
        self._making_way = {p.uid for p in self.pods if core.removals.is_making_way(p)} if has_rival else ()
        self._gangs = {
            p.uid: gang for p in self.pods if (gang := p.gang) and not p.terminating and goes_whole(p)
        }

    def plan(self, can_stay: Callable[[list[Pod]], bool]) -> Plan | None:
        """`can_stay` is given one pod at a time, or those of a gang that goes whole."""
        return self.plan_for([pod for unit in self.units() if not can_stay(unit) for pod in unit])

    def units(self) -> Iterable[list[Pod]]:
        """The pods that stay or go together, with the best claim to stay first."""
        units: dict[Gang | str, list[Pod]] = {}
        is_plain = not (self._protected or self._gangs or self._making_way)
        for pod in self.pods if is_plain else sorted(self.pods, key=self._claim_to_stay):
            units.setdefault(self._gangs.get(pod.uid, pod.uid), []).append(pod)
        return units.values()

    def plan_for(self, victims: list[Pod]) -> Plan | None:
        if not victims:
            return None
        gangs = dict.fromkeys(self._gangs[victim.uid] for victim in victims if victim.uid in self._gangs)
        peers = [peer for gang in gangs for peer in placed_members(gang, self._core.cluster)]
        victims = sorted({pod.uid: pod for pod in victims + peers}.values(), key=self._importance)
        protected = self._core.removals.budgets.protected(victims) if peers else self._protected
        violations = sum(victim.uid in protected for victim in victims)
        top, started = self._importance(victims[0])
        # The offset makes every victim cost something, even one of negative priority.
        weight = sum(victim.priority + 2**31 for victim in victims)
        return Plan(self.node, tuple(victims), violations, (violations, -top, weight, len(victims), -started))

    def _claim_to_stay(self, pod: Pod) -> tuple[bool, bool, int, int]:
        gang = self._gangs.get(pod.uid)
        size = sum(self._core.cluster.pods.holders(gang).values()) if gang else 1
        return pod.uid in self._making_way, pod.uid not in self._protected, -pod.spec.priority, -size

    def _importance(self, pod: Pod) -> tuple[int, float]:
        return -pod.spec.priority, self._now if pod.started is None else pod.started


def by_filters(pod: Pod, lineup: Lineup, profile: Profile, cluster: Store) -> Steps[Plan | None]:
    """Asks the filters after each change, and can pause there."""
    filters = [profile.fit, *profile.pod_filters]
    # A pod that claims nothing cannot be in the way of volumes or devices, whose filters are the slowest.
    lean = [plugin for plugin in filters if type(plugin) not in FOR_CLAIMS]

    def fits(asked: list[Plugin]) -> bool:
        row = cluster.nodes.row(lineup.node)
        return row is not None and fits_on(pod, asked, profile, cluster, row)

    with Transaction(cluster) as transaction:
        for other in lineup.pods:
            transaction.remove(other.uid)
        if not fits(filters):
            return None
        victims: list[Pod] = []
        for number, unit in enumerate(lineup.units()):
            if number:
                yield False
            checkpoint = transaction.checkpoint()
            for other in unit:
                transaction.put_back(other)
            if not fits(lean if all(other.claims_nothing for other in unit) else filters):
                transaction.rollback(checkpoint)
                victims += unit
        return lineup.plan_for(victims)


def by_arithmetic(lineup: Lineup, spare: dict[str, int], nominees: Iterable[Pod]) -> Plan | None:
    """The same answer, much sooner, when only resources matter.

    `spare` is what the node would have left with the pod on it and no one gone.
    """

    def shift(others: Iterable[Pod], sign: int) -> None:
        for other in others:
            held = other.load.held
            for resource in spare:
                spare[resource] += sign * (1 if resource == PODS else held.get(resource, 0))

    def can_stay(others: list[Pod]) -> bool:
        shift(others, -1)
        if min(spare.values()) >= 0:
            return True
        shift(others, +1)
        return False

    shift(nominees, -1)
    shift(lineup.pods, +1)
    return lineup.plan(can_stay) if min(spare.values()) >= 0 else None
