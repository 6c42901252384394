"""`berth status`, on a snapshot."""

import time

import pytest

from berth.engine.reasons import MakingRoom, OverLimit, PlaceInLine, Remedy, Stated, WaitReason, stated
from berth.model.policies.queue import OF_A_CLASS
from berth.model.values.text import timestamp
from berth.testing import node, pod, policy
from tests.support import devices
from tests.support.command import berth_command, listed
from tests.support.parts import drain, members, near, owned, pod_group, rebalancing, team, term
from tests.support.waits import created, told


@pytest.fixture
def status(tmp_path):
    def run(objects, *args):
        snapshot = tmp_path / "snapshot.json"
        snapshot.write_text(berth_command("snapshot", "--cluster", "-", stdin=listed(*objects)).out)
        return berth_command("status", "--cluster", snapshot, *args)

    return run


def judged(made, ready="True", **status):
    condition = {"type": "Ready", "status": ready, "reason": "Judged", "observedGeneration": 0}
    return made | {"status": {"conditions": [condition], **status}}


def test_a_calm_cluster_shows_its_free_room_by_pool(status):
    gpu = node("g", cpu=8, resources={"nvidia.com/gpu": 4}, labels={"pool": "gpu"})
    objects = [node("a"), node("b"), node("c", cordoned=True), gpu, pod("p", cpu=3, on="a")]
    result = status([*objects, pod("theirs", cpu=99, scheduler="default-scheduler")])
    lines = result.out.splitlines()
    assert (result.status, lines[:4]) == (
        0,
        ["Nothing needs attention.", "", "Room, by pool", "  gpu: 1 node"],
    )
    assert "  (none): 3 nodes, 1 cordoned" in lines
    assert lines[-2].endswith("█░░░░░░░░░░░░░░░  5 of 8 free, at most 4 on one node")
    pools = status(objects, "-ojson", "--pool-label", "kubernetes.io/hostname").json["pools"]
    assert pools[0]["resources"]["cpu"] == {"allocatable": 4000, "free": 1000, "mostOnOneNode": 1000}


def test_devices_are_counted_by_class_in_the_pools_that_have_them(status):
    objects = [
        *(node(name, labels={"pool": "gpu"}) for name in "ab"),
        node("c"),
        devices.device_class("gpu"),
        devices.device_class("first", f"device.attributes['{devices.DRIVER}'].index == 0"),
        devices.resource_slice("a", devices.gpus(4)),
        devices.resource_slice("b", devices.gpus(2)),
        devices.allocated(devices.resource_claim("held"), "a", "gpu-0"),
    ]
    with_gpus, without = (pool["resources"] for pool in status(objects, "-ojson").json["pools"])
    assert with_gpus[f"gpu{OF_A_CLASS}"] == {"allocatable": 6, "free": 5, "mostOnOneNode": 3}
    assert with_gpus[f"first{OF_A_CLASS}"] == {"allocatable": 2, "free": 1, "mostOnOneNode": 1}
    assert list(without) == ["cpu", "memory"]
    assert "5 of 6 free, at most 3 on one node" in status(objects).out


def test_waiting_pods_are_grouped_by_what_they_were_told_with_trouble_first(status):
    full = "0/1 nodes are available: 1 Insufficient cpu."
    no_room = WaitReason("Unschedulable", (Stated(full),), Remedy("a", "a needs 1 more cpu"))
    big = [told(pod(f"big{i}"), no_room) for i in range(2)]
    over = [
        WaitReason("OverQuota", (Stated("Over the limit."),), place=PlaceInLine("a", i)) for i in range(3)
    ]
    held = [told(pod(f"held{i}", namespace="a"), why) for i, why in enumerate(over)]
    gated = pod("gated", spec={"schedulingGates": [{"name": "later"}]})
    calm = [node("a"), *team("a", {"cpu": 1}), *held, gated]
    assert status(calm).status == 0
    result = status([*calm, *big], "-o", "json")
    assert (result.status, result.json["attention"]) == (1, ["2 pods are stuck"])
    assert [(w["reason"], w["count"], w["message"], w["remedy"]) for w in result.json["waiting"]] == [
        ("Unschedulable", 2, full, "a needs 1 more cpu"),
        ("OverQuota", 3, "Over the limit.", None),
        ("SchedulingGated", 1, "It waits for its scheduling gates to be lifted.", None),
    ]
    assert result.json["queues"][0]["waiting"] == 3
    assert "Unschedulable: default/big0 and 1 more\n" in status([*calm, *big]).out


def test_a_pod_that_was_never_tried_is_judged_afresh_and_is_trouble_once_it_is_old(status):
    replicas = [owned(pod(f"web{i}", cpu=5)) for i in range(30)]
    [cause] = status([node("a"), *replicas], "-ojson").json["waiting"]
    assert (cause["count"], cause["remedy"]) == (30, "no node is large enough: a needs 1 more cpu")
    old = pod("old")
    assert status([node("a"), old]).status == 0
    old["metadata"]["creationTimestamp"] = "2020-01-01T00:00:00Z"
    assert status([node("a"), old]).status == 1


def test_the_operators_verdict_on_a_policy_counts_where_there_is_one(status):
    unknown = policy("theirs", plugins=[{"name": "OnlyInTheCluster"}])
    broken = rebalancing("Repair", maxPerMinute=0)
    data = status([node("a"), judged(unknown), judged(drain(), "False"), broken], "-ojson").json
    assert [(each["kind"], each["message"].split(":")[0]) for each in data["notReady"]] == [
        ("EvictionPolicy", "Judged"),
        ("RebalancePolicy", "spec.maxPerMinute"),
    ]


def test_drains_and_moves_are_shown_and_a_blocked_drain_needs_attention(status):
    move = {"namespace": "n", "name": "p[red]\x1b", "uid": "u", "lineage": "l", "from": "a", "to": "b"}
    objects = [node("a", taints=["maintenance:NoSchedule"]), pod("p", on="a")]
    objects += judged(drain(), waiting=2, blocked=1), judged(rebalancing("Repair"), moved=7, moves=[move])
    result = status(objects)
    assert result.out.startswith("Needs attention: EvictionPolicy drain is blocked.")
    assert "  drain drains a: 2 waiting, 1 blocked\n" in result.out
    assert "  tidy: 0 planned, 7 moved\n    n/p[red]\\x1b is going from a to b\n" in result.out


def test_a_file_cannot_be_watched(status):
    result = status([node("a")], "--watch")
    assert (result.status, "--watch needs a live cluster" in result.err) == (2, True)


def test_a_pod_whose_scheduler_does_not_exist_is_listed(status):
    theirs = pod("bound", on="a", scheduler="volcano"), pod("next", scheduler="volcano")
    [cause] = status([node("a"), pod("typo", scheduler="birth"), *theirs], "-ojson").json["waiting"]
    assert cause["message"].endswith("did you mean berth?")


def test_a_snapshot_keeps_the_annotations_that_bear_on_moves():
    kept, sized = node("a"), pod("p", on="a", annotations={"vpaObservedContainers": "main"})
    kept["metadata"]["annotations"] = {"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}
    saved = berth_command("snapshot", "--cluster", "-", stdin=listed(kept, sized)).json["objects"]
    for each in (kept, sized):
        assert saved[each["kind"]][0]["metadata"]["annotations"] == each["metadata"]["annotations"]


def test_ages_count_to_when_a_snapshot_was_taken():
    new = pod("new")
    new["metadata"]["creationTimestamp"] = "2020-01-01T00:00:00Z"
    snapshot = berth_command("snapshot", "--cluster", "-", stdin=listed(node("a"), new)).json
    result = berth_command(
        "status", "--cluster", "-", stdin=listed(snapshot | {"taken": "2020-01-01T00:00:05Z"})
    )
    assert (result.status, "default/new, for 5s" in result.out) == (0, True)


NO_ROOM = stated("Unschedulable", "No room.")
BUSY_QUEUE = [
    node("n"),
    node("m"),
    *team("a", {"cpu": 8}),
    *(pod(n, cpu=4, on=n, namespace="a") for n in "nm"),
]


def attention(result):
    assert result.status == bool(result.json["attention"])
    return result.json["attention"]


def waiting_gang(name, *cpus, why=NO_ROOM):
    group = pod_group(name, len(cpus))
    group["metadata"]["namespace"] = "a"
    return [group, *(created(told(each, why)) for each in members(name, *cpus, namespace="a"))]


def test_a_backlog_in_a_queue_needs_no_attention_and_a_pod_that_no_node_could_take_does(status):
    sweep = [created(told(pod(f"p{i}", cpu=2, namespace="a"), NO_ROOM)) for i in range(40)]
    calm = status([*BUSY_QUEUE, *sweep, *waiting_gang("g", 4, 4)])
    assert (calm.status, "stuck" in calm.out) == (0, False)
    result = status([*BUSY_QUEUE, *sweep, told(pod("huge", cpu=5, namespace="a"), NO_ROOM)], "-ojson")
    assert attention(result) == ["1 pod is stuck"]
    assert [(each["count"], each["needsAttention"]) for each in result.json["waiting"]] == [
        (1, True),
        (40, False),
    ]
    assert result.json["queues"][0]["used"] == {"cpu": 8000}


@pytest.mark.parametrize("code", ["Unschedulable", "OverQuota"])
def test_a_pod_in_a_queue_whose_selector_matches_no_node_is_stuck(status, code):
    lost = pod("p", namespace="a", spec={"nodeSelector": {"pool": "none"}})
    assert attention(status([*BUSY_QUEUE, told(lost, stated(code, "No."))], "-ojson")) == ["1 pod is stuck"]


def test_a_gang_that_is_larger_than_the_cluster_is_stuck_though_each_member_would_fit(status):
    gangs = [*waiting_gang("g", 4, 4, 4), *waiting_gang("h", 4, 4, 4), *waiting_gang("small", 4, 4)]
    assert attention(status([*BUSY_QUEUE, *gangs], "-ojson")) == ["6 pods are stuck"]


@pytest.mark.parametrize(
    ("cpus", "said"), [((2, 2), []), ((2, 2, 2), ["3 pods can never run under the limit of Queue a"])]
)
def test_a_job_over_its_limit_needs_attention_only_if_it_can_never_run(status, cpus, said):
    asked = {"cpu": 1000 * sum(cpus)}
    why = WaitReason("OverQuota", (OverLimit("a", {"cpu": 4000}, asked, asked, is_gang=True),))
    objects = [node("n", cpu=16), *team("a", limit={"cpu": 4}), pod("runs", cpu=4, on="n", namespace="a")]
    assert attention(status([*objects, *waiting_gang("g", *cpus, why=why)], "-ojson")) == said


def test_a_gang_that_is_too_large_for_its_limit_is_found_without_a_stored_reason_too(status):
    gang = waiting_gang("g", 2, 2, 2, why=stated("OverQuota", "Over."))
    objects = [node("n", cpu=16), *team("a", limit={"cpu": 4}), *gang]
    assert attention(status(objects, "-ojson")) == ["3 pods are stuck"]


@pytest.mark.parametrize(
    ("running", "waiting", "stuck"), [("Job", "Job", 0), ("ReplicaSet", "Job", 1), ("Job", "ReplicaSet", 1)]
)
def test_outside_queues_only_a_job_behind_jobs_is_an_ordinary_backlog(status, running, waiting, stuck):
    pods = owned(pod("old", cpu=4, on="n"), kind=running), owned(pod("new", cpu=4), "other", waiting)
    assert status([node("n"), pods[0], told(pods[1], NO_ROOM)]).status == stuck


def test_a_pod_that_must_run_beside_another_waits_for_the_rest_to_end(status):
    leader = pod("leader", on="n", namespace="a", labels={"app": "leader"})
    follower = pod("follower", cpu=1, namespace="a", spec=near(term({"app": "leader"})))
    assert status([*BUSY_QUEUE, leader, told(follower, NO_ROOM)]).status == 0


def test_a_rule_that_fails_on_a_waiting_pod_makes_only_that_pod_stuck(status):
    failing = policy("odd", rules=[{"filter": "node.labels['absent'] == 'x'"}])
    waiter = told(pod("p", cpu=1, namespace="a"), NO_ROOM)
    result = status([*BUSY_QUEUE, failing, waiter], "-ojson")
    assert attention(result) == ["1 pod is stuck"]


def test_a_pod_for_which_room_is_being_made_is_not_stuck(status):
    why = WaitReason("Unschedulable", (Stated("No room."), MakingRoom()))
    assert status([node("n"), pod("old", cpu=4, on="n"), told(pod("new", cpu=4), why)]).status == 0


def broken_gang(*others, quorum=3):
    running = [created(each) for each in members("g", 1, 1, on="n")]
    return [node("n"), pod_group("g", quorum), *running, *others]


def test_a_broken_gang_that_holds_room_needs_attention(status):
    result = status(broken_gang(), "-ojson")
    assert attention(result) == ["PodGroup g in default holds room without its quorum"]
    assert result.json["brokenGangs"] == [{"namespace": "default", "name": "g", "running": 2, "missing": 1}]
    assert "default: PodGroup g runs only 2 of the 3 members that it needs." in status(broken_gang()).out
    assert status(broken_gang(quorum=2)).status == 0


def test_a_gang_is_not_called_broken_while_its_replacement_is_new_or_nominated(status):
    replacement = told(members("g", 1, 1, 1)[2], NO_ROOM)
    assert status(broken_gang(created(replacement))).status == 1
    assert status(broken_gang(created(replacement, timestamp(time.time())))).status == 0
    replacement["status"]["nominatedNodeName"] = "n"
    assert status(broken_gang(created(replacement))).status == 0


def test_a_gang_whose_other_members_have_finished_is_not_broken(status):
    objects = broken_gang()
    objects[1]["status"] = {"phase": "Running", "running": 2, "succeeded": 1}
    assert status(objects).status == 0
