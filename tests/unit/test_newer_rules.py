"""Filters and scores of Kubernetes 1.35 to 1.37, whose fields the sandbox's server would drop."""

import pytest

from berth.engine.decisions import Evict, EvictionNews
from berth.model.nodes.node import HOSTNAME
from berth.plugins.nodes.node_declared_features import UNDECLARED
from berth.plugins.volumes.node_volume_limits import TOO_MANY
from berth.testing import make_cluster, node, pod
from tests.support.parts import (
    attach_limit,
    claim,
    container,
    drain,
    manifest,
    mounting,
    on_version,
    owned,
    storage_class,
    tolerating,
    volume,
)

DRIVER = "csi.example.com"
RESTARTS_ALL = container() | {"restartPolicyRules": [{"action": "RestartAllContainers"}]}
OWN_USERS = {"hostNetwork": True, "hostUsers": False}


def declaring(name, *features):
    made = node(name)
    made["status"]["declaredFeatures"] = list(features)
    return made


@pytest.mark.parametrize(
    ("spec", "feature"),
    [
        ({"containers": [RESTARTS_ALL]}, "RestartAllContainersOnContainerExits"),
        ({"initContainers": [RESTARTS_ALL]}, "RestartAllContainersOnContainerExits"),
        (OWN_USERS, "UserNamespacesHostNetworkSupport"),
        (
            {"containers": [container() | {"volumeMounts": [{"bindMountOptions": ["noexec"]}]}]},
            "VolumeBindMountOptions",
        ),
    ],
)
def test_a_pod_waits_until_a_node_declares_what_it_uses(spec, feature):
    cluster = on_version("1.37", declaring("a", "Other"), node("b"))
    outcome = cluster.schedule(pod("p", spec=spec))
    assert outcome.reasons == {"a": [UNDECLARED], "b": [UNDECLARED]}
    assert f"declares `{feature}`" in outcome.message
    cluster.put(declaring("b", "Other", feature))
    assert cluster.binds() == {"p": "b"}


@pytest.mark.parametrize(
    ("version", "spec"),
    [
        ("1.35", OWN_USERS),
        ("1.37", {"hostNetwork": True}),
        (
            "1.37",
            {
                "containers": [
                    {"restartPolicyRules": [{"action": "Restart"}], "volumeMounts": [{"name": "v"}]}
                ]
            },
        ),
    ],
)
def test_other_pods_need_nothing_declared(version, spec):
    assert on_version(version, node("a"), pod("p", spec=spec)).binds() == {"p": "a"}


def csi_node(name, driver):
    return manifest("CSINode", name, spec={"drivers": [{"name": driver}]})


@pytest.mark.parametrize(
    "storage", [[claim("data"), storage_class()], [claim("data", bound_to="v"), volume("v")]]
)
def test_a_driver_can_keep_its_pods_off_nodes_that_lack_it(storage):
    cluster = make_cluster(*map(node, "abc"), csi_node("a", "other"), attach_limit("c", 0), *storage)
    user = pod("p", spec=mounting("data"))
    assert cluster.assess(user).reasons == {"c": [TOO_MANY]}
    cluster.put(manifest("CSIDriver", DRIVER, spec={"preventPodSchedulingIfMissing": True}))
    missing = [f"{DRIVER} CSI driver is not installed on the node"]
    assert cluster.schedule(user).reasons == {"a": missing, "b": missing, "c": [TOO_MANY]}
    cluster.put(csi_node("b", DRIVER))
    cluster.run()
    assert cluster.scheduler.cluster.get("Pod/default/p").node_name == "b"


@pytest.mark.parametrize(
    ("kind", "key", "driver"),
    [
        ("azureDisk", "diskURI", "disk.csi.azure.com"),
        ("cinder", "volumeID", "cinder.csi.openstack.org"),
        ("portworxVolume", "volumeID", "pxd.portworx.com"),
    ],
)
def test_an_inline_disk_counts_against_its_drivers_limit_once(kind, key, driver):
    def using(disk, **fields):
        return pod(f"p{len(fields)}", spec={"volumes": [{"name": "d", kind: {key: disk}}]}, **fields)

    limit = manifest("CSINode", "a", spec={"drivers": [{"name": driver, "allocatable": {"count": 1}}]})
    cluster = make_cluster(node("a"), limit, using("x", on="a"))
    assert [cluster.assess(using(disk)).reasons for disk in "xy"] == [{}, {"a": [TOO_MANY]}]


@pytest.mark.parametrize(
    ("value", "operator", "bound", "tolerated"),
    [
        ("950", "Gt", "900", True),
        ("1000", "Gt", "900", True),
        ("900", "Gt", "900", False),
        ("900", "Lt", "900", False),
        ("-1", "Lt", "0", True),
        ("950", "Lt", "900", False),
        *((odd, "Gt", "-1", False) for odd in ("", "+5", "05", "-0", "5.0", "1_0", "high", str(2**63))),
        ("5", "Gt", "01", False),
    ],
)
def test_a_toleration_compares_numbers_in_placement_and_eviction_alike(value, operator, bound, tolerated):
    spec = {"tolerations": [tolerating("sla", operator=operator, value=bound)]}
    tainted = node("a", taints=[f"sla={value}:NoExecute"])
    assert bool(make_cluster(tainted, pod("p", spec=spec)).binds()) == tolerated
    decisions = make_cluster(tainted, pod("p", on="a", spec=spec)).run()
    assert any(isinstance(decision, Evict) for decision in decisions) != tolerated


@pytest.mark.parametrize(("also", "evicted"), [([], False), (["DoNotDisrupt"], True)])
def test_a_drain_does_not_go_behind_the_back_of_eviction_responders(also, evicted):
    guarded = owned(pod("p", on="a", spec={"evictionResponders": [{"name": "example.com/migrate"}]}))
    nodes = node("a", taints=["maintenance:NoSchedule"]), node("b")
    decisions = make_cluster(*nodes, guarded, drain(alsoEvict=also)).run(after=1)
    said = [d.reason for d in decisions if isinstance(d, EvictionNews) and "evictionResponders" in d.message]
    assert any(isinstance(decision, Evict) for decision in decisions) == evicted
    assert said == ([] if evicted else ["EvictionSkipped"])


def test_from_1_36_balance_is_scored_by_how_the_pod_changes_it():
    cluster = make_cluster(
        *(node(name, cpu=10, memory="10Gi") for name in ("even", "busy", "stuffed")),
        pod("x", on="busy", cpu=5),
        pod("y", on="stuffed", memory="5Gi"),
    )

    def scores():
        return cluster.assess(pod("p", cpu="2500m")).scores["NodeResourcesBalancedAllocation"]

    assert scores() == {"even": 87, "busy": 62, "stuffed": 87}
    cluster.set_version("1.36")
    assert scores() == {"even": 68, "busy": 68, "stuffed": 81}


@pytest.mark.parametrize(("version", "score"), [("1.35", 0), ("1.36", 100), ("1.37", 49)])
def test_a_mounted_image_counts_as_the_version_says(version, score):
    cluster = on_version(version, node("a", images={"model:latest": 1000 * 2**20}))
    user = pod("p", spec={"volumes": [{"name": "v", "image": {"reference": "model"}}]})
    assert cluster.assess(user).scores["ImageLocality"] == {"a": score}


def report(on, capacity, storage="disk", **fields):
    where = {"matchLabels": {HOSTNAME: on}}
    name = f"{storage}-{on}"
    return manifest(
        "CSIStorageCapacity", name, storageClassName=storage, nodeTopology=where, capacity=capacity, **fields
    )


@pytest.mark.parametrize(
    ("storage", "scores"),
    [
        pytest.param(
            [report("a", "10Gi"), report("b", "100Gi")], {"a": 60, "b": 96}, id="claims share a report"
        ),
        pytest.param(
            [report("a", "3Gi"), report("b", None, maximumVolumeSize="9Gi")],
            {"a": 0, "b": 0},
            id="too little, or none",
        ),
        pytest.param(
            [
                volume("a1", "2Gi", on="a"),
                volume("a2", "6Gi", on="a"),
                volume("b1", "8Gi", on="b"),
                report("b", "2Gi"),
            ],
            {"a": 50, "b": 75},
            id="existing volumes are summed, and come first",
        ),
        pytest.param(
            [
                storage_class("fast"),
                claim("y", "2Gi", storageClassName="fast"),
                *(report(on, "8Gi") for on in "ab"),
                report("a", "4Gi", "fast"),
                report("b", "8Gi", "fast"),
            ],
            {"a": 63, "b": 75},
            id="the mean of the classes is rounded",
        ),
    ],
)
def test_from_1_37_storage_to_spare_is_scored(storage, scores):
    driver = manifest("CSIDriver", DRIVER, spec={"storageCapacity": True})
    cluster = on_version(
        "1.36", *map(node, "ab"), driver, storage_class(), claim("x", "2Gi"), claim("y", "2Gi"), *storage
    )
    user = pod("p", spec=mounting("x", "y"))
    assert "VolumeBinding" not in cluster.assess(user).scores
    cluster.set_version("1.37")
    assert cluster.assess(user).scores["VolumeBinding"] == scores
