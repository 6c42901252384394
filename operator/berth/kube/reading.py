"""Reads a cluster once, with the caller's own rights."""

import asyncio
from datetime import datetime
from typing import Any
from urllib.parse import quote

import msgspec

from berth.kube.client import Client, collection_path
from berth.kube.errors import ApiError, Unreachable
from berth.kube.listing import Page
from berth.model import wire
from berth.model.pod import Pod
from berth.whatif.world import SOURCES, Source, World


async def read_world(client: Client) -> World:
    """A kind that may not be listed is noted. One that the server does not have is simply empty."""
    world = World()
    listed = await asyncio.gather(
        *(list_all(client, source) for source in SOURCES.values()), return_exceptions=True
    )
    for kind, items in zip(SOURCES, listed, strict=True):
        if not isinstance(items, BaseException):
            for item in items:
                world.add(kind, item)
        elif isinstance(items, ApiError) and items.status == 403:
            world.unread.append(kind)
        elif not (isinstance(items, ApiError) and items.status == 404 and kind not in ("Node", "Pod")):
            raise items
    return world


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
        except msgspec.DecodeError as error:
            raise Unreachable(f"cannot read the {source.plural}: {error}") from error
        items += page.items or ()
        if not page.metadata.next_page:
            return items
        params["continue"] = page.metadata.next_page


class _Series(wire.Wire):
    last_observed_time: datetime | None = None


class _Event(wire.Object):
    message: str = ""
    event_time: datetime | None = None
    series: _Series | None = None


async def last_reported(client: Client, pod: Pod, message: str) -> float | None:
    """When an event last said this of the pod. None if it has expired, or may not be read."""
    source = Source("v1", "events", _Event, field_selector=f"involvedObject.uid={pod.uid}")
    try:
        events: list[_Event] = await list_all(client, source, pod.namespace)
    except ApiError:
        return None
    moments = (
        (e.series and e.series.last_observed_time) or e.event_time for e in events if e.message == message
    )
    return max((moment.timestamp() for moment in moments if moment), default=None)
