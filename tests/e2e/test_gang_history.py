"""Which finished members count, with the real Job controller."""

import pytest

from berth.model.gangs.gang import GANG_LABEL
from berth.sandbox import RUN_SECONDS
from berth.testing import node, pod
from tests.support.parts import members, pod_group
from tests.support.paths import MANIFESTS

EVENTS = "events.events.k8s.io"


@pytest.fixture
def gangs(cluster):
    cluster.kubectl("apply", "-k", MANIFESTS / "podgroup")
    cluster.kubectl("wait", "crd", "--all", "--for=condition=Established")
    return cluster


def job(name, gang, parallelism, completions=None, cpu=1):
    """Its pods run until the test ends them."""
    member = pod(name, cpu=cpu, spec={"restartPolicy": "Never"})
    metadata = {"labels": {GANG_LABEL: gang}, "annotations": {RUN_SECONDS: "inf"}}
    spec = {
        "completionMode": "Indexed",
        "parallelism": parallelism,
        "completions": completions or parallelism,
        "template": {"metadata": metadata, "spec": member["spec"]},
    }
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}


def pods_of(cluster, name, phase, count):
    def found():
        pods = cluster.list("Pod", labels=f"job-name={name}", fields=f"status.phase={phase}")
        return len(pods) == count and [each["metadata"]["name"] for each in pods]

    return cluster.wait_for(found, f"{count} pods of {name} to be {phase}")


def succeed(cluster, names):
    for name in names:
        cluster.patch_status("Pod", name, {"phase": "Succeeded"})


def status(cluster, name):
    return cluster.get("PodGroup", name).get("status", {})


def test_the_last_pod_of_a_job_is_bound_after_a_whole_quorum_has_succeeded(gangs, berth):
    operator = berth()
    gangs.add(node("a"), pod_group("g", 2), job("train", "g", 2, completions=3))
    first_two = pods_of(gangs, "train", "Running", 2)
    gangs.kubectl("cordon", "a")
    succeed(gangs, first_two)
    [last] = pods_of(gangs, "train", "Pending", 1)
    gangs.wait_unscheduled(last, "1 of 2 members fit")

    operator.kill()
    gangs.kubectl("uncordon", "a")
    operator.restart()
    succeed(gangs, pods_of(gangs, "train", "Running", 1))
    gangs.wait_for(lambda: status(gangs, "g").get("phase") == "Finished")
    assert status(gangs, "g")["succeeded"] == 3


def test_a_job_goes_on_though_its_succeeded_pods_are_collected(gangs, berth):
    berth()
    gangs.add(node("a"), pod_group("g", 2), job("train", "g", 2, completions=3))
    first_two = pods_of(gangs, "train", "Running", 2)
    gangs.kubectl("cordon", "a")
    succeed(gangs, first_two)
    [last] = pods_of(gangs, "train", "Pending", 1)
    gangs.kubectl("delete", "pod", *first_two)
    gangs.wait_for(lambda: status(gangs, "g").get("phase") == "Pending")
    gangs.kubectl("uncordon", "a")
    gangs.wait_bound(last)


@pytest.mark.parametrize("made_again", [True, False])
def test_a_pod_of_an_earlier_run_does_not_count_toward_the_next(gangs, berth, made_again):
    berth()
    gangs.add(node("a", cpu=1), pod_group("g", 1), job("old", "g", 1))
    succeed(gangs, pods_of(gangs, "old", "Running", 1))
    gangs.wait_for(lambda: status(gangs, "g").get("phase") == "Finished")
    if made_again:
        gangs.delete("PodGroup", "g")
    gangs.apply(pod_group("g", 2))
    gangs.add(job("new", "g", 2))
    gangs.wait_for(lambda: any("members fit" in event.get("note", "") for event in gangs.list(EVENTS)))
    assert gangs.placements(labels="job-name=new") == {}
    gangs.wait_for(lambda: status(gangs, "g").get("occupiedBy") == f"{gangs.namespace}/new")
    assert (gangs.placements(labels="job-name=new"), status(gangs, "g").get("succeeded")) == ({}, None)

    gangs.add(node("b", cpu=1))
    pods_of(gangs, "new", "Running", 2)


def test_a_bare_member_beyond_the_quorum_is_bound_after_its_peers_have_succeeded(gangs, berth):
    berth()
    gangs.add(node("a", cpu=2), pod_group("g", 2), *members("g", 1, 1))
    # Berth must see g2 come before the others end. A first list would have only whole seconds to go by.
    gangs.wait_for(lambda: status(gangs, "g").get("running") == 2)
    gangs.kubectl("cordon", "a")
    gangs.add(members("g", 1, 1, 1)[2])
    succeed(gangs, ["g0", "g1"])
    gangs.wait_for(lambda: status(gangs, "g").get("succeeded") == 2)
    gangs.kubectl("uncordon", "a")
    gangs.wait_bound("g2")


def test_the_start_time_is_written_when_the_quorum_comes_though_nothing_else_changes(gangs, berth):
    berth()
    first, second = members("g", 4, 4)
    gangs.add(pod_group("g", 2), first)
    assert gangs.wait_for(lambda: status(gangs, "g")) == {"phase": "Pending"}
    gangs.add(second)
    gangs.wait_for(lambda: "scheduleStartTime" in status(gangs, "g"))


def test_a_status_that_another_controller_rewrote_is_left_until_there_is_news(gangs, berth):
    berth()
    gangs.add(node("a"), pod_group("g", 2), *members("g", 4, 4))
    gangs.wait_for(lambda: "scheduleStartTime" in status(gangs, "g"))
    # What scheduler-plugins' controller says once the members exist, bound or not.
    rewritten = gangs.patch_status("PodGroup", "g", {"phase": "Scheduling"})
    for name in ("witness", "second-witness"):
        gangs.add(pod_group(name, 2), *members(name, 0))
        gangs.wait_for(lambda: status(gangs, name))  # noqa: B023
    assert gangs.get("PodGroup", "g") == rewritten

    gangs.add(node("b"))
    gangs.wait_for(lambda: status(gangs, "g").get("phase") == "Running")
