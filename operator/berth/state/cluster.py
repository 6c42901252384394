"""The cluster in memory.

Plugins read `nodes`, `pods` and `objects`. The engine changes them through `put` and `delete`, and asks
"what if" inside `trial()`, which undoes every change when it ends.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from berth.model import storage
from berth.model.groupings import Namespace
from berth.model.node import Node
from berth.model.pod import Pod
from berth.model.record import Record
from berth.model.volumes import ClaimUse
from berth.state.nodes import Nodes
from berth.state.nominations import Nominations
from berth.state.objects import Objects
from berth.state.placed import PlacedPods
from berth.state.table import Table


class Cluster:
    def __init__(self) -> None:
        self._table = Table()
        self.nodes = Nodes(self._table)
        self.objects = Objects()
        self.pods = PlacedPods(self._table, self.objects)
        self.nominations = Nominations()
        self._records: dict[str, Record] = {}
        self._undo: list[tuple[Record | None, Record | None]] | None = None

    def get(self, uid: str) -> Record | None:
        return self._records.get(uid)

    def records(self) -> Iterator[Record]:
        return iter(self._records.values())

    def put(self, record: Record) -> Record | None:
        """Adds or updates an object, and returns what it replaced. A pod must have a node."""
        old: Record | None
        if isinstance(record, Pod):
            old = self._records.get(record.uid)
            self._replace_pod(old if isinstance(old, Pod) else None, record)
        elif isinstance(record, Node):
            old = self.nodes._put(record)
            if old is None:
                self.pods._node_added(record.name, self._table.rows[record.name])
        else:
            old = self.objects._put(record)
            if old != record:
                self._object_changed(old)
                self._object_changed(record)
        # After a gap in a watch, an object's successor can arrive before the news that it was deleted.
        if old is not None and old.uid != record.uid:
            del self._records[old.uid]
        self._records[record.uid] = record
        if self._undo is not None:
            self._undo.append((old, record))
        return old

    def delete(self, uid: str) -> Record | None:
        old = self._records.pop(uid, None)
        if old is None:
            return None
        if isinstance(old, Pod):
            self._replace_pod(old, None)
        elif isinstance(old, Node):
            self.nodes._remove(old)
        else:
            self.objects._remove(old)
            self._object_changed(old)
        if self._undo is not None:
            self._undo.append((old, None))
        return old

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Changes made inside are rolled back on the way out. Trials may nest."""
        outer = self._undo
        undo = self._undo = []
        try:
            yield
        finally:
            self._undo = None
            for old, new in reversed(undo):
                if old is not None:
                    self.put(old)
                elif new is not None:
                    self.delete(new.uid)
            self._undo = outer

    @contextmanager
    def nominees_placed(self) -> Iterator[None]:
        """A trial in which every nominee has its node, whatever its priority."""
        nominations, self.nominations = self.nominations, Nominations()
        try:
            with self.trial():
                for nominee in nominations:
                    self.put(nominee)
                yield
        finally:
            self.nominations = nominations

    def _object_changed(self, record: Record | None) -> None:
        if isinstance(record, Namespace):
            self.pods._namespace_relabelled()
        elif isinstance(record, storage.Storage):
            for name in self._nodes_using(record):
                self.nodes._load_changed(name)

    def _nodes_using(self, record: storage.Storage) -> Iterator[str]:
        match record:
            case storage.Claim():
                yield from self.pods.holders(ClaimUse(record.namespace, record.name))
            case storage.PersistentVolume():
                claims = self.objects.find(storage.Claim, record.name)
                for user in (*claims, *self.objects.find(storage.VolumeAttachment, ("volume", record.name))):
                    yield from self._nodes_using(user)
            case storage.VolumeAttachment():
                yield record.node_name
            case storage.CSINode():
                yield record.name
            case storage.StorageClass():
                yield from self._table.names

    def _replace_pod(self, old: Pod | None, new: Pod | None) -> None:
        if self.pods._replace(old, new):
            for pod in (old, new):
                if pod is not None:
                    self.nodes._load_changed(pod.node_name)
