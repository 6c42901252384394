"""Berth under the API server's priority and fairness."""

import asyncio
import re
import time
from collections import Counter
from math import inf

import pytest

from berth.kube.connection.client import ApiError, Client
from berth.kube.connection.credentials import load_credentials
from berth.testing import node, pod
from tests.support.parts import manifest

DISPATCHED = r'_dispatched_requests_total\{flow_schema="(berth.*)",priority_level="(.*)"\} (\d+)'


def dispatched(cluster):
    found = re.findall(DISPATCHED, cluster.sandbox.api.request("GET", "/metrics"))
    return Counter({(schema, level): int(count) for schema, level, count in found})


def test_the_server_classifies_the_lease_apart_from_berths_other_requests(cluster, berth, proxy):
    before, proxy.flows = dispatched(cluster), set()
    operator = berth(leader_elect=True, kubeconfig=proxy.kubeconfig(berth.kubeconfig))
    cluster.add(node("a"), pod("p"))
    cluster.wait_event("p", "Scheduled")
    assert operator.stop() == 0
    assert {("leases" in path, flow) for path, flow in proxy.flows if path != "/readyz"} == {
        (is_lease, cluster.get("FlowSchema", schema)["metadata"]["uid"])
        for is_lease, schema in ((True, "berth-leader-election"), (False, "berth"))
    }
    assert set(dispatched(cluster) - before) == {
        ("berth-leader-election", "leader-election"),
        ("berth", "workload-high"),
    }


def test_the_lease_is_not_tried_again_sooner_than_the_server_asked(cluster, berth, proxy):
    operator, tried = berth(leader_elect=True, kubeconfig=proxy.kubeconfig(berth.kubeconfig)), []

    def lease(request):
        return "leases" in request.path and not tried.append(time.monotonic())

    proxy.inject(429, lease, times=inf).retry_after = 2
    cluster.wait_for(lambda: tried[1:])
    assert tried[1] - tried[0] >= 1.99
    assert operator.metric("berth_throttled_requests_total") >= 1


def test_a_budgets_429_does_not_count_as_throttling(cluster):
    cluster.add(node("a"), pod("web", on="a"))
    cluster.wait_phase("web", "Running")
    cluster.add(manifest("PodDisruptionBudget", "all", spec={"minAvailable": 1, "selector": {}}))
    path = f"/api/v1/namespaces/{cluster.namespace}/pods/web/eviction"
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "web"}}

    async def evict():
        async with Client(load_credentials(cluster.sandbox.kubeconfig)) as client:
            with pytest.raises(ApiError, match="429"):
                await client.request("POST", path, eviction, attempts=1)
            return client.throttled

    assert asyncio.run(evict()) == 0
