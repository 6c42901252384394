"""What `berth simulate` says of the pods that lose their nodes, and of those that cannot lose them yet."""

from datetime import UTC, datetime

import pytest

from berth.testing import node, pod
from tests.support.forecasts import simulate_on_a_snapshot
from tests.support.jobs import on_disruption
from tests.support.moves import running
from tests.support.parts import sized_job, team

URGENT = pod("urgent", cpu=4, priority=100)
JOB_FAILS = "Its Job would fail, since it allows no more failures."


@pytest.fixture
def forecast(tmp_path):
    def run(objects, *given, drain=None):
        flags = ("--drain", drain) if drain else ()
        return simulate_on_a_snapshot(tmp_path, objects, *flags, manifests=given).json

    return run


def job(failed=0, **spec):
    made = sized_job("train", 1, None, **spec)
    return made | {"metadata": {"name": "train", "uid": "train"}, "status": {"failed": failed}}


@pytest.mark.parametrize(
    ("victim", "other_cpu", "fate"),
    [
        (pod("old", cpu=2, on="a"), 2, "It would not be replaced."),
        (running(pod("old", cpu=2, on="a")), 2, "Its replacement would run on b."),
        (running(pod("old", cpu=2, on="a")), 1, "Its replacement would be pending."),
    ],
)
def test_the_answer_says_what_becomes_of_a_victim(forecast, victim, other_cpu, fate):
    [preempted] = forecast([node("a"), node("b", cpu=other_cpu), victim], URGENT)["preempted"]
    assert preempted["message"] == fate


@pytest.mark.parametrize(
    ("owner", "survives"),
    [
        (job(), True),
        (job(backoffLimit=0), False),
        (job(failed=6), False),
        (job(backoffLimit=0, podFailurePolicy=on_disruption("Ignore")), True),
        (job(podFailurePolicy=on_disruption("FailJob")), False),
    ],
)
def test_a_job_that_fails_makes_no_pod_that_preempts_in_turn(forecast, owner, survives):
    worker = running(pod("worker", cpu=2, on="a", priority=10), "train", "Job")
    cluster = node("a"), node("b", cpu=2), owner, worker, pod("lesser", cpu=2, on="b")
    fates = {each["name"]: each["message"] for each in forecast(cluster, URGENT)["preempted"]}
    if survives:
        assert fates == {"worker": "Its replacement would run on b.", "lesser": "It would not be replaced."}
    else:
        assert fates == {"worker": JOB_FAILS}


@pytest.mark.parametrize(
    ("owner", "fate"),
    [
        (job(backoffLimit=0), "Its replacement would be pending."),
        (job(backoffLimit=0, podFailurePolicy=on_disruption("Count")), JOB_FAILS),
    ],
)
def test_a_reclaim_fails_a_job_only_if_its_own_policy_says_so(forecast, owner, fate):
    teams = *team("default", {"cpu": 0}), *team("b", {"cpu": 4})
    worker = running(pod("worker", cpu=4, on="a"), "train", "Job")
    data = forecast([node("a"), *teams, owner, worker], pod("owed", cpu=4, namespace="b"))
    assert [each["message"] for each in data["preempted"]] == [fate]


def test_a_drain_that_takes_more_pods_than_the_backoff_limit_fails_the_whole_job(forecast):
    workers = [running(pod(f"w{number}", cpu=1, on=on), "train", "Job") for number, on in enumerate("aab")]
    data = forecast([node("a"), node("b"), job(backoffLimit=1), *workers], drain="a")
    assert [each["message"] for each in data["pending"]] == [JOB_FAILS, JOB_FAILS]
    assert data["utilisation"]["after"]["nodesInUse"] == 0


@pytest.mark.parametrize(("seconds", "is_reclaimed"), [(20, True), (600, False)])
def test_a_minimum_runtime_either_ends_in_time_or_is_named(forecast, seconds, is_reclaimed):
    started = {"phase": "Running", "startTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")}
    teams = *team("a", {"cpu": 0}, minRuntimeSeconds=seconds), *team("b", {"cpu": 4})
    borrower = pod("borrower", cpu=4, on="n", namespace="a", status=started)
    data = forecast([node("n"), *teams, borrower], pod("owed", cpu=4, namespace="b"))
    note = "any reclaim once the minRuntimeSeconds of Queue a have passed"
    assert (len(data["reclaimed"]), note in data["leftOut"]) == (is_reclaimed, not is_reclaimed)
