import asyncio
import json
from types import SimpleNamespace

import pytest

from berth.engine.settings import Settings
from berth.kube.connection.errors import Unreachable
from berth.service.options import Options
from berth.service.rights import check_rights, missing_for_placeholders, needed

OPTIONS = Options(Settings(), None, None, None, leader_elect=True)


class Reviewer:
    """Stands in for the client, and counts the requests that are open together."""

    credentials = SimpleNamespace(server="https://server", source="a test")

    def __init__(self, answer):
        self._answer = answer
        self.asked = self.open = self.most_open = 0

    async def request(self, method, path, body, **_):
        self.asked += 1
        self.open += 1
        self.most_open = max(self.most_open, self.open)
        await asyncio.sleep(0)
        self.open -= 1
        return json.dumps({"status": {"allowed": self._answer(body["spec"]["resourceAttributes"])}})


def test_every_right_is_asked_about_but_only_a_few_at_once():
    client = Reviewer(lambda right: (right["verb"], right["resource"]) != ("watch", "queues"))
    assert asyncio.run(check_rights(client, OPTIONS)) == ["watch queues.berth.dev"]
    assert (client.asked, client.most_open) == (len(list(needed(OPTIONS))), 4)


def test_a_server_that_does_not_answer_is_not_asked_about_the_rest():
    def time_out(_):
        raise Unreachable("timed out", sent=False)

    client = Reviewer(time_out)
    with pytest.raises(Unreachable):
        asyncio.run(check_rights(client, OPTIONS))
    assert client.asked == 4


def test_a_right_that_placeholders_need_is_named_with_its_namespace_and_is_not_fatal():
    client = Reviewer(lambda right: right["resource"] != "serviceaccounts")
    options = Options(Settings(placeholder_namespace="own"), None, None, None, leader_elect=True)
    assert asyncio.run(check_rights(client, options)) == []
    assert asyncio.run(missing_for_placeholders(client, options)) == ["get serviceaccounts in own"]
