import msgspec
import pytest

from berth.plugins.neighbours.node_ports import NO_FREE_PORTS
from berth.plugins.nodes.node_affinity import MISMATCH, NodeAffinity, NodeAffinityArgs
from berth.plugins.resources.node_resources_fit import FitArgs, NodeResourcesFit
from berth.testing import make_cluster, node, pod
from tests.support.parts import container, expression, node_affinity


def test_a_cordoned_node_takes_only_pods_that_tolerate_the_cordon():
    cluster = make_cluster(node("a", cordoned=True))
    toleration = {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}
    assert cluster.schedule(pod("plain")).reasons == {"a": ["node(s) were unschedulable"]}
    assert cluster.schedule(pod("daemon", spec={"tolerations": [toleration]})).node == "a"


def test_a_pod_that_names_its_node_fits_no_other():
    reasons = make_cluster(node("a"), node("b")).assess(pod("p", on="b")).reasons
    assert reasons == {"a": ["node(s) didn't match the requested node name"]}


@pytest.mark.parametrize(
    ("toleration", "fits"),
    [
        ({"key": "team", "value": "ml"}, True),
        ({"key": "team", "value": "web"}, False),
        ({"key": "team", "operator": "Exists", "effect": "NoSchedule"}, True),
        ({"key": "team", "operator": "Exists", "effect": "NoExecute"}, False),
        ({"key": "other", "operator": "Exists"}, False),
        ({"operator": "Exists"}, True),
    ],
)
def test_a_toleration_must_match_key_value_and_effect(toleration, fits):
    cluster = make_cluster(node("a", taints=["team=ml:NoSchedule"]))
    assert (cluster.schedule(pod("p", spec={"tolerations": [toleration]})).node == "a") is fits


@pytest.mark.parametrize(
    ("expressions", "expected"),
    [
        ([expression("size", "In", "8", "big")], {"eight", "word"}),
        ([expression("size", "NotIn", "8")], {"two", "word", "none"}),
        ([expression("size", "Exists")], {"two", "eight", "word"}),
        ([expression("size", "DoesNotExist")], {"none"}),
        ([expression("size", "Gt", "2")], {"eight"}),
        ([expression("size", "Lt", "8")], {"two"}),
        ([expression("size", "Gt", "many")], set()),
        ([expression("size", "Exists"), expression("size", "NotIn", "2")], {"eight", "word"}),
        ([], set()),
    ],
)
def test_node_affinity_operators(expressions, expected):
    sizes = {"two": "2", "eight": "8", "word": "big"}
    cluster = make_cluster(node("none"), *(node(name, labels={"size": size}) for name, size in sizes.items()))
    reasons = cluster.assess(pod("p", spec=node_affinity({"matchExpressions": expressions}))).reasons
    assert reasons == {name: [MISMATCH] for name in {"none", *sizes} - expected}


def test_a_pod_pinned_by_name_reports_only_its_own_nodes_trouble():
    cluster = make_cluster(node("a", cpu=1), node("b", cordoned=True))
    pinned = node_affinity({"matchFields": [expression("metadata.name", "In", "a")]})
    assert cluster.schedule(pod("p", cpu=2, spec=pinned)).message.startswith(
        "0/2 nodes are available: 1 Insufficient cpu, 1 node(s) didn't satisfy plugin(s) [NodeAffinity]."
    )


@pytest.mark.parametrize(
    ("held", "asked", "clash"),
    [
        ({}, {}, True),
        ({"protocol": "UDP"}, {}, False),
        ({"hostIP": "10.0.0.1"}, {"hostIP": "10.0.0.2"}, False),
        ({"hostIP": "10.0.0.1"}, {"hostIP": "10.0.0.1"}, True),
        ({"hostIP": "10.0.0.1"}, {}, True),
        ({}, {"hostIP": "10.0.0.1"}, True),
    ],
)
def test_host_ports_clash_on_protocol_and_address(held, asked, clash):
    def using(port):
        return {"containers": [container(port={"hostPort": 80, **port})]}

    cluster = make_cluster(node("a"), pod("old", on="a", spec=using(held)))
    assert cluster.schedule(pod("new", spec=using(asked))).reasons == (
        {"a": [NO_FREE_PORTS]} if clash else {}
    )


@pytest.mark.parametrize(("sidecar", "reasons"), [(True, {"a": [NO_FREE_PORTS]}), (False, {})])
def test_a_sidecar_holds_its_host_port_and_an_init_container_does_not(sidecar, reasons):
    spec = {"initContainers": [container("s", sidecar=sidecar, port={"hostPort": 8081})]}
    cluster = make_cluster(node("a"), pod("old", on="a", spec=spec))
    assert cluster.schedule(pod("new", spec=spec)).reasons == reasons


def test_a_running_pod_holds_its_init_containers_request_for_life():
    spec = {"initContainers": [container("i", cpu="6")]}
    cluster = make_cluster(
        node("a", cpu=8), pod("old", cpu="100m", on="a", spec=spec, status={"phase": "Running"})
    )
    assert cluster.schedule(pod("four", cpu=4)).reasons == {"a": ["Insufficient cpu"]}
    assert cluster.schedule(pod("two", cpu=2)).node == "a"


def test_every_schedulers_pods_count_until_they_finish():
    other = {"cpu": 4, "on": "a", "scheduler": "default-scheduler"}
    cluster = make_cluster(pod("other", **other), node("a", cpu=4))
    assert cluster.schedule(pod("p", cpu=1)).node is None
    cluster.put(pod("other", **other, status={"phase": "Succeeded"}))
    assert cluster.binds() == {"p": "a"}


def test_a_node_gives_every_resource_it_lacks():
    cluster = make_cluster(node("a", cpu=1, pods=0))
    reasons = cluster.schedule(pod("p", cpu=2, resources={"a.io/gpu": 1})).reasons
    assert reasons == {"a": ["Too many pods", "Insufficient cpu", "Insufficient a.io/gpu"]}


def test_a_zero_request_fits_an_overcommitted_node():
    assert make_cluster(node("a", cpu=1), pod("old", cpu=2, on="a")).schedule(pod("p", cpu=0)).node == "a"


def test_an_absurd_request_does_not_wrap_around():
    hogs = [pod(f"hog-{i}", memory="7Ei", on="a") for i in range(300)]
    cluster = make_cluster(node("a", memory="7Ei", pods=1000), *hogs)
    assert cluster.schedule(pod("p", memory=1)).node is None
    cluster.delete(*hogs)
    assert cluster.binds() == {"p": "a"}


def test_only_extended_resources_can_be_ignored():
    fit = NodeResourcesFit(
        FitArgs(ignored_resources=frozenset({"cpu"}), ignored_resource_groups=frozenset({"a.io"}))
    )
    cluster = make_cluster(node("a", cpu=1), plugins=[fit])
    assert cluster.assess(pod("p", cpu=2, resources={"a.io/gpu": 1})).reasons == {"a": ["Insufficient cpu"]}


def test_the_message_counts_each_nodes_first_reason_and_sorts_as_text():
    tainted = [node(f"t{i}", cpu=1, taints=["x:NoSchedule"]) for i in range(10)]
    cluster = make_cluster(*tainted, node("a", cpu=1), node("b", cpu=1))
    assert cluster.schedule(pod("p", cpu=2)).message.startswith(
        "0/12 nodes are available: 10 node(s) had untolerated taint(s), 2 Insufficient cpu."
    )


def test_a_node_outside_the_added_affinity_gives_only_that_reason():
    added = node_affinity({"matchExpressions": [expression("pool", "Exists")]})["affinity"]["nodeAffinity"]
    plugin = NodeAffinity(msgspec.convert({"addedAffinity": added}, NodeAffinityArgs))
    cluster = make_cluster(node("a"), node("b", labels={"pool": "x"}), plugins=[plugin])
    assert cluster.assess(pod("p", spec={"nodeSelector": {"disk": "ssd"}})).reasons == {
        "a": ["node(s) didn't match scheduler-enforced node affinity"],
        "b": [MISMATCH],
    }


def test_a_nominated_node_that_the_pod_does_not_name_reports_the_filters_reason():
    named = node_affinity({"matchFields": [expression("metadata.name", "In", "gone")]})
    nominee = pod("p", spec=named, status={"nominatedNodeName": "a"})
    assert make_cluster(node("a"), node("b")).assess(nominee).reasons == {
        "a": [MISMATCH],
        "b": ["node(s) didn't satisfy plugin(s) [NodeAffinity]"],
    }
