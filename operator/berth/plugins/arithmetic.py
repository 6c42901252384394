"""Operations that take a column or a single number.

A placement changes one node. On one number, numpy's functions cost many times what Python's do.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from berth.state.table import Mask

Numbers = Any
"""An array, or one of its elements."""


def real(a: Numbers) -> Numbers:
    """numpy multiplies and divides floats several times faster than integers. They are exact to 64 TiB."""
    return a.astype(np.float64) if type(a) is np.ndarray else float(a)


def floored(a: Numbers) -> Numbers:
    return np.floor(a) if type(a) is np.ndarray else a // 1


def smaller(a: Numbers, b: Numbers) -> Numbers:
    return np.minimum(a, b) if type(a) is np.ndarray else min(a, b)


def divisor(a: Numbers) -> Numbers:
    """For whole numbers as floats. It changes only 0, so that 0 divided by it is 0."""
    return a + 1e-300


def whole(a: Numbers) -> Numbers:
    """As integers, rounded toward zero."""
    return a.astype(np.int64) if type(a) is np.ndarray else int(a)


def span(column: NDArray[Any], among: Mask) -> tuple[Any, Any]:
    """The least and the greatest of some rows. There must be one."""
    chosen = column if np.count_nonzero(among) == len(among) else column[among]
    return chosen[chosen.argmin()], chosen[chosen.argmax()]
