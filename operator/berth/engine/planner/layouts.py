"""Finds places for a job's members, each try in one transaction.

The first try places them as any pods would be, the largest first. Since one order can fail where another
would not, members that differ are then packed as tightly as possible, and a small gang is searched outright.
A job that makes room gets the same tries.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from random import Random

import numpy as np

from berth.engine.core.search import Steps
from berth.engine.core.transaction import Placement, Transaction
from berth.engine.core.victims import Victim
from berth.engine.gangs import closeness
from berth.engine.gangs.advice import GangAdvice
from berth.engine.hooks.filtering import Verdict, assess, fits_on
from berth.engine.hooks.scoring import choose
from berth.engine.placement import room
from berth.engine.placement.room import Levels, Member
from berth.engine.placement.runs import Runs
from berth.engine.planner import orders
from berth.engine.planner.blaming import blaming
from berth.engine.planner.confining import On, Within, filtered_by
from berth.engine.planner.search import RoomSearch
from berth.engine.reasons import Fact, Stated
from berth.engine.sharing.limits import over_limit
from berth.model.pods.pod import Pod
from berth.plugins import Mask, Selector
from berth.state.store import Store

_SEARCHED_MEMBERS, _SEARCH_STEPS, _SEARCH_WIDTH = 16, 400, 6
_PREEMPTING_STEPS = 100
"""Fewer, since each may be a search for victims."""
_DOMAINS_TRIED = 32
_KINDS_COMPARED, _MEMBERS_COMPARED = 8, 128

Admits = Callable[[Selector, list[Pod]], bool]
"""Whether these nodes have the gang's minResources, counting what these placed members hold."""


@dataclass
class Layout:
    placements: list[Placement] = field(default_factory=list)
    obstacle: Fact | None = None
    """Why the first member that did not fit did not."""
    admitted: bool = True
    """False if a plugin or a limit did not admit it beside its peers."""

    @property
    def nodes(self) -> dict[str, str]:
        """By the member's UID."""
        return {placement.pod.uid: placement.node for placement in self.placements}

    @property
    def victims(self) -> list[Victim]:
        return [victim for placement in self.placements for victim in placement.victims]


@dataclass
class Layouts:
    members: Sequence[Member]
    need: int
    cluster: Store
    random: Random
    admits: Admits
    search: RoomSearch | None = None
    """Makes room for the members that have none. The limit is then left to the caller."""
    keeps_turn: bool = False
    """For a layout that will be acted on, which Berth's own placements must not overtake."""
    advice: GangAdvice | None = None

    def best(self, required: Levels, preferred: Levels) -> Steps[Layout]:
        """The first layout with enough members, or else the one with the most."""
        pods = {member.pod.spec: member.pod for member in self.members}
        sizes = {spec: room.shares(pod, self.cluster) for spec, pod in pods.items()}
        everyone = sorted(self.members, key=lambda m: (not m.promised, -m.pod.priority, -sizes[m.pod.spec]))
        if self.advice is not None:
            everyone = filtered_by(self.advice, everyone, last=True)
        if preferred and (close := (yield from self._in_one_domain(everyone, required, preferred))):
            return close
        best, enough = Layout(), list[Layout]()
        for members, nodes in self._confinements(everyone, required):
            # Making room changes what is free, so minResources are then judged afterwards.
            if self.search is None and not self.admits(nodes, []):
                continue
            layout = yield from self._best_try(members, nodes, preferred)
            if len(layout.placements) < self.need:
                best = layout if len(layout.placements) > len(best.placements) or not best.obstacle else best
                continue
            enough.append(layout)
            if len(enough) >= self._domains_compared(layout):
                break
        if self.search is None or len(enough) < 2:
            return enough[0] if enough else best
        lineups = self.search.lineups
        lineups.follow([])
        return min(enough, key=lambda layout: lineups.cost(layout.victims))

    def _domains_compared(self, layout: Layout) -> int:
        """Victims may be cheaper in another domain. The larger the gang, the fewer it can afford to try."""
        if self.search is None or self.search.effort.keeps_promises or not layout.victims:
            return 1
        return _MEMBERS_COMPARED // self.need

    @property
    def _only_waits(self) -> bool:
        return self.search is not None and self.search.effort.only_waits

    def _in_one_domain(
        self, everyone: list[Member], required: Levels, levels: Levels
    ) -> Steps[Layout | None]:
        """All the members in one domain of the narrowest level that holds them, as the room now is."""
        cluster, pods = self.cluster, [member.pod for member in everyone]
        begun = pods[0].gang is not None and cluster.pods.holders(pods[0].gang)
        if self.search is not None or begun or not len(cluster.nodes) or any(m.promised for m in everyone):
            return None
        usable = np.zeros(len(cluster.nodes), np.bool_)
        for pod, profile, _ in list({m.pod.spec: m for m in everyone}.values())[:_KINDS_COMPARED]:
            with blaming(pod):
                usable |= assess(pod, profile, cluster).feasible
        usable &= cluster.nodes.labelled(required).codes > 0
        # All at once, since a mask must not outlive a pause.
        depths = range(len(levels), 0, -1) if usable.any() else ()
        domains = [closeness.holding_all((*required, *levels[:n]), pods, usable, cluster) for n in depths]
        for labels in chain(*domains):
            if self.admits(nodes := Selector.of({key: labels[key] for key in required}), []):
                layout = yield from self._best_try(filtered_by(Within(labels), everyone), nodes, levels)
                if len(layout.placements) == len(everyone):
                    return layout
        return None

    def _confinements(self, members: list[Member], levels: Levels) -> Iterator[tuple[list[Member], Selector]]:
        cluster, pods = self.cluster, [member.pod for member in members]
        domains = room.domains_by_tightness(levels, pods, cluster) if levels else []
        whole = [code for slots, code in domains if slots >= len(members)]
        codes = whole + [code for slots, code in reversed(domains) if self.need <= slots < len(members)]
        rest = [code for slots, code in reversed(domains) if slots < self.need]
        if self.search is None:
            # When none has room, the roomiest says best how near the gang is.
            roomiest = [code for _, code in domains[-1:]]
            codes = self._with_a_suitable_node(members, levels, codes + rest[:1]) or roomiest
        else:
            most = room.most_that_fit(room.sizes_of(members, cluster), self.search.reach, levels, cluster)
            if most.max() < self.need:
                return
            codes = self._with_a_suitable_node(
                members, levels, [c for c in codes + rest if most[c] >= self.need]
            )
        if not domains:
            yield members, Selector()
        values = cluster.nodes.labelled(levels).values
        for code in codes[:_DOMAINS_TRIED]:
            within = Within(dict(zip(levels, values[code] or (), strict=True)))
            yield filtered_by(within, members), within.wanted

    def _with_a_suitable_node(self, members: list[Member], levels: Levels, codes: list[int]) -> list[int]:
        if not codes:
            return []
        # One of these must be placed, whichever are left out.
        kinds = list({m.pod.spec: m for m in members[: len(members) - self.need + 1]}.values())
        suitable = [room.suitable(m.pod, m.profile, self.cluster) for m in kinds[:_KINDS_COMPARED]]
        totals = self.cluster.nodes.labelled(levels).totals(np.logical_or.reduce(suitable))
        return [code for code in codes if totals[code]]

    def _best_try(self, members: list[Member], nodes: Selector, levels: Sequence[str]) -> Steps[Layout]:
        if levels and not self._only_waits:
            close = yield from self._try(members, nodes, tightly=False, levels=levels)
            if len(close.placements) >= self.need:
                return close
        best = yield from self._try(members, nodes, tightly=self._only_waits)
        if len(best.placements) >= self.need or self._only_waits or len(members) == 1:
            return best
        for order in self._other_orders(members):
            layout = (yield from self._try(order, nodes, tightly=False)) if order else best
            if len(layout.placements) >= self.need:
                return layout
        if not (fussiest_first := (yield from orders.by_fussiness(members, self.cluster))):
            return best
        tries = [self._try(fussiest_first, nodes, tightly=True)]
        if self.need < len(members):
            tries.append(self._try(members[::-1], nodes, tightly=True))
        if len(members) <= _SEARCHED_MEMBERS:
            tries.append(self._try(fussiest_first, nodes, tightly=True, backtrack=True))
        for steps in tries:
            if len(best.placements) < self.need:
                best = max(best, (yield from steps), key=lambda each: len(each.placements))
        return best

    def _other_orders(self, members: list[Member]) -> Iterator[list[Member]]:
        yield orders.beginning_with_the_roomiest(members, self.cluster)
        if self.search is not None:
            yield orders.weakest_first(members)
            yield from orders.all_on_one_node(members, self.need, self.search, self.cluster)

    def _try(
        self,
        members: list[Member],
        nodes: Selector,
        tightly: bool,
        backtrack: bool = False,
        levels: Sequence[str] = (),
    ) -> Steps[Layout]:
        layout, left = Layout(), members
        yield False
        with Transaction(self.cluster) as transaction:
            if backtrack:
                steps = _SEARCH_STEPS if self.search is None else _PREEMPTING_STEPS
                yield from self._backtrack(members, transaction, iter(range(steps)))
            while left and not backtrack:
                before, left = left, (yield from self._place_each(left, transaction, layout, tightly, levels))
                # A member may have been waiting for the company of one that came after it.
                if len(left) == len(before) or not any(
                    m.pod.spec.pod_terms or m.pod.spec.spread for m in left
                ):
                    break
            placed = [placement.pod for placement in transaction.placements]
            if not (self.search is None or self._only_waits or self.admits(nodes, placed)):
                return Layout()
            layout.placements = transaction.commit()
        return layout

    def _place_each(
        self,
        members: list[Member],
        transaction: Transaction,
        layout: Layout,
        tightly: bool,
        levels: Sequence[str],
    ) -> Steps[list[Member]]:
        cluster, left, runs = self.cluster, [], Runs(self.cluster, self.random)
        hopeless: set[Hashable] = set()
        for done, member in enumerate(members):
            (pod, profile, promised), place = member, None
            if self.search is not None and len(transaction.placements) >= self.need:
                # Spare members get no room made for them here. Each has a turn of its own later.
                return []
            by_score_alone = not (tightly or levels or promised or self.advice)
            with blaming(pod):
                if refusal := self._refusal(member):
                    layout.admitted = layout.admitted and layout.obstacle is not None
                    layout.obstacle = layout.obstacle or refusal
                elif by_score_alone and (choice := runs.go_on(pod, profile)):
                    place = Placement(pod, cluster.nodes[choice[0]].name)
                elif not hopeless or profile.signature(pod, cluster) not in hopeless:
                    verdict = assess(pod, profile, cluster)
                    if (fits := np.count_nonzero(verdict.feasible)) and by_score_alone:
                        place = Placement(pod, cluster.nodes[runs.choose(pod, profile, verdict)[0]].name)
                    elif fits:
                        near = closeness.nearest(levels, pod, len(members) - done, verdict.feasible, cluster)
                        place = Placement(pod, self._pick(member, verdict.feasible, near, tightly))
                    elif self.search is not None:
                        place = yield from self._keeping_turn(self.search.clear(member, verdict, transaction))
                    if place is None:
                        layout.obstacle = layout.obstacle or Stated(verdict.message())
                        hopeless.add(profile.signature(pod, cluster))
                if place is not None and (node := cluster.nodes.get(place.node)):
                    transaction.place(pod, node, profile, place.victims)
                else:
                    left.append(member)
            yield self.keeps_turn
        return left

    def _refusal(self, member: Member) -> Fact | None:
        pod, profile, _ = member
        if profile.admitters and (refusal := profile.refusal(pod, self.cluster)):
            return Stated(str(refusal[1]))
        return None if self.search else over_limit([pod], self.cluster, now=True)

    def _keeping_turn(self, steps: Steps[Placement | None]) -> Steps[Placement | None]:
        try:
            while True:
                yield next(steps) or self.keeps_turn
        except StopIteration as stop:
            place: Placement | None = stop.value
            return place

    def _pick(self, member: Member, feasible: Mask, near: Mask, tightly: bool) -> str:
        cluster, row = self.cluster, self.cluster.nodes.row(member.promised)
        if row is not None and feasible[row]:
            return member.promised
        if tightly:
            return cluster.nodes[int(np.where(near, room.slack(member.pod, cluster), np.inf).argmin())].name
        advised = self.advice.scores(member.pod, cluster) if self.advice else None
        return cluster.nodes[choose(member.pod, member.profile, cluster, near, self.random, advised)[0]].name

    def _backtrack(
        self, members: list[Member], transaction: Transaction, steps: Iterator[int]
    ) -> Steps[bool]:
        missing = self.need - len(transaction.placements)
        if not 0 < missing <= len(members) or next(steps, None) is None:
            return missing <= 0
        yield self.keeps_turn
        cluster, (pod, profile, _), rest = self.cluster, members[0], members[1:]
        if self._refusal(members[0]):
            return (yield from self._backtrack(rest, transaction, steps))
        verdict = assess(pod, profile, cluster)
        clearable = self._clearable(members[0], verdict)
        slack = np.where(verdict.feasible, room.slack(pod, cluster), np.inf)
        tightest = np.argsort(slack, kind="stable")[:_SEARCH_WIDTH]
        for name in [node.name for node in cluster.nodes.at(tightest[slack[tightest] < np.inf])]:
            checkpoint, row = transaction.checkpoint(), cluster.nodes.row(name)
            with blaming(pod):
                # The search may have been paused while it tried another node.
                if row is None or not fits_on(pod, profile.filters, profile, cluster, row):
                    continue
                transaction.place(pod, cluster.nodes[row], profile)
            if (yield from self._backtrack(rest, transaction, steps)):
                return True
            transaction.rollback(checkpoint)
        for name in clearable:
            checkpoint = transaction.checkpoint()
            placed = next(steps, None) is not None and (yield from self._clear(members[0], name, transaction))
            if placed and (yield from self._backtrack(rest, transaction, steps)):
                return True
            transaction.rollback(checkpoint)
        return (yield from self._backtrack(rest, transaction, steps))

    def _clearable(self, member: Member, verdict: Verdict) -> list[str]:
        """Nodes on which room could be made: the one it was promised, and then the tightest."""
        if self.search is None:
            return []
        nodes, demands = self.cluster.nodes, member.profile.fit.demands(member.pod, self.cluster)
        slack = np.minimum.reduce([self.search.reach(name) / amount for name, amount in demands])
        slack = np.where(
            verdict.curable() & ~verdict.feasible & (slack >= 1),
            slack * ~nodes.named(member.promised),
            np.inf,
        )
        tightest = np.argsort(slack, kind="stable")[:_SEARCH_WIDTH]
        return [node.name for node in nodes.at(tightest[slack[tightest] < np.inf])]

    def _clear(self, member: Member, name: str, transaction: Transaction) -> Steps[bool]:
        """Places the member on this node, in place of victims, if that can be done."""
        assert self.search is not None
        [there] = filtered_by(On(name), [member._replace(promised=name)])
        with blaming(member.pod):
            verdict = assess(member.pod, there.profile, self.cluster)
            place = yield from self._keeping_turn(self.search.clear(there, verdict, transaction))
            if place is None or (node := self.cluster.nodes.get(name)) is None:
                return False
            transaction.place(member.pod, node, member.profile, place.victims)
        return True
