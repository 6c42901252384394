"""Finds places for a gang's members, each try in one transaction.

The first try places them as any pods would be, the largest first. Since one order can fail where another
would not, members that differ are then packed as tightly as possible, and a small gang is searched outright.
A gang that preempts gets the same tries.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from random import Random

import numpy as np

from berth.engine.core.search import Steps
from berth.engine.core.transaction import Placement, Transaction
from berth.engine.gangs import closeness, room
from berth.engine.gangs.advice import GangAdvice
from berth.engine.gangs.rescues import Outwaiting, Preempting, Rescue
from berth.engine.gangs.room import Levels, Member
from berth.engine.hooks.filtering import Verdict, assess, fits_on
from berth.engine.hooks.scoring import choose
from berth.engine.placement.runs import Runs
from berth.model.pods.pod import Pod
from berth.plugins import Cluster, Mask, Plugin, Rejection, Selector
from berth.plugins.neighbours.gang_topology import outside
from berth.state.store import Store

_SEARCHED_MEMBERS, _SEARCH_STEPS, _SEARCH_WIDTH = 16, 400, 6
_PREEMPTING_STEPS = 100
"""Fewer, since each may be a search for victims."""
_DOMAINS_TRIED = 32
_KINDS_COMPARED = 8

Admits = Callable[[Selector, list[Pod]], bool]
"""Whether these nodes have the gang's minResources, counting what these placed members hold."""


class MemberFailed(Exception):
    """A plugin failed for one member, or refused it. The gang goes on without that one."""

    def __init__(self, pod: Pod, cause: str | Exception) -> None:
        self.pod, self.cause = pod, cause


@dataclass(slots=True)
class blaming:
    """A context in which any error is this member's."""

    pod: Pod

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Exception):
            raise MemberFailed(self.pod, error) from error


@dataclass
class Layout:
    placements: list[Placement] = field(default_factory=list)
    message: str = ""
    """Why the first member that did not fit did not."""
    admitted: bool = True
    """False if that is because a plugin did not admit it beside its peers."""

    @property
    def nodes(self) -> dict[str, str]:
        """By the member's UID."""
        return {placement.pod.uid: placement.node for placement in self.placements}

    @property
    def victims(self) -> int:
        return sum(len(placement.victims) for placement in self.placements)


class _Within(Plugin):
    def __init__(self, labels: dict[str, str]) -> None:
        self.wanted, self._reason = Selector.of(labels), outside(list(labels))

    def signature(self, pod: Pod, cluster: Cluster) -> Hashable:
        return None

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        yield Rejection(~cluster.nodes.matching(self.wanted), self._reason)


class _On(Plugin):
    def __init__(self, node: str) -> None:
        self._node = node

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        yield Rejection(~cluster.nodes.named(self._node), "node(s) were not the one being tried")


def filtered_by(plugin: Plugin, members: Sequence[Member], last: bool = False) -> list[Member]:
    profiles = {
        p: replace(p, filters=[*p.filters, plugin] if last else [plugin, *p.filters])
        for p in {m.profile for m in members}
    }
    return [member._replace(profile=profiles[member.profile]) for member in members]


@dataclass
class Planner:
    members: Sequence[Member]
    need: int
    cluster: Store
    random: Random
    admits: Admits
    rescue: Rescue | None = None
    keeps_turn: bool = False
    """For a layout that will be acted on, which Berth's own placements must not overtake."""
    advice: GangAdvice | None = None

    def plan(self, required: Levels, preferred: Levels) -> Steps[Layout]:
        """The first layout with enough members, or else the one with the most."""
        pods = {member.pod.spec: member.pod for member in self.members}
        sizes = {spec: room.shares(pod, self.cluster) for spec, pod in pods.items()}
        everyone = sorted(self.members, key=lambda m: (not m.promised, -m.pod.priority, -sizes[m.pod.spec]))
        if self.advice is not None:
            everyone = filtered_by(self.advice, everyone, last=True)
        if preferred and (close := (yield from self._in_one_domain(everyone, required, preferred))):
            return close
        best = Layout()
        for members, nodes in self._confinements(everyone, required):
            # Preemption changes what is free, so it is judged afterwards. Waiting frees all in the end.
            if self.rescue is not None or self.admits(nodes, []):
                layout = yield from self._best_try(members, nodes, preferred)
                if len(layout.placements) >= self.need:
                    return layout
                best = layout if len(layout.placements) > len(best.placements) or not best.message else best
        return best

    def _in_one_domain(
        self, everyone: list[Member], required: Levels, levels: Levels
    ) -> Steps[Layout | None]:
        """All the members in one domain of the narrowest level that holds them, as the room now is."""
        cluster, pods = self.cluster, [member.pod for member in everyone]
        begun = pods[0].gang is not None and cluster.pods.holders(pods[0].gang)
        if self.rescue is not None or begun or not len(cluster.nodes) or any(m.promised for m in everyone):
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
                layout = yield from self._best_try(filtered_by(_Within(labels), everyone), nodes, levels)
                if len(layout.placements) == len(everyone):
                    return layout
        return None

    def _confinements(self, members: list[Member], levels: Levels) -> Iterator[tuple[list[Member], Selector]]:
        cluster, pods = self.cluster, [member.pod for member in members]
        domains = room.domains_by_tightness(levels, pods, cluster) if levels else []
        whole = [code for slots, code in domains if slots >= len(members)]
        codes = whole + [code for slots, code in reversed(domains) if self.need <= slots < len(members)]
        rest = [code for slots, code in reversed(domains) if slots < self.need]
        if self.rescue is None:
            # When none has room, the roomiest says best how near the gang is.
            roomiest = [code for _, code in domains[-1:]]
            codes = self._with_a_suitable_node(members, levels, codes + rest[:1]) or roomiest
        else:
            most = room.most_that_fit(room.sizes_of(members, cluster), self.rescue.room, levels, cluster)
            if most.max() < self.need:
                return
            codes = self._with_a_suitable_node(
                members, levels, [c for c in codes + rest if most[c] >= self.need]
            )
        if not domains:
            yield members, Selector()
        values = cluster.nodes.labelled(levels).values
        for code in codes[:_DOMAINS_TRIED]:
            within = _Within(dict(zip(levels, values[code] or (), strict=True)))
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
        if levels and not isinstance(self.rescue, Outwaiting):
            close = yield from self._try(members, nodes, tightly=False, levels=levels)
            if len(close.placements) >= self.need:
                return close
        best = yield from self._try(members, nodes, tightly=isinstance(self.rescue, Outwaiting))
        if len(best.placements) >= self.need or isinstance(self.rescue, Outwaiting):
            return best
        if self.rescue is not None:
            # The members that cannot preempt may need the free room that the others took.
            weakest_first = sorted(members, key=lambda m: (m.pod.spec.may_preempt, m.pod.priority))
            differ = any(one is not other for one, other in zip(members, weakest_first, strict=True))
            if (
                differ
                and len((best := (yield from self._try(weakest_first, nodes, tightly=False))).placements)
                >= self.need
            ):
                return best
        if not (fussiest_first := (yield from self._by_fussiness(members))):
            return best
        tries = [self._try(fussiest_first, nodes, tightly=True)]
        tries += [self._try(members[::-1], nodes, tightly=True)] * (self.need < len(members))
        tries += [self._try(fussiest_first, nodes, tightly=True, backtrack=True)] * (
            len(members) <= _SEARCHED_MEMBERS
        )
        for steps in tries:
            if len(best.placements) < self.need and len((layout := (yield from steps)).placements) > len(
                best.placements
            ):
                best = layout
        return best

    def _by_fussiness(self, members: list[Member]) -> Steps[list[Member]]:
        """Those with the fewest nodes or devices first. Empty if the members are all alike."""
        kinds: dict[Hashable, list[Member]] = {}
        for member in members:
            pod, profile, _ = member
            with blaming(pod):
                kinds.setdefault((pod.spec, profile.signature(pod, self.cluster)), []).append(member)
            yield False
        if len(kinds) == 1:
            return []
        options: dict[str, tuple[int, float]] = {}
        for alike in kinds.values():
            pod, profile, _ = alike[0]
            with blaming(pod):
                nodes = int(np.count_nonzero(assess(pod, profile, self.cluster).feasible))
                choices = min((p.choices(pod, self.cluster) for p in profile.takers(pod)), default=0)
            options |= {member.pod.uid: (nodes, choices) for member in alike}
            yield False
        return sorted(members, key=lambda member: options[member.pod.uid])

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
                steps = _SEARCH_STEPS if self.rescue is None else _PREEMPTING_STEPS
                yield from self._search(members, transaction, iter(range(steps)))
            while left and not backtrack:
                before, left = left, (yield from self._place_each(left, transaction, layout, tightly, levels))
                # A member may have been waiting for the company of one that came after it.
                if len(left) == len(before) or not any(
                    m.pod.spec.pod_terms or m.pod.spec.spread for m in left
                ):
                    break
            placed = [placement.pod for placement in transaction.placements]
            if not (isinstance(self.rescue, Outwaiting | None) or self.admits(nodes, placed)):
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
            by_score_alone = not (tightly or levels or promised or self.advice)
            with blaming(pod):
                if profile.admitters and (refusal := profile.refusal(pod, cluster)):
                    layout.admitted, layout.message = (
                        layout.admitted and bool(layout.message),
                        layout.message or refusal[1],
                    )
                elif by_score_alone and (choice := runs.go_on(pod, profile)):
                    place = Placement(pod, cluster.nodes[choice[0]].name)
                elif not hopeless or profile.signature(pod, cluster) not in hopeless:
                    verdict = assess(pod, profile, cluster)
                    if (fits := np.count_nonzero(verdict.feasible)) and by_score_alone:
                        place = Placement(pod, cluster.nodes[runs.choose(pod, profile, verdict)[0]].name)
                    elif fits:
                        near = closeness.nearest(levels, pod, len(members) - done, verdict.feasible, cluster)
                        place = Placement(pod, self._pick(member, verdict.feasible, near, tightly))
                    elif self.rescue is not None and len(transaction.placements) < self.need:
                        place = yield from self._rescued(self.rescue.rescue(member, verdict, transaction))
                    if place is None:
                        layout.message = layout.message or verdict.message()
                        hopeless.add(profile.signature(pod, cluster))
                if place is not None and (node := cluster.nodes.get(place.node)):
                    transaction.place(pod, node, profile, place.victims)
                else:
                    left.append(member)
            yield self.keeps_turn
        return left

    def _rescued(self, steps: Steps[Placement | None]) -> Steps[Placement | None]:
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

    def _search(self, members: list[Member], transaction: Transaction, steps: Iterator[int]) -> Steps[bool]:
        missing = self.need - len(transaction.placements)
        if not 0 < missing <= len(members) or next(steps, None) is None:
            return missing <= 0
        yield self.keeps_turn
        cluster, (pod, profile, _), rest = self.cluster, members[0], members[1:]
        if profile.refusal(pod, cluster):
            return (yield from self._search(rest, transaction, steps))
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
            if (yield from self._search(rest, transaction, steps)):
                return True
            transaction.rollback(checkpoint)
        for name in clearable:
            checkpoint = transaction.checkpoint()
            placed = next(steps, None) is not None and (yield from self._clear(members[0], name, transaction))
            if placed and (yield from self._search(rest, transaction, steps)):
                return True
            transaction.rollback(checkpoint)
        return (yield from self._search(rest, transaction, steps))

    def _clearable(self, member: Member, verdict: Verdict) -> list[str]:
        """Nodes on which preemption could make room: the one it was promised, and then the tightest."""
        if not isinstance(self.rescue, Preempting):
            return []
        nodes, demands = self.cluster.nodes, member.profile.fit.demands(member.pod, self.cluster)
        slack = np.minimum.reduce([self.rescue.room(name) / amount for name, amount in demands])
        slack = np.where(
            verdict.curable() & ~verdict.feasible & (slack >= 1),
            slack * ~nodes.named(member.promised),
            np.inf,
        )
        tightest = np.argsort(slack, kind="stable")[:_SEARCH_WIDTH]
        return [node.name for node in nodes.at(tightest[slack[tightest] < np.inf])]

    def _clear(self, member: Member, name: str, transaction: Transaction) -> Steps[bool]:
        """Places the member on this node, in place of victims, if that can be done."""
        assert self.rescue is not None
        [there] = filtered_by(_On(name), [member._replace(promised=name)])
        with blaming(member.pod):
            verdict = assess(member.pod, there.profile, self.cluster)
            place = yield from self._rescued(self.rescue.rescue(there, verdict, transaction))
            if place is None or (node := self.cluster.nodes.get(name)) is None:
                return False
            transaction.place(member.pod, node, member.profile, place.victims)
        return True
