"""What `berth explain` says of a pod's scheduler, its workload and its last wait."""

import msgspec
import pytest

from berth.cli import explain_report
from berth.engine.reasons import NoReclaim, Remedy, Stated, WaitReason
from berth.model import wire
from berth.model.pods.pod import parse_pod
from berth.testing import node, pod, policy
from berth.whatif.attendance import Leadership, neglect
from berth.whatif.explanation import Explanation
from berth.whatif.world import World
from tests.support.command import berth_command, listed
from tests.support.parts import members, owned, pod_group, team
from tests.support.waits import created, told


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


def of_job(pods):
    return [owned(each, "train", "Job") for each in pods]


@pytest.mark.parametrize("target", ["job/train", "podgroup/g"])
def test_a_healthy_gang_is_said_to_run(explain, target):
    objects = [pod_group("g", 2), *of_job(members("g", 2, 2, on="a"))]
    result = explain(objects, target)
    assert (result.status, "fits none" in result.out) == (0, False)
    assert result.out.splitlines()[0].endswith(" runs: 2 pods have a node, and none waits.")
    data = explain(objects, target, "-ojson").json
    assert (data["pod"]["name"], data["workload"]["running"]) == ("g0", 2)


def test_a_job_on_a_cordoned_node_runs_all_the_same(explain):
    result = explain([node("a", cordoned=True), *of_job([pod("p", on="a")])], "job/train")
    assert (result.status, result.out.startswith("Job train runs: 1 pod has a node")) == (0, True)


def test_a_gang_that_is_short_of_members_is_not_said_to_run(explain):
    result = explain([pod_group("g", 3), *of_job(members("g", 1, 1, on="a"))], "job/train")
    assert result.out.startswith("PodGroup g runs only 2 of the 3 members that it needs.")
    assert result.status == 1


def test_a_service_is_said_to_run_before_one_more_pod_is_judged(explain):
    result = explain([owned(pod("p", cpu=3, on="a"))], "rs/web")
    first, second = result.out.splitlines()[:2]
    assert (result.status, first) == (1, "ReplicaSet web runs: 1 pod has a node, and none waits.")
    assert second.startswith("One more pod would wait. 0/1 nodes are available")


def test_a_sweep_is_explained_through_its_first_pod_in_line(explain):
    sweep = [created(pod(f"p{n}", cpu=4, namespace="t"), f"2020-01-01T00:00:0{n}Z") for n in (3, 1, 2, 0)]
    sweep[-1]["spec"]["schedulingGates"] = [{"name": "later"}]
    objects = [*team("t", {"cpu": 4}), *of_job([pod("runs", cpu=4, on="a", namespace="t"), *sweep])]
    data = explain(objects, "job/train", "-n", "t", "-ojson").json
    assert (data["pod"]["name"], data["workload"]) == ("p1", None)
    assert data["queue"]["place"] == "It is number 1 of 3 in the line of Queue t."


@pytest.mark.parametrize(
    ("others", "asked", "place"),
    [([], "g2", "1 of 1"), (["late"], "g2", "1 of 2"), (["late"], "late", "2 of 2")],
)
def test_a_gang_is_one_job_in_the_line(explain, others, asked, place):
    group = pod_group("g", 3)
    group["metadata"]["namespace"] = "t"
    waiting = [*members("g", 3, 3, 3, namespace="t"), *(pod(name, cpu=9, namespace="t") for name in others)]
    assert f"It is number {place} in" in explain([*team("t"), group, *waiting], asked, "-n", "t").out


@pytest.mark.parametrize("is_kept", [True, False])
def test_room_that_only_the_operator_knows_to_be_kept_is_heeded(explain, is_kept):
    remedy = Remedy("a", "a has room, but it is kept for a replacement", is_kept_room=is_kept)
    waiter = told(pod("p"), WaitReason("Unschedulable", (Stated("no node is free."),), remedy))
    data = explain([waiter], "p", "-ojson").json
    kept = None, "Berth last found that no node is free.", [{"node": "a", "message": remedy.message}]
    assert (data["node"], data["message"], data["remedies"]) == (kept if is_kept else ("a", None, []))


def test_why_a_reclaim_was_refused_comes_right_after_the_verdict(capsys):
    refusal = NoReclaim("MinRuntime", "t", ready_at="2030-01-01T00:00:00Z")
    subject = parse_pod(msgspec.convert(pod("p"), wire.Pod))
    explanation = Explanation(subject, message="No room.", no_reclaim=refusal)
    explain_report.show(explanation, None, [], None)
    assert capsys.readouterr().out.splitlines()[1] == str(refusal)
    assert explain_report.as_data(explanation, [], [], None)["noReclaim"] == {
        "obstacle": "MinRuntime",
        "amounts": {},
        "readyAt": "2030-01-01T00:00:00Z",
        "message": str(refusal),
    }


def test_no_preemption_is_offered_to_a_gang_that_is_larger_than_its_limit(explain):
    group = pod_group("g", 2)
    group["metadata"]["namespace"] = "t"
    waiting = members("g", 1, 1, namespace="t", priority=10)
    objects = [*team("t", limit={"cpu": 1}), pod("low", cpu=1, on="a", namespace="t"), group, *waiting]
    said = explain(objects, "g0", "-n", "t").out
    assert "That must be at least 2 cpu" in said
    assert "Preemption would" not in said


def test_a_nominee_is_said_to_be_one(explain):
    objects = [pod("in-the-way", cpu=4, on="a"), pod("p", cpu=4, status={"nominatedNodeName": "a"})]
    assert "It is nominated to a, where room is being made for it." in explain(objects, "p").out
