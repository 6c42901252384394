"""Arrays with one row for each node.

Rows are dense: when a node leaves, the last row moves into its place in every column. So a plugin never
sees a dead row, and must not remember a row number between decisions.
"""

from collections.abc import Callable, Hashable
from typing import Any
from weakref import WeakSet

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from berth.state.lru import Lru

Mask = NDArray[np.bool_]
Ints = NDArray[np.int64]
Rows = slice | Ints
"""An index into any column: a range of it, or some rows."""


class Table:
    def __init__(self) -> None:
        self.names: list[str] = []
        self.rows: dict[str, int] = {}
        self.size, self.capacity = 0, 16
        self.columns: WeakSet[Column] = WeakSet()

    def append(self, name: str) -> int:
        if self.size == self.capacity:
            self.capacity += self.capacity // 2
            for column in self.columns:
                column.grow()
        row = self.rows[name] = self.size
        self.names.append(name)
        self.size += 1
        return row

    def remove(self, name: str) -> int:
        row, moved = self.rows.pop(name), self.names.pop()
        last = self.size = self.size - 1
        if row != last:
            self.names[row], self.rows[moved] = moved, row
        for column in self.columns:
            column.cells[row] = column.cells[last]
            column.cells[last] = 0
        return row


class Column:
    """One array of a table. It follows the table's rows for as long as someone holds it."""

    __slots__ = ("__weakref__", "_table", "_view", "_viewed", "cells")

    def __init__(self, table: Table, dtype: DTypeLike) -> None:
        self._table = table
        self.cells: NDArray[Any] = np.zeros(table.capacity, dtype)
        self._view, self._viewed = self.cells, -1
        table.columns.add(self)

    def read(self) -> NDArray[Any]:
        """The live rows. The array is read-only, so that a plugin's mistake cannot corrupt the state."""
        if self._viewed != self._table.size:
            self._viewed = self._table.size
            self._view = frozen(self.cells[: self._viewed])
        return self._view

    def grow(self) -> None:
        cells = np.zeros(self._table.capacity, self.cells.dtype)
        cells[: len(self.cells)] = self.cells
        self.cells, self._viewed = cells, -1


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    array.setflags(write=False)
    return array


class _Entry:
    __slots__ = ("cells", "outdated", "seen", "view")

    def __init__(self, cells: NDArray[Any], seen: int) -> None:
        self.cells, self.view, self.seen = cells, frozen(cells[:]), seen
        self.outdated: set[int] = set()
        """The rows that `read_resumably` has yet to compute."""


class Derived:
    """Computed columns, of which only the rows touched since the last read are computed again."""

    _JOURNAL = 8192
    _FEW = 3
    _BLOCK = 8192
    """Rows computed at once. With more, the intermediate arrays no longer fit the processor's cache."""

    def __init__(self, table: Table, limit: int) -> None:
        self._table = table
        self._entries: Lru[Hashable, _Entry] = Lru(limit)
        self._journal: list[int] = []
        self._forgotten = 0

    def touch(self, row: int) -> None:
        self._journal.append(row)
        if len(self._journal) > 2 * self._JOURNAL:
            del self._journal[: self._JOURNAL]
            self._forgotten += self._JOURNAL

    def read(self, key: Hashable, compute: Callable[[Any], Any], singly: bool = False) -> NDArray[Any]:
        size, position = self._table.size, self._forgotten + len(self._journal)
        entry = self._entries.use(key)
        if entry is None or entry.seen < self._forgotten or position - entry.seen > size // 4 + 8:
            self._entries.add(key, entry := _Entry(self._all_rows(compute), position))
        elif position != entry.seen:
            # A row that was added, or that another has moved into, has been touched.
            if len(entry.cells) != size:
                self._entries.add(key, entry := _Entry(np.resize(entry.cells, size), entry.seen))
            touched = {row for row in self._journal[entry.seen - self._forgotten :] if row < size}
            if singly and len(touched) <= self._FEW:
                for row in touched:
                    entry.cells[row] = compute(row)
            elif touched:
                rows = np.array(list(touched))
                entry.cells[rows] = compute(rows)
            entry.seen = position
        return entry.view

    def read_resumably(
        self, key: Hashable, compute: Callable[[list[int]], ArrayLike], at_once: int, width: int
    ) -> Ints:
        """Computes a few rows at a time. If `compute` raises, the next read goes on from there."""
        size, position = self._table.size, self._forgotten + len(self._journal)
        entry, outdated = self._entries.use(key), self.outdated(key)
        if entry is None or len(entry.cells) != size:
            cells = np.resize(np.int64(0) if entry is None else entry.cells, (size, width))
            self._entries.add(key, entry := _Entry(cells, position))
        entry.seen, entry.outdated = position, outdated
        while outdated:
            rows = [outdated.pop() for _ in range(min(at_once, len(outdated)))]
            try:
                entry.cells[rows] = compute(rows)
            except BaseException:
                outdated.update(rows)
                raise
        return entry.view

    def outdated(self, key: Hashable) -> set[int]:
        """The rows whose values are not known for this key."""
        size, entry = self._table.size, self._entries.get(key)
        if entry is None or entry.seen < self._forgotten:
            return set(range(size))
        touched = self._journal[entry.seen - self._forgotten :]
        return {row for row in entry.outdated.union(touched) if row < size} if touched else entry.outdated

    def _all_rows(self, compute: Callable[[Any], Any]) -> NDArray[Any]:
        size, step = self._table.size, self._BLOCK
        return np.concatenate([compute(slice(at, min(at + step, size))) for at in range(0, size or 1, step)])
