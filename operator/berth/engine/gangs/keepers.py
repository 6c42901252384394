"""Which gangs keep the room that comes free, and who may use it meanwhile."""

from collections import Counter
from collections.abc import Iterable, Sequence
from heapq import nsmallest
from typing import NamedTuple

from berth.engine.core.transaction import Placement
from berth.engine.gangs import room
from berth.model.pods.pod import Pod
from berth.model.policies.eviction import belongs_to_node
from berth.plugins import Cluster
from berth.state.reservations import Terms

MOST_KEEPERS = 4
"""Kept room stands idle, so the gangs behind these keep none."""


class Claim(NamedTuple):
    """The lowest keeps room first."""

    unbegun: bool
    share: float
    since: float
    name: tuple[str, str]


def first_claims(claims: Iterable[Claim]) -> list[Claim]:
    return nsmallest(MOST_KEEPERS, claims)


def unswapped(
    planned: list[Placement], earlier: list[Placement], members: Sequence[room.Member], cluster: Cluster
) -> list[Placement]:
    """The earlier places, if alike members would only trade them.

    Each move wakes the other gangs that keep room on the node, so two could wake each other for ever.
    """
    if {(p.pod.uid, p.node) for p in planned} == {(p.pod.uid, p.node) for p in earlier}:
        return planned
    kinds = {pod.uid: profile.signature(pod, cluster) for pod, profile, _ in members}
    now, before = (Counter((kinds[p.pod.uid], p.node) for p in each) for each in (planned, earlier))
    return earlier if now == before else planned


def terms_for(kept: Sequence[Placement], begun: bool, cluster: Cluster) -> Terms:
    pods, quotas = [placement.pod for placement in kept], cluster.quotas
    guaranteed = quotas.active and (begun or quotas.is_guaranteed(quotas.ask_of(*pods)))
    reclaims = guaranteed and not begun and all(pod.spec.may_preempt for pod in pods)
    return Terms(
        guaranteed,
        pods[0].gang,
        quotas.queue_of(pods[0]).name if reclaims else None,
        _starts_by(kept, cluster),
    )


def _starts_by(kept: Sequence[Placement], cluster: Cluster) -> float | None:
    """When the pods in the gang's way will have ended, if all their deadlines say."""
    by_node: dict[str, list[Pod]] = {}
    for pod, name, _ in kept:
        by_node.setdefault(name, []).append(pod)
    latest = float("-inf")
    for name, members in by_node.items():
        node, present = cluster.nodes.get(name), cluster.pods.on(name)
        wanted = room.demand(members)
        lack = Counter(
            {
                r: n + sum(p.takes(r) for p in present) - (node.allocatable.get(r, 0) if node else 0)
                for r, n in wanted.items()
            }
        )
        ending = (
            (p.started + p.spec.deadline, p)
            for p in present
            if p.spec.deadline and p.started is not None and not belongs_to_node(p)
        )
        for end, pod in sorted(ending, key=lambda pair: pair[0]):
            if +lack:
                latest = max(latest, end)
                lack.subtract({resource: pod.takes(resource) for resource in wanted})
        if +lack:
            return None
    return latest
