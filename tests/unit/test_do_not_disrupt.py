"""`karpenter.sh/do-not-disrupt` as a duration."""

import pytest

from berth.engine.decisions import Evict, EvictionNews
from berth.testing import make_cluster, node, pod
from tests.support.parts import budget, drain, owned

WEB = {"app": "web"}
STARTED = {"startTime": "1970-01-01T00:01:40Z", "conditions": [{"type": "Ready", "status": "True"}]}
DRAINED = node("a", taints=["maintenance:NoSchedule"])


def protected(value, on="a", status=STARTED):
    annotations = {"karpenter.sh/do-not-disrupt": value}
    return owned(pod("p", on=on, labels=WEB, annotations=annotations, status=status))


def evicts(cluster, at):
    return any(isinstance(decision, Evict) for decision in cluster.run(after=at - cluster.now))


@pytest.mark.parametrize(
    ("value", "seconds"),
    [("4h", 14400), ("1h30m", 5400), ("1.5h", 5400), (".5m", 30), ("+90s", 90), ("2500ms", 2.5)],
)
def test_a_pod_is_evicted_once_the_duration_has_run_out_since_its_start(value, seconds):
    cluster = make_cluster(DRAINED, node("spare"), protected(value), drain())
    assert [evicts(cluster, at) for at in (100, 99.9 + seconds, 100 + seconds)] == [False, False, True]


def test_the_event_says_when_and_why():
    decisions = make_cluster(DRAINED, node("spare"), protected("4h"), drain()).run(after=100)
    [news] = (decision for decision in decisions if isinstance(decision, EvictionNews))
    assert (news.reason, news.message) == (
        "EvictionPlanned",
        "Will be evicted at 1970-01-01T04:01:40Z for the taint maintenance:NoSchedule on a under "
        "EvictionPolicy drain, when its karpenter.sh/do-not-disrupt has run out.",
    )


@pytest.mark.parametrize("value", ["false", "", "4", "1d", "-4h", "0s", "4h ", "٤h", "9" * 99 + "h"])
def test_a_value_that_karpenter_ignores_protects_nothing(value):
    assert evicts(make_cluster(DRAINED, node("spare"), protected(value), drain()), at=0)


def test_a_duration_that_is_too_long_to_read_lasts_for_ever():
    assert not evicts(make_cluster(DRAINED, node("spare"), protected("1s" * 120_000), drain()), at=10**9)


def test_a_pod_that_has_not_started_stays_until_it_has_run_that_long():
    cluster = make_cluster(DRAINED, node("spare"), protected("1m", status=None), drain())
    assert not evicts(cluster, at=100)
    cluster.put(protected("1m"))
    assert [evicts(cluster, at) for at in (159, 160)] == [False, True]


def test_a_longer_duration_moves_the_eviction():
    cluster = make_cluster(DRAINED, node("spare"), protected("1m"), drain())
    cluster.run(after=100)
    cluster.put(protected("2m"))
    assert [evicts(cluster, at) for at in (219, 220)] == [False, True]


def test_the_wait_for_force_begins_when_the_duration_ends():
    cluster = make_cluster(
        DRAINED, node("spare"), protected("1m"), budget("web", WEB, 0), drain(forceAfterSeconds=10)
    )
    assert [evicts(cluster, at) for at in (100, 169, 170)] == [False, False, True]


def test_also_evict_and_no_execute_override_it():
    assert evicts(
        make_cluster(DRAINED, node("spare"), protected("4h"), drain(alsoEvict=["DoNotDisrupt"])), at=100
    )
    sick = node("a", taints=["maintenance:NoExecute"])
    assert evicts(make_cluster(sick, protected("4h"), drain(effect="NoExecute")), at=100)


def test_it_is_no_reason_to_place_a_pod_on_a_node_that_is_being_drained():
    cluster = make_cluster(
        node("a", taints=["maintenance:PreferNoSchedule"]), drain(effect="PreferNoSchedule")
    )
    assert cluster.schedule(protected("4h", on=None, status=None)).node is None
