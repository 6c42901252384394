"""Plays one trial on the real control plane, and compares each step's outcome with its forecast."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, redirect_stdout
from enum import Enum
from io import StringIO
from typing import NamedTuple

from berth.sandbox import Sandbox
from tests.judge.agreement.forecast import Census, Trial, gang_wait_of, is_possible
from tests.judge.agreement.real_stage import RealStage
from tests.judge.scenes import as_code
from tests.support.harness import Cluster
from tests.support.janitor import Janitor
from tests.support.operators import Operators
from tests.support.paths import MANIFESTS

_STEADY_SECONDS = 1.2
"""Creation times are whole seconds, and the Job controller acts once a second."""
_SLACK_SECONDS = 45
"""The real controllers look for orphans every 20 seconds, and for failed nodes every five."""


class Outcome(Enum):
    AGREE = "agree"
    CHANCE = "parted at a tie or a race, in a way that the simulated cluster can go too"
    DISAGREE = "disagree"


class Result(NamedTuple):
    outcome: Outcome
    details: str = ""


@contextmanager
def control_plane() -> Iterator[tuple[Sandbox, Janitor]]:
    with Sandbox(taint_new_nodes=False) as sandbox:
        sandbox.kubectl("apply", "-k", MANIFESTS / "podgroup")
        janitor = Janitor(sandbox)
        janitor.install()
        yield sandbox, janitor


def compare(trial: Trial, sandbox: Sandbox, janitor: Janitor, *flags: str) -> Result:
    cluster = Cluster(sandbox, f"scene-{trial.seed}", janitor.resources)
    try:
        with redirect_stdout(StringIO()), closing(Operators(sandbox, may_fork=True)) as operators:
            berth = operators("--gang-wait", str(gang_wait_of(trial.seed)), *flags)
            return _play(trial, RealStage(cluster, berth, trial.scene), cluster)
    finally:
        janitor.sweep()


def _play(trial: Trial, stage: RealStage, cluster: Cluster) -> Result:
    for number, (step, foretold, seconds) in enumerate(zip(*trial[1:], strict=True)):
        stage.take(step)
        if not stage.works and not foretold:
            continue
        if (seen := _at_rest(stage, foretold, seconds)) != foretold:
            outcome = (
                Outcome.CHANCE if is_possible(trial, [*trial.censuses[:number], seen]) else Outcome.DISAGREE
            )
            return Result(
                outcome,
                f"Seed {trial.seed}, after the last of {as_code(trial.scene[: number + 1])}\n"
                f"Foretold: {sorted(foretold.items())}\n"
                f"Seen:     {sorted(seen.items())}\n{cluster.describe()}",
            )
    return Result(Outcome.AGREE)


def _at_rest(stage: RealStage, foretold: Census, seconds: float) -> Census:
    """Waits until the forecast has come true and held for a while, or until it is long overdue."""
    began = differed_at = time.monotonic()
    while True:
        seen, now = stage.census(), time.monotonic()
        if seen != foretold:
            differed_at = now
        if (
            now > max(began + seconds, differed_at) + _STEADY_SECONDS
            or now > began + seconds + _SLACK_SECONDS
        ):
            return seen
        time.sleep(0.2)
