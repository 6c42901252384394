"""Which seeded scenes today's engine is known to break, check by check.

So a new fault shows even in a check that other scenes already break.
"""

from pathlib import Path

from tests.judge.known import KNOWN_CHECKS
from tests.judge.promises import CHECKS, Verdict

SEEDS = range(20_000)
_FILE = Path(__file__).with_name("known_seeds.txt")
"""A line for each check: its name, and the seeds."""

Seeds = dict[str, set[int]]
"""By check."""


def breaking(verdicts: dict[int, Verdict]) -> Seeds:
    return {name: {seed for seed, each in verdicts.items() if name in each.breaches} for name in CHECKS}


def recorded() -> Seeds:
    """A check with no scene in `BROKEN` is excused nowhere."""
    lines = (line.split() for line in _FILE.read_text().splitlines())
    found = {name: set(map(int, seeds)) for name, *seeds in lines if name in KNOWN_CHECKS}
    return {name: found.get(name, set()) for name in CHECKS}


def news(verdicts: dict[int, Verdict]) -> Seeds:
    """Beyond the recorded seeds, only a breach of a check that is not known to fail is new."""
    known = recorded()
    return {
        name: {seed for seed in seeds - known[name] if seed in SEEDS or name not in KNOWN_CHECKS}
        for name, seeds in breaking(verdicts).items()
    }


def accept(verdicts: dict[int, Verdict]) -> None:
    """What is recorded of the seeds that were not played stays."""
    known, broken = recorded(), breaking(verdicts)
    seeds = {name: sorted((known[name] - verdicts.keys()) | broken[name]) for name in sorted(KNOWN_CHECKS)}
    _FILE.write_text(
        "".join(
            f"{name}{''.join(f' {seed}' for seed in own if seed in SEEDS)}\n" for name, own in seeds.items()
        )
    )
