"""Text for people. Everything is built from `Text`, so nothing from a cluster is ever read as markup."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from math import ceil

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.text import Text

from berth.cli.output import printable
from berth.model.values.quantity import CPU, MEMORY
from berth.whatif import run
from berth.whatif.simulation import Usage

_BAR = 24
_MAP_WIDTH, _MAP_CELLS = 60, 240


class Page:
    def __init__(self) -> None:
        self._console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._unicode = "utf" in self._console.encoding
        if hasattr(sys.stdout, "reconfigure"):
            sys.stdout.reconfigure(errors="backslashreplace")

    def line(self, text: str = "", style: str = "") -> None:
        self._console.print(Text(printable(text), style))

    def print(self, text: Text) -> None:
        self._console.print(text)

    def clear(self) -> None:
        """Elsewhere than on a terminal, what went before stays."""
        self._console.clear() if self._console.is_terminal else self.line()

    def bar(self, share: float) -> Text:
        (full, empty), filled = ("█", "░") if self._unicode else ("#", "-"), min(_BAR, round(share * _BAR))
        return Text(full * filled, _colour(share)) + Text(empty * (_BAR - filled), "dim")

    def heading(self, text: str) -> None:
        self.line()
        self.line(text, "bold")

    def table(self, rows: Sequence[Sequence[object]], headed: bool = True) -> None:
        """Columns of numbers are set to the right."""
        cells = [[printable(f"{cell:,}" if isinstance(cell, int) else cell) for cell in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        numeric = [any(isinstance(cell, int) for cell in column) for column in zip(*rows, strict=True)]
        for index, row in enumerate(cells):
            padded = (
                c.rjust(w) if right else c.ljust(w) for c, w, right in zip(row, widths, numeric, strict=True)
            )
            self.line(("  " + "  ".join(padded)).rstrip(), "dim" if headed and not index else "")

    def some(self, lines: Iterable[str], most: int = 8) -> None:
        listed = list(lines)
        for text in listed[:most]:
            self.line(f"  {text}")
        if len(listed) > most:
            self.line(f"  and {len(listed) - most:,} more; -o json lists them all", "dim")

    def utilisation(self, before: Usage, after: Usage, labels: tuple[str, str] = ("before", "after")) -> None:
        self.heading("Requested, on nodes that are not cordoned")
        width, label_width = max(map(len, after.totals)), max(map(len, labels))
        for resource in list(after.totals)[:8]:
            for name, label, each in zip((resource, ""), labels, (before, after), strict=True):
                used, total = each.totals.get(resource, (0, 0))
                share = used / total if total else 0.0
                figures = f" {share:4.0%}  {rough(resource, used)} of {rough(resource, total)}"
                title = Text(printable(f"  {name:{width}}  {label:{label_width}}  "))
                self.print(title + self.bar(share) + Text(figures))
        self.line(f"  Nodes in use: {len(before.in_use):,} {labels[0]}, {len(after.in_use):,} {labels[1]}")

    def node_map(self, before: Usage, after: Usage, labels: tuple[str, str] = ("before", "after")) -> None:
        names = list(after.nodes)
        each = ceil(len(names) / _MAP_CELLS) or 1
        levels = "·▁▂▃▄▅▆▇█" if self._unicode else ".12345678"
        unit = "a node" if each == 1 else f"{each} nodes"
        self.heading(f"Nodes by their fullest resource ({unit} to a cell; {levels[0]} empty, x cordoned)")
        for label, state in zip(labels, (before, after), strict=True):
            cells = []
            for start in range(0, len(names), each):
                shares = [state.nodes[name] for name in names[start : start + each] if name in state.nodes]
                usable = [share for share in shares if share >= 0]
                mean = sum(usable) / len(usable) if usable else 0.0
                symbol = levels[min(8, ceil(mean * 8))] if usable else "x" if shares else " "
                cells.append(Text(symbol, _colour(mean)))
            for start in range(0, len(cells), _MAP_WIDTH):
                prefix = Text(f"  {'' if start else label:{max(map(len, labels))}}  ")
                self._console.print(prefix + Text().join(cells[start : start + _MAP_WIDTH]))


@contextmanager
def progress_bar() -> Iterator[run.Progress]:
    """On standard error, and only on a terminal."""
    console = Console(stderr=True)
    columns = ("Placing pods", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("")
        yield lambda done, total: bar.update(task, completed=done, total=total) if done % 32 == 0 else None


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _colour(share: float) -> str:
    return "red" if share > 0.9 else "yellow" if share > 0.7 else "green"


def rough(resource: str, amount: int) -> str:
    if resource == CPU:
        return f"{amount / 1000:,.1f}".removesuffix(".0")
    return f"{amount / 2**30:,.1f}".removesuffix(".0") + "Gi" if resource == MEMORY else f"{amount:,}"
