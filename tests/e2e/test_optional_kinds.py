"""Kinds that a server may lack, may have in several versions, or may not let Berth read."""

import asyncio
from contextlib import asynccontextmanager

from berth.kube.connection.client import Client
from berth.kube.connection.credentials import load_credentials
from berth.kube.reads.discovery import Discovery
from berth.kube.reads.optional_informer import OptionalInformer
from berth.kube.reads.reading import read_world
from berth.model import wire
from berth.model.api.change import Change
from berth.model.api.kind import NOT_SERVED, Kind, Older
from berth.model.record import Record
from berth.testing import node, pod
from tests.support.parts import members, pod_group
from tests.support.paths import MANIFESTS
from tests.support.relay import until


class New(wire.Object):
    pass


class Old(wire.Object):
    pass


WIDGET = Kind(
    *("Widget", "example.com/v1", "widgets", New, repr, Record, Change.NONE),
    optional=True,
    older=(Older("v1beta1", Old),),
)


def serve(cluster, *versions):
    schema = {"openAPIV3Schema": {"type": "object"}}
    spec = {
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [
            {"name": v, "served": True, "storage": v == "v1beta1", "schema": schema} for v in versions
        ],
    }
    kind = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    cluster.apply(kind | {"metadata": {"name": "widgets.example.com"}, "spec": spec})
    cluster.kubectl("wait", "crd", "widgets.example.com", "--for=condition=Established")


@asynccontextmanager
async def following(kubeconfig):
    """Yields the informer, the wire type of each object, and every doubt so far."""
    types, doubts = {}, []

    def put(item):
        types[item.metadata.uid] = type(item)

    async with Client(load_credentials(kubeconfig)) as client, asyncio.TaskGroup() as tasks:
        informer = OptionalInformer(client, Discovery(client), WIDGET, put, types.pop, doubts.append)
        running = tasks.create_task(informer.run())
        await until(informer.synced.is_set)
        yield client, informer, types.values(), doubts
        running.cancel()


def test_a_kind_is_read_in_the_newest_version_that_is_served_as_that_changes(cluster):
    widget = {"apiVersion": "example.com/v1beta1", "kind": "Widget", "metadata": {"name": "w"}}

    async def read_once(client):
        return [type(item) for item in (await read_world(client, [WIDGET])).all("Widget")]

    async def scenario():
        async with following(cluster.kubeconfig) as (client, _, types, doubts):
            assert (doubts, await read_once(client)) == ([NOT_SERVED], [])
            serve(cluster, "v1beta1")
            cluster.add(widget)
            await until(lambda: list(types) == [Old] and doubts[-1] is None)
            assert await read_once(client) == [Old]
            # The server ends a kind's watches when its definition changes.
            serve(cluster, "v1beta1", "v1")
            await until(lambda: list(types) == [New] and doubts[-1] is None)
            assert await read_once(client) == [New]
            serve(cluster, "v1beta1")
            await until(lambda: list(types) == [Old] and doubts[-1] is None)

    asyncio.run(scenario())


def test_a_kind_is_in_doubt_only_once_it_is_served_and_until_it_may_be_watched(cluster, berth):
    def allow(*verbs):
        rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": "widgets"}}
        rule = {"apiGroups": ["example.com"], "resources": ["widgets"], "verbs": verbs}
        account = {"kind": "ServiceAccount", "name": "berth", "namespace": "berth-system"}
        role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "widgets"}
        binding = {"kind": "ClusterRoleBinding", "roleRef": role, "subjects": [account]}
        cluster.apply(rbac | {"kind": "ClusterRole", "rules": [rule]}, rbac | binding)

    async def scenario():
        async with following(berth.kubeconfig) as (_, informer, _, doubts):
            assert doubts == [NOT_SERVED]
            serve(cluster, "v1beta1")
            await until(lambda: "does not let it" in doubts[-1])
            allow("list")
            gaps = informer.gaps
            await until(lambda: informer.gaps >= gaps + 2)
            assert None not in doubts
            allow("list", "watch")
            await until(lambda: doubts[-1] is None)

    asyncio.run(scenario())


def test_under_a_role_that_lacks_an_optional_kind_other_pods_are_scheduled(cluster, berth):
    cluster.kubectl("apply", "-k", MANIFESTS / "podgroup")
    cluster.kubectl("wait", "crd", "--all", "--for=condition=Established")
    rules = cluster.get("ClusterRole", "berth")["rules"]
    older = [rule for rule in rules if "scheduling.x-k8s.io" not in rule["apiGroups"]]
    cluster.patch("ClusterRole", "berth", {"rules": older})
    cluster.add(node("a"), pod_group("g", 2), *members("g", 1, 1), pod("plain"))
    operator = berth()
    cluster.wait_bound("plain")
    assert cluster.wait_unscheduled("g0")["reason"] == "WaitingForGang"
    operator.wait_log("May not read a kind")
    operator.wait_log("patch podgroups/status.scheduling.x-k8s.io")
    cluster.patch("ClusterRole", "berth", {"rules": rules})
    cluster.wait_bound("g0")
