"""What holds for a move, whatever its goal."""

from itertools import pairwise

import pytest

from berth.engine.decisions import MoveOut
from berth.model.errors import BerthError
from berth.model.gangs.gang import GANG_LABEL
from berth.plugins import Change, Plugin
from berth.testing import node, pod
from tests.support.moves import Fleet, controller, edited, moving_lone_pods, running
from tests.support.parts import claim, manifest, mounting, storage_class, volume

WEB = {"app": "web"}
ANCHOR = pod("anchor", on="b")


def emptying(*pods, budgets=None, **spec):
    """The pods are on a, and c is as good a home for a replacement as b, or better."""
    nodes = node("a"), node("b", cpu=8), node("c", cpu=64)
    return Fleet(*nodes, ANCHOR, *pods, moving_lone_pods("Consolidate", **spec), budgets=budgets)


def replicas(count, kind="ReplicaSet"):
    return [running(pod(f"web-{i}", cpu=1, on="a", labels=WEB), "web", kind) for i in range(count)]


def test_nothing_moves_without_a_policy_or_once_it_is_deleted():
    assert not Fleet(node("a"), node("b"), ANCHOR, *replicas(3)).run().moves
    fleet = emptying(*replicas(3))
    fleet.run(until=lambda: fleet.moves).remove("tidy", "RebalancePolicy")
    assert (len(fleet.run().moves), fleet.astray()) == (1, [])
    assert not list(fleet.scheduler.cluster.reservations)


def test_a_move_that_is_planned_again_at_once_does_not_count_on_the_record_that_it_withdrew():
    cluster = emptying(*replicas(1), maxPerMinute=600)
    scheduler, mover = cluster.scheduler, cluster.scheduler.rebalancer.mover

    def evictions(until):
        """Runs the engine while no write to the status lands."""
        made = []
        while not until():
            if (decisions := scheduler.step(cluster.now)) is None:
                cluster.clock.now += 0.05
            made += [each for each in decisions or () if isinstance(each, MoveOut)]
        return made

    assert not evictions(until=lambda: mover.under_way("tidy"))
    withdrawn = mover.under_way("tidy")
    cluster.put(moving_lone_pods("Consolidate", maxPerMinute=601))
    assert not evictions(until=lambda: not mover.under_way("tidy"))

    # The watch shows the first write only now, while the one that empties the status is on its way.
    scheduler.moves_recorded({"tidy": withdrawn}, cluster.now)
    assert not evictions(until=lambda: cluster.now > withdrawn[0].since + 3)
    scheduler.moves_recorded({"tidy": mover.under_way("tidy")}, cluster.now)
    assert len(evictions(until=lambda: cluster.now > withdrawn[0].since + 4)) == 1


def first_eviction(cluster):
    """Runs the engine until it asks for an eviction, which gets no answer."""
    scheduler, mover = cluster.scheduler, cluster.scheduler.rebalancer.mover
    while True:
        scheduler.moves_recorded({"tidy": mover.under_way("tidy")}, cluster.now)
        cluster.clock.now += 0.05
        for decision in scheduler.step(cluster.now) or ():
            if isinstance(decision, MoveOut):
                return decision


@pytest.mark.parametrize("refusal", [None, "a budget forbids it"])
def test_a_move_stays_in_the_status_until_its_eviction_is_answered(refusal):
    fleet = emptying(*replicas(2), controller("web", 2))
    scheduler, mover = fleet.scheduler, fleet.scheduler.rebalancer.mover
    eviction = first_eviction(fleet)

    # No replacement is due any more, but the request may be on its way.
    fleet.put(controller("web", 1))
    assert not mover.is_wanted(eviction)
    assert [each.uid for each in mover.under_way("tidy")] == [eviction.pod.uid]

    scheduler.removal_ended(eviction, eviction.pod.uid, refusal, False, fleet.now)
    assert not mover.under_way("tidy")


def test_an_eviction_that_is_still_queued_is_withdrawn_when_a_rollout_begins():
    fleet = emptying(*replicas(2), controller("web", 2, deployment="shop"))
    eviction, mover = first_eviction(fleet), fleet.scheduler.rebalancer.mover
    assert mover.is_wanted(eviction)
    fleet.put(controller("web-next", 1, deployment="shop"))
    assert not mover.is_wanted(eviction)


@pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet"])
def test_replacements_land_on_the_planned_node_at_the_policys_rate(kind):
    fleet = emptying(*replicas(4, kind), maxPerMinute=3).run()
    assert (fleet.in_use(), len(fleet.moves)) == ({"b"}, 4)
    assert all(20 <= later[0] - earlier[0] < 22 for earlier, later in pairwise(fleet.moves))


def test_a_budget_paces_the_moves_and_one_that_allows_none_stops_the_plan_from_starting():
    fleet = emptying(*replicas(3), budgets={"web": 1}, maxPerMinute=600)
    fleet.timing.start = 30
    assert fleet.run().in_use() == {"b"}
    assert all(later[0] - earlier[0] >= 30 for earlier, later in pairwise(fleet.moves))
    assert not emptying(*replicas(1), running(pod("free", on="a")), budgets={"web": 0}).run().moves


EXEMPT = {
    "Unmanaged": pod("p", on="a"),
    "LocalStorage": running(pod("p", on="a", spec={"volumes": [{"name": "tmp", "emptyDir": {}}]})),
    "GangMembers": running(pod("p", on="a", labels={GANG_LABEL: "g"})),
    "DoNotDisrupt": running(pod("p", on="a", annotations={"karpenter.sh/do-not-disrupt": "true"})),
}


@pytest.mark.parametrize("name", EXEMPT)
def test_an_exempt_pod_moves_only_when_the_policy_names_it(name):
    assert not emptying(EXEMPT[name], nodeSelector=ONLY_A).run().moves
    assert emptying(EXEMPT[name], nodeSelector=ONLY_A, alsoEvict=[name]).run().routes() == [("p", "a", "b")]


ONLY_A = {"matchLabels": {"kubernetes.io/hostname": "a"}}


def test_only_the_winning_policy_governs_a_pod_and_a_broken_one_moves_nothing():
    def moves(*policies):
        fleet = emptying(*replicas(1))
        fleet.put(*policies)
        return len(fleet.run().moves)

    assert moves(moving_lone_pods("Repair", name="winner", priority=1)) == 0
    assert (
        moves(moving_lone_pods("Repair", name="other", priority=1, podSelector={"matchLabels": {"a": "b"}}))
        == 1
    )
    assert moves(moving_lone_pods("Repair", name="trial", priority=1, dryRun=True)) == 1
    assert moves(moving_lone_pods("Consolidate", name="broken", priority=1, maxPerMinute=0)) == 0
    assert moves(moving_lone_pods("Consolidate", nodeSelector={"matchLabels": {"pool": "x"}})) == 0
    team = {"matchLabels": {"team": "x"}}
    assert (
        moves(
            manifest("Namespace", "default", {"team": "y"}),
            moving_lone_pods("Consolidate", namespaceSelector=team),
        )
        == 0
    )


def test_a_dry_run_tells_each_pod_once_and_holds_nothing():
    fleet = emptying(*replicas(2), dryRun=True).run(30)
    fleet.put(pod("later", on="b"))
    assert not fleet.run().moves
    text = "Dry run: Would be moved from a to b under RebalancePolicy tidy, to empty that node."
    assert sorted(fleet.news) == [("web-0", "MoveDryRun", text), ("web-1", "MoveDryRun", text)]
    assert not list(fleet.scheduler.cluster.reservations)


def test_a_refused_eviction_is_reported_tried_less_and_less_and_then_given_up():
    fleet = emptying(*replicas(1))
    fleet.refusal = "a webhook said no"
    fleet.run(400)
    assert {news[1:] for news in fleet.news} == {
        (
            "EvictionBlocked",
            "Not yet moved from a to b under RebalancePolicy tidy, to empty that node: a webhook said no.",
        )
    }
    assert 3 < len(fleet.news) < 15
    assert not list(fleet.scheduler.cluster.reservations)
    fleet.refusal = None
    assert fleet.run().in_use() == {"b"}


def test_a_controller_whose_replacement_comes_back_is_left_alone():
    fleet = emptying(*replicas(3))
    fleet.mutate = edited(node_selector=ONLY_A["matchLabels"])
    assert (len(fleet.run(80_000).moves), fleet.pending()) == (1, [])


@pytest.mark.parametrize(
    "spoiler",
    [node("b", cpu=8, cordoned=True), pod("theirs", on="b", cpu=7, scheduler="other"), pod("bare", on="a")],
    ids=["a cordon", "another scheduler's pod", "a newcomer on the source"],
)
def test_each_move_is_proven_again_before_its_eviction(spoiler):
    fleet = emptying(*replicas(3))
    fleet.run(until=lambda: "web-0+" in fleet.pods and fleet.where("web-0+")).put(spoiler)
    assert (len(fleet.run().moves), fleet.pending()) == (1, [])
    assert not list(fleet.scheduler.cluster.reservations)


@pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet"])
def test_a_restart_at_any_step_loses_no_replacement(kind):
    for steps in range(1, 80):
        fleet, taken = emptying(*replicas(2, kind), budgets={"web": 1}), iter(range(steps))
        fleet.run(until=lambda: next(taken, None) is None).restart()  # noqa: B023
        assert (fleet.run(600).in_use(), len(fleet.moves), fleet.astray()) == ({"b"}, 2, []), steps
        assert fleet.writes.recorded_moves.get("tidy") == [], steps


@pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet"])
def test_with_no_budget_a_workload_still_loses_one_pod_at_a_time(kind):
    fleet = emptying(*replicas(3, kind), maxPerMinute=600)
    fleet.timing.start = 40
    assert all(later[0] - earlier[0] >= 40 for earlier, later in pairwise(fleet.run().moves))
    assert len(fleet.moves) == 3
    fleet = emptying(*replicas(3, kind))
    fleet.timing.start = 10**6
    assert len(fleet.run(80_000).moves) == 1


def test_a_stateful_set_that_is_not_whole_is_left_until_it_is():
    def stateful_set(ready):
        made = manifest("StatefulSet", "web", spec={"replicas": 2}, status={"readyReplicas": ready})
        return made | {"metadata": {"name": "web", "uid": "web"}}

    fleet = emptying(*replicas(2, "StatefulSet"), stateful_set(ready=1))
    assert not fleet.run().moves
    fleet.put(stateful_set(ready=2))
    assert len(fleet.run().moves) == 2


@pytest.mark.parametrize(("mode", "moves"), [("ReadWriteOnce", 0), ("ReadWriteMany", 2)])
def test_pods_that_share_a_disk_of_one_node_stay(mode, moves):
    storage = storage_class(), volume("disk"), claim("data", bound_to="disk", mode=mode)
    pods = (running(pod(name, on="a", spec=mounting("data"))) for name in "pq")
    assert len(emptying(*storage, *pods).run().moves) == moves


def test_a_plugin_that_fails_in_the_middle_of_a_plan_ends_only_the_plan():
    class Flaky(Plugin):
        fails, wakes_on = False, Change.NODE_LABELS

        def filter(self, pod, cluster):
            if self.fails and pod.name == "big":
                raise BerthError("no")
            return iter(())

    pods = (running(pod(name, cpu=1, on=on)) for name, on in zip("pqrs", "aabb", strict=True))
    fleet = Fleet(
        node("a"),
        node("b"),
        *pods,
        pod("big", cpu=4),
        moving_lone_pods("MakeRoom"),
        plugins=[flaky := Flaky()],
    )
    fleet.run(until=lambda: fleet.moves).run(5.5)
    flaky.fails = True
    # The fleet raises the error of each Fault, so the engine has survived this one.
    with pytest.raises(BerthError, match="Flaky") as raised:
        fleet.run()
    assert any(frame.name == "step" for frame in raised.traceback)
    assert (len(fleet.moves), fleet.scheduler.rebalancer.mover.plans) == (1, {})
