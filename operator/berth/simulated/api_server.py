"""The simulated API server: it stores objects, and tells whoever watches them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import Any, TypeVar

from msgspec.structs import replace

from berth.model import wire
from berth.model.pods.pod import Deletion, Pod
from berth.model.record import Record, Writable
from berth.simulated.clock import Clock, Timing
from berth.state.index import Index

R = TypeVar("R", bound=Record)
Watcher = Callable[[R | None, R | None], None]
"""Gets an object as it was and as it is. The first is None for a new one, the second for a deleted one."""


class ApiServer:
    def __init__(self, clock: Clock, timing: Timing, existing: Iterable[Record]) -> None:
        """No watcher is told of the `existing` objects."""
        self.clock, self.timing = clock, timing
        self.objects: dict[str, Record] = {}
        """By UID, in the order in which they were created."""
        self.admission: list[Callable[[Pod], Pod | None]] = []
        """Each may change a new pod, or refuse it with None."""
        self.on_deletion: list[Callable[[Pod], None]] = []
        """Told of each pod that `delete_pod` is about to delete."""
        self.untracked: set[str] = set()
        """The UIDs of the pods that have lost their Job's finalizer. The Job does not count their end."""
        self.active_at = clock.now
        """When a pod last came, went, got a node, or became ready or not."""
        self._by_name: dict[tuple[type[Record], str, str], Record] = {}
        self._pods_on: Index[str, str] = Index()
        self._watchers: defaultdict[type[Record], list[Watcher[Any]]] = defaultdict(list)
        self._versions = count(1)
        for record in existing:
            self._store(record)

    def watch(self, kind: type[R], watcher: Watcher[R]) -> None:
        """Those that watch `Record` are told of every kind, and before the others."""
        self._watchers[kind].append(watcher)

    def get(self, kind: type[R], name: str, namespace: str = "") -> R | None:
        """Not for pods, which are known by their UIDs."""
        found = self._by_name.get((kind, namespace, name))
        return found if isinstance(found, kind) else None

    def all(self, kind: type[R]) -> Iterator[R]:
        return (each for each in self.objects.values() if isinstance(each, kind))

    def pod(self, uid: str) -> Pod | None:
        found = self.objects.get(uid)
        return found if isinstance(found, Pod) else None

    def pods_on(self, node: str) -> list[Pod]:
        return [pod for uid in self._pods_on.under(node) if (pod := self.pod(uid))]

    def put(self, record: Record) -> None:
        """Stores the object as it is given, status and all."""
        if isinstance(record, Writable):
            record = replace(record, resource_version=str(next(self._versions)))
        self._tell(self._store(record), record)

    def delete(self, uid: str) -> None:
        """The object goes at once, as a pod does that is deleted by force."""
        if (old := self.objects.pop(uid, None)) is None:
            return
        if isinstance(old, Pod):
            self._pods_on.discard(old.node_name, uid)
        else:
            self._by_name.pop((type(old), old.namespace, old.name), None)
        self._tell(old, None)
        self.untracked.discard(uid)

    def create_pod(self, pod: Pod) -> Pod | None:
        """Returns the pod as it is stored, or None if admission refuses it."""
        # A timestamp has whole seconds.
        created = float(int(self.clock.now))
        admitted: Pod | None = replace(pod, created=created, phase="Pending", ready=False, generation=1)
        for admit in self.admission:
            admitted = admitted and admit(admitted)
        if admitted is not None:
            self.put(admitted)
        return admitted

    def delete_pod(self, uid: str, disruption: str = "") -> None:
        """A pod that has a node terminates first. `disruption` is the reason of its `DisruptionTarget`."""
        if (pod := self.pod(uid)) is None or pod.terminating:
            return
        if disruption:
            pod = with_condition(pod, wire.Condition("DisruptionTarget", "True", disruption))
        for listener in self.on_deletion:
            listener(pod)
        if pod.node_name:
            deletion = Deletion(pod.spec.grace, self.clock.now + pod.spec.grace)
            self.put(replace(pod, terminating=True, deletion=deletion))
        else:
            self.delete(uid)

    def _store(self, record: Record) -> Record | None:
        old, self.objects[record.uid] = self.objects.get(record.uid), record
        if not isinstance(record, Pod):
            self._by_name[type(record), record.namespace, record.name] = record
        elif record.node_name:
            self._pods_on.add(record.node_name, record.uid)
        return old

    def _tell(self, old: Record | None, new: Record | None) -> None:
        record = new or old
        assert record is not None
        kind = type(record)
        if kind is Pod and _stage(old) != _stage(new):
            self.active_at = self.clock.now
        for watched in (Record, kind):
            for watcher in self._watchers.get(watched, ()):
                watcher(old, new)


def with_condition(pod: Pod, condition: wire.Condition) -> Pod:
    """In the place of any of the same type. One with no status is only removed."""
    others = tuple(each for each in pod.conditions if each.type != condition.type)
    return replace(pod, conditions=(*others, condition) if condition.status else others)


def is_serving(pod: Pod | None) -> bool:
    return pod is not None and pod.ready and not pod.terminating


def _stage(pod: Record | None) -> tuple[str, bool, bool] | None:
    return (pod.node_name, pod.ready, pod.terminating) if isinstance(pod, Pod) else None
