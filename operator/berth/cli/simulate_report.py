"""A simulation's outcome, and a policy's preview, for people and for programs."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from berth.cli.drawing import Page, counted
from berth.cli.explain_report import identity
from berth.model.pod import Pod
from berth.whatif.preview import Preview
from berth.whatif.simulation import Outcome, Usage


def outcome_data(outcome: Outcome, left_out: list[str]) -> dict[str, Any]:
    return {
        "placed": [identity(pod) | {"node": pod.node_name} for pod in outcome.placed],
        "pending": [identity(pod) | {"message": message} for pod, message in outcome.pending],
        "preempted": [identity(pod) | {"node": pod.node_name} for pod in outcome.preempted],
        "addedNodes": outcome.added,
        "utilisation": {"before": _usage_data(outcome.before), "after": _usage_data(outcome.after)},
        "leftOut": left_out,
    }


def show_outcome(outcome: Outcome) -> None:
    page, total = Page(), len(outcome.placed) + len(outcome.pending)
    added = f", with {counted(len(outcome.added), 'more node')}" if outcome.added else ""
    page.line(
        f"{len(outcome.placed):,} of {counted(total, 'pod')} fit{added}.",
        "bold red" if outcome.pending else "bold green",
    )
    if outcome.placed:
        page.heading("Placed")
        page.some(f"{_name(pod)} on {pod.node_name}" for pod in outcome.placed)
    if outcome.pending:
        page.heading("Pending")
        page.some(_grouped(outcome.pending))
    if outcome.preempted:
        page.heading("Preempted")
        page.some(f"{_name(pod)} from {pod.node_name}" for pod in outcome.preempted)
    page.utilisation(outcome.before, outcome.after)
    page.node_map(outcome.before, outcome.after)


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
        "utilisation": {
            "before": _usage_data(preview.before.after),
            "after": _usage_data(preview.after.after),
        },
        "leftOut": left_out,
    }


def show_preview(preview: Preview) -> None:
    page = Page()
    if preview.only_drains:
        page.line(f"It would drain {counted(len(preview.evicted), 'pod')} now.", "bold")
    else:
        page.line(f"It would choose {counted(len(preview.chosen), 'pod')} for scheduling.", "bold")
    page.some(
        f"{n:,} in the namespace {name}"
        for name, n in Counter(p.namespace for p in preview.chosen).most_common()
    )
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


def _usage_data(usage: Usage) -> dict[str, Any]:
    resources = {
        name: {"requested": used, "allocatable": total} for name, (used, total) in usage.totals.items()
    }
    return {"nodesInUse": usage.nodes_in_use, "resources": resources}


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
