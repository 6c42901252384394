"""Which losses the real Job controller counts toward a `backoffLimit`."""

import pytest

from berth.model.workloads.job_failures import JOB_TRACKING
from berth.sandbox import RUN_SECONDS
from berth.testing import node, pod
from tests.support.jobs import failures, on_disruption, outcome, running_pods, strict_job, succeed
from tests.support.parts import team


@pytest.fixture
def owner(cluster):
    """The namespace of a team that is guaranteed 64 cpu. The test's own namespace borrows."""
    name = f"{cluster.namespace}-owner"
    cluster.patch("Namespace", cluster.namespace, {"metadata": {"labels": {"team": "borrower"}}})
    cluster.add(team("borrower", {"cpu": 0})[1], *team(name, {"cpu": 64}))
    return name


def test_a_reclaimed_job_completes_unless_its_own_policy_counts_disruptions(cluster, berth, owner):
    exit_code_rule = {"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [0]}}
    spared = {
        "plain": {},
        "indexed": {"completionMode": "Indexed", "backoffLimitPerIndex": 0},
        "patient": {"podReplacementPolicy": "Failed"},
        "exit-codes": {"podFailurePolicy": {"rules": [exit_code_rule]}},
    }
    counted = {
        "count": {"podFailurePolicy": on_disruption("Count")},
        "fail": {"podFailurePolicy": on_disruption("FailJob"), "backoffLimit": 6},
    }
    cluster.add(node("a", cpu=24), *(strict_job(name, **spec) for name, spec in (spared | counted).items()))
    operator = berth()
    [victim, *_] = [running_pods(cluster, name)[0] for name in spared | counted]

    cluster.add(pod("claimant", cpu=24, namespace=owner))
    cluster.wait_bound("claimant", owner)
    cluster.wait_event(victim, "Preempted", f"on node a, to reclaim for Queue {owner} what Queue borrower")
    cluster.delete("Pod", "claimant", owner)
    for name in spared:
        succeed(cluster, *running_pods(cluster, name))
    assert {name: (outcome(cluster, name), failures(cluster, name)) for name in spared | counted} == {
        **dict.fromkeys(spared, ("Complete", 0)),
        **dict.fromkeys(counted, ("Failed", 1)),
    }
    assert operator.metric("berth_reclaimed_pods_total") == 6


def test_a_preemption_by_priority_counts_as_under_kube_scheduler(cluster, berth):
    cluster.add(node("a"), strict_job("train"))
    berth()
    running_pods(cluster, "train")
    cluster.add(pod("urgent", cpu=4, priority=10))
    assert outcome(cluster, "train") == "Failed"


def test_a_gang_job_is_reclaimed_ten_times_and_still_completes(cluster, berth, owner):
    job = strict_job("train", parallelism=2)
    job["spec"]["template"]["metadata"]["annotations"] = {"berth.dev/gang-size": "2", RUN_SECONDS: "inf"}
    cluster.add(node("a"), node("b"), job)
    berth()
    for number in range(10):
        members = running_pods(cluster, "train", 2)
        cluster.add(pod(f"claimant-{number}", cpu=4, namespace=owner))
        cluster.wait_bound(f"claimant-{number}", owner)
        for member in members:
            cluster.wait_gone("Pod", member)
        cluster.delete("Pod", f"claimant-{number}", owner)
    succeed(cluster, *running_pods(cluster, "train", 2))
    assert (outcome(cluster, "train"), failures(cluster, "train")) == ("Complete", 0)


def test_a_success_is_counted_though_berth_died_before_the_deletion(cluster, berth, proxy, owner):
    cluster.add(node("a"), strict_job("train"))
    deletion = proxy.inject("hold", lambda request: request.method == "DELETE")
    operator = berth(kubeconfig=proxy.kubeconfig(berth.kubeconfig))
    [victim] = running_pods(cluster, "train")
    cluster.add(pod("claimant", cpu=4, namespace=owner))
    cluster.wait_for(lambda: deletion.hits)
    operator.kill()
    assert JOB_TRACKING not in cluster.get("Pod", victim)["metadata"].get("finalizers", ())

    succeed(cluster, victim)
    berth()
    assert (outcome(cluster, "train"), failures(cluster, "train")) == ("Complete", 0)
