"""Operations that take a column or a single number.

A placement changes one node. On one number, numpy's functions cost twenty times what Python's do.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from berth.state.table import Mask

Numbers = Any
"""An array, or one of its elements."""


def smaller(a: Numbers, b: Numbers) -> Numbers:
    return np.minimum(a, b) if type(a) is np.ndarray else min(a, b)


def at_least_one(a: Numbers) -> Numbers:
    return np.maximum(a, 1) if type(a) is np.ndarray else max(a, 1)


def whole(a: Numbers) -> Numbers:
    """Rounds toward zero. Dividing as floats and then this is several times faster than `//` on arrays."""
    return a.astype(np.int64) if type(a) is np.ndarray else int(a)


def span(column: NDArray[Any], among: Mask) -> tuple[Any, Any]:
    """The least and the greatest of some rows. There must be one."""
    chosen = column if np.count_nonzero(among) == len(among) else column[among]
    return chosen[chosen.argmin()], chosen[chosen.argmax()]
