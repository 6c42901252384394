import pytest

from berth.engine.decisions import Bind, PreBind
from berth.model.nodes.node import HOSTNAME, ZONE
from berth.model.storage.storage import SELECTED_NODE
from berth.plugins.volumes.node_volume_limits import TOO_MANY
from berth.plugins.volumes.volume_binding import NO_SPACE, NO_VOLUME, OUT_OF_REACH, UNBOUND
from berth.plugins.volumes.volume_restrictions import CLAIM_IN_USE, DISK_CLASH
from berth.plugins.volumes.volume_zone import WRONG_ZONE
from berth.testing import make_cluster, node, pod
from tests.support.parts import (
    attach_limit,
    claim,
    manifest,
    mounting,
    promised,
    spread,
    storage_class,
    terminating,
    volume,
)

STATIC = storage_class(provisioner="kubernetes.io/no-provisioner")
USER = pod("p", cpu=4, spec=mounting("data"))


def two_nodes(*objects):
    return make_cluster(node("a", labels={ZONE: "x"}), node("b", labels={ZONE: "y"}), *objects)


@pytest.mark.parametrize(
    ("objects", "reason"),
    [
        ([], 'persistentvolumeclaim "data" not found'),
        ([claim("data"), storage_class(mode="Immediate")], UNBOUND),
        ([terminating(claim("data"))], 'persistentvolumeclaim "data" is being deleted'),
        ([claim("data", bound_to="gone")], 'persistentvolume "gone" not found'),
    ],
)
def test_a_claim_that_cannot_be_used_rules_out_every_node(objects, reason):
    assert two_nodes(*objects).schedule(USER).message.startswith(f"0/2 nodes are available: {reason}.")


@pytest.mark.parametrize(
    ("objects", "reason"),
    [
        ([claim("data", bound_to="v"), volume("v", on="a")], OUT_OF_REACH),
        ([claim("data", bound_to="v"), volume("v", labels={ZONE: "w__x"})], WRONG_ZONE),
        ([claim("data", "2Gi"), STATIC, volume("big", "2Gi", on="a"), volume("small", on="b")], NO_VOLUME),
        ([claim("data", annotations={SELECTED_NODE: "a"}), storage_class()], NO_VOLUME),
        (
            [
                claim("data"),
                storage_class(
                    allowedTopologies=[{"matchLabelExpressions": [{"key": ZONE, "values": ["x"]}]}]
                ),
            ],
            NO_VOLUME,
        ),
        (
            [
                claim("data"),
                storage_class(),
                manifest("CSIDriver", "csi.example.com", spec={"storageCapacity": True}),
                manifest(
                    "CSIStorageCapacity",
                    "on-a",
                    storageClassName="disk",
                    capacity="1Gi",
                    nodeTopology={"matchLabels": {HOSTNAME: "a"}},
                ),
            ],
            NO_SPACE,
        ),
        ([claim("data"), storage_class(), attach_limit("a", 1), attach_limit("b", 0)], TOO_MANY),
    ],
)
def test_storage_holds_a_pod_to_one_node(objects, reason):
    assert two_nodes(*objects).assess(USER).reasons == {"b": [reason]}


def test_a_volume_that_the_node_already_has_takes_no_further_slot():
    objects = [claim("data", bound_to="v"), volume("v"), claim("more", bound_to="w"), volume("w")]
    cluster = make_cluster(
        node("a"), attach_limit("a", 1), pod("old", on="a", spec=mounting("data")), *objects
    )
    assert cluster.assess(USER).reasons == {}
    assert cluster.assess(pod("q", spec=mounting("more"))).reasons == {"a": [TOO_MANY]}


def test_a_claim_for_one_pod_is_free_again_when_that_pod_goes():
    old = pod("old", on="a", spec=mounting("data"))
    cluster = two_nodes(claim("data", bound_to="v", mode="ReadWriteOncePod"), volume("v"), old)
    assert cluster.schedule(USER).reasons == {"a": [CLAIM_IN_USE], "b": [CLAIM_IN_USE]}
    cluster.delete(old)
    assert "p" in cluster.binds()


@pytest.mark.parametrize(("read_only", "reasons"), [(True, {}), (False, {"a": [DISK_CLASH]})])
def test_a_disk_is_shared_only_between_readers(read_only, reasons):
    def disk(read_only):
        return {"volumes": [{"name": "d", "gcePersistentDisk": {"pdName": "d", "readOnly": read_only}}]}

    assert (
        two_nodes(pod("old", on="a", spec=disk(True))).assess(pod("p", spec=disk(read_only))).reasons
        == reasons
    )


def test_each_claim_takes_the_smallest_volume_left_and_no_volume_is_promised_twice():
    volumes = [volume("large", "9Gi"), volume("small"), volume("medium", "3Gi")]
    cluster = make_cluster(node("a"), STATIC, *volumes, *(claim(name) for name in "wxyz"))
    cluster.put(pod("p", spec=mounting("w", "x")), pod("q", spec=mounting("y")), pod("r", spec=mounting("z")))
    first, second, third = cluster.run()
    assert [*promised(first).values(), *promised(second).values()] == ["small", "medium", "large"]
    assert NO_VOLUME in third.message
    cluster.delete(pod("q"))
    assert promised(cluster.run()[0]) == {"z": "large"}


@pytest.fixture
def provisioning():
    cluster = make_cluster(node("a"), storage_class(), claim("data"), USER)
    [request] = cluster.run()
    assert isinstance(request, PreBind)
    assert [patch.target.name for patch in request.patches] == ["data"]
    return cluster


def test_a_pod_keeps_its_room_while_its_volume_is_made_and_holds_up_no_other(provisioning):
    provisioning.put(pod("rival", cpu=1), pod("tiny"))
    assert provisioning.binds() == {"tiny": "a"}
    provisioning.put(claim("data", bound_to="v"))
    assert provisioning.run() == []
    provisioning.put(volume("v", on="a"))
    assert [(type(d), d.pod.name) for d in provisioning.run()] == [(Bind, "p")]


@pytest.mark.parametrize(
    ("mishap", "cause"),
    [
        (lambda cluster: cluster.put(claim("data")), "provisioning failed"),
        (lambda cluster: cluster.delete(claim("data")), "was deleted"),
        (lambda cluster: cluster.delete(node("a")), 'node "a" was deleted'),
        (lambda cluster: cluster.put(volume("v", on="b"), claim("data", bound_to="v")), OUT_OF_REACH),
        (
            lambda cluster: cluster.put(node("a", cordoned=True), volume("v"), claim("data", bound_to="v")),
            "unschedulable",
        ),
        (lambda cluster: setattr(cluster, "now", 600), "within 600 s"),
    ],
)
def test_a_wait_for_a_volume_ends_with_its_cause_and_frees_the_room(provisioning, mishap, cause):
    mishap(provisioning)
    [report] = provisioning.run()
    assert (report.reason, cause in report.message) == ("SchedulerError", True)
    assert list(provisioning.scheduler.cluster.pods) == []


def test_a_node_that_joins_during_the_wait_does_not_strand_a_spread_pod():
    web = {"app": "web"}
    waiter = pod("p", labels=web, spec=mounting("data") | spread(web))
    cluster = make_cluster(node("a"), storage_class(), claim("data"), pod("old", on="a", labels=web), waiter)
    cluster.run()
    cluster.put(node("b"), volume("v", on="a"), claim("data", bound_to="v"))
    assert cluster.binds() == {"p": "a"}


def test_a_volume_stays_taken_when_the_news_of_its_claim_comes_first():
    cluster = make_cluster(node("a", cpu=8), STATIC, volume("v"), claim("data"), claim("more"), USER)
    cluster.run()
    cluster.put(claim("data", bound_to="v"))
    assert cluster.binds() == {"p": "a"}
    assert cluster.assess(pod("q", spec=mounting("more"))).reasons == {"a": [NO_VOLUME]}
