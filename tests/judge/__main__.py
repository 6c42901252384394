"""`make judge`."""

import argparse
import gc
import os
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from rich.console import Console
from rich.table import Table

from tests.judge.generator import scene_of
from tests.judge.player import play
from tests.judge.promises import CHECKS, PROMISES, Verdict, judge
from tests.judge.sabotage import SABOTAGES, sabotaged
from tests.judge.scenes import as_code
from tests.judge.shrinking import as_test, shrunk


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make judge ARGS=")
    parser.add_argument("--scenes", type=positive, default=20_000, help="how many to play")
    parser.add_argument("--seed", type=int, default=0, help="that of the first scene")
    parser.add_argument("--jobs", type=positive, default=os.cpu_count(), help="how many processes to use")
    parser.add_argument(
        "--show", nargs="+", choices=CHECKS, default=CHECKS, metavar="CHECK", help="shrink only these"
    )
    parser.add_argument(
        "--examples", type=positive, default=1, help="how many scenes to shrink for each check"
    )
    parser.add_argument("--sabotage", choices=SABOTAGES, metavar="NAME", help="play a faulty engine")
    parser.add_argument(
        "--history", action="store_true", help="print the first scene, and all that happens in it"
    )
    parser.add_argument("--checks", action="store_true", help="say what each check looks for")
    return parser.parse_args()


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return number


def verdict_on(sabotage: str | None, seed: int) -> Verdict:
    with sabotaged(sabotage):
        return judge(play(scene_of(seed)))


def example_of(sabotage: str | None, check: str, seed: int) -> str:
    with sabotaged(sabotage):
        return f"# From seed {seed}.\n{as_test(shrunk(scene_of(seed), check), check)}"


def table_of(verdicts: dict[int, Verdict]) -> Table:
    """Each number counts scenes."""
    tested, broken = Counter(), Counter()
    for verdict in verdicts.values():
        for counts, checks in ((tested, verdict.tested), (broken, verdict.breaches)):
            counts.update({*checks, *(CHECKS[name].promise for name in checks)})
    table = Table("Promise, and its checks", box=None)
    table.add_column("Tested", justify="right")
    table.add_column("Broken", justify="right")
    for number, title in PROMISES.items():
        table.add_row(f"{number}. {title}", f"{tested[number]:,}", f"{broken[number]:,}", style="bold")
        for name in (name for name, check in CHECKS.items() if check.promise == number):
            table.add_row(f"    {name}", f"{tested[name]:,}", f"{broken[name]:,}")
    return table


def print_checks() -> None:
    for each in sorted(CHECKS.values(), key=lambda each: each.promise):
        print(f"{each.promise:>2}. {each.name}: {each.ask.__doc__}")


def print_history(seed: int, sabotage: str | None) -> None:
    with sabotaged(sabotage):
        history = play(scene := scene_of(seed))
    print(f"    scene = {as_code(scene)}", *history, *judge(history).breaches.values(), sep="\n")


def main() -> int:
    options, began = parse_options(), time.monotonic()
    if options.checks:
        print_checks()
        return 0
    if options.history:
        print_history(options.seed, options.sabotage)
        return 0
    seeds = range(options.seed, options.seed + options.scenes)
    gc.set_threshold(50_000)  # As the operator does.
    with ProcessPoolExecutor(options.jobs) as processes:
        played = processes.map(partial(verdict_on, options.sabotage), seeds, chunksize=50)
        verdicts = dict(zip(seeds, played, strict=True))
        seconds = time.monotonic() - began
        shown = {name: [s for s in seeds if name in verdicts[s].breaches] for name in options.show}
        examples = [
            processes.submit(example_of, options.sabotage, name, seed)
            for name, own in shown.items()
            for seed in own[: options.examples]
        ]
        for example in examples:
            print(example.result(), flush=True)
    crashes = {seed: verdict.crashes[0] for seed, verdict in verdicts.items() if verdict.crashes}
    for seed, error in list(crashes.items())[:10]:
        print(f"The engine failed in the scene of seed {seed}: {error}")
    Console(width=110, markup=False, highlight=False).print(table_of(verdicts))
    breached = sum(bool(verdict.breaches) for verdict in verdicts.values())
    print(f"\nScenes: {options.scenes:,} played in {seconds:,.0f} s, {breached:,} with a breach.")
    return int(bool(breached or crashes))


if __name__ == "__main__":
    sys.exit(main())
