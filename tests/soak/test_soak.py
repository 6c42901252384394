"""A short soak, and a few of the sabotage trials. `make soak` has the long one, and all the trials."""

import json
import os
import subprocess
import sys
from contextlib import closing

import pytest

from berth.testing import node
from tests.soak.checker.checks import Check
from tests.soak.checker.replay import in_order
from tests.soak.plane import control_plane
from tests.soak.record import Record
from tests.soak.replicas import crash_in, growth_in
from tests.soak.run import MEMORY_SAMPLES, Plan, soak
from tests.soak.sabotage.table import SABOTAGES
from tests.soak.sabotage.trials import trial
from tests.support import seams
from tests.support.paths import ROOT
from tests.support.recorder import Change


@pytest.fixture(scope="module")
def plane():
    with control_plane() as running:
        yield running


def test_no_check_lacks_a_sabotage():
    assert set(SABOTAGES) == set(Check)


@pytest.mark.parametrize("check", Check, ids=lambda check: check.name)
def test_what_the_sabotage_patches_is_still_there(check):
    with SABOTAGES[check].fault() as patched:
        assert callable(patched)


def test_a_sabotage_of_a_field_that_is_gone_is_refused():
    with pytest.raises(AttributeError, match="needs Node to have colour"):
        seams.misreading(seams.Node, colour="red")


def test_only_kopfs_own_assertion_is_not_taken_for_a_crash():
    noise, other = (
        json.dumps({"event": f"Exception in callback <function {name} at 0x1>", "exception": "Traceback"})
        for name in ("stream.<locals>.request_cancel_callback", "renew")
    )
    assert crash_in(noise) is None
    assert crash_in(f"{noise}\n{other}") == other


def test_the_checker_imports_nothing_of_berths():
    script = "import sys; sys.modules['berth'] = None; from tests.soak.checker import progress, replay"
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_records_of_all_kinds_end_together_though_the_cluster_goes_on_changing(plane, monkeypatch):
    cluster = plane.fresh_cluster()
    with closing(Record(cluster)) as record:
        read_pods = record.of["Pod"].up_to_now

        def read_pods_and_add_a_node():
            changes = read_pods()
            cluster.add(node("late"))
            return changes

        monkeypatch.setattr(record.of["Pod"], "up_to_now", read_pods_and_add_a_node)
        cluster.add(node("early"))
        assert {change.object["metadata"]["name"] for change in record.changes()["Node"]} == {"early"}
        assert "late" in {change.object["metadata"]["name"] for change in record.of["Node"].up_to_now()}


def test_a_change_that_was_seen_late_is_dated_by_one_that_was_stored_after_it():
    seen = {"Pod": [(1, 10.0), (2, 17.0), (5, 18.0)], "Event": [(3, 0)], "Node": [(4, 12.0)]}
    changes = {kind: [Change(*each, "ADDED", {}) for each in own] for kind, own in seen.items()}
    assert [change.at for _, change in in_order(changes)] == [10.0, 12.0, 12.0, 12.0, 18.0]


def test_a_problem_with_a_pod_quotes_what_berth_logged_about_it(plane):
    [problem, *_] = (each for each in trial(plane, Check.UNTAINTED) if each.check is Check.UNTAINTED)
    assert "Evicted for the taint" in str(problem)


# One for each seam, and for each part of the judge.
@pytest.mark.parametrize(
    "name", ["GANG_IN_PART", "VOLUME_NODE", "EXEMPT", "MOVED_JOB", "NOT_PREEMPTING", "ROOM_HELD"]
)
def test_a_sabotaged_berth_trips_the_check(plane, name):
    assert Check[name] in {problem.check for problem in trial(plane, Check[name])}


@pytest.mark.skipif(os.environ.get("BERTH_SANDBOX_VERSION", "1.34") < "1.34", reason="devices need 1.34")
def test_a_berth_that_gives_a_device_twice_trips_the_check(plane):
    assert Check.DEVICE_TWICE in {problem.check for problem in trial(plane, Check.DEVICE_TWICE)}


# It takes two minutes, and over five on a starved machine. The soak has its own checks for a stall.
@pytest.mark.timeout(600)
def test_a_cluster_churned_under_faults_and_a_kill_breaks_no_rule_and_then_settles(plane):
    result = soak(plane.fresh_cluster(), Plan(pods=600, seed=2, kills=1, in_waves=240))
    assert [str(problem) for problem in result.problems] == []
    assert result.unexercised == []
    assert result.counts["leaders: kill"] == 1
    assert result.counts["created in waves"] == 240
    # A lost Lease costs a few, since samples are compared only within one process.
    assert result.counts["comparisons of memory"] >= MEMORY_SAMPLES // 2


def test_a_steady_rise_in_memory_is_a_leak_once_the_caches_are_full_and_a_swing_is_not():
    rising, swinging = [150 + 0.6 * step for step in range(12)], [150, 160, 150, 145] * 3
    assert growth_in(rising, caches_are_full=True) == "From a median of 151 to one of 156 MiB."
    assert growth_in(rising, caches_are_full=False) is None
    assert growth_in(swinging, caches_are_full=True) is None
    assert growth_in([150, 180, 150], caches_are_full=True) == "From 150 to 180 MiB."
