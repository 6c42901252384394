"""Finds the node for a drained pod's replacement.

An eviction takes no room that is held for another pod, so ten pods do not leave for one free slot. Held room
is summed by node. The pods that it is held for are put in place only where sums are not enough, so the cost
of an eviction does not grow with the number that came before it.
"""

from collections.abc import Callable, Iterator
from functools import partial
from random import Random

import numpy as np
from msgspec.structs import replace

from berth.engine.core import Core
from berth.engine.hooks.filtering import Verdict, assess
from berth.engine.hooks.packing import packing_rule
from berth.engine.hooks.preferences import no_worse_than
from berth.engine.hooks.profile import Profile
from berth.engine.hooks.promises import ties
from berth.engine.hooks.scoring import Ranking
from berth.engine.transactions.search import Search, if_any
from berth.engine.transactions.transaction import Transaction
from berth.model.errors import BerthError
from berth.model.pod import Pod
from berth.model.quantity import MEMORY
from berth.model.rebalance import Refuge
from berth.model.successor import replacement_of, with_new_claims
from berth.plugins import Mask, Plugin, Rejection
from berth.plugins.node_draining import no_escape
from berth.state.held import Counts
from berth.state.reservations import PLACED, Purpose, Reservation

_SCORED_ROWS = 8
"""The scores see this many of the latest replacements, so a burst does not all go to one node."""
_MOST_TENTATIVE_ROWS = 32
"""Earmarks and dry runs evict nothing, so beyond this many of them their sums will do."""
_TENTATIVE = (Purpose.EARMARKED, Purpose.REHEARSED)
_REFUGE_SECONDS = 3600.0


class StillPreparing(Exception):
    """The pod is costly to judge, and that has had its slice of time. Ask again at the next step."""


class RoomFinder:
    def __init__(self, core: Core, profile_of: Callable[[Pod], Profile | None]) -> None:
        self._profile_of = profile_of
        self._core, self._cluster, self._random = core, core.cluster, Random(core.settings.seed)
        self._preparing: dict[str, Search] = {}
        self._originals: dict[str, str] = {}
        """By the UID of a tentative row, that of the pod that would leave."""

    def find(self, pod: Pod, purpose: Purpose) -> Pod:
        """The pod's replacement, on the node that it would get. A `BerthError` says why there is none."""
        successor = replacement_of(pod, self._cluster.objects.get)
        successor = replace(successor, uid=_row_uid(pod.uid, purpose), phase="Pending")
        if (profile := self._profile_of(successor)) is None or successor.spec.unsupported:
            raise BerthError("Berth could not place its replacement")
        self._prepare(pod.uid, successor, profile)
        counts = partial(_is_in_the_way, pod.priority, purpose is Purpose.REHEARSED)
        return successor.on(self._best_node(pod, successor, profile, counts))

    def hold_tentatively(self, pod: Pod, purpose: Purpose) -> Pod:
        """As `find`, and holds that room for a pod that is not evicted yet."""
        coming = self.find(pod, purpose)
        self._originals[coming.uid] = pod.uid
        self._core.ledger.hold(coming, coming.node_name, purpose)
        return coming

    def release(self, uid: str, purpose: Purpose) -> None:
        if self._originals.pop(row_uid := _row_uid(uid, purpose), None):
            self._core.ledger.release(row_uid)

    def forget(self, uid: str) -> None:
        self.release(uid, Purpose.REHEARSED)
        self._preparing.pop(uid, None)

    def _prepare(self, uid: str, successor: Pod, profile: Profile) -> None:
        if (search := self._preparing.pop(uid, None)) is None:
            if (steps := if_any(profile.preparation(successor, self._cluster))) is None:
                return
            search = Search(steps, self._cluster, 0)
        if not search.advance(self._core.stopwatch):
            self._preparing[uid] = search
            raise StillPreparing

    def _best_node(self, pod: Pod, successor: Pod, profile: Profile, counts: Counts) -> str:
        cluster = self._cluster
        coming, claims = with_new_claims(successor, pod, cluster.objects.get)
        with Transaction(cluster) as transaction:
            transaction.remove(pod.uid)
            for claim in claims:
                transaction.put(claim)
            for row in self._rows_to_put_in_place(coming, profile, counts):
                if original := self._originals.get(row.uid):
                    transaction.remove(original)
                transaction.stand_in(row.pod, profile)
            if refusal := profile.refusal(coming, cluster):
                raise BerthError(f"its replacement would not be admitted: {refusal[1].removesuffix('.')}")
            verdict = assess(coming, profile, cluster, reserved=())
            spoken_for = cluster.held.crowded(profile.fit.demands(coming, cluster), counts)
            own = [
                Rejection(no_escape(coming, pod.node_name, cluster), "node(s) would evict it too"),
                Rejection(spoken_for, "node(s) had room that is kept for other pods"),
            ]
            findings = [*verdict.findings, *((Plugin(), [rejection]) for rejection in own)]
            verdict = Verdict(len(cluster.nodes), findings, verdict.refusal)
            if not np.count_nonzero(verdict.feasible):
                raise BerthError(f"its replacement would fit nowhere: {verdict.message().removesuffix('.')}")
            feasible = self._away_from_the_next_drain(pod, coming, profile, verdict.feasible)
            return cluster.nodes[Ranking(coming, profile, cluster, feasible).pick(self._random)[0]].name

    def sent(self, pod: Pod, node: str) -> None:
        """Consolidate then leaves the node alone for a while, or it would move the pod once more."""
        core, now = self._core, self._core.timers.now
        core.moved_load.add(pod, node)
        if packing_rule(pod, self._cluster):
            core.ledger.put(refuge := Refuge(f"Refuge//{node}", "", node, now - now % 60))
            core.timers.at(refuge.uid, now + _REFUGE_SECONDS, partial(core.ledger.delete, refuge.uid))

    def _away_from_the_next_drain(self, pod: Pod, coming: Pod, profile: Profile, feasible: Mask) -> Mask:
        """Under Consolidate a pod would join a node in use, which in a rolling drain is the next to go.

        So it goes to a node that was empty when the drains began, if one suits it as well.
        """
        cluster = self._cluster
        if packing_rule(coming, cluster) is None:
            return feasible
        refuges = cluster.nodes.named(*(each.name for each in cluster.objects.all(Refuge)))
        fresh = feasible & (refuges | (cluster.pods.tenants() == 0))
        fresh &= self._core.moved_load.bearable_on(pod, [MEMORY], 100)
        if not fresh.any():
            return feasible
        best = int(Ranking(coming, profile, cluster, feasible).best()[0])
        fresh = no_worse_than(best, coming, profile, cluster, fresh)
        return fresh if fresh.any() else feasible

    def _rows_to_put_in_place(self, coming: Pod, profile: Profile, counts: Counts) -> list[Reservation]:
        rows = {row.uid: row for row in self._core.replacements.latest_rows(_SCORED_ROWS)}
        tentative = []
        for row in self._rows_that_sums_miss(coming, profile):
            if not counts(row.purpose, row.pod.priority):
                continue
            if row.purpose in _TENTATIVE:
                tentative.append(row)
            else:
                rows[row.uid] = row
        return [*rows.values(), *tentative[-_MOST_TENTATIVE_ROWS:]]

    def _rows_that_sums_miss(self, coming: Pod, profile: Profile) -> Iterator[Reservation]:
        cluster = self._cluster
        has_rules = bool(coming.spec.pod_terms) or any(each.required for each in coming.spec.spread)
        takes_more, has_own_plugins = _takes_more_than_room(coming), profile.has_own_plugins
        if not (has_rules or takes_more or has_own_plugins or cluster.reservations.shunning):
            return
        for row in cluster.reservations:
            holder = row.pod
            if row.purpose not in PLACED and (
                has_own_plugins
                or (takes_more and _takes_more_than_room(holder))
                or ((has_rules or holder.spec.pod_terms) and any(ties(coming, holder, cluster)))
            ):
                yield row


def _row_uid(uid: str, purpose: Purpose) -> str:
    return f"{purpose.value} for {uid}"


def _is_in_the_way(own_priority: int, dry: bool, purpose: Purpose, priority: int) -> bool:
    if purpose is Purpose.EARMARKED:
        return priority >= own_priority
    return dry or purpose is not Purpose.REHEARSED


def _takes_more_than_room(pod: Pod) -> bool:
    return not pod.claims_nothing or bool(pod.spec.host_ports)
