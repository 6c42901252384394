"""Objects that plugins have reserved, which the cluster shows as they will be before the API server does.

A mark usually ends when its pod lets go. But a write cannot be called back, so the mark of an object that is
being written lasts until the write has been refused or the watch shows it. Otherwise the device of a pod that
has just been deleted would look free, and be given to a second claim.
"""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field

from berth.model.record import Record, Writable


@dataclass(slots=True)
class _Marked:
    real: Writable | None
    """The API server's version. None if a plugin has yet to create the object."""
    by_holder: dict[str, Writable] = field(default_factory=dict)
    """Each includes those before it."""


@dataclass(slots=True)
class _Writes:
    """One pod's."""

    objects: set[Hashable] = field(default_factory=set)
    """The keys of those that were written, or still may be."""
    under_way: int = 0
    """How many lists of writes have not ended. A pod that tries again can have several."""


def key_of(record: Record) -> Hashable:
    """Not the UID, which an object that is yet to be created does not have."""
    return type(record), record.namespace, record.name


class Marks:
    def __init__(self) -> None:
        self.objects: dict[Hashable, _Marked] = {}
        self._held: dict[str, list[Hashable]] = {}
        self._writes: dict[str, _Writes] = {}

    def add(self, holder: str, present: Writable | None, marked: Writable) -> None:
        self.objects.setdefault(key_of(marked), _Marked(present)).by_holder[holder] = marked
        self._held.setdefault(holder, []).append(key_of(marked))

    def writes_begun(self, holder: str, targets: Iterable[Record]) -> None:
        writes = self._writes.setdefault(holder, _Writes())
        writes.objects.update(map(key_of, targets))
        writes.under_way += 1

    def writes_ended(self, holder: str, unwritten: Iterable[Record]) -> None:
        if (writes := self._writes.get(holder)) is None:
            return
        writes.under_way -= 1
        if not writes.under_way:
            writes.objects.difference_update(map(key_of, unwritten))

    def awaits_the_watch(self, holder: str) -> bool:
        """Whether the holder's writes have all ended, so that only the watch can end their marks."""
        return holder in self._writes and not self._writes[holder].under_way

    def forget_writes(self, holder: str) -> None:
        self._writes.pop(holder, None)

    def over(self, record: Record) -> Record:
        """What to show for a version from the watch. A new one ends marks that cannot be carried onto it."""
        marked = self.objects.get(key_of(record))
        if marked is None or not isinstance(record, Writable):
            return record
        if (
            marked.real
            and record.resource_version
            and record.resource_version == marked.real.resource_version
        ):
            return next(reversed(marked.by_holder.values()))
        marks, shown = marked.by_holder, record
        marked.real, marked.by_holder = record, {}
        for holder, mark in marks.items():
            if carried := mark.carried_onto(shown, holder):
                shown = marked.by_holder[holder] = carried
        if not marked.by_holder:
            del self.objects[key_of(record)]
        return shown

    def drop(self, holder: str) -> Iterator[tuple[Writable, Writable | None]]:
        """Ends the marks that no write keeps. Gives each object with its mark, and as it is without."""
        writes = self._writes.get(holder)
        for key in self._held.pop(holder, ()):
            marked = self.objects.get(key)
            if marked is None or holder not in marked.by_holder:
                continue
            if writes is not None and key in writes.objects:
                self._held.setdefault(holder, []).append(key)
                continue
            own, shown = marked.by_holder.pop(holder), marked.real
            for other, mark in marked.by_holder.items():
                shown = marked.by_holder[other] = (shown and mark.carried_onto(shown, other)) or mark
            if not marked.by_holder:
                del self.objects[key]
            yield own, shown
        if self.awaits_the_watch(holder) and holder not in self._held:
            self.forget_writes(holder)
