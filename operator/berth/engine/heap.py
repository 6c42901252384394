"""A heap of UIDs from which any one can be withdrawn."""

import heapq
from typing import Generic, TypeVar

K = TypeVar("K", float, tuple[int, int])


class Heap(Generic[K]):
    def __init__(self) -> None:
        self._keys: dict[str, K] = {}
        self._heap: list[tuple[K, str]] = []

    def __len__(self) -> int:
        return len(self._keys)

    def __contains__(self, uid: str) -> bool:
        return uid in self._keys

    def key_of(self, uid: str) -> K | None:
        return self._keys.get(uid)

    def push(self, uid: str, key: K) -> None:
        """Adds the UID, or moves it if it is there already."""
        self._keys[uid] = key
        heapq.heappush(self._heap, (key, uid))
        # Withdrawn entries stay in the list until they surface, or until they outnumber the others.
        if len(self._heap) > 2 * len(self._keys) + 64:
            self._heap = sorted((key, uid) for uid, key in self._keys.items())

    def discard(self, uid: str) -> None:
        self._keys.pop(uid, None)

    def peek(self) -> K | None:
        """The smallest key."""
        while self._heap:
            key, uid = self._heap[0]
            if self._keys.get(uid) == key:
                return key
            heapq.heappop(self._heap)
        return None

    def pop(self) -> str:
        self.peek()
        _, uid = heapq.heappop(self._heap)
        del self._keys[uid]
        return uid
