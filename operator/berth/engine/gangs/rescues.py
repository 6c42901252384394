"""Two ways to make room, inside a transaction, for a member that does not fit."""

from collections.abc import Sequence
from heapq import nlargest
from itertools import islice
from operator import itemgetter
from random import Random
from typing import Protocol

import numpy as np

from berth.engine.core.search import Steps
from berth.engine.core.transaction import Placement, Transaction
from berth.engine.decisions import Plan
from berth.engine.gangs import room
from berth.engine.gangs.room import Member
from berth.engine.hooks.filtering import Verdict, fits_on
from berth.engine.mechanisms import Core
from berth.engine.preemption.search import VictimSearch, may_preempt
from berth.engine.queues.reach import enough_is_lent, room_within_reach
from berth.engine.queues.reclaim import Claimant
from berth.model.policies.eviction import belongs_to_node
from berth.plugins import Cluster, Ints, Pod
from berth.state.quotas import Ask

_NODES_CLEARED = 16
_MOST_PLANS = 200
_RECLAIM_CANDIDATES = 25
"""Nodes differ far more in what reclaiming them costs, since a gang goes whole."""


class Preempting:
    def __init__(self, members: Sequence[Member], need: int, core: Core, random: Random) -> None:
        self._core, self._random = core, random
        # A gang gets one pod's share of candidates between its members.
        self._enough = max(_RECLAIM_CANDIDATES if core.cluster.quotas.active else 2, 100 // need)
        self._strongest = strongest(members).pod
        self.claimant = Claimant(quorum_of(members, need, core.cluster), core)

    def room(self, resource: str) -> Ints:
        return room_within_reach(self._strongest, self.claimant.ask, self._core.cluster, resource)

    def rescue(self, member: Member, verdict: Verdict, transaction: Transaction) -> Steps[Placement | None]:
        if not may_preempt(member.pod, member.profile, self._core):
            return None
        search = VictimSearch(
            member.pod, member.profile, self._core, spares_its_gang=True, claimant=self.claimant
        )
        plan = yield from search.first_that_holds(
            [Plan(member.promised, (), 0, ())] if member.promised else []
        )
        if plan is None:
            plans = yield from search.plans(verdict, self._random, enough=self._enough, most=_MOST_PLANS)
            plan = yield from search.first_that_holds(plans)
        if plan is None:
            return None
        for victim in plan.victims:
            transaction.remove(victim.uid)
        return Placement(member.pod, plan.node, plan.victims)


class Outwaiting:
    """Takes the node that is nearest to having room, as it will be when its present pods have ended."""

    def __init__(self, core: Core) -> None:
        self._cluster = core.cluster

    def room(self, resource: str) -> Ints:
        return self._cluster.nodes.allocatable(resource)

    def rescue(self, member: Member, verdict: Verdict, transaction: Transaction) -> Steps[Placement | None]:
        (pod, profile, earlier), cluster = member, self._cluster
        # Moving on to a node that is a little nearer would throw away what has come free so far.
        nearness = np.where(verdict.curable(), room.slack(pod, cluster) + cluster.nodes.named(earlier), -1)
        # Room that is kept there would turn the nominee away, to take new victims elsewhere.
        for name in cluster.reservations.claimed_for_queues():
            nearness[cluster.nodes.named(name)] = -1
        rows = np.argsort(-nearness, kind="stable")[: np.count_nonzero(nearness >= 0)]
        hosts, own = cluster.nodes.at(slice(None)), pod.gang
        leaving = (
            (name, [p.uid for p in cluster.pods.on(name) if p.gang != own and not belongs_to_node(p)])
            for name in (hosts[row].name for row in rows)
        )
        for name, passing in islice(filter(itemgetter(1), leaving), _NODES_CLEARED):
            checkpoint, row = transaction.checkpoint(), cluster.nodes.row(name)
            for uid in passing:
                transaction.remove(uid)
            if row is not None and fits_on(pod, profile.filters, profile, cluster, row):
                return Placement(pod, name)
            transaction.rollback(checkpoint)
            yield False
        return None


class Rescue(Protocol):
    def room(self, resource: str) -> Ints:
        """The most that it could make free on each node."""

    def rescue(
        self, member: Member, verdict: Verdict, transaction: Transaction
    ) -> Steps[Placement | None]: ...


def lenders_suffice(pod: Pod, ask: Ask, sizes: room.Sizes, need: int, cluster: Cluster) -> bool:
    """False if the Queues that borrow cannot spare enough for a quorum. `pod` is the strongest member."""
    least = ((name, min(dict(size).get(name, 0) for size, _ in sizes)) for name in ask.amounts)
    return all(enough_is_lent(pod, ask, cluster, name, amount, need) for name, amount in least if amount)


def strongest(members: Sequence[Member]) -> Member:
    """No other member may displace a pod that this one may not."""
    return max(members, key=lambda m: (m.pod.spec.may_preempt and m.profile.preempts, m.pod.priority))


def quorum_of(members: Sequence[Member], need: int, cluster: Cluster) -> list[Pod]:
    """The members that would cost the gang's Queue the most, were they the ones to be placed."""
    pods = [member.pod for member in members]
    return (
        pods
        if need >= len(pods)
        else nlargest(need, pods, key=lambda pod: sum(cluster.quotas.demand(pod).values()))
    )
