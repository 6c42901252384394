from itertools import chain, permutations

import pytest

from berth.engine.decisions import Bind, Preempt, Report
from berth.plugins import Plugin
from berth.testing import make_cluster, node, pod
from tests.support.command import berth_command, listed
from tests.support.parts import apart, members, near, pod_group, term, terminating, workload
from tests.support.teams import starving

GATED = {"schedulingGates": [{"name": "kueue"}]}


def reports(decisions):
    return {d.pod.name: (d.reason, d.message) for d in decisions if isinstance(d, Report)}


def placed(manifests, on):
    return [
        {**each, "spec": {**each["spec"], "nodeName": name}}
        for each, name in zip(manifests, on, strict=False)
    ]


def test_a_gang_that_does_not_fit_holds_no_room_and_says_what_would_do():
    cluster = make_cluster(*(node(f"gpu-{i}") for i in range(3)), pod_group("g", 8), *members("g", *[2] * 8))
    told = set(reports(cluster.run()).values())
    assert told == {
        (
            "Unschedulable",
            "0/3 nodes are available: 3 Insufficient cpu. "
            "PodGroup g: 6 of 8 members fit; 1 more node like gpu-0 would do.",
        )
    }
    assert cluster.schedule(pod("small", cpu=4)).node is not None
    cluster.put(node("x"), node("y"))
    assert len(cluster.binds(after=1)) == 8


def test_of_two_interleaved_gangs_one_binds_whole_and_the_other_follows():
    first, second = members("a", 4, 4, 4), members("b", 4, 4, 4)
    cluster = make_cluster(*(node(f"n{i}") for i in range(4)), pod_group("a", 3), pod_group("b", 3))
    bound = {}
    for member in chain(*zip(first, second, strict=True)):
        cluster.put(member)
        bound |= cluster.binds()
    assert list(bound) == ["a0", "a1", "a2"]
    cluster.delete(*first)
    assert list(cluster.binds(after=1)) == ["b0", "b1", "b2"]


@pytest.mark.parametrize("sizes", sorted(set(permutations([5, 4, 3, 3, 3, 2])))[::17])
def test_members_of_different_sizes_fit_in_any_order(sizes):
    cluster = make_cluster(node("a", cpu=10), node("b", cpu=10), pod_group("g", 6), *members("g", *sizes))
    assert len(cluster.binds()) == 6


def test_a_member_may_need_the_company_of_a_smaller_one():
    launcher, worker = members("g", 1, 2)
    launcher["metadata"]["labels"] = launcher["metadata"]["labels"] | {"role": "launcher"}
    worker["spec"] |= near(term({"role": "launcher"}))
    assert make_cluster(node("a"), pod_group("g", 2), worker, launcher).binds() == {"g0": "a", "g1": "a"}


def test_a_gang_that_is_ungated_bit_by_bit_waits_without_asking_for_nodes():
    cluster = make_cluster(node("a"), *members("g", 1, 1, 1, spec=GATED))
    first, second, third = members("g", 1, 1, 1)
    cluster.put(first)
    assert reports(cluster.run()) == {"g0": ("WaitingForGang", "Its PodGroup g does not exist.")}
    cluster.put(pod_group("g", 3), second)
    assert {reason for reason, _ in reports(cluster.run()).values()} == {"WaitingForGang"}
    assert list(cluster.scheduler.cluster.pods) == []
    cluster.put(third)
    assert len(cluster.binds()) == 3


def test_a_recreated_gang_does_not_count_its_departing_members():
    old = [terminating(each) for each in placed(members("g", 1, 1), "aa")]
    new = [
        {**each, "metadata": {**each["metadata"], "name": f"new{i}"}}
        for i, each in enumerate(members("g", 2, 2))
    ]
    cluster = make_cluster(node("a"), pod_group("g", 2), *old, *new)
    assert cluster.binds() == {}
    cluster.delete(*old)
    assert len(cluster.binds(after=1)) == 2


def test_members_beyond_the_quorum_go_one_by_one():
    cluster = make_cluster(node("a", cpu=3), pod_group("g", 2), *members("g", 1, 1, 1, 1))
    assert len(cluster.binds()) == 3
    cluster.put(node("b"))
    assert cluster.binds() == {"g3": "b"}


def test_min_resources_hold_back_a_driver_and_are_not_promised_twice():
    groups = [pod_group(name, 1, minResources={"cpu": "6"}, scheduleTimeoutSeconds=30) for name in "ab"]
    cluster = make_cluster(node("n"), *groups, *members("a", 1), *members("b", 1))
    assert reports(cluster.run())["a0"][1].startswith(
        "PodGroup a waits for its minResources: the free room needs 2 more cpu."
    )
    cluster.put(node("m"))
    assert list(cluster.binds(after=1)) == ["a0"]
    assert list(cluster.binds(after=30)) == ["b0"]


def test_a_gang_preempts_only_if_all_of_it_then_fits():
    running = pod("low", cpu=4, on="a"), pod("high", cpu=4, on="b", priority=99)
    cluster = make_cluster(node("a"), node("b"), *running, pod_group("g", 2), *members("g", 4, 4, priority=5))
    assert not any(isinstance(decision, Preempt) for decision in cluster.run())
    cluster.put(node("c"))
    decisions = cluster.run(after=1)
    assert [victim.name for d in decisions if isinstance(d, Preempt) for victim in d.victims] == ["low"]
    assert cluster.schedule(pod("opportunist", cpu=1)).node is None
    cluster.delete(running[0])
    assert sorted(cluster.binds(after=1).values()) == ["a", "c"]


@pytest.mark.parametrize(("priority", "expected"), [(0, ["other"]), (3, ["g0", "g1"])])
def test_a_quorum_goes_whole_and_only_if_no_lone_pod_of_its_priority_will_do(priority, expected):
    gang, other = placed(members("g", 2, 4), "ab"), pod("other", cpu=4, on="c", priority=priority)
    cluster = make_cluster(*(node(n) for n in "abc"), pod_group("g", 2), *gang, other)
    cluster.put(pod("urgent", cpu=4, priority=9))
    preemptions = (each for each in cluster.run() if isinstance(each, Preempt))
    assert sorted(victim.name for each in preemptions for victim in each.victims) == expected


def test_a_gang_that_was_cut_short_is_finished_before_more_important_pods():
    gang = members("g", 4, 4)
    never = pod("urgent", cpu=4, priority=9, spec={"preemptionPolicy": "Never"})
    cluster = make_cluster(node("a"), node("b"), never, pod_group("g", 2), *placed(gang, "a"), gang[1])
    assert cluster.binds() == {"g1": "b"}


def test_a_member_whose_binding_fails_keeps_its_room():
    cluster = make_cluster(node("a"), pod_group("g", 2), *members("g", 2, 2))
    _, second = (decision for decision in cluster.run() if isinstance(decision, Bind))
    cluster.scheduler.bind_failed(second.pod.uid, "refused", 0)
    assert cluster.schedule(pod("opportunist", cpu=2)).node is None
    assert cluster.binds(after=1) == {second.pod.name: "a"}


def test_after_the_wait_only_the_oldest_gang_that_could_fit_keeps_freed_room():
    small = [pod(f"s{i}", cpu=2, on="ab"[i % 2]) for i in range(4)]
    cluster = make_cluster(node("a"), node("b"), *small, pod_group("huge", 3), *members("huge", 4, 4, 4))
    for name in ("old", "young"):
        cluster.run(after=1)
        cluster.put(pod_group(name, 2), *members(name, 4, 4))
    cluster.run()
    cluster.delete(small[0])
    early, urgent = pod("early", cpu=2), pod("urgent", cpu=2, priority=1)
    assert cluster.schedule(early).node == "a"
    assert all(report.nominated_node is None for report in cluster.run(after=400))
    cluster.delete(early)
    assert cluster.schedule(pod("late", cpu=2)).node is None
    assert cluster.schedule(urgent).node == "a"
    cluster.delete(urgent, *small[1:])
    assert list(cluster.binds(after=1)) == ["old0", "old1"]


def test_a_gang_takes_the_tightest_domain_that_holds_it_and_later_members_follow():
    racks = {"tiny": 1, "snug": 3, "vast": 6}
    nodes = [node(f"{rack}{i}", labels={"rack": rack}) for rack, size in racks.items() for i in range(size)]
    *gang, third, fourth = members("g", 4, 4, 4, 4)
    cluster = make_cluster(*nodes, node("bare", cpu=64), pod_group("g", 2, topology="rack"), *gang)
    assert {name[:4] for name in cluster.binds().values()} == {"snug"}
    assert cluster.schedule(third).node.startswith("snug")
    assert "outside the gang's rack" in cluster.schedule(fourth).message


def test_explain_and_simulate_speak_of_the_gang(tmp_path):
    gang = [pod_group("g", 3), *members("g", 4, 4, 4)]
    (tmp_path / "empty.json").write_bytes(listed(node("a")))
    (tmp_path / "full.json").write_bytes(listed(node("a"), *gang))
    explained = berth_command("explain", "g0", "--cluster", tmp_path / "full.json")
    simulated = berth_command(
        "simulate", "-f", "-", "--cluster", tmp_path / "empty.json", stdin=listed(*gang)
    )
    for result in (explained, simulated):
        assert (result.status, "1 of 3 members fit; 2 more nodes like a would do" in result.out) == (1, True)


def test_explain_counts_the_peers_that_come_in_the_same_file(tmp_path):
    job = workload("Deployment", "train", 2, members("g", 4)[0])
    job["spec"]["template"]["metadata"]["labels"] = {"app": "train", "scheduling.x-k8s.io/pod-group": "g"}
    for nodes, status, words in (("ab", 0, "2 waiting members fit together"), ("a", 1, "1 of 2 members fit")):
        (tmp_path / "cluster.json").write_bytes(listed(*map(node, nodes)))
        given = listed(pod_group("g", 2), job)
        result = berth_command("explain", "-f", "-", "--cluster", tmp_path / "cluster.json", stdin=given)
        assert (result.status, words in result.out) == (status, True)


@pytest.mark.parametrize("on", ["a", None])
def test_explain_does_not_count_a_member_twice_for_being_in_the_file_too(tmp_path, on):
    existing = members("g", 1, 1, on=on)[1 if on else 0 :]
    (tmp_path / "cluster.json").write_bytes(listed(node("a"), pod_group("g", 3), *existing))
    given = listed(*members("g", 1, 1))
    result = berth_command("explain", "-f", "-", "--cluster", tmp_path / "cluster.json", stdin=given)
    assert (result.status, "needs 1 more" in result.out) == (1, True)


def test_min_resources_do_not_stop_a_gang_from_preempting():
    running = pod("x", cpu=4, on="a"), pod("y", cpu=4, on="b")
    gang = pod_group("g", 2, minResources={"cpu": "8"}), *members("g", 4, 4, priority=5)
    assert sum(isinstance(d, Preempt) for d in make_cluster(node("a"), node("b"), *running, *gang).run()) == 2


def test_the_one_rack_with_free_gpus_is_found_among_many():
    gpu = {"a.io/gpu": 1}
    nodes = [node(f"n{i}", labels={"rack": f"r{i}"}, resources={"a.io/gpu": 2}) for i in range(41)]
    busy = [pod(f"busy{i}", on=f"n{i}", cpu=1, resources={"a.io/gpu": 2}) for i in range(40)]
    launcher, *_ = members("g", 0.1)
    workers = members("g", 0, 1, 1, resources=gpu)[1:]
    assert set(
        make_cluster(*nodes, *busy, pod_group("g", 3, "rack"), launcher, *workers).binds().values()
    ) == {"n40"}


def test_a_group_that_is_used_again_needs_its_whole_quorum():
    finished = pod_group("g", 3) | {"status": {"succeeded": 3}}
    assert make_cluster(node("a"), finished, *members("g", 4, 4, 4)).binds() == {}


def test_a_large_gang_can_reserve_many_nodes():
    busy = [each for i in range(20) for each in (node(f"n{i}", cpu=5), pod(f"old{i}", cpu=2, on=f"n{i}"))]
    cluster = make_cluster(*busy, pod_group("g", 40), *members("g", *[2] * 40))
    cluster.run()
    cluster.run(after=400)
    assert cluster.schedule(pod("small", cpu=1)).node is None


def test_a_quorum_is_found_when_the_first_arrivals_do_not_make_one():
    gang = members("g", 1, 1, 1)
    gang[0]["metadata"]["labels"] = gang[0]["metadata"]["labels"] | {"role": "noisy"}
    guard = pod("guard", on="a", spec=apart(term({"role": "noisy"})))
    assert make_cluster(node("a"), guard, pod_group("g", 2), *gang).binds() == {"g1": "a", "g2": "a"}


@pytest.mark.parametrize("pause", [0, 30])
def test_a_broken_gang_is_mended_before_a_pod_that_has_waited_longer(pause):
    first, second, third = members("g", 1, 1, 1)
    nodes = node("a", cpu=1), node("b", cpu=1)
    cluster = make_cluster(*nodes, pod_group("g", 2), *placed([first, second], "ab"), pod("lone", cpu=1))
    cluster.run()
    cluster.put(node("b", cpu=1, cordoned=True))
    cluster.delete(second)
    cluster.put(third)
    assert cluster.binds(after=30) == {}
    cluster.put(nodes[1])
    assert cluster.binds(after=pause) == {"g2": "b"}


def test_the_member_that_may_preempt_leaves_the_free_node_to_the_one_that_may_not():
    gang = members("g", 1, priority=0)[0], members("g", 1, 1, priority=1000)[1]
    other = pod("other", cpu=1, on="a", priority=10)
    cluster = make_cluster(node("a", cpu=1), node("b", cpu=1), other, pod_group("g", 2), *gang)
    assert [d.victims[0].name for d in cluster.run() if isinstance(d, Preempt)] == ["other"]
    cluster.delete(other)
    assert cluster.binds(after=1) == {"g0": "b", "g1": "a"}


class Picky(Plugin):
    """Fails for `g1` in the hook that it is made for."""

    def __init__(self, hook):
        self.hook = hook

    def _fail_in(self, hook, pod):
        if (hook, pod.name) == (self.hook, "g1"):
            raise ValueError
        return ()

    def filter(self, pod, cluster):
        return self._fail_in("filter", pod)

    def reserve(self, pod, node, cluster):
        return self._fail_in("reserve", pod)

    def pre_bind(self, pod, node, reserved, cluster):
        return self._fail_in("pre_bind", pod)

    def may_bind(self, pod, node, reserved, cluster):
        return self._fail_in("may_bind", pod) == ()


@pytest.mark.parametrize("hook", ["filter", "reserve", "pre_bind", "may_bind"])
@pytest.mark.parametrize(("quorum", "bound"), [(2, ["g0", "g2"]), (3, [])])
def test_a_plugins_error_fails_its_member_alone_and_binds_no_gang_in_part(hook, quorum, bound):
    cluster = make_cluster(node("a"), pod_group("g", quorum), *members("g", 1, 1, 1), plugins=[Picky(hook)])
    decisions = list(chain(*iter(lambda: cluster.scheduler.step(0), None)))
    assert [d.pod.name for d in decisions if isinstance(d, Bind)] == bound
    told = {name: reason for name, (reason, _) in reports(decisions).items()}
    assert told == {"g1": "SchedulerError"} | dict.fromkeys({"g0", "g2"} - {*bound}, "WaitingForGang")


def test_a_member_is_admitted_only_beside_its_peers():
    class TwoAtMost(Plugin):
        def admit(self, pod, cluster):
            return "the quota is spent" if len(list(cluster.pods)) >= 2 else None

    cluster = make_cluster(node("a"), pod_group("g", 3), *members("g", 1, 1, 1), plugins=[TwoAtMost()])
    assert [(report.reason, "quota" in report.message) for report in cluster.run()] == [
        ("NotAdmitted", True)
    ] * 3


def test_a_gang_whose_search_was_long_still_gets_room_before_a_less_important_pod():
    gang = members("g", *[1] * 200, priority=9, spec={"preemptionPolicy": "Never"})
    cluster = make_cluster(node("a", cpu=199, pods=500), pod_group("g", 200), *gang, pod("low", cpu=200))
    cluster.run()
    cluster.put(node("a", cpu=200, pods=500))
    assert sorted(cluster.binds(after=0.01)) == sorted(f"g{i}" for i in range(200))


def test_a_gang_that_first_found_a_nominee_in_its_way_keeps_room_once_that_runs():
    victim, urgent = pod("victim", cpu=4, on="a"), pod("urgent", cpu=4, priority=1)
    gang = pod_group("g", 2), *members("g", 4, 4)
    cluster = starving(node("a"), node("b"), victim, pod("other", cpu=4, on="b", priority=1), urgent, *gang)
    cluster.delete(victim)
    assert cluster.binds() == {"urgent": "a"}
    cluster.run(after=60)
    cluster.delete(urgent)
    assert cluster.schedule(pod("small", cpu=1)).node is None
