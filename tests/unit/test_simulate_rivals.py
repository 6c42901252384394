"""What else decides whether a pod of a forecast gets to run: pods that wait already, and ResourceQuotas."""

import pytest

from berth.testing import node, pod
from tests.support.forecasts import pending, places, simulate_on_a_snapshot
from tests.support.moves import controller, replicas, running
from tests.support.parts import manifest, resource_quota, team, workload
from tests.support.shared_nodes import REJECTED

NEVER = {"preemptionPolicy": "Never"}


@pytest.fixture
def forecast(tmp_path):
    def run(objects, *given, flags=(), output="json"):
        return simulate_on_a_snapshot(tmp_path, objects, *flags, manifests=given, output=output)

    return run


def waiting(name, **fields):
    return pod(name, status=REJECTED, **fields)


def started(result):
    return {each["name"]: each["node"] for each in result.json["started"]}


def web(count, cpu=1, **fields):
    return workload("Deployment", "web", count, pod("web", cpu=cpu), **fields)


def test_a_waiting_pod_takes_the_quota_that_a_drain_frees(forecast):
    service = running(pod("service", cpu=1, on="a", namespace="t"))
    objects = [
        node("a"),
        node("b"),
        *team("t", limit={"cpu": 1}),
        service,
        waiting("old", cpu=1, namespace="t"),
    ]
    result = forecast(objects, flags=("--drain", "a"))
    assert (result.status, list(pending(result)), started(result)) == (1, ["service"], {"old": "b"})
    text = forecast(objects, flags=("--drain", "a"), output="text").out
    assert "Already pending, and would start\n  t/old on b" in text


def test_a_greater_pod_that_never_preempts_leaves_the_room_to_the_pod_that_freed_it(forecast):
    objects = [node("a"), pod("victim", cpu=4, on="a"), waiting("patient", cpu=3, priority=200, spec=NEVER)]
    result = forecast(objects, pod("urgent", cpu=2, priority=100))
    assert (result.status, list(pending(result)), started(result)) == (0, [], {})


def test_a_waiting_pod_that_stays_so_is_no_failure_unless_it_is_asked_about(forecast):
    objects = [node("a"), waiting("huge", cpu=9)]
    assert forecast(objects, pod("new", cpu=1)).status == 0
    asked = forecast(objects, pod("new", cpu=1), flags=("--include-pending",))
    assert (asked.status, list(pending(asked)), places(asked)) == (1, ["huge"], {"new": "a"})


@pytest.mark.parametrize(("cpu", "keeps_its_place"), [(4, True), (3, False)])
def test_only_a_workload_that_changes_leaves_its_room_to_a_waiting_pod(forecast, cpu, keeps_its_place):
    old = replicas("web-old", "a", cpu=4, labels={"app": "web", "pod-template-hash": "old"})
    objects = [node("a"), *old, waiting("patient", cpu=2, priority=200, spec=NEVER)]
    result = forecast(objects, web(1, cpu, strategy={"type": "Recreate"}))
    assert (bool(places(result)), bool(started(result))) == (keeps_its_place, not keeps_its_place)


def test_the_waiting_pods_of_a_third_scheduler_are_left_out_with_a_note(forecast):
    result = forecast([node("a"), waiting("held", cpu=4, scheduler="volcano")], pod("new", cpu=4))
    assert places(result) == {"new": "a"}
    assert result.json["leftOut"] == ["any room that the scheduler volcano gives to its pending pods"]


def test_a_pod_that_no_scheduler_has_tried_is_left_out_with_a_note(forecast):
    objects = [node("a"), pod("untried", cpu=4)]
    result = forecast(objects, pod("new", cpu=4))
    assert places(result) == {"new": "a"}
    assert result.json["leftOut"] == ["1 pending pod(s) that no scheduler has tried; see --include-pending"]
    assert places(forecast(objects, pod("new", cpu=4), flags=("--include-pending",))) == {"untried": "a"}


@pytest.mark.parametrize(("priority", "needed"), [(0, 6), (100, 1)])
def test_added_nodes_go_to_waiting_pods_first_unless_those_can_be_preempted(forecast, priority, needed):
    objects = [
        node("a"),
        pod("full", cpu=4, on="a", priority=500),
        *(waiting(f"w{i}", cpu=4) for i in range(5)),
    ]
    result = forecast(objects, pod("new", cpu=4, priority=priority), flags=("--add-nodes", "auto:a"))
    assert (result.status, len(result.json["addedNodes"])) == (0, needed)


def test_a_quota_admits_only_as_many_new_pods_as_it_has_room_for(forecast):
    result = forecast([node("a"), resource_quota("team", {"cpu": "3"}, {"cpu": "1"})], web(3))
    assert list(places(result)) == ["web-0", "web-1"]
    assert pending(result) == {"web-2": "ResourceQuota team would refuse the pod, for lack of requests.cpu."}


def test_a_limit_range_gives_the_limits_that_a_quota_demands(forecast):
    objects = [node("a"), resource_quota("team", {"limits.cpu": "3"}, {})]
    assert "must state limits.cpu" in pending(forecast(objects, web(1)))["web-0"]
    limits = [{"type": "Container", "default": {"cpu": "2"}}]
    result = forecast([*objects, manifest("LimitRange", "defaults", spec={"limits": limits})], web(2))
    assert (list(places(result)), list(pending(result))) == (["web-0"], ["web-1"])


@pytest.mark.parametrize(("hard", "fit"), [(3, 3), (1, 2)])
def test_a_workload_that_runs_is_not_charged_twice(forecast, hard, fit):
    old = replicas("web-old", "a", "a", None, labels={"app": "web", "pod-template-hash": "old"})
    quota = resource_quota("team", {"pods": str(hard)}, {"pods": "3"})
    assert len(places(forecast([node("a"), quota, *old], web(3)))) == fit


def test_a_quota_that_is_exceeded_refuses_the_replacement_of_a_drained_or_preempted_pod(forecast):
    quota = resource_quota("team", {"pods": "0"}, {"pods": "1"})
    objects = [node("a"), node("b", cpu=1), quota, controller("web", 1), *replicas("web", "a")]
    why = "ResourceQuota team would refuse its replacement, for lack of pods."
    assert pending(forecast(objects, flags=("--drain", "a"))) == {"web-0": why}
    [victim] = forecast(objects, pod("urgent", cpu=4, priority=100, namespace="other")).json["preempted"]
    assert victim["message"] == why


@pytest.mark.parametrize(("hard", "unavailable", "fit"), [(2, 0, 0), (2, 1, 2), (3, 0, 2)])
def test_a_rollout_needs_quota_for_its_surge_unless_an_old_pod_may_go_first(forecast, hard, unavailable, fit):
    old = replicas("web-old", "a", "a", labels={"app": "web", "pod-template-hash": "old"})
    objects = [node("a", cpu=16), resource_quota("team", {"pods": str(hard)}, {"pods": "2"}), *old]
    result = forecast(objects, web(2, cpu=2, strategy={"rollingUpdate": {"maxUnavailable": unavailable}}))
    assert (len(places(result)), result.json["leftOut"]) == (fit, [])
    assert fit or "ResourceQuota team would refuse the pod" in pending(result)["web-0"]


def test_a_new_pod_gets_the_quota_that_a_rollout_frees(forecast):
    old = replicas("web-old", "a", cpu=3, labels={"app": "web", "pod-template-hash": "old"})
    objects = [node("a", cpu=16), resource_quota("team", {"cpu": "4"}, {"cpu": "3"}), *old]
    assert forecast(objects, pod("new", cpu=2), web(1)).status == 0


@pytest.mark.parametrize(("hard", "fit"), [(1, 0), (3, 2)])
def test_a_quota_in_the_manifests_replaces_the_clusters_and_counts_the_pods_that_run(forecast, hard, fit):
    objects = [node("a"), resource_quota("team", {"pods": "2"}, {"pods": "1"}), pod("old", on="a")]
    result = forecast(objects, manifest("ResourceQuota", "team", spec={"hard": {"pods": hard}}), web(3))
    assert (len(places(result)), result.json["leftOut"]) == (fit, [])
