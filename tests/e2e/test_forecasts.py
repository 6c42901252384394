"""`berth simulate` foretells, and then the cluster and its real controllers show what happens."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from berth.model.nodes.node import ZONE
from berth.sandbox import Refused
from berth.testing import node, pod
from tests.support.command import berth_command, listed
from tests.support.forecasts import (
    LOCAL_DRIVER,
    SCRATCH,
    capacity,
    daemon_set,
    database,
    guard,
    pending,
    places,
)
from tests.support.parts import drain, manifest, storage_class, team, workload
from tests.support.paths import ROOT
from tests.support.provisioner import provision


def foretell(cluster, *args, stdin=b""):
    asked = ("-n", cluster.namespace, "--kubeconfig", cluster.kubeconfig, "-o", "json")
    return berth_command("simulate", *args, *asked, *(("-f", "-") if stdin else ()), stdin=stdin)


def evicts(cluster, name):
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    try:
        cluster.sandbox.api.request(
            "POST", f"/api/v1/namespaces/{cluster.namespace}/pods/{name}/eviction", eviction
        )
    except Refused as refusal:
        assert "disruption" in refusal.message.lower()  # noqa: PT017
        return False
    return True


def test_budgets_hold_the_pods_that_the_api_server_refuses_to_evict(cluster):
    one, always = {"minAvailable": 1}, {"unhealthyPodEvictionPolicy": "AlwaysAllow"}
    # For each pod: its phase, whether it is ready, whether it has a healthy peer, and its budgets.
    cases = {
        "sick-always": ("Running", False, False, [one | always]),
        "well-always": ("Running", True, False, [one | always]),
        "sick-alone": ("Running", False, False, [one]),
        "sick-with-peer": ("Running", False, True, [one]),
        "well-with-peer": ("Running", True, True, [one]),
        "starting": ("Pending", False, False, [one]),
        "two-budgets": ("Running", True, True, [one, one]),
    }
    quiet = node("a")
    quiet["metadata"]["annotations"] = {"sandbox.berth.dev/no-kubelet": "true"}
    cluster.add(quiet, node("b"))
    for name, (phase, ready, peer, budgets) in cases.items():
        status = {"phase": phase, "conditions": [{"type": "Ready", "status": str(ready)}]}
        cluster.add(pod(name, on="a", labels={"app": name}, status=status))
        if peer:
            cluster.add(pod(f"{name}-peer", on="b", labels={"app": name}))
        cluster.add(*(guard(f"{name}-{index}", name, **spec) for index, spec in enumerate(budgets)))

    def counted(budget):
        _, ready, peer, _ = cases[budget["spec"]["selector"]["matchLabels"]["app"]]
        return (budget["status"]["expectedPods"], budget["status"]["currentHealthy"]) == (
            1 + peer,
            ready + peer,
        )

    cluster.wait_for(lambda: all(map(counted, cluster.list("PodDisruptionBudget"))))
    foretold = set(places(foretell(cluster, "--drain", "a")))
    assert foretold == {name for name in cases if evicts(cluster, name)}
    assert foretold == {"sick-always", "sick-with-peer", "well-with-peer", "starting"}


def test_a_pod_with_an_ephemeral_volume_moves_to_another_zone(cluster, berth):
    berth()
    cluster.add(node("a", labels={ZONE: "one"}), storage_class())
    cluster.add(workload("Deployment", "web", 1, pod("web", cpu=1, spec=SCRATCH)))
    [first] = cluster.wait_for(lambda: provision(cluster) and cluster.placements())
    cluster.add(node("b", labels={ZONE: "two"}))
    forecast = foretell(cluster, "--drain", "a")
    assert (forecast.status, places(forecast)) == (0, {first: "b"})

    cluster.kubectl("drain", "a", "--timeout=30s")
    cluster.wait_for(lambda: provision(cluster) and list(cluster.placements().values()) == ["b"])


def test_a_drained_pod_loses_its_quota_to_one_that_was_waiting(cluster, berth):
    _, queue = team(cluster.namespace, limit={"cpu": 1})
    cluster.kubectl("label", "namespace", cluster.namespace, f"team={cluster.namespace}")
    cluster.add(queue, node("a"))
    berth()
    cluster.add(workload("Deployment", "web", 1, pod("web", cpu=1)))
    [first] = cluster.wait_for(cluster.placements)
    cluster.add(node("b"), pod("backlog", cpu=1))
    refused_at = datetime.fromisoformat(cluster.wait_unscheduled("backlog")["lastTransitionTime"])
    # A pod that has only just been tried is still in its backoff, and would race the replacement.
    cluster.wait_for(lambda: datetime.now(UTC) - refused_at > timedelta(seconds=5))
    forecast = foretell(cluster, "--drain", "a")
    assert (forecast.status, list(pending(forecast))) == (1, [first])

    cluster.kubectl("drain", "a", "--timeout=30s")
    foretold = {each["name"]: each["node"] for each in forecast.json["started"]}
    cluster.wait_for(lambda: cluster.placements() == foretold == {"backlog": "b"})


def test_a_resource_quota_lets_in_as_many_pods_as_are_foretold(cluster, berth):
    berth()
    defaults = manifest("LimitRange", "defaults", spec={"limits": [{"type": "Container", "max": {"cpu": 2}}]})
    cluster.add(node("a"), defaults, manifest("ResourceQuota", "team", spec={"hard": {"limits.cpu": "5"}}))
    cluster.wait_for(lambda: cluster.get("ResourceQuota", "team")["status"].get("used"))
    web = workload("Deployment", "web", 3, pod("web", cpu=1))
    forecast = foretell(cluster, stdin=listed(web))
    assert (len(places(forecast)), len(pending(forecast))) == (2, 1)

    cluster.add(web)
    cluster.wait_for(lambda: "exceeded quota" in str(cluster.get("Deployment", "web")["status"]))
    cluster.wait_for(lambda: len(cluster.placements()) == len(cluster.list("Pod")) == 2)


@pytest.mark.parametrize("unavailable", [0, 1])
def test_a_rollout_at_a_full_quota_goes_as_far_as_is_foretold(cluster, berth, unavailable):
    def web(cpu):
        strategy = {"rollingUpdate": {"maxUnavailable": unavailable}}
        return workload("Deployment", "web", 2, pod("web", cpu=cpu), strategy=strategy)

    def status():
        return cluster.get("Deployment", "web")["status"]

    berth()
    cluster.add(node("a", cpu=16), web(1))
    cluster.kubectl("rollout", "status", "deployment/web", "--timeout=30s")
    quota = manifest("ResourceQuota", "team", spec={"hard": {"pods": "2"}})
    forecast = foretell(cluster, stdin=listed(quota, web(2)))
    assert len(places(forecast)) == 2 * unavailable

    cluster.add(quota)
    cluster.wait_for(lambda: cluster.get("ResourceQuota", "team")["status"].get("used"))
    cluster.patch("Deployment", "web", {"spec": web(2)["spec"]})
    if unavailable:
        cluster.kubectl("rollout", "status", "deployment/web", "--timeout=60s")
    else:
        cluster.wait_for(lambda: "exceeded quota" in str(status()))
    assert status().get("updatedReplicas", 0) == len(places(forecast))


def test_one_more_node_with_its_own_storage_capacity_is_what_it_takes(cluster, berth):
    berth()
    cluster.add(node("a", cpu=1), *LOCAL_DRIVER, capacity("a"))
    forecast = foretell(cluster, "--add-nodes", "auto:a", stdin=listed(database(2)))
    assert (forecast.status, forecast.json["addedNodes"]) == (0, ["a-new-1"])

    cluster.add(database(2))
    cluster.wait_for(lambda: provision(cluster) and cluster.find("Pod", "db-1"))
    cluster.wait_unscheduled("db-1", "Insufficient cpu")
    cluster.add(node("a-new-1", cpu=1), capacity("a-new-1"))
    cluster.wait_for(lambda: provision(cluster) and len(cluster.placements()) == 2)
    assert sorted(cluster.placements().values()) == sorted(places(forecast).values())


def test_what_kubectl_get_all_prints_stands_for_the_pods_that_run(cluster, berth):
    berth()
    cluster.add(
        node("a"),
        node("b", cordoned=True),
        node("c", taints=["x:NoSchedule"]),
        node("d", taints=["x:PreferNoSchedule"]),
    )
    agent = daemon_set("agent", pod("agent"))
    foretold = places(foretell(cluster, stdin=listed(agent)))
    cluster.add(agent, workload("Deployment", "web", 1, pod("web")))
    cluster.kubectl("rollout", "status", "daemonset/agent", "--timeout=30s")
    cluster.kubectl("rollout", "status", "deployment/web", "--timeout=30s")
    assert (
        sorted(cluster.placements(labels="app=agent").values())
        == sorted(foretold.values())
        == ["a", "b", "d"]
    )
    forecast = foretell(cluster, stdin=cluster.kubectl("get", "all", "-o", "yaml").encode())
    assert len(forecast.json["placed"]) == len(cluster.placements()) == 4


def test_the_pod_that_is_said_to_stay_is_the_one_that_the_policy_leaves(cluster, berth):
    berth()
    cached = pod("cache", spec={"volumes": [{"name": "cache", "emptyDir": {}}]})
    cluster.add(
        node("a"), workload("Deployment", "cache", 1, cached), workload("Deployment", "web", 1, pod("web"))
    )
    cluster.wait_for(lambda: len(cluster.placements()) == 2)
    cluster.add(node("b"), drain())
    [staying] = foretell(cluster, "--drain", "a").json["staying"]

    cluster.kubectl("taint", "node", "a", "maintenance:NoSchedule")
    cluster.wait_event(staying["name"], "EvictionSkipped", "it has local storage")
    cluster.wait_for(lambda: list(cluster.placements(labels="app=web").values()) == ["b"])
    assert cluster.node_of(staying["name"]) == "a"


@pytest.mark.parametrize("before", [2, 1], ids=["as many replicas", "one more replica"])
def test_a_rollout_on_a_full_pool_stops_where_it_is_said_to(cluster, berth, before):
    def web(image, replicas=2, **fields):
        member = pod("web", cpu=1)
        member["spec"]["containers"][0]["image"] = image
        return workload("Deployment", "web", replicas, member, **fields)

    berth()
    cluster.add(node("a", cpu=2), web("first", before))
    cluster.kubectl("rollout", "status", "deployment/web", "--timeout=60s")
    strategy = {"rollingUpdate": {"maxUnavailable": 1}}
    updates = web("first"), web("second"), web("second", strategy=strategy)
    assert [foretell(cluster, stdin=listed(each)).status for each in updates] == [0, 1, 0]

    def images():
        """Of the pods that have a node, and of those that wait."""
        pods = [each["spec"] for each in cluster.list("Pod")]
        return sorted((each["containers"][0]["image"], "nodeName" in each) for each in pods)

    cluster.patch("Deployment", "web", {"spec": web("second")["spec"]})
    # A spare place goes to whichever revision's controller is quicker to make its pod.
    takers = ("first", "second") if before == 1 else ("first",)
    stalls = [sorted([("first", True), (taker, True), ("second", False)]) for taker in takers]
    cluster.wait_for(lambda: images() in stalls)
    cluster.patch("Deployment", "web", {"spec": {"strategy": strategy}})
    cluster.kubectl("rollout", "status", "deployment/web", "--timeout=60s")


def test_a_drain_from_a_file_agrees_with_the_cluster_or_names_what_the_file_lacks(cluster, berth):
    def drained(saved):
        return berth_command("simulate", "--drain", "a", "--cluster", "-", "-ojson", stdin=saved.encode())

    berth()
    cluster.add(node("a"), workload("Deployment", "web", 4, pod("web")), guard(maxUnavailable=0))
    cluster.wait_for(lambda: cluster.get("PodDisruptionBudget", "guard")["status"]["currentHealthy"] == 4)
    cluster.add(node("b"))
    whole = drained(berth_command("snapshot", "--kubeconfig", cluster.kubeconfig).out)
    assert (whole.status, places(whole), whole.json["leftOut"]) == (1, {}, [])
    [gaps] = drained(cluster.kubectl("get", "nodes,pods", "-A", "-o", "json")).json["leftOut"]
    assert gaps.startswith("any poddisruptionbudgets")

    page = (ROOT / "docs/simulate.md").read_text()
    documented = re.findall(r"^kubectl (get .*) > ", page, re.MULTILINE)
    saved = "".join(cluster.kubectl(*command.split()) for command in documented)
    assert (len(documented), drained(saved).json["pending"]) == (2, whole.json["pending"])
