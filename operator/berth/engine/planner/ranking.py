"""The one ranking of the nodes that could be cleared for a pod.

Arrays find, for every node, the cheapest level of victims that would free enough of each resource. Nodes
are tried level by level, and within a level the one that lacks least comes first. The arithmetic may be too
hopeful, and never the opposite.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from random import Random

import numpy as np

from berth.engine.core.victims import Rank
from berth.engine.planner.ways.way import Level, WayToMakeRoom
from berth.model.pods.pod import Pod
from berth.model.values.quantity import PODS
from berth.plugins import Cluster, Ints, Mask
from berth.state.reservations import Tier


def levels_of(ways: Sequence[WayToMakeRoom]) -> list[Level]:
    return sorted((level for way in ways for level in way.levels()), key=lambda level: level.rank)


def within_reach(resource: str, tiers: Collection[Tier], levels: Sequence[Level], cluster: Cluster) -> Ints:
    """The most that is open on each node with all these levels gone, beside what these tiers keep."""
    used = cluster.pods.requested(resource)
    reach: Ints = cluster.nodes.allocatable(resource) - used
    if (kept := cluster.reservations.kept_in(tiers, resource)) is not None:
        reach = reach - kept
    if levels:
        reach = reach + np.minimum(sum(level.most(resource) for level in levels), used)
    return reach


def ranked_nodes(
    pod: Pod,
    demands: Mapping[str, int],
    untried: Mask,
    levels: Sequence[Level],
    cluster: Cluster,
    random: Random | None,
) -> Iterator[tuple[Rank, str]]:
    """Each node's name, after the lowest rank that the worst of its victims could have."""
    if not levels:
        return iter(())
    tiers = cluster.reservations.barring(pod)
    spare = {name: within_reach(name, tiers, (), cluster) - amount for name, amount in demands.items()}
    lack = np.maximum.reduce([-spare[name] / amount for name, amount in demands.items()]).clip(min=0)
    untried, found = untried.copy(), list[tuple[Rank, Ints]]()
    for level in levels:
        enough = untried & (level.most(PODS) > 0)
        for name in spare:
            spare[name] = spare[name] + level.most(name)
            enough &= spare[name] >= 0
        untried &= ~enough
        # Each search begins elsewhere, or many would all compare the same few of the equal nodes.
        rows = enough.nonzero()[0]
        rows = np.roll(rows, random.randrange(len(rows) or 1) if random else 0)
        found.append((level.rank, rows[np.argsort(lack[rows], kind="stable")]))
    # A copy, since rows move while the search is paused.
    nodes = cluster.nodes.at(slice(None))
    return ((rank, nodes[row].name) for rank, rows in found for row in rows)
