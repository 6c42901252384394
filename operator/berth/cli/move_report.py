"""The moves of a simulation, and what they gain."""

from collections import Counter
from typing import Any

from berth.cli.drawing import Page, counted
from berth.cli.explain_report import identity
from berth.model.values.text import duration
from berth.whatif.simulation import Outcome


def moves_data(outcome: Outcome) -> list[dict[str, Any]]:
    return [
        identity(m.pod) | {"from": m.pod.node_name, "to": m.target, "goal": m.goal} for m in outcome.moved
    ]


def gains(outcome: Outcome) -> str:
    """As in "14 moves free 5 of 40 nodes"."""
    sources: dict[str, Counter[str]] = {}
    for move in outcome.moved:
        sources.setdefault(move.goal, Counter())[move.pod.node_name] += 1
    parts = []
    for goal, nodes in sources.items():
        emptied = len(nodes.keys() - outcome.after.in_use)
        verb, gain = {
            "MakeRoom": ("make", f"room on {counted(len(nodes), 'node')}"),
            "Repair": ("restore", "spread or affinity"),
            "Relieve": ("cool", counted(len(nodes), "node")),
            "Consolidate": ("free", f"{emptied:,} of {counted(len(outcome.after.nodes), 'node')}"),
        }[goal]
        parts.append(f"{counted(nodes.total(), 'move')} {verb}{'s' * (nodes.total() == 1)} {gain}")
    return f"{'; '.join(parts) or 'No pod would move'}."


def show_moves(page: Page, outcome: Outcome) -> None:
    if outcome.moved:
        seconds = outcome.moving_seconds
        page.heading("Moved" + f", the last after about {duration(seconds)}" * (seconds >= 60))
        page.some(
            f"{m.pod.namespace}/{m.pod.name} from {m.pod.node_name} to {m.target} ({m.goal})"
            for m in outcome.moved
        )
