"""What `berth simulate` foretells for manifests, drains and added nodes, on clusters in files."""

from functools import partial
from unittest.mock import patch

import pytest

from berth.model.nodes.node import ZONE
from berth.testing import node, pod
from berth.whatif import simulation
from tests.support.forecasts import (
    LOCAL_DRIVER,
    SCRATCH,
    capacity,
    daemon_set,
    database,
    guard,
    pending,
    places,
    simulate_on_a_snapshot,
    volume_in,
)
from tests.support.parts import (
    apart,
    claim,
    container,
    drain,
    manifest,
    members,
    mounting,
    owned,
    pod_group,
    storage_class,
    term,
    tolerating,
    workload,
)


@pytest.fixture
def simulate(tmp_path):
    return partial(simulate_on_a_snapshot, tmp_path)


def replica(name, ready=True, phase="Running", on="a", **fields):
    status = {"phase": phase, "conditions": [{"type": "Ready", "status": str(ready)}]}
    return owned(pod(name, on=on, labels={"app": "web"}, status=status, **fields))


def custom(api_version, kind, **spec):
    return manifest(kind, "x", spec=spec) | {"apiVersion": api_version}


def standing(allowed, healthy, desired):
    counts = {"disruptionsAllowed": allowed, "currentHealthy": healthy, "desiredHealthy": desired}
    return {"observedGeneration": 1, **counts}


TWO = [node("a"), node("b")]
ALWAYS = {"unhealthyPodEvictionPolicy": "AlwaysAllow"}
WEB = workload("Deployment", "web", 1, pod("t", cpu=1))


@pytest.mark.parametrize(
    ("member", "budgets", "status"),
    [
        (replica("x", ready=False), [guard(status=standing(0, 0, 1), **ALWAYS)], 0),
        (replica("x"), [guard(status=standing(0, 1, 1), **ALWAYS)], 1),
        (replica("x", ready=False), [guard(status=standing(0, 1, 1))], 0),
        (replica("x", ready=False), [guard(status=standing(0, 0, 1))], 1),
        (replica("x", ready=False, phase="Pending"), [guard(status=standing(0, 0, 1))], 0),
        (replica("x"), [guard(name, status=standing(1, 1, 0)) for name in "gh"], 1),
    ],
)
def test_a_budget_holds_the_pods_that_the_api_server_would_not_evict(simulate, member, budgets, status):
    assert simulate([*TWO, member, *budgets], "--drain", "a").status == status


@pytest.mark.parametrize(
    ("spec", "status"),
    [
        ({"minAvailable": 1}, 0),
        ({"minAvailable": 2}, 1),
        ({"minAvailable": "51%"}, 1),
        ({"maxUnavailable": "1%"}, 0),
        ({"maxUnavailable": 0}, 1),
    ],
)
def test_a_budget_among_the_manifests_is_worked_out_from_its_spec(simulate, spec, status):
    result = simulate([*TWO, replica("x"), replica("y")], "--drain", "a", manifests=[guard(**spec)])
    assert result.status == status


def test_a_budget_with_a_malformed_share_is_refused_with_its_place(simulate):
    result = simulate(TWO, "--drain", "a", manifests=[guard(minAvailable="half")])
    assert (result.status, "(PodDisruptionBudget guard): spec.minAvailable" in result.err) == (2, True)


def test_a_budget_lets_the_next_pod_go_only_once_the_last_is_replaced(simulate):
    pods, budget = [replica(name, cpu=1) for name in "xyz"], guard(status=standing(1, 3, 2))
    assert len(places(simulate([*TWO, *pods, budget], "--drain", "a"))) == 3
    waiting = pending(simulate([node("a"), node("b", cpu=1), *pods, budget], "--drain", "a"))
    assert ("Insufficient cpu" in waiting["y"], "cannot be evicted" in waiting["z"]) == (True, True)
    bare = [each | {"metadata": each["metadata"] | {"ownerReferences": []}} for each in pods]
    assert list(pending(simulate([*TWO, *bare, budget], "--drain", "a"))) == ["y", "z"]


def test_a_pod_that_cannot_be_evicted_still_repels_others(simulate):
    nodes = [node(name, labels={ZONE: "one"}) for name in "ab"]
    shy = pod("shy", spec=apart(term({"app": "web"}, ZONE)))
    objects = [*nodes, replica("x"), guard(status=standing(0, 1, 1))]
    assert list(pending(simulate(objects, "--drain", "a", manifests=[shy]))) == ["x", "shy"]


def scratch_user(storage):
    member, used = replica("x", spec=SCRATCH), claim("x-scratch", bound_to="v")
    member["metadata"]["uid"] = "x"
    nodes = [node("a", labels={ZONE: "one"}), node("b", labels={ZONE: "two"})]
    return [*nodes, storage, member, owned(used, "x", "Pod"), volume_in("v", "one", claimRef={"name": "x"})]


@pytest.mark.parametrize("mode", ["WaitForFirstConsumer", "Immediate"])
def test_a_replacement_gets_a_new_ephemeral_volume_where_its_class_can_make_one(simulate, mode):
    assert places(simulate(scratch_user(storage_class(mode=mode)), "--drain", "a")) == {"x": "b"}
    confined = [{"matchLabelExpressions": [{"key": ZONE, "values": ["one"]}]}]
    objects = scratch_user(storage_class(mode=mode, allowedTopologies=confined))
    assert list(pending(simulate(objects, "--drain", "a"))) == ["x"]


def test_a_lasting_volume_still_pins_its_pod(simulate):
    objects = [*scratch_user(storage_class()), replica("y", spec=mounting("x-scratch"))]
    assert list(pending(simulate(objects, "--drain", "a"))) == ["y"]


@pytest.mark.parametrize("key", ["kubernetes.io/hostname", "topology.topolvm.io/node"])
def test_a_copy_of_a_node_has_storage_capacity_of_its_own(simulate, key):
    objects = [node("a", cpu=1, labels={key: "a"}), *LOCAL_DRIVER, capacity("a", key=key)]
    result = simulate(objects, "--add-nodes", "auto:a", manifests=[database(2)])
    assert (result.status, result.json["addedNodes"]) == (0, ["a-new-1"])


def test_new_volumes_use_capacity_up_and_a_copy_starts_with_empty_disks(simulate):
    used = volume_in("v", "a", "kubernetes.io/hostname", size="2Gi", claimRef={"name": "old"})
    objects = [node("a", cpu=64), *LOCAL_DRIVER, capacity("a", "1Gi"), used]
    assert len(places(simulate(objects, manifests=[database(7)]))) == 1
    assert len(simulate(objects, "--add-nodes", "auto:a", manifests=[database(7)]).json["addedNodes"]) == 2


def test_a_copy_shares_its_zone_but_cannot_reach_the_originals_disk(simulate):
    key = "openebs.io/nodename"
    objects = [node("a", labels={key: "a", ZONE: "a"}), replica("x", spec=mounting("x"))]
    objects += [claim("x", bound_to="v"), volume_in("v", "a", key), replica("y", spec=mounting("y"))]
    objects += [claim("y", bound_to="w"), volume_in("w", "a")]
    result = simulate(objects, "--drain", "a", "--add-nodes", "1:a")
    assert (places(result), list(pending(result))) == ({"y": "a-new-1"}, ["x"])
    assert "local volumes on the copies of a" in result.err


@pytest.mark.parametrize("taint", ["maintenance", "ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted"])
def test_a_copy_of_a_node_that_is_on_its_way_out_is_not(simulate, taint):
    objects = [node("a", taints=[f"{taint}:NoSchedule"]), replica("x"), drain()]
    assert places(simulate(objects, "--drain", "a", "--add-nodes", "auto:a")) == {"x": "a-new-1"}


def exported():
    """What `kubectl get all` prints."""
    template = {"template": pod("t")}
    replica_set = owned(workload("ReplicaSet", "web-h", 1, pod("t")), "web", "Deployment")
    return {
        "pod": owned(pod("web-h-x", on="a", labels={"pod-template-hash": "h"}), "web-h"),
        "set": replica_set,
        "deployment": WEB,
        "run": owned(pod("nightly-1-x"), "nightly-1", "Job"),
        "job": owned(
            custom("batch/v1", "Job", **template) | {"metadata": {"name": "nightly-1"}}, "x", "CronJob"
        ),
        "cron": custom("batch/v1", "CronJob", jobTemplate={"spec": template}),
    }


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("pod set deployment", ["web-0"]),
        ("deployment pod", ["web-0"]),
        ("pod set", ["web-h-0"]),
        ("pod", ["web-h-x"]),
        ("run job cron", ["x-0"]),
    ],
)
def test_an_object_whose_controller_is_in_the_files_is_not_counted_again(simulate, given, expected):
    assert list(places(simulate(TWO, manifests=[exported()[name] for name in given.split()]))) == expected


def test_a_namesake_in_another_namespace_is_no_controller(simulate):
    elsewhere = WEB | {"metadata": {"name": "web", "namespace": "other"}}
    assert len(places(simulate(TWO, manifests=[elsewhere, exported()["set"]]))) == 2


def test_an_operators_workload_stands_for_its_custom_resource(simulate):
    made = owned(workload("StatefulSet", "db", 2, pod("t")), "x", "Prometheus")
    result = simulate(
        [*TWO, replica("r")], manifests=[custom("monitoring.coreos.com/v1", "Prometheus"), made]
    )
    assert (len(places(result)), result.json["leftOut"]) == (2, [])


def test_an_autoscalers_minimum_and_a_replication_controller_make_pods(simulate):
    target = {"kind": "Deployment", "name": "web"}
    scaler = custom("autoscaling/v2", "HorizontalPodAutoscaler", minReplicas=3, scaleTargetRef=target)
    old = workload("ReplicationController", "old", 2, pod("t"), selector={"app": "old"})
    assert list(places(simulate(TWO, manifests=[scaler, WEB, old]))) == [
        *(f"web-{i}" for i in range(3)),
        *(f"old-{i}" for i in range(2)),
    ]


def test_a_daemon_set_has_a_pod_on_each_node_that_it_chooses_and_tolerates(simulate):
    chosen = {"pool": "x"}
    nodes = [
        node("a", labels=chosen),
        node(
            "cordoned", labels=chosen, cordoned=True, taints=["node.kubernetes.io/unschedulable:NoSchedule"]
        ),
        node("small", cpu=1, labels=chosen),
        node("tainted", labels=chosen, taints=["x:NoSchedule"]),
        node("other"),
    ]
    agent = daemon_set("agent", pod("t", cpu=2, spec={"nodeSelector": chosen, **SCRATCH}))
    result = simulate([*nodes, storage_class()], manifests=[agent])
    assert places(result) == {"agent-a": "a", "agent-cordoned": "cordoned"}
    assert (result.status, list(pending(result))) == (1, ["agent-small"])


def test_added_nodes_carry_the_files_daemon_sets_and_none_is_added_for_their_sake(simulate):
    web = workload("Deployment", "web", 6, pod("t", cpu=1))
    for cpu, added, status in ((2, 2, 0), (100, 1, 1)):
        manifests = [web, daemon_set("agent", pod("t", cpu=cpu))]
        result = simulate([node("a")], "--add-nodes", "auto:a", manifests=manifests)
        assert (len(result.json["addedNodes"]), result.status) == (added, status)


def test_a_daemon_set_takes_the_place_of_its_running_pods(simulate):
    spec = {"containers": [container(port={"hostPort": 9100})]}
    running = owned(pod("agent-x", on="a", spec=spec), "agent", "DaemonSet")
    agent = daemon_set("agent", pod("t", spec=spec))
    result = simulate([node("a"), running], "--add-nodes", "1:a", manifests=[agent])
    assert sorted(places(result).values()) == ["a", "a-new-1"]


def test_the_headline_names_the_kinds_whose_pods_are_left_out(simulate):
    schema = {"properties": {"template": {"properties": {"containers": {"type": "array"}}}}}
    manifests = [
        WEB,
        custom("example.com/v1", "Widget"),
        custom("ray.io/v1", "RayJob", workerGroupSpecs=[{"replicas": 500, "template": pod("t")}]),
        custom("monitoring.coreos.com/v1", "Prometheus", replicas=2),
        custom("sparkoperator.k8s.io/v1beta2", "SparkApplication", image="spark"),
        custom("monitoring.coreos.com/v1", "ServiceMonitor"),
        custom("apiextensions.k8s.io/v1", "CustomResourceDefinition", versions=[schema]),
        custom("networking.k8s.io/v1", "Ingress"),
    ]
    result = simulate([*TWO, replica("r")], manifests=manifests, output="text")
    assert result.out.splitlines()[0] == (
        "1 of 1 pod fit. Left out: 1 RayJob, 1 Prometheus, 1 SparkApplication, 1 Widget."
    )
    assert len(result.err.splitlines()) == 4
    assert simulate(TWO, manifests=[WEB], output="text").out.startswith("1 of 1 pod fit.\n")
    assert "cannot expand 1 RayJob" in simulate(TWO, manifests=manifests[2:3]).err


CACHE = {"volumes": [{"name": "cache", "emptyDir": {}}]}


@pytest.mark.parametrize(
    ("member", "rule", "why"),
    [
        (replica("x", spec=CACHE), drain(), "it has local storage"),
        (pod("x", on="a"), drain(), "no controller would replace it"),
        (replica("x", annotations={"karpenter.sh/do-not-disrupt": "true"}), drain(), "annotated"),
        (replica("x", scheduler="other"), drain(), "the scheduler other"),
        (replica("x", spec={"tolerations": [tolerating("maintenance", effect="")]}), drain(), "tolerates"),
        (replica("x"), drain(podSelector={"matchLabels": {"app": "db"}}), "no policy chooses it"),
        (replica("x"), drain(requireReplacement=False, replacementWaitSeconds=1), "not valid"),
    ],
)
def test_a_drain_says_which_pods_an_eviction_policy_would_leave(simulate, member, rule, why):
    [staying] = simulate([*TWO, member, rule], "--drain", "a").json["staying"]
    assert (staying["name"], staying["node"], why in staying["message"]) == ("x", "a", True)
    text = simulate([*TWO, member, rule], "--drain", "a", output="text").out
    assert ("EvictionPolicy would leave 1" in text.splitlines()[0], why in text) == (True, True)


@pytest.mark.parametrize(
    "rules",
    [[], [drain(alsoEvict=["LocalStorage"])], [drain(effect="NoExecute")], [drain(dryRun=True)]],
)
def test_no_pod_is_said_to_stay_unless_a_policy_in_force_would_leave_it(simulate, rules):
    assert simulate([*TWO, replica("x", spec=CACHE), *rules], "--drain", "a").json["staying"] == []


def test_the_taint_that_a_node_already_has_decides_which_policy_drains_it(simulate):
    rules = [drain(), drain("thorough", "retire", alsoEvict=["LocalStorage"])]
    objects = [node("a", taints=["retire:NoSchedule"]), node("b"), replica("x", spec=CACHE), *rules]
    assert simulate(objects, "--drain", "a").json["staying"] == []


def gang_of(size):
    made = workload("Deployment", "web", size, pod("t", cpu=1))
    made["spec"]["template"]["metadata"]["labels"] = {"app": "web", "scheduling.x-k8s.io/pod-group": "g"}
    return [made, pod_group("g", size)]


@pytest.mark.parametrize(
    ("manifests", "needed"),
    [
        ([workload("Deployment", "web", 300, pod("t", cpu=1))], 74),
        ([workload("Deployment", "web", 150, pod("t", cpu="1500m")), pod("huge", cpu=5)], 74),
        ([workload("Deployment", "web", 75, pod("t", spec=apart(term({"app": "web"}))))], 74),
        (gang_of(100), 24),
    ],
)
def test_the_fewest_nodes_are_found_in_a_few_runs(simulate, manifests, needed):
    with patch.object(simulation, "simulate", wraps=simulation.simulate) as runs:
        result = simulate([node("a")], "--add-nodes", "auto:a", manifests=manifests)
    assert len(result.json["addedNodes"]) == needed
    assert 2 <= runs.call_count <= 6


@pytest.mark.parametrize("seed", range(3))
def test_one_node_fewer_than_auto_finds_is_too_few(simulate, seed):
    sizes = [f"{300 + 700 * ((index + seed) % 5)}m" for index in range(6)]
    manifests = [workload("Deployment", f"w{i}", 7 + seed, pod("t", cpu=cpu)) for i, cpu in enumerate(sizes)]
    found = simulate([node("a")], "--add-nodes", "auto:a", manifests=manifests)
    fewer = simulate(
        [node("a")], "--add-nodes", f"{len(found.json['addedNodes']) - 1}:a", manifests=manifests
    )
    assert (found.status, fewer.status) == (0, 1)


@pytest.mark.parametrize(("cpu", "hopeless"), [(4, False), (5, True)])
def test_auto_says_when_no_number_of_nodes_would_do(simulate, cpu, hopeless):
    manifests = [workload("Deployment", "web", 2, pod("t", cpu=cpu))]
    result = simulate([node("a")], "--add-nodes", "auto:a", manifests=manifests)
    assert (result.status, "Found no number of nodes like a" in result.err) == (hopeless, hopeless)


def test_auto_adds_the_nodes_that_a_gangs_min_resources_ask_for(simulate):
    manifests = [pod_group("g", 2, minResources={"cpu": "16"}), *members("g", 1, 1)]
    result = simulate([node("a")], "--add-nodes", "auto:a", manifests=manifests)
    assert (result.status, len(result.json["addedNodes"])) == (0, 3)


def test_nodes_are_added_for_the_pods_that_spread_onto_them_too(simulate):
    manifests = [workload("Deployment", "web", 3, pod("t", cpu=1)), pod("whole", cpu=4)]
    result = simulate([node("a")], "--add-nodes", "auto:a", manifests=manifests)
    assert (result.status, len(result.json["addedNodes"])) == (0, 3)


def test_a_drained_pod_comes_back_as_its_controllers_template_has_it(simulate):
    controller = workload("ReplicaSet", "web", 1, pod("t", cpu=3, scheduler="other"))
    controller["metadata"]["uid"] = "web"
    objects = [node("a"), replica("resized", cpu=1), controller]
    assert "Insufficient cpu" in pending(simulate([*objects, node("b", cpu=2)], "--drain", "a"))["resized"]
    assert places(simulate([*objects, node("b", cpu=3)], "--drain", "a")) == {"resized": "b"}


@pytest.mark.parametrize(("started", "listed_as_staying"), [("2999", 1), ("2001", 0)])
def test_a_pod_stays_until_its_do_not_disrupt_runs_out(simulate, started, listed_as_staying):
    member = replica("x", annotations={"karpenter.sh/do-not-disrupt": "4h"})
    member["status"]["startTime"] = f"{started}-01-01T00:00:00Z"
    assert len(simulate([*TWO, member, drain()], "--drain", "a").json["staying"]) == listed_as_staying
