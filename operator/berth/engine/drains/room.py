"""Finds the node for a drained pod's replacement.

An eviction takes no room that is held for another pod, so ten pods do not leave for one free slot. Held room
is summed by node. The pods that it is held for are put in place only where sums are not enough, so the cost
of an eviction does not grow with the number that came before it.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from random import Random

import numpy as np
from msgspec.structs import replace

from berth.engine.core.search import Search, if_any
from berth.engine.core.transaction import Transaction
from berth.engine.hooks.filtering import Verdict, assess
from berth.engine.hooks.packing import packing_rule
from berth.engine.hooks.preferences import no_worse_than
from berth.engine.hooks.promises import ties
from berth.engine.hooks.scoring import Ranking
from berth.engine.mechanisms import Core
from berth.engine.policies.profile import Profile
from berth.engine.rebalancing.breaches import lasting_company
from berth.model.errors import BerthError
from berth.model.pods.pod import Pod
from berth.model.policies.rebalance import Refuge
from berth.model.storage.storage import Claim
from berth.model.values.quantity import MEMORY, is_extended
from berth.model.workloads.successor import replacement_of, with_new_claims, with_next_scheduler
from berth.plugins import Cluster, Mask, Plugin, Rejection
from berth.plugins.devices.wants import class_serving
from berth.plugins.nodes.node_draining import no_escape
from berth.state.held import Counts, takes_more_than_resources
from berth.state.reservations import Purpose, Reservation

_SCORED_ROWS = 4
"""The scores see this many of the workload's latest replacements, so that those do not all go to one node."""
_MOST_TENTATIVE_ROWS = 32
"""Earmarks and dry runs evict nothing, so beyond this many of them their sums will do."""
_TENTATIVE = (Purpose.EARMARKED, Purpose.REHEARSED)
_REFUGE_SECONDS = 3600.0


class StillPreparing(Exception):
    """The pod is costly to judge, and that has had its slice of time. Ask again at the next step."""


class RoomFinder:
    """Chooses a node for a drained pod's replacement, allowing for the room that is held for others."""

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
        counts = partial(_counts, pod.priority, purpose is Purpose.REHEARSED)
        node = self._best_node(pod, successor, profile, counts)
        # A replacement that another scheduler will place needs room too, but none must be kept from that one.
        return with_next_scheduler(successor, pod, self._cluster.objects.get).on(node)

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
            rows = [*self._rows_that_matter_anywhere(coming, profile, counts), *self._rows_that_were_lost()]
            self._put_in_place(rows, profile, transaction)
            if refusal := profile.why_no_replacement(coming, cluster):
                raise BerthError(f"its replacement would not be admitted: {refusal.removesuffix('.')}")
            feasible, tried = self._feasible(pod, coming, profile, counts), set[str]()
            while True:
                favoured = self._away_from_the_next_drain(pod, coming, profile, feasible)
                best, _ = Ranking(coming, profile, cluster, favoured).pick(self._random)
                name = cluster.nodes[best].name
                # Host ports and limits on volumes concern one node, so only the chosen one's rows matter.
                rows = cluster.held.claiming_on(name) if takes_more_than_resources(coming) else []
                if name in tried or not (rows := _in_the_way(rows, counts)):
                    return name
                tried.add(name)
                self._put_in_place(rows, profile, transaction)
                if (feasible := self._feasible(pod, coming, profile, counts))[best]:
                    return name

    def _feasible(self, pod: Pod, coming: Pod, profile: Profile, counts: Counts) -> Mask:
        cluster = self._cluster
        verdict = assess(coming, profile, cluster, reserved=())
        spoken_for = cluster.held.crowded(profile.fit.demands(coming, cluster), counts)
        own = [
            Rejection(no_escape(coming, pod.node_name, cluster), "node(s) would evict it too"),
            Rejection(~lasting_company(coming, cluster), "node(s) were near only to pods that are leaving"),
            Rejection(spoken_for, "node(s) had room that is kept for other pods"),
        ]
        findings = [*verdict.findings, *((Plugin(), [rejection]) for rejection in own)]
        verdict = Verdict(len(cluster.nodes), findings, verdict.refusal)
        if not np.count_nonzero(verdict.feasible):
            raise BerthError(f"its replacement would fit nowhere: {verdict.message().removesuffix('.')}")
        return verdict.feasible

    def _put_in_place(self, rows: list[Reservation], profile: Profile, transaction: Transaction) -> None:
        for row in rows:
            if original := self._originals.get(row.uid):
                transaction.remove(original)
            transaction.stand_in(row.pod, profile)

    def sent(self, pod: Pod, node: str) -> None:
        """Notes that a drain has sent the pod to this node.

        Consolidate then leaves the node alone for a while, or it would move the pod once more.
        """
        core, now = self._core, self._core.timers.now
        core.moved_load.add(pod, node)
        if packing_rule(pod, self._cluster):
            core.ledger.put(refuge := Refuge(f"Refuge//{node}", "", node, now - now % 60))
            core.timers.at(refuge.uid, now + _REFUGE_SECONDS, partial(core.ledger.delete, refuge.uid))

    def _away_from_the_next_drain(self, pod: Pod, coming: Pod, profile: Profile, feasible: Mask) -> Mask:
        """Narrows the feasible nodes to those that are unlikely to be drained next, if there are any.

        Under Consolidate a pod would join a node in use, which in a rolling drain is the next to go.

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
        # A refuge may still look empty, while its first pod is on its way.
        return next((nodes for nodes in (fresh & refuges, fresh) if nodes.any()), feasible)

    def _rows_that_matter_anywhere(self, coming: Pod, profile: Profile, counts: Counts) -> list[Reservation]:
        cluster, held = self._cluster, self._cluster.held
        if profile.has_own_plugins:
            return _in_the_way(held, counts)
        nearby = held.perhaps_tied_to(coming)
        return _in_the_way(
            chain(
                (row for row in nearby if any(ties(coming, row.pod, cluster))),
                held.claiming() if _draws_on_shared_stock(coming, cluster) else (),
                self._core.replacements.latest_rows(cluster.workloads.key_of(coming), _SCORED_ROWS),
            ),
            counts,
        )

    def _rows_that_were_lost(self) -> Iterator[Reservation]:
        """Reservations for the replacements that could not be bound at once.

        They have lost their nominations, but still need that room.
        """
        for replacement in self._core.replacements.pending():
            waiting, target = self._core.queue.get(replacement.uid), replacement.record.target
            if waiting is not None and target and self._cluster.reservations.get(replacement.uid) is None:
                yield Reservation(waiting.pod.on(target), Purpose.SPOKEN_FOR)


def _in_the_way(rows: Iterable[Reservation], counts: Counts) -> list[Reservation]:
    distinct = {row.uid: row for row in rows if counts(row.purpose, row.pod.priority)}.values()
    tentative = [row for row in distinct if row.purpose in _TENTATIVE]
    return [*(row for row in distinct if row.purpose not in _TENTATIVE), *tentative[-_MOST_TENTATIVE_ROWS:]]


def _draws_on_shared_stock(pod: Pod, cluster: Cluster) -> bool:
    """Whether it needs a device or a new volume, of which a pod on another node could take the last."""
    claims = (cluster.objects.get(Claim, use.name, use.namespace) for use in pod.volumes.claims)
    return (
        bool(pod.device_claims)
        or any(class_serving(name, cluster) for name in pod.requests if is_extended(name))
        or any(claim is not None and not claim.bound for claim in claims)
    )


def _row_uid(uid: str, purpose: Purpose) -> str:
    return f"{purpose.value} for {uid}"


def _counts(own_priority: int, dry: bool, purpose: Purpose, priority: int) -> bool:
    if purpose is Purpose.EARMARKED:
        return priority >= own_priority
    return dry or purpose is not Purpose.REHEARSED
