"""The HTTP session through which kopf reaches the API server.

kopf stops the operator at a reply that it does not expect: a 404 for a kind whose CRD has just gone, an error
in a watch, or a gateway's page. None of those is a reason to stop scheduling, so this session turns each into
something that kopf does recover from.
"""

import asyncio
from collections.abc import AsyncIterator
from typing import Any, cast

import aiohttp
import msgspec

from berth.kube.connection.client import JSON, Client
from berth.kube.connection.errors import UNREADABLE, is_json_object

_LIST_AGAIN = b'{"type": "ERROR", "object": {"code": 410}}'


def open_session(client: Client) -> aiohttp.ClientSession:
    credentials = client.credentials

    async def sign(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        request.server_hostname = credentials.tls_server_name
        if credentials.authorization:
            request.headers["Authorization"] = credentials.authorization
        response = await send(request)
        if response.status == 401:
            # kopf logs in again next, with no pause of its own.
            await asyncio.gather(client.reload_credentials(), asyncio.sleep(1))
        return response

    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, ssl=credentials.tls),
        headers={"User-Agent": client.user_agent},
        proxy=credentials.proxy,
        middlewares=(_recoverable, sign),
    )


async def _recoverable(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    try:
        response = await send(request)
        if response.status == 200 and request.url.query.get("watch"):
            response.content = cast(aiohttp.StreamReader, _Watch(response.content))
            return response
        body = await response.read()
    except aiohttp.ClientError as error:
        raise aiohttp.ClientConnectionError(str(error)) from error
    # In discovery, at /apis/GROUP/VERSION, a 404 is how kopf learns that a group's last CRD has gone.
    group_is_gone = response.status == 404 and request.url.parts[-3:-2] == ("apis",)
    if (group_is_gone or response.status in (200, 401, 429)) and _kopf_can_read(response, body):
        return response
    raise aiohttp.ClientConnectionError(f"the API server answered {response.status}")


def _kopf_can_read(response: aiohttp.ClientResponse, body: bytes) -> bool:
    # A gateway may give a date here, and kopf takes it for a number.
    if not response.headers.get("Retry-After", "0").isdecimal():
        return False
    if response.content_type == JSON:
        return is_json_object(body)
    return response.status != 200 and body.isascii()


class _Event(msgspec.Struct):
    """A watch event, of which only the type is read."""

    type: str


class _Watch:
    """A watch's body, in which anything but a whole, ordinary event tells kopf to list again."""

    def __init__(self, body: aiohttp.StreamReader) -> None:
        self._body = body

    def __getattr__(self, name: str) -> Any:
        return getattr(self._body, name)

    async def iter_chunked(self, size: int) -> AsyncIterator[bytes]:
        rest = b""
        async for chunk in self._body.iter_chunked(size):
            *lines, rest = (rest + chunk).split(b"\n")
            for line in filter(None, lines):
                yield (line if _is_ordinary(line) else _LIST_AGAIN) + b"\n"


def _is_ordinary(line: bytes) -> bool:
    try:
        return msgspec.json.decode(line.decode(), type=_Event).type != "ERROR"
    except UNREADABLE:
        return False
