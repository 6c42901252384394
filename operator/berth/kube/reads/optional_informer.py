"""Follows a kind that the server may not have, may have in an older version, or may not let Berth read.

Pods that have no use for the kind must not wait for it. So `synced` is set as soon as an attempt to read it
fails, and the owner is told not to trust what it has until the gap is closed.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import aclosing
from typing import Any

import structlog

from berth.kube.connection.client import Client, collection_path
from berth.kube.connection.errors import ApiError, Unreachable
from berth.kube.reads.discovery import Discovery
from berth.kube.reads.informer import Informer
from berth.kube.reads.listing import pauses_to_confirm
from berth.model.api.kind import CATCHING_UP, NOT_SERVED, Source

_NO_RIGHT = "Berth's role does not let it list and watch them"
_POLL_SECONDS = 2.0

log = structlog.get_logger(__name__)


class OptionalInformer(Informer[Any]):
    """An informer for a kind that the server may not have, or may not let Berth read.

    `on_doubt` is given the reason why the objects are not known to be current, or None once they are.
    """

    def __init__(
        self,
        client: Client,
        discovery: Discovery,
        source: Source,
        on_put: Callable[[Any], None],
        on_delete: Callable[[str], None],
        on_doubt: Callable[[str | None], None],
    ) -> None:
        path = collection_path(source.api_version, source.plural)
        super().__init__(client, path, source.wire, on_put, on_delete, field_selector=source.field_selector)
        self._discovery, self._source, self._on_doubt = discovery, source, on_doubt
        self._served: Source | None = source
        self._refused = False
        self._hurry = asyncio.Event()

    @property
    def behind(self) -> bool:
        """Whether it has yet to catch up. A kind that is refused or not served is not worth waiting for."""
        return super().behind and self._served is not None and not self._refused

    def catch_up(self) -> None:
        if self._served is not None and not self._refused:
            self._on_doubt(CATCHING_UP)
        if not self._refused:
            super().catch_up()
            self._hurry.set()

    async def _close_gaps(self) -> None:
        # A newer version can come with no gap in the watch of an older one.
        while self._gaps_closed != self.gaps or self._served is not self._source:
            self._hurry.clear()
            if await self._locate():
                break
            self._refused, self.heard_at = False, time.monotonic()
            self._on_doubt(NOT_SERVED)
            self.synced.set()
            await self._pause()
        if self._refused:
            # The right to list is not the right to watch, and a list alone is soon out of date.
            await self._try_to_watch()
        await super()._close_gaps()
        if self._refused:
            log.info("Reading a kind that was refused before", path=self._path)
        self._refused = False
        self._on_doubt(None)

    async def _locate(self) -> bool:
        """Turns to the newest version that is served. False if there is none."""
        served = await self._discovery.newest(self._source, 0 if self._uids else 1)
        if served is None and self._served is not None:
            async for _ in pauses_to_confirm(self._client, at_stake=bool(self._uids)):
                if served := await self._discovery.newest(self._source, max_age=0):
                    break
            else:
                await self._drop_all()
        if served is not None and served is not self._served:
            self._on_doubt(CATCHING_UP)
            self._aim(collection_path(served.api_version, served.plural), served.wire)
            self.gaps += 1
        self._served = served
        return served is not None

    async def _try_to_watch(self) -> None:
        params = {"watch": "true", "timeoutSeconds": "1"}
        async with aclosing(self._client.stream(self._path, params, silence=10)) as stream:
            await anext(stream, None)

    async def _pause(self) -> None:
        try:
            async with asyncio.timeout(_POLL_SECONDS):
                await self._hurry.wait()
        except TimeoutError:
            return

    def _note_gap(self, error: ApiError | Unreachable | None = None) -> None:
        self.gaps += 1
        self._on_doubt(_NO_RIGHT if _is_refusal(error) else CATCHING_UP)
        self.synced.set()

    def _complain(self, error: ApiError | Unreachable) -> None:
        if not _is_refusal(error):
            super()._complain(error)
        elif not self._refused:
            message = "May not read a kind; the pods that need it wait until Berth's role allows that"
            log.warning(message, path=self._path, error=str(error))
        self._refused = _is_refusal(error)


def _is_refusal(error: Exception | None) -> bool:
    return isinstance(error, ApiError) and error.status == 403
