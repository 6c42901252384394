"""The server is the sandbox's. A proxy has it give a newer version's number."""

from berth.model.storage.storage import SELECTED_NODE
from berth.testing import node, pod
from tests.support.command import berth_command
from tests.support.parts import claim, mounting, storage_class
from tests.support.provisioner import provision

UNTESTED = "berth_untested_server_version"


def nomination(cluster, name):
    return cluster.get("Pod", name)["status"].get("nominatedNodeName")


def test_a_waiting_pod_is_nominated_until_it_fails(cluster, berth, proxy):
    proxy.version = {"gitVersion": "v1.35.2-eks-4f2a"}
    cluster.add(node("a"), storage_class(), claim("data"), pod("slow", spec=mounting("data")))
    berth(kubeconfig=proxy.kubeconfig(berth.kubeconfig))
    assert cluster.wait_for(lambda: nomination(cluster, "slow")) == "a"
    assert cluster.condition("Pod", "slow", "PodScheduled") is None
    cluster.wait_for(
        lambda: (
            cluster.get("PersistentVolumeClaim", "data")["metadata"].get("annotations", {}).get(SELECTED_NODE)
        )
    )
    cluster.delete("Node", "a")
    assert cluster.wait_unscheduled("slow")["lastTransitionTime"]
    assert nomination(cluster, "slow") is None
    cluster.add(node("a"))
    cluster.wait_for(lambda: nomination(cluster, "slow"))
    provision(cluster)
    assert cluster.wait_bound("slow") == "a"


def test_a_deferred_resize_is_told_that_berth_will_not_preempt_for_it(cluster, berth, proxy):
    proxy.version = {"gitVersion": "v1.37.0"}
    berth(kubeconfig=proxy.kubeconfig(berth.kubeconfig))
    cluster.add(node("a"), pod("low", on="a"), pod("p", priority=9))
    conditions = cluster.wait_phase("p", "Running")["status"]["conditions"]
    deferred = {"type": "PodResizePending", "status": "True", "reason": "Deferred"}
    cluster.patch_status("Pod", "p", {"conditions": [*conditions, deferred]})
    cluster.wait_event("p", "FailedScheduling", "does not preempt for a resize")


def test_an_upgrade_is_followed_once_the_server_no_longer_emulates_the_old_version(cluster, berth, proxy):
    proxy.version = {"gitVersion": "v1.38.0", "emulationMajor": "1", "emulationMinor": "34"}
    operator = berth(kubeconfig=proxy.kubeconfig(berth.kubeconfig))
    assert operator.metric(UNTESTED) == 0
    proxy.version = {"gitVersion": "v1.38.0"}
    cluster.wait_for(lambda: proxy.is_watching("nodes"))
    proxy.cut_watches()
    cluster.add(node("a"))
    cluster.wait_for(lambda: operator.metric(UNTESTED) == 1)
    operator.wait_log("newer than any that Berth was tested with; new fields are ignored")


def test_a_server_that_hides_its_version_is_served_all_the_same(cluster, berth, proxy):
    proxy.inject(403, lambda request: request.path == "/version", times=float("inf"))
    cluster.add(node("a"), pod("p"))
    operator = berth(kubeconfig=proxy.kubeconfig(berth.kubeconfig))
    assert cluster.wait_bound("p") == "a"
    assert "Cannot read the server's version" in operator.logs()


def test_a_snapshot_records_the_version(cluster):
    cluster.add(node("a"))
    real = cluster.sandbox.api.request("GET", "/version")
    taken = berth_command("snapshot", "--kubeconfig", cluster.kubeconfig).json
    assert taken["serverVersion"] == f"{real['major']}.{real['minor']}"
