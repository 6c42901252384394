"""Room stays held exactly when a write may have applied."""

import asyncio
import time
from math import inf

import pytest

from berth.engine.decisions import Evict
from berth.kube.connection.client import Client
from berth.kube.connection.credentials import load_credentials
from berth.kube.writes.removal import RemovalWrite, Victim
from berth.kube.writes.writer import Writer
from berth.model.api.kinds import parse_object
from berth.testing import node, pod, policy
from tests.support.extender import Extender
from tests.support.parts import drain, manifest


def in_doubt(cluster, kubeconfig, respects_budgets=True):
    """Has the pod `web` evicted from the node `a`, which must fail."""
    web, [taint] = parse_object(cluster.get("Pod", "web")), parse_object(cluster.get("Node", "a")).taints
    evict = Evict(pod=web, taint=taint, policy="drain", message="drained", respects_budgets=respects_budgets)
    ends = []

    async def scenario():
        async with Client(load_credentials(kubeconfig)) as client:
            writer = Writer(client)
            victim = Victim(evict.pod, evict.message)
            writer.submit(RemovalWrite(writer, evict, victim, lambda: True, lambda *end: ends.append(end)))
            await writer.drain()

    asyncio.run(scenario())
    [(refusal, doubt)] = ends
    assert refusal
    return doubt


@pytest.fixture
def drained(cluster):
    cluster.add(node("a", taints=["maintenance:NoSchedule"]), pod("web", on="a", labels={"app": "web"}))
    cluster.wait_phase("web", "Running")


def test_the_eviction_of_a_pod_with_two_budgets_surely_failed(cluster, drained):
    spec = {"minAvailable": 0, "selector": {}}
    cluster.add(*(manifest("PodDisruptionBudget", name, spec=spec) for name in ("first", "second")))
    assert not in_doubt(cluster, cluster.kubeconfig)


def test_a_removal_is_in_doubt_only_if_its_last_request_was_sent(cluster, berth, proxy, drained):
    kubeconfig = proxy.kubeconfig(berth.kubeconfig)
    for ending, respects_budgets, expected in [
        ("/nodes", True, False),
        ("/web/status", False, False),
        ("/web/eviction", True, True),
        ("/web", False, True),
    ]:
        proxy.inject(504, lambda request, ending=ending: request.path.endswith(ending))
        assert in_doubt(cluster, kubeconfig, respects_budgets) is expected, ending


def test_an_eviction_is_not_tried_again_sooner_than_the_server_asked(cluster, berth, proxy, drained):
    tried = []

    def eviction(request):
        return request.path.endswith("/eviction") and not tried.append(time.monotonic())

    proxy.inject(429, eviction, times=inf).retry_after = 3
    cluster.add(node("spare"), drain(alsoEvict=["Unmanaged"]))
    berth(kubeconfig=proxy.kubeconfig(berth.kubeconfig))
    cluster.wait_for(lambda: tried[1:])
    assert tried[1] - tried[0] >= 3


def test_a_gateways_error_on_an_extenders_bind_keeps_the_room(cluster, berth):
    with Extender(cluster) as extender:
        extender.canned["bind"] = 504, {}, "upstream timed out"
        binder = {"urlPrefix": extender.url, "bindVerb": "bind"}
        cluster.add(node("a"), policy("p", podSelector={"matchLabels": {"by": "it"}}, extenders=[binder]))
        operator = berth()
        cluster.add(pod("slow", cpu=3, labels={"by": "it"}))
        cluster.wait_for(lambda: extender.calls)
        cluster.add(pod("next", cpu=3))
        cluster.wait_unscheduled("next", "Insufficient cpu")
        extender.bind(extender.calls[0][1])
        cluster.wait_event("slow", "Scheduled")
        assert (cluster.placements(), len(extender.calls)) == ({"slow": "a"}, 1)
        assert "Cannot bind" not in operator.logs()
