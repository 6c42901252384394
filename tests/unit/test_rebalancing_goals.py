"""What each goal of a RebalancePolicy moves, and what it leaves."""

import pytest

from berth.testing import node, pod
from tests.support.moves import Fleet, Measured, moving_lone_pods, running
from tests.support.parts import (
    apart,
    expression,
    members,
    near,
    node_affinity,
    owned,
    pod_group,
    spread,
    term,
)

WEB, DB = {"app": "web"}, {"app": "db"}
ZONE = "topology.kubernetes.io/zone"


def small(name, on, cpu=1, **fields):
    return running(pod(name, cpu=cpu, on=on, **fields))


def fragmented(*more, goal="MakeRoom", **spec):
    """Five cpus are free, and no node has four."""
    pods = small("p", "a"), small("q", "b"), small("r", "b")
    return Fleet(node("a"), node("b"), *pods, moving_lone_pods(goal, **spec), *more)


def test_make_room_takes_the_fewest_moves_and_the_waiting_pod_gets_the_node():
    fleet = fragmented(pod("big", cpu=4)).run()
    assert fleet.routes() == [("p", "a", "b")]
    assert (fleet.where("big"), fleet.where("p+")) == ("a", "b")
    assert fleet.told["big"].endswith(" Berth is moving other pods to make room for it.")
    assert fleet.news == [
        ("p", "Moved", "Moved from a to b under RebalancePolicy tidy, to make room for a waiting pod.")
    ]
    assert not list(fleet.scheduler.cluster.reservations)


def test_make_room_is_tried_before_preemption_which_follows_if_no_move_will_do():
    fleet = fragmented(pod("big", cpu=4, priority=9)).run()
    assert (fleet.preempted, fleet.where("big")) == ([], "a")
    fleet = fragmented(small("s", "b", cpu=2), pod("big", cpu=4, priority=9)).run()
    assert (fleet.moves, fleet.preempted) == ([], ["p"])


def test_make_room_moves_no_pod_that_outranks_the_waiting_one():
    assert not fragmented(pod("big", cpu=4, priority=-1)).run().moves


def test_neither_the_room_that_is_made_nor_the_targets_goes_to_other_pods():
    fleet = fragmented(pod("big", cpu=4))
    fleet.run(until=lambda: "big" in fleet.told)
    fleet.put(pod("thief", cpu=2))
    fleet.run()
    assert (fleet.pending(), fleet.astray()) == (["thief"], [])


def test_a_plan_ends_with_the_pod_that_it_was_for():
    fleet = Fleet(node("a"), node("b"), *(small(n, on) for n, on in zip("pqrs", "aabb", strict=True)))
    fleet.put(moving_lone_pods("MakeRoom"), pod("big", cpu=4))
    fleet.run(until=lambda: fleet.moves).remove("big")
    assert len(fleet.run().moves) == 1
    assert not list(fleet.scheduler.cluster.reservations)


def test_a_waiting_pod_is_tried_again_when_a_pod_comes_of_age_or_a_target_opens():
    young = small("p", "a")
    young["metadata"]["creationTimestamp"] = "1970-01-01T00:01:00Z"
    fleet = Fleet(node("a"), node("b"), young, pod("fixed", cpu=1, on="b"), pod("big", cpu=4))
    fleet.put(moving_lone_pods("MakeRoom", minAgeSeconds=100))
    assert 160 <= fleet.run().moves[0][0] < 170

    blocked = node("b", cpu=3, taints=["own:NoSchedule"])
    fleet = Fleet(node("a"), blocked, small("p", "a"), pod("big", cpu=4), moving_lone_pods("MakeRoom"))
    assert not fleet.run().moves
    fleet.put(node("b", cpu=3))
    assert fleet.run().where("big") == "a"


def test_make_room_lets_a_gang_in_whole_or_moves_nothing():
    def fleet(size):
        pods = [small(f"p{name}", name) for name in "abc"]
        gang = pod_group("g", size), *members("g", *[4] * size)
        return Fleet(*map(node, "abc"), *pods, *gang, moving_lone_pods("MakeRoom")).run()

    two = fleet(2)
    assert (len(two.moves), two.pending(), two.astray()) == (2, [], [])
    assert two.told["g0"].endswith(" Berth is moving other pods to make room for it.")
    assert two.news[0][2].endswith("to make room for a waiting gang.")
    assert not fleet(3).moves


def zones(*names):
    return [node(name, labels={ZONE: name}) for name in names]


def test_repair_evens_out_a_spread_with_no_move_to_spare():
    pods = [running(pod(f"w{i}", on="a", labels=WEB, spec=spread(WEB, ZONE)), "web") for i in range(6)]
    fleet = Fleet(*zones("a", "b", "c"), *pods, moving_lone_pods("Repair"), budgets={"web": 1}).run()
    assert sorted(map(fleet.where, fleet.pods)) == list("aabbcc")
    assert (len(fleet.moves), fleet.astray()) == (4, [])
    assert fleet.news[0][2].endswith(f"to restore its spread over {ZONE}.")


IN_B = node_affinity({"matchExpressions": [expression(ZONE, "In", "b")]})


@pytest.mark.parametrize(
    ("spec", "db_on", "rule"),
    [
        (IN_B, "a", "its node affinity"),
        (apart(term(DB)), "a", "its pod anti-affinity"),
        (near(term(DB)), "b", "its pod affinity"),
    ],
)
def test_repair_restores_an_affinity_if_some_node_has_room(spec, db_on, rule):
    objects = *zones("a", "b"), small("p", "a", spec=spec), pod("db", on=db_on, labels=DB)
    fleet = Fleet(*objects, pod("full", on="b", cpu=4), moving_lone_pods("Repair"))
    assert not fleet.run().moves
    fleet.remove("full")
    assert fleet.run().routes() == [("p", "a", "b")]
    assert fleet.news[0][2].endswith(f"to restore {rule}.")


def test_consolidate_empties_the_node_that_is_least_used_and_new_pods_keep_off_it():
    fleet = fragmented(owned(pod("agent", on="a"), "agent", "DaemonSet"), goal="Consolidate").run(60)
    assert fleet.routes() == [("p", "a", "b")]
    fleet.put(pod("new", cpu=1), pod("overflow", cpu=1))
    assert (fleet.run(60).where("new"), fleet.where("overflow")) == ("b", "a")


@pytest.mark.parametrize(
    "stayer",
    [
        pod("bare", on="a"),
        small("theirs", "a", scheduler="default-scheduler"),
        small("large", "a", cpu=2),
        small("pinned", "a", spec={"nodeSelector": {"kubernetes.io/hostname": "a"}}),
    ],
    ids=["exempt", "another scheduler's", "too large", "pinned"],
)
def test_consolidate_never_starts_on_a_node_that_it_cannot_empty(stayer):
    fleet = Fleet(node("a"), node("b"), small("p", "a"), stayer, pod("fixed", cpu=2, on="b"))
    fleet.put(moving_lone_pods("Consolidate"))
    assert not fleet.run().moves
    fleet.remove(stayer["metadata"]["name"])
    assert fleet.run().in_use() == {"b"}


def test_consolidate_moves_nothing_to_an_empty_node_and_undoes_no_repair():
    assert not Fleet(node("a"), node("b"), small("p", "a"), moving_lone_pods("Consolidate")).run().moves
    pods = [running(pod(f"w{n}", on=n, labels=WEB, spec=spread(WEB, ZONE)), "web") for n in "ab"]
    assert not Fleet(*zones("a", "b"), *pods, moving_lone_pods("Consolidate", "Repair")).run().moves
    lonely = pod("needs-db", on="a", spec=near(term(DB)))
    fleet = Fleet(node("a"), node("b"), lonely, small("db", "a", labels=DB), pod("fixed", on="b"))
    fleet.put(pod("big", cpu=4), pod("half", on="b", cpu=2), moving_lone_pods("MakeRoom"))
    assert not fleet.run().moves


def test_relieve_waits_for_lasting_heat_and_moves_the_least_that_cools_the_node():
    pods = small("hog", "a"), small("middle", "a"), small("idle", "a")
    uses = {"hog": 2500, "middle": 1000, "idle": 10}
    fleet = Measured(uses, node("a"), node("b"), *pods, moving_lone_pods("Relieve", hotForSeconds=60))
    assert not fleet.watch(50).moves
    uses["hog"] = 100
    fleet.watch(10)
    uses["hog"] = 2500
    assert not fleet.watch(50).moves
    assert fleet.watch(600).routes() == [("middle", "a", "b")]


def test_relieve_makes_no_other_node_hot():
    relieve = moving_lone_pods("Relieve", hotForSeconds=0)
    assert not Measured({"hog": 3900}, node("a"), node("b"), small("hog", "a"), relieve).watch(300).moves
    pods = [small(f"{name}{i}", name) for name in "ab" for i in (1, 2)]
    uses = dict.fromkeys(["a1", "a2", "b1", "b2"], 1900)
    assert len(Measured(uses, *map(node, "abc"), *pods, relieve).watch(600).moves) == 1


def test_consolidate_does_not_undo_a_relief_that_no_sample_shows_yet():
    fixed = pod("fixed-a", on="a"), pod("fixed-c", on="c")
    uses, policy = {"fixed-a": 2500, "fixed-c": 2500, "p": 1000}, moving_lone_pods("Relieve", "Consolidate")
    fleet = Measured(uses, *map(node, "abc"), *fixed, small("p", "a"), policy)
    assert fleet.watch(1800, every=60).routes() == [("p", "a", "b")]


def test_preemption_has_its_turn_when_a_plan_fails_or_would_take_too_long():
    fleet = fragmented(node("c"), small("s", "c"), pod("urgent", cpu=4, priority=9))
    fleet.refusal = "a webhook said no"
    assert fleet.run(400).where("urgent")

    def slow(priority):
        pods = (small(f"{on}{i}", on, cpu="250m") for on in "ab" for i in range(8))
        policy = moving_lone_pods("MakeRoom", maxPerMinute=1)
        fleet = Fleet(node("a"), node("b"), *pods, policy, pod("big", cpu=4, priority=priority)).run()
        return len(fleet.moves), len(fleet.preempted), fleet.pending()

    assert (slow(priority=9), slow(priority=0)) == ((0, 8, []), (8, 0, []))
