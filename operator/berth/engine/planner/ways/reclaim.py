"""Taking back what other Queues have borrowed. Only borrowing jobs go, and only for one of three takers:

- a job that is within its guarantee in all that it lacks;
- a borrower, from a Queue that borrows over twice as much as its own, and would still borrow no less;
- a job that is outside the sharing, by its priority.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from math import inf
from typing import cast

import numpy as np

from berth.engine.core.transaction import Placement
from berth.engine.core.victims import Fate, Rank, Victim
from berth.engine.mechanisms import Core
from berth.engine.planner.ways.preempt import PREEMPTION, is_outranked
from berth.engine.planner.ways.way import Level, Site, WayToMakeRoom
from berth.engine.sharing.cover import Kind
from berth.engine.sharing.entitlement import Entitlement
from berth.engine.sharing.shares import Standing
from berth.model.pods.pod import Pod
from berth.model.values.quantity import PODS
from berth.plugins import Ints
from berth.state.accounts import add_to, sum_of

_LENDERS_TOLD_APART = 8


class Losses:
    """What the Queues lose to one job."""

    def __init__(self, earlier: "Losses | None" = None) -> None:
        self._earlier = earlier
        self._amounts: dict[str, dict[str, int]] = {}
        self._jobs: dict[Hashable, set[Hashable]] = {}

    def add(self, victim: Victim) -> None:
        self.add_amounts(victim.lender, self.news(victim))
        for kind, job in victim.borrowers:
            self._jobs.setdefault(kind, set()).add(job)

    def add_amounts(self, lender: str, amounts: Mapping[str, int]) -> None:
        add_to(self._amounts.setdefault(lender, {}), amounts)

    def news(self, victim: Victim) -> Mapping[str, int]:
        """What the victim adds. Pods that share a claim are one job, which is lost only once."""
        return {} if all(self.has(kind, job) for kind, job in victim.borrowers) else victim.loss

    def of(self, lender: str) -> dict[str, int]:
        return sum_of(self._amounts.get(lender, {}), self._earlier.of(lender) if self._earlier else {})

    def has(self, kind: Hashable, job: Hashable) -> bool:
        return job in self._jobs.get(kind, ()) or bool(self._earlier and self._earlier.has(kind, job))

    def count(self, kind: Hashable) -> int:
        return len(self._jobs.get(kind, ())) + (self._earlier.count(kind) if self._earlier else 0)


class Reclaim(WayToMakeRoom):
    def __init__(
        self, entitlement: Entitlement, core: Core, swaps: bool = True, heeds_age: bool = True
    ) -> None:
        """With `swaps`, a covered job may go in the place of a borrower of the same size and priority."""
        self._entitlement, self._swaps, self._heeds_age = entitlement, swaps, heeds_age
        self._core, self._cluster, self._cover = core, core.cluster, core.cover
        self._lost_already = Losses()
        self._losses = Losses(self._lost_already)
        self.has_swapped = False
        self.next_of_age = inf
        """When the first borrower that was too young will have had its `minRuntimeSeconds`."""

    @property
    def has_one_priority(self) -> bool:
        accounts = map(self._cluster.quotas.account, self._entitlement.lenders)
        return len({priority for account in accounts for priority in account.by_priority}) < 2

    def levels(self) -> Iterator[Level]:
        if self._entitlement.standing is Standing.OUTSIDE:
            # The levels of preemption include all that it may take.
            return
        lenders = self._entitlement.lenders
        groups = [[name] for name in lenders[:_LENDERS_TOLD_APART]] + [lenders[_LENDERS_TOLD_APART:]]
        for names in filter(None, groups):
            yield Level(self._rank, partial(self._most, names))

    def candidate(self, victim: Victim, site: Site) -> bool:
        quotas, member = self._cluster.quotas, site.member
        if not (site.node and member.pod.spec.may_preempt and member.profile.preempts):
            return False
        is_outside = self._entitlement.standing is Standing.OUTSIDE
        lender = quotas.queue_of(victim.pods[0])
        if lender.name not in self._lenders or (
            is_outside and not is_outranked(victim, member.pod, self._cluster)
        ):
            return False
        if not self._fill_in_borrowers(victim, site):
            return False
        if lender.min_runtime and not self._is_of_age(
            min(map(self._cover.running_since, victim.pods)), lender.name
        ):
            return False
        victim.lender = lender.name
        victim.fate = Fate.PREEMPTED if is_outside else Fate.RECLAIMED
        victim.rank = (PREEMPTION, victim.priority) if is_outside else self._rank
        return True

    def note(self, placement: Placement) -> None:
        for victim in (each for each in placement.victims if each.lender):
            self._losses.add(victim)

    def forget(self) -> None:
        self._losses = Losses(self._lost_already)

    def suppose_lost(self, pods: Iterable[Pod]) -> None:
        """Their Queues then have that much less to be evened out."""
        quotas = self._cluster.quotas
        for pod in pods:
            self._lost_already.add_amounts(quotas.queue_of(pod).name, quotas.charge(pod, pod.node_name).own)

    def order(self, candidates: Sequence[Victim]) -> None:
        """Each victim comes from the Queue that is then furthest over its share."""
        if len({victim.lender for victim in candidates}) > 1:
            losses = Losses(self._losses)
            for victim in (each for each in candidates if each.lender):
                losses.add(victim)
                victim.order = -self._entitlement.share_left(victim.lender, losses.of(victim.lender))

    def affordable(self, lineup: list[Victim], site: Site) -> list[Victim]:
        losses, kept = Losses(self._losses), []
        is_owed = self._entitlement.is_owed(site.lacking, site.node)
        for victim in lineup:
            if victim.lender:
                new = ((cast(Kind, kind), job) for kind, job in victim.borrowers if not losses.has(kind, job))
                if any(losses.count(kind) >= self._borrowing(kind, site) for kind, _ in new):
                    continue
                loss = sum_of(losses.of(victim.lender), losses.news(victim))
                if not (is_owed or self._entitlement.evens_out(victim.lender, loss, site.node)):
                    continue
                losses.add(victim)
            kept.append(victim)
        return kept

    def cost(self, victims: Sequence[Victim]) -> float:
        losses = Losses(self._losses)
        reclaimed = [victim for victim in victims if victim.lender and victim.is_costly]
        for victim in reclaimed:
            losses.add(victim)
        lenders = {victim.lender for victim in reclaimed}
        return -min((self._entitlement.share_left(name, losses.of(name)) for name in lenders), default=inf)

    @cached_property
    def _rank(self) -> Rank:
        """A job that is covered only in the place of its Queue's lesser jobs takes those first."""
        return PREEMPTION + (1 if self._entitlement.standing is Standing.DISPLACING else -1), 0

    @cached_property
    def _lenders(self) -> frozenset[str]:
        return frozenset(self._entitlement.lenders)

    def _borrowing(self, kind: Kind, site: Site) -> int:
        entitlement = self._entitlement
        if entitlement.standing is Standing.WITHIN and len(entitlement.owed) > 1:
            contested = self._cluster.quotas.tree.lent.intersection(site.lacking, kind.size)
            if contested and contested <= entitlement.owed:
                # The victim's replacement could not take the room back, so one borrowed resource is enough.
                return max(self._cover.borrowing(kind, [name]) for name in contested)
        return self._cover.borrowing(kind, self._entitlement.at_stake(site.lacking))

    def _most(self, lenders: list[str], resource: str) -> Ints:
        quotas = self._cluster.quotas
        if resource in quotas.tree.lent:
            held = (
                np.minimum(quotas.held_on_nodes(name, resource), self._entitlement.most_lost(name, resource))
                for name in lenders
            )
            return cast(Ints, sum(held))
        present = cast(Ints, sum(quotas.held_on_nodes(name, PODS) for name in lenders))
        return np.where(present > 0, self._cluster.pods.requested(resource), 0)

    def _fill_in_borrowers(self, victim: Victim, site: Site) -> bool:
        """False unless the victim holds something that is lent, and all of it can count as borrowed."""
        cover, first = self._cover, victim.pods[0]
        if victim.is_whole_gang:
            found = [cover.job_of(pod) for pod in victim.pods]
            jobs = list(dict.fromkeys(filter(None, found)))
            if not jobs or None in found or len({job.kind.queue for job in jobs}) > 1:
                return self._spans_queues(victim, site)
            kinds = {job.kind for job in jobs if job.kind.spare_to is not None}
            if any(self._borrowing(kind, site) < cover.count(kind) for kind in kinds):
                return False
            victim.borrowers = tuple((job.kind, job) for job in jobs if job.kind.spare_to is None)
            victim.loss = sum_of(*(job.kind.size for job in jobs))
        elif (own := cover.job_of(first)) is None:
            return False
        elif spare := cover.spare_like(first):
            jobs, victim.borrowers, victim.loss = [], ((spare, first.uid),), spare.size
        else:
            jobs, victim.borrowers, victim.loss = [own], ((own.kind, own),), own.kind.size
        if self._cluster.quotas.tree.lent.isdisjoint(victim.loss):
            return False
        if not all(self._borrowing(cast(Kind, kind), site) for kind, _ in victim.borrowers):
            return False
        covered = [job for job in jobs if not cover.is_among_the_borrowers(job)]
        victim.is_stand_in = bool(covered)
        self.has_swapped = self.has_swapped or victim.is_stand_in
        # No covered job goes in the place of a borrower that may not go yet.
        return not covered or (
            self._swaps
            and all(self._is_of_age(cover.last_start(job.kind), job.kind.queue) for job in covered)
        )

    def _is_of_age(self, since: float, lender: str) -> bool:
        least = self._cluster.quotas.tree.by_name[lender].min_runtime
        if least and self._heeds_age and since + least > self._core.timers.now:
            self.next_of_age = min(self.next_of_age, since + least)
            return False
        return True

    def _spans_queues(self, victim: Victim, site: Site) -> bool:
        """A gang with members in several Queues goes only if every part of it borrows, in a lender."""
        cover, quotas = self._cover, self._cluster.quotas
        if not all(quotas.serves(pod) and quotas.queue_of(pod).name in self._lenders for pod in victim.pods):
            return False
        jobs = list(dict.fromkeys(filter(None, map(cover.job_of, victim.pods))))
        own = [job for job in jobs if job.kind.queue == quotas.queue_of(victim.pods[0]).name]
        victim.borrowers = tuple((job.kind, job) for job in jobs)
        victim.loss = sum_of(*(job.kind.size for job in own))
        return bool(jobs) and self._entitlement.is_owed(site.lacking, site.node)
