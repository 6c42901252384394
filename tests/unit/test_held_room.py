"""Room that is kept for someone: for how long, from whom, and who is told."""

import pytest

from berth.engine.decisions import Bind, Evict, PreBind, WriteRefused
from berth.engine.settings import Settings
from berth.model.nodes.node import ZONE
from berth.testing import make_cluster, node, pod
from tests.support import parts
from tests.support.parts import apart, drain, members, owned, pod_group, term, terminating

DRAINED = node("a", taints=["maintenance:NoSchedule"], labels={ZONE: "x"})
SAFELY = drain(requireReplacement=True)
GPU = "nvidia.com/gpu"


def replica(name, owner="web", **fields):
    return owned(pod(name, cpu=1, labels={"app": owner}, **fields), owner)


def evictions(cluster, after=0):
    return [decision for decision in cluster.run(after) if isinstance(decision, Evict)]


def test_a_replacements_room_is_released_when_the_taint_goes_during_an_eviction_that_is_in_doubt():
    cluster = make_cluster(DRAINED, node("b", cpu=1), replica("p", on="a"), SAFELY)
    [evict] = evictions(cluster)
    cluster.put(node("a", cpu=1))
    cluster.run()
    cluster.scheduler.removal_ended(evict, evict.pod.uid, "timed out", True, 0)
    assert cluster.schedule(pod("other", cpu=1)).node == "b"


def test_a_pod_that_comes_after_the_hold_has_ended_is_scored():
    cluster = make_cluster(DRAINED, node("b", cpu=1), replica("p", on="a"), SAFELY)
    [evict] = evictions(cluster)
    cluster.scheduler.removal_ended(evict, evict.pod.uid, None, False, 0)
    cluster.delete(replica("p"))
    cluster.run(after=61)
    cluster.put(node("roomy", cpu=64))
    assert cluster.schedule(replica("later")).node == "roomy"


def test_a_replacement_that_must_wait_for_its_predecessor_to_end_keeps_its_room():
    def shy(name, owner, **fields):
        return replica(name, owner, spec=apart(term({"app": owner}, ZONE)), **fields)

    first, second = shy("x", "one", on="a"), shy("y", "two", on="a")
    cluster = make_cluster(DRAINED, node("b", cpu=1, labels={ZONE: "x"}), first, second, SAFELY)
    [evict] = evictions(cluster)
    cluster.scheduler.removal_ended(evict, evict.pod.uid, None, False, 0)
    cluster.put(terminating(first), shy("x2", "one"))
    assert [*evictions(cluster), *evictions(cluster, after=5), *evictions(cluster, after=500)] == []
    cluster.delete(first)
    assert cluster.binds() == {"x2": "b"}


def test_a_gang_member_whose_volume_cannot_be_written_keeps_its_room():
    gang = *members("g", 2), members("g", 2, 2, spec=parts.mounting("data"))[1]
    cluster = make_cluster(node("a"), pod_group("g", 2), parts.storage_class(), parts.claim("data"), *gang)
    decisions = cluster.run()
    assert [d.pod.name for d in decisions if isinstance(d, Bind)] == ["g0"]
    [request] = (d for d in decisions if isinstance(d, PreBind))
    cluster.scheduler.pre_bind_ended(request, WriteRefused("conflict"), 0)
    assert cluster.schedule(pod("opportunist", cpu=2)).node is None


def for_a_gang(**fields):
    nodes = [node(name, resources={GPU: 8}) for name in "ab"]
    gang = members("g", 0, 0, resources={GPU: 8}, **fields)
    group = pod_group("g", 2)
    group["metadata"] |= fields
    busy = pod("first", resources={GPU: 8}, on="a")
    cluster = make_cluster(*nodes, busy, group, *gang, settings=Settings(seed=0, gang_wait=2))
    cluster.run()
    cluster.run(after=3)
    return cluster, pod("small", resources={GPU: 1})


def for_a_preemptor():
    running = pod("x", cpu=2, on="b"), pod("urgent", cpu=4, priority=5)
    return make_cluster(node("b"), *running), pod("small", cpu=1)


def for_another_schedulers_nominee():
    theirs = pod("theirs", cpu=4, scheduler="other", status={"nominatedNodeName": "b"})
    return make_cluster(node("b"), theirs), pod("small", cpu=1)


def for_a_replacement():
    return make_cluster(DRAINED, node("b", cpu=1), replica("p", on="a"), SAFELY), pod("small", cpu=1)


def for_a_volume():
    user = pod("db", cpu=4, spec=parts.mounting("data"))
    return make_cluster(node("b"), parts.storage_class(), parts.claim("data"), user), pod("small", cpu=1)


@pytest.mark.parametrize(
    ("situation", "holder"),
    [
        (for_a_gang, "PodGroup g"),
        (lambda: for_a_gang(namespace="secret"), "a PodGroup of another namespace"),
        (for_a_preemptor, "pod urgent, which is nominated to it"),
        (for_another_schedulers_nominee, "pod theirs, which is nominated to it"),
        (for_a_replacement, "the replacement of pod p"),
        (for_a_volume, "pod db, which is about to be bound"),
    ],
)
def test_a_pod_that_is_kept_out_is_told_whose_room_it_is(situation, holder):
    cluster, small = situation()
    cluster.run()
    assert cluster.schedule(small).message.endswith(f" Nearest: b has room, but it is kept for {holder}.")


def test_it_is_told_again_once_the_holder_has_the_room():
    cluster, small = for_a_volume()
    cluster.run()
    cluster.schedule(small)
    cluster.put(parts.volume("v", on="b"), parts.claim("data", bound_to="v"))
    assert cluster.binds() == {"db": "b"}
    [report] = cluster.run(after=1)
    assert report.message.endswith("Nearest: b needs 1 more cpu.")


@pytest.mark.parametrize("is_seen_to_go", [False, True])
@pytest.mark.parametrize(("victim", "others", "nominee"), [(2, 2, 2), (4, 0, 4), (2, 1, 3)])
def test_a_remedy_does_not_count_a_victims_room_again_for_its_preemptor(
    victim, others, nominee, is_seen_to_go
):
    leaving, staying = pod("x", cpu=victim, on="b"), pod("y", cpu=others, on="b", priority=9)
    cluster = make_cluster(node("b"), leaving, staying, pod("urgent", cpu=nominee, priority=5))
    cluster.run()
    cluster.put(terminating(leaving) if is_seen_to_go else leaving)
    assert cluster.schedule(pod("x2", cpu=2)).message.endswith("Nearest: b needs 2 more cpu.")
    cluster.delete(leaving)
    cluster.put(node("b", cpu=6))
    assert cluster.binds() == {"urgent": "b", "x2": "b"}
