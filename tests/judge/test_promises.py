"""The engine, before the judge."""

import pytest

from tests.judge import baseline
from tests.judge.asserting import assert_no_breach
from tests.judge.generator import scene_of
from tests.judge.known import BROKEN, MENDED
from tests.judge.player import play
from tests.judge.promises import CHECKS, PROMISES, judge
from tests.judge.shrinking import as_test, shrunk

SEEDS = range(400)


@pytest.fixture(scope="module")
def verdicts():
    return {seed: judge(play(scene_of(seed))) for seed in SEEDS}


@pytest.mark.parametrize("check", CHECKS)
def test_seeded_scenes_keep_the_promises(verdicts, check):
    new = sorted(baseline.news(verdicts)[check])
    assert not new, f"Newly broken for the seeds {new}:\n{as_test(shrunk(scene_of(new[0]), check), check)}"
    if known := sorted(baseline.breaking(verdicts)[check]):
        pytest.xfail(f"a known breach, in the scenes of seeds {known}")


def test_the_engine_neither_fails_nor_spins(verdicts):
    assert not {seed: verdict.crashes for seed, verdict in verdicts.items() if verdict.crashes}


def test_the_seeded_scenes_put_every_promise_to_the_test(verdicts):
    tested = {CHECKS[name].promise for verdict in verdicts.values() for name in verdict.tested}
    assert tested == set(PROMISES)


def expected_to_fail(name):
    reason = "a known breach; once it passes, move it to MENDED"
    mark = pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True)
    return pytest.param(BROKEN[name], id=name, marks=mark)


@pytest.mark.parametrize(
    "case", [*map(expected_to_fail, BROKEN), *(pytest.param(case, id=name) for name, case in MENDED.items())]
)
def test_a_known_scene_keeps_its_promise(case):
    assert_no_breach(*case)
