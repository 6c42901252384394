"""The cluster changes while a long search is paused."""

from math import inf

import pytest

from berth.engine.core import search
from berth.engine.core.removals import REFUSAL_SECONDS
from berth.engine.decisions import Bind, MoveOut, Preempt, Report
from berth.model.gangs.gang import GANG_LABEL
from berth.plugins import Plugin, Rejection
from berth.testing import make_cluster, node, pod
from tests.support import crowds, parts
from tests.support.moves import moving_lone_pods
from tests.support.parts import apart, members, pod_group, term

WEB = {"app": "web"}


@pytest.fixture(autouse=True)
def _pause_at_every_chance(monkeypatch):
    monkeypatch.setattr(search, "_SLICE_SECONDS", 0)


def of(kind, decisions):
    return [decision for decision in decisions if isinstance(decision, kind)]


def after_each_number_of_steps(make):
    """Fresh clusters, each taken one step further, for as long as nothing has been decided."""
    for count in range(1, 200):
        cluster = make()
        if any(cluster.scheduler.step(0) for _ in range(count)):
            assert count > 3
            return
        yield cluster


class NotOnBanned(Plugin):
    def filter(self, pod, cluster):
        yield Rejection(cluster.nodes.label("banned").among(["yes"]), "node(s) were banned")


@pytest.mark.parametrize(
    "spoiler",
    [
        pod("theirs", on="a", cpu=4, scheduler="other"),
        pod("theirs", on="a", labels=WEB, scheduler="other"),
        node("a", labels={"banned": "yes"}),
        node("a", cordoned=True),
    ],
    ids=["room", "anti-affinity", "a plugin", "a cordon"],
)
def test_a_gang_is_not_bound_to_a_node_that_was_spoiled_before_a_member_had_it(spoiler):
    def make():
        gang = members("g", 4, 4, 4, spec=apart(term(WEB)))
        return make_cluster(*map(node, "abc"), pod_group("g", 3), *gang, plugins=[NotOnBanned()])

    for cluster in after_each_number_of_steps(make):
        if not list(cluster.scheduler.cluster.pods.on("a")):
            cluster.put(spoiler)
            assert {**cluster.binds(), **cluster.binds(after=5)} == {}
            assert not list(cluster.scheduler.cluster.reservations)


@pytest.mark.parametrize("gone", ["g0", "g2"])
def test_a_gang_that_loses_a_member_meanwhile_is_not_bound_in_part_and_holds_nothing(gone):
    def make():
        return make_cluster(*map(node, "abc"), pod_group("g", 3), *members("g", 4, 4, 4))

    for cluster in after_each_number_of_steps(make):
        cluster.delete(pod(gone))
        decisions = cluster.run() + cluster.run(after=5)
        assert not of(Bind, decisions)
        assert [report.reason for report in of(Report, decisions)] == ["WaitingForGang"] * 2
        assert not list(cluster.scheduler.cluster.pods)


def test_two_gangs_that_are_finished_after_a_restart_keep_apart_from_each_other():
    objects = [node(name) for name in "abcdxy"]
    for name, other, first in (("g", "h", "x"), ("h", "g", "y")):
        gang = members(name, 3, 1, 1, 1, spec=apart(term({GANG_LABEL: other})))
        gang[0]["spec"]["nodeName"] = first
        objects += pod_group(name, 4), *gang
    nodes = make_cluster(*objects).binds()
    assert len(nodes) == 6
    assert not {nodes[f"g{i}"] for i in (1, 2, 3)} & {nodes[f"h{i}"] for i in (1, 2, 3)}


def test_nobody_is_preempted_for_a_pod_whose_claim_has_gone_meanwhile():
    storage = parts.claim("data", bound_to="v"), parts.volume("v")
    cluster = make_cluster(
        *crowds.full_nodes(5), *storage, pod("p", cpu=4, priority=5, spec=parts.mounting("data"))
    )
    assert cluster.scheduler.step(0) == []
    cluster.delete(storage[0])
    assert not of(Preempt, cluster.run())


def preempting_gang(size=3):
    return make_cluster(
        *crowds.full_nodes(size), pod_group("g", size), *members("g", *[4] * size, priority=5)
    )


def test_nobody_is_preempted_for_a_gang_that_has_got_room_during_its_search_for_victims():
    for cluster in after_each_number_of_steps(preempting_gang):
        cluster.put(node("large", cpu=12))
        decisions = cluster.run() + cluster.run(after=5)
        assert (len(of(Bind, decisions)), of(Preempt, decisions)) == (3, [])


def test_a_stream_of_small_pods_does_not_keep_a_gang_from_preempting():
    cluster, decisions = preempting_gang(), []
    for number in range(300):
        cluster.put(pod(f"small{number}", cpu="1m" if number % 2 else 0))
        decisions += cluster.scheduler.step(number) or []
    assert len(of(Preempt, decisions)) == 3


@pytest.mark.parametrize("others_fit", [False, True])
def test_room_that_comes_during_a_round_of_checks_goes_to_the_most_important_pod(others_fit):
    crowd = [pod(f"p{i}", cpu=4 if others_fit else 5, memory=f"{i + 1}Mi") for i in range(1000)]
    never = {"preemptionPolicy": "Never"}
    cluster = make_cluster(
        *crowds.full_nodes(1), pod("tiny", on="n0"), pod("urgent", cpu=4, priority=5, spec=never), *crowd
    )
    cluster.run()
    cluster.delete(pod("tiny"))
    assert cluster.scheduler.step(20) == []
    cluster.delete(pod("old0"))
    assert cluster.binds(after=20) == {"urgent": "n0"}


def test_a_node_may_join_while_a_pod_tries_the_plans_that_another_left_over():
    for steps in range(1, 6):
        budget = parts.budget("web", WEB, allowed=0)
        cluster = make_cluster(*crowds.full_nodes(2, labels=WEB), budget, pod("p", cpu=4, priority=5))
        [first] = of(Preempt, cluster.run())
        [other] = {"n0", "n1"} - {first.node}
        cluster.put(pod("peer", cpu=4, priority=5, on=other), pod("q", cpu=4, priority=5))
        for _ in range(steps):
            cluster.scheduler.step(0)
        cluster.put(node("new"))
        assert "new" in cluster.binds(after=5).values()


def searching_beside_a_victim(big, steps):
    """`big` needs all of the node, and the pod that the victim was preempted for has gone."""
    running = [pod("v", cpu=1, on="a"), *(pod(f"m{n}", cpu=n, on="a", priority=5) for n in (2, 3))]
    urgent = pod("urgent", cpu=1, priority=5)
    cluster = make_cluster(node("a", cpu=6), *(parts.owned(p, "web") for p in running), urgent)
    [preempt] = of(Preempt, cluster.run())
    cluster.delete(urgent)
    cluster.put(node("b", cpu=3), node("c", cpu=3), moving_lone_pods("MakeRoom", name="tidy"), big)
    for _ in range(steps):
        cluster.scheduler.step(0)
    return cluster, preempt


def seconds_until(kind, cluster):
    """The moves are recorded as they are planned."""
    for second in range(700):
        if of(kind, cluster.run(after=1)):
            return second
        under_way = cluster.scheduler.rebalancer.mover.under_way("tidy")
        cluster.scheduler.moves_recorded({"tidy": under_way}, cluster.now)
    return inf


@pytest.mark.parametrize("steps", range(8))
def test_room_is_made_beside_a_victim_that_goes_during_the_search(steps):
    cluster, _ = searching_beside_a_victim(pod("big", cpu=6, priority=5), steps)
    cluster.delete(pod("v"))
    assert seconds_until(MoveOut, cluster) < 5


@pytest.mark.parametrize("steps", range(8))
@pytest.mark.parametrize("policy", ["Never", "PreemptLowerPriority"])
def test_room_is_made_once_a_victim_that_could_not_be_deleted_is_spared_no_longer(policy, steps):
    big = pod("big", cpu=6, priority=9, spec={"preemptionPolicy": policy})
    cluster, preempt = searching_beside_a_victim(big, steps)
    cluster.scheduler.removal_ended(preempt, preempt.victims[0].uid, "forbidden", False, 0)
    assert seconds_until(MoveOut | Preempt, cluster) == pytest.approx(REFUSAL_SECONDS, abs=5)
