from berth.sandbox import HOLD_TERMINATION
from berth.testing import node, pod

HELD = {HOLD_TERMINATION: "true"}


def nomination(cluster, name):
    return cluster.get("Pod", name)["status"].get("nominatedNodeName")


def release(cluster, name):
    cluster.patch("Pod", name, {"metadata": {"annotations": {HOLD_TERMINATION: None}}})


def test_a_victim_is_marked_and_told_and_the_nomination_survives_a_crash(cluster, berth):
    victim = pod("victim", cpu=4, on="a", annotations=HELD, scheduler="default-scheduler")
    cluster.add(node("a"), node("b"), victim, pod("spared", cpu=4, on="b", priority=5))
    cluster.wait_phase("victim", "Running")
    operator = berth()
    uid = cluster.create(pod("urgent", cpu=4, priority=10))["metadata"]["uid"]
    event = cluster.wait_event("victim", "Preempted")
    note = f"Preempted by pod {uid} on node a, to make room for pod urgent, which has a higher priority"
    assert (event["note"], event["reportingController"]) == (note, "berth")
    mark = cluster.condition("Pod", "victim", "DisruptionTarget")
    assert (mark["status"], mark["reason"]) == ("True", "PreemptionByScheduler")
    assert cluster.wait_for(lambda: nomination(cluster, "urgent")) == "a"

    operator.kill()
    cluster.add(pod("rival", cpu=4, priority=10, spec={"preemptionPolicy": "Never"}))
    release(cluster, "victim")
    cluster.wait_gone("Pod", "victim")
    operator.restart()
    assert cluster.wait_bound("urgent") == "a"
    cluster.wait_unscheduled("rival")
    assert cluster.placements() == {"urgent": "a", "spared": "b"}


def test_a_hopeless_nomination_is_cleared(cluster, berth):
    berth()
    cluster.add(node("a"), pod("p0", cpu=2, on="a", annotations=HELD))
    cluster.wait_phase("p0", "Running")
    cluster.add(pod("p1", cpu=3, priority=100))
    cluster.wait_for(lambda: nomination(cluster, "p1"))
    cluster.add(pod("p2", cpu=1.5, priority=1000))
    cluster.wait_bound("p2")
    release(cluster, "p0")
    cluster.wait_for(lambda: not nomination(cluster, "p1"), "the nomination to be cleared")
    cluster.add(pod("later", cpu=1))
    assert cluster.wait_bound("later") == "a"
