"""`make agreement`."""

import argparse
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import islice

from tests.judge.agreement.comparison import Outcome, compare, control_plane
from tests.judge.agreement.forecast import Trial, trials

_MOST_SECONDS = 120


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make agreement ARGS=")
    parser.add_argument("--scenes", type=int, default=100, help="how many to play")
    parser.add_argument("--seed", type=int, default=0, help="the first to consider")
    parser.add_argument("--jobs", type=int, default=4, help="how many control planes to run side by side")
    return parser.parse_args()


def outcomes_of(share: list[Trial]) -> Counter[Outcome]:
    outcomes: Counter[Outcome] = Counter()
    with control_plane() as (sandbox, janitor):
        for trial in share:
            result = compare(trial, sandbox, janitor)
            print(f"Seed {trial.seed}: {result.outcome.value}. {result.details}", flush=True)
            outcomes[result.outcome] += 1
    return outcomes


def main() -> int:
    options = parse_options()
    chosen = list(islice(trials(options.seed, _MOST_SECONDS), options.scenes))
    shares = filter(None, (chosen[each :: options.jobs] for each in range(options.jobs)))
    with ProcessPoolExecutor(options.jobs) as processes:
        outcomes = sum(processes.map(outcomes_of, shares), Counter())
    steps = sum(len(trial.scene) for trial in chosen)
    print(f"\n{len(chosen)} scenes of {steps:,} steps, from seeds {options.seed} to {chosen[-1].seed}:")
    print(*(f"{outcomes[outcome]:>5} {outcome.value}" for outcome in Outcome), sep="\n")
    return int(outcomes[Outcome.DISAGREE] > 0)


if __name__ == "__main__":
    sys.exit(main())
