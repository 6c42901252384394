"""What `berth explain` says of a pod's scheduler."""

import msgspec
import pytest

from berth.model import wire
from berth.model.pods.pod import parse_pod
from berth.testing import node, pod, policy
from berth.whatif.attendance import Leadership, neglect
from berth.whatif.world import World
from tests.support.command import berth_command, listed


@pytest.fixture
def explain(tmp_path):
    def run(objects, *args, stdin=b""):
        (tmp_path / "cluster.json").write_bytes(listed(node("a"), *objects))
        return berth_command("explain", *args, "--cluster", tmp_path / "cluster.json", stdin=stdin)

    return run


def tried(made, reason):
    return made | {"status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": reason}]}}


@pytest.mark.parametrize("asked", [["p"], ["-f", "-"]])
def test_a_misspelt_scheduler_name_comes_before_where_the_pod_would_go(explain, asked):
    slip = pod("p", scheduler="breth")
    result = explain([slip], *asked, stdin=listed(slip))
    first, second = result.out.splitlines()[:2]
    assert first.startswith("Nothing will schedule default/p: Berth does not serve the schedulerName breth")
    assert "did you mean berth?" in first
    assert (result.status, second) == (0, "default/p would go to a.")
    assert explain([slip], *asked, "-o", "json", stdin=listed(slip)).json["warnings"] == [first]


@pytest.mark.parametrize(
    ("objects", "start"),
    [
        ([pod("p", scheduler="default-scheduler")], "Berth will not schedule"),
        ([pod("p", scheduler="volcano"), pod("q", scheduler="volcano", on="a")], "Berth will not schedule"),
        ([tried(pod("p", scheduler="volcano"), "Unschedulable")], "Berth will not schedule"),
        ([tried(pod("p", scheduler="pack"), "SchedulingGated")], "Nothing will schedule"),
        (
            [tried(pod("p", scheduler="pack"), "SchedulerNameNotServed"), pod("q", scheduler="pack", on="a")],
            "Nothing will schedule",
        ),
        ([pod("p", scheduler="pack"), policy("pack", schedulerNames=["pack"])], "default/p would go"),
        ([pod("p", scheduler="volcano", on="a")], "default/p runs on a"),
    ],
)
def test_a_pod_is_said_to_have_no_scheduler_only_if_there_is_no_sign_of_one(explain, objects, start):
    assert explain(objects, "p").out.startswith(start)


def test_a_name_given_with_the_flag_is_served(explain):
    assert explain([pod("p", scheduler="pack")], "p", "--scheduler-name", "pack").out.startswith("default/p")


@pytest.mark.parametrize(("waited", "warned"), [(5, False), (600, True)])
def test_a_pod_that_a_leader_has_long_ignored_is_pointed_out(waited, warned):
    made = pod("p")
    made["metadata"]["creationTimestamp"] = "1970-01-01T00:00:01Z"
    subject = parse_pod(msgspec.convert(made, wire.Pod))
    said = neglect(subject, Leadership("berth-system/berth", held=True), World(), fits=True, now=1 + waited)
    assert (said is not None and "in the 10m since it was created" in said) == warned
