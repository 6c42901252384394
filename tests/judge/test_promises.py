"""The engine, before the judge."""

import pytest

from tests.judge.asserting import assert_no_breach
from tests.judge.found import FOUND
from tests.judge.generator import scene_of
from tests.judge.known import KNOWN
from tests.judge.player import play
from tests.judge.promises import CHECKS, PROMISES, judge
from tests.judge.shrinking import as_test, shrunk

SEEDS = range(400)


@pytest.fixture(scope="module")
def verdicts():
    return {seed: judge(play(scene_of(seed))) for seed in SEEDS}


@pytest.mark.parametrize("check", CHECKS)
def test_seeded_scenes_keep_the_promises(verdicts, check):
    seeds = [seed for seed, verdict in verdicts.items() if check in verdict.breaches]
    assert not seeds, f"Broken for the seeds {seeds}:\n{as_test(shrunk(scene_of(seeds[0]), check), check)}"


def test_the_engine_neither_fails_nor_spins(verdicts):
    assert not {seed: verdict.crashes for seed, verdict in verdicts.items() if verdict.crashes}


def test_the_seeded_scenes_put_every_promise_to_the_test(verdicts):
    tested = {CHECKS[name].promise for verdict in verdicts.values() for name in verdict.tested}
    assert tested == set(PROMISES)


@pytest.mark.parametrize("name", KNOWN | FOUND)
def test_a_known_scene_keeps_every_promise(name):
    check, scene = (KNOWN | FOUND)[name]
    assert_no_breach(check, scene)
    assert not judge(play(scene)).breaches
