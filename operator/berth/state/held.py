"""The room that reservations hold for pods that are not placed, summed by node, purpose and priority.

A pod takes whatever room it outranks. An eviction can wait, so it keeps clear of nearly all of it.
"""

from collections import Counter
from collections.abc import Callable, Iterable

import numpy as np

from berth.model.quantity import PODS
from berth.state.nodes import Nodes
from berth.state.placed import PlacedPods
from berth.state.reservations import Purpose, Reservation
from berth.state.table import Mask, Table
from berth.state.tallies import Tallies

Counts = Callable[[Purpose, int], bool]
"""Says whether the rows with this purpose, for pods of this priority, are in the way."""


class HeldRoom:
    def __init__(self, table: Table, nodes: Nodes, pods: PlacedPods) -> None:
        self._nodes, self._pods = nodes, pods
        self._amounts = Tallies(table, np.int64, columns=128)
        self._rows: Counter[tuple[Purpose, int]] = Counter()

    def crowded(self, demands: Iterable[tuple[str, int]], counts: Counts) -> Mask:
        """The nodes where these amounts do not fit beside the pods and the held room."""
        crowded = np.zeros(len(self._nodes), np.bool_)
        kinds = [kind for kind in self._rows if counts(*kind)]
        for resource, amount in demands if kinds else ():
            held = sum(self._amounts.column((*kind, resource)) for kind in kinds)
            crowded |= self._nodes.allocatable(resource) - self._pods.requested(resource) - held < amount
        return crowded

    # The rest is for the Store alone.

    def _count(self, row: Reservation, sign: int) -> None:
        kind = row.purpose, row.pod.priority
        held = *row.pod.held.items(), (PODS, 1)
        self._amounts.add_all((((*kind, name), amount) for name, amount in held), row.node, sign)
        self._rows[kind] += sign
        if not self._rows[kind]:
            del self._rows[kind]

    def _node_added(self, name: str, row: int) -> None:
        self._amounts.node_added(name, row)
