"""Fetches a collection in pages, asking for each while its caller works through the one before.

A list of the present moment may have to come from etcd, where the server decodes every object, even those
that a selector leaves out. So a large collection is first asked of the server's cache, no older than now.
"""

import asyncio
import re
from collections.abc import AsyncGenerator, Callable, Mapping
from typing import Any, Generic, TypeVar

import msgspec

from berth.kube.connection.client import Client
from berth.kube.connection.errors import UNREADABLE, ApiError, Unreachable
from berth.kube.connection.replies import is_ahead_of_the_server

T = TypeVar("T")

LARGE = 20_000
_TOKEN = re.compile(rb'\{"kind":"\w+","apiVersion":"[^"]+","metadata":\{[^{}]*"continue":"([\w=-]+)"')


class Metadata(msgspec.Struct, rename="camel"):
    """The metadata of a list, or the part of an object's metadata that identifies it."""

    uid: str = ""
    namespace: str = ""
    name: str = ""
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")
    remaining_item_count: int = 0


class Page(msgspec.Struct, Generic[T]):
    """One page of a list."""

    metadata: Metadata
    items: list[T] | None = None


def decode(data: bytes | msgspec.Raw, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=shape)
    except UNREADABLE as error:
        raise Unreachable(f"the reply is not from a Kubernetes API server: {error}") from error


async def pauses_to_confirm(client: Client, at_stake: bool) -> AsyncGenerator[None, None]:
    """Yields each time that the news of a kind's absence is to be checked.

    A server that is starting can deny a kind that it has, so one that is ready must say it again.
    With objects `at_stake` it is asked several times, since each request may reach another server.
    """
    pauses = [0.0]
    if at_stake:
        pauses += [0.5, 0.5]
    for pause in pauses:
        await asyncio.sleep(pause)
        await client.request("GET", "/readyz", attempts=1)
        yield


async def confirm_absent(client: Client, path: str, at_stake: bool) -> None:
    """Checks a 404 for a whole kind by asking again. Raises if the server does have the kind."""
    async for _ in pauses_to_confirm(client, at_stake):
        try:
            await client.request("GET", path, params={"limit": 1}, attempts=1)
        except ApiError as error:
            if error.status != 404:
                raise
        else:
            raise Unreachable("the API server answered 404 for a kind that it has")


class Listing:
    """One paged list of a collection."""

    def __init__(
        self, client: Client, path: str, params: Mapping[str, str | int], large: int = LARGE
    ) -> None:
        self._client, self._path, self._params, self._large = client, path, params, large

    async def pages(self, read: Callable[[bytes], Page[Any]]) -> AsyncGenerator[Page[Any], None]:
        body = await self._first()
        while True:
            # The token is at the very start, so the server can begin before this page is even decoded.
            early = _TOKEN.match(body)
            following = asyncio.create_task(self._after(early[1].decode())) if early else None
            try:
                await asyncio.sleep(0)
                yield (page := read(body))
                if not page.metadata.next_page:
                    return
                body = await (following or self._after(page.metadata.next_page))
            finally:
                if following is not None:
                    following.cancel()
                    await asyncio.gather(following, return_exceptions=True)

    async def _first(self) -> bytes:
        glimpse = await self._client.request("GET", self._path, params={"limit": 1})
        now = decode(glimpse, Page[msgspec.Raw]).metadata
        if now.remaining_item_count >= self._large:
            cached = {"resourceVersion": now.resource_version, "resourceVersionMatch": "NotOlderThan"}
            try:
                return await self._get(cached, attempts=1)
            except ApiError as error:
                # The cache is behind, or cannot tell: with etcd before 3.4.31 or 3.5.13, its version moves
                # only when an object of its kind does. An older list could show room that is taken.
                if not is_ahead_of_the_server(error):
                    raise
        return await self._get({})

    async def _after(self, token: str) -> bytes:
        return await self._get({"continue": token})

    async def _get(self, more: Mapping[str, str], attempts: int = 5) -> bytes:
        params = {**self._params, **more}
        return await self._client.request("GET", self._path, params=params, seconds=70, attempts=attempts)
