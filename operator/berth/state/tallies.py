"""Sums per node, under any key: a resource, a host port, an image, an affinity term.

The sums are kept sparse and exact, by node name, so a pod may be counted before its node is known. The
keys that plugins ask about also get a column, which every later change keeps up to date.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence

import numpy as np

from berth.state.lru import Lru
from berth.state.table import Column, Ints, Table

# A cell saturates here, where adding a request to it cannot overflow.
_FULL = 2**62
_FEW_NODES = 4
_NONE: Mapping[str, int] = {}


class Tallies:
    def __init__(self, table: Table, dtype: type[np.int64 | np.int32], columns: int) -> None:
        self._table, self._dtype = table, dtype
        self.sums: dict[Hashable, dict[str, int]] = {}
        self._columns: Lru[Hashable, Column] = Lru(columns)

    def add(self, key: Hashable, node: str, amount: int) -> None:
        self.add_all(((key, amount),), node, 1)

    def add_all(self, amounts: Iterable[tuple[Hashable, int]], node: str, sign: int) -> None:
        all_sums, columns = self.sums, self._columns
        row = self._table.rows.get(node) if columns else None
        for key, amount in amounts:
            sums = all_sums.get(key)
            if sums is None:
                sums = all_sums[key] = {}
            total = sums[node] = sums.get(node, 0) + sign * amount
            if not total:
                del sums[node]
                if not sums:
                    del all_sums[key]
            if row is not None and key in columns:
                columns[key].cells[row] = total if total < _FULL else _FULL

    def add_on(self, amounts: Sequence[tuple[Hashable, int]], nodes: Mapping[str, int], sign: int) -> None:
        """Like `add_all` for each of these nodes, as many times as its number says."""
        if len(nodes) <= _FEW_NODES:
            for node, times in nodes.items():
                self.add_all(amounts, node, sign * times)
            return
        rows = self._table.rows
        known = [node for node in nodes if node in rows]
        known_rows = np.array([rows[node] for node in known], np.intp)
        for key, amount in amounts:
            sums, step = self.sums.setdefault(key, {}), sign * amount
            for node, times in nodes.items():
                if total := sums.pop(node, 0) + step * times:
                    sums[node] = total
            if key in self._columns:
                totals = [sums.get(node, 0) for node in known]
                if max(totals, default=0) > _FULL:
                    totals = [min(total, _FULL) for total in totals]
                self._columns[key].cells[known_rows] = totals
            if not sums:
                del self.sums[key]

    def add_each(self, key: Hashable, nodes: Iterable[str]) -> None:
        """Adds 1 for each mention of a node, under a key that has no column yet."""
        sums = self.sums.get(key, {})
        for node in nodes:
            sums[node] = sums.get(node, 0) + 1
        if sums:
            self.sums[key] = sums

    def row_of(self, node: str) -> int | None:
        return self._table.rows.get(node)

    def by_node(self, key: Hashable) -> Mapping[str, int]:
        return self.sums.get(key, _NONE)

    def column(self, key: Hashable) -> Ints:
        # Reading does not renew a column. That would cost more than making a popular one again now and then.
        return (self._columns.get(key) or self._new_column(key)).read()

    def total(self, keys: Sequence[Hashable]) -> Ints:
        """The sum of these keys' columns. A key with few nodes gets none, since there may be hundreds."""
        if len(keys) == 1:
            return self.column(keys[0])
        total, rows = np.zeros(self._table.size, np.int64), self._table.rows
        for key in keys:
            if len(sums := self.by_node(key)) > _FEW_NODES:
                total += self.column(key)
                continue
            for node, amount in sums.items():
                if node in rows:
                    total[rows[node]] += min(amount, _FULL)
        return total

    def node_added(self, node: str, row: int) -> None:
        for key, column in self._columns.items():
            column.cells[row] = min(self.by_node(key).get(node, 0), _FULL)

    def forget(self, key: Hashable) -> None:
        self.sums.pop(key, None)
        self._columns.pop(key, None)

    def _new_column(self, key: Hashable) -> Column:
        column = Column(self._table, self._dtype)
        rows, sums = self._table.rows, self.by_node(key)
        known = [node for node in sums if node in rows]
        totals = list(map(sums.__getitem__, known))
        if totals and max(totals) > _FULL:
            totals = [min(total, _FULL) for total in totals]
        column.cells[list(map(rows.__getitem__, known))] = totals
        self._columns.add(key, column)
        return column
