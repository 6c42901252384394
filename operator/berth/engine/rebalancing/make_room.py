"""MakeRoom: each plan lets a waiting pod or gang in, and every pod that it moves has a place too."""

from collections.abc import Callable, Iterator, Sequence
from itertools import filterfalse, islice
from math import inf

import numpy as np

from berth.engine.core.search import Steps
from berth.engine.core.transaction import Placement, Transaction
from berth.engine.gangs import room
from berth.engine.gangs.room import Member
from berth.engine.hooks.filtering import Verdict, assess, fits_on
from berth.engine.rebalancing.plans import Move, Plan
from berth.engine.rebalancing.relocation import Relocator
from berth.model.pods.pod import Pod
from berth.model.pods.rank import outranks
from berth.model.values.quantity import PODS
from berth.plugins import Cluster, Ints
from berth.state.store import Store

MAKING_ROOM = " Berth is moving other pods to make room for it."


class Clearing:
    """Places pods by moving others out of their way, inside a transaction. For a gang it is a rescue."""

    def __init__(
        self, relocator: Relocator, tries: int = 200, compared: int = 8, most_moves: float = inf
    ) -> None:
        """It tries so many nodes for each pod, and stops once it has `compared` that can be cleared."""
        self._relocator, self._cluster = relocator, relocator.core.cluster
        self._tries, self._compared, self._most_moves = tries, compared, most_moves
        self._moves: dict[str, Move] = {}
        """The latest for each pod, which may have been rolled back since."""
        self._leaving: set[str] = set()
        """The victims that were on their way out when they were chosen, and so have no move."""

    def room(self, resource: str) -> Ints:
        return self._cluster.nodes.allocatable(resource)

    def plan(self, members: Sequence[Member], placements: Sequence[Placement]) -> Plan:
        going = [victim for placement in placements for victim in placement.victims]
        staying = filterfalse(self._relocator.core.removals.is_leaving, going)
        moves = [self._moves[pod.uid] for pod in staying if pod.uid not in self._leaving]
        moved, by_uid = {move.pod.uid for move in moves}, {member.pod.uid: member for member in members}
        places = [by_uid[each.pod.uid]._replace(promised=each.node) for each in placements]
        return Plan(
            self._relocator,
            moves,
            f"to make room for a waiting {'gang' if members[0].pod.gang else 'pod'}",
            lambda plan, source: _still_fit(plan, [m for m in places if m.promised == source], source),
            {each.pod.uid: each.node for each in placements},
            [pod for pod in going if pod.uid not in moved],
        )

    def rescue(self, member: Member, verdict: Verdict, transaction: Transaction) -> Steps[Placement | None]:
        """The transaction then shows the moves. Its victims are the pods that leave."""
        found: list[tuple[int, int, str]] = []
        for name in islice(self._nearest(member, verdict, transaction.placements), self._tries):
            checkpoint = transaction.checkpoint()
            placement = yield from self._clear(member, name, transaction)
            if placement is not None:
                if len(placement.victims) == 1 or name == member.promised:
                    return placement
                found.append((len(placement.victims), len(found), name))
            transaction.rollback(checkpoint)
            if len(found) == self._compared:
                break
            yield False
        checkpoint = transaction.checkpoint()
        if not found or (placement := (yield from self._clear(member, min(found)[2], transaction))) is None:
            transaction.rollback(checkpoint)
            return None
        return placement

    def _nearest(self, member: Member, verdict: Verdict, placed: Sequence[Placement]) -> Iterator[str]:
        """By the number of pods of the node's usual size that would have to go."""
        cluster, demands = self._cluster, dict(member.profile.fit.demands(member.pod, self._cluster))
        if not has_room_in_total(demands, cluster):
            return
        share = [
            (amount - room.free(cluster, name)).clip(min=0) / cluster.pods.requested(name).clip(min=1)
            for name, amount in demands.items()
        ]
        cost = np.maximum.reduce(share) * cluster.pods.tenants() - cluster.nodes.named(member.promised) * 1e9
        rows: Ints = np.flatnonzero(verdict.curable() & ~verdict.feasible)
        targets = {move.target for move in self._moves_for(placed)}
        for node in cluster.nodes.at(rows[np.argsort(cost[rows], kind="stable")]):
            own = [holder.uid for holder in cluster.reservations.kept_on(node.name)] == [member.pod.uid]
            if node.name not in targets and self._relocator.may_leave(node.name, despite_holders=own):
                yield node.name

    def _clear(self, member: Member, name: str, transaction: Transaction) -> Steps[Placement | None]:
        (pod, profile, _), cluster, relocator = member, self._cluster, self._relocator
        placed = {each.pod.uid for each in transaction.placements}
        present = [other for other in cluster.pods.on(name) if other.uid not in placed]
        leaving = list(filter(relocator.core.removals.is_leaving, present))
        movable = [each for each in present if not outranks(each, pod) and relocator.is_movable(each)]
        movable.sort(key=lambda other: room.shares(other, cluster))
        sources = {name, *(each.node for each in transaction.placements if each.victims)}
        for other in leaving:
            transaction.remove(other.uid)
        start, tried = transaction.checkpoint(), []
        # Keeping small pods takes the fewest moves. Keeping large ones moves pods that fit more easily.
        for first_to_stay in (movable, movable[::-1]):
            going = _in_the_way(member, name, first_to_stay, cluster, transaction)
            if going is None or (not going and name != member.promised) or going in tried:
                return None
            if len(going) > self._most_moves:
                continue
            tried.append(going)
            largest_first = [other for other in reversed(movable) if other.uid in going]
            coming = [pod, *(each.pod for each in transaction.placements if each.node == name)]
            if going and not relocator.would_bear(name, coming, [*largest_first, *leaving]):
                continue
            moves = yield from relocator.move_all(largest_first, transaction, sources)
            row = cluster.nodes.row(name)
            if moves is not None and row is not None and assess(pod, profile, cluster, [name]).feasible[row]:
                self._moves |= {move.pod.uid: move for move in moves}
                self._leaving = self._leaving - set(going) | {other.uid for other in leaving}
                return Placement(pod, name, (*largest_first, *leaving))
            transaction.rollback(start)
        return None

    def _moves_for(self, placed: Sequence[Placement]) -> Iterator[Move]:
        return (self._moves[pod.uid] for each in placed for pod in each.victims if pod.uid in self._moves)


def placing(member: Member, cluster: Store) -> Callable[[Clearing], Steps[list[Placement]]]:
    """The search for a pod that is in no gang."""

    def place(clearing: Clearing) -> Steps[list[Placement]]:
        with Transaction(cluster) as transaction:
            verdict = assess(member.pod, member.profile, cluster)
            placement = yield from clearing.rescue(member, verdict, transaction)
        return [placement] if placement else []

    return place


def has_room_in_total(demands: dict[str, int], cluster: Cluster) -> bool:
    """Room that is being freed does not count, so a pod may be left waiting until it is free."""
    return all(room.free(cluster, name).sum(dtype=float) >= n for name, n in demands.items() if name != PODS)


def _in_the_way(
    member: Member, node: str, pods: Sequence[Pod], cluster: Store, transaction: Transaction
) -> set[str] | None:
    """Which of these must go, if each in turn stays where it can. None if even all would be too few."""
    (pod, profile, _), row, start = member, cluster.nodes.row(node), transaction.checkpoint()
    filters, going = [profile.fit, *profile.pod_filters], set()
    if row is None:
        return None
    for other in pods:
        transaction.remove(other.uid)
    possible = fits_on(pod, filters, profile, cluster, row)
    for other in pods if possible else ():
        checkpoint = transaction.checkpoint()
        transaction.put_back(other)
        if not fits_on(pod, filters, profile, cluster, row):
            going.add(other.uid)
            transaction.rollback(checkpoint)
    transaction.rollback(start)
    return going if possible else None


def _still_fit(plan: Plan, members: Sequence[Member], source: str) -> bool:
    core = plan.relocator.core
    cluster, row = core.cluster, core.cluster.nodes.row(source)
    with Transaction(cluster) as transaction:
        for pod in (
            *(move.pod for move in plan.moves),
            *filter(core.removals.is_leaving, cluster.pods.on(source)),
        ):
            if pod.node_name == source:
                transaction.remove(pod.uid)
        return row is not None and all(
            fits_on(pod, profile.node_filters, profile, cluster, row) for pod, profile, _ in members
        )
