"""NodeLoad, and the estimate of each node's use that it reads."""

from collections import Counter

import pytest

from berth.engine.core.transaction import Transaction
from berth.model.errors import BerthError
from berth.model.nodes.load import NodeSample
from berth.model.values.text import timestamp
from berth.plugins.resources.node_load import estimated_use
from berth.testing import make_cluster, node, pod, policy
from berth.testing.cluster import record
from tests.support.samples import sample

BY_LOAD = policy("by-load", plugins=[{"name": "NodeLoad"}])


def running(name, on, started, **requests):
    return pod(name, on=on, status={"phase": "Running", "startTime": timestamp(started)}, **requests)


def cpu_in_use(cluster):
    state = cluster.scheduler.cluster
    use = estimated_use(state)
    return {each.name: int(use.cpu[row]) for row, each in enumerate(state.nodes) if use.fresh[row]}


def test_a_sample_is_in_the_units_of_requests():
    cluster = make_cluster(sample("a", cpu="1500000001n", memory="2048Ki", taken=1000, window="20.04s"))
    found = cluster.objects.get(NodeSample, "a")
    assert (found.cpu, found.memory, found.taken, found.window) == (1501, 2 * 2**20, 1000, 20.04)


def test_measured_use_decides_where_requests_say_the_opposite():
    scene = [node("busy"), node("idle"), running("sleeper", "idle", 0, cpu=2, memory="8Gi")]
    scene += [sample("busy", cpu=3, memory="12Gi"), sample("idle", cpu=0, memory=0)]
    assert make_cluster(*scene).schedule(pod("web", cpu=1, memory="4Gi")).node == "busy"
    outcome = make_cluster(*scene, BY_LOAD).schedule(pod("web", cpu=1, memory="4Gi"))
    assert (outcome.node, outcome.scores["NodeLoad"]) == ("idle", {"busy": 0, "idle": 150})


def test_a_burst_fills_the_idle_node_only_until_it_is_like_the_others():
    alone = policy("by-load", plugins=[{"name": "NodeLoad"}, {"name": "NodeResourcesFit", "weight": 0}])
    scene = [node(name, cpu=10, memory="10Gi") for name in "abc"]
    scene += [sample(name, cpu=used, memory=f"{used}Gi") for name, used in zip("abc", (0, 3, 3), strict=True)]
    cluster = make_cluster(*scene, alone, *(pod(f"p{i}", cpu=1, memory="1Gi") for i in range(9)))
    assert Counter(cluster.binds().values()) == {"a": 5, "b": 2, "c": 2}


def test_a_pod_counts_by_its_requests_until_a_sample_has_covered_it():
    cluster = make_cluster(node("a"), sample("a", cpu=1, taken=1000, window="20s"))
    cluster.put(pod("web", cpu=2, on="a"))
    assert cpu_in_use(cluster) == {"a": 3000}
    cluster.put(running("web", "a", 1010, cpu=2), sample("a", cpu="1100m", taken=1020, window="20s"))
    assert cpu_in_use(cluster) == {"a": 3100}
    cluster.put(sample("a", cpu="1200m", taken=1040, window="20s"))
    assert cpu_in_use(cluster) == {"a": 1200}
    cluster.delete(pod("web"))
    assert cpu_in_use(cluster) == {"a": 1200}


def test_a_pod_with_no_requests_counts_for_a_default_and_takes_it_along_when_it_goes():
    cluster = make_cluster(node("a"), sample("a", cpu=1), pod("web", on="a"))
    assert cpu_in_use(cluster) == {"a": 1100}
    cluster.delete(pod("web"))
    assert cpu_in_use(cluster) == {"a": 1000}


def test_the_estimate_follows_nodes_and_samples_in_any_order():
    cluster = make_cluster(node("a"), sample("a", cpu=1), sample("c", cpu=3), pod("web", cpu="500m", on="c"))
    assert cpu_in_use(cluster) == {"a": 1000}
    cluster.put(node("b"), node("c"))
    cluster.delete(node("a"))
    assert cpu_in_use(cluster) == {"c": 3500}
    cluster.delete(sample("c"))
    assert cpu_in_use(cluster) == {}


def test_the_estimate_rolls_back_with_a_transaction():
    cluster = make_cluster(node("a"), sample("a", cpu=1))
    state = cluster.scheduler.cluster
    with Transaction(state):
        state.put(record(pod("web", cpu=2, on="a")))
        assert cpu_in_use(cluster) == {"a": 3000}
    assert cpu_in_use(cluster) == {"a": 1000}


def test_with_no_samples_it_has_no_opinion():
    assert "NodeLoad" not in make_cluster(node("a"), node("b"), BY_LOAD).assess(pod("web")).scores


def test_a_node_with_no_sample_scores_the_mean_of_those_that_the_pod_could_have():
    scene = [node("a"), node("b"), node("new"), node("shut", cordoned=True), sample("shut", cpu=4)]
    scene += [sample("a", cpu=0, memory=0), sample("b", cpu=2, memory="8Gi")]
    scores = make_cluster(*scene, BY_LOAD).assess(pod("web", cpu=1, memory="4Gi")).scores["NodeLoad"]
    assert scores == {"a": 150, "b": 50, "new": 100}


def test_resources_can_be_weighed_and_an_overloaded_one_counts_as_full():
    args = {"resources": [{"name": "cpu", "weight": 1}, {"name": "memory", "weight": 3}]}
    weighed = policy("weighed", plugins=[{"name": "NodeLoad", "weight": 1, "args": args}])
    cluster = make_cluster(node("a"), sample("a", cpu="1e30", memory="4Gi"), weighed)
    assert cluster.assess(pod("web", memory="4Gi")).scores["NodeLoad"] == {"a": 37}


@pytest.mark.parametrize(
    ("resources", "complaint"),
    [([{"name": "nvidia.com/gpu"}], r"resources\[0\].name"), ([{"name": "cpu"}] * 2, "lists 'cpu' twice")],
)
def test_only_what_is_measured_can_be_weighed(resources, complaint):
    with pytest.raises(BerthError, match=complaint):
        make_cluster(policy("bad", plugins=[{"name": "NodeLoad", "args": {"resources": resources}}]))


def test_samples_wake_no_pod_and_empty_no_cache():
    cluster = make_cluster(node("a"), BY_LOAD, pod("big", cpu=5))
    cluster.run()
    nodes, ledger, computed = cluster.scheduler.cluster.nodes, cluster.scheduler.core.ledger, []

    def column(rows):
        computed.append(rows)
        return nodes.allocatable("cpu")[rows]

    nodes.by_load("key", column)
    version = ledger.version
    cluster.put(sample("a", cpu=1), sample("a", cpu=2))
    nodes.by_load("key", column)
    assert (cluster.run(after=60), len(computed), ledger.version) == ([], 1, version)
