import asyncio
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
import yaml

from berth.engine.reasons import Stated, WaitReason, stated
from berth.engine.stored_reasons import last_wait
from berth.kube.connection.client import ApiError, Client
from berth.kube.connection.credentials import load_credentials
from berth.kube.writes.events import FAILED_SCHEDULING, Recorder
from berth.kube.writes.pods import PodWriter
from berth.kube.writes.writer import Writer
from berth.model.api.kinds import parse_object
from berth.testing import pod
from tests.support.relay import relayed_client


@asynccontextmanager
async def writing(cluster):
    """Everything submitted inside is written by the end."""
    async with relayed_client(cluster.sandbox) as (client, relay), asyncio.TaskGroup() as tasks:
        writer = Writer(client)
        running = tasks.create_task(writer.run())
        pods, outcomes = PodWriter(writer), []
        yield SimpleNamespace(
            client=client,
            relay=relay,
            drain=writer.drain,
            pods=pods,
            events=Recorder(writer),
            outcomes=outcomes,
            bind=lambda record, node: pods.bind(
                record, node, lambda: outcomes.append("bound"), outcomes.append
            ),
        )
        await writer.drain()
        running.cancel()


def created(cluster, name, **options):
    return parse_object(cluster.create(pod(name, **options)))


def test_a_binding_whose_reply_is_lost_is_found_to_have_applied(cluster):
    web = created(cluster, "web")

    async def scenario():
        async with writing(cluster) as w:
            await w.client.request("GET", "/version")  # So that the cut falls after the handshake.
            w.relay.cut_after(0)
            w.bind(web, "a")
        assert (w.relay.faults, w.outcomes) == (1, ["bound"])

    asyncio.run(scenario())
    assert cluster.node_of("web") == "a"


def test_a_pod_that_someone_else_bound_first_is_left_to_the_watch(cluster):
    web = created(cluster, "web", on="b")

    async def scenario():
        async with writing(cluster) as w:
            w.bind(web, "a")
        assert w.outcomes == []

    asyncio.run(scenario())


def test_a_refused_binding_of_a_pod_that_is_still_pending_fails(cluster):
    web = created(cluster, "web", spec={"schedulingGates": [{"name": "example.com/wait"}]})

    async def scenario():
        async with writing(cluster) as w:
            w.bind(web, "a")
        [message] = w.outcomes
        assert "schedulingGates" in message

    asyncio.run(scenario())


def test_no_write_touches_a_new_pod_of_the_same_name(cluster):
    old = created(cluster, "web")
    cluster.delete("Pod", "web", grace=0)
    new = cluster.create(pod("web"))

    async def scenario():
        async with writing(cluster) as w:
            w.pods.mark_waiting(old, stated("Unschedulable", "no room"), None)
            await w.drain()
            w.bind(old, "a")
        assert w.outcomes == []

    asyncio.run(scenario())
    assert cluster.get("Pod", "web")["metadata"]["resourceVersion"] == new["metadata"]["resourceVersion"]


def test_a_condition_in_flight_or_queued_never_lands_after_the_binding(cluster):
    records = [parse_object(made) for made in cluster.add_many(pod(f"p{i}") for i in range(40))]

    async def scenario():
        async with writing(cluster) as w:
            for record in records:
                w.pods.mark_waiting(record, stated("Unschedulable", "no room"), None)
            await asyncio.sleep(0)  # Some are now in flight, and the rest queued.
            for record in records:
                w.bind(record, "a")
        assert w.outcomes == ["bound"] * 40

    asyncio.run(scenario())
    assert {cluster.condition("Pod", r.name, "PodScheduled")["status"] for r in records} == {"True"}


def test_a_deposed_leaders_condition_does_not_land_on_a_pod_that_the_next_has_bound(cluster):
    web = created(cluster, "web")
    version = cluster.get("Pod", "web")["metadata"]["resourceVersion"]

    async def scenario():
        async with writing(cluster) as successor:
            successor.bind(web, "a")
        async with writing(cluster) as deposed:
            deposed.pods.saw(web.uid, version)
            deposed.pods.mark_waiting(web, stated("Unschedulable", "no room"), "b")

    asyncio.run(scenario())
    assert cluster.condition("Pod", "web", "PodScheduled")["status"] == "True"
    assert "nominatedNodeName" not in cluster.get("Pod", "web")["status"]


def test_a_condition_lands_on_a_pending_pod_that_has_changed_unseen(cluster):
    web = created(cluster, "web")
    version = cluster.get("Pod", "web")["metadata"]["resourceVersion"]
    cluster.patch("Pod", "web", {"metadata": {"labels": {"edited": "yes"}}})

    async def scenario():
        async with writing(cluster) as w:
            w.pods.saw(web.uid, version)
            for message in ("one", "two"):
                w.pods.mark_waiting(web, stated("Unschedulable", message), None)
                await w.drain()
                assert cluster.condition("Pod", "web", "PodScheduled")["message"] == message
            # The second write goes by the reply to the first.
            assert w.client.outcomes == {("PATCH", 409): 1, ("GET", 200): 1, ("PATCH", 200): 2}

    asyncio.run(scenario())


def test_a_condition_keeps_its_transition_time_and_a_nomination_is_set_kept_and_cleared(cluster):
    before = {"type": "PodScheduled", "status": "False", "lastTransitionTime": "2020-01-01T00:00:00Z"}
    web = created(cluster, "web", status={"conditions": [before]})

    async def scenario():
        async with writing(cluster) as w:
            for message, asked, expected in [("one", "a", "a"), ("two", None, "a"), ("three", "", None)]:
                w.pods.mark_waiting(web, stated("Unschedulable", message), asked)
                await w.drain()
                status = cluster.get("Pod", "web")["status"]
                assert status.get("nominatedNodeName") == expected
                assert status["conditions"][0].items() >= (before | {"message": message}).items()

    asyncio.run(scenario())


def test_the_stored_reason_comes_and_goes_in_the_same_request_as_the_condition(cluster):
    web, plain = created(cluster, "web"), stated("Unschedulable", "No room.")
    typed = WaitReason("Unschedulable", (Stated("No room."),), room_kept_on="a")

    async def scenario():
        async with writing(cluster) as w:
            w.pods.saw(web.uid, cluster.get("Pod", "web")["metadata"]["resourceVersion"])
            for why, conditions in [(plain, 1), (typed, 2), (typed, 2), (plain, 1)]:
                w.pods.mark_waiting(web, why, None)
                await w.drain()
                stored = cluster.get("Pod", "web")
                assert last_wait(parse_object(stored)) == why
                assert len(stored["status"]["conditions"]) == conditions
            assert w.client.outcomes == {("PATCH", 200): 3}

    asyncio.run(scenario())


def test_repeats_of_an_event_become_a_series_which_outlives_the_events_expiry(cluster):
    web = created(cluster, "web")

    async def scenario():
        async with writing(cluster) as w:
            for _ in range(3):
                w.events.on_pod(web, FAILED_SCHEDULING, "é" * 2000)
                await w.drain()
            [event] = cluster.events("web")
            assert event["series"]["count"] == 3
            assert event["note"].endswith("é ...")
            cluster.delete("Event", event["metadata"]["name"])
            w.events.on_pod(web, FAILED_SCHEDULING, "é" * 2000)
        assert [event["series"]["count"] for event in cluster.events("web")] == [4]

    asyncio.run(scenario())


def test_a_refused_token_is_read_again_and_the_request_goes_on(cluster, berth, tmp_path):
    config = yaml.safe_load(berth.kubeconfig.read_text())
    token = tmp_path / "token"
    token.write_text("stale")
    fresh, config["users"][0]["user"] = config["users"][0]["user"]["token"], {"tokenFile": str(token)}
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    credentials = load_credentials(tmp_path / "config")
    token.write_text(fresh + "\n")

    async def scenario():
        async with Client(credentials) as client:
            assert b"NodeList" in await client.request("GET", "/api/v1/nodes")
            with pytest.raises(ApiError) as refusal:
                await client.request("GET", "/api/v1/namespaces/default/pods/absent")
            assert (refusal.value.status, refusal.value.reason) == (404, "NotFound")

    asyncio.run(scenario())
