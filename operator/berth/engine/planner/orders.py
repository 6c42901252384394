"""Other ways to go through a gang's members, for when placing the largest first has failed."""

from collections.abc import Hashable, Iterator

import numpy as np

from berth.engine.core.search import Steps
from berth.engine.hooks.filtering import assess
from berth.engine.placement import room
from berth.engine.placement.room import Member
from berth.engine.planner.blaming import blaming
from berth.engine.planner.confining import On, filtered_by
from berth.engine.planner.search import RoomSearch
from berth.state.store import Store

_NODES_TRIED = 6


def weakest_first(members: list[Member]) -> list[Member]:
    """The members that cannot preempt may need the free room that others took. Empty if none do."""
    order = sorted(members, key=lambda m: (m.pod.spec.may_preempt, m.pod.priority))
    differs = any(one is not other for one, other in zip(members, order, strict=True))
    return order if differs else []


def beginning_with_the_roomiest(members: list[Member], cluster: Store) -> list[Member]:
    """A claim that members share may tie them all to the first one's node. Empty if they have none."""
    pod, profile, _ = members[0]
    if pod.claims_nothing:
        return []
    with blaming(pod):
        feasible = assess(pod, profile, cluster).feasible
    if not feasible.any():
        return []
    row = int(np.where(feasible, room.slack(pod, cluster), -np.inf).argmax())
    return [members[0]._replace(promised=cluster.nodes[row].name), *members[1:]]


def all_on_one_node(
    members: list[Member], need: int, search: RoomSearch, cluster: Store
) -> Iterator[list[Member]]:
    """For members that share a claim. A node that could be cleared for all may have room for none."""
    pod, profile, _ = members[0]
    if not any(use.name and not use.template for use in pod.device_claims):
        return
    demands, nodes = profile.fit.demands(pod, cluster), cluster.nodes
    slots = np.minimum.reduce([search.reach(name) // amount for name, amount in demands])
    rows = ((slots >= need) & room.suitable(pod, profile, cluster)).nonzero()[0]
    for name in [node.name for node in nodes.at(rows[:_NODES_TRIED])]:
        yield filtered_by(On(name), members)


def by_fussiness(members: list[Member], cluster: Store) -> Steps[list[Member]]:
    """Those with the fewest nodes or devices first. Empty if the members are all alike."""
    kinds: dict[Hashable, list[Member]] = {}
    for member in members:
        pod, profile, _ = member
        with blaming(pod):
            kinds.setdefault((pod.spec, profile.signature(pod, cluster)), []).append(member)
        yield False
    if len(kinds) == 1:
        return []
    options: dict[str, tuple[int, float]] = {}
    for alike in kinds.values():
        pod, profile, _ = alike[0]
        with blaming(pod):
            nodes = int(np.count_nonzero(assess(pod, profile, cluster).feasible))
            choices = min((p.choices(pod, cluster) for p in profile.takers(pod)), default=0)
        options |= {member.pod.uid: (nodes, choices) for member in alike}
        yield False
    return sorted(members, key=lambda member: options[member.pod.uid])
