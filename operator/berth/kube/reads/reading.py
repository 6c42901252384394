"""Reads a cluster once, with the caller's own rights."""

import asyncio
import time
from collections.abc import Iterable
from datetime import datetime
from typing import Any
from urllib.parse import quote

import msgspec

from berth.kube.connection.client import Client, collection_path
from berth.kube.connection.errors import UNREADABLE, ApiError, Unreachable
from berth.kube.reads.discovery import Discovery
from berth.kube.reads.listing import Page
from berth.kube.reads.samples import cause_of, list_samples
from berth.kube.reads.version import read_version
from berth.model import wire
from berth.model.api.custom import is_custom
from berth.model.api.kind import NOT_SERVED, Kind, Source
from berth.model.api.server import ORACLE, spelled_version
from berth.model.nodes.load import NODE_SAMPLES, parse_sample
from berth.model.pods.pod import Pod
from berth.whatif.world import World

_SAMPLES_GRACE = 2.0
"""How long the metrics service may take beyond all other lists."""


async def read_world(client: Client, kinds: Iterable[Kind] = ()) -> World:
    """Lists every kind into a world.

    A kind that may not be listed gets a note. One that the server does not have is simply empty.
    """
    world, discovery = World.reading(kinds), Discovery(client)

    async def read(source: Source) -> list[Any]:
        served = await discovery.newest(source) if source.optional else source
        if served is None and is_custom(source):
            world.missing[source.key] = NOT_SERVED
        return await list_all(client, served) if served else []

    kept_by_the_server = {
        kind: source for kind, source in world.sources.items() if source is not NODE_SAMPLES
    }
    sampling = asyncio.create_task(_read_samples(client, discovery, world))
    listed = await asyncio.gather(*map(read, kept_by_the_server.values()), return_exceptions=True)
    try:
        await asyncio.wait_for(sampling, _SAMPLES_GRACE)
    except (ApiError, Unreachable, TimeoutError) as error:
        world.missing[NODE_SAMPLES.key] = cause_of(error)
    for kind, items in zip(kept_by_the_server, listed, strict=True):
        if not isinstance(items, BaseException):
            for item in items:
                world.add(kind, item)
        elif isinstance(items, ApiError) and items.status == 403:
            world.unread.append(kind)
        elif not (isinstance(items, ApiError) and items.status == 404 and kind not in ("Node", "Pod")):
            raise items
    try:
        world.version = await read_version(client)
    except (ApiError, Unreachable):
        world.note(
            f"the server's version, which could not be read and is taken to be {spelled_version(ORACLE)}"
        )
    return world


async def _read_samples(client: Client, discovery: Discovery, world: World) -> None:
    if await discovery.newest(NODE_SAMPLES) is None:
        world.missing[NODE_SAMPLES.key] = NOT_SERVED
        return
    for sample in await list_samples(client):
        if not parse_sample(sample).is_stale(time.time()):
            world.add(NODE_SAMPLES.key, sample)


def path_of(api_version: str, plural: str, namespace: str, name: str = "") -> str:
    inside = f"namespaces/{quote(namespace, safe='')}/{plural}" if namespace else plural
    return collection_path(api_version, inside) + (f"/{quote(name, safe='')}" if name else "")


async def list_all(client: Client, source: Source, namespace: str = "") -> list[Any]:
    path = path_of(source.api_version, source.plural, namespace)
    params: dict[str, str | int] = {"limit": 5000, "fieldSelector": source.field_selector or ""}
    items: list[Any] = []
    while True:
        body = await client.request("GET", path, params=params, seconds=70, attempts=3)
        try:
            page = msgspec.json.decode(body, type=Page[source.wire])  # type: ignore[name-defined]
        except UNREADABLE as error:
            raise Unreachable(f"cannot read the {source.plural}: {error}") from error
        items += page.items or ()
        if not page.metadata.next_page:
            return items
        params["continue"] = page.metadata.next_page


class _Series(wire.Wire):
    """The `series` of an event that has been repeated."""

    last_observed_time: datetime | None = None


class _Event(wire.Object):
    """An event's message, and when it was first and last seen."""

    message: str = ""
    event_time: datetime | None = None
    series: _Series | None = None


async def last_reported(client: Client, pod: Pod, message: str) -> float | None:
    """When an event last said this of the pod. None if it has expired, or may not be read."""
    source = Source("Event", "v1", "events", _Event, field_selector=f"involvedObject.uid={pod.uid}")
    try:
        events: list[_Event] = await list_all(client, source, pod.namespace)
    except ApiError:
        return None
    moments = (
        (e.series and e.series.last_observed_time) or e.event_time for e in events if e.message == message
    )
    return max((moment.timestamp() for moment in moments if moment), default=None)
