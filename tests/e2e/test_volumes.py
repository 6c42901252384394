"""With the real PV controller."""

from berth.model.storage.storage import SELECTED_NODE
from berth.testing import node, pod
from tests.support.parts import apart, claim, mounting, storage_class, term, volume, workload
from tests.support.provisioner import provision


def selected_node(cluster, name):
    return cluster.get("PersistentVolumeClaim", name)["metadata"].get("annotations", {}).get(SELECTED_NODE)


def test_a_stateful_set_with_anti_affinity_and_delayed_claims_rolls_out(cluster, berth):
    berth()
    template = {"metadata": {"name": "data"}, "spec": claim("data")["spec"]}
    member = pod("db", spec=apart(term({"app": "db"})))
    cluster.add(
        *(node(name) for name in "abc"),
        storage_class(),
        workload("StatefulSet", "db", 3, member, serviceName="db", volumeClaimTemplates=[template]),
    )
    cluster.wait_for(lambda: provision(cluster) == 3, "a volume for each replica")
    cluster.kubectl("rollout", "status", "statefulset/db", "--timeout=30s")
    placements = cluster.placements()
    assert sorted(placements.values()) == ["a", "b", "c"]
    assert placements == {name: selected_node(cluster, f"data-{name}") for name in placements}


def test_a_pod_waits_for_a_static_volume_and_goes_where_it_is(cluster, berth):
    berth()
    static = storage_class(provisioner="kubernetes.io/no-provisioner")
    cluster.add(node("a"), node("b"), static, claim("data"), pod("p", spec=mounting("data")))
    cluster.wait_unscheduled("p", "2 node(s) didn't find available persistent volumes to bind")
    cluster.add(volume("local", on="b") | {"status": None})
    assert cluster.wait_bound("p") == "b"
    assert cluster.get("PersistentVolumeClaim", "data")["spec"]["volumeName"] == "local"


def test_a_slow_volume_holds_up_no_other_pod_and_a_failed_one_is_asked_for_again(cluster, berth):
    operator = berth()
    cluster.add(node("a"), storage_class(), claim("data"), pod("slow", spec=mounting("data")))
    cluster.wait_for(lambda: selected_node(cluster, "data"))
    cluster.add(pod("quick"))
    cluster.wait_bound("quick")
    assert cluster.node_of("slow") is None
    cluster.patch("PersistentVolumeClaim", "data", {"metadata": {"annotations": {SELECTED_NODE: None}}})
    cluster.wait_event("slow", "FailedScheduling", 'binding volumes: provisioning failed for PVC "data"')
    cluster.wait_for(lambda: selected_node(cluster, "data"))
    operator.kill()
    operator.restart()
    provision(cluster)
    assert cluster.wait_bound("slow") == "a"


def test_an_ephemeral_volume_is_provisioned(cluster, berth):
    berth()
    scratch = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim("scratch")["spec"]}}}
    cluster.add(node("a"), storage_class(), pod("p", spec={"volumes": [scratch]}))
    cluster.wait_for(lambda: provision(cluster), "the claim to get a node")
    assert cluster.wait_bound("p") == "a"
