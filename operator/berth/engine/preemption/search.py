"""Where a pod that fits nowhere would displace the least.

Arrays first find, for every node, the lowest priority that would have to go for the resources to suffice.
Nodes are then tried in that order, so the search can stop as soon as no other node could do better, or
once it has as many candidates as kube-scheduler would at least compare.
"""

from collections.abc import Collection, Iterable, Iterator
from random import Random

import numpy as np
from msgspec.structs import replace

from berth.engine.core.search import Steps, pausing_if_slow
from berth.engine.core.transaction import Transaction
from berth.engine.decisions import Plan, VictimAdvice
from berth.engine.hooks.filtering import Verdict, assess
from berth.engine.mechanisms import Core
from berth.engine.policies.profile import Profile
from berth.engine.preemption.victims import Lineup, by_arithmetic, by_filters
from berth.engine.queues.reach import room_within_reach
from berth.engine.queues.reclaim import Claimant
from berth.model.gangs.gang import Gang
from berth.model.gangs.upstream_gangs import group_of
from berth.model.pods.pod import Pod
from berth.model.pods.rank import may_displace
from berth.model.values.quantity import PODS
from berth.plugins import Ints, Mask
from berth.state.gangs import goes_with_its_gang, placed_members

_ENOUGH_CANDIDATES = 100


def may_preempt(pod: Pod, profile: Profile, core: Core) -> bool:
    quotas = core.cluster.quotas
    if not (core.settings.preempts and profile.preempts and pod.spec.may_preempt):
        return False
    return bool(
        core.cluster.pods.outranked_by(pod) or (quotas.active and quotas.may_reclaim(quotas.ask_of(pod)))
    )


class VictimSearch:
    def __init__(
        self,
        pod: Pod,
        profile: Profile,
        core: Core,
        spares_its_gang: bool = False,
        claimant: Claimant | None = None,
    ) -> None:
        self._claimant = claimant or Claimant([pod], core)
        self.pod, self._profile, self._core, self._cluster = pod, profile, core, core.cluster
        self._gang = pod.gang if spares_its_gang else None
        self._whole_gangs: dict[Gang, bool] = {}
        self._demands = dict(profile.fit.demands(pod, core.cluster))
        self._only_resources = not any(list(p.filter(pod, core.cluster)) for p in profile.pod_filters)

    def plans(
        self,
        verdict: Verdict,
        random: Random,
        widely: bool = False,
        enough: int = _ENOUGH_CANDIDATES,
        most: int | None = None,
    ) -> Steps[list[Plan]]:
        """The best first. `widely` goes on past the best plan, which an extender may refuse.

        It stops at `enough` plans if one of them breaks no budget, and at the `most` in any case.
        """
        plans: list[Plan] = []
        lowest, best, beaten = None, None, 0
        for priority, node in self._promising(verdict.curable(), random):
            settled = lowest is not None and (
                len(plans) + beaten >= enough or (priority > lowest and not widely)
            )
            if settled or len(plans) == most:
                break
            if best is not None and not widely and self._has_no_better_victim(node, best):
                beaten += 1
            elif plan := (yield from self._plan(node)):
                plans.append(plan)
                if not plan.violations:
                    best = plan if best is None or plan.cost < best.cost else best
                    lowest = best.victims[0].priority
            yield False
        # Nodes may have changed during the pauses, and the caller will judge the pod again. Inside a
        # transaction each pause changes nodes anew, so there the preparation might never end.
        if self._cluster.journal is None:
            yield from self._profile.preparation(self.pod, self._cluster)
        return sorted(plans, key=lambda plan: plan.cost)

    def amended(self, advice: VictimAdvice) -> list[Plan]:
        """The extenders' choices, the best first. They too may name only pods that could be victims."""
        plans = []
        for node, (uids, violations) in advice.by_node.items():
            victims = [other for other in self._cluster.pods.on(node) if other.uid in uids]
            plan = self._lineup(node, victims).plan_for(victims)
            if plan and len(next(self._candidates(victims))) == len(victims):
                plans.append(replace(plan, violations=violations, cost=(violations, *plan.cost[1:])))
        return sorted(plans, key=lambda plan: plan.cost)

    def first_that_holds(self, plans: Iterable[Plan], renewed: bool = True) -> Steps[Plan | None]:
        """With `renewed`, each node's victims are chosen again as the cluster now stands."""
        version = self._core.ledger.version
        self._whole_gangs.clear()
        self._claimant.forget()
        for earlier in plans:
            plan = (yield from self._plan(earlier.node)) if renewed else earlier
            if self._core.ledger.version != version:
                # The cluster changed during a pause. No victim must go if that has made room for the pod.
                version = self._core.ledger.version
                if assess(self.pod, self._profile, self._cluster).feasible.any():
                    return None
                self._whole_gangs.clear()
                self._claimant.forget()
                if plan and not self._may_all_go(plan):
                    continue
            if plan and self._holds(plan):
                return plan
        return None

    def _may_all_go(self, plan: Plan) -> bool:
        present, victims = self._cluster.pods.on(plan.node), {victim.uid for victim in plan.victims}
        needed = victims.intersection(other.uid for other in present)
        return any(needed <= {other.uid for other in each} for each in self._candidates(present))

    def _has_no_better_victim(self, node: str, best: Plan) -> bool:
        """Reclaim cannot order nodes by arrays. But one victim is beaten only by a lower or a younger one."""
        [victim, *others], now = best.victims, self._core.timers.now
        if others or victim.started is None or not self._cluster.quotas.active:
            return False
        bar = victim.priority, -victim.started
        return all((p.spec.priority, -(p.started or now)) >= bar for p in self._cluster.pods.on(node))

    def _holds(self, plan: Plan) -> bool:
        """Nobody is removed on the word of a shortcut: every plugin must accept the node without them."""
        profile, row = self._profile, self._cluster.nodes.row(plan.node)
        with Transaction(self._cluster) as transaction:
            for victim in plan.victims:
                transaction.remove(victim.uid)
            return row is not None and bool(
                assess(self.pod, profile, self._cluster, [plan.node]).feasible[row]
            )

    def _candidates(self, pods: Collection[Pod]) -> Iterator[list[Pod]]:
        """Sets of one node's pods that may all go together, the best first."""
        governed = {other.uid: other for other in pods if self._claimant.governs(self.pod, other)}
        by_priority = [other for other in pods if other.uid not in governed and self._may_go(other)]
        if not governed:
            return iter([by_priority])
        choices = self._claimant.choices(self.pod, governed.values(), self._plentiful(pods))
        return (by_priority + reclaimed for reclaimed in choices)

    def _plentiful(self, pods: Collection[Pod]) -> list[str]:
        """The resources that the node of these pods has enough of, if it is short of a rationed one."""
        nodes, used = self._cluster.nodes, self._cluster.pods.requested
        if not pods or (row := nodes.row(next(iter(pods)).node_name)) is None:
            return []
        enough = [r for r, n in self._demands.items() if nodes.allocatable(r)[row] - used(r)[row] >= n]
        rationed = self._cluster.quotas.demand(self.pod)
        return enough if any(r in rationed and r not in enough for r in self._demands) else []

    def _lineup(self, node: str, pods: Iterable[Pod]) -> Lineup:
        return Lineup(node, pods, self._core, self._goes_whole)

    def _goes_whole(self, other: Pod) -> bool:
        return goes_with_its_gang(other, self._cluster) or self._claimant.governs(self.pod, other)

    def _may_go(self, other: Pod) -> bool:
        if (gang := other.spec.gang) is None:
            return self._may_take(other)
        group = group_of(gang, self._cluster.objects.get)
        if group is not None and group.priority is not None and not may_displace(self.pod, group.priority):
            return False
        if not goes_with_its_gang(other, self._cluster):
            return self._may_take(other)
        if gang not in self._whole_gangs:
            members = placed_members(gang, self._cluster)
            self._whole_gangs[gang] = group is not None and all(map(self._may_take, members))
        return self._whole_gangs[gang]

    def _may_take(self, other: Pod) -> bool:
        if not may_displace(self.pod, other) or (self._gang is not None and other.gang == self._gang):
            return False
        return self._core.removals.exemption(other) is None

    def _promising(self, untried: Mask, random: Random) -> Iterator[tuple[int, str]]:
        """Nodes, each with the lowest priority that its top victim could have."""
        nodes, pods = self._cluster.nodes, self._cluster.pods
        spare = {
            name: nodes.allocatable(name) - pods.requested(name) - n for name, n in self._demands.items()
        }
        levels: list[tuple[int, Ints]] = []
        for priority in pods.outranked_by(self.pod):
            enough = untried & (pods.requested_at(priority, PODS) > 0)
            for resource in spare:
                spare[resource] += pods.requested_at(priority, resource)
                enough &= spare[resource] >= 0
            untried &= ~enough
            levels.append((priority, enough.nonzero()[0]))
        if self._cluster.quotas.may_reclaim(ask := self._claimant.ask):
            # Across Queues priority decides nothing, so every node where reclaim could do is as promising.
            possible = untried.copy()
            for resource, amount in self._demands.items():
                possible &= room_within_reach(self.pod, ask, self._cluster, resource) >= amount
            levels = [(-(2**31), np.concatenate([possible.nonzero()[0], *(rows for _, rows in levels)]))]
        # A copy, since rows move while the search is paused.
        hosts = nodes.at(slice(None))
        for priority, rows in levels:
            for row in np.roll(rows, random.randrange(len(rows) or 1)):
                yield priority, hosts[row].name

    def _plan(self, node: str) -> Steps[Plan | None]:
        pod, cluster = self.pod, self._cluster
        if (row := cluster.nodes.row(node)) is None:
            return None
        candidates = self._candidates(list(cluster.pods.on(node)))
        lineups = (self._lineup(node, each) for each in candidates if each)
        holders = cluster.reservations.ahead_of(pod, node)
        if self._only_resources and not any(holder.spec.pod_terms for holder in holders):
            has, used = cluster.nodes[row].allocatable, cluster.pods.requested
            spare = {name: has.get(name, 0) - int(used(name)[row]) - n for name, n in self._demands.items()}
            return next(filter(None, (by_arithmetic(each, spare.copy(), holders) for each in lineups)), None)
        for lineup in lineups:
            steps = by_filters(pod, lineup, self._profile, cluster)
            if plan := (yield from pausing_if_slow(steps, self._core.stopwatch)):
                return plan
        return None
