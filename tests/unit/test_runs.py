"""A run of alike pods is decided exactly as its pods would be one by one."""

from random import Random

import pytest

from berth.engine.decisions import Bind
from berth.engine.placement import cycle, runs
from berth.engine.planner import layouts as planner
from berth.model.gangs.gang import GANG_LABEL
from berth.model.nodes.node import HOSTNAME
from berth.plugins import Plugin
from berth.testing import make_cluster, node, pod, policy
from tests.support import parts
from tests.support.churn import NODES, Churn, maybe, some_labels, some_node, some_spec

WEB = {"app": "web"}


@pytest.fixture
def assessed(monkeypatch):
    """The names of the pods that were decided from scratch."""
    names, assess = [], cycle.assess
    for user in (cycle, planner):
        monkeypatch.setattr(user, "assess", lambda pod, *rest: names.append(pod.name) or assess(pod, *rest))
    return names


class Emptiest(Plugin):
    def score(self, pod, cluster, feasible):
        return 100 - cluster.pods.requested("pods")


def some_burst(random, first):
    shape = {
        "cpu": random.choice(["0", "15m", "15m", "300m", "1"]),
        "memory": random.choice([None, "50Mi", "3Gi"]),
        "labels": some_labels(random),
        "priority": random.choice([0, 0, 0, 5]),
        "spec": maybe(random, 0.4, some_spec(random)),
    }
    size = random.randint(3, 12)
    if random.random() < 0.25:
        yield parts.pod_group(f"gang{first}", size // 2)
        shape["labels"] |= {GANG_LABEL: f"gang{first}"}
    for index in range(size):
        odd = maybe(random, 0.1, {"labels": some_labels(random)})
        yield pod(f"burst{first}-{index}", **shape | odd)


def history(seed):
    """Every decision, while Bindings land or fail and the cluster changes between one pod and the next."""
    random = Random(seed)
    cluster = make_cluster(plugins=[Emptiest])
    churn, scheduler, made = Churn(cluster, random), cluster.scheduler, []
    cluster.put(*(some_node(random, name) for name in NODES), *(node(f"even{i}", cpu=4) for i in range(4)))
    cluster.set_version(random.choice(["1.34", "1.36"]))
    packing = {
        "name": "NodeResourcesFit",
        "weight": 3,
        "args": {"scoringStrategy": {"type": "MostAllocated"}},
    }
    cluster.put(policy("p", plugins=random.choice([[], [], [packing], [{"name": "Emptiest"}]])))
    for number in range(8):
        burst = list(some_burst(random, number))
        cluster.put(*burst)
        while (decisions := scheduler.step(cluster.now)) is not None:
            made += decisions
            for bind in (each for each in decisions if isinstance(each, Bind)):
                if (fate := random.random()) < 0.5:
                    scheduler.put(bind.pod.on(bind.node), cluster.now)
                elif fate < 0.55:
                    scheduler.bind_failed(bind.pod.uid, "refused", cluster.now)
            if random.random() < 0.15:
                churn.change()
        cluster.delete(*random.sample(burst, len(burst) // 2))
    return made


@pytest.mark.parametrize("seeds", range(0, 60, 20))
def test_runs_change_no_decision(seeds, assessed, monkeypatch):
    with_runs = [history(seed) for seed in range(seeds, seeds + 20)]
    from_scratch = len(assessed)
    monkeypatch.setattr(runs.Runs, "go_on", lambda *_: None)
    assert with_runs == [history(seed) for seed in range(seeds, seeds + 20)]
    assert from_scratch < 0.9 * (len(assessed) - from_scratch)


@pytest.mark.parametrize("spec", [None, parts.spread(WEB, HOSTNAME)])
def test_only_the_first_pod_of_a_run_is_decided_from_scratch(assessed, spec):
    pods = (pod(f"p{i}", cpu=1, labels=WEB, spec=spec) for i in range(9))
    cluster = make_cluster(*(node(f"n{i}") for i in range(3)), *pods)
    assert sorted(cluster.binds().values()) == ["n0"] * 3 + ["n1"] * 3 + ["n2"] * 3
    assert assessed == ["p0"]


def test_a_gangs_members_are_a_run(assessed):
    cluster = make_cluster(node("a"), node("b"), parts.pod_group("g", 6), *parts.members("g", *[1] * 6))
    assert (sorted(cluster.binds().values()), assessed) == (["a"] * 3 + ["b"] * 3, ["g0"])


def test_a_gang_too_large_to_search_is_packed_tightly_where_scores_would_scatter_it():
    gang = parts.pod_group("g", 30), *parts.members("g", *[3] * 12, *[2] * 18)
    assert len(make_cluster(*(node(f"n{i}", cpu=6) for i in range(12)), *gang).binds()) == 30


def test_a_node_that_spreading_barred_when_a_run_began_is_used_once_it_may_be():
    spread = parts.spread(WEB, HOSTNAME, maxSkew=2)
    running = (pod(f"old{i}", labels=WEB, on="large") for i in range(2))
    pods = (pod(f"p{i}", cpu=1, labels=WEB, spec=spread) for i in range(2))
    cluster = make_cluster(node("large", cpu=64), node("small"), *running, *pods)
    assert cluster.binds() == {"p0": "small", "p1": "large"}


def test_a_run_ends_when_its_pods_keep_each_other_off_every_node():
    pods = (pod(f"p{i}", labels=WEB, spec=parts.apart(parts.term(WEB))) for i in range(4))
    assert sorted(make_cluster(*(node(f"n{i}") for i in range(3)), *pods).binds().values()) == [
        "n0",
        "n1",
        "n2",
    ]


def test_a_run_stops_at_room_that_is_kept_for_another_pod():
    cluster = make_cluster(node("n", cpu=8), *(pod(f"p{i}", cpu=1) for i in range(3)))
    assert len(cluster.binds()) == 3
    cluster.put(pod("nominee", cpu=5, scheduler="other", status={"nominatedNodeName": "n"}), pod("p3", cpu=1))
    assert cluster.binds() == {}


def test_no_run_begins_while_room_is_kept():
    nominee = pod("nominee", cpu=5, scheduler="other", status={"nominatedNodeName": "n"})
    cluster = make_cluster(node("n", cpu=8), nominee, *(pod(f"p{i}", cpu=1) for i in range(6)))
    assert len(cluster.binds()) == 3


def test_a_new_policy_ends_a_run():
    cluster = make_cluster(node("n"), pod("p0"), pod("p1"))
    assert len(cluster.binds()) == 2
    cluster.put(policy("elsewhere", nodeSelector={"matchLabels": {"pool": "b"}}), pod("p2"))
    assert cluster.binds() == {}


def test_a_new_service_ends_a_run():
    web = [pod(f"p{i}", labels={"app": "web"}) for i in range(3)]
    cluster = make_cluster(node("n"), *web[:2])
    assert len(cluster.binds()) == 2
    cluster.put(parts.manifest("Service", "web", spec={"selector": {"app": "web"}}), web[2])
    [bind] = cluster.run()
    assert "PodTopologySpread" in bind.scores


def test_a_pod_that_gave_way_to_another_scheduler_is_not_taken_for_placed():
    cluster = make_cluster(node("n", cpu=4), pod("p0", cpu=1), pod("p1", cpu=1))
    assert len(cluster.binds()) == 2
    cluster.put(rival := pod("rival", cpu=2, scheduler="other"), pod("p2", cpu=1))
    assert cluster.binds() == {}
    cluster.put(node("n", cpu=4, taints=["t:NoSchedule"]), parts.terminating(rival), pod("p3", cpu=1))
    assert cluster.binds(10) == {}
