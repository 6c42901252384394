"""Finds places for a gang's members, all inside trials.

The first try places them as any pods would be, the largest first. Since one order can fail where another
would not, members of different sizes are then packed as tightly as possible, and a small gang is searched
outright.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from operator import itemgetter
from random import Random
from typing import NamedTuple

import numpy as np

from berth.engine.filtering import Verdict, assess, fits_on
from berth.engine.gangs import room
from berth.engine.preemption import Progress, Search, outranks_someone
from berth.engine.profile import Profile
from berth.engine.scoring import choose
from berth.engine.victims import Plan
from berth.engine.volumes import choices_on, marks
from berth.model.eviction import belongs_to_node
from berth.model.pod import Pod
from berth.plugins import Cluster, Mask, Plugin, Rejection, Selector

_SEARCHED_MEMBERS, _SEARCH_STEPS, _SEARCH_WIDTH = 16, 400, 6
_DOMAINS_TRIED = 32
_NODES_CLEARED = 16


class Member(NamedTuple):
    pod: Pod
    profile: Profile
    promised: str = ""


@dataclass
class Layout:
    nodes: dict[str, str] = field(default_factory=dict)
    """By the member's UID, in the order of placing."""
    preemptions: dict[str, Plan] = field(default_factory=dict)
    message: str = ""
    """Why the first member that did not fit did not."""


Admits = Callable[[Mask, list[Pod]], bool]
"""Whether these nodes have the gang's minResources, counting what these placed members hold."""
Rescue = Callable[[Member, Verdict, Layout], int | None]
"""Makes room for a member that does not fit, and gives the row."""


class _Within(Plugin):
    def __init__(self, key: str, value: str) -> None:
        self._wanted, self._reason = Selector.of({key: value}), f"node(s) were outside the gang's {key}"

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        yield Rejection(~cluster.nodes.matching(self._wanted), self._reason)


class Planner:
    def __init__(self, members: Sequence[Member], need: int, cluster: Cluster, random: Random) -> None:
        self._need, self._cluster, self._random = need, cluster, random
        sizes = {
            spec: room.shares(pod, cluster) for spec, pod in {m.pod.spec: m.pod for m in members}.items()
        }
        self.members = sorted(members, key=lambda m: (not m.promised, -m.pod.priority, -sizes[m.pod.spec]))
        self._mixed = len(sizes) > 1

    def plan(self, topology_key: str, admits: Admits, rescue: Rescue | None = None) -> Layout:
        """The first layout with enough members, or else the one with the most."""
        best = Layout()
        for members, nodes in self._confinements(topology_key, rescue is not None):
            # Preemption changes what is free, so it is judged afterwards. Waiting frees all in the end.
            accepts = partial(admits, nodes) if rescue not in (None, self.by_waiting) else lambda _: True
            for layout in self._tries(members, rescue, accepts) if rescue or admits(nodes, []) else ():
                if len(layout.nodes) >= self._need:
                    return layout
                best = layout if len(layout.nodes) > len(best.nodes) or not best.message else best
        return best

    def by_preemption(self, spares: Callable[[Pod], bool], now: float) -> Rescue:
        def rescue(member: Member, verdict: Verdict, layout: Layout) -> int | None:
            pod, cluster = member.pod, self._cluster
            if not (member.profile.preempts and pod.spec.may_preempt and outranks_someone(pod, cluster)):
                return None
            search, progress = Search(pod, member.profile, cluster, now, spares), Progress()
            # A gang gets one pod's share of candidates between its members, and one step for each.
            search.advance(progress, verdict, self._random, enough=max(2, 100 // self._need))
            plan = next(filter(search.holds, sorted(progress.plans, key=lambda each: each.cost)), None)
            if plan is None:
                return None
            layout.preemptions[pod.uid] = plan
            for victim in plan.victims:
                cluster.delete(victim.uid)
            return cluster.nodes.row(plan.node)

        return rescue

    def by_waiting(self, member: Member, verdict: Verdict, layout: Layout) -> int | None:
        """Takes the node that is nearest to having room, as it will be when its present pods have ended."""
        pod, cluster = member.pod, self._cluster
        nearness = np.where(verdict.curable(), room.slack(pod, cluster), -1)
        nodes = (
            (int(row), cluster.nodes[row].name)
            for row in np.argsort(-nearness, kind="stable")
            if nearness[row] >= 0
        )
        leaving = (
            (row, [p for p in cluster.pods.on(name) if not belongs_to_node(p) and p.gang != pod.gang])
            for row, name in nodes
        )
        for row, passing in islice(filter(itemgetter(1), leaving), _NODES_CLEARED):
            for other in passing:
                cluster.delete(other.uid)
            if fits_on(pod, member.profile.filters, cluster, row):
                return row
            for other in passing:
                cluster.put(other)
        return None

    def _confinements(self, key: str, hopeful: bool) -> Iterator[tuple[list[Member], Mask]]:
        nodes = self._cluster.nodes
        domains = room.domains_by_tightness(key, [m.pod for m in self.members], self._cluster) if key else []
        if not domains:
            yield self.members, ~nodes.cordoned
            return
        whole = [value for slots, value in domains if slots >= len(self.members)]
        enough = [value for slots, value in reversed(domains) if self._need <= slots < len(self.members)]
        # When none has room, the roomiest says best how near the gang is.
        rest = [value for slots, value in reversed(domains) if slots < self._need][: None if hopeful else 1]
        for value in self._with_a_suitable_node(key, [*whole, *enough, *rest])[:_DOMAINS_TRIED] or [
            domains[-1][1]
        ]:
            within = _Within(key, value)
            profiles = {
                m.profile: replace(m.profile, filters=[within, *m.profile.filters]) for m in self.members
            }
            confined = [member._replace(profile=profiles[member.profile]) for member in self.members]
            yield confined, nodes.label(key).among([value]) & ~nodes.cordoned

    def _with_a_suitable_node(self, key: str, values: list[str]) -> list[str]:
        first, domains = self.members[0], self._cluster.nodes.label(key)
        present = domains.totals(room.suitable(first.pod, first.profile, self._cluster)).nonzero()[0]
        usable = {domains.values[code] for code in present}
        return [value for value in values if value in usable]

    def _tries(
        self, members: list[Member], rescue: Rescue | None, accepts: Callable[[list[Pod]], bool]
    ) -> Iterator[Layout]:
        yield self._pass(members, rescue, rescue == self.by_waiting, accepts)
        if not self._mixed or rescue is not None:
            return
        cluster = self._cluster
        kinds = {member.pod.spec: member for member in members}
        options = {
            spec: np.count_nonzero(assess(m.pod, m.profile, cluster).feasible) for spec, m in kinds.items()
        }
        fussiest_first = sorted(members, key=lambda member: options[member.pod.spec])
        yield self._pass(fussiest_first, None, tightly=True)
        if self._need < len(members):
            yield self._pass(members[::-1], None, tightly=True)
        if len(members) <= _SEARCHED_MEMBERS:
            layout = Layout()
            if self._search(fussiest_first, layout, iter(range(_SEARCH_STEPS))):
                yield layout

    def _pass(
        self,
        members: list[Member],
        rescue: Rescue | None,
        tightly: bool,
        accepts: Callable[[list[Pod]], bool] = lambda _: True,
    ) -> Layout:
        layout, everyone = Layout(), members
        with self._cluster.trial():
            left = self._place_each(members, layout, rescue, tightly)
            # A member may have been waiting for the company of one that came after it.
            while (
                left
                and len(left) < len(members)
                and any(m.pod.spec.pod_terms or m.pod.spec.spread for m in left)
            ):
                members, left = left, self._place_each(left, layout, rescue, tightly)
            return layout if accepts([m.pod for m in everyone if m.pod.uid in layout.nodes]) else Layout()

    def _place_each(
        self, members: list[Member], layout: Layout, rescue: Rescue | None, tightly: bool
    ) -> list[Member]:
        cluster, left, hopeless = self._cluster, [], set()
        for member in members:
            pod, row = member.pod, None
            if (pod.spec, pod.volumes) not in hopeless:
                verdict = assess(pod, member.profile, cluster)
                if np.count_nonzero(verdict.feasible):
                    row = self._pick(member, verdict.feasible, tightly)
                elif rescue is not None and len(layout.nodes) < self._need:
                    row = rescue(member, verdict, layout)
                if row is None:
                    layout.message = layout.message or verdict.message()
            if row is None:
                hopeless.add((pod.spec, pod.volumes))
                left.append(member)
            else:
                self._place(pod, row, layout)
        return left

    def _pick(self, member: Member, feasible: Mask, tightly: bool) -> int:
        promised = self._cluster.nodes.row(member.promised)
        if promised is not None and feasible[promised]:
            return promised
        if tightly:
            return int(np.where(feasible, room.slack(member.pod, self._cluster), np.inf).argmin())
        return choose(member.pod, member.profile, self._cluster, feasible, self._random)[0]

    def _place(self, pod: Pod, row: int, layout: Layout) -> None:
        cluster = self._cluster
        node = layout.nodes[pod.uid] = cluster.nodes[row].name
        for _, marked in marks(choices_on(pod, node, cluster), node):
            cluster.put(marked)
        cluster.put(pod.on(node))

    def _search(self, members: list[Member], layout: Layout, steps: Iterator[int]) -> bool:
        if len(layout.nodes) >= self._need:
            return True
        if len(layout.nodes) + len(members) < self._need or next(steps, None) is None:
            return False
        cluster, (pod, profile, _), rest = self._cluster, members[0], members[1:]
        slack = np.where(assess(pod, profile, cluster).feasible, room.slack(pod, cluster), np.inf)
        for row in (
            int(row) for row in np.argsort(slack, kind="stable")[:_SEARCH_WIDTH] if slack[row] < np.inf
        ):
            with cluster.trial():
                self._place(pod, row, layout)
                if self._search(rest, layout, steps):
                    return True
            del layout.nodes[pod.uid]
        return self._search(rest, layout, steps)
