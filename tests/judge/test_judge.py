"""The judge itself: that each check can fail, and that a failure is put in a form that helps."""

import pytest

from tests.judge import scenes
from tests.judge.generator import scene_of
from tests.judge.known import KNOWN_CHECKS
from tests.judge.player import play
from tests.judge.promises import CHECKS, PROMISES, judge
from tests.judge.sabotage import SABOTAGES, sabotaged
from tests.judge.shrinking import as_test, shrunk

TRIPS = [(name, check) for name, sabotage in SABOTAGES.items() for check in sabotage.trips]


def breaches(scene, sabotage=None):
    with sabotaged(sabotage):
        return judge(play(scene)).breaches


def first_scene_that_tells(sabotage, check):
    """In which the check fails for the sabotaged engine, and not for the real one."""
    candidates = (scene_of(seed, SABOTAGES[sabotage].features) for seed in range(2000))
    telling = (
        each for each in candidates if check in breaches(each, sabotage) and check not in breaches(each)
    )
    return next(telling, None)


@pytest.mark.parametrize(("sabotage", "check"), TRIPS)
def test_seeded_scenes_catch_a_sabotaged_engine(sabotage, check):
    assert first_scene_that_tells(sabotage, check)


def test_each_promise_has_a_sabotage_and_each_check_has_been_seen_to_fail():
    tripped = {check for _, check in TRIPS}
    assert {CHECKS[check].promise for check in tripped} == set(PROMISES)
    assert tripped | KNOWN_CHECKS == set(CHECKS)


def test_a_failure_is_shrunk_to_a_few_objects_and_printed_as_a_test_that_fails():
    scene = first_scene_that_tells("no-limits", "limit_exceeded")
    with sabotaged("no-limits"):
        small = shrunk(scene, "limit_exceeded")
        names = vars(scenes) | {"judge": judge, "play": play}
        exec(as_test(small, "limit_exceeded"), names)
        with pytest.raises(AssertionError):
            names["test_not_limit_exceeded"]()
    assert len(small) <= 4 < len(scene)
    names["test_not_limit_exceeded"]()


def test_a_seed_gives_the_same_history_each_time():
    for seed in range(20):
        assert play(scene_of(seed)) == play(scene_of(seed))
