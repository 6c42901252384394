"""What one gang's waiting members can have, as the cluster stands. It changes nothing."""

from collections import Counter
from collections.abc import Mapping, Sequence
from random import Random

from berth.engine.gangs import room
from berth.engine.gangs.planner import Layout, Member, Planner, Rescue
from berth.model.gang import Gang, PodGroup
from berth.model.pod import Pod
from berth.model.quantity import spelled
from berth.plugins import Cluster, Mask


def placed_members(gang: Gang, cluster: Cluster) -> list[Pod]:
    on_nodes = (pod for name in cluster.pods.holders(gang) for pod in cluster.pods.on(name))
    return [pod for pod in on_nodes if pod.gang == gang and not pod.terminating]


def still_needed(group: PodGroup, cluster: Cluster) -> int:
    """How many more members must be placed at once. With none running, that is at least one."""
    placed = sum(cluster.pods.holders(Gang(group.namespace, group.name)).values())
    # A whole quorum that has ended was an earlier run under the same name.
    finished = group.succeeded if placed or group.succeeded < group.min_member else 0
    return max(group.min_member - placed - finished, 0 if placed else 1)


class Attempt:
    def __init__(
        self,
        group: PodGroup,
        members: Sequence[Member],
        cluster: Cluster,
        random: Random,
        spoken_for: Mapping[str, int],
    ) -> None:
        """`spoken_for` is what other gangs were admitted on, and have yet to take."""
        self._group, self._cluster = group, cluster
        self.need = still_needed(group, cluster)
        self.started = bool(cluster.pods.holders(Gang(group.namespace, group.name)))
        self.planner = Planner(members, self.need, cluster, random)
        self._wanted = Counter(
            {name: n + spoken_for.get(name, 0) for name, n in group.min_resources.items() if n}
        )
        self._lack: dict[str, int] = {}

    def plan(self, rescue: Rescue | None = None) -> Layout:
        # Once a member has a node, the plugin GangTopology keeps the rest beside it.
        return self.planner.plan("" if self.started else self._group.topology_key, self._admits, rescue)

    def suffices(self, layout: Layout) -> bool:
        return len(layout.nodes) >= self.need

    def why_not(self, layout: Layout) -> str:
        group, members = self._group, self.planner.members
        if not layout.message:
            amounts = " and ".join(f"{spelled(name, n)} more {name}" for name, n in self._lack.items())
            return f"PodGroup {group.name} waits for its minResources: the free room needs {amounts}."
        fit = group.min_member - self.need + len(layout.nodes)
        message = f"{layout.message} PodGroup {group.name}: {fit} of {group.min_member} members fit"
        missing = [m for m in reversed(members) if m.pod.uid not in layout.nodes][
            : self.need - len(layout.nodes)
        ]
        if group.topology_key:
            message += f" within one {group.topology_key}"
        if more := room.nodes_needed([member.pod for member in missing], missing[0].profile, self._cluster):
            message += f"; {more[0]} more node{'s' * (more[0] > 1)} like {more[1]} would do"
        return f"{message}."

    def _admits(self, nodes: Mask, placed: list[Pod]) -> bool:
        lack = {} if self.started else room.lacking(self._wanted - room.demand(placed), nodes, self._cluster)
        self._lack = lack or self._lack
        return not lack
