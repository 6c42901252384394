"""Devices between the choice and the Binding, beside other schedulers, and in every other feature."""

import json

import pytest

from berth.engine.decisions import Bind, Evict, GiveBack, PreBind, Preempt, Report, WriteRefused
from berth.model.gang import GANG_LABEL
from berth.testing import make_cluster, node, pod, policy
from tests.support import parts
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

FINALIZED = {"finalizers": ["resource.kubernetes.io/delete-protection"]}
CLEARED = {"status": {"allocation": None, "reservedFor": None, "devices": None}}


def host(name, count, **fields):
    return node(name, **fields), resource_slice(name, gpus(count))


def user(name):
    return {"metadata": {"name": name, "uid": f"Pod/default/{name}"}}


def version(manifest, number, **metadata):
    return manifest | {"metadata": manifest["metadata"] | {"resourceVersion": str(number), **metadata}}


def running(name, on, *devices, **fields):
    """A pod with a claim of its own name."""
    claim = allocated(resource_claim(name, request(count=len(devices))), on, *devices, pods=[user(name)])
    return claimant(name, name, on=on, **fields), claim


def wanting(name, *requests, **fields):
    return resource_claim(name, *requests), claimant(name, name, **fields)


def of(kind, decisions):
    return [decision for decision in decisions if isinstance(decision, kind)]


def steps(cluster, after=0):
    """Unlike `run`, this grants no write."""
    cluster.now += after
    return [each for step in iter(lambda: cluster.scheduler.step(cluster.now), None) for each in step]


def written(*objects):
    """The write for the pod `p` and its claim `p` has succeeded, and the watch has yet to show it."""
    cluster = make_cluster(device_class(), *objects, version(resource_claim("p"), 1), claimant("p", "p"))
    [writes] = steps(cluster)
    cluster.scheduler.pre_bind_ended(writes, None, 0)
    return cluster


def shown(name="p", device="gpu-0"):
    return version(allocated(resource_claim(name), "a", device, pods=[user(name)]), 3, **FINALIZED)


def test_a_device_stays_taken_through_versions_that_do_not_show_it_yet():
    cluster = written(*host("a", 1))
    cluster.put(version(resource_claim("p"), 2, **FINALIZED), *wanting("q"))
    assert [type(each) for each in steps(cluster)] == [Report]
    cluster.put(shown())
    assert [(type(each), each.pod.name) for each in steps(cluster)] == [(Bind, "p")]


def test_a_write_that_fails_frees_the_device():
    cluster = make_cluster(device_class(), *host("a", 1), *wanting("p"), *wanting("q"))
    writes, _ = steps(cluster)
    cluster.scheduler.pre_bind_ended(writes, WriteRefused("forbidden"), 0)
    assert cluster.binds() == {"q": "a"}


def lose_the_pod(cluster):
    cluster.delete(claimant("p", "p"))


def lose_its_node_for_a_moment(cluster):
    cluster.delete(node("a"))
    steps(cluster)
    cluster.put(node("a"))


@pytest.mark.parametrize("mishap", [lose_the_pod, lose_its_node_for_a_moment])
@pytest.mark.parametrize("is_written", [False, True])
def test_a_device_that_is_being_written_to_a_claim_goes_to_no_other_when_its_pod_lets_go(mishap, is_written):
    cluster = make_cluster(device_class(), *host("a", 1), version(resource_claim("p"), 1), claimant("p", "p"))
    [writes] = steps(cluster)
    if is_written:
        cluster.scheduler.pre_bind_ended(writes, None, 0)
    mishap(cluster)
    cluster.put(version(resource_claim("p"), 2, **FINALIZED), *wanting("q"))
    assert of(PreBind, steps(cluster)) == []
    cluster.delete(claimant("p", "p"))
    cluster.put(shown())
    assert of(PreBind, steps(cluster)) == []
    cluster.put(version(resource_claim("p"), 4))
    assert cluster.binds() == {"q": "a"}


def test_the_device_of_a_deleted_pod_is_taken_until_its_write_is_refused_however_long_that_is():
    cluster = make_cluster(device_class(), *host("a", 1), *wanting("p"), *wanting("q"))
    writes, _ = steps(cluster)
    lose_the_pod(cluster)
    assert of(PreBind, steps(cluster) + steps(cluster, after=3600)) == []
    cluster.scheduler.pre_bind_ended(writes, WriteRefused("forbidden"), cluster.now)
    assert cluster.binds() == {"q": "a"}


def test_a_write_that_the_watch_skipped_holds_its_device_for_a_minute():
    cluster = written(*host("a", 1))
    lose_the_pod(cluster)
    cluster.put(version(resource_claim("p"), 4), *wanting("q"))
    assert cluster.binds(after=59) == {}
    assert cluster.binds(after=1) == {"q": "a"}


def test_when_one_of_two_claims_is_refused_only_its_device_is_free_again():
    claims = resource_claim("first"), resource_claim("second")
    cluster = make_cluster(device_class(), *host("a", 2), *claims, claimant("p", "first", "second"))
    [writes] = steps(cluster)
    made = sum(patch.target.name == "first" for patch in writes.patches)
    cluster.scheduler.pre_bind_ended(writes, WriteRefused("forbidden", made), 0)
    cluster.put(*wanting("q"), *wanting("r"))
    assert cluster.binds() == {"q": "a"}


def test_after_a_crash_between_the_write_and_the_binding_the_pod_goes_to_its_device():
    cluster = make_cluster(device_class(), *host("a", 1), *host("b", 8), shown(), claimant("p", "p"))
    writes, bind = cluster.run()
    assert ([list(patch.body["status"]) for patch in writes.patches], bind.node) == ([["reservedFor"]], "a")


def test_a_pod_that_no_longer_fits_beside_its_device_frees_it_before_it_would_preempt():
    objects = *host("a", 1), *host("b", 1), shown(), pod("low", cpu=4, on="a")
    cluster = make_cluster(device_class(), *objects, claimant("p", "p", cpu=1, priority=5))
    freeing, _ = cluster.run()
    assert (type(freeing), [patch.body for patch in freeing.patches]) == (GiveBack, [CLEARED])
    cluster.put(version(resource_claim("p"), 4))
    assert cluster.binds() == {"p": "b"}


@pytest.mark.parametrize("others", [[], ["other"]])
def test_a_refused_binding_takes_the_pod_off_its_claim(others):
    claim = allocated(resource_claim("p"), "a", "gpu-0", pods=map(user, ["p", *others]))
    cluster = make_cluster(device_class(), *host("a", 1), claim, claimant("p", "p"))
    _, bind = cluster.run()
    cluster.scheduler.bind_failed(bind.pod.uid, "denied", 0)
    [[patch]] = (each.patches for each in of(GiveBack, cluster.run()))
    assert [each["name"] for each in patch.body["status"]["reservedFor"] or ()] == others


def test_a_device_that_another_scheduler_took_too_is_given_back_and_the_pod_is_not_bound():
    cluster = written(*host("a", 1))
    cluster.put(shown("theirs"), shown())
    freeing, report = steps(cluster)
    assert [patch.body for patch in freeing.patches] == [CLEARED]
    assert "gpu-0 was given to another claim too" in report.message


@pytest.mark.parametrize(
    ("condition", "outcome"), [("Attached", [Bind]), ("Failed", [GiveBack, Report]), ("Other", [])]
)
def test_binding_conditions_are_awaited(condition, outcome):
    conditions = {"bindingConditions": ["Attached"], "bindingFailureConditions": ["Failed"]}
    cluster, claim = written(node("a"), resource_slice("a", gpus(1, **conditions))), shown()
    claim["status"]["allocation"]["devices"]["results"][0] |= conditions
    cluster.put(claim)
    assert steps(cluster) == []
    status = {
        "driver": DRIVER,
        "pool": "a",
        "device": "gpu-0",
        "conditions": [{"type": condition, "status": "True"}],
    }
    claim["status"]["devices"] = [status]
    cluster.put(version(claim, 4))
    assert list(map(type, steps(cluster))) == outcome
    if not outcome:
        assert list(map(type, steps(cluster, after=600))) == [GiveBack, Report]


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


def test_a_claim_that_was_just_freed_gets_its_finalizer_again_after_the_allocation():
    just_freed = version(resource_claim("p"), 1, **FINALIZED)
    [writes] = steps(make_cluster(device_class(), *host("a", 1), just_freed, claimant("p", "p")))
    assert [list(patch.body) for patch in writes.patches] == [["status"], ["metadata"]]
    assert writes.patches[1].body == {"metadata": FINALIZED}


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


def test_a_refused_binding_takes_the_claim_for_extended_resources_out_of_the_pods_status():
    serving, asker = device_class(extendedResourceName="a.io/gpu"), pod("p", resources={"a.io/gpu": 1})
    cluster = make_cluster(serving, *host("a", 1), asker)
    [writes] = steps(cluster)
    made = writes.patches[0].body["metadata"]
    cluster.put(version(allocated(resource_claim(made["name"]), "a", "gpu-0", pods=[user("p")]), 2, **made))
    cluster.scheduler.pre_bind_ended(writes, None, 0)
    [bind] = steps(cluster)
    cluster.scheduler.bind_failed(bind.pod.uid, "denied", 0)
    [freeing] = of(GiveBack, steps(cluster))
    unnamed = {"status": {"extendedResourceClaimStatus": None}}
    assert [patch.body for patch in freeing.patches] == [CLEARED, unnamed]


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
