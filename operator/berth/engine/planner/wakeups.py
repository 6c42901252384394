"""Whether a change is worth a new plan for a job that waits.

Most changes are dismissed by the same arithmetic that prunes the search: even with all gone that the job may
remove, too few of its members would fit. That may be too hopeful, and never the opposite.
"""

from collections.abc import Hashable
from functools import partial
from typing import NamedTuple

import numpy as np

from berth.engine.mechanisms import Core
from berth.engine.pending.waiting import Waiting
from berth.engine.placement import room
from berth.engine.placement.room import Levels, Member, Sizes
from berth.engine.planner.ranking import levels_of, within_reach
from berth.engine.planner.rights import Rights
from berth.engine.planner.ways.reclaim import Reclaim
from berth.engine.planner.ways.way import WayToMakeRoom
from berth.engine.sharing.limits import ask_over_limit, could_free_enough
from berth.engine.sharing.shares import ask_of
from berth.model.pods.pod import Pod
from berth.model.pods.rank import may_displace
from berth.plugins import Change, Event, Ints
from berth.state.reservations import Purpose, Tier

SHARING_WAKES_ON = (
    Change.POD_PLACED
    | Change.POD_REMOVED
    | Change.POD_TERMINATING
    | Change.POD_SHRUNK
    | Change.NODE_ALLOCATABLE
)
_CHECKS_IN_A_COUNT = 12
"""Counting the members that fit takes as long as so many other checks, of which a step has only so many."""


class Needs(NamedTuple):
    """What arithmetic knows of a job."""

    strongest: Member
    sizes: Sizes
    quorum: int
    levels: Levels = ()
    is_lone: bool = True


class Prospects:
    def __init__(self, core: Core) -> None:
        self._core, self._cluster, self._groups = core, core.cluster, core.queue.groups
        self._known: dict[Hashable, bool] = {}
        self._known_at = -1
        self._groups.bears_on_sharing = self._bears_on_sharing
        self._groups.helps_through_sharing = self._helps_a_pod

    def could_start(self, needs: Needs) -> bool:
        """The changes of one moment are all judged by the cluster as it now is, and alike jobs only once."""
        cluster, pod = self._cluster, needs.strongest.pod
        if self._known_at != self._core.ledger.version:
            self._known, self._known_at = {}, self._core.ledger.version
        ask, own = ask_of(pod, cluster), cluster.reservations.tier_of(pod.uid)
        if (over := ask_over_limit(ask, pod, cluster, now=True)) and not could_free_enough(
            over, ask, cluster
        ):
            return False
        tiers = tuple(t for t in cluster.reservations.barring(pod) if t != own and not _is_of_gang(t, pod))
        key = needs[1:], needs.strongest.profile, pod.spec, ask.queue.name, ask.amounts, tiers, over is None
        if key not in self._known:
            self._groups.checks += _CHECKS_IN_A_COUNT
            self._known[key] = not self._core.cover.catch_up_quickly() or self._is_within_reach(
                needs, tiers, over is not None
            )
        return self._known[key]

    def may_matter(self, event: Event, needs: Needs) -> bool:
        """False for a placement that can have opened no way to the job."""
        if event.change is not Change.POD_PLACED or self._cluster.reservations.tiers():
            return True
        pod, [other], quotas = needs.strongest.pod, event.pods, self._cluster.quotas
        theirs = quotas.queue_of(other)
        return may_displace(pod, other) or (
            theirs is not quotas.queue_of(pod) and bool(quotas.borrowed(theirs.name))
        )

    def _bears_on_sharing(self, event: Event) -> bool:
        return self._cluster.quotas.active and bool(event.change & SHARING_WAKES_ON)

    def _helps_a_pod(self, event: Event, waiting: Waiting) -> bool:
        """For a lone pod, whose plugins wake it when room comes free for all."""
        if waiting.profile is None:
            return False
        member = Member(waiting.pod, waiting.profile)
        needs = Needs(member, room.sizes_of([member], self._cluster), 1)
        return self.may_matter(event, needs) and self.could_start(needs)

    def _is_within_reach(self, needs: Needs, tiers: tuple[Tier, ...], is_over_limit: bool) -> bool:
        cluster, (pod, profile, _) = self._cluster, needs.strongest
        is_nominated = bool(cluster.reservations.node_of(pod.uid, Purpose.NOMINATION))
        rights = Rights(needs.strongest, needs.is_lone, self._core, is_nominated)
        ways = rights.ways(reclaim := rights.reclaim())
        if is_over_limit and not ways:
            return False
        if levels := levels_of(ways):
            # A job that removes pods may pass the jobs that keep room in other Queues.
            own_line = rights.entitlement.ask.queue.name
            tiers = tuple(t for t in tiers if t.purpose is not Purpose.WAITING or t.queue == own_line)
        reach = partial(within_reach, tiers=tiers, levels=levels, cluster=cluster)
        if room.most_that_fit(needs.sizes, reach, needs.levels, cluster).max() < needs.quorum:
            return False
        if reclaim is not None and needs.quorum > 1 and not self._is_enough_lent(needs, rights, ways, tiers):
            return False
        if not needs.is_lone:
            return True
        suitable = room.suitable(pod, profile, cluster)

        def reach_where_it_suits(resource: str) -> Ints:
            return reach(resource) * suitable

        return bool(room.most_that_fit(needs.sizes, reach_where_it_suits, (), cluster).max())

    def _is_enough_lent(
        self, needs: Needs, rights: Rights, ways: list[WayToMakeRoom], tiers: tuple[Tier, ...]
    ) -> bool:
        """Each node may have enough borrowers, while their Queues can lose only so much in all."""
        cluster, entitlement = self._cluster, rights.entitlement
        others = levels_of([way for way in ways if not isinstance(way, Reclaim)])
        for name in cluster.quotas.tree.lent:
            if not (amount := min(dict(size).get(name, 0) for size, _ in needs.sizes)):
                continue
            had = within_reach(name, tiers, others, cluster).clip(min=0)
            if (missing := needs.quorum - int((had // amount).sum())) <= 0:
                continue
            # A node's next member needs only what is lacking there. Any after it needs the whole amount.
            cheapest = np.sort(amount - had % amount)[:missing].tolist()
            wanted = sum(cheapest) + (missing - len(cheapest)) * amount
            if wanted > sum(entitlement.most_lost(lender, name) for lender in entitlement.lenders):
                return False
        return True


def _is_of_gang(tier: Tier, pod: Pod) -> bool:
    return tier.terms.gang is not None and tier.terms.gang == pod.gang
