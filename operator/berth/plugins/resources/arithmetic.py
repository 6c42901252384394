"""Operations that take a column or a single number.

A placement changes one node. On one number, numpy's functions cost many times what Python's do.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from berth.state.nodes import Nodes
from berth.state.table import Ints, Mask, Rows

Numbers = Any
"""An array, or one of its elements."""


def pick(column: NDArray[Any], rows: Rows | int) -> Numbers:
    """These rows of a column, as floats.

    numpy multiplies and divides floats several times faster, and they are exact up to 64 TiB.
    """
    return float(column.item(rows)) if isinstance(rows, int) else column[rows].astype(np.float64, copy=False)


def times(a: Numbers, factor: Numbers) -> Numbers:
    return a if type(factor) is not np.ndarray and factor == 1 else a * factor


def capacity_of(resource: str, nodes: Nodes, rows: Rows | int) -> tuple[Numbers, Numbers]:
    """What the nodes can allocate, as a `divisor`, and a factor that is 0 for those that have none."""
    if isinstance(rows, int):
        amount = nodes.allocatable(resource).item(rows)
        return divisor(amount), 1 if amount else 0
    capacity, present = nodes.by_layout(
        (capacity_of, resource), lambda: _capacity(nodes.allocatable(resource))
    )
    return pick(capacity, rows), 1 if present is None else pick(present, rows)


def _capacity(allocatable: Ints) -> tuple[Numbers, Numbers | None]:
    return divisor(allocatable), None if allocatable.all() else (allocatable > 0) * 1.0


def floored(a: Numbers) -> Numbers:
    return np.floor(a) if type(a) is np.ndarray else a // 1


def smaller(a: Numbers, b: Numbers) -> Numbers:
    return np.minimum(a, b) if type(a) is np.ndarray else min(a, b)


def divisor(a: Numbers) -> Numbers:
    """Makes whole numbers, given as floats, safe to divide by. Only 0 changes, so that 0 / 0 gives 0."""
    return a + 1e-300


def whole(a: Numbers) -> Numbers:
    """The numbers as integers, rounded toward zero."""
    return a.astype(np.int64) if type(a) is np.ndarray else int(a)


def span(column: NDArray[Any], among: Mask) -> tuple[Any, Any]:
    """The least and the greatest of some rows. There must be one."""
    chosen = column if np.count_nonzero(among) == len(among) else column[among]
    return chosen[chosen.argmin()], chosen[chosen.argmax()]
