"""Items filed under keys, in the order in which they came. A key with no items takes no memory."""

from collections.abc import Collection, Hashable, Iterator
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
T = TypeVar("T", bound=Hashable)


class Index(Generic[K, T]):
    def __init__(self) -> None:
        self._items: dict[K, dict[T, None]] = {}

    def __iter__(self) -> Iterator[K]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def under(self, key: K) -> Collection[T]:
        return self._items.get(key, ())

    def first(self, key: K) -> T | None:
        return next(iter(self.under(key)), None)

    def newest_first(self, key: K) -> Iterator[T]:
        return reversed(self._items.get(key, {}))

    def add(self, key: K, item: T) -> None:
        self._items.setdefault(key, {})[item] = None

    def discard(self, key: K, item: T) -> None:
        if (items := self._items.get(key)) is not None:
            items.pop(item, None)
            if not items:
                del self._items[key]
