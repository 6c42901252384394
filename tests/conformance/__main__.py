"""`make conformance`: runs the differential test at length, and prints what it covered."""

import argparse
import pickle
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.conformance.coverage import EVERYTHING
from tests.conformance.run import PODS_PER_CLUSTER, Recording, Tally, judge, record

_FULL_RUN = 10_000
_FAILURES_SHOWN = 10


def main() -> int:
    parser = argparse.ArgumentParser(prog="make conformance", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="that of the first cluster")
    parser.add_argument("--clusters", type=int, default=_FULL_RUN // PODS_PER_CLUSTER)
    parser.add_argument("--pods", type=int, default=PODS_PER_CLUSTER, help="decisions in each cluster")
    parser.add_argument("--jobs", type=int, default=2, help="control planes that run side by side")
    parser.add_argument("--replay", type=Path, help="compare Berth with a recording that a failure left")
    options = parser.parse_args()
    started, tally = time.monotonic(), Tally()
    if options.replay:
        tally = judge([pickle.loads(options.replay.read_bytes())])
    else:
        seeds = range(options.seed, options.seed + options.clusters)
        shares = [seeds[job :: options.jobs] for job in range(min(options.jobs, len(seeds)))]
        with ProcessPoolExecutor(len(shares)) as pool:
            for part in pool.map(_run, shares, [options.pods] * len(shares)):
                tally.add(part)
    # A short run cannot be expected to reach everything.
    missing = tally.missing(EVERYTHING) if tally.decisions >= _FULL_RUN else []
    print(*_report(tally), *(f"Never exercised: {feature}" for feature in missing), sep="\n")
    print(
        f"{tally.decisions} decisions in {time.monotonic() - started:.0f} s: {tally.agreed} agree, "
        f"{tally.deliberate.total()} differ deliberately, {len(tally.failures)} disagree"
    )
    return int(bool(tally.failures or missing))


def _run(seeds: range, pods: int) -> Tally:
    tally = Tally()
    for recording in record(seeds, pods):
        part = judge([recording])
        kept = f"; see them again with ARGS='--replay {_save(recording)}'" if part.failures else ""
        print(f"Seed {recording.seed}: {len(part.failures)} disagreements{kept}", file=sys.stderr)
        tally.add(part)
    return tally


def _save(recording: Recording) -> str:
    """The oracle breaks ties at random, so a seed alone may take another course the next time."""
    with tempfile.NamedTemporaryFile(prefix=f"berth-seed-{recording.seed}-", delete=False) as file:
        pickle.dump(recording, file)
        return file.name


def _report(tally: Tally) -> Iterator[str]:
    yield from (f"{tally.covered[feature]:6} {feature}" for feature in EVERYTHING)
    yield from (f"{count:6} deliberate: {name}" for name, count in tally.deliberate.most_common())
    yield from map(str, tally.failures[:_FAILURES_SHOWN])


if __name__ == "__main__":
    sys.exit(main())
