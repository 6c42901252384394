"""Finds the node that is cheapest to clear for one member of a job, by any of the ways that it is given."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from math import inf
from random import Random
from typing import NamedTuple

from berth.engine.core.search import Steps, pausing_if_slow
from berth.engine.core.transaction import Placement, Transaction
from berth.engine.core.victims import Rank, Victim, pods_of
from berth.engine.hooks.filtering import Verdict, assess, fits_on, rejections_on
from berth.engine.mechanisms import Core
from berth.engine.placement.room import Member
from berth.engine.planner.lineups import Cost, Lineups
from berth.engine.planner.ranking import levels_of, ranked_nodes, within_reach
from berth.engine.planner.sparing import ByArithmetic, InTransaction, who_must_go
from berth.engine.planner.ways.way import Site, WayToMakeRoom
from berth.model.pods.pod import Pod
from berth.model.policies.queue import resource_of
from berth.plugins import Ints
from berth.plugins.defaults import FOR_CLAIMS
from berth.plugins.devices.plugin import DynamicResources
from berth.plugins.devices.wants import class_resources
from berth.state.reservations import Purpose


class Option(NamedTuple):
    """One set of victims that would open one site."""

    cost: Cost
    site: Site
    victims: list[Victim]

    @property
    def is_clean(self) -> bool:
        """Whether its victims stop soon, and break no budget."""
        return not any(victim.is_slow or victim.violations for victim in self.victims)


@dataclass(frozen=True)
class Effort:
    """How long a search goes on."""

    enough: int = 100
    """It stops at so many options, if one is clean. kube-scheduler compares at least 100."""
    most: int | None = None
    """It stops after so many nodes in any case."""
    keeps_promises: bool = False
    """Whether any option will do on the node that a member was promised."""
    only_waits: bool = False
    """Whether no victim will be removed, so that one try at a layout is enough."""
    to_spare_a_gang: int = 0
    """It goes on to so many options while the best takes a whole gang."""


class RoomSearch:
    def __init__(
        self,
        ways: Sequence[WayToMakeRoom],
        members: Sequence[Member],
        effort: Effort,
        core: Core,
        random: Random | None,
        last_resorts: dict[str, Cost] | None = None,
    ) -> None:
        """With no `random`, equal nodes are tried in the same order each time."""
        self._last_resorts = last_resorts
        self.effort, self._core, self._cluster, self._random = effort, core, core.cluster, random
        own, gang = {member.pod.uid for member in members}, members[0].pod.gang
        self.lineups = Lineups(ways, lambda pod: pod.uid in own or _is_peer(pod, gang, core), core)
        self._strongest = max(members, key=lambda member: member.pod.priority).pod

    def reach(self, resource: str) -> Ints:
        """The most that it could make free on each node."""
        tiers = self._cluster.reservations.barring(self._strongest)
        return within_reach(resource, tiers, levels_of(self.lineups.ways), self._cluster)

    def clear(self, member: Member, verdict: Verdict, transaction: Transaction) -> Steps[Placement | None]:
        """Takes the victims off in the transaction. The caller then places the member."""
        self.lineups.follow(transaction.placements)
        finder = _Finder(member, self.lineups, self._core)
        row = self._cluster.nodes.row(member.promised)
        nodes = islice(self._ranked(member, verdict), self.effort.most)
        if self.effort.keeps_promises and row is not None and verdict.curable()[row]:
            options = yield from finder.on(member.promised)
            if placement := (yield from self._first_that_holds(options, transaction)):
                return placement
        options, compared, best = list[Option](), 0, None
        known, put_off = self._last_resorts, list[tuple[Cost, str]]()
        for rank, node in nodes:
            if known and node in known:
                put_off.append((known[node], node))
                continue
            if options and self._is_settled(best, compared, rank):
                if placement := (yield from self._first_that_holds(options, transaction)):
                    (known or {}).clear()
                    return placement
                options, compared, best = [], 0, None
            if found := (yield from finder.on(node)):
                options, compared = options + found, compared + 1
                clean = [*filter(None, [best]), *(option for option in found if option.is_clean)]
                best = min(clean, key=lambda option: option.cost, default=None)
            if known is not None and best is None:
                known[node] = min((option.cost for option in found), default=(inf,))
            yield False
        for cost, node in sorted(put_off):
            if options and min(option.cost for option in options) <= cost:
                if placement := (yield from self._first_that_holds(options, transaction)):
                    return placement
                options = []
            options += yield from finder.on(node)
            yield False
        quick = [each for each in options if not any(v.is_slow and v.is_costly for v in each.victims)]
        barring = self._cluster.reservations.barring(member.pod) if len(quick) < len(options) else ()
        if any(tier.purpose is Purpose.WAITING for tier in barring):
            # Quicker victims may be had once the job that is ahead in line has started.
            options = quick
        return (yield from self._first_that_holds(options, transaction))

    def options(self, member: Member, verdict: Verdict) -> Steps[list[Option]]:
        """The best for each of many nodes, for an extender to choose among."""
        finder, found = _Finder(member, self.lineups, self._core), list[Option]()
        for _, node in self._ranked(member, verdict):
            found += sorted((yield from finder.on(node)), key=lambda option: option.cost)[:1]
            if len(found) >= self.effort.enough and any(option.is_clean for option in found):
                break
            yield False
        return sorted(found, key=lambda option: option.cost)

    def amended(self, member: Member, node: str, uids: Sequence[str]) -> Option | None:
        """The victims that an extender has chosen. It too may name only pods that could be victims."""
        return _Finder(member, self.lineups, self._core).chosen(node, set(uids))

    def take(self, option: Option, transaction: Transaction) -> Steps[Placement | None]:
        """Nobody is removed on the word of a shortcut: every plugin must accept the node without them."""
        (pod, profile, _), node, checkpoint = option.site.member, option.site.node, transaction.checkpoint()
        by_way: dict[WayToMakeRoom, list[Victim]] = {way: [] for way in self.lineups.ways}
        for victim in option.victims:
            by_way[self.lineups.way_of(victim)].append(victim)
        for way, victims in by_way.items():
            if victims and not (yield from way.vacate(victims, option.site, transaction)):
                break
        else:
            row = self._cluster.nodes.row(node)
            if row is not None and assess(pod, profile, self._cluster, [node]).feasible[row]:
                return Placement(pod, node, tuple(option.victims))
        transaction.rollback(checkpoint)
        return None

    def _ranked(self, member: Member, verdict: Verdict) -> Iterator[tuple[Rank, str]]:
        demands = dict(member.profile.fit.demands(member.pod, self._cluster))
        untried, levels = verdict.curable() & ~verdict.feasible, levels_of(self.lineups.ways)
        return ranked_nodes(member.pod, demands, untried, levels, self._cluster, self._random)

    def _is_settled(self, best: Option | None, compared: int, next_rank: Rank) -> bool:
        """Whether no later node could do better than the best clean option, or enough have been compared."""
        if best is None:
            return self.effort.only_waits
        loses_a_gang = any(victim.is_whole_gang for victim in best.victims)
        enough = max(self.effort.enough, self.effort.to_spare_a_gang * loses_a_gang)
        if compared >= enough or not any(victim.is_costly for victim in best.victims):
            return True
        return next_rank > max(victim.rank for victim in best.victims)

    def _first_that_holds(self, options: list[Option], transaction: Transaction) -> Steps[Placement | None]:
        for option in sorted(options, key=lambda option: option.cost):
            if placement := (yield from self.take(option, transaction)):
                return placement
            yield False
        return None


class _Finder:
    """Finds one member's options on any node."""

    def __init__(self, member: Member, lineups: Lineups, core: Core) -> None:
        self._member, self._lineups, self._core, self._cluster = member, lineups, core, core.cluster
        pod, profile, _ = member
        self._demands = dict(profile.fit.demands(pod, core.cluster))
        self._only_resources = not any(list(p.filter(pod, core.cluster)) for p in profile.pod_filters)
        filters = profile.filters if pod.device_claims or class_resources(pod, core.cluster) else ()
        self._for_devices = [plugin for plugin in filters if isinstance(plugin, DynamicResources)]

    def on(self, node: str) -> Steps[list[Option]]:
        cluster, pod = self._cluster, self._member.pod
        if cluster.nodes.row(node) is None:
            return []
        holders = cluster.reservations.ahead_of(pod, node)
        spare = self._spare(node, holders)
        if self._lineups.takes_whole_jobs and self._is_being_kept(holders, spare):
            return []
        site, short = self._site(node, spare), [name for name, n in spare.items() if n < 0]
        if self._only_resources and not any(holder.spec.pod_terms for holder in holders):
            pods = [other for other in cluster.pods.on(node) if any(map(other.takes, short))]
            lineup = self._lineups.candidates(pods, site, lambda _: True)
            return (
                yield from options_at(
                    site, lineup, self._lineups, lambda each: who_must_go(each, ByArithmetic(spare))
                )
            )

        def helps(other: Pod) -> bool:
            return any(map(other.takes, short)) or not (other.claims_nothing or pod.claims_nothing)

        lineup = self._lineups.candidates(list(cluster.pods.on(node)), site, helps)
        steps = options_at(site, lineup, self._lineups, lambda each: self._by_filters(node, each))
        return (yield from pausing_if_slow(steps, self._core.stopwatch))

    def chosen(self, node: str, uids: set[str]) -> Option | None:
        if self._cluster.nodes.row(node) is None:
            return None
        site = self._site(
            node, self._spare(node, self._cluster.reservations.ahead_of(self._member.pod, node))
        )
        pods = [pod for pod in self._cluster.pods.on(node) if pod.uid in uids]
        victims = self._lineups.affordable(self._lineups.candidates(pods, site, lambda _: True), site)
        is_allowed = {pod.uid for pod in pods} <= {pod.uid for pod in pods_of(victims)}
        return Option(self._lineups.cost(victims), site, victims) if victims and is_allowed else None

    def _is_being_kept(self, holders: list[Pod], spare: dict[str, int]) -> bool:
        """Whether a job ahead in line still lacks room there, so that victims would go for its sake."""
        table = self._cluster.reservations
        return any(table.node_of(holder.uid, Purpose.WAITING) for holder in holders) and any(
            spare[name] + amount < 0 for name, amount in self._demands.items()
        )

    def _spare(self, node: str, holders: list[Pod]) -> dict[str, int]:
        """What the node would have left with the member on it and no one gone."""
        nodes, used = self._cluster.nodes, self._cluster.pods.requested
        row = nodes.row(node)
        assert row is not None
        has = nodes[row].allocatable
        return {
            name: has.get(name, 0) - used(name).item(row) - sum(each.takes(name) for each in holders) - amount
            for name, amount in self._demands.items()
        }

    def _site(self, node: str, spare: dict[str, int]) -> Site:
        cluster, pod = self._cluster, self._member.pod
        lacking = {name for name, n in spare.items() if n < 0}
        if cluster.quotas.active:
            charged, row = cluster.quotas.charge(pod, node).total, cluster.nodes.row(node)
            if row is not None and self._for_devices and rejections_on(pod, self._for_devices, cluster, row):
                lacking |= {resource_of(name) for name in charged if resource_of(name) not in spare}
            lacking |= {name for name in charged if resource_of(name) in lacking}
        return Site(self._member, node, frozenset(lacking))

    def _by_filters(self, node: str, lineup: list[Victim]) -> Steps[list[Victim] | None]:
        (pod, profile, _), cluster = self._member, self._cluster
        filters = [profile.fit, *profile.pod_filters]
        # A pod that claims nothing cannot be in the way of volumes or devices, whose filters are the slowest.
        lean = [plugin for plugin in filters if type(plugin) not in FOR_CLAIMS]

        def fits(back: Victim | None) -> Steps[bool]:
            yield from ()
            row, is_plain = cluster.nodes.row(node), back and all(p.claims_nothing for p in back.in_the_way)
            return row is not None and fits_on(pod, lean if is_plain else filters, profile, cluster, row)

        with Transaction(cluster) as transaction:
            return (yield from who_must_go(lineup, InTransaction(transaction, fits)))


def options_at(
    site: Site,
    lineup: list[Victim],
    lineups: Lineups,
    choose: Callable[[list[Victim]], Steps[list[Victim] | None]],
) -> Steps[list[Option]]:
    """The victims that the usual order gives, and any that another order does."""
    if not lineup:
        return []
    affordable = lineups.affordable(lineup, site)
    first = (yield from choose(affordable)) if affordable else None
    found = {frozenset(first): first} if first else {}
    is_hopeless = first is None and len(affordable) == len(lineup)
    is_least = first is not None and len(pods_of(each for each in first if each.is_costly)) <= 1
    if not (is_hopeless or is_least) or (first and any(way.may_fail for way in lineups.ways)):
        for other in lineups.other_orders(lineup, site):
            if victims := (yield from choose(lineups.affordable(other, site))):
                found.setdefault(frozenset(victims), victims)
    options = []
    for victims in found.values():
        # At a tie the usual order wins, before age does, so that the choice stays kube-scheduler's.
        *loss, age = lineups.cost(victims)
        options.append(Option((*loss, victims is not first, age), site, victims))
    return options


def _is_peer(pod: Pod, gang: object, core: Core) -> bool:
    """A job takes no running member of its own gang, unless each of those is a job of its own."""
    return gang is not None and pod.gang == gang and core.jobs.job_of(pod).group is not None
