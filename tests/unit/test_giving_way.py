import pytest

from berth.engine.decisions import Overcommitted
from berth.engine.other_schedulers.pending import PATIENCE
from berth.testing import make_cluster, node, pod
from tests.support.parts import apart, claim, container, members, mounting, near, pod_group, term, volume
from tests.support.shared_nodes import REJECTED, rejected, theirs


def bound_at(cluster, name="p", meanwhile=lambda step: None):
    for step in range(200):
        if name in cluster.binds(after=0.05 if step else 0):
            return round(cluster.now, 2)
        meanwhile(step)
    return None


@pytest.mark.parametrize(
    "other",
    [
        theirs("small", cpu=2),
        theirs("huge", cpu=5),
        theirs("elsewhere", spec={"nodeSelector": {"pool": "other"}}),
        theirs("gated", spec={"schedulingGates": [{"name": "g"}]}),
    ],
    ids=lambda other: other["metadata"]["name"],
)
def test_an_uncontested_pod_does_not_wait(other):
    assert bound_at(make_cluster(node("a"), other, pod("p", cpu=2))) == 0


def test_a_pool_that_the_other_scheduler_does_not_tolerate_is_never_contested():
    tolerant = pod("p", cpu=2, spec={"tolerations": [{"key": "pool", "operator": "Exists"}]})
    assert bound_at(make_cluster(node("a", taints=["pool:NoSchedule"]), theirs("x"), tolerant)) == 0


@pytest.mark.parametrize(
    ("others", "took", "linger"), [(0, 0, 0.01), (0, 0.2, 0.2), (0, 1.5, 0.5), (3, 0, 0.5)]
)
def test_a_contested_pod_waits_to_see_where_the_other_pod_goes_and_as_long_again_or_longer_in_a_burst(
    others, took, linger
):
    burst = [f"y{index}" for index in range(others)]
    cluster = make_cluster(node("a"), theirs("x"), *map(theirs, burst), pod("p", cpu=2))
    assert cluster.binds() == cluster.binds(after=took) == {}
    cluster.put(theirs("x", on="a"), *(theirs(name, on="elsewhere") for name in burst), node("b"))
    assert linger <= bound_at(cluster) - took < linger + 0.2
    assert cluster.scheduler.cluster.get("Pod/default/p").node_name == "b"


def test_an_absent_scheduler_delays_others_once_and_briefly_however_many_pods_it_gets():
    cluster = make_cluster(node("a"), theirs("x"), pod("p", cpu=2))
    assert 2 <= bound_at(cluster, meanwhile=lambda step: cluster.put(theirs(f"x{step}", cpu=2))) < 2.3
    assert cluster.schedule(pod("later", cpu=2)).node == "a"


def test_a_busy_scheduler_delays_a_pod_no_longer_than_the_limit():
    cluster = make_cluster(node("a"), theirs("x"), pod("p", cpu=2))

    def stream(step):
        cluster.put(theirs(f"x{step}"), theirs(f"x{step}", on="elsewhere"))

    assert 5 <= bound_at(cluster, meanwhile=stream) <= 5.05


def test_an_overcommitted_node_is_reported_once_and_only_when_both_pods_are_really_there():
    cluster = make_cluster(node("a"), pod("p", cpu=2))
    cluster.run()
    cluster.put(theirs("x", on="a"))
    assert cluster.run() == []
    cluster.put(pod("p", cpu=2, on="a"), theirs("y", on="a"))
    assert [(type(d), d.node.name, d.resource, d.excess) for d in cluster.run()] == [
        (Overcommitted, "a", "cpu", 1000)
    ]


def test_a_pod_whose_wait_is_over_does_not_overtake_a_more_important_one():
    cluster = make_cluster(node("a"), theirs("x"), pod("low", cpu=4))

    def stream(step):
        cluster.put(theirs(f"x{step}"), theirs(f"x{step}", on="elsewhere"))
        if step == 40:
            cluster.put(pod("high", cpu=4, priority=9, spec={"preemptionPolicy": "Never"}))

    assert 5 <= bound_at(cluster, "high", stream) <= 5.05


def test_an_absent_schedulers_nomination_lapses():
    cluster = make_cluster(
        node("a"), theirs("x", status=REJECTED | {"nominatedNodeName": "a"}), pod("p", cpu=2)
    )
    assert (cluster.binds(), cluster.binds(after=60)) == ({}, {"p": "a"})


@pytest.mark.parametrize(("at_once", "took"), [(4, 0), (1, 0.3)])
def test_a_stream_holds_no_pod_back_once_a_hiccup_is_over(at_once, took):
    early = [f"early{index}" for index in range(at_once)]
    cluster = make_cluster(node("a"), *map(theirs, early))
    cluster.run(took)
    cluster.put(*(theirs(name, on="elsewhere") for name in early))
    for index in range(40):
        cluster.put(theirs(f"x{index}"))
        cluster.run(0.005)
        cluster.put(theirs(f"x{index}", on="elsewhere"))
        cluster.run(0.045)
    cluster.put(pod("p", cpu=2))
    assert cluster.binds() == {"p": "a"}


WITH_PORT = {"containers": [container(port={"hostPort": 80}, cpu=1)]}
POOL = {"nodeSelector": {"pool": "x"}}


def open_node(**fields):
    return node("a", **{"labels": {"pool": "x"}} | fields)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([], [open_node()]),
        ([open_node(cordoned=True)], [open_node()]),
        ([open_node(taints=["new:NoSchedule"])], [open_node()]),
        ([node("a")], [open_node()]),
        ([open_node(cpu=1)], [open_node()]),
        ([open_node(), theirs("old", on="a")], [theirs("old", on="a", status={"phase": "Succeeded"})]),
    ],
    ids=["joins", "uncordoned", "untainted", "relabelled", "grown", "freed"],
)
def test_a_rejected_pod_that_a_change_wakes_is_waited_for_through_its_longest_backoff(before, after):
    cluster = make_cluster(*before, rejected("x", spec=POOL), pod("p", cpu=2, spec=POOL))
    assert cluster.binds() == cluster.binds(after=600) == {}
    cluster.put(*after)
    assert [cluster.binds(after=1) for _ in range(15)] == [{}] * 15
    cluster.put(theirs("x", on="elsewhere", spec=POOL))
    assert cluster.binds(after=0.2) == {"p": "a"}


@pytest.mark.parametrize(
    "obstacle",
    [
        {"cpu": 5},
        {"cpu": 3, "memory": "1Ti"},
        {"spec": POOL},
        {"spec": mounting("missing")},
        {"spec": near(term({"app": "absent"}))},
        {"spec": apart(term({"app": "old"}))},
        {"resources": {"example.com/absent": 1}},
    ],
    ids=str,
)
def test_a_pod_that_is_unschedulable_for_good_holds_nobody_back(obstacle):
    old = theirs("old", cpu=0, on="a", labels={"app": "old"})
    assert bound_at(make_cluster(rejected("x", **obstacle), node("a"), old, pod("p", cpu=2))) == 0


def test_a_pod_whose_claim_was_missing_contests_once_that_exists():
    cluster = make_cluster(rejected("x", spec=mounting("data")), node("a"))
    assert cluster.schedule(pod("first", cpu=2)).node == "a"
    cluster.delete(pod("first"))
    cluster.put(volume("disk"), claim("data", bound_to="disk"))
    assert cluster.schedule(pod("second", cpu=2)).node is None


def test_a_pod_that_was_judged_not_to_fit_contests_once_its_obstacle_has_gone():
    old = theirs("old", cpu=0, on="a", labels={"app": "old"})
    cluster = make_cluster(rejected("x", spec=apart(term({"app": "old"}))), node("a"), old)
    assert cluster.schedule(pod("first", cpu=2)).node == "a"
    cluster.delete(pod("first"), old)
    assert cluster.schedule(pod("second", cpu=2)).node is None


def test_a_rejected_pod_that_nothing_has_woken_holds_nobody_back():
    cluster = make_cluster(node("a"), rejected("x"))
    cluster.run(after=PATIENCE)
    assert cluster.schedule(pod("p", cpu=2)).node == "a"


def test_a_pod_that_its_scheduler_leaves_where_it_fits_is_waited_for_once():
    cluster = make_cluster(node("a"), rejected("x"), pod("p", cpu=2))
    assert [second for second in range(1, 60) if cluster.binds(after=1)] == [PATIENCE]
    cluster.put(node("b"))
    assert cluster.schedule(pod("later", cpu=3)).node == "b"


def test_a_scheduler_that_works_through_a_backlog_is_waited_for_as_long_as_that_takes():
    backlog = [f"x{index}" for index in range(60)]
    cluster = make_cluster(*map(rejected, backlog), pod("p", cpu=2), node("a"))
    for name in backlog:
        assert cluster.binds(after=1) == {}
        cluster.put(theirs(name, on="elsewhere"))
    assert cluster.binds(after=0.2) == {"p": "a"}


def test_a_scheduler_that_has_been_seen_to_act_is_not_taken_for_absent_when_it_is_slow():
    cluster = make_cluster(node("a"), theirs("first"), theirs("first", on="elsewhere"))
    cluster.run(after=60)
    cluster.put(theirs("x"), pod("p", cpu=2))
    assert bound_at(cluster) is None


@pytest.mark.parametrize("status", [None, REJECTED], ids=["fresh", "rejected"])
@pytest.mark.parametrize(
    ("ours", "others"),
    [
        ({"spec": WITH_PORT}, {"spec": WITH_PORT}),
        ({"spec": apart(term({"app": "x"}))}, {"labels": {"app": "x"}}),
        ({"labels": {"app": "p"}}, {"spec": apart(term({"app": "p"}))}),
    ],
    ids=["a host port", "our anti-affinity", "theirs"],
)
def test_a_pod_that_could_not_share_the_node_contests_it_however_small(ours, others, status):
    cluster = make_cluster(node("a"), theirs("x", cpu=1, status=status, **others), pod("p", cpu=1, **ours))
    assert cluster.binds() == {}
    cluster.delete(theirs("x"))
    assert cluster.binds(after=0.1) == {"p": "a"}


def test_the_members_of_a_gang_that_share_a_node_are_judged_together():
    cluster = make_cluster(node("a"), rejected("x", cpu=2), pod_group("g", 2), *members("g", 2, 2))
    assert cluster.binds() == {}
    cluster.delete(theirs("x"))
    assert cluster.binds(after=0.1) == {"g0": "a", "g1": "a"}
