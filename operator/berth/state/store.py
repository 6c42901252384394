"""The cluster in memory, and the only way to change it.

While there is a `journal`, every change is noted in it and can be undone. The engine's `Transaction` is
built on that.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import chain

from berth.model.devices.device_claims import DeviceClaim
from berth.model.devices.devices import ResourceSlice
from berth.model.nodes.load import NodeSample
from berth.model.nodes.node import Node
from berth.model.pods.pod import Pod
from berth.model.policies.queue import Flavor
from berth.model.policies.rebalance import AddedLoad
from berth.model.record import Record
from berth.model.storage import storage
from berth.model.storage.volumes import ClaimUse
from berth.model.workloads.groupings import Namespace
from berth.state.alike import Alike, alike_among
from berth.state.cluster import Cluster
from berth.state.devices import Devices
from berth.state.held import HeldRoom
from berth.state.journal import Entry, Journal, sorted_out
from berth.state.leaving import LeavingPods
from berth.state.nodes import Nodes
from berth.state.objects import Objects
from berth.state.offers import Offers
from berth.state.placed import PlacedPods
from berth.state.quotas import Quotas
from berth.state.reservations import PLACED, USING_QUOTA, Reservation, Reservations
from berth.state.soft_spreads import SoftSpreads
from berth.state.table import Table
from berth.state.usage import Usage
from berth.state.workloads import Workloads

_MANY_ENTRIES = 16
"""From this many, it pays to undo the changes to alike pods together."""


class Store(Cluster):
    def __init__(self) -> None:
        self._table = table = Table()
        nodes, objects = Nodes(table), Objects()
        pods, devices = PlacedPods(table, objects), Devices(nodes._load_changed)
        leaving = LeavingPods(table)
        quotas = Quotas(table, objects, leaving, self._holders)
        reservations, usage = Reservations(table, quotas), Usage(table, pods)
        super().__init__(nodes, pods, objects, Offers(), reservations, devices, quotas, usage, leaving)
        self.workloads, self.soft_spreads = Workloads(objects, leaving.__contains__), SoftSpreads()
        self.held = HeldRoom(table, nodes, pods)
        self._records: dict[str, Record] = {}
        self.journal: Journal | None = None
        self.changes = 0
        """Counts those that a filter or a score could notice."""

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
            self.changes += old != record
            if old is None:
                for sums in (self.pods, self.reservations, self.usage, self.held, self.leaving):
                    sums._node_added(record.name, self._table.rows[record.name])
            if old is None or (isinstance(old, Node) and old.allocatable != record.allocatable):
                self.quotas._capacity_changed(record.name)
        else:
            old = self.objects._put(record)
            if old != record:
                self.changes += 1
                self._object_changed(old, -1)
                self._object_changed(record, +1)
                self.devices._replace(old, record, is_lasting=self.journal is None)
        # After a gap in a watch, an object's successor can arrive before the news that it was deleted.
        if old is not None and old.uid != record.uid:
            del self._records[old.uid]
        self._records[record.uid] = record
        self._ration(old, record)
        if self.journal is not None:
            self.journal.entries.append((old, record))
        return old

    def delete(self, uid: str) -> Record | None:
        old = self._records.pop(uid, None)
        if old is None:
            return None
        self.changes += 1
        if isinstance(old, Pod):
            self._replace_pod(old, None)
        elif isinstance(old, Node):
            self.nodes._remove(old)
            self.quotas._capacity_changed()
        else:
            self.objects._remove(old)
            self._object_changed(old, -1)
            self.devices._replace(old, None, is_lasting=self.journal is None)
        self._ration(old, None)
        if self.journal is not None:
            self.journal.entries.append((old, None))
        return old

    def reserve(self, uid: str, row: Reservation | None) -> Reservation | None:
        """Sets or removes a pod's row, and returns the one that it had."""
        old = self.reservations._replace(uid, row)
        # A placed pod's own row adds nothing to the pod.
        for each, sign in ((old, -1), (row, +1)):
            if each is not None and each.purpose not in PLACED:
                self.changes += 1
                self.held._count(each, sign)
        if self.journal is not None and old is not row:
            self.journal.entries.append((old, row))
        if self.quotas.active:
            self._recount(uid)
        for each in (old, row) if self.devices.pools else ():
            if each is not None and not each.pod.claims_nothing:
                self.nodes._load_changed(each.node)
        return old

    def serve(self, scheduler_names: frozenset[str]) -> None:
        """Says whose pods count toward Queues."""
        if self.quotas._served != scheduler_names:
            self.quotas._served = scheduler_names
            self.quotas._outdate()

    def set_being_removed(self, uid: str, is_being_removed: bool) -> None:
        """Such a pod counts as leaving, although the watch does not show it so yet."""
        pod = record if isinstance(record := self._records.get(uid), Pod) else None
        self.workloads._replace(pod, None)
        if is_being_removed:
            self.leaving._being_removed.add(uid)
        else:
            self.leaving._being_removed.discard(uid)
        self.workloads._replace(None, pod)
        self.leaving._replace(uid, pod)
        if self.quotas.active:
            self._recount(uid)

    @contextmanager
    def restored_afterwards(self) -> Iterator[None]:
        """For a whole run of an engine. A transaction cannot undo that, since each search pauses it."""
        records, rows = self._records.copy(), list(self.reservations)
        try:
            yield
        finally:
            for uid in list(self.leaving._being_removed):
                self.set_being_removed(uid, False)
            for row in list(self.reservations):
                self.reserve(row.uid, None)
            for uid in [uid for uid in reversed(self._records) if uid not in records]:
                self.delete(uid)
            for record in [each for uid, each in records.items() if self._records.get(uid) is not each]:
                self.put(record)
            for row in rows:
                self.reserve(row.uid, row)

    def rewind(self, length: int) -> list[Entry]:
        """Undoes the journal's latest entries until it has this many, and returns them."""
        assert self.journal is not None
        entries = self.journal.entries
        undone = entries[length:]
        if len(undone) < _MANY_ENTRIES:
            for before, after in reversed(undone):
                self._apply(after, before)
        else:
            added, removed, others = sorted_out(undone)
            self._change_pods(added.values(), -1)
            for before, after in reversed(others.values()):
                self._apply(after, before)
            self._change_pods(removed.values(), +1)
        del entries[length:]
        return undone

    def pause(self) -> Journal | None:
        """Takes the open transaction's changes off, so that the store shows only what is real."""
        journal = self.journal
        if journal is not None:
            journal.entries, self.journal = self.rewind(0), None
        return journal

    def resume(self, journal: Journal) -> None:
        """Makes a paused transaction's changes again. Each keeps its place, since checkpoints are lengths."""
        self.journal, entries, journal.entries = journal, journal.entries, []
        added, removed, others = sorted_out(entries)
        # A pod that has really come, gone or changed meanwhile needs an entry that says so.
        for index in [index for index, pod in added.items() if pod.uid in self._records]:
            others[index] = None, added.pop(index)
        for index in [index for index, pod in removed.items() if self.get(pod.uid) is not pod]:
            others[index] = removed.pop(index), None
        self._change_pods(removed.values(), -1)
        for index, (before, after) in others.items():
            # An object that has really changed meanwhile, such as a volume, shows as it now is.
            if not isinstance(before, Record) or isinstance(before, Pod) or self.get(before.uid) == before:
                self._apply(before, after)
            entries[index] = journal.entries.pop() if journal.entries else (None, None)
        self._change_pods(added.values(), +1)
        journal.entries = entries

    def _change_pods(self, pods: Collection[Pod], sign: int) -> None:
        """Adds or removes many pods, several times faster than `put` and `delete`. It writes no journal."""
        if not pods:
            return
        self.changes += len(pods)
        for pod in pods:
            if sign > 0:
                self._records[pod.uid] = pod
            else:
                del self._records[pod.uid]
            if pod in self.leaving:
                self.leaving._replace(pod.uid, pod if sign > 0 else None)
        kinds = alike_among(pods)
        self.pods._change_many(kinds, sign)
        for kind in kinds:
            self.soft_spreads._count(kind.pods[0], sign * len(kind.pods))
            self.usage._count_alike(kind.pods, sign)
            self.workloads._count_alike(kind.pods, sign)
            for name in kind.nodes:
                self.nodes._load_changed(name)
            if self.quotas.active:
                self._recount_alike(kind, sign)

    def _recount_alike(self, kind: Alike, sign: int) -> None:
        rows = filter(None, [self.reservations.get(pod.uid) for pod in kind.pods])
        if any(row.purpose in USING_QUOTA for row in rows) or not self.quotas._count_alike(kind, sign):
            for pod in kind.pods:
                self._recount(pod.uid)

    def _apply(self, before: Record | Reservation | None, after: Record | Reservation | None) -> None:
        if isinstance(after, Reservation):
            self.reserve(after.uid, after)
        elif after is not None:
            self.put(after)
        elif isinstance(before, Reservation):
            self.reserve(before.uid, None)
        elif before is not None:
            self.delete(before.uid)

    def _ration(self, old: Record | None, new: Record | None) -> None:
        record = new or old
        if isinstance(record, Pod):
            if self.quotas.active:
                self._recount(record.uid)
        elif record is not None and old != new:
            self.quotas._object_changed(old, new)
            if isinstance(record, Namespace):
                self.quotas._namespace_changed(record.name)
            elif self.quotas.active:
                for uid in dict.fromkeys(chain(self._charged_by(old), self._charged_by(new))):
                    self._recount(uid)

    def _charged_by(self, record: Record | None) -> Iterator[str]:
        """The UIDs of the pods whose charge may depend on this object."""
        if isinstance(record, DeviceClaim):
            yield from (consumer.uid for consumer in record.consumers)
            yield record.owner_uid
        elif isinstance(record, Node) and self.objects.version(Flavor):
            self.quotas._capacity_changed()
            yield from (pod.uid for pod in self.pods.on(record.name))
        elif isinstance(record, ResourceSlice):
            self.quotas._capacity_changed()
            for claim in {uid for holders in self.devices.held_in(record.pool).values() for uid in holders}:
                yield from self._charged_by(self._records.get(claim))

    def _recount(self, uid: str) -> None:
        placed, row = self._records.get(uid), self.reservations.get(uid)
        if isinstance(placed, Pod):
            self.quotas._count(uid, placed, True)
        else:
            self.quotas._count(uid, row.pod if row and row.purpose in USING_QUOTA else None, False)

    def _holders(self) -> Iterator[tuple[Pod, bool]]:
        yield from ((row.pod, False) for row in self.reservations if row.purpose in USING_QUOTA)
        yield from ((pod, True) for pod in self.pods)

    def _object_changed(self, record: Record | None, sign: int) -> None:
        if isinstance(record, Namespace):
            self.pods._namespace_relabelled()
        elif isinstance(record, NodeSample):
            self.usage._sample_changed(record.name, record if sign > 0 else None)
        elif isinstance(record, AddedLoad):
            self.usage._added_load_changed(record, sign)
        elif isinstance(record, storage.Storage):
            for name in self._nodes_using(record):
                self.nodes._load_changed(name)
        if isinstance(record, storage.PersistentVolume) and self.offers._change(record, sign):
            for node in self.nodes.at(self.nodes.rows_matching(record.nodes)):
                self.nodes._load_changed(node.name)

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
        self.usage._pod_changed(old, new)
        self.workloads._replace(old, new)
        if new is not None and new in self.leaving:
            self.leaving._replace(new.uid, new)
        elif old is not None and old in self.leaving:
            self.leaving._replace(old.uid, None)
        if self.pods._replace(old, new):
            self.changes += 1
            self.soft_spreads._replace(old, new)
            if self.journal is None and self.devices.pools:
                self.devices._pod_changed(old, new)
            for pod in (old, new):
                if pod is not None:
                    self.nodes._load_changed(pod.node_name)
