"""A job that waits, be it a pod or a gang, and what it can have as the cluster stands. It changes nothing."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from copy import copy
from dataclasses import replace as with_fields
from functools import cached_property
from heapq import nsmallest
from random import Random

from msgspec.structs import replace

from berth.engine.core.search import Steps
from berth.engine.core.transaction import Transaction
from berth.engine.gangs.advice import GangAdvice
from berth.engine.jobs import Job, waiting_job
from berth.engine.placement import room
from berth.engine.placement.room import Member
from berth.engine.planner.confining import Avoiding, On, filtered_by
from berth.engine.planner.layouts import Layout, Layouts
from berth.engine.planner.more_nodes import add_copies, nodes_needed
from berth.engine.planner.search import RoomSearch
from berth.engine.reasons import Fact, GangFit, LacksMinResources
from berth.model.gangs.gang import PodGroup
from berth.model.pods.pod import Pod
from berth.model.values.frozen import EMPTY
from berth.plugins import Selector
from berth.plugins.neighbours.gang_topology import GangTopology
from berth.state.reservations import Purpose
from berth.state.store import Store


class Request:
    def __init__(
        self,
        members: Sequence[Member],
        group: PodGroup | None,
        cluster: Store,
        random: Random,
        spoken_for: Mapping[str, int] = EMPTY,
        advice: GangAdvice | None = None,
    ) -> None:
        """A lone pod has no `group`. `spoken_for` is what started gangs have yet to take."""
        pods = [member.pod for member in members]
        self.job = waiting_job(pods, group, cluster) if group else Job(tuple(pods))
        self.members, self.need, self.advice = members, self.job.quorum, advice
        self._cluster, self._random = cluster, random
        self.has_begun = group is not None and bool(cluster.pods.holders(group.gang))
        # Once a member has a node, the plugin GangTopology keeps the rest beside it.
        self.required = group.required_levels if group and not self.has_begun else ()
        kept = ((pod.uid, cluster.reservations.node_of(pod.uid, Purpose.WAITING)) for pod in pods)
        self.kept_on = {uid: node for uid, node in kept if node}
        """By UID, the nodes on which room was kept for its members when it was made."""
        wanted = group.min_resources if group else EMPTY
        self._wanted = Counter({name: n + spoken_for.get(name, 0) for name, n in wanted.items() if n})
        self._lack: dict[str, int] = {}

    @property
    def key(self) -> Hashable:
        return self.job.group.gang if self.job.group else self.members[0].pod.uid

    @cached_property
    def strongest(self) -> Member:
        """No other member may displace a pod that this one may not."""
        return max(
            self.members, key=lambda m: (m.pod.spec.may_preempt and m.profile.preempts, m.pod.priority)
        )

    @cached_property
    def quorum(self) -> list[Pod]:
        """The members that would cost its Queue the least."""
        pods, quotas = list(self.job.pods), self._cluster.quotas
        if self.need >= len(pods) or not quotas.active:
            return pods[: self.need]
        return nsmallest(self.need, pods, key=lambda pod: sum(quotas.charge(pod).total.values()))

    @cached_property
    def promised(self) -> dict[str, str]:
        """By UID, the nodes that its members are nominated to. It is empty if those are too few."""
        nodes = {member.pod.uid: member.promised for member in self.members if member.promised}
        return nodes if len(nodes) >= self.need else {}

    def avoiding(self, nodes: Collection[str]) -> "Request":
        """The same job, kept off these nodes."""
        if not nodes:
            return self
        other = copy(self)
        other.members = filtered_by(Avoiding(nodes), self.members, last=True)
        return other

    def beside_its_peers(self) -> "Request":
        """A lone pod that shares a claim with a nominee can only join it, if the devices are that node's."""
        pod, table = self.members[0].pod, self._cluster.reservations
        claims = {use.name for use in pod.device_claims if use.name and not use.template}
        for row in table if claims and self.job.group is None else ():
            is_peer = row.purpose is Purpose.NOMINATION and row.pod.namespace == pod.namespace
            if is_peer and not claims.isdisjoint(use.name for use in row.pod.device_claims):
                other = copy(self)
                other.members = filtered_by(On(row.node), self.members, last=True)
                return other
        return self

    def lay_out(
        self,
        search: RoomSearch | None = None,
        keeps_turn: bool = False,
        after: Mapping[str, str] | None = None,
    ) -> Steps[Layout]:
        """Each member tries first the node that it has in `after`. Those of one size go in that order."""
        members = self.members
        if after is not None:
            rest = {member.pod.uid: member._replace(promised="") for member in members}
            members = [rest.pop(uid)._replace(promised=node) for uid, node in after.items() if uid in rest]
            members += rest.values()
        layouts = Layouts(
            members, self.need, self._cluster, self._random, self._admits, search, keeps_turn, self.advice
        )
        return layouts.best(self.required, self.job.group.preferred_levels if self.job.group else ())

    def suffices(self, layout: Layout) -> bool:
        return len(layout.placements) >= self.need

    def why_not(self, layout: Layout, checked: dict[tuple[int, str], bool]) -> Steps[tuple[Fact, ...]]:
        """For a gang. `checked` remembers whether some more nodes would do, from one turn to the next."""
        group = self.job.group
        assert group is not None
        fits_singly = yield from self._lacks_only_its_terms(group)
        if layout.obstacle is None:
            return (LacksMinResources(f"PodGroup {group.name}", self._lack, fits_singly),)
        fitting = group.min_member - self.need + len(layout.placements)
        fit = GangFit(
            group.gang.title, fitting, group.min_member, group.required_levels, fits_singly=fits_singly
        )
        more = layout.admitted and nodes_needed(self.members, self.need, layout, self.required, self._cluster)
        if more and more not in checked:
            with Transaction(self._cluster) as transaction:
                yield from add_copies(*more, self._cluster, transaction)
                works = self.suffices((yield from self.lay_out()))
            checked.clear()
            checked[more] = works
        if more and checked[more]:
            fit = replace(fit, more_nodes=more[0], like_node=more[1])
        return layout.obstacle, fit

    def _lacks_only_its_terms(self, group: PodGroup) -> Steps[bool]:
        """Whether it would fit but for its minResources and its topology key, which no autoscaler reads."""
        if not (group.min_resources or group.required_levels):
            return False
        plain = replace(group, min_resources=EMPTY, required_levels=())
        loose = {
            profile: with_fields(
                profile, filters=[p for p in profile.filters if not isinstance(p, GangTopology)]
            )
            for profile in {member.profile for member in self.members}
        }
        members = [member._replace(profile=loose[member.profile]) for member in self.members]
        layout = yield from Request(members, plain, self._cluster, Random(0), advice=self.advice).lay_out()
        return len(layout.placements) == len(self.members)

    def _admits(self, selector: Selector, placed: list[Pod]) -> bool:
        if self.has_begun or not self._wanted:
            return True
        nodes = self._cluster.nodes.matching(selector) & ~self._cluster.nodes.cordoned
        lack = room.lacking(self._wanted - room.demand(placed), nodes, self._cluster)
        self._lack = lack or self._lack
        return not lack
