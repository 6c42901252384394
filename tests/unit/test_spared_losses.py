"""Which removals a Job counts. `tests/e2e/test_jobs_survive.py` asks the real controller."""

import pytest

from berth.engine.core.spared_losses import is_spared
from berth.engine.decisions import Evict, Ground, MoveOut, Preempt, RestartGang
from berth.model.nodes.taint import Taint
from berth.model.pods.pod import Pod
from berth.simulated import SimulatedCluster
from berth.testing import make_cluster, node, pod
from berth.testing.cluster import record
from tests.support.jobs import on_disruption, strict_job
from tests.support.parts import owned, team

WORKER = record(owned(pod("worker", on="a"), "train", "Job"))


def preemption(ground):
    return Preempt(record(pod("taker")), "a", (WORKER,), {WORKER.uid: ground})


def spares(removal, uid="train", **spec):
    job = strict_job("train", **spec) | {"metadata": {"name": "train", "uid": uid}}
    return is_spared(removal, WORKER, make_cluster(job).objects)


@pytest.mark.parametrize(
    ("removal", "spared"),
    [
        *((preemption(ground), ground is not Ground.PRIORITY) for ground in Ground),
        (RestartGang((WORKER,), "broken"), True),
        (MoveOut(WORKER, "b", "policy", "Repair", "moved"), True),
        (Evict(WORKER, Taint("maintenance", "", "NoSchedule"), "drain", "drained", True), False),
    ],
)
def test_only_a_loss_that_kubernetes_would_not_cause_is_spared(removal, spared):
    assert spares(removal) == spared


@pytest.mark.parametrize("action", ["Count", "FailJob", "FailIndex", "Ignore"])
def test_a_rule_that_matches_a_disruption_decides(action):
    assert not spares(preemption(Ground.RECLAIM), podFailurePolicy=on_disruption(action))
    assert spares(preemption(Ground.RECLAIM), podFailurePolicy=on_disruption(action, status="False"))


def test_a_job_that_cannot_be_read_counts_the_loss():
    assert not spares(preemption(Ground.RECLAIM), uid="a namesake")
    assert not is_spared(preemption(Ground.RECLAIM), WORKER, make_cluster().objects)


@pytest.mark.parametrize(
    ("spec", "seconds"),
    [
        ({}, 0),
        ({"podReplacementPolicy": "Failed"}, 5),
        ({"podFailurePolicy": on_disruption("Ignore")}, 5 + 10),
    ],
    ids=["at once", "when the old pod has stopped", "after a backoff, if its own rule decides"],
)
def test_a_reclaimed_pod_is_replaced(spec, seconds):
    cluster, job = SimulatedCluster(), strict_job("train", **spec)
    job["metadata"]["namespace"] = "a"
    cluster.apply(node("n"), *team("a", {"cpu": 0}), *team("b", {"cpu": 4}), job)
    cluster.run(10)
    began, [old] = cluster.now, cluster.api.all(Pod)
    [running] = cluster.workloads.by_uid.values()
    cluster.apply(pod("owed", cpu=4, namespace="b"))
    cluster.run(100, until=lambda: running.pods.keys() - {old.uid})
    assert (round(cluster.now - began), running.failed, running.outcome) == (seconds, 0, "")
