"""With `requireReplacement`, a drain looks for room for the pod that the controller would really make."""

import pytest

from berth.engine.decisions import Evict
from berth.model.nodes.node import HOSTNAME
from berth.testing import make_cluster, node, pod
from tests.support.parts import (
    apart,
    claim,
    container,
    drain,
    mounting,
    owned,
    storage_class,
    term,
    tolerating,
    volume,
    workload,
)

DRAINED = node("a", taints=["maintenance:NoSchedule"]), drain(requireReplacement=True)
HASH = {"pod-template-hash": "abc"}
FIRST_REVISION = {"controller-revision-hash": "web-1"}
TOLERANT = {"tolerations": [tolerating("gpu", effect="NoSchedule")]}


def controller(template, kind="ReplicaSet", labels=None, status=None, **fields):
    made = workload(kind, "web", 1, template, **fields)
    made["spec"]["template"]["metadata"]["labels"] = {"app": "web", **(labels or {})}
    if kind == "ReplicationController":
        made["spec"]["selector"] = {"app": "web"}
    return made | {"metadata": {"name": "web", "uid": "web"}, "status": status or {}}


def stateful(template, revision="web-2", **fields):
    return controller(template, "StatefulSet", status={"updateRevision": revision}, **fields)


def running(kind="ReplicaSet", generation=2, labels=None, **fields):
    """At generation 1, nothing has changed its spec."""
    made = owned(pod("web-0", on="a", labels={"app": "web", **(labels or {})}, **fields), kind=kind)
    made["metadata"]["generation"] = generation
    return made


def old_revision(**fields):
    return running("StatefulSet", 1, FIRST_REVISION, **fields)


def evicts(cluster, after=0):
    return any(isinstance(decision, Evict) for decision in cluster.run(after))


def leaves(*manifests):
    return evicts(make_cluster(*DRAINED, *manifests))


def room_needed(*manifests):
    return next((cpus for cpus in range(1, 9) if leaves(node("b", cpu=cpus), *manifests)), None)


@pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet", "ReplicationController"])
@pytest.mark.parametrize(("asked", "resized"), [(3, 1), (1, 3)])
def test_a_resized_pod_needs_the_room_of_its_template(kind, asked, resized):
    assert room_needed(controller(pod("", cpu=asked), kind), running(kind, cpu=resized)) == asked


def test_a_limit_in_the_template_stands_for_its_request():
    template = pod("", spec={"containers": [{"name": "main", "resources": {"limits": {"cpu": "3"}}}]})
    assert room_needed(controller(template), running(cpu=1)) == 3


def test_pod_level_resources_come_from_the_template():
    def asking(cpus):
        return {"resources": {"requests": {"cpu": cpus}}}

    assert room_needed(controller(pod("", spec=asking("3"))), running(spec=asking("1"))) == 3


@pytest.mark.parametrize(
    "added",
    [
        {"containers": [container(cpu="1"), container("proxy", cpu="1")]},
        {"initContainers": [container("proxy", sidecar=True, cpu="1")]},
        {"overhead": {"cpu": "1"}},
    ],
)
def test_what_admission_added_is_added_again(added):
    assert room_needed(controller(pod("", cpu=3)), running(cpu=1, spec=added)) == 4


def test_a_request_that_the_template_leaves_out_is_defaulted_again():
    assert room_needed(controller(pod("", memory="1Gi")), running(cpu=2, memory="2Gi")) == 2


@pytest.mark.parametrize("admitted", [1, 3])
def test_a_request_that_admission_rewrote_is_rewritten_again(admitted):
    replica = running(generation=1, labels=HASH, cpu=admitted)
    assert room_needed(controller(pod("", cpu=2), labels=HASH), replica) == admitted


def test_a_pod_that_the_vertical_autoscaler_grew_comes_back_as_large():
    grown = running(cpu=3, annotations={"vpaObservedContainers": "main"})
    assert room_needed(controller(pod("", cpu=1)), grown) == 3


def test_tolerations_and_priority_from_admission_are_kept():
    elsewhere = node("b", cpu=3, taints=["gpu:NoSchedule"])
    replica = running(cpu=1, priority=9, spec=TOLERANT)
    cluster = make_cluster(*DRAINED, elsewhere, controller(pod("", cpu=3)), replica)
    assert evicts(cluster)
    assert cluster.schedule(pod("lesser", cpu=1, priority=8, spec=TOLERANT)).node is None


@pytest.mark.parametrize(
    ("strategy", "cpus"),
    [
        ({"type": "OnDelete"}, 3),
        ({"type": "RollingUpdate", "rollingUpdate": {"partition": 0}}, 3),
        ({"type": "RollingUpdate", "rollingUpdate": {"partition": 1}}, 1),
    ],
)
def test_a_stateful_pod_comes_back_at_the_new_revision_unless_a_partition_holds_it(strategy, cpus):
    assert room_needed(stateful(pod("", cpu=3), updateStrategy=strategy), old_revision(cpu=1)) == cpus


@pytest.mark.parametrize(
    "edit",
    [
        {"nodeSelector": {"pool": "new"}},
        {"nodeName": "a"},
        {"schedulerName": "another"},
        {"containers": [container(), container("added", cpu="9")]},
        {"containers": [container(port={"hostPort": 80})]},
        {"hostNetwork": True, "containers": [container() | {"ports": [{"containerPort": 80}]}]},
        apart(term({"app": "db"})),
        mounting("missing"),
    ],
)
def test_an_edit_to_the_template_can_rule_a_node_out(edit):
    db = pod("db", on="b", labels={"app": "db"}, spec={"containers": [container(port={"hostPort": 80})]})
    assert leaves(node("b"), db, stateful(pod("")), old_revision())
    assert not leaves(node("b"), db, stateful(pod("", spec=edit)), old_revision())
    assert not leaves(node("b"), db, controller(pod("", spec=edit)), running())


def test_a_toleration_comes_and_goes_with_the_template():
    tainted = node("b", taints=["gpu:NoSchedule"])
    assert leaves(tainted, stateful(pod("", spec=TOLERANT)), old_revision())
    assert not leaves(tainted, stateful(pod("")), old_revision(spec=TOLERANT))


def test_the_successor_has_the_labels_of_the_template():
    shy = pod("shy", on="b", spec=apart(term({"tier": "front"})))
    relabelled = running(labels={"tier": "debug"})
    assert not leaves(node("b"), shy, controller(pod(""), labels={"tier": "front"}), relabelled)


def test_a_namesake_of_the_controller_says_nothing_of_the_pod():
    namesake = controller(pod("", cpu=3)) | {"metadata": {"name": "web", "uid": "another"}}
    assert room_needed(namesake, running(cpu=1)) == 1


def test_the_room_that_is_kept_is_the_templates():
    cluster = make_cluster(*DRAINED, node("b", cpu=3), controller(pod("", cpu=3)), running(cpu=1))
    assert evicts(cluster)
    assert cluster.schedule(pod("opportunist", cpu=1)).node is None


def test_a_blocked_pod_leaves_when_its_template_shrinks():
    cluster = make_cluster(*DRAINED, node("b", cpu=2), controller(pod("", cpu=3)), running(cpu=1))
    assert not evicts(cluster)
    cluster.put(controller(pod("", cpu=2)))
    assert evicts(cluster, after=1)


def test_a_controller_that_is_scaled_to_nothing_keeps_no_template():
    def held(cpus, replicas):
        made = controller(pod("", cpu=cpus))
        made["spec"]["replicas"] = replicas
        return make_cluster(made).scheduler.cluster.get("web")

    assert (held(1, 0) == held(2, 0), held(1, 1) == held(2, 1)) == (True, False)


@pytest.mark.parametrize(("provisioned_on", "expected"), [("a", False), ("b", True)])
def test_an_ephemeral_volume_must_be_possible_where_the_successor_goes(provisioned_on, expected):
    topologies = [{"matchLabelExpressions": [{"key": HOSTNAME, "values": ["a", provisioned_on]}]}]
    storage = (
        storage_class(allowedTopologies=topologies),
        volume("old", on="a"),
        claim("web-0-scratch", bound_to="old"),
    )
    replica = running(spec={"volumes": [{"name": "scratch", "ephemeral": {}}]})
    assert leaves(node("b"), *storage, replica) == expected
