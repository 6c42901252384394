"""Gives each pod of each seed to both schedulers, and tallies the results."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field

from tests.conformance import coverage
from tests.conformance.compare import disagreements
from tests.conformance.differences import explain
from tests.conformance.drive import Case, Drive
from tests.conformance.engine import Engine
from tests.conformance.scenario import Scenario
from tests.conformance.setups import Setup, varied
from tests.conformance.store import Store, control_plane

PODS_PER_CLUSTER = 125


@dataclass
class Recording:
    """The oracle's side of one seed. It can be compared with Berth any number of times."""

    seed: int
    cases: list[Case]


@dataclass
class Failure:
    seed: int
    pods: int
    case: Case
    problems: list[str]

    def __str__(self) -> str:
        command = f"make conformance ARGS='--seed {self.seed} --clusters 1 --pods {self.pods}'"
        heading = f"Seed {self.seed}, {self.case[1]['metadata']['name']} ({command})"
        return "\n  ".join([heading, *self.problems])


@dataclass
class Tally:
    agreed: int = 0
    deliberate: Counter[str] = field(default_factory=Counter)
    failures: list[Failure] = field(default_factory=list)
    covered: Counter[str] = field(default_factory=Counter)

    @property
    def decisions(self) -> int:
        return self.agreed + self.deliberate.total() + len(self.failures)

    def add(self, other: "Tally") -> None:
        self.agreed += other.agreed
        self.deliberate += other.deliberate
        self.failures += other.failures
        self.covered += other.covered

    def missing(self, features: Iterable[str]) -> list[str]:
        return [feature for feature in features if not self.covered[feature]]


def record(
    seeds: Iterable[int], pods: int = PODS_PER_CLUSTER, setup: Callable[[int], Setup] = varied
) -> Iterator[Recording]:
    with control_plane() as sandbox:
        store = Store(sandbox)
        for seed in seeds:
            with closing(Drive(sandbox, store, Scenario(seed, pods), setup(seed)).cases()) as cases:
                yield Recording(seed, list(cases))


def judge(recordings: Iterable[Recording], setup: Callable[[int], Setup] = varied) -> Tally:
    tally = Tally()
    for recording in recordings:
        own = setup(recording.seed)
        engine = Engine(own)
        tally.covered.update(coverage.of_cluster(own, recording.cases[0][0]))
        for case in recording.cases:
            objects, pod, oracle = case
            engine.follow(objects)
            tally.covered.update(coverage.of_decision(case))
            if not (problems := disagreements(pod, oracle, engine.answer(pod, oracle))):
                tally.agreed += 1
            elif quirks := explain(own, case):
                tally.deliberate[" and ".join(quirks)] += 1
            else:
                tally.failures.append(Failure(recording.seed, len(recording.cases), case, problems))
    return tally
