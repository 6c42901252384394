"""Gangs with many members, or with costly ones. Work is counted here, and never timed."""

from collections import Counter

import pytest

from berth.engine.core.ledger import Ledger
from berth.engine.decisions import Bind, Report
from berth.engine.gangs import limits
from berth.engine.gangs.slices import FEW_MEMBERS
from berth.model.gangs.gang import GANG_LABEL
from berth.model.values.selector import PodMatcher, Selector
from berth.state import matches
from berth.state.placed import PlacedPods
from berth.state.quotas import Quotas
from berth.testing import make_cluster, node, pod
from tests.support import parts
from tests.support.effort import names, stepped, watched
from tests.support.large_pods import with_ports, without


def member(number, **fields):
    return pod(f"m{number}", labels={GANG_LABEL: "g", "index": str(number)}, **fields)


def gang_of(size, room, quorum=None):
    """Each member takes 1 cpu, and the nodes have `room` between them."""
    members = [member(number, cpu=1) for number in range(size)]
    nodes = (node(f"n{number}", cpu=10) for number in range(room // 10))
    return make_cluster(*nodes, parts.pod_group("g", quorum or size), *members), members


def reports(decisions):
    return [each for each in decisions if isinstance(each, Report)]


def many_terms(prefix, size=32):
    return parts.apart(*(without(f"{prefix}{i}", "rack") for i in range(size)))


TOO_HEAVY = "over the limit of 50,000 on a gang's weight"
OVER_A_LIMIT = {
    "plain": (5001, lambda n: {}, TOO_HEAVY),
    "ports": (51, lambda n: {"spec": with_ports(range(1, 1001))}, TOO_HEAVY),
    "volumes": (7, lambda n: {"spec": parts.mounting(*(f"c{i}" for i in range(256)))}, TOO_HEAVY),
    "sizes": (600, lambda n: {"cpu": f"{n + 1}m"}, TOO_HEAVY),
    "sizes and terms": (200, lambda n: {"cpu": f"{n + 1}m", "spec": many_terms("k")}, TOO_HEAVY),
    "terms about a label that differs": (
        200,
        lambda n: {"spec": parts.apart(*(parts.term({"index": f"x{i}"}, "rack") for i in range(32)))},
        TOO_HEAVY,
    ),
    "different terms": (9, lambda n: {"spec": many_terms(f"k{n}-")}, "limit of 256 different affinity terms"),
}


@pytest.mark.parametrize(("size", "fields", "words"), OVER_A_LIMIT.values(), ids=OVER_A_LIMIT)
def test_a_gang_over_its_total_budget_is_refused_alone(size, fields, words):
    members = [member(number, **fields(number)) for number in range(size)]
    claims = (parts.claim(f"c{i}", mode="ReadWriteMany") for i in range(256))
    cluster = make_cluster(
        node("a"), parts.storage_class(), *claims, parts.pod_group("g", size), *members, pod("p")
    )
    decisions = cluster.run()
    assert names(Bind, decisions) == ["p"]
    told = Counter((each.reason, words in each.message) for each in reports(decisions))
    assert told == {("UnsupportedConstraint", True): size}


def test_a_refused_gang_is_not_told_again_for_each_new_member_and_goes_once_it_is_within_the_budget():
    members = [member(number, spec=with_ports(range(1, 1001))) for number in range(52)]
    cluster = make_cluster(node("a"), parts.pod_group("g", 1), *members[:-1])
    assert len(reports(cluster.run())) == 51
    cluster.put(members[-1])
    assert names(Report, cluster.run()) == ["m51"]
    cluster.delete(*members[1:])
    assert cluster.binds(after=20) == {"m0": "a"}


def test_too_long_a_backlog_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "MOST_WAITING", 20)
    cluster, _ = gang_of(21, room=30, quorum=2)
    [message] = {each.message for each in reports(cluster.run())}
    assert message == "PodGroup g is over the limit of 20 members that wait for their quorum."


def test_members_beyond_those_that_are_planned_together_wait_with_the_gang_and_then_follow(monkeypatch):
    monkeypatch.setattr(limits, "_PLANNED_TOGETHER", 15)
    monkeypatch.setattr(limits, "MOST_WEIGHT", 150)
    cluster, _ = gang_of(40, room=10, quorum=12)
    told = reports(cluster.run())
    assert (len(told), {each.reason for each in told}) == (40, {"Unschedulable"})
    cluster.put(node("large", cpu=30))
    assert len(cluster.binds(after=20)) == 40


def test_a_pause_does_not_handle_alike_members_one_by_one(monkeypatch):
    members = [member(number, spec=many_terms("k", 4)) for number in range(100)]
    everyone = parts.team("default", {"cpu": "400"})
    cluster = make_cluster(node("a", cpu=400), *everyone, parts.pod_group("g", 100), *members)
    work = [watched(monkeypatch, *each) for each in ((PlacedPods, "_tally"), (Quotas, "_count"))]
    checks = watched(monkeypatch, matches.Matches, "_holds")
    decisions, amounts = stepped(cluster, checks)
    assert len(names(Bind, decisions)) == 100
    # With a pause after each member, handling them singly would take 10,000 of each.
    assert max(map(len, work)) < 1000
    assert max(amounts) < 2 * 16 * 4 + 50


@pytest.mark.parametrize(("room", "kind"), [(60, Bind), (50, Report)])
def test_the_members_hear_the_outcome_over_several_steps_and_no_other_pod_comes_between(room, kind):
    cluster, _ = gang_of(60, room)
    sizes = []
    cluster.scheduler.core.stopwatch = iter(range(10**6)).__next__
    decisions = []
    while (step := cluster.scheduler.step(0)) is not None:
        if step and not decisions:
            cluster.put(pod("urgent", cpu=0, priority=9))
        decisions += step
        sizes.append(len(step))
    assert max(sizes) <= 2 * FEW_MEMBERS + 2
    assert Counter(map(type, decisions[:60])) == {kind: 60}
    assert decisions[60].pod.name == "urgent"


def until_the_first_decision(cluster):
    cluster.scheduler.core.stopwatch = iter(range(10**6)).__next__
    while not (decisions := cluster.scheduler.step(0)):
        assert decisions is not None
    return decisions


def test_a_member_that_goes_while_the_bindings_are_sent_gets_none_and_holds_no_room():
    cluster, members = gang_of(30, room=30)
    decisions = until_the_first_decision(cluster)
    cluster.delete(*members[:1], *members[-2:])
    assert sorted(names(Bind, decisions + cluster.run())) == sorted(f"m{n}" for n in range(28))
    assert len(list(cluster.scheduler.cluster.pods)) == 27


def test_room_that_comes_while_the_members_are_told_to_wait_is_not_missed():
    cluster, _ = gang_of(50, room=40)
    until_the_first_decision(cluster)
    cluster.put(node("late", cpu=10))
    assert len(cluster.binds() | cluster.binds(after=100_000)) == 50


def test_a_gang_that_loses_a_member_before_it_is_bound_gives_its_room_back_in_slices(monkeypatch):
    cluster, members = gang_of(60, room=60)
    cluster.scheduler.core.stopwatch = iter(range(10**6)).__next__
    while len(list(cluster.scheduler.cluster.reservations)) < 55:
        assert cluster.scheduler.step(0) == []
    releases = watched(monkeypatch, Ledger, "release")
    cluster.delete(members[0])
    assert len(releases) <= FEW_MEMBERS + 3
    decisions, amounts = stepped(cluster, releases)
    assert (names(Bind, decisions), list(cluster.scheduler.cluster.pods)) == ([], [])
    assert max(amounts) <= 3 * FEW_MEMBERS + 3


def test_groups_of_labels_that_a_search_left_behind_do_not_pile_up():
    cluster = make_cluster(node("a", cpu=40))
    for turn in range(5):
        members = [member(100 * turn + number, cpu=1) for number in range(50)]
        cluster.put(parts.pod_group("g", 50), *members)
        assert cluster.binds(after=60) == {}
        cluster.delete(*members)
    pods = cluster.scheduler.cluster.pods
    assert len(pods._matches._groups) <= 50
    assert pods.matching(PodMatcher(Selector(), frozenset({"default"}))).tolist() == [0]
