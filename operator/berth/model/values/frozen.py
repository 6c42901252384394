"""A hashable mapping, so labels and requests can be cache keys and be shared between objects."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NoReturn, TypeVar

V = TypeVar("V")


class FrozenMap(dict[str, V]):
    """A dict that refuses changes. It subclasses dict because lookups are on the hot path."""

    __slots__ = ("_hash",)
    _hash: int

    def __hash__(self) -> int:  # type: ignore[override]
        try:
            return self._hash
        except AttributeError:
            self._hash = hash(frozenset(self.items()))
            return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenMap, (dict(self),)

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError("this mapping is shared between objects and cannot be changed")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse


Labels = FrozenMap[str]
EMPTY: FrozenMap[Any] = FrozenMap()


def shared(mapping: Mapping[str, V] | None) -> FrozenMap[V]:
    """A frozen copy, usually the same object for equal mappings."""
    return _shared(tuple(mapping.items())) if mapping else EMPTY


@lru_cache(maxsize=8192)
def _shared(items: tuple[tuple[str, Any], ...]) -> FrozenMap[Any]:
    return FrozenMap(items)
