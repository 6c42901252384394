"""Finds every container that one of Berth's objects can reach, so that no list of them can fall behind."""

import gc
from collections import Counter, deque
from collections.abc import Iterator
from enum import Enum
from functools import partial
from types import CellType, FunctionType, MethodType

import numpy as np

from berth.state.lru import Lru
from berth.state.table import Derived

_CONTAINERS = (dict, list, set, frozenset, tuple, deque, np.ndarray)


def sizes_within(root: object) -> Counter[str]:
    """The number of entries, by the attributes that lead to them, as in `.queue.groups.by_key`.

    The entries of one container share a path, so their sizes add up. Those that are bounded by their
    type are left out, and so are weak ones, which keep nothing alive.
    """
    sizes, seen, waiting = Counter(), {id(root)}, deque([("", root)])
    while waiting:
        path, thing = waiting.popleft()
        if isinstance(thing, _CONTAINERS):
            sizes[path] += thing.size if isinstance(thing, np.ndarray) else len(thing)
        for step, part in _parts(thing):
            if id(part) not in seen and not _is_bounded(part):
                seen.add(id(part))
                waiting.append((path + step, part))
    return +sizes


def _is_bounded(thing: object) -> bool:
    return isinstance(thing, Lru | Derived | Enum) or (isinstance(thing, deque) and thing.maxlen is not None)


def _parts(thing: object) -> Iterator[tuple[str, object]]:
    if isinstance(thing, FunctionType):
        # Not its globals, through which the whole program could be reached.
        yield from (("()", cell) for cell in thing.__closure__ or ())
    elif type(thing).__module__.startswith("berth.") and not isinstance(thing, _CONTAINERS):
        slots = (name for kind in type(thing).__mro__ for name in getattr(kind, "__slots__", ()))
        for name in (*getattr(thing, "__dict__", ()), *slots):
            if not name.startswith("__"):
                yield f".{name}", getattr(thing, name, None)
    elif isinstance(thing, (*_CONTAINERS, partial, MethodType, CellType)):
        yield from (("[]", part) for part in gc.get_referents(thing))
        if isinstance(thing, dict):
            yield from (("[]", key) for key in thing)
