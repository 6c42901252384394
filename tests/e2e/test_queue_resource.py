"""The Queue as its owner sees it: conditions, status and kubectl's table."""

import pytest

from berth.sandbox import Refused
from berth.testing import node, pod
from tests.support.command import berth_command
from tests.support.parts import members, pod_group, team
from tests.support.paths import MANIFESTS

GPU = "nvidia.com/gpu"


def condition(cluster, name, type_, status="True"):
    return cluster.wait_policy(name, type_, status, kind="Queue")


def test_the_conditions_say_what_is_wrong_until_it_is_mended(cluster, berth):
    (vision, first), (_, typo) = team("vision", {"cpu": 2}), team("vison")
    _, second = team("zoo", namespaceSelector=first["spec"]["namespaceSelector"])
    speech, invalid = team("speech", {"cpu": 2}, {"cpu": 1})
    cluster.add(node("a", cpu=4), vision, speech, first, second, typo, invalid)
    berth()
    assert condition(cluster, "vision", "Ready")["reason"] == "InForce"
    assert "did you mean team=vision?" in condition(cluster, "vison", "Unmatched")["message"]
    assert "vision outranks it and takes all" in condition(cluster, "zoo", "Shadowed")["message"]
    assert "spec.limit.cpu: must not be less" in condition(cluster, "speech", "Ready", "False")["message"]
    cluster.wait_event("speech", "InvalidPolicy", "Its pods wait", namespace="default")

    condition(cluster, "vision", "Overpromised", "False")
    cluster.patch("Node", "a", {"spec": {"unschedulable": True}})
    assert "ready and not cordoned" in condition(cluster, "vision", "Overpromised")["message"]
    cluster.patch("Queue", "speech", {"spec": {"limit": None, "guaranteed": {"cpu": 3}}})
    condition(cluster, "speech", "Ready")
    cluster.wait_event("vision", "Overpromised", "add up to 5 cpu", namespace="default")
    cluster.patch("Queue", "zoo", {"spec": {"priority": 1}})
    condition(cluster, "zoo", "Shadowed", "False")
    condition(cluster, "vision", "Shadowed")
    cluster.delete("Queue", "zoo")
    condition(cluster, "vision", "Shadowed", "False")


@pytest.mark.parametrize("lacking", ["role", "crd"])
def test_pods_are_scheduled_without_the_crd_or_the_right_and_queues_apply_once_it_comes(
    cluster, berth, lacking
):
    if lacking == "crd":
        cluster.kubectl("delete", "crd", "queues.berth.dev")
    else:
        rules = cluster.get("ClusterRole", "berth")["rules"]
        for rule in rules:
            rule["resources"] = [each for each in rule["resources"] if not each.startswith("queues")]
        cluster.patch("ClusterRole", "berth", {"rules": rules})
    operator = berth()
    cluster.add(node("a"), pod("p"))
    assert cluster.wait_bound("p") == "a"
    operator.wait_log("A CRD is not installed" if lacking == "crd" else "May not list a kind of policy")
    assert [line for line in operator.records() if line["level"] == "error"] == []

    cluster.kubectl("apply", "-k", MANIFESTS / "crds")
    cluster.sandbox.kubectl("apply", "-f", MANIFESTS / "rbac.yaml")
    cluster.kubectl("wait", "crd", "queues.berth.dev", "--for=condition=Established")
    cluster.add(*team("vision"))
    assert condition(cluster, "vision", "Ready")["reason"] == "InForce"


def test_the_example_shares_a_cluster_between_three_teams(cluster, berth):
    def gpus(name, count, namespace):
        return pod(name, resources={GPU: count}, namespace=namespace)

    def status(name):
        found = cluster.get("Queue", name).get("status", {})
        return found.get("used", {}).get(GPU), found.get("borrowed", {}).get(GPU), found.get("waiting")

    cluster.sandbox.kubectl("apply", "-f", MANIFESTS / "examples/three-teams.yaml")
    # These exist before Berth starts, so the limit holds only if it is in force for the first decision.
    cluster.add(node("a", resources={GPU: 32}), gpus("large", 9, "research"))
    cluster.add(*(gpus(f"v{index}", 8, "vision") for index in range(4)))
    operator = berth()
    assert cluster.wait_unscheduled("large", "over its limit", "research")["reason"] == "OverQuota"
    cluster.wait_for(lambda: all(cluster.placements("vision").values()))
    assert operator.metric(f'berth_queue_borrowed{{queue="vision",resource="{GPU}"}}') == 16

    cluster.add(gpus("s", 8, "speech"))
    cluster.wait_bound("s", "speech")
    [victim] = {f"v{index}" for index in range(4)} - cluster.placements("vision").keys()
    cluster.wait_event(victim, "Preempted", "reclaim for Queue speech what Queue vision borrowed", "vision")
    [line] = (line for line in operator.records() if line["event"] == "Preempting")
    assert (line["reclaims"], line["queue"]) == (True, "speech")

    expected = {"vision": ("24", "8", 0), "speech": ("8", None, 0), "research": ("0", None, 1)}
    cluster.wait_for(lambda: {name: status(name) for name in expected} == expected)
    heading, row = cluster.kubectl("get", "queues.berth.dev", "vision").splitlines()
    cells = dict(zip(heading.split(), row.split(), strict=True))
    shown = [cells[column] for column in ("GUARANTEED", "USED", "BORROWED", "WAITING", "READY")]
    assert shown == [f"{GPU}=16", f"{GPU}=24", f"{GPU}=8", "0", "True"]
    assert cluster.get("Queue", "speech")["status"]["summary"]["borrowed"] == "<none>"
    metrics = {
        "berth_reclaimed_pods_total": 1,
        'berth_queue_waiting_pods{queue="research"}': 1,
        f'berth_queue_capacity{{resource="{GPU}"}}': 32,
        'scheduler_schedule_attempts_total{profile="berth",result="error"}': 0,
    }
    assert {name: operator.metric(name) for name in metrics} == metrics
    explained = berth_command("explain", "large", "-n", "research", "--kubeconfig", berth.kubeconfig)
    assert "number 1 of 1 in the line of Queue research" in explained.out


def test_a_quantity_is_a_number_or_a_string_and_a_doubtful_one_gets_a_warning(cluster, berth):
    namespace, queue = team("a")
    queue["spec"] |= {"guaranteed": {"cpu": 1.5, "memory": "64m"}, "limit": {"cpu": 1.5}}
    cluster.kubectl("apply", "-k", MANIFESTS / "podgroup")
    cluster.kubectl("wait", "crd", "--all", "--for=condition=Established")
    cluster.add(node("n", cpu=4), namespace, queue)
    berth()
    assert condition(cluster, "a", "Ready")["reason"] == "InForce"
    assert "did you mean 64Mi?" in condition(cluster, "a", "Unmatched")["message"]
    cluster.add(pod("large", cpu="1501m", namespace="a"), pod("exact", cpu="1500m", namespace="a"))
    cluster.wait_unscheduled("large", "over its limit of 1500m cpu", "a")
    cluster.wait_bound("exact", "a")

    cluster.add(pod_group("g", 1, minResources={"cpu": 4.5}), *members("g", 1))
    assert "cpu" in cluster.wait_unscheduled("g0", "minResources")["message"]
    for wrong in (True, False, [], [1], {}, {"value": 1}, "1,5"):
        with pytest.raises(Refused, match=r"spec\.limit\.cpu"):
            cluster.patch("Queue", "a", {"spec": {"limit": {"cpu": wrong}}})
        with pytest.raises(Refused, match=r"spec\.minResources\.cpu"):
            cluster.patch("PodGroup", "g", {"spec": {"minResources": {"cpu": wrong}}})
    with pytest.raises(Refused, match=r"spec\.limit\.cpu"):
        cluster.patch("Queue", "a", {"spec": {"limit": {"cpu": -0.5}}})
