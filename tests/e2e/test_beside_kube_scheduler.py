"""Berth and the real kube-scheduler, on the same nodes."""

import json

import pytest

from berth.sandbox import HOLD_TERMINATION
from berth.testing import node, pod
from tests.support import beside
from tests.support.beside import SLOTS, THEIRS, overfilled, placeholders, wait_no_placeholders
from tests.support.parts import container
from tests.support.waiting import wait_for

ACCOUNT = "--as=system:serviceaccount:berth-system:berth"


@pytest.fixture
def record(cluster):
    recorder = beside.record_pods(cluster)
    yield recorder
    recorder.finish()


def test_no_node_is_overfilled_as_it_joins_or_opens_and_every_pod_gets_its_turn(
    cluster, berth, kube_scheduler, record
):
    cluster.add(node("cordoned", cordoned=True), node("tainted", taints=["new:NoSchedule"]))
    kube_scheduler()
    berth()
    beside.add_rejected(cluster, record, beside.for_both(each=3 * SLOTS))
    for name, opened in (("cordoned", {"unschedulable": False}), ("tainted", {"taints": None})):
        cluster.patch("Node", name, {"spec": opened})
        beside.wait_full(record, name)
    beside.join_one_by_one(cluster, record, nodes=4)
    wait_for(lambda: len(cluster.placements()) == 6 * SLOTS, "every pod to be bound")
    record.up_to_now()
    assert overfilled(record.changes) == []
    wait_no_placeholders(cluster)


def test_five_places_take_five_victims(cluster, berth, kube_scheduler, record):
    kube_scheduler()
    berth()
    beside.fill_with_a_deployment(cluster, nodes=2, replicas=2 * SLOTS)
    assert beside.victims_for(cluster, record, places=5) == 5
    assert overfilled(record.changes) == []


def test_a_host_port_takes_one_victim(cluster, berth, kube_scheduler, record):
    kube_scheduler()
    berth()
    with_port = {"containers": [container(port={"hostPort": 8080}, cpu=1)]}
    beside.fill_with_a_deployment(cluster, nodes=1, replicas=1, spec=with_port)
    assert beside.victims_for(cluster, record, places=1, spec=with_port) == 1
    assert list(cluster.placements()) == ["important0"]


def test_a_pod_gets_its_turn_beside_a_backlog_that_takes_all_room(cluster, berth, kube_scheduler, record):
    kube_scheduler()
    berth("--contention-wait", "0.5")
    beside.fill_with_a_deployment(cluster, nodes=1, replicas=SLOTS)
    cluster.patch("Deployment", "filler", {"spec": {"replicas": 3 * SLOTS}})
    cluster.add(pod("p", cpu=1))
    cluster.wait_unscheduled("p")

    def end_one_pod_unless_it_is_bound():
        running = cluster.placements()
        if "p" not in running and len(running) == SLOTS:
            cluster.delete("Pod", min(running, key=list(record.present).index))
        return "p" in running

    wait_for(end_one_pod_unless_it_is_bound, "p to be bound", timeout=60)
    record.up_to_now()
    assert overfilled(record.changes) == []


def test_berth_takes_the_second_victim_when_both_schedulers_chose_the_same(
    cluster, berth, kube_scheduler, record
):
    def stopping():
        return [
            each["metadata"]["name"]
            for each in cluster.list("Pod")
            if "deletionTimestamp" in each["metadata"]
        ]

    held = {"cpu": 1, "on": "a", "scheduler": THEIRS, "annotations": {HOLD_TERMINATION: "true"}}
    cluster.add(node("a"), *(pod(f"old{index}", **held) for index in range(SLOTS)))
    berth()
    cluster.add(pod("ours", cpu=1, priority=100))
    wait_for(stopping, "the first victim")
    cluster.add(pod("theirs", cpu=1, priority=100, scheduler=THEIRS, status={"nominatedNodeName": "a"}))
    wait_for(lambda: len(stopping()) == 2, "the second victim")
    for name in stopping():
        cluster.delete("Pod", name, grace=0)
    kube_scheduler()
    assert (cluster.wait_bound("ours"), cluster.wait_bound("theirs"), stopping()) == ("a", "a", [])
    assert overfilled(record.up_to_now()) == []


def nominate_behind_a_slow_victim(cluster):
    """Returns the placeholders that there are when the victim is told to go."""
    victim = pod("victim", cpu=SLOTS, on="a", scheduler=THEIRS, annotations={HOLD_TERMINATION: "true"})
    cluster.add(node("a"), victim, pod("p", cpu=2, priority=100))
    wait_for(lambda: cluster.get("Pod", "victim")["metadata"].get("deletionTimestamp"), "the preemption")
    return placeholders(cluster)


def test_a_placeholder_outlives_a_crash_or_a_stop_and_the_next_leader_deletes_it_if_it_is_needless(
    cluster, berth
):
    operator = berth()
    [placeholder] = nominate_behind_a_slow_victim(cluster)
    assert placeholder["status"]["nominatedNodeName"] == "a"
    assert (placeholder["spec"]["priority"], operator.metric("berth_placeholders")) == (100, 1)
    # Autoscalers add nodes only for the reason Unschedulable.
    assert [each["reason"] for each in placeholder["status"]["conditions"]] == ["SchedulingGated"]
    operator.kill()
    cluster.delete("Pod", "p")
    operator.start()
    wait_no_placeholders(cluster)
    cluster.add(pod("q", cpu=2, priority=100))
    [kept] = wait_for(lambda: placeholders(cluster), "a placeholder for q")
    operator.stop()
    assert [each["metadata"]["uid"] for each in placeholders(cluster)] == [kept["metadata"]["uid"]]


def test_an_uninstall_removes_the_placeholders_of_a_dead_berth(cluster, berth):
    operator = berth()
    assert nominate_behind_a_slow_victim(cluster)
    operator.kill()
    cluster.delete("ServiceAccount", "berth-placeholder", "berth-system")
    wait_no_placeholders(cluster)


def test_without_the_right_berth_says_so_and_still_preempts(cluster, berth):
    cluster.delete("RoleBinding", "berth-placeholders", "berth-system")
    asks = ("auth", "can-i", "create", "pods", "-n", "berth-system", ACCOUNT)
    wait_for(lambda: cluster.kubectl(*asks, check=False).startswith("no"), "the right to go")
    operator = berth()
    operator.wait_log("create pods in berth-system")
    cluster.add(node("a"), pod("victim", cpu=SLOTS, on="a", scheduler=THEIRS), pod("p", cpu=2, priority=100))
    assert cluster.wait_bound("p") == "a"
    assert "Cannot make a placeholder" in operator.logs()
    assert operator.metric("berth_placeholders_refused_total") >= 1


@pytest.mark.parametrize(
    "spec",
    [
        {"serviceAccountName": "berth-placeholder"},
        {"serviceAccountName": "berth", "schedulingGates": [{"name": "berth.dev/placeholder"}]},
    ],
    ids=["no gate", "another account"],
)
def test_berth_may_create_no_pod_but_a_placeholder(cluster, spec):
    restricted = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    manifest = pod("other", spec=spec | {"securityContext": restricted})
    unprivileged = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    manifest["spec"]["containers"][0]["securityContext"] = unprivileged
    command = ("create", "--dry-run=server", "-n", "berth-system", ACCOUNT, "-f", "-")
    wait_for(
        lambda: "only placeholders" in cluster.kubectl(*command, input=json.dumps(manifest), check=False),
        "the admission policy to refuse it",
    )
