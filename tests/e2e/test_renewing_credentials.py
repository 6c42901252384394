import asyncio

import pytest
import yaml

from berth.kube.connection import client as client_module
from berth.kube.connection.client import ApiError, Client
from berth.kube.connection.credentials import load_credentials
from berth.kube.election.lease import Elector
from tests.support.exec_plugin import PAST, ExecPlugin
from tests.support.relay import until


@pytest.fixture
def plugin(berth, tmp_path):
    plugin, config = ExecPlugin(tmp_path), yaml.safe_load(berth.kubeconfig.read_text())
    plugin.good_token, config["users"][0]["user"] = config["users"][0]["user"]["token"], plugin.user
    plugin.kubeconfig = tmp_path / "config"
    plugin.kubeconfig.write_text(yaml.safe_dump(config))
    yield plugin
    plugin.fails()


def test_a_plugin_that_fails_during_a_reload_is_run_again(plugin):
    plugin.issues(token="revoked")
    credentials = load_credentials(plugin.kubeconfig)
    plugin.fails()

    async def scenario():
        async with Client(credentials) as client:
            for _ in range(2):
                with pytest.raises(ApiError, match="401"):
                    await client.request("GET", "/api/v1/nodes", attempts=1)
            assert plugin.runs > 1
            plugin.issues(token=plugin.good_token)
            assert b"NodeList" in await client.request("GET", "/api/v1/nodes", attempts=20)

    asyncio.run(scenario())


def test_neither_the_lease_nor_other_requests_wait_for_a_slow_plugin(plugin, monkeypatch):
    monkeypatch.setattr(client_module, "_REFRESH_SECONDS", 0)
    plugin.issues(token=plugin.good_token, expirationTimestamp=PAST)
    credentials = load_credentials(plugin.kubeconfig)
    plugin.hangs()

    async def scenario():
        try:
            async with Client(credentials) as client, asyncio.timeout(20):
                elector = Elector(client, "berth-system", 60)
                await elector.try_once()
                await until(lambda: plugin.runs == 2)
                await elector.try_once()
                await client.request("GET", "/api/v1/nodes")
                assert (elector.leading, plugin.runs) == (True, 2)

                credentials.authorization = "Bearer revoked"
                with pytest.raises(ApiError, match="401"):
                    await elector.try_once()
        finally:
            plugin.fails()

    asyncio.run(scenario())
