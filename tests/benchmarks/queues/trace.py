"""Microsoft's ITP trace of 2021, and the cluster that it is replayed on."""

from dataclasses import dataclass
from pathlib import Path

from tests.benchmarks.gpu_trace import rows

NODES, GPUS_PER_NODE = 167, 8
GUARANTEES = {
    # 1.1 times each team's mean demand, or its largest job, rounded up to whole nodes.
    "demand": (64, 96, 128, 544, 16, 96, 288, 56, 32, 16),
    # Half of those, so that half of the cluster is nobody's.
    "half": (32, 48, 64, 272, 8, 48, 144, 32, 16, 8),
    # A quarter of the way from those to equal parts.
    "flatter": (80, 104, 128, 440, 48, 104, 248, 72, 56, 48),
}
HOUR, DAY = 3600, 86_400


@dataclass(frozen=True, slots=True)
class Job:
    team: str
    submitted: float
    duration: float
    gpus: int


@dataclass(frozen=True)
class Trace:
    nodes: int
    guarantees: dict[str, int]
    jobs: list[Job]
    """In order of submission."""


def read(folder: Path, first_day: float, days: float, chosen_guarantees: str = "demand") -> Trace:
    """Each file is one team."""
    guarantees = {f"cluster{number:02}": gpus for number, gpus in enumerate(GUARANTEES[chosen_guarantees], 1)}
    jobs = (
        Job(team, float(row["submission_time"]), float(row["duration"]), int(row["num_gpu"]))
        for team in guarantees
        for row in rows(folder / f"{team}.csv")
    )
    chosen = (job for job in jobs if first_day <= job.submitted / DAY < first_day + days)
    return Trace(NODES, guarantees, sorted(chosen, key=lambda job: job.submitted))
