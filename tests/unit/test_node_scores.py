import msgspec
import pytest

from berth.plugins.resources.node_resources_fit import FitArgs, NodeResourcesFit
from berth.testing import make_cluster, node, pod
from tests.support.parts import PREFERRED, container, expression


def shape(*points):
    shaped = [{"utilization": utilization, "score": score} for utilization, score in points]
    return {"type": "RequestedToCapacityRatio", "requestedToCapacityRatio": {"shape": shaped}}


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        ({}, {"empty": 81, "busy": 43}),
        ({"type": "MostAllocated"}, {"empty": 18, "busy": 56}),
        ({"resources": [{"name": "cpu", "weight": 3}, {"name": "memory"}]}, {"empty": 78, "busy": 34}),
        ({"resources": [{"name": "cpu"}, {"name": "a.io/gpu", "weight": 9}]}, {"empty": 75, "busy": 25}),
        (shape((0, 10), (100, 0)), {"empty": 82, "busy": 44}),
        (shape((30, 0), (60, 10)), {"empty": 0, "busy": 62}),
    ],
)
def test_fit_strategies(strategy, expected):
    fit = NodeResourcesFit(msgspec.convert({"scoringStrategy": strategy}, FitArgs))
    nodes = [node(name, cpu=4, memory="8Gi", resources={"a.io/gpu": 1}) for name in expected]
    cluster = make_cluster(*nodes, pod("old", cpu=2, memory="2Gi", on="busy"), plugins=[fit])
    assert cluster.assess(pod("p", cpu=1, memory="1Gi")).scores["NodeResourcesFit"] == expected


def test_pods_without_requests_still_spread_out():
    cluster = make_cluster(node("a"), node("b"))
    cluster.put(*(pod(f"p{i}") for i in range(6)))
    assert sorted(cluster.binds().values()) == ["a"] * 3 + ["b"] * 3


def test_balance_prefers_even_use_and_skips_pods_that_ask_for_nothing():
    cluster = make_cluster(node("even", cpu=4, memory="4Gi"), node("uneven", cpu=2, memory="16Gi"))
    balance = "NodeResourcesBalancedAllocation"
    assert cluster.assess(pod("p", cpu=1, memory="1Gi")).scores[balance] == {"even": 100, "uneven": 78}
    assert balance not in cluster.assess(pod("p")).scores


def test_soft_taints_are_scaled_among_feasible_nodes_only():
    soft = [f"{key}:PreferNoSchedule" for key in "wxyz"]
    cluster = make_cluster(
        node("clean"),
        node("one", taints=soft[:1]),
        node("three", taints=soft[:3]),
        node("out", taints=soft, pods=0),
    )
    assert cluster.assess(pod("p")).scores["TaintToleration"] == {"clean": 300, "one": 201, "three": 0}


def test_preferred_node_affinity_adds_up_weights():
    terms = [
        {"weight": weight, "preference": {"matchExpressions": [expression(key, "Exists")]}}
        for key, weight in (("ssd", 30), ("near", 10))
    ]
    cluster = make_cluster(
        node("both", labels={"ssd": "", "near": ""}), node("near", labels={"near": ""}), node("no")
    )
    outcome = cluster.schedule(pod("p", spec={"affinity": {"nodeAffinity": {PREFERRED: terms}}}))
    assert outcome.scores["NodeAffinity"] == {"both": 200, "near": 50, "no": 0}
    assert outcome.node == "both"


def test_a_cached_image_counts_by_its_size_and_its_spread():
    cluster = make_cluster(node("has", images={"registry:5000/app:latest": 1000 * 2**20}), node("not"))
    scores = cluster.assess(pod("p", spec={"containers": [container(image="registry:5000/app")]})).scores
    assert scores["ImageLocality"] == {"has": 48, "not": 0}


def test_an_image_counts_from_when_a_node_reports_it():
    cluster = make_cluster(node("a"), node("b"))
    assert cluster.assess(pod("p")).scores["ImageLocality"] == {"a": 0, "b": 0}
    cluster.put(node("b", images={"pause:latest": 2000 << 20}))
    assert cluster.assess(pod("p")).scores["ImageLocality"] == {"a": 0, "b": 100}
