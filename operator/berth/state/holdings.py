"""Where each Queue's pods run, which bounds what reclaim could free without a search for victims."""

from collections import Counter
from typing import NamedTuple, TypeVar

import numpy as np

from berth.model.gangs.gang import Gang
from berth.model.values.quantity import Resources
from berth.state.table import Ints, Table
from berth.state.tallies import Tallies

LEAVING = None
_Key = TypeVar("_Key")


class Holding(NamedTuple):
    """What one pod counts for."""

    queue: str | None
    """`LEAVING` once it is on its way out."""
    amounts: Resources
    node: str
    """Empty if the pod is only nominated."""
    gang: Gang | None


class Holdings:
    def __init__(self, table: Table) -> None:
        self._on_nodes = Tallies(table, np.int64, columns=1024)
        self.node_added = self._on_nodes.node_added
        self._gang_totals: dict[tuple[str, str], Counter[Gang]] = {}
        """By Queue and resource."""

    def add(self, holding: Holding, sign: int) -> None:
        name, amounts, node, gang = holding
        if not node:
            return
        self._on_nodes.add_all((((name, resource), n) for resource, n in amounts.items()), node, sign)
        if gang is not None and name is not None:
            for resource, n in amounts.items():
                self._on_nodes.add((name, resource, gang), node, sign * n)
                adjust(self._gang_totals.setdefault((name, resource), Counter()), gang, sign * n)

    def add_on(self, holding: Holding, nodes: Counter[str], sign: int) -> None:
        """Like `add` for each of these nodes, as many times as its number says. It must not be leaving."""
        name, amounts, _, gang = holding
        self._on_nodes.add_on([((name, resource), n) for resource, n in amounts.items()], nodes, sign)
        if gang is not None and name is not None:
            for resource, n in amounts.items():
                self._on_nodes.add_on([((name, resource, gang), n)], nodes, sign)
                totals = self._gang_totals.setdefault((name, resource), Counter())
                adjust(totals, gang, sign * n * nodes.total())

    def leaving(self, resource: str) -> Ints:
        return self._on_nodes.column((LEAVING, resource))

    def within(self, most: int, name: str, resource: str) -> Ints:
        """What the Queue holds on each node, without the gangs that hold more than `most` in all."""
        tallies = self._on_nodes
        held = tallies.column((name, resource))
        if large := [gang for gang, n in self._gang_totals.get((name, resource), {}).items() if n > most]:
            held = held.copy()
            for gang in large:
                for node, n in tallies.by_node((name, resource, gang)).items():
                    if (row := tallies.row_of(node)) is not None:
                        held[row] -= min(n, held[row])
        return held


def adjust(counter: Counter[_Key], key: _Key, change: int) -> None:
    counter[key] += change
    if not counter[key]:
        del counter[key]
