"""The pods that show kube-scheduler what room Berth keeps."""

import pytest

from berth.engine.decisions import AddPlaceholder, Evict, MoveOut, Preempt, RemovePlaceholder
from berth.engine.other_schedulers.pending import PATIENCE
from berth.model.pods.placeholder import PLACEHOLDER, TOP_CLASS
from berth.testing import node, pod
from tests.support.moves import controller, moving_lone_pods, running
from tests.support.parts import apart, container, drain, members, owned, pod_group, team, term, terminating
from tests.support.shared_nodes import SharedNodes, placeholder, rejected, theirs
from tests.support.teams import GPU, filling, hosts, job

VICTIM = theirs("victim", cpu=4, on="a")
URGENT = pod("p", cpu=2, priority=10, spec={"priorityClassName": "urgent"})


def removals(shared):
    return [each for each in shared.decisions if isinstance(each, Preempt | Evict | MoveOut)]


def test_a_nominee_is_shown_before_its_victim_goes_and_does_not_wait_for_the_replacement():
    shared = SharedNodes(node("a"), owned(VICTIM), rejected("x", cpu=1), URGENT).run(1)
    first, second = shared.decisions[:2]
    assert (type(first), type(second)) == (AddPlaceholder, Preempt)
    assert (first.node, first.requests, first.priority_class) == ("a", {"cpu": 2000}, "urgent")
    shared.delete(VICTIM)
    shared.put(theirs("replacement", cpu=4))
    assert shared.run().bound == {"p": ("a", 1.0)}
    assert len(shared.run(1).standing) == 1
    shared.put(pod("p", cpu=2, on="a"))
    assert (shared.run().standing, len(shared.asked_for()), len(removals(shared))) == ({}, 1, 1)


def test_a_nominee_gives_way_to_a_pod_that_outranks_its_placeholder():
    shared = SharedNodes(node("a"), VICTIM, rejected("x", priority=11), URGENT).run(1)
    shared.delete(VICTIM)
    assert shared.run(10).bound == {}


def nominated(pod, node):
    return pod | {"status": pod["status"] | {"nominatedNodeName": node}}


@pytest.mark.parametrize(("priority", "cpu", "victims"), [(10, 2, 2), (11, 2, 2), (9, 2, 1), (10, 1, 1)])
def test_while_a_common_victim_stops_berth_takes_the_further_one_that_is_needed(priority, cpu, victims):
    residents = (theirs(name, cpu=2, on="a") for name in ("first", "second"))
    shared = SharedNodes(node("a", cpu=5), *residents, URGENT).run(1)
    shared.put(nominated(rejected("rival", cpu=cpu, priority=priority), "a"))
    assert sum(len(each.victims) for each in removals(shared.run(1))) == victims


@pytest.mark.parametrize("taken", range(4))
def test_a_pod_that_the_other_scheduler_has_preempted_is_the_first_victim(taken):
    residents = [theirs(f"old{index}", cpu=1, on="a") for index in range(4)]
    mark = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    residents[taken] = terminating(residents[taken] | {"status": {"conditions": [mark]}})
    rival = nominated(rejected("rival", cpu=1, priority=10), "a")
    [removal] = removals(SharedNodes(node("a"), *residents, rival, URGENT).run(1))
    assert len(removal.victims) == 2


def test_berth_chooses_its_victims_once_kube_scheduler_has_had_time_to_mark_its_own():
    fresh = theirs("rival", cpu=2, priority=10)
    residents = theirs("first", cpu=2, on="a"), theirs("second", cpu=2, on="a")
    shared = SharedNodes(node("a"), *residents, fresh, URGENT)
    assert not removals(shared.run(1))
    shared.put(nominated(rejected("rival", cpu=2, priority=10), "a"))
    assert not removals(shared.run(0.3))
    shared.delete(residents[1])
    assert [victim.name for each in removals(shared.run(1)) for victim in each.victims] == ["first"]


def test_a_stream_of_important_pods_delays_a_preemption_only_for_the_contention_wait():
    shared = SharedNodes(node("a"), VICTIM, rejected("seen", cpu=9), URGENT)

    def another(tick):
        shared.put(theirs(f"new{shared.now}", cpu=9, priority=10))

    another(0)
    assert (len(removals(shared.run(4.9, another))), len(removals(shared.run(0.3, another)))) == (0, 1)


@pytest.mark.parametrize(("wanted", "is_held"), [(1, False), (3, False), (4, True)])
def test_the_pods_that_a_controller_has_yet_to_make_contest_the_room_too(wanted, is_held):
    first = owned(theirs("web-0", cpu=1), "web")
    shared = SharedNodes(node("a"), controller("web", wanted, scheduler="default-scheduler"), first)
    shared.put(pod("p", cpu=1))
    assert bool(shared.run(0.3).bound) != is_held


def sharing_one_victim(priority):
    """Both schedulers have preempted the same pod, and it has gone."""
    first, second = (theirs(name, cpu=2, on="a") for name in ("first", "second"))
    shared = SharedNodes(node("a"), first, second, URGENT).run(1)
    [victim] = removals(shared)[0].victims
    rival = rejected("rival", cpu=2, priority=priority)
    shared.put(nominated(rival, "a"))
    shared.delete(first if victim.name == "first" else second)
    return shared.run(5), rival


def test_a_nominee_leaves_it_to_kube_scheduler_to_preempt_again_for_their_common_victim():
    shared, rival = sharing_one_victim(priority=10)
    assert (len(removals(shared)), shared.bound) == (1, {})
    shared.put(nominated(rival, "elsewhere"))
    assert (list(shared.run(1).bound), len(removals(shared))) == (["p"], 1)


def test_it_preempts_again_itself_if_the_rival_outranks_its_placeholder():
    assert len(removals(sharing_one_victim(priority=11)[0])) == 2


def test_or_once_the_rival_has_been_bound():
    shared, _ = sharing_one_victim(priority=10)
    shared.put(theirs("rival", cpu=2, priority=10, on="a"))
    assert len(removals(shared.run(1))) == 2


def test_it_takes_the_room_if_kube_scheduler_has_stopped():
    shared, _ = sharing_one_victim(priority=10)
    assert (list(shared.run(60).bound), len(removals(shared))) == (["p"], 1)


def test_a_placeholder_that_came_after_the_room_was_free_protects_nothing():
    shared = SharedNodes(node("a"), VICTIM, rejected("x"), URGENT).run()
    shared.delete(VICTIM)
    assert shared.run(PATIENCE - 1).bound == {}
    assert list(shared.run(2).bound) == ["p"]


def test_room_that_only_berths_own_reservation_keeps_is_open_to_a_pod_that_was_judged_before():
    resident = theirs("resident", cpu=0, on="b", labels={"app": "resident"}, priority=1)
    picky = rejected("x", spec=apart(term({"app": "resident"})))
    shared = SharedNodes(node("a"), node("b", cpu=3), VICTIM, resident, picky, pod("first", cpu=2)).run()
    shared.put(pod("p", cpu=4, priority=1))
    shared.run().delete(VICTIM)
    assert list(shared.run(1).bound) == ["first"]


def test_room_that_is_reclaimed_is_kept_from_pods_of_any_priority():
    teams = *team("a", {GPU: 4}), *team("b")
    shared = SharedNodes(*hosts(1), *teams, *filling("b", 1), theirs("web", on="n0"), job("a")).run()
    assert [(each.requests, each.priority_class) for each in shared.asked_for()] == [({GPU: 1}, TOP_CLASS)]


@pytest.mark.parametrize(
    "cause",
    [
        [node("a", taints=["maintenance:NoSchedule"]), drain()],
        [node("a"), moving_lone_pods("Consolidate")],
    ],
    ids=["drained", "moved"],
)
def test_the_room_for_a_replacement_is_shown_from_before_the_eviction_until_its_binding(cause):
    old = running(pod("old", cpu=1, on="a"), "web")
    shared = SharedNodes(*cause, node("b"), theirs("resident", cpu=3, on="b"), old)
    [removal] = removals(shared.run(40))
    assert shared.decisions.index(shared.asked_for()[-1]) < shared.decisions.index(removal)
    assert [each.nominated_node for each in shared.standing.values()] == ["b"]
    asked = len(shared.asked_for())
    shared.put(rejected("x", cpu=1), terminating(old), owned(pod("new", cpu=1), "web"))
    assert (shared.run().bound["new"][0], len(shared.asked_for())) == ("b", asked)


def test_a_nominee_that_needs_a_victims_host_port_keeps_the_whole_node():
    spec = {"containers": [container(port={"hostPort": 80}, cpu=1)]}
    shared = SharedNodes(
        node("a"), theirs("victim", on="a", spec=spec), pod("p", priority=1, spec=spec)
    ).run()
    assert [each.requests for each in shared.asked_for()] == [{"cpu": 4000, "memory": 16 * 2**30}]


@pytest.mark.parametrize(
    ("spec", "cpu"),
    [
        ({"containers": [container(port={"hostPort": 80}, cpu=1)]}, 4000),
        (apart(term({"app": "noisy"})), 4000),
        (apart(term({"app": "own"})), 1000),
    ],
    ids=["a host port", "anti-affinity to others", "anti-affinity to its own workload"],
)
def test_the_whole_node_is_kept_if_a_pod_that_is_yet_to_come_could_keep_the_holder_out(spec, cpu):
    holder = pod("p", cpu=1, priority=1, labels={"app": "own"}, spec=spec)
    shared = SharedNodes(node("a"), VICTIM, holder).run()
    assert [each.requests["cpu"] for each in shared.asked_for()] == [cpu]


def test_no_placeholder_is_made_until_kube_scheduler_has_a_use_for_the_node():
    shared = SharedNodes(node("a"), pod("victim", cpu=4, on="a"), URGENT).run(1)
    assert (len(removals(shared)), shared.asked_for()) == (1, [])
    shared.put(theirs("x"))
    assert len(shared.run(0.2).standing) == 1


def test_a_dedicated_pool_gets_no_placeholders():
    tolerant = {"tolerations": [{"operator": "Exists"}]}
    daemon = owned(theirs("agent", cpu=0, on="a", spec=tolerant), kind="DaemonSet")
    pods = pod("victim", cpu=4, on="a"), pod("p", cpu=2, priority=1, spec=tolerant), rejected("x")
    shared = SharedNodes(node("a", taints=["pool:NoSchedule"]), daemon, *pods).run(1)
    assert (len(removals(shared)), shared.asked_for()) == (1, [])


def test_a_new_leader_keeps_the_placeholders_that_it_needs_and_deletes_the_rest():
    found = [
        placeholder(name, on, {"cpu": 2}, 10, "urgent") for name, on in (("kept", "a"), ("b", "b"), ("c", ""))
    ]
    nominee = URGENT | {"status": {"nominatedNodeName": "a"}}
    shared = SharedNodes(*found, node("a"), node("b", cpu=1), terminating(VICTIM), nominee)
    shared.clock.now = 3600
    shared.run(1)
    assert sorted(each.name for each in shared.decisions if isinstance(each, RemovePlaceholder)) == ["b", "c"]
    assert shared.asked_for() == []


def test_a_tenants_pod_with_the_label_is_left_alone():
    lookalike = theirs("x", labels={PLACEHOLDER: "true"}, spec={"schedulingGates": [{"name": PLACEHOLDER}]})
    assert SharedNodes(node("a"), lookalike).run(1).decisions == []


def test_a_placeholder_that_is_deleted_is_made_again_and_goes_with_its_holder():
    shared = SharedNodes(node("a"), VICTIM, URGENT).run(1)
    shared.api.delete(shared.standing.popitem()[1].uid)
    assert len(shared.run(2).standing) == 1
    shared.delete(URGENT)
    assert shared.run(1).standing == {}


def test_with_no_placeholder_a_nominee_takes_its_room_at_once_and_does_not_preempt_again():
    shared = SharedNodes(node("a"), VICTIM, rejected("x"), URGENT, grants=False).run(1)
    shared.delete(VICTIM)
    assert shared.run().bound == {"p": ("a", 1.0)}


def stream(shared, lag):
    """kube-scheduler gets a pod at each tick, and binds it elsewhere so many ticks later."""

    def tick(number):
        shared.put(theirs(f"x{number}"))
        if number >= lag:
            shared.put(theirs(f"x{number - lag}", on="elsewhere"))

    return tick


@pytest.mark.parametrize("waiting", [[pod("g0", cpu=2)], [pod_group("g", 2), *members("g", 1, 1)]], ids=len)
def test_beside_an_endless_stream_a_pod_claims_its_room_and_waits_for_the_pods_that_came_before(waiting):
    shared = SharedNodes(node("a"), theirs("first"), theirs("first", on="elsewhere"), *waiting)
    shared.run(12, stream(shared, lag=60))
    assert {each.priority_class for each in shared.asked_for()} == {TOP_CLASS}
    assert 8 <= shared.bound["g0"][1] <= 8.4


def test_a_refused_claim_does_not_cut_the_wait_for_older_pods_short():
    shared = SharedNodes(
        node("a"), theirs("first"), theirs("first", on="elsewhere"), theirs("x"), grants=False
    )
    shared.put(pod("p", cpu=2))
    assert shared.run(10).bound == {}
    shared.put(theirs("x", on="elsewhere"))
    assert list(shared.run(1).bound) == ["p"]


AGENT = owned(theirs("agent", cpu=1, on="elsewhere"), kind="DaemonSet")
OLD = theirs("old", cpu=2, on="a")


@pytest.mark.parametrize(
    ("before", "change"),
    [
        ([node("a"), theirs("rest", cpu=2, on="a"), owned(OLD)], lambda shared: shared.delete(OLD)),
        ([node("a"), theirs("rest", cpu=2, on="a"), OLD, rejected("x")], lambda shared: shared.delete(OLD)),
        ([AGENT], lambda shared: shared.put(node("a", cpu=2))),
    ],
    ids=["a replacement is due", "a larger pod waits", "a DaemonSet's pod is due"],
)
def test_room_that_kube_scheduler_may_want_in_a_moment_is_shown_before_it_is_taken(before, change):
    shared = SharedNodes(*before, pod("p", cpu=2)).run(1)
    change(shared)
    assert (shared.run().bound, len(shared.asked_for())) == ({}, 1)
    assert list(shared.run().bound) == ["p"]


def test_a_pod_waits_for_a_more_important_replacement_that_is_due():
    important = {"cpu": 4, "priority": 10}
    old = owned(theirs("old", on="a", **important))
    shared = SharedNodes(node("a"), old, pod("p", cpu=2)).run(1)
    shared.delete(old)
    assert shared.run(0.5).asked_for() == []
    shared.put(owned(theirs("new", **important)))
    shared.run(1).put(owned(theirs("new", on="a", **important)))
    assert (shared.run(1).bound, shared.standing) == ({}, {})


def test_a_second_pod_is_shown_too_when_only_the_first_ones_placeholder_keeps_a_larger_pod_out():
    shared = SharedNodes(node("a"), terminating(pod("old", cpu=2, on="a")), pod("small", cpu=1, on="a"))
    shared.put(rejected("x", cpu=2), pod("p", cpu=1))
    shared.run().show_what_was_asked_for()
    shared.delete(pod("small"))
    shared.put(pod("q", cpu=1, priority=1))
    assert (list(shared.run().bound), [each.pod.name for each in shared.asked_for()]) == (["p"], ["p", "q"])


def test_a_lone_pod_needs_no_placeholder_beside_a_pod_that_is_too_large():
    shared = SharedNodes(node("a"), OLD, rejected("x")).run(10)
    shared.put(pod("p", cpu=2))
    assert (shared.run().bound, shared.asked_for()) == ({"p": ("a", 10)}, [])


@pytest.mark.parametrize(("spare_cpus", "placeholders"), [(3, 1), (4, 0)])
def test_the_last_room_is_shown_first_while_kube_scheduler_is_busy_and_has_no_emptier_node(
    spare_cpus, placeholders
):
    shared = SharedNodes(node("a", labels={"pool": "a"}), node("b", cpu=spare_cpus), OLD).run(10)
    shared.put(theirs("new", cpu=2, on="elsewhere"), pod("p", cpu=2, spec={"nodeSelector": {"pool": "a"}}))
    assert (list(shared.run(0.1).bound), len(shared.asked_for())) == (["p"], placeholders)


@pytest.mark.parametrize(("priority", "gets_a_turn"), [(0, True), (1, False)])
@pytest.mark.parametrize("runtime", [2, 100])
def test_a_pod_gets_the_next_room_on_a_node_where_an_equal_took_the_last(runtime, priority, gets_a_turn):
    backlog = [f"x{index}" for index in range(9)]
    shared = SharedNodes(node("a"), theirs("running", on="a", priority=priority), pod("p", cpu=3))
    shared.put(*(rejected(name, priority=priority) for name in backlog))
    running = "running"
    for name in backlog[:-1]:
        shared.run(runtime)
        shared.delete(theirs(running))
        if shared.standing:
            break
        shared.put(theirs(running := name, on="a", priority=priority))
    assert ("p" in shared.run(0.2).bound) == gets_a_turn
