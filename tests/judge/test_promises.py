"""The engine, before the judge."""

import pytest

from tests.judge.generator import scene_of
from tests.judge.known import BROKEN, KNOWN_CHECKS, MENDED
from tests.judge.player import play
from tests.judge.promises import CHECKS, PROMISES, judge
from tests.judge.scenes import is_playable
from tests.judge.shrinking import as_test, shrunk

SEEDS = range(400)


@pytest.fixture(scope="module")
def verdicts():
    return {seed: judge(play(scene_of(seed))) for seed in SEEDS}


@pytest.mark.parametrize("check", CHECKS)
def test_seeded_scenes_keep_the_promises(verdicts, check):
    seeds = [seed for seed, verdict in verdicts.items() if check in verdict.breaches]
    if seeds and check in KNOWN_CHECKS:
        pytest.xfail(f"a known breach, in the scenes of seeds {seeds}")
    assert not seeds, as_test(shrunk(scene_of(seeds[0]), check), check)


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
    verdict = judge(play(case.scene))
    if verdict.crashes or not is_playable(case.scene):
        pytest.fail(f"The scene could not be played: {verdict.crashes}")
    assert case.check not in verdict.breaches
