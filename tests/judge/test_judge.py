"""The judge itself: that each check can fail, and that a failure is put in a form that helps."""

from itertools import chain

import pytest

from tests.judge import scenes
from tests.judge.asserting import assert_no_breach
from tests.judge.generator import scene_of
from tests.judge.known import KNOWN
from tests.judge.mistakes import SceneError
from tests.judge.player import play
from tests.judge.promises import CHECKS, judge
from tests.judge.sabotage import SABOTAGES, sabotaged
from tests.judge.scenes import Delete, Devices, Drain, Node, Queue, Rebalance, RemoveNode, Work
from tests.judge.shrinking import as_test, shrunk

TRIPS = [(name, check) for name, sabotage in SABOTAGES.items() for check in sabotage.trips]


def breaches(scene, sabotage=None):
    with sabotaged(sabotage):
        return judge(play(scene)).breaches


def first_scene_that_tells(sabotage, check):
    """In which the check fails for the sabotaged engine, and not for the real one."""
    seeded = (scene_of(seed, SABOTAGES[sabotage].features) for seed in range(400))
    candidates = chain((case.scene for case in KNOWN.values() if case.check == check), seeded)
    telling = (
        each for each in candidates if check in breaches(each, sabotage) and check not in breaches(each)
    )
    return next(telling, None)


@pytest.mark.parametrize(("sabotage", "check"), TRIPS)
def test_some_scene_catches_a_sabotaged_engine(sabotage, check):
    assert first_scene_that_tells(sabotage, check)


def test_each_check_has_a_sabotage():
    assert {check for _, check in TRIPS} == set(CHECKS)


def test_a_failure_is_shrunk_to_a_few_objects_and_printed_as_a_test_that_fails():
    seeded = (scene_of(seed, {"queues", "limits"}) for seed in range(100))
    scene = next(each for each in seeded if "limit_exceeded" in breaches(each, "no-limits"))
    with sabotaged("no-limits"):
        small = shrunk(scene, "limit_exceeded")
        names = vars(scenes) | {"assert_no_breach": assert_no_breach}
        exec(as_test(small, "limit_exceeded"), names)
        with pytest.raises(AssertionError):
            names["test_not_limit_exceeded"]()
    assert len(small) <= 4 < len(scene)
    names["test_not_limit_exceeded"]()


def test_a_seed_gives_the_same_history_each_time():
    for seed in range(20):
        assert play(scene_of(seed)) == play(scene_of(seed))


def test_a_gang_that_is_reclaimed_before_its_minimum_runtime_is_a_breach():
    queues = Queue("a", {"gpu": 0}, min_runtime=1800), Queue("b", {"gpu": 2})
    gang = Work("gang", "a", pods=2, gpus=1, quorum=2)
    scene = [Node("n", gpus=2), *queues, gang, Work("owed", "b", gpus=2, at=10)]
    assert "removal_forbidden" in breaches(scene, "no-minimum-runtime")
    verdict = judge(play(scene))
    assert "removal_forbidden" in verdict.tested - verdict.breaches.keys()


def test_a_job_that_could_never_run_excuses_no_wait_behind_it():
    queues = Queue("a", {"gpu": 0}), Queue("b", {"gpu": 2})
    own = Work("impossible", "b", gpus=1, model="l4", at=5), Work("owed", "b", gpus=1, at=10)
    scene = [Node("n", gpus=2), *queues, Work("borrower", "a", gpus=2), *own]
    assert "guarantee_waits" in breaches(scene, "no-guarantees").keys() - breaches(scene).keys()


@pytest.mark.parametrize(
    ("rival", "is_a_breach"),
    [({"gpus": 4}, True), ({"gpus": 1, "preempts": False}, True), ({"gpus": 4, "preempts": False}, False)],
)
def test_a_rival_excuses_a_wait_only_for_the_room_that_it_may_keep(rival, is_a_breach):
    queues = Queue("a", {"gpu": 0}), Queue("b", {"gpu": 2}), Queue("c", {"gpu": 4})
    waiting = Work("owed", "b", gpus=2, at=10), Work("rival", "c", at=10, **rival)
    scene = [Node("n", gpus=4), *queues, Work("borrower", "a", gpus=4), *waiting]
    assert ("guarantee_waits" in breaches(scene, "no-guarantees")) is is_a_breach


@pytest.mark.parametrize(
    ("scene", "complaint"),
    [
        ([Work("w", "a")], "there is no Queue 'a'"),
        ([Queue("a", limit={"gpus": 1})], "'gpus' is not one of"),
        ([Work("w", kind="deployment")], "'deployment'"),
        ([Rebalance(("consolidate",))], "'consolidate'"),
        ([Work("late", at=9), Work("early")], "in the order of their times"),
        ([Work("w"), Work("w", gpus=1)], "that name is taken"),
        ([Work("w", pods=2, quorum=3)], "as many as its quorum"),
        ([Node("n"), Devices()], "must be the first step"),
        ([Delete("w")], "no such work"),
        ([Work("w", gpus=-1)], "only a priority may be negative"),
        ([Queue("a", {"gpu": -1})], "only a priority may be negative"),
        ([Work("w", priority=1_500_000_000)], "above a billion"),
        ([[Node("n")]], "is not a step"),
        ([Node("n"), Drain("n"), RemoveNode("n")], "already failed, gone or been drained"),
        ([Node("n"), Work("w", kind="Job", pods=50, waves=20, runs=10)], "cut short"),
    ],
)
def test_a_scene_with_a_mistake_neither_passes_nor_counts_as_a_breach(scene, complaint):
    with pytest.raises(SceneError, match=complaint):
        assert_no_breach("limit_exceeded", scene)


def test_a_misspelt_check_does_not_pass():
    with pytest.raises(SceneError, match="no check 'limits_exceeded'"):
        assert_no_breach("limits_exceeded", [])
