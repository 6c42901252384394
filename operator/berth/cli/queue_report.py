"""What Queues use, for people and for programs."""

from collections.abc import Sequence
from typing import Any

from berth.cli.drawing import Page
from berth.model.values.quantity import spelled
from berth.whatif.queue_changes import QueueChange
from berth.whatif.queue_use import QueueUse

_MOST_ROWS = 20


def use_data(use: QueueUse) -> dict[str, Any]:
    amounts = {"guaranteed": use.queue.guaranteed, "limit": use.queue.limit, "used": use.used}
    amounts["borrowed"] = use.borrowed
    return {"name": use.queue.name or None} | {key: dict(each) for key, each in amounts.items()}


def change_text(change: QueueChange) -> str:
    queue, resource = change.queue, change.resource
    before, after = (_amount(resource, each) for each in (change.before, change.after))
    if change.field == "borrowed":
        return f"Queue {queue} would borrow {after} {resource}, where it now borrows {before}."
    what: str = "guarantee" if change.field == "guaranteed" else change.field
    if resource is not None:
        what += f" of {resource}"
    return f"Queue {queue}: its {what} would go from {before} to {after}."


def _amount(resource: str | None, amount: int | None) -> str:
    if amount is None:
        return "none"
    return str(amount) if resource is None else spelled(resource, amount)


def show_uses(page: Page, uses: Sequence[QueueUse], earlier: Sequence[QueueUse] = ()) -> None:
    """A use that differs from the earlier one is shown as a change, and comes first."""
    before, rows = {use.queue.name: use.used for use in earlier or uses}, []
    for queue, used, borrowed in uses:
        for name, amount in used.items():
            was = before.get(queue.name, {}).get(name, 0)
            own, most, lent = (
                spelled(name, each[name]) if name in each else "-"
                for each in (queue.guaranteed, queue.limit, borrowed)
            )
            change = " -> ".join(spelled(name, each) for each in dict.fromkeys((was, amount)))
            rows.append((was == amount, (queue.name or "(none)", name, own, most, change, lent)))
    if rows:
        shown = [row for _, row in sorted(rows)[:_MOST_ROWS]]
        page.line()
        page.table([("QUEUE", "RESOURCE", "GUARANTEED", "LIMIT", "USED", "BORROWED"), *shown])
    if len(rows) > _MOST_ROWS:
        page.line(f"  and {len(rows) - _MOST_ROWS:,} more; -o json lists them all", "dim")
