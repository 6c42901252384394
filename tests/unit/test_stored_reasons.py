"""Why a pod waits, stored on the pod and read back."""

import json

import pytest
from msgspec.structs import replace

from berth.engine.decisions import Report
from berth.engine.reasons import (
    BeyondLimit,
    GangFit,
    LacksMinResources,
    MakingRoom,
    NoReclaim,
    OverLimit,
    PlaceInLine,
    Remedy,
    Stated,
    WaitReason,
    stated,
)
from berth.engine.stored_reasons import LAST_WAIT, MOST_BYTES, encoded, last_wait
from berth.kube.writes.pods import Waiting, next_status
from berth.model.api.kinds import parse_object
from berth.simulated import SimulatedCluster
from berth.testing import node, pod
from tests.support.command import berth_command, listed
from tests.support.waits import told

OVER = OverLimit("a", {"cpu": 1000}, {"cpu": 2000}, {"cpu": 1000})
FULL = WaitReason(
    "Unschedulable",
    (
        Stated("No room."),
        GangFit("PodGroup g", 1, 3, ("rack",)),
        LacksMinResources("PodGroup g", {"cpu": 1}),
        OVER,
        BeyondLimit("a"),
        NoReclaim("MinRuntime", "a", ready_at="2030-01-01T00:00:00Z"),
        MakingRoom(),
    ),
    Remedy("n", "n has room", is_kept_room=True),
    PlaceInLine("a", 2),
    "n",
)


def read_back(why):
    return last_wait(parse_object(told(pod("p"), why)))


@pytest.mark.parametrize("why", [FULL, stated("Unschedulable", "No room."), WaitReason("OverQuota", (OVER,))])
def test_a_reason_is_read_back_as_it_was(why):
    assert read_back(why) == why


def test_plain_words_need_no_second_condition():
    assert encoded(stated("Unschedulable", "No room.")) == ""


def test_a_pod_that_is_untried_or_bound_has_no_reason():
    assert last_wait(parse_object(pod("p"))) is None
    bound = told(pod("p", on="n"), FULL)
    bound["status"]["conditions"][0] = {"type": "PodScheduled", "status": "True"}
    assert last_wait(parse_object(bound)) is None


@pytest.mark.parametrize("change", [{"message": "Other words."}, {"reason": "SchedulerError"}])
def test_the_stored_reason_does_not_count_once_another_writer_has_changed_the_words(change):
    made = told(pod("p"), FULL)
    scheduled = made["status"]["conditions"][0]
    scheduled.update(change)
    assert last_wait(parse_object(made)) == stated(scheduled["reason"], scheduled["message"])


@pytest.mark.parametrize(
    "message",
    ["", "{", "[]", '{"x":' + "[" * 4000, encoded(FULL).replace("MakingRoom", "OfALaterRelease")],
    ids=["empty", "cut off", "a list", "deep", "an unknown fact"],
)
def test_json_that_cannot_be_read_leaves_the_words(message):
    made = told(pod("p"), FULL)
    made["status"]["conditions"][1]["message"] = message
    assert last_wait(parse_object(made)) == stated(FULL.code, FULL.message)


def test_long_texts_are_cut_and_the_typed_facts_stay():
    why = replace(FULL, facts=(Stated("é" * 9000), OVER), remedy=Remedy("n", "x" * 9000))
    assert len(encoded(why).encode()) <= MOST_BYTES
    assert (read_back(why).message, read_back(why).facts[1]) == (why.message, OVER)


def test_too_many_facts_become_words_and_the_kept_room_stays():
    why = replace(FULL, facts=(OVER,) * 200)
    assert len(encoded(why).encode()) <= MOST_BYTES
    assert (read_back(why).message, read_back(why).room_kept_on) == (why.message, "n")


def test_a_status_is_written_only_if_the_words_or_the_values_differ():
    wanted = Waiting(FULL.code, FULL.message, 1, None, None, encoded(FULL))
    with_values, without = (parse_object(told(pod("p"), w)) for w in (FULL, stated(FULL.code, FULL.message)))
    assert next_status(with_values, wanted, None) is None
    assert next_status(without, wanted, None) == wanted
    assert next_status(with_values, wanted._replace(last_wait=""), None) is not None


def test_the_simulated_cluster_stores_the_reason_and_leaves_no_stale_one():
    cluster, waiter = SimulatedCluster(), parse_object(pod("p"))
    cluster.api.put(waiter)
    for why in (FULL, stated("Unschedulable", "No room.")):
        cluster.writes.carry_out(Report(waiter, why))
        assert last_wait(cluster.api.pod(waiter.uid)) == why
    assert cluster.api.pod(waiter.uid).condition(LAST_WAIT) is None


def test_a_snapshot_keeps_the_reason_of_a_waiting_pod_only():
    objects = node("n"), told(pod("waits"), FULL), told(pod("runs", on="n"), FULL)
    saved = berth_command("snapshot", "--cluster", "-", stdin=listed(*objects)).json["objects"]["Pod"]
    assert last_wait(parse_object(saved[0] | {"apiVersion": "v1", "kind": "Pod"})) == FULL
    assert LAST_WAIT not in json.dumps(saved[1])
