"""The NoExecute contract, on a virtual clock that starts at the epoch."""

import pytest

from berth.engine.decisions import Evict, EvictionNews, KeepClock
from berth.engine.drains.clock import CONDITION, stamp
from berth.testing import make_cluster, node, pod
from tests.support.parts import tolerating

NOT_READY, UNREACHABLE = "node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"


def tainted(*keys, added=None):
    time_added = {} if added is None else {"timeAdded": stamp(added)}
    return node("a", taints=[{"key": key, "effect": "NoExecute", **time_added} for key in keys])


def resident(*tolerations, name="p", conditions=(), **fields):
    return pod(
        name,
        on="a",
        spec={"tolerations": list(tolerations)},
        status={"conditions": list(conditions)},
        **fields,
    )


def evictions(cluster, until=1000):
    """When each pod is evicted, with the clock moved only as far as the engine asks."""
    moments = {}
    while True:
        moments |= {d.pod.name: cluster.now for d in cluster.run() if isinstance(d, Evict)}
        due = cluster.scheduler.next_due()
        if due is None or due > until:
            cluster.now = until
            return moments
        cluster.now = max(due, cluster.now)


@pytest.mark.parametrize(
    ("tolerations", "expected"),
    [
        ([], {"p": 0}),
        ([tolerating("x")], {"p": 0}),
        ([tolerating("x"), tolerating("y")], {}),
        ([tolerating("x", 30), tolerating("y", 20)], {"p": 20}),
        ([tolerating("x", -5), tolerating("y")], {"p": 0}),
        ([tolerating("", 10), tolerating("")], {"p": 10}),
        ([tolerating("", effect="NoSchedule")], {"p": 0}),
        ([tolerating("x"), tolerating("y", operator="Ge", value="1")], {}),
        ([tolerating("", 2**63 - 1)], {}),
    ],
)
def test_the_earliest_deadline_applies(tolerations, expected):
    assert evictions(make_cluster(tainted("x", "y"), resident(*tolerations))) == expected


def test_another_schedulers_pod_is_not_touched():
    assert make_cluster(tainted("x"), resident(scheduler="default-scheduler")).run() == []


def test_lifting_one_taint_cancels_its_eviction_though_another_remains():
    cluster = make_cluster(
        tainted("dedicated", "flaky"), resident(tolerating("dedicated"), tolerating("flaky", 10))
    )
    assert evictions(cluster, until=3) == {}
    cluster.put(tainted("dedicated"))
    assert [d.reason for d in cluster.run() if isinstance(d, EvictionNews)] == ["EvictionCancelled"]
    assert evictions(cluster) == {}


def test_a_deadline_follows_edits_to_the_toleration():
    cluster = make_cluster(tainted("maint"), *(resident(tolerating("maint", 20), name=name) for name in "pq"))
    evictions(cluster, until=2)
    cluster.put(resident(tolerating("maint", 5), name="p"), resident(tolerating("maint", 60), name="q"))
    assert evictions(cluster) == {"p": 5, "q": 60}


def test_a_pod_bound_after_the_taint_counts_from_its_binding():
    bound = {"type": "PodScheduled", "status": "True", "lastTransitionTime": stamp(50)}
    assert evictions(
        make_cluster(tainted("x", added=0), resident(tolerating("x", 30), conditions=[bound]))
    ) == {"p": 80}


def restarted(cluster, at, on_node, tolerations):
    notes = [d.message for d in cluster.run() if isinstance(d, KeepClock)]
    fresh = make_cluster()
    fresh.now = at
    fresh.put(resident(*tolerations, conditions=[{"type": CONDITION, "message": notes[-1]}]), on_node)
    return fresh


@pytest.mark.parametrize(
    ("before", "after", "deadline"),
    [
        pytest.param(tainted("x", added=0), tainted("x", added=0), 30, id="with timeAdded"),
        pytest.param(tainted("x"), tainted("x"), 30, id="without timeAdded"),
        pytest.param(tainted("x", added=0), tainted("x", added=15), 45, id="added again meanwhile"),
        pytest.param(tainted("x"), tainted("y"), 50, id="another taint"),
        pytest.param(tainted(NOT_READY, added=0), tainted(UNREACHABLE, added=15), 30, id="swapped meanwhile"),
    ],
)
def test_a_restart_keeps_the_countdown(before, after, deadline):
    tolerations = [tolerating("", 30)]
    assert evictions(restarted(make_cluster(before, resident(*tolerations)), 20, after, tolerations)) == {
        "p": deadline
    }


def test_a_countdown_is_stored_as_json():
    cluster = make_cluster(tainted("x", added=0), resident(tolerating("x", 30)))
    [note] = (d.message for d in cluster.run() if isinstance(d, KeepClock))
    assert note == f'[{{"key":"x","effect":"NoExecute","since":"{stamp(0)}"}}]'


@pytest.mark.parametrize(
    ("note", "on_node", "deadline"),
    [
        (f"x:NoExecute since {stamp(0)}", tainted("x"), 30),
        (f"x:NoExecute since {stamp(5)}; y:NoExecute since {stamp(0)}", tainted("x", "y"), 30),
        (f"x:NoExecute since {stamp(5)} (timeAdded {stamp(0)})", tainted("x", added=0), 35),
    ],
)
def test_a_countdown_that_the_last_release_wrote_goes_on_and_is_not_rewritten(note, on_node, deadline):
    cluster = make_cluster()
    cluster.now = 20
    cluster.put(resident(tolerating("", 30), conditions=[{"type": CONDITION, "message": note}]), on_node)
    assert not [d for d in cluster.run() if isinstance(d, KeepClock)]
    assert evictions(cluster) == {"p": deadline}


@pytest.mark.parametrize("note", ["[", "[1]", '[{"key":"x","effect":"NoExecute","since":"soon"}]'])
def test_a_countdown_that_cannot_be_read_starts_afresh(note):
    cluster = make_cluster()
    cluster.now = 20
    cluster.put(resident(tolerating("", 30), conditions=[{"type": CONDITION, "message": note}]), tainted("x"))
    assert evictions(cluster) == {"p": 50}


def test_a_swap_between_not_ready_and_unreachable_keeps_the_countdown_across_a_restart_too():
    tolerations = [tolerating("", 30)]
    cluster = make_cluster(tainted(NOT_READY, added=0), resident(*tolerations))
    evictions(cluster, until=10)
    cluster.put(tainted(UNREACHABLE, added=10))
    assert evictions(restarted(cluster, 20, tainted(UNREACHABLE, added=10), tolerations)) == {"p": 30}
    assert evictions(cluster) == {"p": 30}


@pytest.mark.parametrize("added", [None, 0])
def test_a_taint_that_is_lifted_and_added_again_starts_afresh_whatever_the_pod_still_says(added):
    stale = {"type": CONDITION, "message": f"x:NoExecute since {stamp(0)}"}
    cluster = make_cluster(tainted("x", added=added), resident(tolerating("x", 30), conditions=[stale]))
    evictions(cluster, until=20)
    cluster.put(node("a"), tainted("x", added=added))
    assert evictions(cluster) == {"p": 50}


def test_the_condition_is_removed_once_the_taint_is_gone():
    stale = {"type": CONDITION, "message": f"x:NoExecute since {stamp(0)}"}
    assert [d.message for d in make_cluster(node("a"), resident(conditions=[stale])).run()] == [""]


def test_a_queued_eviction_is_withdrawn_when_the_taint_goes():
    cluster = make_cluster(tainted("x"), resident())
    [evict] = cluster.run()
    assert cluster.scheduler.evictor.is_wanted(evict, 0)
    cluster.put(node("a"))
    assert not cluster.scheduler.evictor.is_wanted(evict, 0)


def test_a_failed_deletion_is_tried_again():
    cluster = make_cluster(tainted("x"), resident())
    evict = cluster.run()[0]
    cluster.scheduler.removal_ended(evict, evict.pod.uid, "the server is away", False, 0)
    assert evictions(cluster) == {"p": 1}


def test_a_note_from_an_illness_long_past_does_not_shorten_the_next():
    tolerations = [tolerating("", 30)]
    earlier = make_cluster(tainted(NOT_READY, added=0), resident(*tolerations))
    assert evictions(restarted(earlier, 505, tainted(UNREACHABLE, added=500), tolerations)) == {"p": 530}


def test_a_busy_tainted_pool_does_not_hold_up_a_deadline():
    cluster = make_cluster(
        tainted("x"), resident(tolerating("x", 1)), node("pool", taints=["pool:NoSchedule"])
    )
    cluster.run()
    cluster.put(pod("busy", on="pool"))
    decisions = cluster.scheduler.step(1) + (cluster.scheduler.step(1) or [])
    assert any(isinstance(decision, Evict) for decision in decisions)
