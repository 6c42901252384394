"""What a CSI driver would report as volumes are made. The scheduler only reads those reports."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from berth.model.nodes.node import Node
from berth.model.storage.storage import Claim, StorageCapacity
from berth.state.selector_index import SelectorIndex
from berth.state.store import Store


class Capacities:
    def __init__(self, cluster: Store, free: Mapping[str, int]) -> None:
        self._cluster = cluster
        self._index: SelectorIndex[str] = SelectorIndex()
        self.free = dict(free)
        """Bytes by UID. A record has only the size of the largest volume that could be made."""
        for capacity in cluster.objects.all(StorageCapacity):
            self._index.add(capacity.uid, capacity.nodes.selector)

    def at(self, node: Node) -> list[StorageCapacity]:
        nearby = map(self._cluster.get, self._index.candidates(node.labels))
        return [
            c for c in nearby if isinstance(c, StorageCapacity) and c.nodes.matches(node.name, node.labels)
        ]

    def add(self, capacity: StorageCapacity, free: int | None) -> None:
        self._cluster.put(capacity)
        self._index.add(capacity.uid, capacity.nodes.selector)
        if free is not None:
            self.free[capacity.uid] = free

    def spend(self, claim: Claim, node: Node) -> Iterator[StorageCapacity]:
        """Yields the report that changes when the claim's volume is made on this node, if one does."""
        for capacity in self.at(node):
            largest, free = capacity.largest_volume or 0, self.free.get(capacity.uid)
            if capacity.class_name == claim.class_name and free is not None and largest >= claim.size:
                free = self.free[capacity.uid] = max(0, free - claim.size)
                yield replace(capacity, largest_volume=min(largest, free), free=free)
                return
