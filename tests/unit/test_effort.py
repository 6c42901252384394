"""Work is counted here, as calls. `make bench-engine ARGS='--only load'` times the same clusters."""

from functools import partial

import pytest

from berth.engine.decisions import Bind, Preempt
from berth.engine.planner.lineups import Lineups
from berth.plugins import node_filter
from berth.plugins.nodes.node_unschedulable import NodeUnschedulable
from berth.plugins.volumes import volume_matching
from berth.testing import make_cluster, node, pod
from tests.support import crowds
from tests.support.effort import watched


@pytest.fixture
def calls(monkeypatch):
    """`calls(owner, name)` gives a list that grows with each call."""
    return partial(watched, monkeypatch)


@pytest.fixture
def filterings(calls):
    return calls(NodeUnschedulable, "filter")


@pytest.mark.parametrize("kind", [*crowds.WAITING][1:])
def test_a_pod_that_ends_wakes_only_as_many_as_could_use_its_room(kind, filterings):
    cluster = make_cluster(*crowds.full_nodes(8), *crowds.WAITING[kind](120))
    cluster.run()
    cluster.run(after=20)
    filterings.clear()
    bound = []
    for number in range(4):
        cluster.delete(pod(f"old{number}"))
        bound += cluster.binds(after=1)
    assert len(bound) == 4
    assert len(filterings) <= 20


def test_pods_that_differ_in_a_label_that_nothing_reads_wait_together():
    cluster = make_cluster(node("a", cordoned=True), *crowds.WAITING["indexed"](50))
    cluster.run()
    cluster.put(node("a", taints=["x:NoSchedule"]))
    cluster.run()
    cluster.put(node("b", cpu=0))
    cluster.run()
    cluster.put(node("c", cpu=0))
    assert len(cluster.run()) == 1


def test_a_plain_plugin_is_asked_again_only_for_labels_that_it_reads():
    asked = []

    @node_filter
    def SameTier(pod, node):
        asked.append(node.name)
        return pod.labels.get("tier") == node.labels.get("tier")

    cluster = make_cluster(node("a", labels={"tier": "x"}), node("b"), plugins=[SameTier()])
    for index in range(6):
        labels = {crowds.INDEX: str(index)} | ({"tier": "x"} if index % 2 else {})
        made = pod(f"p{index}", labels=labels, annotations={crowds.INDEX: str(index)})
        assert cluster.schedule(made).node == "ba"[index % 2]
    assert len(asked) == 4


@pytest.mark.parametrize(
    "gang",
    [
        crowds.gang_that_fits_no_rack(300),
        crowds.gang_that_fits_no_rack(300, spread=True),
        crowds.gang_that_fails_late(300),
    ],
    ids=["fits no rack", "with a spread constraint", "fails late"],
)
def test_a_gangs_search_comes_up_for_air(gang, filterings):
    cluster = make_cluster(*crowds.full_nodes(250, racks=5), *gang)
    most = 0
    while (decisions := cluster.scheduler.step(0)) is not None:
        assert not any(isinstance(decision, Bind | Preempt) for decision in decisions)
        most = max(most, len(filterings))
        filterings.clear()
    assert 0 < most <= 150


def test_a_pod_with_a_local_volume_does_not_look_at_every_volume(calls):
    looks = calls(volume_matching, "could_take")
    cluster = make_cluster(*crowds.local_volumes(200))
    cluster.run()
    assert len({each.node_name for each in cluster.scheduler.cluster.pods}) == 200
    assert len(looks) <= 4 * 200


def test_preemptors_do_not_weigh_every_node_again_when_budgets_protect_every_victim(calls):
    weighings = calls(Lineups, "candidates")
    decisions = make_cluster(*crowds.preemptors_of_protected_pods(100)).run()
    assert len({decision.node for decision in decisions if isinstance(decision, Preempt)}) == 100
    assert len(weighings) <= 4 * 100
