"""What one gang's waiting members can have, as the cluster stands. It changes nothing."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace as with_fields
from random import Random

from msgspec.structs import replace

from berth.engine.core.search import Steps
from berth.engine.core.transaction import Transaction
from berth.engine.gangs import room
from berth.engine.gangs.advice import GangAdvice
from berth.engine.gangs.more_nodes import add_copies, nodes_needed
from berth.engine.gangs.planner import Layout, Planner
from berth.engine.gangs.rescues import Preempting, Rescue
from berth.engine.gangs.room import Member
from berth.model.gangs.gang import PodGroup
from berth.model.pods.pod import Pod
from berth.model.values.frozen import EMPTY
from berth.model.values.quantity import spelled
from berth.plugins import Cluster, Selector
from berth.plugins.neighbours.gang_topology import GangTopology
from berth.state.store import Store


def still_needed(group: PodGroup, cluster: Cluster) -> int:
    """How many more members must be placed at once. With none running, that is at least one."""
    if group.basic:
        return 0
    placed = sum(cluster.pods.holders(group.gang).values())
    # A whole quorum that has ended was an earlier run under the same name.
    finished = group.succeeded if placed or group.succeeded < group.min_member else 0
    return max(group.min_member - placed - finished, 0 if placed else 1)


class Attempt:
    def __init__(
        self,
        group: PodGroup,
        members: Sequence[Member],
        cluster: Store,
        random: Random,
        spoken_for: Mapping[str, int],
        advice: GangAdvice | None = None,
    ) -> None:
        """`spoken_for` is what other gangs were admitted on, and have yet to take."""
        self.group, self.members, self._cluster, self._random = group, members, cluster, random
        self.advice = advice
        self.need = still_needed(group, cluster)
        self.started = bool(cluster.pods.holders(group.gang))
        # Once a member has a node, the plugin GangTopology keeps the rest beside it.
        self.required = () if self.started else group.required_levels
        self._wanted = Counter(
            {name: n + spoken_for.get(name, 0) for name, n in group.min_resources.items() if n}
        )
        self._lack: dict[str, int] = {}

    def plan(
        self, rescue: Rescue | None = None, keeps_turn: bool = False, after: Layout | None = None
    ) -> Steps[Layout]:
        """Each member tries first the node that it has in `after`. Those of one size go in that order."""
        if after is None and self.advice and self.advice.planned and isinstance(rescue, Preempting):
            after = Layout(self.advice.planned)
        members = self.members
        if after is not None:
            rest = {member.pod.uid: member._replace(promised="") for member in members}
            members = [
                rest.pop(uid)._replace(promised=node) for uid, node in after.nodes.items() if uid in rest
            ]
            members += rest.values()
        planner = Planner(
            members, self.need, self._cluster, self._random, self._admits, rescue, keeps_turn, self.advice
        )
        return planner.plan(self.required, self.group.preferred_levels)

    def suffices(self, layout: Layout) -> bool:
        return len(layout.placements) >= self.need

    def why_not(self, layout: Layout, checked: dict[tuple[int, str], bool] | None = None) -> Steps[str]:
        """`checked` remembers whether some more nodes would do, from one attempt to the next."""
        group, checked = self.group, {} if checked is None else checked
        if not layout.message:
            amounts = " and ".join(f"{spelled(name, n)} more {name}" for name, n in self._lack.items())
            return f"PodGroup {group.name} waits for its minResources: the free room needs {amounts}."
        fit = group.min_member - self.need + len(layout.placements)
        message = f"{layout.message} {group.gang.title}: {fit} of {group.min_member} members fit"
        if group.required_levels:
            message += f" within one {' and '.join(group.required_levels)}"
        if layout.admitted and (
            more := nodes_needed(self.members, self.need, layout, self.required, self._cluster)
        ):
            if more not in checked:
                with Transaction(self._cluster) as transaction:
                    yield from add_copies(*more, self._cluster, transaction)
                    works = self.suffices((yield from self.plan()))
                checked.clear()
                checked[more] = works
            message += f"; {more[0]} more node{'s' * (more[0] > 1)} like {more[1]} would do" * checked[more]
        return f"{message}."

    def lacks_only_its_terms(self) -> Steps[bool]:
        """Whether it would fit but for its minResources and its topology key, which no autoscaler reads."""
        if not (self.group.min_resources or self.group.required_levels):
            return False
        plain = replace(self.group, min_resources=EMPTY, required_levels=())
        loose = {
            profile: with_fields(
                profile, filters=[p for p in profile.filters if not isinstance(p, GangTopology)]
            )
            for profile in {member.profile for member in self.members}
        }
        members = [member._replace(profile=loose[member.profile]) for member in self.members]
        layout = yield from Attempt(plain, members, self._cluster, Random(0), {}, self.advice).plan()
        return len(layout.placements) == len(self.members)

    def _admits(self, selector: Selector, placed: list[Pod]) -> bool:
        if self.started or not self._wanted:
            return True
        nodes = self._cluster.nodes.matching(selector) & ~self._cluster.nodes.cordoned
        lack = room.lacking(self._wanted - room.demand(placed), nodes, self._cluster)
        self._lack = lack or self._lack
        return not lack
