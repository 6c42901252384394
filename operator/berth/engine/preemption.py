"""Where a pod that fits nowhere would displace the least.

Arrays first find, for every node, the lowest priority that would have to go for the resources to suffice.
Nodes are then tried in that order, so the search can stop as soon as no other node could do better, or
once it has as many candidates as kube-scheduler would at least compare.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from random import Random

import numpy as np

from berth.engine.decisions import VictimAdvice
from berth.engine.filtering import Verdict, fits_on
from berth.engine.profile import Profile
from berth.engine.victims import Lineup, Plan, by_arithmetic, by_trial
from berth.model.pod import Pod
from berth.model.quantity import PODS
from berth.plugins import Cluster, Ints, Mask
from berth.plugins.node_resources_fit import NodeResourcesFit

_ENOUGH_CANDIDATES = 100
_EFFORT = 5000
"""About 20 ms. Weighing one pod by arithmetic is one unit."""
_TRIAL_EFFORT = 25


@dataclass(slots=True)
class Progress:
    """A search that takes several steps, so that watches and probes get their turn in between."""

    tried: list[str] = field(default_factory=list)
    plans: list[Plan] = field(default_factory=list)


def outranks_someone(pod: Pod, cluster: Cluster) -> bool:
    priorities = cluster.pods.priorities()
    return bool(priorities) and priorities[0] < pod.priority


class Search:
    def __init__(
        self,
        pod: Pod,
        profile: Profile,
        cluster: Cluster,
        now: float,
        spares: Callable[[Pod], bool] = lambda _: False,
    ) -> None:
        self._spares = spares
        self._pod, self._profile, self._cluster, self._now = pod, profile, cluster, now
        fits = [plugin for plugin in profile.pod_filters if isinstance(plugin, NodeResourcesFit)]
        self._spare = {
            resource: cluster.nodes.allocatable(resource) - cluster.pods.requested(resource) - amount
            for fit in fits
            for resource, amount in fit.demands(pod)
        }
        others = (plugin for plugin in profile.pod_filters if plugin not in fits)
        self._only_resources = bool(fits) and not any(list(plugin.filter(pod, cluster)) for plugin in others)

    def advance(
        self,
        progress: Progress,
        verdict: Verdict,
        random: Random,
        widely: bool = False,
        enough: int = _ENOUGH_CANDIDATES,
    ) -> bool:
        """Tries nodes for a bounded time, and returns whether the search is over.

        `widely` goes on past the best plan, which an extender may refuse.
        """
        harmless = (plan.victims[0].priority for plan in progress.plans if not plan.violations)
        lowest = min(harmless, default=None)
        effort = 0
        for priority, row in self._promising(verdict.curable() & ~self._named(progress.tried), random):
            if lowest is not None and (len(progress.plans) >= enough or (priority > lowest and not widely)):
                break
            if effort > _EFFORT:
                return False
            node = self._cluster.nodes[row].name
            effort += (1 + len(self._cluster.pods.on(node))) * (1 if self._only_resources else _TRIAL_EFFORT)
            progress.tried.append(node)
            if plan := self._plan(row):
                progress.plans.append(plan)
                if not plan.violations and (lowest is None or plan.victims[0].priority < lowest):
                    lowest = plan.victims[0].priority
        progress.plans.sort(key=lambda plan: plan.cost)
        return True

    def renewed(self, plans: Iterable[Plan]) -> Iterator[Plan]:
        """The same nodes' plans as the cluster now stands."""
        for plan in plans:
            row = self._cluster.nodes.row(plan.node)
            if row is not None and (fresh := self._plan(row)):
                yield fresh

    def amended(self, advice: VictimAdvice) -> list[Plan]:
        """The extenders' choices, the best first. They too may name only pods of lower priority."""
        plans = []
        for node, (uids, violations) in advice.by_node.items():
            victims = [other for other in self._cluster.pods.on(node) if other.uid in uids]
            plan = Lineup(node, victims, self._cluster, self._now).plan_for(victims)
            if plan and plan.victims[0].priority < self._pod.priority and not any(map(self._spares, victims)):
                plans.append(Plan(node, plan.victims, violations, (violations, *plan.cost[1:])))
        return sorted(plans, key=lambda plan: plan.cost)

    def holds(self, plan: Plan) -> bool:
        """Nobody is removed on the word of a shortcut: every filter must accept the node without them."""
        row = self._cluster.nodes.row(plan.node)
        with self._cluster.trial():
            for victim in plan.victims:
                self._cluster.delete(victim.uid)
            return row is not None and fits_on(self._pod, self._profile.filters, self._cluster, row)

    def _named(self, names: list[str]) -> Mask:
        return self._cluster.nodes.named(*names) if names else np.zeros(len(self._cluster.nodes), np.bool_)

    def _promising(self, untried: Mask, random: Random) -> Iterator[tuple[int, int]]:
        """Rows, each with the lowest priority that its top victim could have."""
        pods = self._cluster.pods
        spare: dict[str, Ints] = dict(self._spare)
        for priority in pods.priorities():
            if priority >= self._pod.priority:
                return
            enough = untried & (pods.requested_at(priority, PODS) > 0)
            for resource in spare:
                spare[resource] = spare[resource] + pods.requested_at(priority, resource)
                enough &= spare[resource] >= 0
            untried &= ~enough
            rows = enough.nonzero()[0]
            for row in np.roll(rows, random.randrange(len(rows) or 1)):
                yield priority, int(row)

    def _plan(self, row: int) -> Plan | None:
        pod, cluster = self._pod, self._cluster
        node = cluster.nodes[row].name
        lower = [
            other
            for other in cluster.pods.on(node)
            if other.spec.priority < pod.spec.priority and not self._spares(other)
        ]
        lineup = Lineup(node, lower, cluster, self._now)
        nominees = cluster.nominations.ahead_of(pod, node)
        if self._only_resources and not any(nominee.spec.pod_terms for nominee in nominees):
            spare = {resource: int(column[row]) for resource, column in self._spare.items()}
            return by_arithmetic(lineup, spare, nominees)
        return by_trial(pod, lineup, row, self._profile.pod_filters, cluster)
