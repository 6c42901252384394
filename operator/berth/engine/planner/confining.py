"""Filters that keep a job's members to some of the nodes, for one try at a layout."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import replace

from berth.engine.placement.room import Member
from berth.model.pods.pod import Pod
from berth.plugins import Cluster, Plugin, Rejection, Selector
from berth.plugins.neighbours.gang_topology import outside


class Within(Plugin):
    def __init__(self, labels: dict[str, str]) -> None:
        self.wanted, self._reason = Selector.of(labels), outside(list(labels))

    def signature(self, pod: Pod, cluster: Cluster) -> Hashable:
        return None

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        yield Rejection(~cluster.nodes.matching(self.wanted), self._reason)


class On(Plugin):
    def __init__(self, node: str) -> None:
        self._node = node

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        yield Rejection(~cluster.nodes.named(self._node), "node(s) were not the one being tried")


class Avoiding(Plugin):
    """Keeps a member off some nodes. No victim would change that."""

    def __init__(self, nodes: Collection[str]) -> None:
        self._nodes = nodes

    def signature(self, pod: Pod, cluster: Cluster) -> Hashable:
        return None

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        yield Rejection(cluster.nodes.named(*self._nodes), "node(s) were ruled out")


def filtered_by(plugin: Plugin, members: Sequence[Member], last: bool = False) -> list[Member]:
    profiles = {
        p: replace(p, filters=[*p.filters, plugin] if last else [plugin, *p.filters])
        for p in {m.profile for m in members}
    }
    return [member._replace(profile=profiles[member.profile]) for member in members]
