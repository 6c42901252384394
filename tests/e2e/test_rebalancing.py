"""Moves, with the real Deployment and disruption controllers and the real Eviction API."""

import os
import re
from collections import Counter

import pytest

from berth.sandbox import CPU_USE, MEMORY_USE, RUN_SECONDS
from berth.testing import node, pod
from tests.support import devices
from tests.support.command import berth_command, listed
from tests.support.parts import manifest, rebalancing, sized_job, spread, workload

WEB = {"app": "web"}
ZONE = "topology.kubernetes.io/zone"


class Web:
    """A Deployment whose budget lets one pod go at a time."""

    def __init__(self, cluster, replicas, **fields):
        self._cluster, self._replicas = cluster, replicas
        guard = manifest(
            "PodDisruptionBudget", "web", spec={"maxUnavailable": 1, "selector": {"matchLabels": WEB}}
        )
        cluster.add(workload("Deployment", "web", replicas, pod("web", cpu=1, **fields)), guard)
        cluster.wait_for(lambda: cluster.get("PodDisruptionBudget", "web")["status"]["disruptionsAllowed"])
        self.first = cluster.placements(labels="app=web")
        self._history = cluster.history("Pod")

    def nodes(self):
        return Counter(each["spec"]["nodeName"] for each in self._cluster.list("Pod") if _serves(each))

    def check(self, moves, lost_events=0):
        """Each replacement is where its move's event said, and the budget held throughout."""
        cluster = self._cluster
        cluster.wait_for(
            lambda: (
                "moves" not in (s := cluster.get("RebalancePolicy", "tidy")["status"])
                and s["moved"] >= moves - lost_events
            )
        )

        def told():
            notes = [each["note"] for name in self.first for each in cluster.events(name, "Moved")]
            return len(notes) >= moves - lost_events and Counter(
                re.search(r" to (\w+) ", n)[1] for n in notes
            )

        targets, states = cluster.wait_for(told), list(self._history())
        ever = {
            each["metadata"]["name"]: each["spec"].get("nodeName")
            for state in states
            for each in state
            if _is_web(each)
        }
        landed = Counter(on for name, on in ever.items() if name not in self.first)
        assert (landed.total(), targets - landed) == (moves, {})
        assert min(sum(map(_serves, state)) for state in states) == self._replicas - 1


def _is_web(each):
    return each["metadata"].get("labels", {}).get("app") == "web"


def _serves(each):
    ready = any(c["type"] == "Ready" and c["status"] == "True" for c in each["status"].get("conditions", ()))
    return _is_web(each) and ready and "deletionTimestamp" not in each["metadata"]


def test_make_room_lets_a_large_pod_in_with_no_preemption(cluster, berth):
    operator = berth()
    cluster.add(node("a"), node("b"))
    web = Web(cluster, 4)
    assert web.nodes() == {"a": 2, "b": 2}
    cluster.add(pod("big", cpu=4))
    cluster.wait_unscheduled("big", "Or move 2 pods off")
    cluster.apply(rebalancing("MakeRoom", maxPerMinute=600))
    other = {"a": "b", "b": "a"}[cluster.wait_bound("big")]
    cluster.wait_for(lambda: web.nodes() == {other: 4})
    web.check(moves=2)
    assert operator.metric('berth_moves_total{goal="MakeRoom"}') == 2
    assert cluster.kubectl("get", "rpol", "--no-headers").split()[:7] == [
        "tidy",
        '["MakeRoom"]',
        "false",
        "0",
        "True",
        "0",
        "2",
    ]


def test_repair_spreads_a_deployment_over_a_new_zone_after_a_dry_run(cluster, berth):
    berth()
    cluster.add(node("a", labels={ZONE: "a"}))
    web = Web(cluster, 4, spec=spread(WEB, ZONE))
    cluster.add(node("b", labels={ZONE: "b"}))
    cluster.apply(rebalancing("Repair", dryRun=True))
    cluster.wait_for(lambda: any(cluster.events(name, "MoveDryRun") for name in web.first))
    assert cluster.placements() == web.first
    cluster.apply(rebalancing("Repair", maxPerMinute=600))
    cluster.wait_for(lambda: web.nodes() == {"a": 2, "b": 2})
    web.check(moves=2)


def test_consolidate_does_as_simulated_across_a_kill_between_an_eviction_and_its_binding(
    cluster, berth, proxy
):
    operator = berth(kubeconfig=proxy.kubeconfig(berth.kubeconfig))
    cluster.add(node("a"))
    web = Web(cluster, 3)
    # Scores would send every replacement to c.
    cluster.add(node("b", cpu=8), node("c", cpu=64), pod("anchor", cpu=4, on="b"))
    policy, live = rebalancing("Consolidate", maxPerMinute=600), ("--kubeconfig", cluster.sandbox.kubeconfig)
    forecast = berth_command("simulate", "--policy", "-", *live, stdin=listed(policy))
    assert forecast.out.startswith("3 moves free 1 of 3 nodes.")

    proxy.inject(503, lambda request: request.is_binding, times=float("inf"))
    cluster.apply(policy)
    cluster.wait_for(lambda: any(not each["spec"].get("nodeName") for each in cluster.list("Pod")))
    operator.kill()
    [move] = cluster.get("RebalancePolicy", "tidy")["status"]["moves"]
    assert (move["from"], move["to"]) == ("a", "b")
    berth()
    cluster.wait_for(lambda: web.nodes() == {"b": 3})
    web.check(moves=3, lost_events=1)


def test_relieve_cools_a_node_by_the_pods_measured_load(cluster, berth, metrics_service):
    berth()
    cluster.add(node("a"))
    web = Web(cluster, 3, annotations={CPU_USE: "1200m"})
    cluster.add(node("b"))
    cluster.apply(rebalancing("Relieve", hotForSeconds=0))
    cluster.wait_policy("tidy", "Measured", kind="RebalancePolicy")
    cluster.wait_for(lambda: web.nodes() == {"a": 2, "b": 1})
    web.check(moves=1)


def test_consolidate_goes_by_measured_memory_from_its_first_plan(cluster, berth, metrics_service):
    berth()
    cluster.add(*map(node, "abc"))
    web = Web(cluster, 3, memory="128Mi", annotations={MEMORY_USE: "6Gi"})
    assert web.nodes() == {"a": 1, "b": 1, "c": 1}
    cluster.apply(rebalancing("Consolidate", maxPerMinute=600))
    cluster.wait_for(lambda: sorted(web.nodes().values()) == [1, 2])
    web.check(moves=1)
    assert cluster.get("RebalancePolicy", "tidy")["status"]["planned"] == 0


def test_only_a_healthy_service_is_moved_among_pods_that_would_lose_by_it(cluster, berth):
    """Every pod breaks its node affinity, and Repair begins with the least important."""
    berth()
    cluster.add(node("a", cpu=16, labels={ZONE: "x"}))
    pinned = {"nodeSelector": {ZONE: "x"}}
    job = sized_job("job", 1, {RUN_SECONDS: "inf"}, backoffLimit=0)
    job["spec"]["template"]["spec"] |= pinned
    rolling = workload("Deployment", "rolling", 2, pod("p", spec=pinned))
    critical = pod("p", spec=pinned | {"priorityClassName": "system-cluster-critical"})
    cluster.add(job, rolling, workload("Deployment", "critical", 2, critical))
    cluster.add(workload("StatefulSet", "db", 1, pod("p", spec=pinned)))
    cluster.wait_for(lambda: len(cluster.list("Pod", fields="status.phase=Running")) == 6)
    cluster.kubectl("set", "resources", "deployment/rolling", "--requests=cpu=1000")
    cluster.wait_for(lambda: len(cluster.list("Pod")) == 7)
    spared = cluster.placements()
    cluster.add(manifest("PriorityClass", "highest", value=10**9))
    web = Web(cluster, 2, spec=pinned | {"priorityClassName": "highest"})
    cluster.add(node("b", cpu=16, labels={ZONE: "x"}))
    cluster.kubectl("label", "node", "a", f"{ZONE}=y", "--overwrite")
    cluster.apply(rebalancing("Repair", maxPerMinute=600))
    cluster.wait_for(lambda: web.nodes() == {"b": 2})
    web.check(moves=2)
    assert spared.items() <= cluster.placements().items()


def test_an_invalid_policy_says_why(cluster, berth):
    berth()
    cluster.apply(rebalancing("Repair", podSelector={"matchLabels": {"no spaces": "x"}}))
    assert (
        "Its pods are not moved"
        in cluster.wait_policy("tidy", status="False", kind="RebalancePolicy")["message"]
    )


@pytest.mark.skipif(os.environ.get("BERTH_SANDBOX_VERSION", "1.34") < "1.34", reason="devices need 1.34")
def test_make_room_gathers_devices_for_a_claim_that_needs_a_whole_node(cluster, berth):
    berth()
    for name in "ab":
        cluster.add(node(name))
        cluster.sandbox.add_gpus(name, 2)
    for name, count in (("one", 1), ("two", 2)):
        cluster.add(devices.claim_template(name, devices.request(of=devices.DRIVER, count=count)))
    web = Web(cluster, 2, spec=devices.claiming(templates=["one"]))
    assert web.nodes() == {"a": 1, "b": 1}
    cluster.add(devices.claimant("big", templates=["two"]))
    cluster.apply(rebalancing("MakeRoom"))
    other = {"a": "b", "b": "a"}[cluster.wait_bound("big")]
    cluster.wait_for(lambda: web.nodes() == {other: 2})
    web.check(moves=1)
