"""Where a pod that fits nowhere would displace the least.

Arrays first find, for every node, the lowest priority that would have to go for the resources to suffice.
Nodes are then tried in that order, so the search can stop as soon as no other node could do better, or
once it has as many candidates as kube-scheduler would at least compare.
"""

from collections.abc import Iterator
from random import Random

import numpy as np

from berth.engine.filtering import Verdict, fits_on
from berth.engine.profile import Profile
from berth.engine.victims import Lineup, Plan, by_arithmetic, by_trial
from berth.model.pod import Pod
from berth.model.quantity import PODS
from berth.plugins import Cluster, Ints
from berth.plugins.node_resources_fit import NodeResourcesFit

_ENOUGH_CANDIDATES = 100


def outranks_someone(pod: Pod, cluster: Cluster) -> bool:
    priorities = cluster.pods.priorities()
    return bool(priorities) and priorities[0] < pod.priority


class Search:
    def __init__(self, pod: Pod, profile: Profile, cluster: Cluster, now: float) -> None:
        self._pod, self._profile, self._cluster, self._now = pod, profile, cluster, now
        fits = [plugin for plugin in profile.pod_filters if isinstance(plugin, NodeResourcesFit)]
        self._spare = {
            resource: cluster.nodes.allocatable(resource) - cluster.pods.requested(resource) - amount
            for fit in fits
            for resource, amount in fit.demands(pod)
        }
        others = (plugin for plugin in profile.pod_filters if plugin not in fits)
        self._only_resources = bool(fits) and not any(list(plugin.filter(pod, cluster)) for plugin in others)

    def candidates(self, verdict: Verdict, random: Random) -> list[Plan]:
        """Ways to make room, the best first."""
        plans: list[Plan] = []
        lowest_harmless = None
        for priority, row in self._promising(verdict, random):
            if lowest_harmless is not None and (
                priority > lowest_harmless or len(plans) >= _ENOUGH_CANDIDATES
            ):
                break
            if plan := self._plan(row):
                plans.append(plan)
                top = plan.victims[0].priority
                if not plan.violations and (lowest_harmless is None or top < lowest_harmless):
                    lowest_harmless = top
        return sorted(plans, key=lambda plan: plan.cost)

    def best(self, verdict: Verdict, random: Random) -> Plan | None:
        return next(filter(self.holds, self.candidates(verdict, random)), None)

    def holds(self, plan: Plan) -> bool:
        """Nobody is removed on the word of a shortcut: every filter must accept the node without them."""
        row = self._cluster.nodes.row(plan.node)
        with self._cluster.trial():
            for victim in plan.victims:
                self._cluster.delete(victim.uid)
            return row is not None and fits_on(self._pod, self._profile.filters, self._cluster, row)

    def _promising(self, verdict: Verdict, random: Random) -> Iterator[tuple[int, int]]:
        """Rows, each with the lowest priority that its top victim could have."""
        pods, untried = self._cluster.pods, verdict.curable()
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
        lower = [other for other in cluster.pods.on(node) if other.spec.priority < pod.spec.priority]
        lineup = Lineup(node, lower, cluster, self._now)
        nominees = cluster.nominations.ahead_of(pod, node)
        if self._only_resources and not any(nominee.spec.pod_terms for nominee in nominees):
            spare = {resource: int(column[row]) for resource, column in self._spare.items()}
            return by_arithmetic(lineup, spare, nominees)
        return by_trial(pod, lineup, row, self._profile.pod_filters, cluster)
