"""What a transaction has changed so far."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from berth.model.pods.pod import Pod
from berth.model.record import Record
from berth.state.reservations import Reservation

Entry = tuple[Record | None, Record | None] | tuple[Reservation | None, Reservation | None]
"""Before and after."""


@dataclass(slots=True, eq=False)
class Journal:
    entries: list[Entry] = field(default_factory=list)


class SortedEntries(NamedTuple):
    """A journal's entries, each under its index. Only the order of the `others` matters."""

    added: dict[int, Pod]
    """Pods that were put on a node, and that no other entry is about."""
    removed: dict[int, Pod]
    """The same for pods that were taken off."""
    others: dict[int, Entry]


def sorted_out(entries: Sequence[Entry]) -> SortedEntries:
    added: dict[int, Pod] = {}
    removed: dict[int, Pod] = {}
    first_entry: dict[str, int] = {}
    for index, (before, after) in enumerate(entries):
        if isinstance(pod := after or before, Pod):
            if (first := first_entry.setdefault(pod.uid, index)) != index:
                added.pop(first, None)
                removed.pop(first, None)
            elif before is None:
                added[index] = pod
            elif after is None:
                removed[index] = pod
    others = sorted(set(range(len(entries))).difference(added, removed))
    return SortedEntries(added, removed, {index: entries[index] for index in others})
