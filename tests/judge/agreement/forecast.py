"""What the simulated cluster says that a scene will come to, step by step."""

from collections import Counter
from collections.abc import Iterator
from itertools import count
from random import Random
from typing import NamedTuple

from msgspec.structs import replace

from berth.engine.settings import Settings
from berth.model.pods.pod import Pod
from tests.judge.generator import scene_of
from tests.judge.history import Removal
from tests.judge.manifests import WORK
from tests.judge.player import SimulatedStage
from tests.judge.scenes import Queue, Rebalance, Scene, Step, Work

Census = dict[str, int]
"""How many pods there are of each work and state, as in `{"w0 running": 2, "w1 waiting": 1}`."""

_NOT_PLAYED = frozenset({"metrics", "odd groups"})
"""A sample comes when it likes, and the real cluster has nothing that plays a driver."""
_PATIENT_SECONDS, _VERY_PATIENT_SECONDS = 70, 1200
_VARIANTS = 16
_USUAL_SECONDS = {
    "watch": [0, 0.001, 0.01],
    "decide": [0, 0.002, 0.03],
    "write": [0, 0.005, 0.05],
    "controller": [0.002, 0.02, 0.1, 1],
    "start": [0.01, 0.1],
    "stop": [0, 0.01, 0.1],
    "poll": [0.01, 0.1],
}


class Trial(NamedTuple):
    seed: int
    scene: Scene
    censuses: list[Census]
    """One for each step, once the cluster has come to rest."""
    seconds: list[float]
    """How long that takes, at most."""


class _Run(NamedTuple):
    censuses: list[Census]
    seconds: list[float]
    removals: int


class _UnevenTiming:
    """Stands in for `Timing`. Each part has a usual speed, and is faster or slower each time."""

    def __init__(self, random: Random) -> None:
        self._random = random
        self._usual = {part: random.choice(choices) for part, choices in _USUAL_SECONDS.items()}

    def __getattr__(self, part: str) -> float:
        return self._usual[part] * self._random.uniform(0.5, 1.5)


def gang_wait_of(seed: int) -> int:
    """Gangs keep room at once or never, since the real cluster cannot be made to wait five minutes."""
    return 1 if seed % 2 else 10**6


def trials(first_seed: int, most_seconds: float) -> Iterator[Trial]:
    """The scenes in which Berth removes a pod, and whose outcome hangs on no tie, race or long wait."""
    for seed in count(first_seed):
        scene = [_hurried(step) for step in scene_of(seed, without=_NOT_PLAYED)]
        first = _run(scene, seed, 0, _PATIENT_SECONDS)
        if not first.removals or sum(first.seconds) > most_seconds:
            continue
        if _run(scene, seed, 0, _VERY_PATIENT_SECONDS).censuses != first.censuses:
            continue
        runs = [_run(scene, seed, variant, _PATIENT_SECONDS) for variant in range(_VARIANTS)]
        if all(run.censuses == first.censuses for run in runs):
            seconds = [max(each) for each in zip(*(run.seconds for run in runs), strict=True)]
            yield Trial(seed, scene, first.censuses, seconds)


def is_possible(trial: Trial, censuses: list[Census]) -> bool:
    """Whether some rarer tie or race takes the simulated cluster through these states too."""
    scene = trial.scene[: len(censuses)]
    variants = range(_VARIANTS, 20 * _VARIANTS)
    return any(_run(scene, trial.seed, each, _PATIENT_SECONDS).censuses == censuses for each in variants)


def state_of(is_bound: bool, is_leaving: bool) -> str:
    return "leaving" if is_leaving else "running" if is_bound else "waiting"


def _hurried(step: Step) -> Step:
    """With its waits cut to what a real cluster can sit through."""
    match step:
        case Work():
            return replace(step, at=0, runs=2 if step.runs == 170 else 0, stops=0, tolerates=2)
        case Queue():
            return replace(step, at=0, min_runtime=min(step.min_runtime, 3))
        case Rebalance():
            return replace(step, at=0, min_age=0)
    return replace(step, at=0)


def _run(scene: Scene, seed: int, variant: int, patience: float) -> _Run:
    """Each variant breaks ties in its own way, and its parts have speeds of their own."""
    stage = SimulatedStage(
        Settings(seed=variant, gang_wait=gang_wait_of(seed)), _UnevenTiming(Random(variant))
    )
    cluster, censuses, seconds = stage.cluster, [], []
    for step in scene:
        began = cluster.now
        stage.take(step)
        cluster.settle(patience, until=stage.is_endless)
        pods = cluster.api.all(Pod)
        censuses.append(
            Counter(f"{p.labels[WORK]} {state_of(bool(p.node_name), p.terminating)}" for p in pods)
        )
        seconds.append(max(0.0, cluster.api.active_at - began))
    return _Run(
        censuses, seconds, 0 if stage.is_endless() else sum(isinstance(e, Removal) for e in stage.history)
    )
