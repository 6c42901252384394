"""Guarantees, limits, order and reclaim."""

from collections import Counter

import pytest

from berth.engine.decisions import Evict, Preempt, Report
from berth.model.gangs.gang import GANG_LABEL
from berth.testing import make_cluster, node, pod
from tests.support import devices
from tests.support.parts import drain, pod_group, started, team, terminating
from tests.support.teams import GPU, filling, gang, hosts, job, starving, victims

SYSTEM = 2_000_000_000


def test_a_team_borrows_all_that_is_idle():
    cluster = make_cluster(
        *hosts(2), *team("a", {GPU: 2}), *team("b", {GPU: 6}), *(job(f"a{i}") for i in range(9))
    )
    assert len(cluster.binds()) == 8
    assert cluster.scheduler.cluster.quotas.borrowed("a") == {GPU: 6}
    assert cluster.scheduler.waiting_by_queue() == {"a": 1}


def test_guarantees_are_met_first_and_the_rest_is_lent_by_weight():
    teams = *team("a", {GPU: 2}), *team("b", {GPU: 6}, weight=3), *team("c", {GPU: 4})
    waiting = (job(f"{name}{i}", priority=9 * (name == "a")) for name in "ab" for i in range(20))
    bound = make_cluster(*hosts(4), *teams, *waiting).binds()
    assert Counter(name[0] for name in bound) == {"a": 4, "b": 12}


def test_a_pod_over_the_limit_is_told_its_place_and_what_would_let_it_in():
    running = job("a-old", 3, on="n0")
    cluster = make_cluster(
        *hosts(2), *team("a", limit={GPU: 4}), running, job("a1", 2), job("a2", 2), job("a3", 5)
    )
    told = [(report.reason, report.message) for report in cluster.run()]
    over = f"It would take Queue a over its limit of 4 {GPU}."
    assert told[1:] == [
        (
            "OverQuota",
            f"{over} The Queue's pods must free 1 {GPU}, or the limit must rise by that."
            " It is number 2 in the line of Queue a.",
        ),
        ("OverQuota", f"{over} That must be at least 5 {GPU}. It is number 3 in the line of Queue a."),
    ]
    cluster.delete(running)
    assert list(cluster.binds()) == ["a1", "a2"]
    cluster.put(*team("a", limit={GPU: 9}), node("large", resources={GPU: 8}))
    assert list(cluster.binds()) == ["a3"]


def test_a_gang_is_within_the_limit_whole_or_not_at_all():
    cluster = make_cluster(*hosts(3), *team("a", limit={GPU: 8}), job("a-old", on="n0"), *gang("ag", 2))
    assert [report.reason for report in cluster.run()] == ["OverQuota"] * 2
    assert cluster.binds(after=600) == {}
    cluster.delete(job("a-old"))
    assert len(cluster.binds()) == 2


def test_a_system_priority_lifts_no_limit_and_another_schedulers_pod_is_never_reclaimed():
    others = job("a-other", 4, on="n0", scheduler="other"), job("a-system", 2, priority=SYSTEM)
    cluster = make_cluster(*hosts(1), *team("a", limit={GPU: 0}), *team("b", {GPU: 4}), *others)
    assert [report.reason for report in cluster.run()] == ["OverQuota"]
    cluster.put(job("b1"))
    assert victims(cluster.run()) == []


def test_a_team_reclaims_its_guarantee_from_the_lowest_priority_and_then_the_youngest():
    running = [job("a0", on="n0", priority=1, status=started(9)), *filling("a", 1)[1:]]
    cluster = make_cluster(*hosts(1), *team("a", {GPU: 2}), *team("b", {GPU: 2}), *running)
    cluster.put(*(job(f"b{i}", priority=-5) for i in range(3)))
    decisions = cluster.run()
    assert victims(decisions) == ["a2", "a3"]
    assert all(each.reclaims for each in decisions if isinstance(each, Preempt))
    # The victims' replacements outrank the nominees, and must not take the room back.
    cluster.delete(*running[2:])
    cluster.put(job("a-again", priority=9, spec={"preemptionPolicy": "Never"}))
    assert sorted(cluster.binds()) == ["b0", "b1"]


def test_a_high_priority_takes_no_other_teams_guarantee_but_preempts_within_its_own():
    running = job("a-low", 2, on="n0"), job("b-low", 2, on="n0", priority=-1)
    cluster = make_cluster(*hosts(1), *team("a", {GPU: 2}), *team("b", {GPU: 2}), *running)
    cluster.put(job("a-large", 4, priority=99))
    assert victims(cluster.run()) == []
    cluster.put(job("a-high", 2, priority=99))
    assert victims(cluster.run()) == ["a-low"]


def test_a_pod_that_wants_nothing_rationed_preempts_by_priority_but_takes_no_guarantee():
    running = job("b0", on="n0", cpu=32), job("b1", on="n0", cpu=32)
    cluster = make_cluster(*hosts(1), *team("a"), *team("b", {GPU: 1}), *running)
    cluster.put(pod("equal", namespace="a", cpu=1), pod("large", namespace="a", cpu=64, priority=9))
    assert victims(cluster.run()) == []
    cluster.put(pod("urgent", namespace="a", cpu=1, priority=9))
    assert len(victims(cluster.run())) == 1


def test_nobody_is_reclaimed_for_work_that_would_then_fit_on_no_node():
    running = *(job(f"a{i}", 3, on=f"n{i}") for i in range(2)), *(job(f"c{i}", on=f"n{i}") for i in range(2))
    teams = *team("a"), *team("b", {GPU: 4}), *team("c", {GPU: 2})
    assert victims(make_cluster(*hosts(2), *teams, *running, job("b1", 4)).run()) == []
    assert victims(make_cluster(*hosts(2), *teams, *running, *gang("bg", 3, 2)).run()) == []
    assert victims(make_cluster(*hosts(2), *teams, *running, *gang("bg", 2, 2)).run()) == ["a0", "a1"]


def test_a_gang_is_reclaimed_whole_and_only_if_no_smaller_victim_will_do():
    teams = *team("a"), *team("b", {GPU: 12})
    cluster = make_cluster(*hosts(3), *teams, *gang("ag", 2, on=["n0", "n1"]), job("a-lone", 4, on="n2"))
    cluster.put(job("b1", 4))
    assert victims(cluster.run()) == ["a-lone"]
    cluster.put(job("b2", 4))
    assert victims(cluster.run()) == ["ag0", "ag1"]
    cluster.put(job("b3", 4))
    assert [(type(each), bool(each.nominated_node)) for each in cluster.run() if each.pod.name == "b3"] == [
        (Report, True)
    ]


def test_a_gang_that_is_larger_than_its_guarantee_borrows_whole():
    teams = *team("a", {GPU: 4}), *team("b", {GPU: 4})
    cluster = make_cluster(*hosts(2), *teams, *gang("ag", 2, on=["n0", "n1"]), job("b1"))
    assert victims(cluster.run()) == ["ag0", "ag1"]


def test_borrowers_even_out_and_stop():
    cluster = make_cluster(
        *hosts(2),
        *team("a", limit={GPU: 99}),
        *team("b"),
        *filling("a", 2),
        *(job(f"b{i}") for i in range(8)),
    )
    assert len(victims(cluster.run())) == 3


@pytest.mark.parametrize(("own", "taken"), [(4, 2), (5, 1), (6, 0), (7, 0)])
def test_a_borrower_reclaims_only_from_one_that_still_borrows_half_as_much_again(own, taken):
    running = (job(f"{'b' if i < own else 'a'}{i}", on=f"n{i // 4}") for i in range(16))
    waiting = (job(f"b-new{i}") for i in range(4))
    cluster = make_cluster(*hosts(4), *team("a", limit={GPU: 99}), *team("b"), *running, *waiting)
    assert len(victims(cluster.run())) == taken


def test_a_young_pod_is_reclaimed_once_it_has_run_long_enough():
    running = job("a1", 4, on="n0", status={"startTime": "1970-01-01T00:00:00Z"})
    cluster = make_cluster(
        *hosts(1), *team("a", minRuntimeSeconds=600), *team("b", {GPU: 4}), running, job("b1")
    )
    assert victims(cluster.run() + cluster.run(after=599)) == []
    assert victims(cluster.run(after=1)) == ["a1"]


def test_a_pod_that_could_not_reclaim_wakes_when_its_own_team_uses_less():
    own = job("b-old", 2, on="elsewhere")
    cluster = make_cluster(
        *hosts(1), *team("a", {GPU: 2}), *team("b", {GPU: 2}), *filling("a", 1), own, job("b1", 2)
    )
    assert victims(cluster.run()) == []
    cluster.delete(own)
    assert victims(cluster.run()) == ["a2", "a3"]


def test_after_a_restart_a_reclaim_goes_on_with_no_further_victim():
    marked = {
        "conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}]
    }
    leaving, nominee = (
        terminating(job("a0", 4, on="n0", status=marked)),
        job("b1", 4, status={"nominatedNodeName": "n0"}),
    )
    objects = job("a-again", 4, priority=9), nominee, leaving, job("a1", 4, on="n1", priority=9)
    cluster = make_cluster(*objects, *hosts(2), *team("a"), *team("b", {GPU: 4}))
    assert victims(cluster.run()) == []
    cluster.delete(leaving)
    assert cluster.binds() == {"b1": "n0"}


def test_a_relabelled_namespace_takes_its_usage_to_its_new_queue():
    namespace, _ = team("a")
    cluster = make_cluster(
        *hosts(2),
        *team("a", limit={GPU: 1}),
        *team("b", limit={GPU: 2}),
        job("a0", on="n0"),
        job("a1"),
        job("a2"),
    )
    assert cluster.binds() == {}
    namespace["metadata"]["labels"] = {"team": "b"}
    cluster.put(namespace)
    assert list(cluster.binds()) == ["a1"]
    cluster.delete(team("b")[1], team("a")[1])
    assert list(cluster.binds()) == ["a2"]


def test_the_devices_of_a_class_are_rationed_and_reclaimed():
    of_class = "gpu.deviceclass.resource.k8s.io/devices"
    teams = *team("a", limit={of_class: 2}), *team("b", {of_class: 2})
    cluster = make_cluster(
        node("n"), devices.device_class(), devices.resource_slice("n", devices.gpus(3)), *teams
    )

    def submit(*names):
        for name in names:
            cluster.put(
                devices.resource_claim(name, namespace=name[0]),
                devices.claimant(name, name, namespace=name[0]),
            )
        return cluster.run()

    assert [each.reason for each in submit("a0", "a1", "a2") if isinstance(each, Report)] == ["OverQuota"]
    assert len(victims(submit("b0", "b1"))) == 1


def test_the_first_in_line_of_each_queue_keeps_room_from_all_but_a_guarantee():
    running = [job(f"c{i}", 3, on=f"n{i}") for i in range(4)]
    teams = *team("a", {GPU: 1}), *team("b", {GPU: 1}), *team("c", {GPU: 16}), *team("d")
    cluster = starving(
        *hosts(4),
        *teams,
        *running,
        job("a-old", on="elsewhere"),
        *gang("ag", 2),
        *gang("bg", 2),
        *gang("dg", 2),
    )
    assert Counter(row.pod.gang.name for row in cluster.scheduler.cluster.reservations) == {
        "ag": 2,
        "bg": 2,
        "dg": 2,
    }
    kept = set(cluster.scheduler.cluster.reservations.nodes())
    assert kept.isdisjoint(cluster.schedule(job(f"d{i}")).node for i in range(4))
    assert cluster.schedule(job("c-guaranteed")).node in kept


@pytest.mark.parametrize(
    ("blocker", "deadline", "backfills"),
    [(100, 90, True), (100, 91, False), (100, None, False), (None, 5, False)],
)
def test_a_pod_backfills_kept_room_if_its_deadline_ends_it_in_time(blocker, deadline, backfills):
    def ending(seconds):
        return {"spec": {"activeDeadlineSeconds": seconds} if seconds else {}}

    running = job("a-old", on="n0", status={"startTime": "1970-01-01T00:00:00Z"}, **ending(blocker))
    cluster = starving(*hosts(2), running, *gang("ag", 2))
    assert (cluster.schedule(job("a-short", 4, **ending(deadline))).node == "n1") == backfills


def test_a_borrower_backfills_the_room_of_a_gang_that_can_reclaim_it():
    blocker = job("c0", on="n0")
    cluster = starving(
        *hosts(2), *team("a", {GPU: 8}), *team("b"), *team("c", {GPU: 1}), blocker, *gang("ag", 2)
    )
    assert cluster.schedule(job("b1", 4)).node == "n1"
    cluster.delete(blocker)
    assert victims(cluster.run(after=1)) == ["b1"]


def test_a_pod_counts_toward_the_limit_until_it_has_gone():
    old = pod("old", cpu=2, on="a", namespace="red")
    cluster = make_cluster(
        node("a", taints=["maintenance:NoSchedule"]),
        node("b"),
        drain(alsoEvict=["Unmanaged"]),
        *team("red", limit={"cpu": 2}),
        old,
    )
    assert [each.pod.name for each in cluster.run() if isinstance(each, Evict)] == ["old"]
    assert cluster.schedule(pod("new", cpu=2, namespace="red")).node is None
    cluster.put(terminating(old))
    assert cluster.binds(after=1) == {}
    cluster.delete(old)
    assert cluster.binds(after=1) == {"new": "b"}


def test_a_borrower_does_not_preempt_another_team_by_priority():
    """Its victim could preempt a guaranteed pod, which would reclaim the borrower, and so on for ever."""
    victim = pod("a-cpu", namespace="a", cpu=64, priority=5, on="n0")
    for guaranteed, expected in (({}, []), ({GPU: 1}, ["a-cpu"])):
        teams = *team("a", {GPU: 2}), *team("b", guaranteed)
        assert (
            victims(make_cluster(*hosts(1), *teams, victim, job("b1", cpu=64, priority=9)).run()) == expected
        )


def test_priority_does_not_take_a_guaranteed_gang_by_its_launcher():
    group, labels = pod_group("ag", 2), {GANG_LABEL: "ag"}
    group["metadata"]["namespace"] = "a"
    launcher = pod("a-launcher", namespace="a", cpu=32, on="n0", labels=labels)
    members = launcher, job("a-worker", 4, cpu=16, on="n0", labels=labels)
    urgent = pod("b-high", namespace="b", cpu=40, priority=9)
    assert (
        victims(make_cluster(*hosts(1), *team("a", {GPU: 4}), *team("b"), group, *members, urgent).run())
        == []
    )


def test_borrowing_what_is_plentiful_does_not_cost_a_team_what_it_is_guaranteed():
    teams = *team("a", {GPU: 4}), *team("b", {GPU: 4, "cpu": 8})
    running = job("a0", 2, cpu=1, on="n0"), job("a-foreign", 2, on="n0", scheduler="other")
    assert victims(make_cluster(*hosts(1), *teams, *running, job("b1", 2, cpu=1)).run()) == []


def test_the_default_scores_keep_whole_nodes_free_for_a_rationed_device():
    cluster = make_cluster(
        *hosts(4, gpus=8), node("plain", cpu=8), *team("a", {GPU: 4}), *team("b", {GPU: 24})
    )
    cluster.put(*(job(f"a{i}") for i in range(4)), *(pod(f"cpu{i}", cpu=1, namespace="a") for i in range(8)))
    placed = cluster.binds()
    assert len({placed[f"a{i}"] for i in range(4)}) == 1
    assert {placed[f"cpu{i}"] for i in range(8)} == {"plain"}
    cluster.put(*(job(f"b{i}", 8, cpu=64) for i in range(3)))
    assert len(cluster.binds()) == 3
