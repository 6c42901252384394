"""`make bench`. Tables go to standard output, progress to standard error."""

import argparse
import json
import signal
import sys
from collections.abc import Callable
from pathlib import Path

import structlog
from rich.console import Console

from berth.model.errors import BerthError
from tests.benchmarks import report
from tests.benchmarks.contenders import CONTENDERS, PEER
from tests.benchmarks.measure import Run, measure
from tests.benchmarks.seed import seeded
from tests.benchmarks.workloads import WORKLOADS, Size, Workload


def at_least(minimum: int) -> Callable[[str], int]:
    def count(text: str) -> int:
        if int(text) < minimum:
            raise argparse.ArgumentTypeError(f"must be at least {minimum}")
        return int(text)

    return count


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m tests.benchmarks",
        description="Berth and kube-scheduler (unthrottled, and as shipped) drain the same backlog in turn.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--nodes", type=at_least(1), default=5000, help="in the cluster")
    add("--pods", type=at_least(2), default=3000, help="in the backlog")
    add("--runs", type=at_least(1), default=3, help="of each contender")
    add("--workloads", nargs="+", choices=WORKLOADS, default=["plain"], help="what to schedule")
    add("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS), help="who schedules it")
    add("--json", type=Path, metavar="FILE", help="write every run's figures here")
    arguments = parser.parse_args()
    if arguments.json and not arguments.json.parent.is_dir():
        parser.error(f"--json: there is no folder {arguments.json.parent}")
    if sys.platform != "linux":
        parser.error("the benchmark reads CPU time and memory from /proc, so it needs Linux")
    return arguments


def compare(workload: Workload, size: Size, contenders: list[str], rounds: int) -> dict[str, list[Run]]:
    """Contenders alternate, so that a machine that speeds up or slows down favours none."""
    runs: dict[str, list[Run]] = {name: [] for name in contenders}
    print(f"{workload.title}: creating {size.nodes:,} nodes and {size.pods:,} pods", file=sys.stderr)
    with seeded(workload, size) as seed:
        for number in range(1, rounds + 1):
            for name, own in runs.items():
                own.append(run := measure(seed, CONTENDERS[name]))
                figures = f"{run.pods_per_second:,.0f} pods a second, {run.events:,} events"
                print(f"  run {number} of {rounds}, {name}: {figures}", file=sys.stderr)
    return runs


def main() -> None:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    structlog.configure(logger_factory=structlog.PrintLoggerFactory(sys.stderr))
    size = Size(arguments.nodes, arguments.pods)
    results = {"machine": report.machine(), "nodes": size.nodes, "pods": size.pods, "workloads": {}}
    for name in arguments.workloads:
        workload = WORKLOADS[name]
        summary = report.summarise(compare(workload, size, arguments.contenders, arguments.runs))
        results["workloads"][name] = summary
        print(f"\n{workload.title}: {size.nodes:,} nodes, {size.pods:,} pods, medians of {arguments.runs}")
        Console(width=140).print(report.table(summary))
        # After each workload, so that a later failure loses nothing.
        if arguments.json:
            arguments.json.write_text(json.dumps(results, indent=2) + "\n")
    if PEER in arguments.contenders:
        print("Ratios are to kube-scheduler unthrottled (5,000 requests a second; 50 as shipped).")
    print("Scheduler, API server and etcd shared {cores} cores of {cpu}.".format(**results["machine"]))


if __name__ == "__main__":
    try:
        main()
    except BerthError as error:
        sys.exit(f"The benchmark failed: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
