"""Moving pods to other nodes, under a RebalancePolicy with the goal MakeRoom. No work is lost that way."""

from collections.abc import Iterator, Sequence

from berth.engine.core.search import Steps
from berth.engine.core.transaction import Placement, Transaction
from berth.engine.core.victims import Fate, Victim, pods_of
from berth.engine.hooks.filtering import fits_on
from berth.engine.placement import room
from berth.engine.placement.room import Member
from berth.engine.planner.ways.way import Level, Site, WayToMakeRoom
from berth.engine.rebalancing.plans import Move, MovePlan
from berth.engine.rebalancing.relocation import Relocator
from berth.model.pods.rank import outranks
from berth.model.values.quantity import PODS

_RANK = (0, 0)


class MovePods(WayToMakeRoom):
    takes_whole_jobs, may_fail = False, True

    def __init__(
        self, relocator: Relocator, members: Sequence[Member], most_moves: int | None = None
    ) -> None:
        self._relocator, self._cluster, self._most_moves = relocator, relocator.core.cluster, most_moves
        self._own = {member.pod.uid for member in members}
        self._members = members
        self._placements: list[Placement] = []
        self._targets: set[str] = set()

    def levels(self) -> Iterator[Level]:
        """A move frees no room in all. Room that is being freed does not count, since it may be slow."""
        pod, profile, _ = self._members[0]
        demands = (each for each in profile.fit.demands(pod, self._cluster) if each[0] != PODS)
        if len(self._members) > 1 or all(
            room.free(self._cluster, name).sum(dtype=float) >= amount for name, amount in demands
        ):
            yield Level(_RANK, self._cluster.pods.requested)

    def note(self, placement: Placement) -> None:
        self._placements.append(placement)
        self._targets.update(victim.target for victim in placement.victims)

    def forget(self) -> None:
        self._placements, self._targets = [], set()

    def candidate(self, victim: Victim, site: Site) -> bool:
        [pod] = victim.pods
        is_own = all(each.uid in self._own for each in self._cluster.reservations.kept_on(site.node))
        if not site.node or site.node in self._targets or outranks(pod, site.member.pod):
            return False
        if not (
            self._relocator.may_leave(site.node, despite_holders=is_own) and self._relocator.is_movable(pod)
        ):
            return False
        # Moving the largest pods takes the fewest moves. Nothing is lost, so priority and age do not count.
        victim.fate, victim.rank, victim.order = Fate.MOVED, _RANK, -room.shares(pod, self._cluster)
        victim.priority, victim.started = 0, 0.0
        return True

    def vacate(self, victims: Sequence[Victim], site: Site, transaction: Transaction) -> Steps[bool]:
        if self._most_moves is not None and len(victims) > self._most_moves:
            return False
        largest_first = sorted(victims, key=lambda victim: victim.order)
        coming = [site.member.pod, *(each.pod for each in self._placements if each.node == site.node)]
        if not self._relocator.would_bear(site.node, coming, pods_of(victims)):
            return False
        sources = {site.node, *(each.node for each in self._placements if each.victims)}
        moves = yield from self._relocator.move_all(pods_of(largest_first), transaction, sources)
        for victim, move in zip(largest_first, moves or (), strict=False):
            victim.target = move.target
        return moves is not None

    def plan(self, placements: Sequence[Placement]) -> MovePlan | None:
        """None if a pod may no longer be moved, or none need be."""
        victims = [victim for placement in placements for victim in placement.victims]
        moved = [victim for victim in victims if victim.fate is Fate.MOVED]
        rules = [self._relocator.rule_for(victim.pods[0]) for victim in moved]
        moves = [Move(v.pods[0], v.target, rule) for v, rule in zip(moved, rules, strict=True) if rule]
        if not moves or len(moves) < len(moved):
            return None
        by_uid = {member.pod.uid: member for member in self._members}
        places = [by_uid[each.pod.uid]._replace(promised=each.node) for each in placements]
        return MovePlan(
            self._relocator,
            moves,
            f"to make room for a waiting {'gang' if self._members[0].pod.gang else 'pod'}",
            lambda plan, source: _still_fit(plan, [m for m in places if m.promised == source], source),
            {each.pod.uid: each.node for each in placements},
            list(pods_of(victim for victim in victims if victim.fate is Fate.LEAVING)),
        )


def _still_fit(plan: MovePlan, members: Sequence[Member], source: str) -> bool:
    cluster = plan.relocator.core.cluster
    row, leaving = (
        cluster.nodes.row(source),
        [pod for pod in cluster.pods.on(source) if pod in cluster.leaving],
    )
    with Transaction(cluster) as transaction:
        for pod in (*(move.pod for move in plan.moves), *leaving):
            if pod.node_name == source:
                transaction.remove(pod.uid)
        return row is not None and all(
            fits_on(pod, profile.node_filters, profile, cluster, row) for pod, profile, _ in members
        )
