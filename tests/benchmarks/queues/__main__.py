"""`make bench-queues ARGS=FOLDER`."""

import argparse
import gc
import json
import sys
import time
from dataclasses import asdict
from math import inf
from pathlib import Path

from rich.console import Console

from tests.benchmarks.queues import report
from tests.benchmarks.queues.measures import measure, targets
from tests.benchmarks.queues.replay import RULES, SCORING, Replay
from tests.benchmarks.queues.trace import GUARANTEES, read

parser = argparse.ArgumentParser(prog="make bench-queues ARGS=")
parser.add_argument("folder", type=Path, help="holds cluster01.csv to cluster10.csv")
parser.add_argument("--rules", nargs="+", choices=RULES, default=list(RULES))
parser.add_argument("--guarantees", choices=GUARANTEES, default="demand")
parser.add_argument("--scoring", choices=SCORING, default="Fragmentation")
parser.add_argument("--from-day", type=float, default=0, help="leave out the jobs submitted before this day")
parser.add_argument("--days", type=float, default=inf, help="take only the jobs submitted in so many days")
parser.add_argument("--json", type=Path, help="write the figures to this file")
parser.add_argument("--chart", type=Path, help="draw the teams' delays in this SVG file")
options = parser.parse_args()
try:
    trace = read(options.folder, options.from_day, options.days, options.guarantees)
except OSError as error:
    parser.error(str(error))
if not trace.jobs:
    parser.error("no job was submitted in those days")

gc.set_threshold(50_000)  # As the operator does.
results = {}
for rule in options.rules:
    began = time.process_time()
    results[rule] = measure(Replay(trace, rule, options.scoring).run())
    print(
        f"  {rule}: {len(trace.jobs):,} jobs in {time.process_time() - began:.0f} s of CPU", file=sys.stderr
    )

met = targets(results["borrowing"], results.get("alone")) if "borrowing" in results else {}
Console(width=160).print(f"Scoring: {options.scoring}", report.summary(results), report.by_team(results))
for target, is_met in met.items():
    print(f"{'met' if is_met else 'MISSED':8}{target}")
if options.json:
    figures = {rule: asdict(each) for rule, each in results.items()}
    options.json.write_text(json.dumps({"scoring": options.scoring, "rules": figures, "met": met}, indent=2))
if options.chart:
    options.chart.write_text(report.draw(results))
