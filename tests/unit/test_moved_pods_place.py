"""Between an eviction and its replacement's Binding, nothing of Berth's takes that pod's place."""

import pytest

from berth.model.nodes.node import ZONE
from berth.testing import node, pod
from tests.support.moves import Fleet, moving_lone_pods, running
from tests.support.parts import apart, near, spread, term, terminating

DB = {"app": "db"}


@pytest.mark.parametrize(
    "rule", [apart(term(DB, ZONE)), spread(DB, ZONE, minDomains=2)], ids=["apart", "spread"]
)
def test_a_waiting_pod_keeps_out_of_the_zone(rule):
    nodes = node("a", labels={ZONE: "x"}), node("b", cpu=8, labels={ZONE: "x"})
    first = running(pod("db-0", cpu=1, on="a", labels=DB, spec=rule), "db", "StatefulSet")
    surplus = pod("db-1", cpu=1, labels=DB, spec=rule)
    fleet = Fleet(*nodes, pod("anchor", on="b", cpu=7), first, surplus, moving_lone_pods("Consolidate")).run()
    assert (fleet.where("db-0"), fleet.pending()) == ("b", ["db-1"])


def test_the_pod_that_room_is_made_for_waits_until_it_cannot_skew_the_replacement():
    nodes = (
        node(name, cpu=cpu, labels={ZONE: zone})
        for name, cpu, zone in zip("abc", (4, 2, 0), "xxy", strict=True)
    )
    moved = running(pod("db-0", cpu=1, on="a", labels=DB, spec=spread(DB, ZONE)), "db", "StatefulSet")
    fleet = Fleet(*nodes, moved, pod("big", cpu=4, labels=DB), moving_lone_pods("MakeRoom")).run()
    assert (fleet.where("db-0"), fleet.where("big")) == ("b", "a")


def making_room(kind, *more, **options):
    """Only b has room for the replacement, and it has none to spare."""
    moved = running(pod("p", cpu=2, on="a"), "owner", kind)
    objects = (
        node("a"),
        node("b", cpu=2),
        moved,
        pod("big", cpu=4, priority=5, spec={"preemptionPolicy": "Never"}),
    )
    return Fleet(*objects, *more, moving_lone_pods("MakeRoom", alsoEvict=["Jobs"]), **options)


def test_a_pod_of_higher_priority_waits_for_the_replacement():
    fleet = making_room("StatefulSet")
    fleet.run(1).put(pod("polite", cpu=2, priority=1, spec={"preemptionPolicy": "Never"}))
    assert fleet.run().pending() == ["polite"]


@pytest.mark.parametrize(("kind", "grace", "lag"), [("ReplicaSet", 90, 100), ("Job", 5, 600)])
def test_the_room_is_kept_for_a_controller_that_is_slow(kind, grace, lag):
    fleet = making_room(kind, stop=grace)
    fleet.timing.controller = lag
    fleet.run(1).put(pod("low", cpu=2))
    assert fleet.run().pending() == ["low"]


@pytest.mark.parametrize("restart_after", [2, 10], ids=["while the old pod terminates", "once it has gone"])
def test_the_next_leader_keeps_the_room_too(restart_after):
    fleet = making_room("Job", running(pod("sibling", on="b"), "owner", "Job"))
    fleet.timing.controller = 30
    fleet.run(1).put(pod("low", cpu=2))
    fleet.run(restart_after).restart()
    assert fleet.run().pending() == ["low"]


def test_a_pod_that_terminates_is_no_company():
    nodes = (
        node("a", labels={ZONE: "x"}),
        node("a2", cpu=0, labels={ZONE: "x"}),
        node("b", cpu=2, labels={ZONE: "y"}),
    )
    moved, company = (
        running(pod("p", cpu=1, on="a", spec=near(term(DB, ZONE)))),
        pod("db-y", on="b", labels=DB),
    )
    objects = *nodes, moved, pod("db-x", on="a2", labels=DB), pod("big", cpu=4), moving_lone_pods("MakeRoom")
    assert [len(Fleet(*objects, each).run().moves) for each in (company, terminating(company))] == [1, 0]
