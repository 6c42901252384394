"""Follows every object of one kind, and tells its owner of each change.

It lists in pages and then watches from the list's version. A watch that ends, is cut or goes silent resumes
from the last whole event. If the server no longer has that version, it lists again, and reports as deleted
the UIDs that are missing. It keeps no objects: the owner does.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import aclosing
from typing import Any, Generic, TypeVar

import msgspec
import structlog

from berth.kube import retry
from berth.kube.client import Client
from berth.kube.errors import ApiError, Unreachable, api_error
from berth.kube.listing import LARGE, Listing, Metadata, Page, decode, is_ahead_of_the_server

T = TypeVar("T")

_BATCH = 100
"""Listed objects handled between turns of the event loop."""
_SILENCE_GRACE = 5.0
_CRD_POLL_SECONDS = 1.0

log = structlog.get_logger(__name__)


class _Identity(msgspec.Struct):
    """What can be read of any object."""

    metadata: Metadata = msgspec.field(default_factory=Metadata)


class _Event(msgspec.Struct, Generic[T], gc=False):
    type: str
    object: T


class Informer(Generic[T]):
    """`wire` is a msgspec Struct with `metadata.uid` and `metadata.resource_version`.

    The server ends each watch after `watch_seconds`, so a longer silence means that the connection is dead.
    """

    def __init__(
        self,
        client: Client,
        path: str,
        wire: type[T],
        on_put: Callable[[T], None],
        on_delete: Callable[[str], None],
        *,
        field_selector: str | None = None,
        label_selector: str | None = None,
        optional: bool = False,
        page_size: int = 1000,
        large: int = LARGE,
        watch_seconds: int = 45,
    ) -> None:
        self.synced = asyncio.Event()
        """Clear whenever the owner's view may be behind: during a list, and from a failure to catching up."""
        self.heard_at = time.monotonic()
        self._interrupt: asyncio.Timeout | None = None
        self._demands = 0
        self.version = ""
        """Where the next watch starts. Empty when a list must come first."""
        self._client = client
        self._path = path
        self._on_put = on_put
        self._on_delete = on_delete
        self._selector = {
            k: v for k, v in (("fieldSelector", field_selector), ("labelSelector", label_selector)) if v
        }
        self._optional, self._missing = optional, False
        self._page_size, self._large = page_size, large
        self._watch_seconds = watch_seconds
        self._uids: set[str] = set()
        self._wire = wire
        self._decode_page = msgspec.json.Decoder(Page[wire]).decode  # type: ignore[valid-type]
        self._decode_event = msgspec.json.Decoder(_Event[wire]).decode  # type: ignore[valid-type]

    def __len__(self) -> int:
        return len(self._uids)

    def catch_up(self) -> None:
        """Clears `synced` until all that has happened so far has been delivered.

        A quiet watch looks the same as a dead one, and has no version to compare. So a new, short watch is
        made: when the server ends it on time, it has sent all that it had.
        """
        self.synced.clear()
        self._demands += 1
        if self._interrupt is not None and not self._interrupt.expired():
            self._interrupt.reschedule(0)

    async def run(self) -> None:
        """Runs until cancelled, however long the server is away. An error in a callback ends it."""
        while True:
            # Each round starts with a fresh backoff.
            async for attempt in retry.retrying(None, on=_from_the_server):
                with attempt:
                    await self._round()

    async def _round(self) -> None:
        started, version, demands = time.monotonic(), self.version, self._demands
        try:
            if not self.version:
                await self._list()
            elif not await self._watch_unless_interrupted():
                return
            elif time.monotonic() - started < 0.9:
                # The server also ends the watch of a reader that falls behind.
                if self.version == version:
                    raise Unreachable("the watch ended as soon as it began")
                return
            self.heard_at = time.monotonic()
            if demands == self._demands:
                self.synced.set()
        except (ApiError, Unreachable) as error:
            if self._optional and isinstance(error, ApiError) and error.status == 404:
                await self._wait_for_the_crd()
                return
            # Pods that have no use for an optional kind must not wait for it.
            (self.synced.set if self._optional else self.synced.clear)()
            self._missing = self._optional
            if isinstance(error, ApiError) and (error.status == 410 or is_ahead_of_the_server(error)):
                log.info("Listing again, since the server no longer has our version", path=self._path)
                self.version = ""
            else:
                log.warning("Cannot follow changes; will try again", path=self._path, error=str(error))
            # A watch that got somewhere resumes at once; anything else backs off.
            if self.version in ("", version):
                raise

    async def _wait_for_the_crd(self) -> None:
        self._missing, self.version, self.heard_at = True, "", time.monotonic()
        await _in_batches(self._delete, list(self._uids))
        self.synced.set()
        await asyncio.sleep(_CRD_POLL_SECONDS)

    async def _list(self) -> None:
        if not self._missing:
            self.synced.clear()
        seen: set[str] = set()
        # A newcomer may have taken the name of an object that is gone, so it waits for the deletions.
        newcomers: list[Any] = []
        again = bool(self._uids)

        def take(item: Any) -> None:
            uid = item.metadata.uid
            seen.add(uid)
            if again and uid not in self._uids:
                newcomers.append(item)
            else:
                self._put(item)

        listing = Listing(self._client, self._path, {**self._selector, "limit": self._page_size}, self._large)
        try:
            async with aclosing(listing.pages(self._read_page)) as pages:
                async for page in pages:
                    await _in_batches(take, page.items or [])
        except ApiError as error:
            if error.status == 410:  # The page token expired. Fewer pages take less time.
                self._page_size *= 2
            raise
        await _in_batches(self._delete, list(self._uids - seen))
        await _in_batches(self._put, newcomers)
        self.version, self._missing = page.metadata.resource_version, False

    async def _watch_unless_interrupted(self) -> bool:
        try:
            async with asyncio.timeout(None) as self._interrupt:
                await self._watch(self._watch_seconds if self.synced.is_set() else 1)
        except TimeoutError:
            return False
        finally:
            self._interrupt = None
        return True

    async def _watch(self, seconds: int) -> None:
        params: dict[str, str | int] = {
            **self._selector,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self.version,
            "timeoutSeconds": seconds,
        }
        stream = self._client.stream(self._path, params, silence=seconds + _SILENCE_GRACE)
        # What is left here when the stream ends is half an event. The next watch sends it again.
        rest = b""
        async with aclosing(stream):
            async for chunk in stream:
                *lines, rest = (rest + chunk).split(b"\n")
                for count, line in enumerate(lines, 1):
                    if line:
                        self._apply(line)
                    if count % _BATCH == 0:
                        await asyncio.sleep(0)

    def _apply(self, line: bytes) -> None:
        event: _Event[Any]
        try:
            event = self._decode_event(line)
        except ValueError:
            raw = decode(line, _Event[msgspec.Raw])
            whole = raw.type in ("ADDED", "MODIFIED")
            event = _Event(
                raw.type, self._read_object(raw.object) if whole else decode(raw.object, _Identity)
            )
        if event.type == "ERROR":
            raise api_error(decode(line, _Event[msgspec.Raw]).object)
        if event.type == "DELETED":
            self._delete(event.object.metadata.uid)
        elif event.type != "BOOKMARK":
            self._put(event.object)
        self.version, self.heard_at = event.object.metadata.resource_version, time.monotonic()

    def _put(self, item: Any) -> None:
        if type(item) is not _Identity:
            self._uids.add(item.metadata.uid)
            self._on_put(item)

    def _delete(self, uid: str) -> None:
        if uid in self._uids:
            self._uids.remove(uid)
            self._on_delete(uid)

    def _read_page(self, body: bytes) -> Page[Any]:
        try:
            return self._decode_page(body)
        except ValueError:
            page = decode(body, Page[msgspec.Raw])
            return Page(page.metadata, [self._read_object(raw) for raw in page.items or ()])

    def _read_object(self, raw: msgspec.Raw) -> T | _Identity:
        """An object that does not fit `wire` fails alone, and its owner keeps the last readable version."""
        try:
            return msgspec.json.decode(raw, type=self._wire)
        except ValueError as error:
            identity = decode(raw, _Identity)
            name = f"{identity.metadata.namespace}/{identity.metadata.name}".lstrip("/")
            log.error("Skipping an object that cannot be read", path=self._path, name=name, error=str(error))
            return identity


def _from_the_server(error: BaseException) -> bool:
    return isinstance(error, ApiError | Unreachable)


async def _in_batches(handle: Callable[[T], None], items: list[T]) -> None:
    for count, item in enumerate(items, 1):
        handle(item)
        if count % _BATCH == 0:
            await asyncio.sleep(0)
