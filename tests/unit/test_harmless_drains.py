"""Under default settings, a drain causes no outage that waiting would avoid."""

import cProfile
import pstats
from itertools import pairwise

import pytest

from berth.engine.drains.cases import State
from berth.model.nodes.node import ZONE
from berth.model.policies.eviction import DrainRule
from berth.testing import node, pod
from tests.support.moves import Fleet, controller, edited, replicas
from tests.support.parts import (
    apart,
    container,
    drain,
    manifest,
    near,
    owned,
    resource_quota,
    spread,
    term,
    tolerating,
)

TAINTS = ["maintenance:NoSchedule"]
DRAINED = node("a", cpu=64, taints=TAINTS)
ROOMY = node("b", cpu=64)
REFUSED = {"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate", "message": "it is forbidden"}


def fewest_ready(fleet, owner, seconds=3600):
    seen = []
    fleet.run(seconds, until=lambda: seen.append(fleet.ready(owner)))
    return min(seen)


def states(fleet):
    return +fleet.scheduler.evictor.cases.counts("drain")


def told(fleet):
    return [message for _, reason, message in fleet.news if reason == "EvictionBlocked"][-1]


def test_by_default_no_pod_leaves_until_there_is_room_for_it():
    fleet = Fleet(DRAINED, *replicas("web", *"aaaa"), drain())
    assert (fewest_ready(fleet, "web"), states(fleet)) == (4, {State.NO_ROOM: 4})
    fleet.put(ROOMY)
    assert (fewest_ready(fleet, "web"), fleet.in_use()) == (3, {"b"})


@pytest.mark.parametrize("is_read", [True, False], ids=["a controller that Berth reads", "another"])
@pytest.mark.parametrize(("count", "down"), [(1, 1), (3, 1), (7, 1), (8, 2), (20, 5)])
def test_with_no_budget_a_quarter_of_a_workload_is_down_at_most_or_one(count, down, is_read):
    known = [controller("web", count)] if is_read else []
    fleet = Fleet(DRAINED, ROOMY, *known, *replicas("web", *"a" * count), drain(maxPerMinute=6000), start=40)
    assert (count - fewest_ready(fleet, "web"), fleet.in_use()) == (down, {"b"})


def test_a_stateful_set_loses_one_pod_at_a_time():
    fleet = Fleet(DRAINED, ROOMY, *replicas("db", *"a" * 8, kind="StatefulSet"), drain(maxPerMinute=6000))
    assert (fewest_ready(fleet, "db"), fleet.in_use()) == (7, {"b"})


def test_the_revisions_of_a_deployment_are_one_workload():
    revisions = [controller(name, 2, deployment="web") for name in ("old", "new")]
    pods = *replicas("old", "a", "a"), *replicas("new", "a", "a")
    fleet = Fleet(DRAINED, ROOMY, *revisions, *pods, drain(maxPerMinute=6000), start=40).run()
    assert len(fleet.drained) == 4
    assert all(later[0] - earlier[0] >= 40 for earlier, later in pairwise(fleet.drained))


def test_a_budget_takes_the_place_of_the_quarter():
    fleet = Fleet(DRAINED, ROOMY, *replicas("web", *"aaaa"), drain(maxPerMinute=6000), budgets={"web": 3})
    assert (fewest_ready(fleet, "web"), fleet.in_use()) == (1, {"b"})


@pytest.mark.parametrize("spec", [{"requireReplacement": False}, {"replacementWaitSeconds": 10}])
def test_a_drain_that_does_not_wait_for_room_still_takes_only_a_quarter(spec):
    fleet = Fleet(DRAINED, *replicas("web", *"aaaa"), drain(**spec))
    assert (fewest_ready(fleet, "web"), states(fleet)) == (3, {State.STALLED: 3})
    assert told(fleet).endswith("the replacement of pod web-0 has no node.")
    fleet.put(ROOMY)
    assert (fewest_ready(fleet, "web"), fleet.in_use()) == (3, {"b"})


def test_force_and_no_execute_wait_for_nothing():
    fleet = Fleet(DRAINED, *replicas("web", *"aaaa"), drain(forceAfterSeconds=100)).run(200)
    assert [when for when, _ in fleet.drained] == [100, 101, 102, 103]
    sick = node("a", taints=["maintenance:NoExecute"])
    assert len(Fleet(sick, *replicas("web", *"aaaa"), drain(effect="NoExecute")).run(5).drained) == 4


@pytest.mark.parametrize("budgets", [None, {"web": 4}], ids=["no budget", "a budget that allows all"])
def test_a_drain_stops_and_says_why_when_a_replacement_is_refused(budgets):
    lone = controller("lone", 1), *replicas("lone", "a")
    fleet = Fleet(
        DRAINED, ROOMY, controller("web", 4), *replicas("web", *"aaaa"), *lone, drain(), budgets=budgets
    )
    fleet.mutate = lambda pod: None
    fleet.run(until=lambda: fleet.drained).put(controller("web", 4, conditions=[REFUSED]))
    assert (len(fleet.run(100_000).drained), states(fleet)) == (1, {State.STALLED: 4})
    assert told(fleet).endswith("the replacement of pod web-0 cannot be created: it is forbidden.")
    fleet.mutate = lambda pod: pod
    fleet.put(controller("web", 4), owned(pod("web-4", cpu=1, labels={"app": "web"})))
    assert (fleet.run().in_use(), fleet.ready("web"), fleet.ready("lone")) == ({"b"}, 4, 1)


@pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet", "Job", "RayCluster"])
def test_a_replacement_that_never_comes_holds_its_workload_up_for_good(kind):
    fleet = Fleet(DRAINED, ROOMY, *replicas("web", *"aaaa", kind=kind), drain())
    fleet.mutate = lambda pod: None
    assert states(fleet.run(30)) == {State.PACED: 3}
    assert (len(fleet.run(100_000).drained), states(fleet)) == (1, {State.STALLED: 3})
    fleet.restart()
    assert (len(fleet.run(5).drained), states(fleet)) == (1, {State.STALLED: 3})
    assert told(fleet).endswith("no replacement has been created for pod web-0.")


def test_no_pod_leaves_while_an_exceeded_quota_would_refuse_its_replacement():
    idle = replicas("idle", "a", cpu="0")
    quota = resource_quota("team", {"requests.cpu": "500m"}, {"requests.cpu": "1"})
    fleet = Fleet(DRAINED, ROOMY, quota, *replicas("web", "a"), *idle, drain()).run()
    assert ([name for _, name in fleet.drained], states(fleet)) == (["idle-0"], {State.STALLED: 1})
    assert "ResourceQuota team would refuse its replacement, for lack of requests.cpu" in told(fleet)
    fleet.put(resource_quota("team", {"requests.cpu": "1000m"}, {"requests.cpu": "1"}))
    assert fleet.run(60).in_use() == {"b"}


def test_a_quota_that_demands_limits_holds_a_drain_up_until_a_limit_range_supplies_them():
    quota = resource_quota("team", {"limits.memory": "10Gi"}, {"limits.memory": "0"})
    fleet = Fleet(DRAINED, ROOMY, quota, *replicas("web", "a"), drain()).run()
    assert (fleet.drained, told(fleet).endswith("which must state limits.memory.")) == ([], True)
    limits = [{"type": "Container", "default": {"memory": "1Gi"}}]
    fleet.put(manifest("LimitRange", "defaults", spec={"limits": limits}))
    assert len(fleet.run(1).drained) == 1


@pytest.mark.parametrize(("hard", "evicted"), [("999m", 0), ("1", 1)])
def test_a_quota_must_have_room_for_what_the_template_has_grown_to(hard, evicted):
    old = replicas("db", "a", kind="StatefulSet", cpu="500m", labels={"controller-revision-hash": "1"})
    grown = controller("db", 1, "StatefulSet", updateRevision="2")
    quota = resource_quota("team", {"cpu": hard}, {"cpu": "500m"})
    assert len(Fleet(DRAINED, ROOMY, quota, grown, *old, drain()).run(60).drained) == evicted


def test_the_next_leader_takes_no_second_pod():
    fleet = Fleet(DRAINED, ROOMY, controller("web", 4), *replicas("web", *"aaaa"), drain())
    fleet.mutate = lambda pod: None
    fleet.run(30).restart()
    assert (len(fleet.run().drained), states(fleet)) == (1, {State.STALLED: 3})


def lone_services(count, kind):
    names = [f"app{index}" for index in range(count)]
    return [each for name in names for each in (controller(name, 1, kind), *replicas(name, "a", kind=kind))]


@pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet"])
def test_a_namespace_that_refuses_pods_loses_one_service_whoever_leads(kind):
    fleet = Fleet(DRAINED, ROOMY, *lone_services(5, kind), drain(), stop=15)
    fleet.mutate = lambda pod: None
    for seconds in (5, 30, 600):
        fleet.run(seconds).restart()
    assert (len(fleet.run(600).drained), states(fleet)) == (1, {State.STALLED: 4})
    assert [each.record.name for each in fleet.scheduler.core.replacements.missing()] == ["app0-0"]


@pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet"])
def test_lone_services_all_leave_where_they_are_replaced(kind):
    assert Fleet(DRAINED, ROOMY, *lone_services(5, kind), drain()).run(60).in_use() == {"b"}


@pytest.mark.parametrize("kind", ["StatefulSet", "Job"])
@pytest.mark.parametrize("restart_after", [5, 45, 60], ids=["stopping", "gone", "replaced meanwhile"])
def test_the_next_leader_keeps_the_room(kind, restart_after):
    fleet = Fleet(DRAINED, node("b", cpu=1), *replicas("db", "a", kind=kind), drain(), stop=40)
    fleet.timing.controller = 10 if kind == "StatefulSet" else 50
    fleet.run(2).put(pod("newcomer", cpu=1))
    fleet.run(restart_after - 2, until=lambda: len(fleet.pending()) == 2).restart()
    assert fleet.run(600).pending() == ["newcomer"]


def test_no_room_is_kept_for_a_job_that_has_ended():
    job = manifest("Job", "train") | {"apiVersion": "batch/v1", "metadata": {"name": "train", "uid": "train"}}
    fleet = Fleet(DRAINED, node("b", cpu=1), job, *replicas("train", "a", kind="Job"), drain())
    fleet.mutate = lambda pod: None
    fleet.run(10).put(
        pod("new", cpu=1), job | {"status": {"conditions": [{"type": "Failed", "status": "True"}]}}
    )
    assert fleet.run(10).where("new") == "b"


@pytest.mark.parametrize("first", ["app", "db"])
@pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet"])
def test_no_pod_is_stranded_by_the_eviction_of_the_one_that_it_must_be_near(first, kind):
    zones = {"a": ("x", 64), "b": ("x", 1), "c": ("y", 2)}
    nodes = [
        node(n, cpu=cpu, labels={ZONE: z}, taints=TAINTS if n == "a" else []) for n, (z, cpu) in zones.items()
    ]
    app = replicas("app", "a", kind=kind, spec=near(term({"app": "db"}, ZONE)))
    db = replicas("db", "a", kind=kind, cpu=2)
    fleet = Fleet(*nodes, *(app + db if first == "app" else db + app), drain(), stop=15).run()
    assert (fleet.pending(), fleet.ready("app"), fleet.ready("db")) == ([], 1, 1)
    assert fleet.drained


@pytest.mark.parametrize("lag", [0.1, 5])
def test_a_required_spread_loses_no_more_pods_than_have_a_place(lag):
    zones = {"a": "x", "b": "y", "c": "z"}
    nodes = [node(n, cpu=2, labels={ZONE: z}, taints=[] if n == "c" else TAINTS) for n, z in zones.items()]
    pods = replicas("web", *"bbaacc", spec=spread({"app": "web"}, ZONE))
    fleet = Fleet(
        *nodes, node("d", cpu=2, labels={ZONE: "y"}), *pods, drain(maxPerMinute=6000), budgets={"web": 4}
    )
    fleet.timing.controller = lag
    assert (len(fleet.run().drained), fleet.pending()) == (2, [])


def test_the_room_of_a_replacement_that_cannot_use_it_yet_goes_to_no_other_eviction():
    fleet = Fleet(DRAINED, node("b", cpu=1), *replicas("one", "a"), *replicas("two", "a"), drain())
    fleet.mutate = edited(node_selector={"late": "label"})
    assert len(fleet.run(600).drained) == 1


def test_a_replacement_counts_only_after_min_ready_seconds():
    slow = controller("web", 4, spec={"minReadySeconds": 30})
    fleet = Fleet(DRAINED, ROOMY, slow, *replicas("web", *"aaaa"), drain()).run()
    assert [round(later[0] - earlier[0]) for earlier, later in pairwise(fleet.drained)] == [32] * 3


@pytest.mark.parametrize(("policy", "evicted"), [("OrderedReady", 0), ("Parallel", 1)])
def test_a_pod_stays_if_its_stateful_set_would_wait_for_another_before_replacing_it(policy, evicted):
    sick, healthy = replicas("db", "b", "a", kind="StatefulSet")
    db = controller("db", 2, "StatefulSet", spec={"podManagementPolicy": policy})
    fleet = Fleet(DRAINED, ROOMY, db, sick | {"status": {}}, healthy, drain(), budgets={"db": 2})
    assert len(fleet.run().drained) == evicted


def test_a_replacement_that_never_gets_ready_stops_the_drain():
    fleet = Fleet(DRAINED, ROOMY, *replicas("web", *"aaaa"), drain(), start=10**7)
    assert (len(fleet.run().drained), states(fleet)) == (1, {State.STALLED: 3})
    assert told(fleet).endswith("the replacement of pod web-0 has not become ready.")


def test_a_namespace_that_was_given_back_is_drained_and_its_replacements_are_followed():
    adopted = (
        controller("web", 2, scheduler="default-scheduler"),
        manifest("Namespace", "default", {"a": "b"}),
    )
    fleet = Fleet(DRAINED, ROOMY, *adopted, *replicas("web", "a", "a"), drain())
    fleet.mutate = edited(scheduler_name="default-scheduler")
    [kept] = fleet.run(until=lambda: fleet.drained).scheduler.cluster.reservations
    assert (kept.node, kept.pod.spec.scheduler_name) == ("b", "default-scheduler")
    assert len(fleet.run(600).drained) == 1
    assert told(fleet).endswith("the replacement of pod web-0 has no node.")


def test_a_pod_that_never_stops_is_reported_and_keeps_no_room_for_ever():
    pods = replicas("db", "a", "a", kind="StatefulSet")
    fleet = Fleet(DRAINED, node("b", cpu=1), *pods, drain(), stop=10**7).run(1)
    fleet.put(pod("new", cpu=1))
    assert (fleet.run(600).where("new"), fleet.run(600).where("new")) == (None, "b")
    assert told(fleet).endswith("pod db-0 was evicted, and has not stopped.")


def test_a_drain_goes_on_when_the_workload_is_scaled_down_instead():
    fleet = Fleet(DRAINED, ROOMY, controller("web", 4), *replicas("web", *"aaaa"), drain())
    fleet.mutate = lambda pod: None
    fleet.run(600).put(controller("web", 3))
    fleet.mutate = lambda pod: pod
    assert (fleet.run().in_use(), fleet.ready("web")) == ({"b"}, 3)
    assert not list(fleet.scheduler.cluster.reservations)


@pytest.mark.parametrize("slots", [["b", "b"], ["b", "c"]])
@pytest.mark.parametrize("budgets", [None, {"api": 0}], ids=["paced", "held by a budget"])
@pytest.mark.parametrize("is_late", [False, True], ids=["room from the start", "room that comes later"])
def test_the_most_important_pods_get_the_room(slots, budgets, is_late):
    batch = [each for name in ("one", "two") for each in replicas(name, "a", kind="Job")]
    fleet = Fleet(DRAINED, *batch, *replicas("api", "a", "a", priority=100), drain(), budgets=budgets)
    fleet.run(60 if is_late else 0, until=lambda: not is_late)
    fleet.put(*(node(name, cpu=slots.count(name)) for name in set(slots)))
    assert [name for _, name in fleet.run().drained] == ([] if budgets else ["api-0", "api-1"])


def test_room_for_an_important_pod_heeds_its_rules():
    api = replicas("api", "a", "a", priority=100, spec=apart(term({"app": "api"}, ZONE)))
    nodes = node("b", cpu=2, labels={ZONE: "x"}), node("c", cpu=1, labels={ZONE: "y"})
    batch = [each for name in ("one", "two") for each in replicas(name, "a")]
    fleet = Fleet(DRAINED, *nodes, *api, *batch, drain()).run()
    assert (sorted(map(fleet.where, ["api-0+", "api-1+"])), len(fleet.drained)) == (["b", "c"], 3)


def test_room_that_is_earmarked_keeps_no_new_pod_out_and_is_then_found_again():
    pods = *replicas("api", "a", priority=100), *replicas("one", "a"), *replicas("two", "a")
    fleet = Fleet(DRAINED, node("b", cpu=1), *pods, drain(), budgets={"api": 0}).run(60)
    fleet.put(pod("new", cpu=1))
    assert fleet.run(60).where("new") == "b"
    fleet.put(node("c", cpu=2))
    assert len(fleet.run().drained) == 1


def test_the_pods_that_nothing_will_move_are_counted():
    theirs = replicas("theirs", "a", "a", scheduler="default-scheduler")
    tolerant = pod(
        "agent", on="a", scheduler="other", spec={"tolerations": [tolerating("maintenance", effect="")]}
    )
    daemon = replicas("daemon", "a", kind="DaemonSet", scheduler="default-scheduler")
    scheduler = Fleet(DRAINED, node("c", taints=TAINTS), *theirs, tolerant, *daemon, drain()).run().scheduler
    remainder = scheduler.evictor.remainder(scheduler.cluster.objects.get(DrainRule, "drain"))
    assert remainder == ({"a": 3, "c": 0}, {"default-scheduler": 2})


def calls_for_each_eviction(count, services, fields, lag):
    """Python's function calls in the engine, which unlike its time are the same in every run."""
    old, new = ([f"{age}-{i}" for i in range(count // 25)] for age in ("old", "new"))
    nodes = *(node(name, cpu=32, taints=TAINTS) for name in old), *(node(name, cpu=32) for name in new)
    pods = [
        each for i in range(services) for each in replicas(f"app{i}", *(old * 25)[i::services], **fields(i))
    ]
    fleet = Fleet(*nodes, *pods, drain(maxPerMinute=60_000))
    fleet.timing.controller = lag
    with cProfile.Profile() as profile:
        fleet.run(until=lambda: len(fleet.drained) == count)
    assert len(fleet.drained) == count
    stats = pstats.Stats(profile).stats
    return sum(row[0] for (path, _, _), row in stats.items() if "/operator/berth/" in path) / count


FIELDS = {
    "plain": lambda index: {},
    "three priorities": lambda index: {"priority": index % 3},
    "anti-affinity": lambda index: {"spec": apart(term({"app": f"app{index}"}))},
    "host ports": lambda index: {"spec": {"containers": [container(cpu="1", port={"hostPort": 1 + index})]}},
}


@pytest.mark.parametrize("case", FIELDS)
def test_an_eviction_costs_no_more_for_the_many_replacements_that_have_yet_to_come(case):
    few, many = (calls_for_each_eviction(count, count, FIELDS[case], lag=10**6) for count in (100, 400))
    assert many < 1.3 * few


def test_nor_does_it_for_the_many_pods_of_its_workload_that_wait():
    few, many = (calls_for_each_eviction(count, 1, FIELDS["plain"], lag=30) for count in (100, 400))
    assert many < 1.3 * few


def test_no_host_port_is_given_out_twice_however_many_evictions_lie_between():
    def serving(name, port):
        spec = {"containers": [container(port={"hostPort": port})]}
        return replicas(name, "a", spec=spec)

    others = [each for index in range(20) for each in serving(f"app{index}", 1000 + index)]
    fleet = Fleet(DRAINED, ROOMY, *serving("first", 80), *others, *serving("last", 80), drain())
    fleet.timing.controller = 50
    assert (len(fleet.run().drained), fleet.pending()) == (21, [])
