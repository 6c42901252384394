"""A heap from which any item can be withdrawn."""

import heapq
from collections.abc import Hashable
from itertools import count
from typing import Generic, TypeVar

K = TypeVar("K", float, tuple[int, int], tuple[tuple[float, ...], tuple[int, int]])
T = TypeVar("T", bound=Hashable)


class Heap(Generic[K, T]):
    def __init__(self) -> None:
        self.entries: dict[T, tuple[K, int, T]] = {}
        self._heap: list[tuple[K, int, T]] = []
        self._pushes = count()

    def push(self, item: T, key: K) -> None:
        """Adds the item, or moves it if it is there already."""
        entry = self.entries[item] = key, next(self._pushes), item
        heapq.heappush(self._heap, entry)
        # Withdrawn entries stay in the list until they surface, or until they outnumber the others.
        if len(self._heap) > 2 * len(self.entries) + 64:
            self._heap = sorted(self.entries.values())

    def discard(self, item: T) -> None:
        self.entries.pop(item, None)

    def peek(self) -> K | None:
        """The smallest key."""
        while self._heap:
            entry = self._heap[0]
            if self.entries.get(entry[2]) is entry:
                return entry[0]
            heapq.heappop(self._heap)
        return None

    def first(self) -> T:
        """The item with the smallest key, which stays in the heap."""
        self.peek()
        return self._heap[0][2]

    def pop(self) -> T:
        self.peek()
        item = heapq.heappop(self._heap)[2]
        del self.entries[item]
        return item
