"""Gangs of `scheduling.k8s.io`."""

import pytest

from berth.engine.decisions import Evict, EvictionNews, Preempt, Report
from berth.model.api.kind import unavailable
from berth.model.api.kinds import kind_for
from berth.model.gangs.upstream_gangs import UpstreamGroup
from berth.testing import make_cluster, node, pod
from tests.support.command import berth_command, listed
from tests.support.parts import drain, grouped, manifest, members, owned, pod_group, upstream_group

WHOLE = {"disruptionMode": {"all": {}}}
UNREADABLE = unavailable(kind_for(UpstreamGroup), "it may not")


def told(cluster):
    return {d.pod.name: (d.reason, d.message) for d in cluster.run() if isinstance(d, Report)}


def victims(cluster):
    return {v.name for d in cluster.run() if isinstance(d, Preempt) for v in d.victims}


def running(group, *nodes, **fields):
    return [grouped(group, *[4] * len(nodes), on=name, **fields)[index] for index, name in enumerate(nodes)]


@pytest.mark.parametrize("version", ["v1alpha2", "v1alpha3", "v1beta1"])
def test_members_wait_for_their_group_and_for_room_for_its_quorum(version):
    cluster = make_cluster(node("a"), *grouped("g", 4, 4))
    assert set(told(cluster).values()) == {("WaitingForGang", "Its PodGroup g does not exist.")}
    cluster.put(upstream_group("g", 2, version))
    assert "PodGroup g: 1 of 2 members fit" in told(cluster)["g0"][1]
    cluster.put(node("b"))
    assert sorted(cluster.binds().values()) == ["a", "b"]


def test_a_lowered_quorum_takes_effect():
    cluster = make_cluster(node("a"), upstream_group("g", 3), *grouped("g", 2, 2))
    assert cluster.binds() == {}
    cluster.put(upstream_group("g", 2))
    assert len(cluster.binds()) == 2


def test_a_namesake_of_the_other_api_is_another_gang():
    cluster = make_cluster(
        node("a"), pod_group("g", 1), upstream_group("g", 2), *grouped("g", 1, namespace="default")
    )
    cluster.put(members("g", 1, 1)[1])
    assert cluster.binds() == {"g1": "a"}


def test_pods_of_a_basic_group_go_singly_once_it_exists():
    cluster = make_cluster(node("a"), *grouped("g", 3, 3))
    assert cluster.binds() == {}
    cluster.put(upstream_group("g"))
    assert cluster.binds() == {"g0": "a"}


@pytest.mark.parametrize("least", [2, None])
def test_a_topology_key_keeps_a_group_in_one_domain(least):
    racks = [node(name, labels={"rack": name[0]}) for name in ("x1", "y1", "x2", "y2")]
    group = upstream_group("g", least, schedulingConstraints={"topology": [{"key": "rack"}]})
    first, second = make_cluster(*racks, node("loose"), group, *grouped("g", 4, 4, 4)).binds().values()
    assert first[0] == second[0]


def test_each_replica_of_a_workloads_group_is_a_gang():
    def member(name, group, key=None):
        return pod(
            name,
            cpu=1,
            spec={
                "workloadRef": {"name": "w", "podGroup": group} | ({"podGroupReplicaKey": key} if key else {})
            },
        )

    groups = [
        {"name": "workers", "policy": {"gang": {"minCount": 2}}},
        {"name": "driver", "policy": {"basic": {}}},
    ]
    pods = (
        member("d", "driver"),
        member("a", "workers", "0"),
        member("b", "workers", "1"),
        member("lost", "other"),
    )
    cluster = make_cluster(node("n"), *pods)
    assert cluster.binds() == {}
    cluster.put(
        manifest("Workload", "w", spec={"podGroups": groups}) | {"apiVersion": "scheduling.k8s.io/v1alpha1"}
    )
    assert set(cluster.binds()) == {"d"}
    cluster.put(member("c", "workers", "1"))
    assert set(cluster.binds()) == {"b", "c"}


@pytest.mark.parametrize(
    ("spec", "named"),
    [
        ({"parentCompositePodGroupName": "p"}, "spec.parentCompositePodGroupName"),
        ({"resourceClaims": [{"name": "c"}]}, "spec.resourceClaims"),
        ({"schedulingPolicy": {"elastic": {}}}, "a policy other than"),
        ({"schedulingConstraints": {"topology": [{"key": "a"}, {"key": "b"}]}}, "more than one topology key"),
        ({"disruptionMode": {"half": {}}}, "disruptionMode 'half'"),
        ({"priority": 5}, "has priority 5"),
        ({"preemptionPolicy": "Never"}, "preemptionPolicy Never"),
    ],
)
def test_a_group_that_cannot_be_honoured_is_refused_until_it_is_replaced(spec, named):
    cluster = make_cluster(node("a"), upstream_group("g", 2, **spec), *grouped("g", 1, 1))
    assert [(reason, named in why) for reason, why in told(cluster).values()] == [
        ("UnsupportedConstraint", True)
    ] * 2
    cluster.put(upstream_group("g", 2))
    assert len(cluster.binds()) == 2


def test_one_member_of_another_priority_holds_up_the_gang_until_it_goes():
    odd = grouped("g", 1, 1, 1, priority=7)[2]
    cluster = make_cluster(node("a"), upstream_group("g", 2, priority=0), *grouped("g", 1, 1), odd)
    assert [why for _, why in told(cluster).values()] == [
        "PodGroup g has priority 0, and its pod g2 has 7. They must be equal."
    ] * 3
    cluster.delete(odd)
    assert len(cluster.binds()) == 2


def test_a_group_that_cannot_be_read_is_not_said_to_be_absent_and_loses_no_member():
    cluster = make_cluster(node("a"), *running("old", "a"), *grouped("g", 0), pod("p", cpu=4, priority=9))
    cluster.scheduler.put(UNREADABLE, 0)
    decisions = cluster.run()
    assert [type(d) for d in decisions] == [Report, Report]
    assert "since Berth cannot read podgroups.scheduling.k8s.io" in decisions[1].message


@pytest.mark.parametrize(
    ("group", "expected"),
    [
        (upstream_group("g", 1), {"g0"}),
        (upstream_group("g", 1, **WHOLE), {"g0", "g1"}),
        (upstream_group("g", 1, "v1alpha2", disruptionMode="Pod"), {"g0"}),
        (upstream_group("g", 1, "v1alpha2", disruptionMode="PodGroup"), {"g0", "g1"}),
        (upstream_group("g", 1, priority=9), set()),
    ],
)
def test_preemption_takes_a_group_as_its_mode_says(group, expected):
    cluster = make_cluster(node("a"), node("b", cordoned=True), group, *running("g", "a", "b"))
    cluster.put(pod("p", cpu=4, priority=9))
    assert victims(cluster) == expected


def test_a_whole_group_is_spared_if_one_member_must_be_or_a_single_pod_would_do():
    group, urgent = upstream_group("g", 1, **WHOLE), pod("p", cpu=4, priority=9)
    stronger = running("g", "a", "b", priority=9)[1]
    assert victims(make_cluster(node("a"), node("b"), group, *running("g", "a"), stronger, urgent)) == set()
    nodes = map(node, "abc")
    assert victims(make_cluster(*nodes, group, *running("g", "a", "b"), pod("x", cpu=4, on="c"), urgent)) == {
        "x"
    }


def test_a_gang_counts_on_all_the_room_that_a_whole_group_leaves():
    cluster = make_cluster(node("a"), node("b"), upstream_group("g", 2, **WHOLE), *running("g", "a", "b"))
    cluster.put(upstream_group("h", 2), *grouped("h", 4, 4, priority=9))
    assert victims(cluster) == {"g0", "g1"}
    cluster.delete(running("g", "a", "b")[0])
    assert (victims(cluster), list(cluster.scheduler.cluster.pods.on("a"))) == (set(), [])
    cluster.delete(running("g", "a", "b")[1])
    assert set(cluster.binds(after=10)) == {"h0", "h1"}


def test_a_drain_takes_no_single_member_of_a_whole_group():
    group = upstream_group("g", 2, **WHOLE)
    nodes = node("a", taints=["maintenance:NoSchedule"]), node("b"), node("c")
    cluster = make_cluster(
        *nodes, group, *map(owned, running("g", "a", "b")), drain(alsoEvict=["GangMembers"])
    )
    [news] = [d for d in cluster.run(after=1) if isinstance(d, EvictionNews | Evict)]
    assert (news.reason, "may only be disrupted whole" in news.message) == ("EvictionSkipped", True)
    cluster.delete(group)
    assert [d.pod.name for d in cluster.run(after=1) if isinstance(d, Evict)] == ["g0"]


@pytest.mark.parametrize(("spec", "said"), [({}, "1 of 2 members fit"), ({"priority": 1}, "must be equal")])
def test_explain_reads_a_group_from_a_snapshot(spec, said):
    objects = listed(node("a"), upstream_group("g", 2, "v1alpha2", **spec), *grouped("g", 4, 4))
    taken = berth_command("snapshot", "--cluster", "-", stdin=objects).out
    assert (
        said
        in berth_command("explain", "g0", "--cluster", "-", "-o", "json", stdin=taken.encode()).json["gang"]
    )
