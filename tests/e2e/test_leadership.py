import os
import signal

import pytest

from berth.testing import node, pod, policy

LEASE = ("--lease-seconds", "3")


@pytest.fixture
def pair(berth, proxy):
    """Two replicas: the leader, and a standby whose traffic the proxy sees."""
    leader = berth(*LEASE, leader_elect=True)
    standby = berth(*LEASE, leader_elect=True, kubeconfig=proxy.kubeconfig(berth.kubeconfig))
    standby.wait_log("Standing by")
    return leader, standby


def test_without_the_leases_namespace_it_stops_and_says_what_to_do(cluster, berth):
    administrator = cluster.sandbox.kubeconfig
    operator = berth("--system-namespace", "absent", leader_elect=True, kubeconfig=administrator, wait=False)
    assert operator.process.wait(60) == 2
    [line] = operator.logs().splitlines()
    assert "namespace absent does not exist: apply the manifests" in line


def holder(cluster):
    return cluster.get("Lease", "berth", "berth-system")["spec"]["holderIdentity"]


def test_a_standby_writes_nothing_and_takes_over_when_the_leader_releases_the_lease(cluster, pair, proxy):
    leader, standby = pair
    cluster.add(node("a"), policy("p"), pod("first"), pod("big", cpu=9))
    cluster.wait_policy("p")
    cluster.wait_event("first", "Scheduled")
    cluster.wait_unscheduled("big")
    assert [request for request in proxy.requests if request.is_write] == []
    assert [each.metric("leader_election_master_status") for each in pair] == [1, 0]
    assert leader.stop() == 0
    assert "Released the Lease" in leader.logs()
    cluster.add(pod("second"))
    cluster.wait_bound("second")
    assert standby.metric("leader_election_master_status") == 1


def test_a_new_leader_catches_up_before_its_first_decision(cluster, berth, proxy):
    cluster.add(node("a"))
    leader = berth(*LEASE, leader_elect=True)
    deaf = proxy.inject("silence", lambda request: request.is_watch and request.path.endswith("/pods"))
    cluster.add(pod("late", cpu=3, spec={"nodeSelector": {"open": "yes"}}))
    standby = berth(*LEASE, leader_elect=True, kubeconfig=proxy.kubeconfig(berth.kubeconfig))
    cluster.wait_for(lambda: deaf.hits)
    cluster.add(pod("unseen", cpu=3))
    cluster.wait_bound("unseen")
    cluster.kubectl("label", "node", "a", "open=yes")
    cluster.wait_unscheduled("late", "Insufficient cpu")
    leader.kill()
    standby.wait_log("Scheduling")
    cluster.add(pod("marker"))
    cluster.wait_bound("marker")
    assert cluster.node_of("late") is None


def test_a_leader_that_was_frozen_writes_nothing_when_it_wakes(cluster, berth, proxy):
    cluster.add(node("a"))
    leader = berth(*LEASE, leader_elect=True, kubeconfig=proxy.kubeconfig(berth.kubeconfig))
    berth(*LEASE, leader_elect=True)
    busy = proxy.inject(429, lambda request: request.is_binding, times=float("inf"))
    cluster.add(pod("queued"))
    cluster.wait_for(lambda: busy.hits)
    os.kill(leader.process.pid, signal.SIGSTOP)
    cluster.add(pod("new"))
    cluster.wait_bound("new")
    busy.lift()
    proxy.requests.clear()
    os.kill(leader.process.pid, signal.SIGCONT)
    assert leader.process.wait(30) == 2
    assert "the Lease went to" in leader.logs()
    assert [request for request in proxy.requests if request.is_write and "leases" not in request.path] == []


def test_a_leader_that_cannot_renew_holds_its_writes_and_goes_on_if_nobody_took_over(cluster, berth, proxy):
    leader = berth(*LEASE, leader_elect=True, kubeconfig=proxy.kubeconfig(berth.kubeconfig))
    before = holder(cluster)
    outage = proxy.inject(503, lambda request: "leases" in request.path, times=float("inf"))
    cluster.wait_for(lambda: leader.metric("leader_election_master_status") == 0)
    cluster.add(node("a"), pod("p"))
    cluster.wait_for(lambda: leader.metric('scheduler_pending_pods{queue="active"}') == 1)
    assert (cluster.node_of("p"), leader.http("/healthz")[0]) == (None, 200)
    outage.lift()
    assert (cluster.wait_bound("p"), holder(cluster)) == ("a", before)
