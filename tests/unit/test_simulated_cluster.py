"""The simulated controllers and kubelets, over waits that are too long to compare with the real ones."""

import pytest
from msgspec.structs import replace

from berth.model.pods.pod import Pod
from berth.simulated import SimulatedCluster
from berth.simulated.annotations import HOLD_TERMINATION, RUN_SECONDS, STOP_SECONDS
from berth.testing import node, pod
from tests.support.parts import sized_job, tolerating, workload

IGNORES_DISRUPTION = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}


def cluster_of(*manifests):
    cluster = SimulatedCluster()
    cluster.apply(*manifests)
    cluster.run(10)
    return cluster


def pods(cluster):
    return list(cluster.api.all(Pod))


def staying(cluster):
    return [each for each in pods(cluster) if not each.terminating]


def seconds_until(cluster, condition):
    began = cluster.now
    cluster.run(10**5, until=condition)
    assert condition()
    return round(cluster.now - began)


def seconds_to_replace_its_pod(cluster):
    [old] = staying(cluster)
    cluster.api.delete_pod(old.uid, "PreemptionByScheduler")
    seconds = seconds_until(cluster, lambda: staying(cluster))
    cluster.run(10)
    return seconds


def test_a_job_backs_off_longer_after_each_loss_and_fails_past_its_limit():
    cluster = cluster_of(node("a"), sized_job("train", 1, {}, backoffLimit=3))
    assert [seconds_to_replace_its_pod(cluster) for _ in range(3)] == [10, 20, 40]
    cluster.api.delete_pod(staying(cluster)[0].uid)
    cluster.run()
    [job] = cluster.workloads.by_uid.values()
    assert (job.outcome, pods(cluster)) == ("Failed", [])


def test_a_job_that_ignores_disruptions_outlives_them_and_waits_for_each_pod_to_stop():
    job = sized_job("train", 1, {}, backoffLimit=0, podFailurePolicy=IGNORES_DISRUPTION)
    cluster = cluster_of(node("a"), job)
    assert [seconds_to_replace_its_pod(cluster) for _ in range(2)] == [5 + 10, 5 + 20]


def test_a_job_runs_its_completions_in_waves():
    cluster = cluster_of(node("a", cpu=64), sized_job("sweep", 2, {RUN_SECONDS: "100"}, completions=5))
    [job] = cluster.workloads.by_uid.values()
    assert 300 < 10 + seconds_until(cluster, lambda: job.outcome) < 310
    assert (job.outcome, job.succeeded, pods(cluster)) == ("Complete", 5, [])


@pytest.mark.parametrize(("stops", "grace", "seconds"), [("20", 30, 20), ("inf", 600, 600), ("soon", 30, 0)])
def test_a_pod_stops_when_it_says_or_at_the_end_of_its_grace(stops, grace, seconds):
    slow = pod("slow", annotations={STOP_SECONDS: stops}, spec={"terminationGracePeriodSeconds": grace})
    cluster = cluster_of(node("a"), slow)
    cluster.delete(slow)
    assert seconds_until(cluster, lambda: not pods(cluster)) == seconds


@pytest.mark.parametrize(("kind", "replacements"), [("Deployment", 1), ("StatefulSet", 0)])
def test_a_pod_that_never_stops_is_replaced_unless_its_name_is_needed(kind, replacements):
    stuck = pod("web", annotations={HOLD_TERMINATION: "true"})
    cluster = cluster_of(node("a"), workload(kind, "web", 1, stuck))
    cluster.api.delete_pod(pods(cluster)[0].uid)
    cluster.run()
    assert (len(pods(cluster)), len(staying(cluster))) == (1 + replacements, replacements)


@pytest.mark.parametrize(("management", "renewed"), [("Parallel", ["web-1", "web-2"]), ("OrderedReady", [])])
def test_only_a_parallel_rollout_passes_over_a_pod_that_is_not_ready(management, renewed):
    def release(version):
        member = pod("web", cpu=3, annotations={"v": version})
        return workload("StatefulSet", "web", 3, member, podManagementPolicy=management)

    cluster = cluster_of(node("a"), node("b"), node("c"), release("old"))
    cluster.api.put(replace(pods(cluster)[0], ready=False))
    cluster.timing.stop = 1
    cluster.apply(release("new"))
    cluster.run(7)
    assert sorted(each.name for each in pods(cluster) if each.annotations["v"] == "new") == renewed


def on_a_node_that_fails(*other_nodes):
    patient = pod("web", spec={"tolerations": [tolerating("node.kubernetes.io/unreachable", 300)]})
    cluster = cluster_of(node("a"), workload("Deployment", "web", 1, patient))
    cluster.apply(*other_nodes)
    cluster.kubelets.fail("a")
    return cluster


def test_a_failed_nodes_pod_is_deleted_when_its_toleration_ends_and_goes_only_with_the_node():
    cluster = on_a_node_that_fails(node("b"))
    assert seconds_until(cluster, lambda: len(pods(cluster)) == 2) == 300
    cluster.run()
    assert [(each.node_name, each.ready) for each in pods(cluster)] == [("a", False), ("b", True)]
    cluster.kubelets.remove("a")
    cluster.run()
    assert [each.node_name for each in pods(cluster)] == ["b"]


def test_nothing_is_evicted_while_every_node_has_failed():
    cluster = on_a_node_that_fails()
    cluster.run()
    assert [each.node_name for each in staying(cluster)] == ["a"]
    cluster.apply(node("b"))
    cluster.run()
    assert [each.node_name for each in staying(cluster)] == ["b"]


def test_a_restarted_berth_knows_what_is_bound_and_goes_on():
    cluster = cluster_of(node("a"), workload("Deployment", "web", 3, pod("web", cpu=2)))
    first = cluster.scheduler
    cluster.restart()
    cluster.run(60)
    assert cluster.scheduler is not first
    assert [each.node_name for each in pods(cluster)] == ["a", "a", ""]
    cluster.apply(node("b"))
    cluster.run(60)
    assert [each.node_name for each in pods(cluster)] == ["a", "a", "b"]
