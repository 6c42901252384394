import pytest

from berth.engine.decisions import Bind, Preempt, Report
from berth.testing import make_cluster, node, pod
from tests.support.parts import apart, budget, container, started, term, terminating

WEB = {"app": "web"}


def preemptions(decisions):
    return [
        (d.node, sorted(victim.name for victim in d.victims)) for d in decisions if isinstance(d, Preempt)
    ]


def nominations(decisions):
    return {d.pod.name: d.nominated_node for d in decisions if isinstance(d, Report)}


def low(name, on, cpu=4, priority=0, second=0, **fields):
    return pod(name, on=on, cpu=cpu, priority=priority, status=started(second), **fields)


@pytest.mark.parametrize(
    ("running", "expected"),
    [
        pytest.param(
            [low("x", "a", priority=5), low("y", "b", priority=1)], ("b", ["y"]), id="lowest priority"
        ),
        pytest.param([low("x", "a", 2), low("y", "a", 2), low("z", "b")], ("b", ["z"]), id="fewest victims"),
        pytest.param([low("x", "a", second=9), low("y", "b", second=1)], ("a", ["x"]), id="latest start"),
        pytest.param(
            [low("x", "a", labels=WEB), low("y", "b", priority=9), budget("web", WEB, 0)],
            ("b", ["y"]),
            id="no broken budget",
        ),
        pytest.param(
            [low("x", "a", labels=WEB), low("y", "b", priority=10), budget("web", WEB, 0)],
            ("a", ["x"]),
            id="a broken budget when there is no other way",
        ),
    ],
)
def test_preemption_chooses_the_node_with(running, expected):
    cluster = make_cluster(node("a"), node("b"), *running, pod("p", cpu=4, priority=10))
    assert preemptions(cluster.run()) == [expected]


def test_the_pod_limit_alone_causes_preemption_of_the_latest_started():
    running = [low(f"old{second}", "a", "20m", 10, second) for second in (1, 3, 2)]
    cluster = make_cluster(node("a", pods=3), *running, pod("p", cpu="20m", priority=50))
    assert preemptions(cluster.run()) == [("a", ["old3"])]
    cluster.delete(running[1])
    assert cluster.binds() == {"p": "a"}


def test_a_hopeless_nomination_is_cleared():
    p0 = low("p0", "a", 2)
    cluster = make_cluster(node("a"), p0, pod("p1", cpu=3, priority=100))
    assert nominations(cluster.run()) == {"p1": "a"}
    cluster.put(terminating(p0), pod("p2", cpu=1.5, priority=1000))
    decisions = cluster.run()
    assert {each.pod.name: each.node for each in decisions if isinstance(each, Bind)} == {"p2": "a"}
    assert nominations(decisions) == {"p1": ""}
    cluster.delete(p0)
    assert cluster.schedule(pod("later", cpu=1)).node == "a"


def test_freed_room_is_kept_for_the_nominee_and_nobody_else_is_preempted_meanwhile():
    first, second = low("first", "a", 2), low("second", "a", 2)
    cluster = make_cluster(node("a"), node("b"), first, second, low("other", "b", priority=5))
    cluster.put(pod("p", cpu=4, priority=10))
    assert preemptions(cluster.run()) == [("a", ["first", "second"])]
    cluster.delete(first)
    cluster.put(pod("small", cpu=1))
    decisions = cluster.run()
    assert preemptions(decisions) == []
    assert nominations(decisions) == {"p": "a", "small": None}
    cluster.delete(second)
    assert cluster.binds() == {"p": "a"}


def test_a_nomination_survives_a_restart():
    marked = {
        "conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}]
    }
    victim = terminating(pod("victim", on="a", cpu=4, priority=5, status=marked))
    nominee = pod("p", cpu=4, priority=10, status={"nominatedNodeName": "a"})
    cluster = make_cluster(node("a"), node("b"), victim, low("cheaper", "b"), nominee)
    assert preemptions(cluster.run()) == []
    cluster.delete(victim)
    assert cluster.binds() == {"p": "a"}


def test_another_schedulers_nominee_keeps_its_room_until_it_gives_up():
    nominee = pod("theirs", cpu=4, scheduler="default-scheduler", status={"nominatedNodeName": "a"})
    cluster = make_cluster(node("a"), nominee)
    assert cluster.schedule(pod("p", cpu=1)).node is None
    cluster.put({**nominee, "status": {"conditions": [{"type": "PodScheduled", "status": "False"}]}})
    assert cluster.binds(after=1) == {"p": "a"}


def test_a_more_important_pod_takes_over_a_nomination_without_a_second_deletion():
    cluster = make_cluster(node("a"), low("x", "a"), pod("mid", cpu=4, priority=5))
    cluster.run()
    cluster.put(pod("high", cpu=4, priority=9))
    decisions = cluster.run()
    assert (preemptions(decisions), nominations(decisions)) == ([], {"high": "a", "mid": ""})


@pytest.mark.parametrize(
    ("spec", "victim_spec"),
    [
        ({"containers": [container(port={"hostPort": 80})]},) * 2,
        ({}, apart(term(WEB))),
    ],
    ids=["a port", "anti-affinity"],
)
def test_only_the_pod_in_the_way_is_removed_when_the_obstacle_is(spec, victim_spec):
    cluster = make_cluster(node("a"), low("bystander", "a", 1), low("obstacle", "a", 1, 5, spec=victim_spec))
    cluster.put(pod("p", priority=10, labels=WEB, spec=spec))
    assert preemptions(cluster.run()) == [("a", ["obstacle"])]


@pytest.mark.parametrize(
    "waiter",
    [
        pod("p", cpu=4),
        pod("p", cpu=5, priority=10),
        pod("p", cpu=4, priority=10, spec={"preemptionPolicy": "Never"}),
        pod("p", cpu=4, priority=10, spec={"nodeSelector": {"no": "such"}}),
    ],
    ids=["of equal priority", "too large", "that may not preempt", "that the node would not take"],
)
def test_nobody_is_removed_for_a_pod(waiter):
    assert nominations(make_cluster(node("a"), low("x", "a"), waiter).run()) == {"p": None}


def test_a_victim_that_cannot_be_removed_costs_its_neighbours_their_lives_only_once():
    cluster = make_cluster(
        node("a"), low("stuck", "a", 2), low("first", "a", 2), pod("p", cpu=4, priority=10)
    )
    preempt, _ = cluster.run()
    [stuck] = [victim for victim in preempt.victims if victim.name == "stuck"]
    cluster.scheduler.removal_ended(preempt, stuck.uid, "forbidden", False, cluster.now)
    cluster.delete(low("first", "a"))
    cluster.put(low("second", "a", 2))
    assert nominations(cluster.run()) == {"p": ""}
    assert preemptions(cluster.run(after=10)) == []
    assert preemptions(cluster.run(after=300)) == [("a", ["stuck"])]
    cluster.delete(low("stuck", "a"))
    assert preemptions(cluster.run()) == [("a", ["second"])]


def test_a_burst_of_preemptions_spends_a_budgets_allowance_once():
    guarded = [low(f"web{i}", f"w{i}", labels=WEB) for i in range(3)]
    others = [low(f"other{i}", f"o{i}", priority=1) for i in range(3)]
    nodes = [node(running["spec"]["nodeName"]) for running in guarded + others]
    cluster = make_cluster(*nodes, *guarded, *others, budget("web", WEB, 1))
    cluster.put(*(pod(f"p{i}", cpu=4, priority=10) for i in range(3)))
    assert [name[0] for name, _ in preemptions(cluster.run())] == ["w", "o", "o"]


def test_a_long_search_comes_up_for_air_and_is_not_repeated_for_each_replica():
    cluster = make_cluster(*(node(f"n{i}") for i in range(150)))
    for i in range(150):
        cluster.put(low(f"low{i}", f"n{i}", 1), low(f"high{i}", f"n{i}", 1, priority=99, labels=WEB))
    cluster.put(*(pod(f"p{i}", priority=10, spec=apart(term(WEB))) for i in range(3)))
    steps = list(iter(lambda: cluster.scheduler.step(0), None))
    assert [len(decisions) for decisions in steps] == [0, 0, 0, 0, 1, 1, 1]


def crowd_of_nominees(count):
    """Each node has two victims, and a nominee that waits for both to go."""
    victims = [low(f"old{i}", f"n{i // 2}", cpu=2) for i in range(2 * count)]
    waiters = [pod(f"p{i}", cpu=4, priority=10) for i in range(count)]
    cluster = make_cluster(*(node(f"n{i}") for i in range(count)), *victims, *waiters)
    assert len(preemptions(cluster.run())) == count
    return cluster, victims


def test_a_victims_departure_is_weighed_by_its_own_nominee_and_one_other_at_most():
    cluster, victims = crowd_of_nominees(40)
    cluster.delete(victims[20])
    assert len(cluster.run()) <= 2
    cluster.delete(victims[21])
    assert list(cluster.binds().values()) == ["n10"]


def test_nominees_that_wait_together_all_take_room_that_opens_elsewhere():
    cluster, _ = crowd_of_nominees(5)
    cluster.put(node("large", cpu=20))
    assert list(cluster.binds().values()) == ["large"] * 5


def test_a_nominee_wakes_when_a_change_elsewhere_opens_its_own_node():
    zones = {"a1": "a", "a2": "a", "b1": "b", "b2": "b"}
    nodes = [
        node(name, cpu=4 if name[1] == "1" else 1, labels={"zone": zone}) for name, zone in zones.items()
    ]
    victims = [low("x", "a1", priority=0), low("y", "b1", priority=1)]
    shy = [pod(name, cpu=4, priority=10, spec=apart(term(WEB, "zone"))) for name in ("p", "q")]
    cluster = make_cluster(*nodes, *victims, *shy)
    assert nominations(cluster.run()) == {"p": "a1", "q": "b1"}
    newcomer = pod("web", on="b2", labels=WEB, priority=20)
    cluster.put(newcomer)
    cluster.delete(victims[1])
    assert not cluster.binds()
    cluster.delete(newcomer)
    assert list(cluster.binds().values()) == ["b1"]


def test_a_victim_whose_binding_and_deletion_both_failed_can_be_preempted_later():
    cluster = make_cluster(node("a"), pod("low", cpu=4))
    [bind] = cluster.run()
    cluster.put(pod("first", cpu=4, priority=5))
    preempt, _ = cluster.run()
    cluster.scheduler.bind_failed(bind.pod.uid, "away", 0)
    cluster.scheduler.removal_ended(preempt, bind.pod.uid, "away", False, 0)
    cluster.delete(pod("first"))
    cluster.put(low("low", "a"), pod("second", cpu=4, priority=5))
    assert preemptions(cluster.run()) == [("a", ["low"])]
