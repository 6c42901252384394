import pytest

from berth.engine.decisions import Bind
from berth.engine.settings import Settings
from berth.testing import make_cluster, node, pod
from tests.support.parts import container, expression, members, node_affinity, pod_group


def test_pods_go_by_priority_then_by_arrival():
    cluster = make_cluster(node("a"), pod("z"), pod("low", priority=-1), pod("y"), pod("high", priority=5))
    assert list(cluster.binds()) == ["high", "z", "y", "low"]


def test_another_schedulers_pod_is_left_alone():
    assert make_cluster(node("a"), pod("p", scheduler="default-scheduler")).run() == []


def test_a_gated_pod_waits_in_silence_until_its_gates_are_lifted():
    cluster = make_cluster(node("a"), pod("p", spec={"schedulingGates": [{"name": "quota"}]}))
    assert cluster.run() == []
    cluster.put(pod("p"))
    assert cluster.binds() == {"p": "a"}


def test_an_assumed_pod_holds_its_room_through_updates_that_predate_its_binding():
    cluster = make_cluster(node("a", cpu=1), pod("first", cpu=1))
    assert cluster.binds() == {"first": "a"}
    cluster.put(pod("first", cpu=1, labels={"edited": "yes"}), pod("second", cpu=1))
    assert cluster.binds(after=3600) == {}


def test_a_failed_binding_gives_its_room_back_and_waits_out_a_growing_backoff():
    cluster = make_cluster(node("a", cpu=1), pod("p", cpu=1))
    delays = []
    for _ in range(6):
        [bind] = cluster.run(after=delays[-1] if delays else 0)
        cluster.scheduler.bind_failed(bind.pod.uid, "denied", cluster.now)
        assert [(d.reason, d.message) for d in cluster.run()] == [("SchedulerError", "denied")]
        delays.append(cluster.scheduler.next_due() - cluster.now)
    assert delays == [1, 2, 4, 8, 10, 10]
    assert cluster.schedule(pod("other", cpu=1)).node == "a"


def test_a_pod_bound_elsewhere_by_someone_else_frees_the_room_assumed_for_it():
    cluster = make_cluster(node("a", cpu=1), pod("p", cpu=1), pod("q", cpu=1))
    assert cluster.binds() == {"p": "a"}
    cluster.put(pod("p", cpu=1, on="b"))
    assert cluster.binds() == {"q": "a"}


PORT = {"containers": [container(port={"hostPort": 80})]}


@pytest.mark.parametrize(
    ("before", "waiter", "useless", "useful"),
    [
        ([], pod("p"), pod("x", on="elsewhere"), node("a")),
        ([node("a", cordoned=True)], pod("p"), node("b", cordoned=True), node("a")),
        ([node("a", taints=["x:NoSchedule"])], pod("p"), node("a", taints=["y:NoSchedule"]), node("a")),
        (
            [node("a")],
            pod("p", spec={"nodeSelector": {"disk": "ssd"}}),
            node("a", labels={"disk": "hdd"}),
            node("a", labels={"disk": "ssd"}),
        ),
        ([node("a", cpu=1)], pod("p", cpu=4), node("a", cpu=2), node("a", cpu=4)),
        (
            [node("a"), pod("x", cpu=4, on="a")],
            pod("p", cpu=2),
            pod("x", cpu=3, on="a"),
            pod("x", cpu=2, on="a"),
        ),
        (
            [node("a"), pod("x", on="a", spec=PORT), pod("y", on="a")],
            pod("p", spec=PORT),
            pod("y", on="a", status={"phase": "Failed"}),
            pod("x", on="a", spec=PORT, status={"phase": "Failed"}),
        ),
        (
            [node("a", taints=["x:NoSchedule"])],
            pod("p"),
            pod("p", status={"conditions": [{"type": "PodScheduled", "status": "False"}]}),
            pod("p", spec={"tolerations": [{"key": "x", "operator": "Exists"}]}),
        ),
    ],
)
def test_a_rejected_pod_wakes_for_what_helps_and_sleeps_through_what_does_not(
    before, waiter, useless, useful
):
    cluster = make_cluster(*before)
    assert cluster.schedule(waiter).node is None
    cluster.put(useless)
    assert cluster.run(after=Settings().gang_wait - 1) == []
    cluster.put(useful)
    assert cluster.binds() == {"p": "a"}


def test_a_woken_pod_waits_out_its_backoff_only_while_others_are_ready():
    cluster = make_cluster(node("a", cpu=1), pod("big", cpu=2))
    cluster.run()
    cluster.put(node("a", cpu=4), pod("new"))
    assert list(cluster.binds()) == ["new", "big"]


def test_room_for_two_of_many_alike_pods_costs_two_decisions():
    cluster = make_cluster(node("a", cpu=0), *(pod(f"p{i}", cpu=1) for i in range(50)))
    assert len(cluster.run()) == 50
    cluster.put(node("a", cpu=2))
    assert [(type(d), d.pod.name) for d in cluster.run()] == [(Bind, "p0"), (Bind, "p1")]


def test_alike_pods_are_all_told_when_the_reason_changes():
    cluster = make_cluster(node("a", cpu=0, cordoned=True), *(pod(f"p{i}", cpu=1) for i in range(3)))
    cluster.run()
    cluster.put(node("a", cpu=0))
    assert [d.pod.name for d in cluster.run() if "Insufficient cpu" in d.message] == ["p0", "p1", "p2"]


def test_deleting_a_woken_pod_passes_its_turn_on():
    cluster = make_cluster(pod("p0"), pod("p1"))
    cluster.run()
    cluster.put(node("a"))
    cluster.delete(pod("p0"))
    assert cluster.binds() == {"p1": "a"}


@pytest.mark.parametrize(
    ("spec", "named"),
    [
        ({"schedulingGroup": {"somethingNew": "g"}}, "spec.schedulingGroup"),
        ({"tolerations": [{"key": "sla", "operator": "Ge", "value": "9"}]}, "toleration operator 'Ge'"),
        ({"containers": [{"restartPolicyRules": [{"action": "Migrate"}]}]}, "restart action 'Migrate'"),
        (node_affinity({"matchExpressions": [expression("v", "SemverGt", "1")]}), "operator 'SemverGt'"),
    ],
)
def test_a_constraint_that_is_not_implemented_is_named_and_never_ignored(spec, named):
    cluster = make_cluster(node("a"), pod("p", spec=spec))
    [report] = cluster.run()
    assert report.reason == "UnsupportedConstraint"
    assert named in report.message
    cluster.put(node("b"))
    assert cluster.run(after=3600) == []


def test_a_pod_that_turns_out_to_be_bound_is_not_reported_as_waiting():
    cluster = make_cluster(node("a"), pod("p"))
    [bind] = cluster.run()
    cluster.scheduler.bind_failed(bind.pod.uid, "conflict", cluster.now)
    cluster.put(pod("p", on="a"))
    assert cluster.run(after=60) == []


@pytest.mark.parametrize(("priority", "overtakes"), [(0, True), (-1, False)])
def test_a_new_pod_waits_out_a_long_round_of_checks_only_for_its_betters(priority, overtakes, monkeypatch):
    monkeypatch.setattr("berth.engine.pending.pods._MOST_CHECKS", 10)
    backlog = (pod(f"p{i}", cpu=4, memory=f"{i + 1}Mi") for i in range(50))
    running = pod("stays", cpu=1, on="a"), pod("ends", cpu=1, on="a")
    cluster = make_cluster(node("a"), node("small", cpu=1), *running, *backlog)
    cluster.run()
    cluster.delete(pod("ends"))
    assert cluster.scheduler.step(0) == []
    cluster.put(pod("new", priority=priority))
    assert bool(cluster.scheduler.step(0)) == overtakes
    assert list(cluster.binds()) == ["new"] * (not overtakes)


@pytest.mark.parametrize("overtakes", [True, False])
def test_a_new_pod_goes_before_a_woken_gang_only_to_a_node_that_it_cannot_use(overtakes, monkeypatch):
    monkeypatch.setattr("berth.engine.pending.pods._MOST_CHECKS", 10)
    backlog = (pod(f"p{i}", cpu=4, memory=f"{i + 1}Mi") for i in range(50))
    running = pod("stays", cpu=1, on="a"), pod("ends", cpu=1, on="a")
    gang = pod_group("g", 2), *members("g", 3, 3)
    nodes = node("a"), node("idle", cpu=3), *[node("small", cpu=1)] * overtakes
    cluster = make_cluster(*nodes, *running, *backlog, *gang)
    cluster.run()
    cluster.run(30)
    cluster.delete(pod("ends"))
    queue = cluster.scheduler.queue
    queue._check(next(waiting.group for waiting in queue if waiting.pod.gang))
    assert cluster.scheduler.step(cluster.now) == []
    cluster.put(pod("new", cpu="100m"))
    assert [each.node for each in cluster.scheduler.step(cluster.now)] == ["small"] * overtakes
    assert sorted(cluster.binds().values()) == ["a", "idle"]


@pytest.mark.parametrize("newcomers", [[pod("new", cpu=2)], [pod_group("g", 1), *members("g", 2)]])
def test_a_new_pod_does_not_overtake_into_room_that_an_older_one_can_use(newcomers, monkeypatch):
    monkeypatch.setattr("berth.engine.pending.pods._MOST_CHECKS", 10)
    backlog = (pod(f"p{i}", cpu=4, memory=f"{i + 1}Mi") for i in range(50))
    running = pod("stays", cpu=2, on="a"), pod("ends", cpu=2, on="a")
    cluster = make_cluster(node("a"), *running, *backlog, pod("old", cpu=2))
    cluster.run()
    cluster.run(30)
    cluster.delete(pod("ends"))
    cluster.put(*newcomers)
    assert cluster.binds() == {"old": "a"}
