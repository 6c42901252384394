"""The room that reservations hold for pods that are not placed, as a drain or a move needs to see it.

A pod takes whatever room it outranks. An eviction can wait, so it keeps clear of nearly all of it. Amounts
are summed by node, purpose and priority, and the rows that matter for other reasons can be looked up.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from berth.model.pods.pod import Pod
from berth.model.values.quantity import PODS
from berth.model.values.selector import Selector
from berth.state.index import Index
from berth.state.nodes import Nodes
from berth.state.placed import PlacedPods
from berth.state.reservations import Purpose, Reservation
from berth.state.selector_index import SelectorIndex
from berth.state.table import Mask, Table
from berth.state.tallies import Tallies

Counts = Callable[[Purpose, int], bool]
"""Says whether the rows with this purpose, for pods of this priority, are in the way."""


class HeldRoom:
    def __init__(self, table: Table, nodes: Nodes, pods: PlacedPods) -> None:
        self._nodes, self._pods = nodes, pods
        self._amounts = Tallies(table, np.int64, columns=128)
        self._kinds: Counter[tuple[Purpose, int]] = Counter()
        self._rows: dict[str, Reservation] = {}
        self._by_label: Index[tuple[str, str], str] = Index()
        """The rows' UIDs, as in the next two."""
        self._claiming_on: Index[str, str] = Index()
        self._rules: SelectorIndex[tuple[str, Selector]] = SelectorIndex()

    def __iter__(self) -> Iterator[Reservation]:
        return iter(self._rows.values())

    def claiming_on(self, node: str) -> list[Reservation]:
        """The rows there whose pods take more than resources: a volume, a device or a host port."""
        return [self._rows[uid] for uid in self._claiming_on.under(node)]

    def claiming(self) -> list[Reservation]:
        return [row for node in self._claiming_on for row in self.claiming_on(node)]

    def _perhaps_matching(self, selector: Selector) -> Iterable[Reservation]:
        choices = (
            [self._by_label.under((each.key, value)) for value in each.values]
            for each in selector.requirements
            if each.operator == "In"
        )
        fewest = min(choices, key=lambda choice: sum(map(len, choice)), default=None)
        return self if fewest is None else [self._rows[uid] for uids in fewest for uid in uids]

    def perhaps_tied_to(self, pod: Pod) -> Iterator[Reservation]:
        """Every row that shares a required rule with the pod, whichever has it, and some others."""
        for uid, _ in self._rules.candidates(pod.labels):
            yield self._rows[uid]
        for selector in _required_selectors(pod):
            yield from self._perhaps_matching(selector)

    def crowded(self, demands: Iterable[tuple[str, int]], counts: Counts) -> Mask:
        """The nodes where these amounts do not fit beside the pods and the held room."""
        crowded = np.zeros(len(self._nodes), np.bool_)
        kinds = [kind for kind in self._kinds if counts(*kind)]
        for resource, amount in demands if kinds else ():
            held = sum(self._amounts.column((*kind, resource)) for kind in kinds)
            crowded |= self._nodes.allocatable(resource) - self._pods.requested(resource) - held < amount
        return crowded

    # The rest is for the Store alone.

    def _count(self, row: Reservation, sign: int) -> None:
        kind = row.purpose, row.pod.priority
        held = *row.pod.held.items(), (PODS, 1)
        self._amounts.add_all((((*kind, name), amount) for name, amount in held), row.node, sign)
        self._kinds[kind] += sign
        if not self._kinds[kind]:
            del self._kinds[kind]
        if sign > 0:
            self._file(row)
        else:
            self._unfile(row)

    def _file(self, row: Reservation) -> None:
        self._rows[row.uid] = row
        for label in row.pod.labels.items():
            self._by_label.add(label, row.uid)
        if takes_more_than_resources(row.pod):
            self._claiming_on.add(row.node, row.uid)
        for selector in _required_selectors(row.pod):
            self._rules.add((row.uid, selector), selector)

    def _unfile(self, row: Reservation) -> None:
        del self._rows[row.uid]
        for label in row.pod.labels.items():
            self._by_label.discard(label, row.uid)
        self._claiming_on.discard(row.node, row.uid)
        for selector in _required_selectors(row.pod):
            self._rules.remove((row.uid, selector))

    def _node_added(self, name: str, row: int) -> None:
        self._amounts.node_added(name, row)


def takes_more_than_resources(pod: Pod) -> bool:
    return not pod.claims_nothing or bool(pod.spec.host_ports)


def _required_selectors(pod: Pod) -> set[Selector]:
    of_terms = {term.pods.selector for term in pod.spec.pod_terms if term.weight is None}
    return of_terms | {constraint.selector for constraint in pod.spec.spread if constraint.required}
