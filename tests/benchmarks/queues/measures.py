"""The figures of a replay, and their targets."""

from dataclasses import dataclass
from statistics import fmean

from tests.benchmarks.queues.replay import History
from tests.benchmarks.queues.trace import HOUR

LARGE, PROMPT = 64, 60


@dataclass
class Measures:
    """Delays are means, in hours. A figure is None if no job counts toward it."""

    jobs: int
    delay: float
    large_delay: float | None
    team_delays: dict[str, float]
    work_lost: float
    """As a part of the GPU time that the jobs need."""
    reclaims: int
    within_guarantee: int
    prompt: float | None
    """The part of those within their guarantee that started within a minute."""


def measure(histories: list[History]) -> Measures:
    teams = sorted({each.job.team for each in histories})
    within = [each.run.first_started - each.job.submitted for each in histories if each.within_guarantee]
    needed = sum(each.job.duration * each.job.gpus for each in histories)
    return Measures(
        jobs=len(histories),
        delay=_delay(histories),
        large_delay=_delay([each for each in histories if each.job.gpus == LARGE]),
        team_delays={team: _delay([each for each in histories if each.job.team == team]) for team in teams},
        work_lost=sum(each.run.lost * each.job.gpus for each in histories) / needed,
        reclaims=sum(each.run.restarts for each in histories),
        within_guarantee=len(within),
        prompt=fmean(wait <= PROMPT for wait in within) if within else None,
    )


def targets(borrowing: Measures, alone: Measures | None) -> dict[str, bool]:
    """Whether each is met, of those that these replays can tell."""
    met = {
        "A mean delay of at most 1.5 h": borrowing.delay <= 1.5,
        "At most 0.5% of the work is lost": borrowing.work_lost <= 0.005,
    }
    if borrowing.large_delay is not None:
        met[f"At most 10 h for jobs of {LARGE} GPUs"] = borrowing.large_delay <= 10
    if borrowing.prompt is not None:
        met["99% of the jobs within a guarantee start within a minute"] = borrowing.prompt >= 0.99
    if alone:
        met["No team's mean delay is worse than alone"] = all(
            delay <= alone.team_delays[team] for team, delay in borrowing.team_delays.items()
        )
    return met


def _delay(histories: list[History]) -> float | None:
    delays = [each.run.ended - each.job.submitted - each.job.duration for each in histories]
    return fmean(delays) / HOUR if delays else None
