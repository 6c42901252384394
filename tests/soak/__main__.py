"""`make soak`."""

import argparse
import contextlib
import io
import sys

from tests.soak.run import soak

GROWTH = 1.15
"""Caches fill for a while, so a little is allowed."""

parser = argparse.ArgumentParser(prog="make soak ARGS=")
parser.add_argument("--pods", type=int, default=20_000)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--kills", type=int, default=6)
options = parser.parse_args()

with contextlib.redirect_stdout(io.StringIO()) as logs:
    result = soak(options.pods, options.seed, options.kills)
for what, count in sorted(result.counts.items()):
    print(f"{count:8,}  {what}")
print("The leader's memory over the second half, MiB:", *(f"{each:.0f}" for each in result.memory))
if result.memory and max(result.memory) > GROWTH * result.memory[0]:
    result.problems.append("the leader's memory grew")
if result.problems:
    print(logs.getvalue(), *result.problems, sep="\n", file=sys.stderr)
print(f"{len(result.problems)} problems")
sys.exit(bool(result.problems))
