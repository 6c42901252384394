"""The one table of room that is held for pods that are not bound yet.

A row is filed under the UID of the pod that it is for, and ends with that pod. Rows that other pods must
keep clear of are summed by node and tier, so a pod that only needs resources pays one subtraction for
all of them.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from enum import Enum
from itertools import filterfalse
from typing import NamedTuple

import numpy as np

from berth.model.gangs.gang import Gang
from berth.model.pods.constraints import PodTerm
from berth.model.pods.pod import Pod
from berth.model.pods.rank import outranks
from berth.model.policies.queue import SYSTEM_PRIORITY
from berth.model.values.quantity import PODS
from berth.state.quotas import Ask, Quotas, is_system
from berth.state.table import Ints, Table
from berth.state.tallies import Tallies


class Purpose(Enum):
    BINDING = "binding"
    """Its Binding is on its way. The pod counts as placed, so the row yields to nobody."""
    PRE_BIND = "pre-bind"
    """The same, while its plugins' writes come first."""
    NOMINATION = "nomination"
    """Room is being made for it. Like the next three, the row yields to pods that outrank this one."""
    GANG = "gang"
    """Its gang has waited too long, or is partly bound."""
    REPLACEMENT = "replacement"
    """The pod does not exist yet: a controller will make it, in the place of one that was evicted."""
    MOVE = "move"
    """The same, for a pod that is yet to be evicted. So it does not count toward a Queue a second time."""
    SPOKEN_FOR = "spoken for"
    """A replacement that may never come. The row yields to every pod, but not to another eviction."""
    EARMARKED = "earmarked"
    """For a pod that waits to be drained. It yields to every pod, and to a more important one's eviction."""
    REHEARSED = "rehearsed"
    """For a pod that a dry run would have drained. It yields to all but that dry run's later evictions."""


PLACED = (Purpose.BINDING, Purpose.PRE_BIND)
KEEPS_ROOM_ON = " Room that comes free is kept for this member on "
"""Ends the message of a gang's member, where the next leader and `berth explain` read it."""
USING_QUOTA = (Purpose.NOMINATION, Purpose.REPLACEMENT)
_KEPT = (Purpose.NOMINATION, Purpose.GANG, Purpose.REPLACEMENT, Purpose.MOVE)


class Terms(NamedTuple):
    """Who may use a gang's room while it waits."""

    guaranteed: bool = False
    """If not, any pod within its Queue's guarantee."""
    gang: Gang | None = None
    reclaims_for: str | None = None
    """The gang's Queue, if it could reclaim: then any pod of another that only borrows."""
    starts_by: float | None = None
    """Any pod whose deadline ends it by then."""
    promised: bool = False


PROMISED = Terms(promised=True)
"""For the replacement of a pod that ran until Berth moved it. The row yields to system pods alone."""


class Tier(NamedTuple):
    """Rows that yield to the same pods."""

    priority: int
    terms: Terms
    rationed: bool
    """Room that counts toward a Queue. It yields to system pods alone, or victims would take it back."""
    unrationed: bool
    """The same, for a pod of Berth's that wants nothing rationed. It yields to no borrower."""


class Reservation(NamedTuple):
    pod: Pod
    """As it would be on its node."""
    purpose: Purpose
    terms: Terms = Terms()

    @property
    def uid(self) -> str:
        return self.pod.uid

    @property
    def node(self) -> str:
        return self.pod.node_name

    def holder(self, namespace: str) -> str:
        """In words. A pod's event may name only what is in its own namespace."""
        pod, own = self.pod, self.pod.namespace == namespace
        if self.purpose is Purpose.GANG and pod.gang is not None:
            return pod.gang.title if own else "a PodGroup of another namespace"
        name = f"pod {pod.name}" if own else "a pod of another namespace"
        if self.purpose is Purpose.NOMINATION:
            return f"{name}, which is nominated to it"
        return (
            f"{name}, which is about to be bound" if self.purpose in PLACED else f"the replacement of {name}"
        )


def shown_by(pod: Pod) -> Reservation | None:
    """What a pending pod's status says is kept for it."""
    if pod.nominated_node:
        return Reservation(pod.on(pod.nominated_node), Purpose.NOMINATION)
    condition = pod.scheduled if pod.conditions and pod.gang else None
    _, says, node = condition.message.rpartition(KEEPS_ROOM_ON) if condition else ("", "", "")
    return Reservation(pod.on(node.removesuffix(".")), Purpose.GANG) if says else None


def _borrows(ask: Ask, quotas: Quotas) -> bool:
    return bool(ask.amounts) and not quotas.borrows_nothing(ask)


class Reservations:
    def __init__(self, table: Table, quotas: Quotas) -> None:
        self._quotas = quotas
        self.clock: Callable[[], float] = float
        """The engine's time."""
        self._rows: dict[str, Reservation] = {}
        self._kept: dict[str, dict[str, Pod]] = {}
        self._amounts = Tallies(table, np.int64, columns=128)
        self._tiers: Counter[Tier] = Counter()
        self._tier_of: dict[str, Tier] = {}
        self.promised: dict[str, Pod] = {}
        self.shunning: Counter[PodTerm] = Counter()
        """The required anti-affinity of the pods that room is kept for."""

    def __iter__(self) -> Iterator[Reservation]:
        return iter(self._rows.values())

    def get(self, uid: str) -> Reservation | None:
        return self._rows.get(uid)

    def node_of(self, uid: str, *purposes: Purpose) -> str:
        """Empty if the pod has no row, or none for one of the purposes that are given."""
        row = self._rows.get(uid)
        return row.node if row is not None and (not purposes or row.purpose in purposes) else ""

    def nodes(self) -> Collection[str]:
        """Those with room that is kept for a pod that is not placed there yet."""
        return self._kept.keys()

    def kept_on(self, node: str) -> Collection[Pod]:
        return self._kept[node].values() if node in self._kept else ()

    def keeps_unseen(self, node: str) -> bool:
        """Whether the node has room kept that no pod's nomination shows."""
        return node in self._kept and any(
            self._rows[uid].purpose is not Purpose.NOMINATION for uid in self._kept[node]
        )

    def claimed_for_queues(self) -> list[str]:
        """The nodes with room that yields to system pods alone."""
        return [node for node, kept in self._kept.items() if any(self._tier_of[uid].rationed for uid in kept)]

    def yields_only_to_system_pods(self, uid: str) -> bool:
        tier = self._tier_of.get(uid)
        return tier is not None and (tier.rationed or tier.terms.promised)

    def promised_before(self, pod: Pod) -> Collection[Pod]:
        """The replacements of moved pods that this pod must leave a place for."""
        return () if pod.uid in self.promised or is_system(pod) else self.promised.values()

    def barring(self, pod: Pod) -> tuple[Tier, ...]:
        """The tiers whose room this pod may not take."""
        return tuple(filterfalse(self._yielding_to(pod), self._tiers)) if self._tiers else ()

    def within(self, tiers: Collection[Tier], node: str) -> list[Pod]:
        return [holder for holder in self.kept_on(node) if self._tier_of[holder.uid] in tiers]

    def ahead_of(self, pod: Pod, node: str) -> list[Pod]:
        """The pods whose room on that node this pod may not take."""
        if node not in self._kept:
            return []
        yields = self._yielding_to(pod)
        return [h for h in self.kept_on(node) if h.uid != pod.uid and not yields(self._tier_of[h.uid])]

    def kept_from(self, pod: Pod, resource: str, by_peers: bool = True) -> Ints | None:
        """The sum of those pods' requests on each node, or of those outside its gang. None is all zeros."""
        total, tiers = None, [tier for tier in self.barring(pod) if by_peers or tier.terms.gang != pod.gang]
        for tier in tiers:
            column = self._amounts.column((tier, resource))
            total = column if total is None else total + column
        if total is not None and self._tier_of.get(pod.uid) in tiers:
            own = self._rows[pod.uid]
            total, row = total.copy(), self._amounts.row_of(own.node)
            if row is not None:
                total[row] -= own.pod.takes(resource)
        return total

    def _yielding_to(self, pod: Pod) -> Callable[[Tier], bool]:
        quotas, own, deadline = self._quotas, pod.gang, pod.spec.deadline
        ask = quotas.ask_of(pod) if quotas.active and not is_system(pod) else None
        is_guaranteed = ask is not None and quotas.is_guaranteed(ask)

        def yields(tier: Tier) -> bool:
            guaranteed, gang, reclaims_for, starts_by, promised = tier.terms
            if promised and not is_system(pod):
                return False
            if starts_by is not None and own != gang and 0 < deadline <= starts_by - self.clock():
                return True
            if ask is not None and (tier.rationed or (tier.unrationed and _borrows(ask, quotas))):
                return False
            # A critical pod is outside all sharing, and would take its room straight back.
            is_critical = tier.priority >= SYSTEM_PRIORITY
            if ask is None or is_critical or is_guaranteed == guaranteed or own == gang:
                return outranks(pod, tier.priority)
            return is_guaranteed or (reclaims_for not in (None, ask.queue.name) and quotas.only_borrows(ask))

        return yields

    # The rest is for the Store alone.

    def _replace(self, uid: str, new: Reservation | None) -> Reservation | None:
        old = self._rows.pop(uid, None)
        self.promised.pop(uid, None)
        if old is not None and old.purpose in _KEPT:
            self._tally(old.pod, self._tier_of.pop(uid), -1)
            del self._kept[old.node][uid]
            if not self._kept[old.node]:
                del self._kept[old.node]
        if new is not None:
            self._rows[uid] = new
            if new.terms.promised:
                self.promised[uid] = new.pod
            if new.purpose in _KEPT:
                quotas = self._quotas
                queued = new.purpose in USING_QUOTA and quotas.active and quotas.serves(new.pod)
                rationed = queued and bool(quotas.demand(new.pod))
                self._tier_of[uid] = Tier(new.pod.priority, new.terms, rationed, queued and not rationed)
                self._tally(new.pod, self._tier_of[uid], +1)
                self._kept.setdefault(new.node, {})[uid] = new.pod
        return old

    def _tally(self, pod: Pod, tier: Tier, sign: int) -> None:
        held = *pod.held.items(), (PODS, 1)
        self._amounts.add_all((((tier, name), amount) for name, amount in held), pod.node_name, sign)
        self._tiers[tier] += sign
        if not self._tiers[tier]:
            del self._tiers[tier]
        for term in pod.spec.pod_terms:
            if term.weight is None and not term.attracts:
                self.shunning[term] += sign
                if not self.shunning[term]:
                    del self.shunning[term]

    def _node_added(self, name: str, row: int) -> None:
        self._amounts.node_added(name, row)
