"""A simulation's outcome, and a policy's preview, for people and for programs."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from berth.cli.drawing import Page, counted
from berth.cli.explain_report import identity
from berth.cli.move_report import gains, moves_data, show_moves
from berth.cli.queue_report import change_text, show_uses, use_data
from berth.model.pods.pod import Pod
from berth.model.values.quantity import spelled
from berth.whatif.preview import Preview
from berth.whatif.queue_preview import QueuePreview
from berth.whatif.simulation import Outcome, Usage


def outcome_data(outcome: Outcome, left_out: list[str]) -> dict[str, Any]:
    def victim(pod: Pod) -> dict[str, Any]:
        return identity(pod) | {"node": pod.node_name, "message": outcome.fates[pod.uid]}

    return {
        "placed": [identity(pod) | {"node": pod.node_name} for pod in outcome.placed],
        "pending": [identity(pod) | {"message": message} for pod, message in outcome.pending],
        "started": [identity(pod) | {"node": pod.node_name} for pod in outcome.started],
        "preempted": list(map(victim, outcome.preempted)),
        "reclaimed": list(map(victim, outcome.reclaimed)),
        "moved": moves_data(outcome),
        "movingSeconds": round(outcome.moving_seconds),
        "replaced": [identity(pod) | {"node": pod.node_name} for pod in outcome.replaced],
        "staying": [identity(pod) | {"node": pod.node_name, "message": why} for pod, why in outcome.staying],
        "addedNodes": outcome.added,
        "utilisation": {"before": _usage_data(outcome.before), "after": _usage_data(outcome.after)},
        "leftOut": left_out,
    }


def show_outcome(outcome: Outcome, left_out: list[str], rebalances: bool) -> None:
    page, total = Page(), len(outcome.placed) + len(outcome.pending)
    added = f", with {counted(len(outcome.added), 'more node')}" if outcome.added else ""
    added += f", in place of {len(outcome.replaced):,} running" if outcome.replaced else ""
    caveats = f" A drain by EvictionPolicy would leave {len(outcome.staying):,}." if outcome.staying else ""
    caveats += f" Left out: {kinds_named(left_out)}." if left_out else ""
    headline = [f"{len(outcome.placed):,} of {counted(total, 'pod')} fit{added}."] * bool(
        total or not rebalances
    )
    headline += [gains(outcome)] * bool(rebalances or outcome.moved)
    page.line(
        " ".join(headline) + caveats,
        "bold red" if outcome.pending else "bold yellow" if caveats else "bold green",
    )
    if outcome.placed:
        page.heading("Placed")
        page.some(f"{_name(pod)} on {pod.node_name}" for pod in outcome.placed)
    if outcome.pending:
        page.heading("Pending")
        page.some(_grouped(outcome.pending))
    if outcome.started:
        page.heading("Already pending, and would start")
        page.some(f"{_name(pod)} on {pod.node_name}" for pod in outcome.started)
    if outcome.preempted:
        page.heading("Preempted")
        notes = {pod.uid: " (reclaimed)" for pod in outcome.reclaimed}
        page.some(
            f"{_name(pod)} from {pod.node_name}{notes.get(pod.uid, '')}. {outcome.fates[pod.uid]}"
            for pod in outcome.preempted
        )
    show_moves(page, outcome)
    if outcome.staying:
        page.heading("Left by EvictionPolicies")
        page.some(_grouped(outcome.staying))
    show_uses(page, outcome.after.queues, outcome.before.queues)
    page.utilisation(outcome.before, outcome.after)
    page.node_map(outcome.before, outcome.after)


def kinds_named(kinds: list[str], most: int = 8) -> str:
    more = f" and {counted(len(kinds) - most, 'more kind')}" if len(kinds) > most else ""
    return ", ".join(kinds[:most]) + more


def preview_data(preview: Preview, left_out: list[str]) -> dict[str, Any]:
    return {
        "chosen": [identity(pod) for pod in preview.chosen],
        "taken": [identity(pod) | {"from": name} for pod, name in preview.taken],
        "released": [identity(pod) for pod in preview.released],
        "changed": [
            identity(m.pod) | {"before": m.before, "after": m.after, "message": m.message}
            for m in preview.moves
        ],
        "evicted": [identity(pod) | {"node": pod.node_name} for pod in preview.evicted],
        "moved": moves_data(preview.rebalanced) if preview.rebalanced else [],
        "queues": preview.queues and _queues_data(preview.queues),
        "utilisation": {
            "before": _usage_data(preview.before.after),
            "after": _usage_data(preview.after.after),
        },
        "leftOut": left_out,
    }


def show_preview(preview: Preview) -> None:
    page = Page()
    if preview.drains and not preview.schedules:
        page.line(f"It would drain {counted(len(preview.evicted), 'pod')} now.", "bold")
    if preview.schedules:
        page.line(f"It would choose {counted(len(preview.chosen), 'pod')} for scheduling.", "bold")
    page.some(
        f"{n:,} in the namespace {name}"
        for name, n in Counter(p.namespace for p in preview.chosen).most_common()
    )
    if preview.rebalanced:
        page.line(gains(preview.rebalanced), "bold")
        show_moves(page, preview.rebalanced)
    if preview.queues:
        _show_queues(page, preview.queues)
    lost = [(move.pod, move.message) for move in preview.moves if move.message]
    sections = {
        "Taken from another policy": [f"{_name(pod)} from {name}" for pod, name in preview.taken],
        "No longer chosen": [_name(pod) for pod in preview.released],
        "Placed differently": [
            f"{_name(m.pod)}: {m.before} -> {m.after}" for m in preview.moves if m.before and m.after
        ],
        "Would now fit": [f"{_name(move.pod)} on {move.after}" for move in preview.moves if not move.before],
        "Drained from tainted nodes": [f"{_name(pod)} from {pod.node_name}" for pod in preview.evicted],
    }
    for title, lines in sections.items():
        if lines:
            page.heading(f"{title}: {len(lines):,}")
            page.some(lines, most=5)
    if lost:
        page.heading(f"Would no longer fit: {len(lost):,}")
        page.some(_grouped(lost), most=5)
    if preview.chosen or preview.released:
        page.utilisation(preview.before.after, preview.after.after, ("without", "with"))
        page.node_map(preview.before.after, preview.after.after, ("without", "with"))
        page.line()
        page.line(
            "Running pods do not move. This compares placing these pods afresh, without and with it.", "dim"
        )


def _queues_data(preview: QueuePreview) -> dict[str, Any]:
    return {
        "created": preview.created,
        "changes": [change._asdict() for change in (*preview.edits, *preview.borrowing)],
        "regrouped": [
            identity(pod) | {"from": was or None, "to": to or None} for pod, was, to in preview.regrouped
        ],
        "reclaimed": [identity(pod) | {"node": pod.node_name} for pod in preview.reclaimed],
        "overLimit": [use.queue.name for use in preview.over_limit],
        "usage": [use_data(use) for use in preview.uses],
    }


def _show_queue_changes(page: Page, preview: QueuePreview) -> None:
    for change in preview.edits:
        page.line(change_text(change), "bold")
    if preview.regrouped:
        page.line(f"It would change the Queue of {counted(len(preview.regrouped), 'pod')}.", "bold")
        moves = Counter((was or "no Queue", to or "no Queue") for _, was, to in preview.regrouped)
        page.some(f"{n:,} from {was} to {to}" for (was, to), n in moves.most_common())
    if preview.created:
        page.line(f"It would create {counted(len(preview.created), 'Queue')}.", "bold")
    if not (preview.edits or preview.regrouped or preview.created):
        page.line("It would change no Queue's terms, and no pod's Queue.", "bold")
    for change in preview.borrowing:
        page.line(change_text(change))
    if preview.reclaimed:
        page.line(f"{counted(len(preview.reclaimed), 'running pod')} would be reclaimed now.", "bold red")
    elif any((change.after or 0) > (change.before or 0) for change in preview.borrowing):
        page.line("Nothing more would be reclaimed now, but what is borrowed can be when others need it.")


def _show_queues(page: Page, preview: QueuePreview) -> None:
    _show_queue_changes(page, preview)
    show_uses(page, preview.uses)
    if preview.over_limit:
        page.heading("Over a limit: running pods stay, but their replacements would wait")
        page.some(
            f"{use.queue.name} by {spelled(name, use.used[name] - use.queue.limit[name])} {name}"
            for use in preview.over_limit
            for name in use.over_limit
        )
    if preview.reclaimed:
        page.heading(f"Reclaimed for pods that wait now: {len(preview.reclaimed):,}")
        page.some((f"{_name(pod)} from {pod.node_name}" for pod in preview.reclaimed), most=5)


def _usage_data(usage: Usage) -> dict[str, Any]:
    resources = {
        name: {"requested": used, "allocatable": total} for name, (used, total) in usage.totals.items()
    }
    queues = [use_data(use) for use in usage.queues]
    return {"nodesInUse": len(usage.in_use), "resources": resources, "queues": queues}


def _name(pod: Pod) -> str:
    return f"{pod.namespace}/{pod.name}"


def _grouped(pending: Iterable[tuple[Pod, str]]) -> list[str]:
    by_message: dict[str, list[Pod]] = {}
    for pod, message in pending:
        by_message.setdefault(message, []).append(pod)
    return [
        f"{_name(pods[0])}{f' and {len(pods) - 1:,} more' if len(pods) > 1 else ''}: {message}"
        for message, pods in by_message.items()
    ]
