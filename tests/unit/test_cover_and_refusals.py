"""Which job goes where a Queue's cover could be counted in more than one way, and what a refusal says."""

import pytest
from msgspec.structs import replace

from berth.engine.decisions import Report
from berth.testing import make_cluster, node, pod
from berth.testing.cluster import record
from tests.support.parts import started, team
from tests.support.teams import GPU, gang, hosts, job, victims


def messages(decisions):
    return {each.pod.name: each.why.message for each in decisions if isinstance(each, Report)}


def test_a_borrower_goes_before_a_covered_gang_of_its_size_with_fewer_pods():
    old = gang("aold", 2, 8, on=["n0", "n1"], status=started(0))
    young = gang("ayoung", 4, 4, on=["n2", "n2", "n3", "n3"], status=started(9))
    cluster = make_cluster(
        *hosts(4, 8), *team("a", {GPU: 16}), *team("b", {GPU: 16}), *old, *young, job("b0")
    )
    assert victims(cluster.run()) == [f"ayoung{number}" for number in range(4)]


def test_a_covered_job_does_not_go_for_a_borrower_that_is_too_young():
    queues = *team("a", {GPU: 4}, minRuntimeSeconds=100), *team("b", {GPU: 4})
    cluster = make_cluster(*hosts(2), *queues, job("aold", 4, on="n0"))
    cluster.run()
    cluster.run(after=200)
    cluster.put(job("ayoung", 4, on="n1"), job("b0", 4))
    assert not victims(cluster.run())
    assert victims(cluster.run(after=101)) == ["ayoung"]


@pytest.mark.parametrize(("gpus", "taken"), [(4, ["a1"]), (0, [])])
def test_a_job_that_borrows_gpus_gives_way_to_a_guarantee_that_lacks_them_though_its_cpus_are_covered(
    gpus, taken
):
    running = (job(f"a{i}", 4, cpu=16, on="n", status=started(i)) for i in range(2))
    queues = *team("a", {GPU: 4, "cpu": 32}), *team("b", {GPU: 4, "cpu": 16})
    owed = pod("b0", namespace="b", cpu=8, resources={GPU: gpus} if gpus else None)
    cluster = make_cluster(node("n", cpu=32, resources={GPU: 8}), *queues, *running, owed)
    assert victims(cluster.run()) == taken


def test_a_job_is_told_that_an_invalid_queue_holds_its_room():
    namespace, queue = team("a", {GPU: 2})
    cluster = make_cluster(*hosts(1), namespace, *team("b", {GPU: 2}), job("a0", 4, on="n0"), job("b0", 2))
    cluster.scheduler.put(replace(record(queue), problem="spec.limit is too low"), cluster.now)
    assert "a Queue that holds what it lacks is not valid" in messages(cluster.run())["b0"]


def test_a_job_at_the_limit_is_told_again_when_the_amount_and_its_place_change():
    cluster = make_cluster(
        *hosts(2, 8), *team("a", limit={GPU: 8}), job("a0", 6, on="n0", priority=50), job("aw", 4)
    )
    assert "must free 2 " in messages(cluster.run())["aw"]
    cluster.put(job("a1", 2), job("a2", 8, priority=50))
    cluster.run()
    told = messages(cluster.run(after=31))["aw"]
    assert "must free 4 " in told
    assert "number 2 in the line" in told


def test_a_small_job_looks_beyond_a_large_gangs_nodes_for_a_small_victim():
    large = gang("ag", 40, on=[f"n{i}" for i in range(40)], status=started(0))
    small = (job(f"c{i}", on="n40", status=started(i)) for i in range(4))
    queues = *team("a", {GPU: 0}), *team("b", {GPU: 1}), *team("c", {GPU: 0})
    assert victims(make_cluster(*hosts(41), *queues, *large, *small, job("b0")).run()) == ["c3"]
