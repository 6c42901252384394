"""What can happen between taking a Job's finalizer from a pod and deleting the pod."""

import asyncio
from itertools import count

import pytest

from berth.engine.decisions import Ground, MoveOut, Preempt, RestartGang
from berth.engine.scheduler import Scheduler
from berth.engine.settings import Settings
from berth.kube.connection.client import Client
from berth.kube.connection.credentials import load_credentials
from berth.kube.extenders.calls import ExtenderCalls
from berth.kube.writes.events import Recorder
from berth.kube.writes.job_tracking import UNTRACKED
from berth.kube.writes.pods import PodWriter
from berth.kube.writes.removal import RemovalWrite, Victim
from berth.kube.writes.writer import Writer
from berth.model.api.kinds import parse_object
from berth.model.workloads.job_failures import JOB_TRACKING
from berth.sandbox import HOLD_TERMINATION
from berth.service.actions import Actions
from berth.service.feed import Feed
from berth.service.metrics import Metrics
from berth.testing import node, pod
from tests.support.jobs import failures, outcome, running_pods, strict_job, succeed
from tests.support.parts import manifest

OTHER = "example.com/keep"


@pytest.fixture
def worker(cluster):
    """The pod of the Job `train`. It has a second finalizer, and stays when it is deleted."""
    job = strict_job("train")
    template = job["spec"]["template"]
    template["spec"]["nodeName"], template["metadata"]["finalizers"] = "a", [OTHER]
    template["metadata"]["annotations"][HOLD_TERMINATION] = "true"
    cluster.add(node("a", cpu=8), job)
    return parse_object(cluster.get("Pod", running_pods(cluster, "train")[0]))


def reclaim(victim):
    return Preempt(victim, "a", (victim,), {victim.uid: Ground.RECLAIM})


def move(victim):
    return MoveOut(victim, "a", "policy", "Repair", "moved")


def remove(kubeconfig, removal, meanwhile=lambda: None):
    """Returns the refusal. `meanwhile` is called just before each request that would remove the pod."""
    ends, checks = [], count()

    def is_wanted():
        if next(checks):
            meanwhile()
        return True

    async def scenario():
        async with Client(load_credentials(kubeconfig)) as client:
            writer, victim = Writer(client), Victim(removal.victims[0], "why", is_spared=True)
            writer.submit(RemovalWrite(writer, removal, victim, is_wanted, lambda *end: ends.append(end)))
            await writer.drain()

    asyncio.run(scenario())
    [(refusal, _)] = ends
    return refusal


def state(cluster, worker):
    """Whether the pod is being deleted, its finalizers, and whether it has Berth's label."""
    metadata = cluster.get("Pod", worker.name)["metadata"]
    return "deletionTimestamp" in metadata, set(metadata["finalizers"]), UNTRACKED in metadata["labels"]


@pytest.mark.parametrize("removal", [reclaim, move])
def test_a_pod_that_succeeds_at_the_last_moment_completes_its_job(cluster, berth, worker, removal):
    assert remove(berth.kubeconfig, removal(worker), lambda: succeed(cluster, worker.name)) == ""
    assert (outcome(cluster, "train"), cluster.get("Job", "train")["status"]["succeeded"]) == ("Complete", 1)


@pytest.mark.parametrize("removal", [reclaim, move])
def test_a_pod_that_keeps_changing_is_removed_and_keeps_its_other_finalizer(cluster, berth, worker, removal):
    numbers = count()

    def change():
        cluster.patch("Pod", worker.name, {"metadata": {"annotations": {"beat": str(next(numbers))}}})

    assert remove(berth.kubeconfig, removal(worker), change) is None
    assert state(cluster, worker) == (True, {OTHER}, True)


def test_the_finalizer_comes_back_when_a_budget_refuses_the_move(cluster, berth, worker):
    cluster.add(manifest("PodDisruptionBudget", "all", spec={"minAvailable": 1, "selector": {}}))
    assert "disruption budget" in remove(berth.kubeconfig, move(worker))
    assert state(cluster, worker) == (False, {OTHER, JOB_TRACKING}, False)


def test_the_finalizer_comes_back_when_the_reply_to_its_removal_is_lost(cluster, berth, proxy, worker):
    proxy.inject("lose", lambda request: request.method == "PATCH")
    assert remove(proxy.kubeconfig(berth.kubeconfig), move(worker))
    assert state(cluster, worker) == (False, {OTHER, JOB_TRACKING}, False)


def test_a_finalizer_that_may_not_be_removed_stops_a_move_but_no_reclaim(cluster, berth, proxy, worker):
    kubeconfig = proxy.kubeconfig(berth.kubeconfig)
    proxy.inject(403, lambda request: request.method == "PATCH")
    assert "its Job's finalizer cannot be removed" in remove(kubeconfig, move(worker))
    assert state(cluster, worker) == (False, {OTHER, JOB_TRACKING}, False)

    # The first patch sets `DisruptionTarget`.
    patches = count()
    proxy.inject(403, lambda request: request.method == "PATCH" and next(patches) == 1)
    assert remove(kubeconfig, reclaim(worker)) is None
    is_deleted, _, has_label = state(cluster, worker)
    assert (is_deleted, has_label) == (True, False)


def test_another_pod_of_the_same_name_is_left_alone(cluster, berth):
    namesake = pod("worker", on="a")
    namesake["metadata"]["finalizers"] = [OTHER]
    cluster.add(node("a"), pod("worker", on="a"))
    old = parse_object(cluster.get("Pod", "worker"))
    cluster.delete("Pod", "worker", grace=0)
    cluster.add(namesake)
    assert remove(berth.kubeconfig, move(old)) == ""
    assert "deletionTimestamp" not in cluster.get("Pod", "worker")["metadata"]


def test_a_gangs_restart_is_retried_announced_and_not_counted(cluster, berth, proxy, worker):
    restart, metrics, ends = RestartGang((worker,), "Job train lost its quorum."), Metrics(), []
    scheduler = Scheduler(Settings())
    scheduler.put(parse_object(cluster.get("Job", "train")), 0)
    scheduler.core.removals.on_end[RestartGang] = lambda *end: ends.append(end)
    proxy.inject(503, lambda request: request.method == "DELETE")

    async def scenario():
        async with Client(load_credentials(proxy.kubeconfig(berth.kubeconfig))) as client:
            writer = Writer(client)
            pods, extenders = PodWriter(writer), ExtenderCalls(client, "berth-system")
            feed = Feed(client, scheduler, pods)
            Actions(writer, pods, Recorder(writer), feed, extenders, metrics).carry_out(restart)
            await writer.drain()

    asyncio.run(scenario())
    assert ends == [(restart, None, False)]
    assert metrics.registry.get_sample_value("berth_gang_restarts_total") == 1
    assert cluster.wait_event(worker.name, "GangRestarted")["note"] == restart.message
    assert cluster.condition("Pod", worker.name, "DisruptionTarget")["message"] == restart.message
    assert running_pods(cluster, "train") != [worker.name]
    assert failures(cluster, "train") == 0
