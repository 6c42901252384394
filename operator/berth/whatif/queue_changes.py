"""How Queues differ before and after an edit, in their terms and in what they borrow."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from berth.whatif.queue_use import QueueUse

Field = Literal["guaranteed", "limit", "weight", "minRuntimeSeconds", "borrowed"]


class QueueChange(NamedTuple):
    queue: str
    field: Field
    resource: str | None
    """None for a field that is a plain number."""
    before: int | None
    """None if the Queue does not name the resource, like the next."""
    after: int | None


def edits(before: Sequence[QueueUse], after: Sequence[QueueUse]) -> Iterator[QueueChange]:
    """To the terms of the Queues that exist already."""
    earlier = {use.queue.name: use.queue for use in before}
    for new in (use.queue for use in after if use.queue.name in earlier):
        name, old = new.name, earlier[new.name]
        changes = [
            QueueChange(name, "guaranteed", each, old.guaranteed.get(each), new.guaranteed.get(each))
            for each in sorted({*old.guaranteed, *new.guaranteed})
        ]
        changes += (
            QueueChange(name, "limit", each, old.limit.get(each), new.limit.get(each))
            for each in sorted({*old.limit, *new.limit})
        )
        changes.append(QueueChange(name, "weight", None, old.weight, new.weight))
        changes.append(QueueChange(name, "minRuntimeSeconds", None, old.min_runtime, new.min_runtime))
        yield from (change for change in changes if change.before != change.after)


def changes_in_borrowing(before: Sequence[QueueUse], after: Sequence[QueueUse]) -> Iterator[QueueChange]:
    earlier = {use.queue.name: use.borrowed for use in before}
    for use in after:
        old, new = earlier.get(use.queue.name, {}), use.borrowed
        for resource in sorted({*old, *new}):
            if old.get(resource) != new.get(resource):
                yield QueueChange(
                    use.queue.name, "borrowed", resource, old.get(resource, 0), new.get(resource, 0)
                )
