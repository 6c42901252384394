"""Everything other than pods and nodes, by type, namespace and name."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, TypeVar

from berth.model.api.kind import Unavailable
from berth.model.record import Record
from berth.model.values.frozen import EMPTY, Labels
from berth.model.workloads.groupings import Namespace, Selecting, Service
from berth.state.selector_index import SelectorIndex

R = TypeVar("R", bound=Record)
S = TypeVar("S", bound=Selecting)
MOST_SELECTING_WORK = 512
"""For one pod. Each selector that could match it counts 1, and so does each of its conditions."""


class Objects:
    def __init__(self) -> None:
        self._records: dict[type[Record], dict[tuple[str, str], Any]] = {}
        self._selecting: dict[type[Record], SelectorIndex[tuple[str, str]]] = {}
        self._by_key: dict[tuple[type[Record], Hashable], dict[str, Any]] = {}
        self._versions: Counter[type[Record]] = Counter()

    def get(self, kind: type[R], name: str, namespace: str = "") -> R | None:
        records = self._records.get(kind)
        return records.get((namespace, name)) if records else None

    def all(self, kind: type[R]) -> Iterator[R]:
        return iter(self._records.get(kind, {}).values())

    def find(self, kind: type[R], key: Hashable) -> list[R]:
        """The objects of this type that have `key` among their `lookups()`."""
        return list(self._by_key.get((kind, key), {}).values())

    def count(self, kind: type[Record], key: Hashable) -> int:
        """How many `find` would give."""
        return len(self._by_key.get((kind, key), ()))

    def selecting(self, kind: type[S], namespace: str, labels: Mapping[str, str]) -> list[S]:
        """The objects of this type that select a pod with these labels, as far as `selection` looks."""
        return self.selection(kind, namespace, labels)[0]

    def selection(self, kind: type[S], namespace: str, labels: Mapping[str, str]) -> tuple[list[S], bool]:
        """The same, and whether that is all. A namespace can have any number, so the search has a budget."""
        found: list[S] = []
        index, work = self._selecting.get(kind), 0
        for key in index.candidates(labels, namespace) if index else ():
            if work >= MOST_SELECTING_WORK:
                return found, False
            record = self._records[kind][key]
            work += 1 + len(record.selector.requirements)
            if record.selector.matches(labels):
                found.append(record)
        return found, True

    def version(self, kind: type[Record]) -> int:
        """Changes whenever an object of this type does, so it can be part of a cache's key."""
        return self._versions[kind]

    def unavailable(self, kind: type[Record]) -> str | None:
        """Why the objects of this type may be incomplete or out of date, if they may. Give none out then."""
        notice = self._notice_about(kind)
        return f"cannot read {notice.kind.resource}: {notice.cause}" if notice else None

    def cause_of_doubt(self, kind: type[Record]) -> str | None:
        """The bare cause of `unavailable`, to compare with `CATCHING_UP` or `NOT_SERVED`."""
        notice = self._notice_about(kind)
        return notice.cause if notice else None

    def _notice_about(self, kind: type[Record]) -> Unavailable | None:
        notices = self._by_key.get((Unavailable, kind))
        return next(iter(notices.values())) if notices else None

    def namespace_labels(self, name: str) -> Labels:
        namespace = self.get(Namespace, name)
        return namespace.labels if namespace else EMPTY

    # The rest is for the Store alone.

    def _put(self, record: Record) -> Record | None:
        old = self.get(type(record), record.name, record.namespace)
        if old is not None:
            self._remove(old)
        key = (record.namespace, record.name)
        self._records.setdefault(type(record), {})[key] = record
        self._versions[type(record)] += 1
        for other_key in record.lookups():
            self._by_key.setdefault((type(record), other_key), {})[record.uid] = record
        if isinstance(record, Selecting):
            index = self._selecting.setdefault(type(record), SelectorIndex())
            # A Service without a selector, such as an ExternalName, selects no pods.
            if record.selector.requirements or not isinstance(record, Service):
                index.add(key, record.selector, record.namespace)
        return old

    def _remove(self, record: Record) -> None:
        key = (record.namespace, record.name)
        del self._records[type(record)][key]
        self._versions[type(record)] += 1
        for other_key in record.lookups():
            del self._by_key[type(record), other_key][record.uid]
            if not self._by_key[type(record), other_key]:
                del self._by_key[type(record), other_key]
        if isinstance(record, Selecting):
            self._selecting[type(record)].remove(key)
