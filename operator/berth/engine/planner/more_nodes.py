"""How many more nodes a gang needs: an estimate by arithmetic, and copies with which to check it."""

from collections import Counter
from collections.abc import Sequence
from math import ceil

import numpy as np
from msgspec.structs import replace

from berth.engine.core.search import Steps
from berth.engine.core.transaction import Transaction
from berth.engine.placement import room
from berth.engine.placement.room import Member
from berth.engine.planner.layouts import Layout
from berth.model.nodes.node import HOSTNAME
from berth.model.policies.eviction import belongs_to_node
from berth.model.values.frozen import FrozenMap
from berth.model.values.quantity import PODS
from berth.plugins import Cluster

_MOST_COPIES = 1000
_MOST_KINDS = 32
_MOST_CHANGES, _CHANGES_IN_A_COPY = 6000, 5
"""Each pause undoes the copies too, and one node takes as long as so many pods."""


def nodes_needed(
    members: Sequence[Member], need: int, layout: Layout, levels: room.Levels, cluster: Cluster
) -> tuple[int, str] | None:
    """How many, like which node, would hold the members that the layout lacks."""
    placed = layout.nodes
    left = sorted(
        (m for m in members if m.pod.uid not in placed), key=lambda m: max(m.pod.requests.values(), default=0)
    )
    missing = left[: need - len(placed)]
    kinds = {member.pod.spec: member for member in missing}
    if len(kinds) > _MOST_KINDS:
        return None
    able = np.logical_and.reduce([room.suitable(m.pod, m.profile, cluster) for m in kinds.values()])
    if placed and (row := cluster.nodes.row(layout.placements[0].node)) is not None:
        codes = cluster.nodes.labelled(levels).codes
        able &= codes == codes[row]
    if not np.count_nonzero(able):
        return None
    total = room.demand(member.pod for member in missing)
    bulk = np.maximum.reduce([n / cluster.nodes.allocatable(name).clip(min=1) for name, n in total.items()])
    like = cluster.nodes[int(np.where(able, bulk, np.inf).argmin())]
    daemons, count = room.demand(filter(belongs_to_node, cluster.pods.on(like.name))), 0
    for spec, pods in Counter(member.pod.spec for member in missing).items():
        size = room.demand([kinds[spec].pod])
        if (
            each := min((like.allocatable.get(name, 0) - daemons[name]) // n for name, n in size.items())
        ) < 1:
            return None
        count += ceil(pods / (1 if room.one_to_a_node(spec) else each))
    changes = len(members) + count * (_CHANGES_IN_A_COPY + daemons[PODS])
    return (count, like.name) if count <= _MOST_COPIES and changes <= _MOST_CHANGES else None


def add_copies(count: int, name: str, cluster: Cluster, transaction: Transaction) -> Steps[None]:
    like, daemons = cluster.nodes.get(name), list(filter(belongs_to_node, cluster.pods.on(name)))
    assert like is not None
    # No node's name has a space.
    for copy in (f"copy {number}" for number in range(count)):
        transaction.put(
            replace(
                like,
                uid=copy,
                name=copy,
                labels=FrozenMap(like.labels | {HOSTNAME: copy}),
                images=FrozenMap(),
            )
        )
        for pod in daemons:
            transaction.put(replace(pod, uid=f"{copy} {pod.uid}", node_name=copy))
        yield False
