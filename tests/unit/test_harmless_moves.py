"""Under default settings, a move costs no availability and no work, and makes nothing worse."""

from collections import Counter

import pytest
import yaml

from berth.model.api.kind import CATCHING_UP, unavailable
from berth.model.nodes.load import NODE_SAMPLES, NodeSample, sample_uid
from berth.model.nodes.node import ZONE
from berth.model.workloads.successor import successor
from berth.testing import node, pod, policy
from tests.support.moves import Fleet, Measured, controller, replicas, running
from tests.support.parts import (
    PREFERRED,
    drain,
    expression,
    manifest,
    owned,
    preferring,
    rebalancing,
    resource_quota,
    spread,
    term,
    tolerating,
)
from tests.support.paths import ROOT

GIB = 2**30
WEB, DB = {"app": "web"}, {"app": "db"}
ONLY_A = {"matchLabels": {"kubernetes.io/hostname": "a"}}


def emptying(*objects, b=None, **spec):
    """Consolidate would move the pods on a to b, where a pod stays that nothing moves."""
    nodes = node("a", labels={ZONE: "x", "kind": "on-demand"}), b or node("b", cpu=8, labels={ZONE: "y"})
    return Fleet(
        *nodes, pod("anchor", on="b"), *objects, rebalancing("Consolidate", nodeSelector=ONLY_A, **spec)
    )


def moved(*objects, **spec):
    return len(emptying(*objects, **spec).run().moves)


def unready(each):
    return each | {"status": {"phase": "Running"}}


def test_the_replicas_of_a_healthy_service_are_moved():
    assert moved(*replicas("web", "a", "a"), controller("web", 2, deployment="shop")) == 2


SPARED = {
    "a StatefulSet of one": ("LastReplica", replicas("db", "a", kind="StatefulSet")),
    "the only ready pod of three": (
        "LastReplica",
        [*replicas("web", "a"), *map(unready, replicas("web", "a", "b", "b")[1:])],
    ),
    "a pod whose peer has not been made": ("LastReplica", [*replicas("web", "a", "b"), controller("web", 3)]),
    "a critical pod": ("Critical", replicas("dns", "a", "b", priority=2_000_000_000)),
    "a Job's pod": ("Jobs", replicas("train", "a", "b", kind="Job")),
    "a Job's only pod": ("Jobs", replicas("train", "a", kind="Job")),
    "a PyTorchJob's worker": ("Jobs", replicas("train", "a", "b", kind="PyTorchJob")),
    "an unknown operator's pod": ("Jobs", replicas("pg", "a", "b", kind="Cluster")),
    "an MPIJob's worker in a StatefulSet": (
        "Jobs",
        replicas("mpi", "a", "b", kind="StatefulSet", labels={"training.kubeflow.org/job-name": "mpi"}),
    ),
    "a pod of a LeaderWorkerSet": (
        "GangMembers",
        replicas("llm", "a", "b", kind="StatefulSet", labels={"leaderworkerset.sigs.k8s.io/name": "llm"}),
    ),
    **{
        f"{key}: {value}": ("DoNotDisrupt", replicas("web", "a", "b", annotations={key: value}))
        for key, value in [
            ("cluster-autoscaler.kubernetes.io/safe-to-evict", "on-completion"),
            ("descheduler.alpha.kubernetes.io/prefer-no-eviction", ""),
            ("descheduler.alpha.kubernetes.io/prefer-no-eviction", "true"),
            ("karpenter.sh/do-not-evict", "true"),
            ("autoscaling.cast.ai/removal-disabled", "true"),
        ]
    },
    **{
        f"the label {key}": ("DoNotDisrupt", replicas("web", "a", "b", labels={key: "true"}))
        for key in ("autoscaling.cast.ai/removal-disabled", "spotinst.io/restrict-scale-down")
    },
}


@pytest.mark.parametrize("case", SPARED)
def test_a_pod_is_spared_unless_also_evict_names_it(case):
    name, objects = SPARED[case]
    assert (moved(*objects), moved(*objects, alsoEvict=[name])) == (0, 1)


def test_no_pod_is_moved_while_an_exceeded_quota_would_refuse_its_replacement():
    fleet = emptying(*replicas("web", "a", "b"), resource_quota("team", {"pods": "2"}, {"pods": "3"}))
    assert not fleet.run().moves
    fleet.remove("team", "ResourceQuota")
    assert len(fleet.run().moves) == 1


def test_a_quota_is_asked_only_about_the_pod_that_is_to_move(monkeypatch):
    """That takes milliseconds for a large pod, and a node's pods are lined up with no pause."""
    asked = set()
    monkeypatch.setattr(
        "berth.model.workloads.resource_quota.successor",
        lambda pod, controller: asked.add(pod.name) or successor(pod, controller),
    )
    small = replicas("small", *"a" * 20, cpu="10m")
    quota = resource_quota("team", {"pods": "99"}, {"pods": "22"})
    fleet = Fleet(
        node("a"), node("b", cpu=3), quota, *small, *replicas("web", "a", "b"), rebalancing("MakeRoom")
    )
    fleet.put(pod("big", cpu="3500m"))
    assert (fleet.run().routes(), asked) == ([("web-0", "a", "b")], {"web-0"})


@pytest.mark.parametrize(
    ("part", "key"),
    [
        ("annotations", "cluster-autoscaler.kubernetes.io/scale-down-disabled"),
        ("annotations", "karpenter.sh/do-not-disrupt"),
        ("annotations", "autoscaling.cast.ai/removal-disabled"),
        ("labels", "autoscaling.cast.ai/removal-disabled"),
        ("labels", "spotinst.io/restrict-scale-down"),
    ],
)
@pytest.mark.parametrize(("value", "moves"), [("true", 0), ("false", 1)])
def test_a_node_that_autoscalers_keep_is_not_emptied(part, key, value, moves):
    kept = node("a")
    kept["metadata"].setdefault(part, {})[key] = value
    assert moved(*replicas("web", "a", "b"), kept) == moves


def test_a_workload_is_moved_once_it_is_whole_again():
    first, second = replicas("web", "a", "b")
    fleet = emptying(first, unready(second))
    assert not fleet.run().moves
    fleet.put(second)
    assert len(fleet.run().moves) == 1


@pytest.mark.parametrize("count", [1, 3])
def test_no_room_is_made_for_a_rollout_by_moving_the_pods_that_still_serve(count):
    old = controller("old", count, deployment="web"), *replicas("old", *"abc"[:count])
    surge = controller("new", 1, deployment="web"), owned(pod("new-0", cpu=4), "new")
    nodes = node("a"), node("b", cpu=3), node("c", cpu=3)
    fleet = Fleet(*nodes, *old, *surge, rebalancing("MakeRoom", alsoEvict=["LastReplica"]))
    assert not fleet.run().moves
    fleet.put(controller("new", 1, deployment="another"))
    assert fleet.run().where("new-0") == "a"


@pytest.mark.parametrize(("updated", "moves"), [(1, 0), (2, 1)])
def test_a_stateful_set_stays_while_it_rolls(updated, moves):
    status = {"readyReplicas": 2, "currentRevision": "1", "updateRevision": "2", "updatedReplicas": updated}
    pods = replicas("db", "a", "b", kind="StatefulSet")
    assert moved(*pods, controller("db", 2, "StatefulSet", **status)) == moves


@pytest.mark.parametrize(("labels", "moves"), [({"berth.dev/scheduler": "berth"}, 1), ({}, 0)])
@pytest.mark.parametrize("kind", ["ReplicaSet", "Job"])
def test_a_pod_whose_replacement_would_go_to_another_scheduler_stays(kind, labels, moves):
    adopted = controller("web", 2, kind, scheduler="default-scheduler")
    adopted |= {"apiVersion": "batch/v1"} if kind == "Job" else {}
    objects = manifest("Namespace", "default", labels), adopted, *replicas("web", "a", "b", kind=kind)
    assert moved(*objects, alsoEvict=["Jobs"]) == moves


@pytest.mark.parametrize(("labels", "moves"), [({"berth.dev/scheduler": "berth"}, 1), ({}, 0)])
def test_with_no_template_to_read_the_webhooks_mark_says_that_a_pod_was_adopted(labels, moves):
    pods = replicas("web", "a", "b", annotations={"berth.dev/adopted": "berth"})
    assert moved(manifest("Namespace", "default", labels), *pods) == moves


def test_no_more_pods_are_moved_in_a_namespace_where_a_replacement_cannot_be_made():
    services = [[controller(name, 2), *replicas(name, "a", "b")] for name in ("web", "api", "db")]
    fleet = emptying(*(each for service in services for each in service), maxPerMinute=1)
    fleet.mutate = lambda pod: None
    assert len(fleet.run(until=lambda: fleet.moves).moves) == 1
    [(_, name, _, _)] = fleet.moves
    refused = {"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate"}
    fleet.put(controller(name.removesuffix("-0"), 2, conditions=[refused]))
    assert len(fleet.run(100_000).moves) == 1


def test_the_shipped_example_keeps_two_services_apart():
    example = yaml.safe_load((ROOT / "manifests/examples/rebalance.yaml").read_text())
    nodes = [node(name, cpu=16, labels={ZONE: name}) for name in "abc"]
    web = replicas("web", *"abc", spec=spread(WEB, ZONE, whenUnsatisfiable="ScheduleAnyway"))
    db = replicas("db", *"abc", kind="StatefulSet", spec=preferring("podAntiAffinity", term(DB)))
    assert not Fleet(*nodes, *web, *db, example).run().moves
    assert len(Fleet(*nodes, *replicas("web", *"abc"), example).run().in_use()) == 1


ON_DEMAND = {"weight": 1, "preference": {"matchExpressions": [expression("kind", "In", "on-demand")]}}
SOFT_SPREAD = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "ScheduleAnyway"}
LISTED_DEFAULTS = {"defaultingType": "List", "defaultConstraints": [SOFT_SPREAD]}
WORSE = {
    "soft spread": replicas("web", "a", "b", spec=spread(WEB, ZONE, whenUnsatisfiable="ScheduleAnyway")),
    "another pod's soft spread": [
        *replicas("web", "a", "b"),
        pod("other", on="b", spec=spread(WEB, ZONE, whenUnsatisfiable="ScheduleAnyway")),
    ],
    "a policy's default spread": [
        *replicas("web", "a", "b"),
        controller("web", 2),
        policy("all", plugins=[{"name": "PodTopologySpread", "args": LISTED_DEFAULTS}]),
    ],
    "preferred node affinity": replicas(
        "web", "a", "b", spec={"affinity": {"nodeAffinity": {PREFERRED: [ON_DEMAND]}}}
    ),
    "preferred anti-affinity": replicas("web", "a", "b", spec=preferring("podAntiAffinity", term(WEB))),
    "another pod's anti-affinity": [
        *replicas("web", "a", "b"),
        pod("shy", on="b", spec=preferring("podAntiAffinity", term(WEB))),
    ],
    "preferred affinity": [
        *replicas("web", "a", "b", spec=preferring("podAffinity", term(DB))),
        owned(pod("db", on="a", labels=DB), "db", "DaemonSet"),
    ],
    "a policy's rule": [
        *replicas("web", "a", "b"),
        policy("all", rules=[{"score": "'kind' in node.labels ? 100 : 0"}]),
    ],
}


@pytest.mark.parametrize("case", WORSE)
def test_no_move_meets_a_preference_less_well(case):
    assert moved(*WORSE[case]) == 0


def test_no_move_goes_to_a_node_that_prefers_no_pods():
    assert moved(*replicas("web", "a", "b"), b=node("b", taints=["spot:PreferNoSchedule"])) == 0


def test_a_move_that_keeps_a_soft_spread_is_made():
    pods = replicas("web", "a", "b", spec=spread(WEB, ZONE, whenUnsatisfiable="ScheduleAnyway"))
    fleet = emptying(*pods, node("c", labels={ZONE: "x"}), pod("fixed", on="c")).run()
    assert fleet.routes() == [("web-0", "a", "c")]


@pytest.mark.parametrize("goal", ["MakeRoom", "Repair", "Relieve"])
def test_no_other_goal_trades_a_preference_away_either(goal):
    def moves(**affinity):
        required = {"nodeSelector": {ZONE: "y"}} if goal == "Repair" else {}
        pods = replicas("web", "a", "b", spec={"affinity": affinity, **required})
        nodes = node("a", labels={"kind": "on-demand"}), node("b", cpu=3, labels={ZONE: "y"})
        others = [pod("big", cpu=4)] if goal == "MakeRoom" else [pod("hog", on="a")]
        uses = {"hog": 3000, "web-0": 500} if goal == "Relieve" else {}
        return len(Measured(uses, *nodes, *pods, *others, rebalancing(goal, hotForSeconds=0)).watch(60).moves)

    assert (moves(), moves(nodeAffinity={PREFERRED: [ON_DEMAND]})) == (1, 0)


def test_consolidate_fills_no_node_beyond_its_measured_memory():
    memory = dict.fromkeys(["web-0", "web-1", "web-2"], 6 * GIB)
    fleet = Measured({}, *map(node, "abc"), *replicas("web", *"abc", memory="128Mi"), memory=memory).watch(10)
    fleet.put(rebalancing("Consolidate", maxPerMinute=600))
    fleet.watch(3600, every=60)
    assert sorted(Counter(map(fleet.where, fleet.pods)).values()) == [1, 2]


@pytest.mark.parametrize("stale", ["a", "b", "ab"])
def test_no_pod_is_moved_on_a_guess_while_a_sample_is_stale(stale):
    fleet = emptying(*replicas("web", "a", "b"))
    scheduler = fleet.scheduler

    def measure(names):
        for name in names:
            scheduler.put(NodeSample(sample_uid(name), "", name, 0, GIB, fleet.now), fleet.now)

    measure(set("ab") - set(stale))
    if stale == "ab":
        scheduler.put(unavailable(NODE_SAMPLES, "the API server answered 503"), 0)
    assert not fleet.run(600).moves
    measure(stale)
    assert fleet.run(10).moves


def test_no_pod_is_moved_while_a_taint_is_about_to_remove_another_of_its_workload():
    pods = replicas("web", "a", "c", spec={"tolerations": [tolerating("sick", 60)]})
    fleet = emptying(*pods, node("c", taints=["sick:NoExecute"])).run(50)
    assert not fleet.moves
    fleet.put(node("c"))
    assert fleet.run(50).moves


def test_nothing_moves_until_the_first_samples_have_been_read():
    fleet, notice = emptying(*replicas("web", "a", "b")), unavailable(NODE_SAMPLES, CATCHING_UP)
    fleet.scheduler.put(notice, 0)
    assert not fleet.run(30).moves
    fleet.scheduler.delete(notice.uid, fleet.now)
    assert fleet.run(30).moves


@pytest.mark.parametrize("first_is_deleted", [False, True])
@pytest.mark.parametrize(("room_elsewhere", "moves", "preempted"), [(4, 1, 0), (1, 0, 1)])
def test_pods_that_are_alike_get_room_once_the_samples_are_read(
    room_elsewhere, moves, preempted, first_is_deleted
):
    nodes = node("large", cpu=8), node("small", cpu=room_elsewhere)
    alike = [pod(f"whole-{number}", cpu=8, priority=9) for number in range(3)]
    fleet = Fleet(*nodes, *replicas("web", "large", "small"), rebalancing("MakeRoom"), *alike, poll=0.5).run(
        1
    )
    if first_is_deleted:
        fleet.remove("whole-0")
    fleet.run(30)
    assert (len(fleet.moves), len(fleet.preempted)) == (moves, preempted)
    assert fleet.where("whole-1" if first_is_deleted else "whole-0") == "large"


def test_consolidate_does_not_fill_the_node_for_which_a_pod_waits_while_samples_are_read():
    nodes, policy = (node("small"), node("large", cpu=8)), rebalancing("MakeRoom", "Consolidate")
    fleet = Fleet(*nodes, *replicas("web", "small", "large"), policy, pod("whole", cpu=8), poll=0.5)
    assert fleet.run().routes() == [("web-1", "large", "small")]


@pytest.mark.parametrize("lag", [0, 0.1])
def test_a_budget_whose_status_lags_does_not_change_which_node_is_emptied_next(lag):
    nodes = node("a", cpu=2), node("b", cpu=3), node("c", cpu=4), node("d", cpu=16)
    pods = *replicas("web", "a", "b"), *replicas("api", "c", "d")
    fleet = Fleet(*nodes, *pods, budgets={"web": 1})
    fleet.timing.watch = lag
    fleet.run(1).put(rebalancing("Consolidate", maxPerMinute=600))
    assert [source for _, source, _ in fleet.run().routes()] == ["a", "b", "c"]


@pytest.mark.parametrize(("own_use", "moves", "preempted"), [(1, 1, 0), (9, 0, 1)])
def test_make_room_goes_by_what_the_moved_pod_itself_uses(own_use, moves, preempted):
    pods = (
        *replicas("web", "a", "b"),
        pod("fixed", on="a", priority=9),
        pod("peer", cpu=1, on="b", priority=9),
    )
    memory = {"web-0": own_use * GIB, "fixed": (10 - own_use) * GIB, "peer": 10 * GIB}
    fleet = Measured({}, node("a"), node("b"), *pods, rebalancing("MakeRoom"), memory=memory).watch(
        2, every=2
    )
    fleet.put(pod("big", cpu=4, priority=5))
    fleet.watch(60, every=2)
    assert (len(fleet.moves), len(fleet.preempted), fleet.where("big")) == (moves, preempted, "a")


@pytest.mark.parametrize(("hog", "moves"), [(8, 0), (1, 1)])
def test_no_room_is_made_on_a_node_whose_measured_memory_would_not_bear_the_waiting_pod(hog, moves):
    pods = pod("hog", on="a"), *replicas("web", "a", "b", memory="2Gi")
    memory = {"hog": hog * GIB, "web-0": 2 * GIB, "web-1": 2 * GIB}
    fleet = Measured({}, node("a"), node("b", cpu=3), *pods, rebalancing("MakeRoom"), memory=memory).watch(10)
    fleet.put(pod("big", cpu=4, memory="15Gi"))
    assert len(fleet.watch(600).moves) == moves


@pytest.mark.parametrize(("hog", "moves"), [(3400, 0), (3000, 2)])
def test_relieve_starts_only_if_the_node_ends_under_the_limit(hog, moves):
    uses = {"hog": hog} | {f"web-{i}": 100 for i in range(4)}
    pods = running(pod("hog", on="a")), *replicas("web", *"aaaa", cpu="100m")
    fleet = Measured(uses, node("a"), node("b"), *pods, rebalancing("Relieve", hotForSeconds=0))
    assert len(fleet.watch(600).moves) == moves


def fresh(count, **fields):
    return [owned(pod(f"web-{i}", cpu=1, labels=WEB, **fields)) for i in range(count)]


def test_under_consolidate_new_pods_are_placed_where_they_can_stay():
    fleet = Fleet(*map(node, "abcdef"), controller("web", 6), *fresh(6), rebalancing("Consolidate")).run()
    assert (len(fleet.in_use()), fleet.moves) == (2, [])
    assert (
        len(Fleet(*map(node, "abcdef"), *fresh(6), rebalancing("Consolidate", dryRun=True)).run().in_use())
        == 6
    )


def test_new_pods_are_not_packed_against_their_preferences_or_onto_a_hot_node():
    shy = fresh(3, spec=preferring("podAntiAffinity", term(WEB)))
    assert len(Fleet(*map(node, "abc"), *shy, rebalancing("Consolidate")).run().in_use()) == 3
    objects = node("a"), node("b"), pod("hog", cpu=1, on="a"), rebalancing("Consolidate")
    fleet = Measured({}, *objects, memory={"hog": 15 * GIB}).watch(10)
    fleet.put(*fresh(1))
    assert fleet.watch(10).where("web-0") == "b"


@pytest.mark.parametrize("pause", [30, 1200])
@pytest.mark.parametrize("size", [4, 8])
def test_replacing_every_node_restarts_each_pod_once(size, pause):
    old = [f"old-{i}" for i in range(3)]
    pods = [each for name in ("web", "api", "db") for each in replicas(name, *old)]
    fleet = Fleet(*map(node, old), *pods, rebalancing("Consolidate"), drain()).run()
    fleet.put(*(node(f"new-{i}", cpu=size) for i in range(3)))
    for name in old:
        fleet.put(node(name, taints=["maintenance:NoSchedule"]))
        fleet.run(pause)
    assert all(name.startswith("new") for name in fleet.in_use())
    assert len(fleet.drained) + len(fleet.moves) == 9
