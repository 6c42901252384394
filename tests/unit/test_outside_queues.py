"""Pods that no Queue chooses. They are never reclaimed, and only priority decides about them."""

import pytest

from berth.engine.decisions import Bind, Preempt
from berth.model.gangs.gang import GANG_LABEL
from berth.testing import make_cluster
from tests.support.parts import budget, team, terminating
from tests.support.teams import GPU, gang, hosts, job, starving, victims

OUTSIDE = team("s")[0]
"""A namespace with no Queue."""


def service(priority):
    return [job(f"s{i}", 4, on=f"n{i}", priority=priority, labels={"app": "s"}) for i in range(2)]


@pytest.mark.parametrize("priority", [0, 1_000_000])
@pytest.mark.parametrize("terms", [{"guaranteed": {GPU: 8}}, {"limit": {GPU: 8}}], ids=["owed", "borrowing"])
@pytest.mark.parametrize("work", [[job("a0"), job("a1", 4)], gang("ag", 2)], ids=["pods", "gang"])
def test_a_first_queue_takes_nothing_from_a_service(priority, terms, work):
    guard = budget("s", {"app": "s"}, 0)
    guard["metadata"]["namespace"] = "s"
    cluster = make_cluster(*hosts(2), OUTSIDE, *service(priority), guard, *team("a", **terms), *work)
    assert victims(cluster.run() + cluster.run(after=3600)) == []


def test_the_borrower_goes_and_not_the_younger_pod_in_no_queue():
    running = job("b0", 4, on="n0", priority=9), job("s0", 4, on="n1")
    cluster = make_cluster(*hosts(2), OUTSIDE, *team("a", {GPU: 8}), *team("b"), *running)
    cluster.put(job("a0", 4), job("a1", 4))
    assert victims(cluster.run()) == ["b0"]
    assert cluster.scheduler.cluster.quotas.borrowed("") == {}


@pytest.mark.parametrize("launcher_gpus", [0, 1])
def test_a_gang_is_not_reclaimed_through_its_member_that_is_in_a_queue(launcher_gpus):
    group, *_ = gang("bg", 2)
    worker = job("b-worker", 3, on="n0", labels={GANG_LABEL: "bg", "role": "worker"})
    launcher = job("b-launcher", launcher_gpus, on="n0", labels={GANG_LABEL: "bg"})
    teams = *team("a", {GPU: 4}), *team("b", podSelector={"matchLabels": {"role": "worker"}})
    assert victims(make_cluster(*hosts(1), *teams, group, worker, launcher, job("a0", 3)).run()) == []


@pytest.mark.parametrize("terms", [{"guaranteed": {GPU: 8}}, {"limit": {GPU: 8}}], ids=["owed", "borrowing"])
@pytest.mark.parametrize(
    "work", [[job(f"a{i}", 4, priority=9) for i in range(2)], gang("ag", 2, priority=9)], ids=["pods", "gang"]
)
def test_a_higher_priority_preempts_it_and_that_is_no_reclaim(terms, work):
    running = job("s0", 4, on="n0"), job("s1", 4, on="n1", priority=5)
    decisions = make_cluster(*hosts(2), OUTSIDE, *running, *team("a", **terms), *work).run()
    assert victims(decisions) == ["s0", "s1"]
    assert not any(each.reclaims for each in decisions if isinstance(each, Preempt))


@pytest.mark.parametrize(("priority", "guaranteed", "taken"), [(0, 0, 0), (9, 0, 1), (9, 4, 0)])
def test_it_takes_what_a_queue_borrows_only_by_its_priority(priority, guaranteed, taken):
    running = (job(f"a{i}", on="n0") for i in range(4))
    cluster = make_cluster(*hosts(1), OUTSIDE, *team("a", {GPU: guaranteed}), *running)
    cluster.put(job("s0", priority=priority))
    assert len(victims(cluster.run())) == taken


@pytest.mark.parametrize("on", ["n0", None], ids=["runs", "waits"])
def test_a_borrower_spares_it_if_its_replacement_could_preempt_a_pod_of_a_queue(on):
    """That pod would reclaim from the borrower, which would preempt the replacement, and so on for ever."""
    lowest = job("b0", on=on, spec={"preemptionPolicy": "Never"})
    running = job("a0", 2 if on else 3, on="n0", priority=9), job("s0", on="n0", priority=5)
    teams = *team("a", limit={GPU: 9}), *team("b")
    cluster = make_cluster(*hosts(1), OUTSIDE, *teams, *running, lowest, job("a1", priority=9))
    assert victims(cluster.run()) == []


@pytest.mark.parametrize("work", [[job("a0", 4, priority=9)], gang("ag", 2, 2, priority=9)])
def test_it_is_not_bound_only_to_be_preempted_by_a_borrower_that_waited(work):
    old = job("s-old", 4, on="n0", priority=-1)
    cluster = make_cluster(*hosts(1), OUTSIDE, *team("a", limit={GPU: 9}), old, job("s0", 4))
    assert victims(cluster.run()) == ["s-old"]
    cluster.put(*work)
    cluster.run()
    cluster.delete(old)
    decisions = cluster.run(after=10) + cluster.run(after=10)
    bound = {each.pod.name for each in decisions if isinstance(each, Bind)}
    assert bound == {each["metadata"]["name"] for each in work if each["kind"] == "Pod"}
    assert victims(decisions) == []


def test_a_guarantee_waits_for_one_that_is_leaving_and_reclaims_nobody():
    running = terminating(job("s0", 4, on="n0", priority=9)), job("b0", 4, on="n1", priority=99)
    cluster = make_cluster(*hosts(2), OUTSIDE, *team("a", {GPU: 4}), *team("b"), *running, job("a0", 4))
    assert victims(cluster.run()) == []


def test_it_does_not_backfill_room_that_a_gang_could_not_take_back():
    teams = *team("a", {GPU: 8}), *team("c", {GPU: 1})
    cluster = starving(*hosts(2), OUTSIDE, *teams, job("c0", on="n0"), *gang("ag", 2))
    assert cluster.schedule(job("s0", 4)).node is None
