"""Which version of a kind the server has.

A list cannot tell: without the right to it, the answer is 403 whether or not the kind exists.
"""

import asyncio
import time
from typing import TypeVar

import msgspec

from berth.kube.connection.client import Client
from berth.kube.connection.errors import ApiError
from berth.kube.reads.listing import decode
from berth.model.api.kind import Source

S = TypeVar("S", bound=Source)


class _Version(msgspec.Struct, rename="camel"):
    """One served version of an API group."""

    group_version: str


class _Named(msgspec.Struct):
    """An API group or a resource in a discovery reply."""

    name: str
    versions: list[_Version] | None = None


class _Index(msgspec.Struct):
    """A discovery reply: the server's groups, or the resources of one group version."""

    groups: list[_Named] | None = None
    resources: list[_Named] | None = None


class Discovery:
    """Asks the server which versions of a kind it serves. Questions close in time share requests."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._answers: dict[str, tuple[float, _Index]] = {}
        self._turns: dict[str, asyncio.Lock] = {}

    async def newest(self, source: S, max_age: float = 1.0) -> S | None:
        since = time.monotonic() - max_age
        groups = (await self._index("/apis", since)).groups or ()
        served = {"v1", *(each.group_version for group in groups for each in group.versions or ())}
        for version in (each for each in source.versions if each.api_version in served):
            index = await self._index(f"/{'apis' if version.group else 'api'}/{version.api_version}", since)
            if any(resource.name == version.plural for resource in index.resources or ()):
                return version
        return None

    async def _index(self, path: str, since: float) -> _Index:
        async with self._turns.setdefault(path, asyncio.Lock()):
            if path not in self._answers or self._answers[path][0] < since:
                asked = time.monotonic()
                try:
                    index = decode(await self._client.request("GET", path, seconds=10, attempts=3), _Index)
                except ApiError as error:
                    if error.status != 404:
                        raise
                    index = _Index()
                self._answers[path] = asked, index
            return self._answers[path][1]
