from collections import Counter

import pytest

from berth.model.nodes.node import ZONE
from berth.plugins.neighbours.pod_topology_spread import SKEWED, UNLABELLED
from berth.testing import make_cluster, node, pod
from tests.support.parts import manifest, spread, terminating

WEB = {"app": "web"}


def zones(*names):
    return [node(name, labels={ZONE: name[0]}) for name in names]


def test_replicas_fill_zones_evenly_however_many_nodes_each_has():
    cluster = make_cluster(*zones("a1", "a2", "a3", "b1"))
    cluster.put(*(pod(f"p{i}", labels=WEB, spec=spread(WEB, ZONE)) for i in range(8)))
    assert Counter(name[0] for name in cluster.binds().values()) == {"a": 4, "b": 4}


def test_a_node_without_the_key_is_rejected_for_that():
    cluster = make_cluster(*zones("a1", "b1"), node("bare"), pod("old", labels=WEB, on="a1"))
    reasons = cluster.assess(pod("p", labels=WEB, spec=spread(WEB, ZONE))).reasons
    assert reasons == {"a1": [SKEWED], "bare": [UNLABELLED]}


@pytest.mark.parametrize(("policy", "shares"), [("Ignore", [1, 1, 1]), ("Honor", [2, 2, 3])])
def test_a_tainted_node_pins_the_minimum_unless_taints_are_honoured(policy, shares):
    cluster = make_cluster(node("a"), node("b"), node("c"), node("d", taints=["x:NoSchedule"]))
    cluster.put(*(pod(f"p{i}", labels=WEB, spec=spread(WEB, nodeTaintsPolicy=policy)) for i in range(7)))
    assert sorted(Counter(cluster.binds().values()).values()) == shares


def test_too_few_domains_count_as_a_minimum_of_zero_until_one_is_added():
    cluster = make_cluster(*zones("a1", "b1"))
    cluster.put(*(pod(f"p{i}", labels=WEB, spec=spread(WEB, ZONE, minDomains=3)) for i in range(4)))
    assert len(cluster.binds()) == 2
    cluster.put(*zones("c1"))
    assert len(cluster.binds()) == 2


@pytest.mark.parametrize(
    "old",
    [
        terminating(pod("old", labels=WEB | {"hash": "new"}, on="a")),
        pod("old", labels=WEB | {"hash": "new"}, on="a", namespace="other"),
        pod("old", labels=WEB | {"hash": "old"}, on="a"),
    ],
    ids=["terminating", "in another namespace", "of another revision"],
)
def test_a_pod_does_not_count_when_it_is(old):
    new = pod("p", labels=WEB | {"hash": "new"}, spec=spread(WEB, matchLabelKeys=["hash"]))
    assert make_cluster(node("a"), node("b"), old).assess(new).reasons == {}


def test_removing_the_empty_domain_wakes_a_pod_held_back_by_it():
    cluster = make_cluster(node("a"), node("full", pods=0), pod("old", labels=WEB, on="a"))
    assert cluster.schedule(pod("p", labels=WEB, spec=spread(WEB))).node is None
    cluster.delete(node("full"))
    assert cluster.binds() == {"p": "a"}


def test_pods_behind_a_service_are_spread_by_default():
    cluster = make_cluster(node("a"), node("b"), *(pod(f"old{i}", labels=WEB, on="a") for i in range(2)))
    assert "PodTopologySpread" not in cluster.assess(pod("p", labels=WEB)).scores
    cluster.put(manifest("Service", "web", spec={"selector": WEB}))
    assert cluster.assess(pod("p", labels=WEB)).scores["PodTopologySpread"] == {"a": 80, "b": 200}
