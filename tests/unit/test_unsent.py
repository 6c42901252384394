"""What is held back while rivals are tried, and what a long line is told meanwhile."""

from berth.engine.decisions import Bind, Preempt, Report
from berth.testing import make_cluster
from tests.support.parts import started, team
from tests.support.teams import GPU, filling, hosts, job, starving, victims


def test_bindings_go_out_before_the_victims_of_the_same_moment():
    cluster = make_cluster(*hosts(2), *team("a", {GPU: 0}), *team("b", {GPU: 8}), *team("c", {GPU: 0}))
    cluster.put(*filling("a", 1))
    cluster.run()
    cluster.put(job("b0", 4), job("b1", 1), job("c0", 8))
    kinds = [type(each) for each in cluster.run() if isinstance(each, Bind | Preempt)]
    assert kinds == [Bind, Preempt]


def test_victims_stay_if_their_taker_is_deleted_while_it_is_held():
    cluster = make_cluster(*hosts(1), *team("a", {GPU: 0}), *team("b", {GPU: 4}), *filling("a", 1))
    cluster.run()
    cluster.put(taker := job("b0", 4), job("a9", 8))
    engine = cluster.scheduler
    while not engine.core.unsent.holds_any:
        assert not victims(engine.step(cluster.now))
    cluster.delete(taker)
    assert not victims(cluster.run(after=1))
    assert not engine.cluster.leaving.by_uid


def test_a_backlog_is_not_told_again_each_time_that_room_is_kept():
    running = [job(f"r{i}", on="n0", status=started(i)) for i in range(4)]
    backlog = (job(f"a{i}") for i in range(300))
    cluster = starving(*hosts(1), *running, job("a-first", 4), *backlog)
    decisions = []
    for each in running:
        cluster.delete(each)
        decisions += cluster.run(after=70)
    assert [each.pod.name for each in decisions if isinstance(each, Bind)] == ["a-first"]
    assert len({each.pod.name for each in decisions if isinstance(each, Report)}) < 30
