"""`berth status`, on a snapshot."""

import pytest

from berth.model.policies.queue import OF_A_CLASS
from berth.testing import node, pod, policy
from tests.support import devices
from tests.support.command import berth_command, listed
from tests.support.parts import drain, owned, rebalancing, team


@pytest.fixture
def status(tmp_path):
    def run(objects, *args):
        snapshot = tmp_path / "snapshot.json"
        snapshot.write_text(berth_command("snapshot", "--cluster", "-", stdin=listed(*objects)).out)
        return berth_command("status", "--cluster", snapshot, *args)

    return run


def told(name, reason, message, **fields):
    condition = {"type": "PodScheduled", "status": "False", "reason": reason, "message": message}
    return pod(name, status={"conditions": [condition]}, **fields)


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
    big = [told(f"big{i}", "Unschedulable", f"{full} Nearest: a needs 1 more cpu.") for i in range(2)]
    line = "Over the limit. It is number {} in the line of Queue a."
    held = [told(f"held{i}", "OverQuota", line.format(i), namespace="a") for i in range(3)]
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
