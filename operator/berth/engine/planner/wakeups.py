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
from berth.engine.planner.ways.way import Level, WayToMakeRoom
from berth.engine.sharing.entitlement import is_large_gap
from berth.engine.sharing.limits import ask_over_limit, could_free_enough
from berth.engine.sharing.shares import ask_of, share_with
from berth.model.pods.pod import Pod
from berth.model.pods.rank import may_displace
from berth.model.values.frozen import EMPTY
from berth.model.values.quantity import PODS
from berth.plugins import Change, Event, Ints, Mask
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
        self._free: dict[Sizes, Mask | None] = {}
        self._known_at, self._helps_anyone = -1, False
        self._groups.bears_on_sharing = self._bears_on_sharing
        self._groups.could_gain_by_sharing = self._could_gain
        self._groups.helps_through_sharing = self._helps_a_pod

    def could_start(self, needs: Needs) -> bool:
        """The changes of one moment are all judged by the cluster as it now is, and alike jobs only once."""
        cluster, pod = self._cluster, needs.strongest.pod
        self._forget_if_outdated()
        ask = ask_of(pod, cluster)
        if (over := ask_over_limit(ask, pod, cluster, now=True)) and not could_free_enough(
            over, ask, cluster
        ):
            return False
        if not self._core.cover.catch_up_quickly():
            return True
        is_nominated = bool(cluster.reservations.node_of(pod.uid, Purpose.NOMINATION))
        rights = Rights(needs.strongest, needs.is_lone, self._core, is_nominated)
        ways = rights.ways(rights.reclaim())
        if not ways and over is not None:
            return False
        levels = levels_of(ways)
        nodes = self._with_room(needs.sizes, levels) if levels else self._with_free_room(needs.sizes)
        if nodes is None:
            return False
        own = cluster.reservations.tier_of(pod.uid)
        barring = cluster.reservations.barring_on(pod, nodes)
        tiers = tuple(tier for tier in barring if tier != own and not _is_of_gang(tier, pod))
        key = needs[1:], needs.strongest.profile, pod.spec, ask.queue.name, ask.amounts, tiers, is_nominated
        if key not in self._known:
            self._groups.checks += _CHECKS_IN_A_COUNT
            self._known[key] = self._is_within_reach(needs, rights, ways, tiers)
        return self._known[key]

    def _forget_if_outdated(self) -> None:
        if self._known_at != self._core.ledger.version:
            self._known, self._free, self._known_at = {}, {}, self._core.ledger.version
            self._helps_anyone = not self._core.cover.catch_up_quickly() or self._is_kept_room_free()

    def _is_kept_room_free(self) -> bool:
        """Who may use it depends on the shares."""
        cluster, table = self._cluster, self._cluster.reservations
        if not table.nodes():
            return False
        is_free = table.kept_in_all(PODS) > 0
        for name in cluster.quotas.tree.lent:
            is_free &= (table.kept_in_all(name) == 0) | (room.free(cluster, name) > 0)
        return bool(is_free.any())

    def _could_gain(self, waiting: Waiting) -> bool:
        """False if the pod has no right to any pod's room, whatever it asks for."""
        cluster, pod = self._cluster, waiting.pod
        self._forget_if_outdated()
        if self._helps_anyone or cluster.pods.outranked_by(pod):
            return True
        queue, borrowers = cluster.quotas.queue_of(pod), self._core.cover.borrowers()
        if not (borrowers or cluster.leaving.by_uid):
            return False
        account = cluster.quotas.account(queue.name)
        if any(account.expected(name) < most for name, most in queue.guaranteed.items()):
            return True
        furthest = next(iter(borrowers.values()), None)
        return furthest is not None and (
            not cluster.quotas.tree.is_flat or is_large_gap(furthest.share, share_with(queue, EMPTY, cluster))
        )

    def _with_free_room(self, sizes: Sizes) -> Mask | None:
        if sizes not in self._free:
            self._free[sizes] = self._with_room(sizes, [])
        return self._free[sizes]

    def _with_room(self, sizes: Sizes, levels: list[Level]) -> Mask | None:
        """The nodes that could hold a member, were no room kept. None if there are none."""
        by_size = (
            np.logical_and.reduce([within_reach(name, (), levels, self._cluster) >= n for name, n in size])
            for size, _ in sizes
        )
        nodes: Mask = np.logical_or.reduce(list(by_size))
        return nodes if np.count_nonzero(nodes) else None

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
        if waiting.profile is None or not self._could_gain(waiting):
            return False
        member = Member(waiting.pod, waiting.profile)
        needs = Needs(member, room.sizes_of([member], self._cluster), 1)
        return self.may_matter(event, needs) and self.could_start(needs)

    def _is_within_reach(
        self, needs: Needs, rights: Rights, ways: list[WayToMakeRoom], tiers: tuple[Tier, ...]
    ) -> bool:
        cluster, (pod, profile, _) = self._cluster, needs.strongest
        if levels := levels_of(ways):
            # A job that removes pods may pass the jobs that keep room in other Queues.
            own_line = rights.entitlement.ask.queue.name
            tiers = tuple(t for t in tiers if t.purpose is not Purpose.WAITING or t.queue == own_line)
        reach = partial(within_reach, tiers=tiers, levels=levels, cluster=cluster)
        if room.most_that_fit(needs.sizes, reach, needs.levels, cluster).max() < needs.quorum:
            return False
        reclaims = any(isinstance(way, Reclaim) for way in ways)
        if reclaims and needs.quorum > 1 and not self._is_enough_lent(needs, rights, ways, tiers):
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
