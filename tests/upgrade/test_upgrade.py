"""Each check on a real handover, and then on its history with one thing made wrong."""

from copy import deepcopy

import pytest

from tests.upgrade import checks
from tests.upgrade.handover import GANG, TAINTED, hand_over


@pytest.fixture(scope="module", params=["stopped", "killed"])
def history(request, tmp_path_factory):
    return hand_over(tmp_path_factory.mktemp("release"), killed=request.param == "killed")


@pytest.mark.parametrize("check", checks.CHECKS, ids=lambda check: check.__name__)
def test_nothing_is_lost_or_done_twice(history, check):
    check(history)


def pods(history, prefix):
    return [c.object for c in history.changes["pods"] if c.object["metadata"]["name"].startswith(prefix)]


def last(history, watched, name):
    return [c.object for c in history.changes[watched] if c.object["metadata"]["name"] == name][-1]


def event(history, name):
    return next(e for e in history.events if (e["regarding"]["name"], e["reason"]) == (name, "Scheduled"))


def delay(history, node):
    nodes = history.changes["nodes"]
    nodes[:] = [c._replace(version=10**9) if c.object["metadata"]["name"] == node else c for c in nodes]


def evict_two_at_once(history):
    changes = history.changes["pods"]
    web = [change for change in changes if change.object["metadata"]["name"].startswith("web-")]
    first = changes.index(next(change for change in web if "deletionTimestamp" in change.object["metadata"]))
    changes[first:first] = [change for change in web if change.type == "DELETED"][:2]


def restart_the_countdown(history):
    [condition] = (c for c in pods(history, "counting")[-1]["status"]["conditions"] if c["type"] == TAINTED)
    condition["message"] = "ill:NoExecute since 2099-01-01T00:00:00Z"


def bind_over_the_limit(history):
    for change in history.changes["team pods"]:
        if change.object["metadata"]["name"].startswith("trainer-"):
            change.object["spec"]["nodeName"] = "gpus"


FAULTS = [
    (checks.each_version_led_once_and_did_part_of_the_drain, lambda h: h.logs[1].extend(h.logs[0])),
    (
        checks.only_the_pods_that_were_due_were_removed,
        lambda h: pods(h, "web")[-1]["metadata"].update(deletionTimestamp="now", name="web-new"),
    ),
    (
        checks.each_drained_pod_was_replaced_once_and_every_pod_runs,
        lambda h: pods(h, "before")[-1]["status"].update(phase="Pending"),
    ),
    (checks.no_pod_left_before_there_was_room_for_it, lambda h: delay(h, "second-room")),
    (checks.the_budget_held_throughout, evict_two_at_once),
    (checks.the_gang_waited_whole_and_was_then_bound_whole, lambda h: delay(h, f"gang-{GANG}")),
    (checks.the_countdown_kept_its_start_and_ended_no_sooner, restart_the_countdown),
    (checks.each_binding_and_eviction_was_announced_once, lambda h: h.events.append(event(h, "after-0"))),
    (checks.each_binding_and_eviction_was_announced_once, lambda h: h.events.remove(event(h, "after-0"))),
    (
        checks.the_policy_counted_on_and_kept_its_start,
        lambda h: last(h, "policies", "drain")["status"].update(evicted=1),
    ),
    (
        checks.the_new_leader_finished_the_move_at_its_target,
        lambda h: last(h, "team pods", "db-0")["spec"].update(nodeName="db-emptier"),
    ),
    (
        checks.no_other_pod_of_the_moved_workload_left,
        lambda h: last(h, "team pods", "db-1")["metadata"].update(deletionTimestamp="now"),
    ),
    (checks.the_queue_kept_its_limit_and_its_status, bind_over_the_limit),
    (
        checks.a_stored_policy_kept_the_default_of_its_release,
        lambda h: last(h, "policies", "plain")["spec"].update(requireReplacement=True),
    ),
    (checks.the_new_leader_logged_no_error, lambda h: h.logs[1].append({"level": "error"})),
]


@pytest.mark.parametrize(("check", "fault"), FAULTS, ids=[check.__name__ for check, _ in FAULTS])
def test_each_check_notices_its_fault(history, check, fault):
    wrong = deepcopy(history)
    fault(wrong)
    with pytest.raises(AssertionError):
        check(wrong)
