"""After a gap in what it hears, Berth acts only on evidence: of what was written, and of what is gone."""

import asyncio
from contextlib import asynccontextmanager
from math import inf

import pytest

from berth.kube.connection.client import Client
from berth.kube.connection.credentials import load_credentials
from berth.kube.connection.errors import Unreachable
from berth.kube.reads.discovery import Discovery
from berth.kube.reads.informer import Informer
from berth.kube.reads.optional_informer import OptionalInformer
from berth.kube.writes.policies import KnownPolicies
from berth.model import wire
from berth.model.api.kinds import kind_for
from berth.model.gangs.gang import PodGroup
from berth.testing import node, pod, policy
from tests.support.parts import drain, manifest, members, pod_group
from tests.support.paths import MANIFESTS
from tests.support.relay import until

GROUPS = "/apis/scheduling.x-k8s.io/v1alpha1/podgroups"


def watch_of(plural):
    return lambda request: request.is_watch and request.path.endswith(f"/{plural}")


def list_of(plural):
    return lambda request: not request.is_watch and request.path.endswith(f"/{plural}")


@pytest.fixture
def kubeconfig(berth, proxy):
    return proxy.kubeconfig(berth.kubeconfig)


@pytest.fixture
def pod_groups(cluster):
    cluster.kubectl("apply", "-k", MANIFESTS / "podgroup")
    cluster.kubectl("wait", "crd", "--all", "--for=condition=Established")


@asynccontextmanager
async def following(kubeconfig, path, **options):
    """Yields an informer that is synced, and the names that it has delivered and not taken back."""
    names = {}

    def put(item):
        names[item.metadata.uid] = item.metadata.name

    async with Client(load_credentials(kubeconfig)) as client, asyncio.TaskGroup() as tasks:
        if path == GROUPS:
            informer = OptionalInformer(
                client, Discovery(client), kind_for(PodGroup), put, names.pop, lambda _: None
            )
        else:
            informer = Informer(client, path, wire.Object, put, names.pop, **options)
        running = tasks.create_task(informer.run())
        await until(informer.synced.is_set)
        yield informer, names.values()
        running.cancel()


def test_a_new_leader_whose_watches_lag_does_not_give_out_room_twice(cluster, berth, proxy, kubeconfig):
    cluster.add(node("a"), pod("late", cpu=3, spec={"nodeSelector": {"open": "yes"}}))
    leader = berth(leader_elect=True)
    proxy.inject("lag", watch_of("pods"), times=inf)
    berth(leader_elect=True, kubeconfig=kubeconfig)
    cluster.add(pod("unseen", cpu=3))
    cluster.wait_bound("unseen")
    cluster.kubectl("label", "node", "a", "open=yes")
    cluster.wait_unscheduled("late", "Insufficient cpu")
    assert leader.stop() == 0
    cluster.wait_for(lambda: any(request.is_write and "events" in request.path for request in proxy.requests))
    assert cluster.node_of("late") is None


def test_after_a_reconnect_a_lagging_watch_does_not_hide_room_that_is_taken(
    cluster, berth, proxy, kubeconfig
):
    cluster.add(node("a"), pod("late", cpu=3, spec={"nodeSelector": {"open": "yes"}}))
    operator = berth(kubeconfig=kubeconfig)
    cluster.wait_unscheduled("late")
    outage = proxy.inject(503, lambda request: request.path == "/api/v1/pods", times=inf)
    proxy.inject("lag", watch_of("pods"), times=inf)
    proxy.cut_watches("/pods")
    operator.wait_log("Cannot follow changes")
    cluster.add(pod("unseen", cpu=3, on="a"))
    cluster.kubectl("label", "node", "a", "open=yes")
    outage.lift()
    cluster.wait_for(lambda: cluster.node_of("late") or cluster.events("late")[1:])
    assert cluster.node_of("late") is None


def test_after_a_reconnect_the_policies_are_read_before_any_decision(cluster, berth, proxy, kubeconfig):
    cluster.add(node("a", cpu=64), node("b"))
    operator = berth(kubeconfig=kubeconfig)
    cluster.wait_for(lambda: proxy.is_watching("/pods"))
    unread = proxy.inject("hold", list_of("schedulingpolicies"), times=inf)
    proxy.cut_watches("/pods")
    operator.wait_log("Cannot follow changes")
    cluster.add(policy("only-b", nodeSelector={"matchLabels": {"kubernetes.io/hostname": "b"}}))
    proxy.requests.clear()
    proxy.cut_watches("/pods")
    cluster.add(pod("p", cpu=1))
    cluster.wait_for(
        lambda: cluster.node_of("p") or operator.metric('scheduler_pending_pods{queue="active"}')
    )
    cluster.wait_for(lambda: any(r.query.get("timeoutSeconds") == "45" for r in proxy.requests))
    unread.lift()
    assert cluster.wait_bound("p") == "b"


def test_after_a_reconnect_pod_groups_are_tried_before_any_decision(
    cluster, berth, proxy, kubeconfig, pod_groups
):
    cluster.add(node("a"), pod_group("g", 1))
    berth(kubeconfig=kubeconfig)
    cluster.wait_for(lambda: proxy.is_watching("/podgroups") and proxy.is_watching("/pods"))
    outage = proxy.inject(503, lambda request: request.path == "/api/v1/pods", times=inf)
    longer = proxy.inject(429, lambda request: request.path == GROUPS)
    longer.retry_after = 5
    proxy.cut_watches()
    cluster.wait_for(lambda: outage.hits and longer.hits)
    cluster.patch("PodGroup", "g", {"spec": {"minMember": 2}})
    cluster.add(*members("g", 1))
    outage.lift()
    assert cluster.wait_unscheduled("g0")["reason"] == "WaitingForGang"


@pytest.mark.parametrize("page_size", [1000, 1], ids=["few objects", "many"])
def test_a_watch_that_ends_on_time_is_no_evidence(cluster, proxy, kubeconfig, page_size):
    cluster.add(node("a"), node("b"))
    proxy.inject("lag", watch_of("nodes"), times=inf)

    async def scenario():
        async with following(kubeconfig, "/api/v1/nodes", page_size=page_size) as (informer, names):
            cluster.add(node("c"))
            cluster.delete("Node", "a")
            informer.catch_up()
            await until(informer.synced.is_set)
            assert sorted(names) == ["b", "c"]

    asyncio.run(scenario())


def test_many_objects_are_not_listed_again_if_their_watch_reaches_the_present(cluster, proxy, kubeconfig):
    cluster.add(node("a"), node("b"))
    lag = proxy.inject("lag", watch_of("nodes"), times=inf)

    async def scenario():
        async with following(kubeconfig, "/api/v1/nodes", page_size=1) as (informer, names):
            await until(lambda: lag.hits)
            cluster.add(node("c"))
            # So that the present is past the last change to a node.
            cluster.add(manifest("ConfigMap", "other"))
            proxy.requests.clear()
            informer.catch_up()
            await until(lambda: lag.hits == 2)
            lag.lift()
            await until(lambda: "c" in names)
            cluster.add(node("d"))
            await until(informer.synced.is_set)
            assert [request.query for request in proxy.requests if not request.is_watch] == [{"limit": "1"}]

    asyncio.run(scenario())


def test_a_watch_that_the_server_ends_early_is_a_gap(cluster, proxy, kubeconfig):
    cluster.add(node("a"))

    async def scenario():
        async with following(kubeconfig, "/api/v1/nodes") as (informer, names):
            cluster.add(node("b"))
            await until(lambda: "b" in names)
            proxy.inject("lag", watch_of("nodes"), times=inf)
            away = proxy.inject("hold", list_of("nodes"))
            proxy.end_watches()
            await until(lambda: not informer.synced.is_set())
            cluster.add(node("c"))
            away.lift()
            await until(informer.synced.is_set)
            assert "c" in names

    asyncio.run(scenario())


def test_a_version_that_the_server_never_reached_is_not_taken_for_the_present(cluster, proxy, kubeconfig):
    """As after etcd is restored from a backup."""
    cluster.add(node("a"), node("b"))
    proxy.inject("lag", watch_of("nodes"), times=inf)

    async def scenario():
        async with following(kubeconfig, "/api/v1/nodes", page_size=1) as (informer, names):
            cluster.add(node("c"))
            informer.version = str(10**12)
            informer.catch_up()
            await until(informer.synced.is_set)
            assert "c" in names

    asyncio.run(scenario())


@pytest.mark.parametrize("ready", [False, True], ids=["a server that is starting", "one of several servers"])
def test_a_false_404_deletes_no_pod_group(cluster, proxy, kubeconfig, pod_groups, ready):
    cluster.add(pod_group("g", 2))

    async def scenario():
        async with following(kubeconfig, GROUPS) as (informer, names):
            await until(lambda: any(request.is_watch for request in proxy.requests))
            starting = proxy.inject(500, lambda request: request.path == "/readyz", times=0 if ready else inf)
            false = proxy.inject(
                404, lambda request: GROUPS.startswith(f"{request.path}/"), times=2 if ready else 5
            )
            informer.catch_up()
            await until(lambda: not names or (false.hits == false.times and informer.synced.is_set()))
            assert list(names) == ["g"]
            starting.lift()
            cluster.add(pod_group("h", 2))
            await until(lambda: "h" in names)

    asyncio.run(scenario())


def test_pod_groups_whose_crd_went_unseen_are_dropped(cluster, proxy, kubeconfig, pod_groups):
    cluster.add(pod_group("g", 2))
    proxy.inject("lag", watch_of("podgroups"), times=inf)

    async def scenario():
        async with following(kubeconfig, GROUPS) as (informer, names):
            assert list(names) == ["g"]
            cluster.kubectl("delete", "-k", MANIFESTS / "podgroup")
            informer.catch_up()
            await until(lambda: not names and informer.synced.is_set())

    asyncio.run(scenario())


def test_a_404_from_just_before_the_server_was_ready_drops_no_policy(cluster, proxy, kubeconfig):
    cluster.add(drain())
    proxy.inject(404, list_of("evictionpolicies"))

    async def listed():
        async with Client(load_credentials(kubeconfig)) as client:
            known = KnownPolicies(client, "evictionpolicies")
            await known.list_again()
            return known.present

    with pytest.raises(Unreachable, match="404 for a kind that it has"):
        asyncio.run(listed())
    assert [each.name for each in asyncio.run(listed())] == ["drain"]
