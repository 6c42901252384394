"""Arrays with one row for each node.

Rows are dense: when a node leaves, the last row moves into its place in every column. So a plugin never
sees a dead row, and must not remember a row number between decisions.
"""

from collections.abc import Callable, Hashable
from typing import Any
from weakref import WeakSet

import numpy as np
from numpy.typing import DTypeLike, NDArray

from berth.state.lru import Lru

Mask = NDArray[np.bool_]
Ints = NDArray[np.int64]
Rows = slice | Ints
"""An index into any column: all of it, or some rows."""


class Table:
    def __init__(self) -> None:
        self.names: list[str] = []
        self.rows: dict[str, int] = {}
        self.capacity = 16
        self.columns: WeakSet[Column] = WeakSet()

    def append(self, name: str) -> int:
        if len(self.names) == self.capacity:
            self.capacity += self.capacity // 2
            for column in self.columns:
                column.grow()
        row = self.rows[name] = len(self.names)
        self.names.append(name)
        return row

    def remove(self, name: str) -> int:
        row, moved = self.rows.pop(name), self.names.pop()
        last = len(self.names)
        if row != last:
            self.names[row], self.rows[moved] = moved, row
        for column in self.columns:
            column.cells[row] = column.cells[last]
            column.cells[last] = 0
        return row


class Column:
    """One array of a table. It follows the table's rows for as long as someone holds it."""

    __slots__ = ("__weakref__", "_table", "_view", "cells")

    def __init__(self, table: Table, dtype: DTypeLike) -> None:
        self._table = table
        self.cells: NDArray[Any] = np.zeros(table.capacity, dtype)
        self._view = self.cells[:0]
        table.columns.add(self)

    def read(self) -> NDArray[Any]:
        """The live rows. The array is read-only, so that a plugin's slip cannot corrupt the state."""
        if len(self._view) != len(self._table.names):
            self._view = frozen(self.cells[: len(self._table.names)])
        return self._view

    def grow(self) -> None:
        cells = np.zeros(self._table.capacity, self.cells.dtype)
        cells[: len(self.cells)] = self.cells
        self.cells, self._view = cells, cells[:0]


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    array.setflags(write=False)
    return array


class Derived:
    """Computed columns, of which only the rows touched since the last read are computed again."""

    _JOURNAL = 8192
    _FEW = 3

    def __init__(self, table: Table, limit: int) -> None:
        self._table = table
        self._entries: Lru[Hashable, tuple[Column, int]] = Lru(limit)
        self._journal: list[int] = []
        self._forgotten = 0

    def touch(self, row: int) -> None:
        self._journal.append(row)
        if len(self._journal) > 2 * self._JOURNAL:
            del self._journal[: self._JOURNAL]
            self._forgotten += self._JOURNAL

    def read(self, key: Hashable, compute: Callable[[Any], Any], singly: bool = False) -> NDArray[Any]:
        size, position = len(self._table.names), self._forgotten + len(self._journal)
        column, seen = self._entries.use(key) or (None, -1)
        if column is None or seen < self._forgotten or position - seen > size // 4 + 8:
            values = compute(slice(0, size))
            column = column or Column(self._table, values.dtype)
            column.cells[:size] = values
        elif position == seen:
            return column.read()
        else:
            touched = {row for row in self._journal[seen - self._forgotten :] if row < size}
            if singly and len(touched) <= self._FEW:
                for row in touched:
                    column.cells[row] = compute(row)
            elif touched:
                rows = np.array(list(touched))
                column.cells[rows] = compute(rows)
        self._entries.add(key, (column, position))
        return column.read()
