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
from berth.model.pods.rank import is_system, outranks
from berth.model.values.frozen import EMPTY
from berth.model.values.quantity import PODS, Resources
from berth.state.quotas import Quotas
from berth.state.table import Ints, Mask, Table
from berth.state.tallies import Tallies


class Purpose(Enum):
    BINDING = "binding"
    """Its Binding is on its way. The pod counts as placed, so the row yields to nobody."""
    PRE_BIND = "pre-bind"
    """The same, while its plugins' writes come first."""
    NOMINATION = "nomination"
    """Room is being made for it. `berth.engine.sharing` says to whom this row and the next three yield."""
    WAITING = "waiting"
    """Its job is first in line and has waited too long, or is a gang that is partly bound."""
    REPLACEMENT = "replacement"
    """The pod does not exist yet: a controller will make it, in the place of one that was evicted."""
    MOVE = "move"
    """The same, for a pod that is yet to be evicted. So it does not count toward a Queue a second time."""
    PLANNING = "planning"
    """Only in a what-if, and on no node. The pod's job may pass the jobs that keep room in other Queues."""
    SPOKEN_FOR = "spoken for"
    """A replacement that may never come. The row yields to every pod, but not to another eviction."""
    EARMARKED = "earmarked"
    """For a pod that waits to be drained. It yields to every pod, and to a more important one's eviction."""
    REHEARSED = "rehearsed"
    """For a pod that a dry run would have drained. It yields to all but that dry run's later evictions."""

    # An Enum's own is written in Python, and tiers are hashed very often.
    __hash__ = object.__hash__


_FEW = 8
PLACED = (Purpose.BINDING, Purpose.PRE_BIND)
USING_QUOTA = (Purpose.NOMINATION, Purpose.REPLACEMENT)
_KEPT = (Purpose.NOMINATION, Purpose.WAITING, Purpose.REPLACEMENT, Purpose.MOVE)


class Terms(NamedTuple):
    """What else decides who may use a row's room. All but the last are about a job that waits for room."""

    gang: Gang | None = None
    since: tuple[float, float] = (0.0, 0.0)
    """When it was created, and a number that breaks a tie with any other job that keeps room."""
    amounts: Resources = EMPTY
    """What the whole job will add to its Queue's use."""
    may_reclaim: bool = False
    lacks_quota: bool = False
    """The job could not use the room yet, so it keeps it only from its own Queue."""
    starts_by: float | None = None
    """When the pods in its way will have ended, if all their deadlines say."""
    promised: bool = False


PROMISED = Terms(promised=True)
"""For the replacement of a pod that ran until Berth moved it. The row yields to system pods alone."""


class Tier(NamedTuple):
    """Rows that yield to the same pods."""

    purpose: Purpose
    priority: int
    terms: Terms
    queue: str | None
    """None for another scheduler's pod."""
    rationed: frozenset[str]
    """The names of the amounts that its pods are charged."""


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
        if self.purpose is Purpose.WAITING and pod.gang is not None:
            return pod.gang.title if own else "a PodGroup of another namespace"
        name = f"pod {pod.name}" if own else "a pod of another namespace"
        if self.purpose is Purpose.NOMINATION:
            return f"{name}, which is nominated to it"
        if self.purpose is Purpose.WAITING:
            return f"{name}, which is first in line"
        return (
            f"{name}, which is about to be bound" if self.purpose in PLACED else f"the replacement of {name}"
        )


def _by_priority(pod: Pod) -> Callable[[Tier], bool]:
    return lambda tier: outranks(pod, tier.priority)


class Reservations:
    def __init__(self, table: Table, quotas: Quotas) -> None:
        self._table, self._quotas = table, quotas
        self.yielding_to: Callable[[Pod], Callable[[Tier], bool]] = _by_priority
        """Gives a test of whether a tier's room is open to this pod. The engine puts its own rule here."""
        self._last_barring: tuple[Callable[[Tier], bool], tuple[Tier, ...]] | None = None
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

    def tiers(self) -> Collection[Tier]:
        return self._tiers.keys()

    def tier_of(self, uid: str) -> Tier | None:
        return self._tier_of.get(uid)

    def is_safe_from_priority(self, uid: str) -> bool:
        """Whether a higher priority alone does not give another scheduler's pod this room."""
        tier = self._tier_of.get(uid)
        return tier is not None and (tier.terms.promised or bool(tier.queue and tier.rationed))

    def promised_before(self, pod: Pod) -> Collection[Pod]:
        """The replacements of moved pods that this pod must leave a place for."""
        return () if pod.uid in self.promised or is_system(pod) else self.promised.values()

    def barring(self, pod: Pod) -> tuple[Tier, ...]:
        """The tiers whose room this pod may not take."""
        if not self._tiers:
            return ()
        yields = self.yielding_to(pod)
        if self._last_barring is None or self._last_barring[0] is not yields:
            self._last_barring = yields, tuple(filterfalse(yields, self._tiers))
        return self._last_barring[1]

    def barring_on(self, pod: Pod, nodes: Mask) -> tuple[Tier, ...]:
        """It may leave out those with no room on these nodes, since each Queue can have a tier."""
        if len(self._tiers) <= _FEW or np.count_nonzero(nodes) > _FEW:
            return self.barring(pod)
        holders = (each for row in nodes.nonzero()[0] for each in self.kept_on(self._table.names[row]))
        return tuple(filterfalse(self.yielding_to(pod), {self._tier_of[each.uid]: 0 for each in holders}))

    def within(self, tiers: Collection[Tier], node: str) -> list[Pod]:
        return [holder for holder in self.kept_on(node) if self._tier_of[holder.uid] in tiers]

    def ahead_of(self, pod: Pod, node: str) -> list[Pod]:
        """The pods whose room on that node this pod may not take."""
        if node not in self._kept:
            return []
        yields = self.yielding_to(pod)
        return [h for h in self.kept_on(node) if h.uid != pod.uid and not yields(self._tier_of[h.uid])]

    def kept_from(self, pod: Pod, resource: str, nodes: Mask | None = None) -> Ints | None:
        """The sum of those pods' requests on each node, or at least on these. None is all zeros."""
        tiers = self.barring(pod) if nodes is None else self.barring_on(pod, nodes)
        total = self.kept_in(tiers, resource)
        if total is not None and self._tier_of.get(pod.uid) in tiers:
            own = self._rows[pod.uid]
            total, row = total.copy(), self._amounts.row_of(own.node)
            if row is not None:
                total[row] -= own.pod.takes(resource)
        return total

    def kept_in_all(self, resource: str) -> Ints:
        """What is kept on each node, for anyone."""
        return self._amounts.column((None, resource))

    def kept_in(self, tiers: Collection[Tier], resource: str) -> Ints | None:
        """What these tiers keep on each node. None is all zeros."""
        return self._amounts.total([(tier, resource) for tier in tiers]) if tiers else None

    # The rest is for the Store alone.

    def _replace(self, uid: str, new: Reservation | None) -> Reservation | None:
        old, self._last_barring = self._rows.pop(uid, None), None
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
                self._tier_of[uid] = self._tier(new)
                self._tally(new.pod, self._tier_of[uid], +1)
                self._kept.setdefault(new.node, {})[uid] = new.pod
        return old

    def _tier(self, row: Reservation) -> Tier:
        quotas, pod = self._quotas, row.pod
        queue = quotas.queue_of(pod).name if quotas.serves(pod) else None
        return Tier(
            row.purpose, pod.priority, row.terms, queue, frozenset(quotas.charge(pod, row.node).total)
        )

    def _tally(self, pod: Pod, tier: Tier, sign: int) -> None:
        held = *pod.held.items(), (PODS, 1)
        self._amounts.add_all(
            (((key, name), n) for name, n in held for key in (tier, None)), pod.node_name, sign
        )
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
