import asyncio
import time
from contextlib import asynccontextmanager

import msgspec

from berth.kube.reads.informer import Informer
from berth.model import wire
from berth.sandbox import Refused, Sandbox
from tests.support.relay import relayed_client, until
from tests.support.waiting import wait_for


class Counter(wire.Object):
    data: dict[str, int | None] = msgspec.field(default_factory=dict)
    """A ConfigMap's values are strings, so one with any data does not fit."""


class Mirror:
    """Follows one namespace's Secrets or ConfigMaps, and notes each call."""

    def __init__(self, client, path, shape=wire.Object, **options):
        self.names = {}
        self.calls = []
        others = "metadata.name!=kube-root-ca.crt"
        self.informer = Informer(client, path, shape, self.put, self.delete, field_selector=others, **options)

    def put(self, item):
        self.names[item.metadata.uid] = item.metadata.name
        self.calls.append(("put", item.metadata.name))

    def delete(self, uid):
        self.calls.append(("delete", self.names.pop(uid)))

    async def shows(self, *names):
        await until(lambda: sorted(self.names.values()) == sorted(names))

    @asynccontextmanager
    async def running(self):
        async with asyncio.TaskGroup() as tasks:
            task = tasks.create_task(self.informer.run())
            await until(self.informer.synced.is_set)
            yield self
            task.cancel()


def config_map(name, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


def path(cluster):
    return f"/api/v1/namespaces/{cluster.namespace}/configmaps"


def test_every_page_is_delivered_before_it_is_synced_and_changes_follow(cluster):
    names = [f"m{i}" for i in range(7)]
    cluster.add(*map(config_map, names))

    async def scenario():
        async with (
            relayed_client(cluster.sandbox) as (client, _),
            Mirror(client, path(cluster), page_size=2).running() as mirror,
        ):
            assert sorted(mirror.names.values()) == names
            cluster.delete("ConfigMap", "m0")
            cluster.add(config_map("new"))
            await mirror.shows(*names[1:], "new")

    asyncio.run(scenario())


def test_a_new_list_reports_what_was_deleted_in_the_gap_before_its_namesake(cluster):
    cluster.add(config_map("gone"), config_map("kept"), config_map("reborn"))

    async def scenario():
        async with relayed_client(cluster.sandbox) as (client, _):
            mirror = Mirror(client, path(cluster), page_size=1)
            async with mirror.running():
                mirror.calls.clear()
            cluster.delete("ConfigMap", "gone")
            cluster.delete("ConfigMap", "reborn")
            cluster.add(config_map("reborn"))
            # A new API server remembers no earlier version, so it answers the watch with 410.
            cluster.sandbox.restart_apiserver()
            async with mirror.running():
                await until(lambda: ("put", "reborn") in mirror.calls)
            assert mirror.calls[0] == ("put", "kept")
            assert sorted(mirror.calls[1:]) == [("delete", "gone"), ("delete", "reborn"), ("put", "reborn")]
            assert mirror.calls[-1] == ("put", "reborn")

    asyncio.run(scenario())


def test_a_watch_that_is_cut_mid_line_or_goes_silent_loses_nothing(cluster):
    cluster.add(config_map("first"))

    async def scenario():
        async with (
            relayed_client(cluster.sandbox) as (client, relay),
            Mirror(client, path(cluster), watch_seconds=1).running() as mirror,
        ):
            relay.cut_after(50_000)
            cluster.add(config_map("long", text="x" * 200_000))
            await mirror.shows("first", "long")
            relay.go_silent()
            cluster.add(config_map("unheard"))
            await mirror.shows("first", "long", "unheard")
            assert relay.faults == 2
            assert set(mirror.calls) == {("put", "first"), ("put", "long"), ("put", "unheard")}

    asyncio.run(scenario())


def test_an_object_that_cannot_be_decoded_fails_alone(cluster):
    cluster.add(config_map("bad-listed", a="b"), config_map("good"))

    async def scenario():
        async with (
            relayed_client(cluster.sandbox) as (client, _),
            Mirror(client, path(cluster), Counter).running() as mirror,
        ):
            cluster.add(config_map("bad-watched", a="b"), config_map("later"))
            await mirror.shows("good", "later")
            cluster.patch("ConfigMap", "good", {"data": {"turned": "bad"}})
            cluster.delete("ConfigMap", "good")
            await mirror.shows("later")

    asyncio.run(scenario())


def test_a_list_whose_page_token_expires_starts_again():
    forgetful = ["--watch-cache=false", "--etcd-compaction-interval=1s"]
    maps = "/api/v1/namespaces/default/configmaps"
    with Sandbox(controllers=(), kubelets=False, apiserver_args=forgetful) as sandbox:
        for name in "abc":
            sandbox.api.request("POST", maps, config_map(name))

        def expired(token):
            try:
                sandbox.api.request("GET", f"{maps}?limit=1&continue={token}")
            except Refused as error:
                return error.status == 410

        class Slow(Mirror):
            def put(self, item):
                if not self.calls:
                    # This token is no older than the informer's, so it expires no sooner.
                    token = sandbox.api.request("GET", f"{maps}?limit=1")["metadata"]["continue"]
                    sandbox.api.request("DELETE", f"{maps}/a")
                    wait_for(lambda: expired(token))
                super().put(item)

        async def scenario():
            async with (
                relayed_client(sandbox) as (client, _),
                Slow(client, maps, page_size=1).running() as mirror,
            ):
                assert sorted(mirror.names.values()) == ["b", "c"]

        asyncio.run(scenario())


def test_a_large_collection_comes_from_the_cache_only_if_that_is_known_to_be_current():
    maps, names = "/api/v1/namespaces/default/configmaps", [f"m{i}" for i in range(7)]

    async def pages_asked_for(sandbox):
        async with relayed_client(sandbox) as (client, _):
            answered, request = [], client.request

            async def noting(method, target, params, **options):
                body = await request(method, target, params=params, **options)
                answered.append(params.get("resourceVersionMatch", "continue" in params))
                return body

            client.request = noting
            async with Mirror(client, maps, page_size=4, large=3).running() as mirror:
                assert sorted(mirror.names.values()) == names
            return answered[1:]

    with Sandbox(controllers=(), kubelets=False) as sandbox:
        for name in names:
            sandbox.api.request("POST", maps, config_map(name))

        def just_after_a_change():
            sandbox.api.request("PATCH", f"{maps}/m0", {"data": {"at": str(time.time())}})
            return asyncio.run(pages_asked_for(sandbox)) == ["NotOlderThan", True]

        # The API server's own writes can come in between.
        wait_for(just_after_a_change)
        # The sandbox's etcd does not tell a cache about changes to other kinds.
        sandbox.api.request("POST", "/api/v1/namespaces/default/secrets", {"metadata": {"name": "other"}})
        assert asyncio.run(pages_asked_for(sandbox)) == [False, True]
