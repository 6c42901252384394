"""Who could go at one site, in which order, and what their going would cost."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from itertools import islice

from berth.engine.core.transaction import Placement
from berth.engine.core.victims import COSTS_NOTHING, Fate, Victim
from berth.engine.jobs import Job
from berth.engine.mechanisms import Core
from berth.engine.planner.ways.way import Site, WayToMakeRoom
from berth.model.gangs.gang import Gang
from berth.model.pods.pod import Pod
from berth.model.pods.stopping import is_slow_to_stop

Cost = tuple[float, ...]
"""Lower is better."""
_OTHER_ORDERS = 6
_EVERY_VICTIM = 2**31
"""Added to each priority, so that a victim of negative priority costs something too."""


class Lineups:
    """For one job, while the cluster does not really change."""

    def __init__(self, ways: Sequence[WayToMakeRoom], is_own: Callable[[Pod], bool], core: Core) -> None:
        self.ways, self._is_own, self._core, self._cluster = ways, is_own, core, core.cluster
        self.takes_whole_jobs = any(way.takes_whole_jobs for way in ways)
        self._gangs: dict[tuple[Gang, frozenset[str], bool], Victim | None] = {}
        """A gang is judged once, and not again on each of its nodes."""
        self._followed, self._taken_from = list[Placement](), Counter[Gang | None]()
        self._way_of: dict[Fate, WayToMakeRoom] = {}

    def follow(self, placements: Sequence[Placement]) -> None:
        """Is told what the job's other members have taken, before a site is searched for the next."""
        known = len(self._followed)
        if known > len(placements) or (known and placements[known - 1] is not self._followed[-1]):
            self._followed, self._taken_from = [], Counter()
            for way in self.ways:
                way.forget()
        for placement in placements[len(self._followed) :]:
            self._followed.append(placement)
            self._taken_from.update(victim.gang for victim in placement.victims)
            for way in self.ways:
                way.note(placement)

    def way_of(self, victim: Victim) -> WayToMakeRoom:
        return self._way_of[victim.fate]

    def candidates(self, pods: Iterable[Pod], site: Site, helps: Callable[[Pod], bool]) -> list[Victim]:
        """The first to go comes first. Pods for which `helps` is false come last."""
        found, by_gang = list[Victim](), dict[Job, list[Pod]]()
        others = [pod for pod in pods if not self._is_own(pod)]
        others.sort(key=lambda pod: (pod.spec.priority, -self._started(pod)))
        for pod in others:
            job = self._core.jobs.job_of(pod) if self.takes_whole_jobs and pod.gang else None
            if job is not None and (job.group or job.is_unknown) and not self._has_yet_to_join(pod, job):
                by_gang.setdefault(job, []).append(pod)
            elif victim := self._offered(self._lone(pod), site):
                found.append(victim)
        for job, members in by_gang.items():
            found += self._of_gang(job, sorted(members, key=helps, reverse=True), site)
        self._count_violations(found)

        def place(victim: Victim) -> tuple[float, ...]:
            return not any(map(helps, victim.in_the_way)), *order_to_go(victim)

        found.sort(key=place)
        for way in self.ways:
            way.order(found)
        found.sort(key=place)
        return with_gangs_after_their_spares(found)

    def other_orders(self, lineup: list[Victim], site: Site) -> Iterator[list[Victim]]:
        """One large victim may do in place of several small ones. So each size gets to go first once."""
        sizes: dict[object, list[Victim]] = {}
        leaving = [each for each in lineup if each.fate is Fate.LEAVING]
        for victim in (each for each in lineup if each.fate is not Fate.LEAVING):
            loads = tuple(pod.load for pod in victim.in_the_way)
            claims = self._cluster.devices.used_by(victim.pods[0].uid)
            shares = any(len(claim.consumers) > 1 for claim in claims)
            size = loads, shares, victim.is_whole_gang, victim.lender, victim.is_costly
            sizes.setdefault(size, []).append(victim)
        for first in islice(sizes.values(), _OTHER_ORDERS if len(sizes) > 1 else 0):
            gangs = {victim.gang for victim in first if victim.is_whole_gang}
            chosen = {*first, *leaving, *(each for each in lineup if each.gang in gangs)}
            yield sorted(lineup, key=lambda victim: victim not in chosen)
        if any(way.may_fail for way in self.ways):
            yield leaving + [each for each in reversed(lineup) if each.fate is not Fate.LEAVING]

    def affordable(self, lineup: list[Victim], site: Site) -> list[Victim]:
        for way in self.ways:
            lineup = way.affordable(lineup, site)
        return lineup

    def cost(self, victims: Sequence[Victim]) -> Cost:
        """With no Queues, this is kube-scheduler's order, after a first wish for victims that stop soon."""
        is_slow, costly = any(victim.is_slow for victim in victims), [v for v in victims if v.is_costly]
        if not costly:
            return is_slow, 0, *COSTS_NOTHING, sum(victim.fate is not Fate.LEAVING for victim in victims)
        top = min(costly, key=lambda victim: (-victim.priority, victim.started))
        quotas = self._cluster.quotas
        return (
            is_slow,
            sum(victim.violations for victim in costly),
            *max(victim.rank for victim in costly),
            sum(way.cost(costly) for way in self.ways),
            top.priority,
            sum(n / (quotas.capacity(name) or 1) for victim in costly for name, n in victim.loss.items()),
            any(victim.is_stand_in for victim in costly),
            sum((victim.priority + _EVERY_VICTIM) * len(victim.pods) for victim in costly),
            sum(len(victim.pods) for victim in costly),
            -top.started,
        )

    def _has_yet_to_join(self, pod: Pod, job: Job) -> bool:
        """A member whose Binding is held back can be called off alone, if its peers really run."""
        unsent = self._core.unsent.bindings
        return pod.uid in unsent and any(peer.uid not in unsent for peer in job.pods)

    def _started(self, pod: Pod) -> float:
        return self._core.timers.now if pod.started is None else pod.started

    def _lone(self, pod: Pod, gang: Gang | None = None) -> Victim:
        return Victim((pod,), (pod,), pod.spec.priority, self._started(pod), is_slow_to_stop(pod), gang)

    def _offered(self, victim: Victim, site: Site) -> Victim | None:
        """The victim as the first way that may take it would."""
        removals, is_leaving = self._core.removals, victim.pods[0] in self._cluster.leaving
        for way in self.ways:
            if way.takes_whole_jobs and (is_leaving or any(map(removals.exemption, victim.pods))):
                continue
            if (way.takes_whole_jobs or not victim.is_whole_gang) and way.candidate(victim, site):
                self._way_of.setdefault(victim.fate, way)
                if way.takes_whole_jobs and all(pod.uid in self._core.unsent.bindings for pod in victim.pods):
                    victim.rank, victim.is_slow = COSTS_NOTHING, False
                return victim
        return None

    def _of_gang(self, job: Job, members: list[Pod], site: Site) -> Iterator[Victim]:
        """Its spare members here one by one, and then the gang as a whole."""
        gang = members[0].gang
        if job.is_unknown or gang is None:
            return
        spare = job.spare - self._taken_from[gang]
        singly = [
            victim
            for pod in members[: max(0, spare)]
            if (victim := self._offered(self._lone(pod, gang), site))
        ]
        yield from singly
        if site.node and len(members) <= spare:
            # The quorum is not in the way, even if its spare members may not go yet.
            return
        taken = {victim.pods[0].uid for victim in singly}
        if (rest := tuple(pod for pod in members if pod.uid not in taken)) and (
            whole := self._whole(job, gang, site)
        ):
            victim = copy(whole)
            victim.in_the_way = rest
            yield victim

    def _whole(self, job: Job, gang: Gang, site: Site) -> Victim | None:
        key = gang, site.lacking, bool(site.node)
        if key not in self._gangs:
            pods = tuple(sorted(job.pods, key=lambda pod: (-pod.spec.priority, self._started(pod))))
            is_slow = any(map(is_slow_to_stop, pods))
            whole = Victim(pods, (), pods[0].spec.priority, self._started(pods[0]), is_slow, gang, True)
            whole.violations = len(self._core.removals.budgets.protected(pods))
            self._gangs[key] = self._offered(whole, site)
        return self._gangs[key]

    def _count_violations(self, victims: list[Victim]) -> None:
        """As in kube-scheduler, the most important pods are the ones that a budget is taken to allow."""
        removed = (Fate.PREEMPTED, Fate.RECLAIMED)
        lone = [
            each for each in victims if each.is_costly and each.fate in removed and not each.is_whole_gang
        ]
        lone.sort(key=lambda victim: (-victim.priority, victim.started))
        protected = self._core.removals.budgets.protected(victim.pods[0] for victim in lone)
        for victim in lone if protected else ():
            victim.violations = int(victim.pods[0].uid in protected)


def order_to_go(victim: Victim) -> tuple[float, ...]:
    return (
        victim.is_slow,
        victim.violations > 0,
        *victim.rank,
        victim.order,
        victim.priority,
        victim.is_stand_in,
        len(victim.pods),
        -victim.started,
    )


def with_gangs_after_their_spares(lineup: list[Victim]) -> list[Victim]:
    place: dict[Victim, tuple[int, bool]] = {}
    last: dict[Gang | None, int] = {victim.gang: index for index, victim in enumerate(lineup)}
    for index, victim in enumerate(lineup):
        place[victim] = (last[victim.gang], True) if victim.is_whole_gang else (index, False)
    return sorted(lineup, key=place.__getitem__)
