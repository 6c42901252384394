"""Devices beside other schedulers, and in every other feature."""

import json

import pytest

from berth.engine.decisions import Bind, Evict, PreBind, Preempt, Report
from berth.model.gangs.gang import GANG_LABEL
from berth.testing import make_cluster, node, pod, policy
from tests.support import parts
from tests.support.claims import (
    host,
    of,
    running,
    shown,
    user,
    wanting,
)
from tests.support.command import berth_command, listed
from tests.support.devices import (
    DRIVER,
    allocated,
    claim_template,
    claimant,
    device,
    device_class,
    gpus,
    opaque,
    request,
    resource_claim,
    resource_slice,
)


def test_a_device_with_binding_conditions_is_the_last_resort():
    slow = resource_slice("z", [device("slow", bindingConditions=["Attached"])], nodeName="a")
    [writes, _] = make_cluster(device_class(), *host("a", 1), slow, *wanting("p")).run()
    assert writes.patches[-1].body["status"]["allocation"]["devices"]["results"][0]["device"] == "gpu-0"


@pytest.mark.parametrize(("devices", "waits"), [(3, False), (2, True)])
def test_a_pod_is_held_back_only_while_another_schedulers_pods_could_get_as_far_as_its_device(devices, waits):
    theirs = [each for name in "xy" for each in wanting(name, scheduler="default-scheduler")]
    cluster = make_cluster(device_class(), *host("a", devices), *theirs, *wanting("p"))
    assert cluster.binds() == ({} if waits else {"p": "a"})
    cluster.put(shown("x"))
    cluster.delete(pod("y"))
    assert cluster.binds(after=1) == ({"p": "a"} if waits else {})


def test_the_binding_waits_a_moment_for_a_rival_that_the_same_freed_device_has_woken():
    rejected = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}
    theirs = wanting("x", scheduler="default-scheduler", status=rejected)
    cluster = make_cluster(device_class(), *host("a", 1), *theirs, *wanting("p"))
    assert list(map(type, cluster.run())) == [PreBind]
    assert cluster.binds(after=1) == {"p": "a"}


def preempting():
    victims = (
        *running("x", "a", "gpu-0"),
        *running("y", "a", "gpu-1"),
        *running("z", "b", "gpu-0", "gpu-1", priority=3),
    )
    objects = *host("a", 2), *host("b", 2), *victims, pod("bystander", on="a")
    cluster = make_cluster(device_class(), *objects, *wanting("p", request(count=2), priority=5))
    [preempt] = of(Preempt, cluster.run())
    assert sorted(victim.name for victim in preempt.victims) == ["x", "y"]
    return cluster


def test_a_preemptor_waits_for_its_victims_claims_and_nobody_else_gets_their_devices():
    cluster = preempting()
    cluster.delete(pod("x"), pod("y"))
    assert not of(Preempt | Bind, cluster.run(after=20))
    cluster.put(resource_claim("x"), resource_claim("small"))
    told = cluster.schedule(claimant("small", "small")).message
    assert told.endswith("a has room, but it is kept for pod p, which is nominated to it.")
    cluster.put(resource_claim("y"))
    assert cluster.binds() == {"p": "a"}


def test_nobody_is_preempted_for_a_device_that_a_more_important_pod_shares():
    claim = allocated(resource_claim("shared"), "a", "gpu-0", pods=[user("low"), user("high")])
    users = claimant("low", "shared", on="a"), claimant("high", "shared", on="a", priority=9)
    cluster = make_cluster(device_class(), *host("a", 1), claim, *users, *wanting("p", priority=5))
    assert not of(Preempt, cluster.run())
    cluster.put(*wanting("top", priority=10))
    assert [len(each.victims) for each in of(Preempt, cluster.run())] == [2]


def gang(*requests):
    members = (wanting(f"g{i}", each, labels={GANG_LABEL: "g"}) for i, each in enumerate(requests))
    return parts.pod_group("g", len(requests)), *(each for pair in members for each in pair)


def test_a_gang_takes_devices_only_when_all_its_members_get_theirs():
    cluster = make_cluster(device_class(), *host("a", 2), *gang(*[request()] * 3))
    assert {type(each) for each in cluster.run()} == {Report}
    cluster.put(*host("b", 1))
    assert sorted(cluster.binds(after=1).values()) == ["a", "a", "b"]


def test_a_member_leaves_the_device_that_the_next_one_needs():
    at_least = [request("r", f'device.attributes["{DRIVER}"].index >= {index}') for index in (1, 0, 2)]
    assert len(make_cluster(device_class(), *host("a", 3), *gang(*at_least)).binds()) == 3


@pytest.mark.parametrize(("spare", "evicted"), [(0, 0), (1, 1), (2, 2)])
def test_a_drain_evicts_only_as_many_pods_as_have_a_device_elsewhere(spare, evicted):
    drained = host("a", 2, taints=["maintenance:NoSchedule"])
    pods = [running(name, "a", f"gpu-{i}") for i, name in enumerate("xy")]
    objects = [each for made, claim in pods for each in (parts.owned(made, "web"), claim)]
    safely = parts.drain(requireReplacement=True)
    cluster = make_cluster(device_class(), *drained, *host("b", spare), *objects, safely)
    assert len(of(Evict, cluster.run() + cluster.run(after=5) + cluster.run(after=5))) == evicted
    cluster.put(resource_claim("other"))
    assert cluster.schedule(claimant("other", "other")).node is None


def test_fragmentation_keeps_whole_nodes_of_devices_for_large_claims():
    args = {"resource": "gpu.deviceclass.resource.k8s.io/devices"}
    packing = policy("packing", plugins=[{"name": "Fragmentation", "weight": 10, "args": args}])
    busy = *running("large", "full", "gpu-0", "gpu-1"), *running("small", "half", "gpu-0", cpu=2)
    hosts = (each for name in ("full", "half", "empty") for each in host(name, 2))
    assert make_cluster(device_class(), *hosts, *busy, packing, *wanting("p", cpu=1)).binds() == {"p": "half"}


@pytest.fixture
def snapshot(tmp_path):
    made, claim = running("old", "a", "gpu-0")
    secret = device_class(config=[opaque(password="hunter2")])
    objects = (
        secret,
        *host("a", 2),
        *host("b", 2),
        parts.owned(made, "web"),
        claim,
        *wanting("waits", request(count=3)),
    )
    (tmp_path / "objects.json").write_bytes(listed(*objects))
    (tmp_path / "snapshot.json").write_text(
        berth_command("snapshot", "--cluster", tmp_path / "objects.json").out
    )
    return tmp_path / "snapshot.json"


def test_a_snapshot_keeps_devices_but_no_drivers_parameters(snapshot):
    assert "hunter2" not in snapshot.read_text()
    explained = berth_command("explain", "waits", "--cluster", snapshot)
    assert (explained.status, "has only 2 of 3 matching devices" in explained.out) == (1, True)
    assert berth_command("explain", "old", "--cluster", snapshot).status == 0


@pytest.mark.parametrize(
    ("replicas", "flags", "status", "added"),
    [
        (3, [], 0, 0),
        (4, [], 1, 0),
        (6, ["--add-nodes", "auto:a"], 0, 2),
        (1, ["--drain", "a"], 0, 0),
        (2, ["--drain", "a"], 1, 0),
    ],
)
def test_simulate_makes_claims_from_templates_and_copies_devices(snapshot, replicas, flags, status, added):
    given = listed(
        parts.workload("Deployment", "train", replicas, claimant("t", templates=["one"])),
        claim_template("one"),
    )
    result = berth_command("simulate", "-f", "-", "--cluster", snapshot, "-o", "json", *flags, stdin=given)
    assert (result.status, len(json.loads(result.out)["addedNodes"])) == (status, added)


@pytest.mark.parametrize("spare", [0, 1])
def test_a_nominees_device_is_kept_on_every_node_that_reaches_it(spare):
    victim, claim = running("x", "a", "gpu-0")
    del claim["status"]["allocation"]["nodeSelector"]
    claim["status"]["allocation"]["devices"]["results"][0]["pool"] = "net"
    objects = node("a"), node("b"), resource_slice("net", gpus(1), allNodes=True), pod("fat", cpu=4, on="a")
    on_a = {"nodeSelector": {"kubernetes.io/hostname": "a"}}
    cluster = make_cluster(
        device_class(), *objects, victim, claim, *wanting("p", priority=5, cpu=4, spec=on_a)
    )
    assert of(Preempt, cluster.run())
    cluster.delete(victim)
    cluster.put(resource_claim("x"), resource_slice("net", gpus(1 + spare), allNodes=True), *wanting("low"))
    assert list(cluster.binds(after=1)) == ["low"] * spare
    cluster.delete(pod("fat"))
    assert cluster.binds(after=1) == {"p": "a"}


@pytest.mark.parametrize("others", [[], ["w"]])
def test_a_claim_that_the_preemptor_shares_frees_no_device_for_its_other_claim(others):
    shared = allocated(resource_claim("s"), "a", "gpu-0", pods=[user("v")])
    objects = [shared, claimant("v", "s", on="a"), resource_claim("own")]
    objects += [each for name in others for each in running(name, "a", "gpu-1", priority=1)]
    preemptor = claimant("p", "s", "own", priority=5)
    cluster = make_cluster(device_class(), *host("a", 1 + len(others)), *objects, preemptor)
    assert [victim.name for each in of(Preempt, cluster.run()) for victim in each.victims] == others


@pytest.mark.parametrize(("spans", "taints", "waits"), [(1, [], 1), (0, [], 0), (1, ["t:NoSchedule"], 0)])
def test_a_rival_counts_if_it_may_use_any_node_that_reaches_the_device(spans, taints, waits):
    on_a, on_b = ({"nodeSelector": {"kubernetes.io/hostname": name}} for name in "ab")
    pool = resource_slice("net", gpus(1), allNodes=True) if spans else resource_slice("a", gpus(1))
    pods = *wanting("x", scheduler="default-scheduler", spec=on_b), *wanting("p", spec=on_a)
    cluster = make_cluster(device_class(), node("a"), node("b", taints=taints), pool, *pods)
    assert cluster.binds() == ({} if waits else {"p": "a"})


@pytest.mark.parametrize("old_pod", ["is stopping", "has gone"])
def test_a_victims_replacement_does_not_join_the_claim_whose_device_the_preemptor_awaits(old_pod):
    old, claim = running("old", "a", "gpu-0")
    cluster = make_cluster(device_class(), *host("a", 1), old, claim, *wanting("p", priority=5))
    assert len(of(Preempt, cluster.run())) == 1
    cluster.put(parts.terminating(old)) if old_pod == "is stopping" else cluster.delete(old)
    told = cluster.schedule(claimant("new", "old")).message
    assert told.endswith("a has room, but it is kept for pod p, which is nominated to it.")
    cluster.delete(old)
    cluster.put(resource_claim("old"))
    decisions = cluster.run(after=20)
    assert ([each.pod.name for each in of(Bind, decisions)], of(Preempt, decisions)) == (["p"], [])


def test_a_replacement_joins_its_claim_once_the_preemptor_has_given_up():
    old, claim = running("old", "a", "gpu-0")
    cluster = make_cluster(device_class(), *host("a", 1), old, claim, *wanting("p", priority=5))
    cluster.run()
    cluster.put(parts.terminating(old), claimant("new", "old"))
    assert cluster.binds() == {}
    cluster.delete(pod("p"))
    assert cluster.binds(after=20) == {"new": "a"}


def test_a_pod_may_join_a_claim_that_stays_in_use_beside_a_preemptor():
    objects = *running("old", "a", "gpu-0"), *running("stays", "a", "gpu-1", priority=9)
    cluster = make_cluster(device_class(), *host("a", 2), *objects, *wanting("p", priority=5))
    assert len(of(Preempt, cluster.run())) == 1
    assert cluster.schedule(claimant("peer", "stays")).node == "a"


@pytest.mark.parametrize(
    ("version", "starting", "lasting", "counts", "mapped"),
    [
        ("1.34", [8], [8], {0: 8, 1: 8}, [[0], [1]]),
        ("1.35", [8], [8], {1: 8}, [[1], [1]]),
        ("1.35", [1], [2, 2], {1: 2, 2: 2}, [[1], [1], [2]]),
        ("1.35", [3, 5], [1, 1], {1: 3, 2: 1, 3: 1}, [[1, 2, 3], [1, 2, 3], [2], [3]]),
        ("1.35", ["sidecar", 2], [1], {0: 1, 1: 1, 2: 1}, [[0], [1, 2], [2]]),
        ("1.35", [2, "sidecar"], [1], {1: 1, 2: 1}, [[1, 2], [1], [2]]),
    ],
)
def test_from_1_35_an_init_container_reuses_the_devices_of_those_after_it(
    version, starting, lasting, counts, mapped
):
    """`counts` has the claim's requests by their container's number, and `mapped` each container's."""
    containers = [
        parts.container(f"c{number}", sidecar=n == "sidecar", **{"a.io/gpu": "1" if n == "sidecar" else n})
        for number, n in enumerate(starting + lasting)
    ]
    spec = {"initContainers": containers[: len(starting)], "containers": containers[len(starting) :]}
    serving = device_class(extendedResourceName="a.io/gpu")
    cluster = parts.on_version(version, serving, *host("a", sum(counts.values())), pod("p", spec=spec))
    [writes] = of(PreBind, cluster.run())
    requests = writes.patches[0].body["spec"]["devices"]["requests"]
    assert {each["name"]: each["exactly"]["count"] for each in requests} == {
        f"container-{number}-request-0": count for number, count in counts.items()
    }
    mappings = writes.patches[-1].body["status"]["extendedResourceClaimStatus"]["requestMappings"]
    assert sorted((each["containerName"], each["requestName"]) for each in mappings) == [
        (f"c{user}", f"container-{number}-request-0") for user, own in enumerate(mapped) for number in own
    ]
