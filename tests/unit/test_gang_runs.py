"""Which succeeded members count toward a quorum, as told by a list of pods after a restart."""

import msgspec
import pytest

from berth.model import wire
from berth.model.gangs.gang import GANG_LABEL, Gang
from berth.model.gangs.runs import NO_RUN, present_run
from berth.model.values.text import timestamp
from berth.service.gang_members import GangMembers
from berth.testing import make_cluster, node, pod
from berth.testing.cluster import record
from tests.support.command import berth_command, listed
from tests.support.parts import owned, pod_group

GANG = Gang("default", "g")


def member(name, job, came, ended=None, phase="Succeeded"):
    made = pod(name, cpu=1, namespace="default", labels={GANG_LABEL: "g"}, on="a" if ended else None)
    made["metadata"] |= {"uid": name, "creationTimestamp": timestamp(came)}
    if ended:
        ready = {"type": "Ready", "status": "False", "lastTransitionTime": timestamp(ended)}
        made["status"] = {"phase": phase, "conditions": [ready]}
    return owned(made, job, "Job") if job else made


def group(least, created=1):
    made = pod_group("g", least)
    made["metadata"]["creationTimestamp"] = timestamp(created)
    return made


def run_of(manifest, pods):
    parsed = record(manifest)
    members = GangMembers(lambda _: parsed)
    known = [members.put(msgspec.convert(each, wire.Pod), 1000, listed=True) for each in pods]
    return members.summary(GANG, parsed, present_run(parsed, known))


def binds_alone(manifest, *pods):
    """Whether the last pod is bound, with no peer that is running or waiting."""
    cluster = make_cluster(node("a"), manifest, pods[-1])
    cluster.scheduler.put(NO_RUN, 0)
    cluster.run()
    cluster.scheduler.put(run_of(manifest, pods), 0)
    return bool(cluster.binds(after=1))


QUORUM = member("p", "first", 10, 20), member("q", "first", 10, 20)


@pytest.mark.parametrize(
    ("job", "came", "bound"),
    [("first", 30, True), ("second", 15, True), ("second", 20, False), (None, 30, False)],
)
def test_a_finished_quorum_counts_for_its_own_job_and_for_pods_that_it_overlapped(job, came, bound):
    assert binds_alone(group(2), *QUORUM, member("late", job, came)) == bound


@pytest.mark.parametrize(("created", "bound"), [(1, True), (25, False)])
def test_a_launcher_counts_for_a_replaced_worker_unless_the_group_was_made_again(created, bound):
    pods = member("launcher", "launch", 10, 20), member("worker", "work", 30)
    assert binds_alone(group(2, created), *pods) == bound


def test_a_job_keeps_its_successes_when_the_group_is_made_again():
    assert binds_alone(group(2, created=25), *QUORUM, member("late", "first", 30))


@pytest.mark.parametrize(("job", "bound"), [("first", False), (None, True)])
def test_a_failure_ends_a_jobs_run_but_a_bare_pod_may_be_replaced(job, bound):
    earlier = member("p", job, 10, 20), member("q", job, 10, 20, "Failed")
    assert binds_alone(group(2), *earlier, member("late", None, 30)) == bound


def test_a_pod_that_the_run_does_not_know_yet_counts_on_nobody():
    cluster = make_cluster(node("a"), group(2), member("new", "second", 30))
    cluster.scheduler.put(run_of(group(2), QUORUM), 0)
    assert cluster.binds() == {}


def test_the_operator_does_not_believe_a_status():
    cluster = make_cluster(node("a"), group(2) | {"status": {"succeeded": 1}}, member("new", "second", 30))
    cluster.scheduler.put(NO_RUN, 0)
    assert cluster.binds() == {}


@pytest.mark.parametrize(("phase", "fits"), [("Running", True), ("Finished", False)])
def test_explain_counts_the_successes_of_a_run_that_is_not_over(tmp_path, phase, fits):
    seen = group(2) | {"status": {"phase": phase, "succeeded": 2}}
    (tmp_path / "cluster.json").write_bytes(listed(node("a"), seen, member("last", "first", 30)))
    result = berth_command("explain", "last", "--cluster", tmp_path / "cluster.json")
    assert ("fit together" in result.out) == fits
