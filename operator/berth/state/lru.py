"""The bound on every cache in the state."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Lru(OrderedDict[K, V], Generic[K, V]):
    """A dict that forgets its least recently used entry when it is full."""

    def __init__(self, limit: int) -> None:
        super().__init__()
        self.limit = limit

    def use(self, key: K) -> V | None:
        value = self.get(key)
        if value is not None:
            self.move_to_end(key)
        return value

    def remember(self, key: K, compute: Callable[[], V]) -> V:
        value = self.use(key)
        if value is None:
            self.add(key, value := compute())
        return value

    def add(self, key: K, value: V) -> K | None:
        """Returns the key that had to make room, if any."""
        self[key] = value
        return self.popitem(last=False)[0] if len(self) > self.limit else None
