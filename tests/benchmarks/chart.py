"""Draws the figures of `make bench --json`, and prints them beside their targets.

python -m tests.benchmarks.chart docs/performance.svg results.json...
"""

import argparse
import json
from html import escape
from pathlib import Path

from rich.console import Console

from tests.benchmarks import report
from tests.benchmarks.contenders import CEILING, PEER
from tests.benchmarks.workloads import WORKLOADS

SERIES = {
    "berth": ("Berth", "#0072b2"),
    PEER: ("kube-scheduler, unthrottled", "#e69f00"),
    CEILING: ("The ceiling, where measured", "#b0b0b0"),
}
TITLE = "Pods a second, to the last Binding. The dark part counts to the last event."
WIDTH, LEFT, RIGHT, TOP, BAR, GAP = 820, 270, 90, 62, 14, 14


def draw(workloads: dict) -> str:
    timed = {target.workload for target in report.TARGETS if target.field == "pods_per_second"}
    timed.add("sustained")
    rates = {
        name: {
            each: workloads[name][each]["summary"]["pods_per_second"]
            for each in SERIES
            if each in workloads[name]
        }
        for name in WORKLOADS
        if name in timed and name in workloads
    }
    scale = (WIDTH - LEFT - RIGHT) / max(rate for own in rates.values() for rate in own.values())
    shapes, x, y = [_text(10, 22, TITLE, 'font-size="16" font-weight="bold"')], 10, TOP
    for label, colour in SERIES.values():
        shapes += [_bar(x, 33, BAR, colour), _text(x + BAR + 4, 44, label)]
        x += 50 + 7 * len(label)
    for name, own in rates.items():
        shapes.append(_text(LEFT - 8, y + BAR + 3, WORKLOADS[name].title, 'text-anchor="end"'))
        for contender, rate in own.items():
            ratio = f" ({rate / own[PEER]:.1f}x)" if contender == "berth" and PEER in own else ""
            with_events = workloads[name][contender]["summary"]["pods_per_second_with_events"]
            shapes.append(_bar(LEFT, y, rate * scale, SERIES[contender][1] + "70"))
            shapes.append(_bar(LEFT, y, with_events * scale, SERIES[contender][1]))
            shapes.append(_text(LEFT + rate * scale + 4, y + BAR - 3, f"{rate:,.0f}{ratio}"))
            y += BAR
        y += GAP
    size = f'width="{WIDTH}" height="{y}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])


def _bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{width:.0f}" height="{BAR - 2}" fill="{colour}"/>'


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y}" {style}>{escape(text)}</text>'


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.chart")
    parser.add_argument("chart", type=Path, help="the SVG file to write")
    parser.add_argument(
        "results", type=Path, nargs="+", help="a workload in a later file replaces an earlier one"
    )
    arguments = parser.parse_args()
    merged = {}
    for path in arguments.results:
        merged |= json.loads(path.read_text())["workloads"]
    arguments.chart.write_text(draw(merged))
    Console(width=160).print(report.against_targets(merged))
