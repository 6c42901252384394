"""Follows every object of one kind, and tells its owner of each change.

It lists in pages and then watches from the list's version. A new list reports as deleted the UIDs that are
missing. It keeps no objects: the owner does.

A watch that fails, goes silent or ends early leaves a *gap*. A quiet watch proves nothing, and the server
ends one at its timeout whatever is still queued. So only one of these closes a gap:

- a new list, which is as new as etcd;
- for more than a page of objects, a watch that reaches the version that etcd had after the gap.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import aclosing
from typing import Any, Generic, TypeVar

import msgspec
import structlog

from berth.kube.connection import retry
from berth.kube.connection.client import Client
from berth.kube.connection.errors import UNREADABLE, ApiError, Unreachable, api_error
from berth.kube.connection.replies import is_ahead_of_the_server
from berth.kube.reads.listing import LARGE, Listing, Metadata, Page, decode

T = TypeVar("T")

_BATCH = 100
"""Listed objects handled between turns of the event loop."""
_SILENCE_GRACE = 5.0
_CATCH_UP_SECONDS = 3
"""The server sends a bookmark two seconds before a watch's timeout, which gives a quiet kind a version."""

log = structlog.get_logger(__name__)


class _Identity(msgspec.Struct):
    """What can be read of any object."""

    metadata: Metadata = msgspec.field(default_factory=Metadata)


class _Event(msgspec.Struct, Generic[T], gc=False):
    """A watch event: its type and its object."""

    type: str
    object: T


class Informer(Generic[T]):
    """Lists and watches one kind, and calls its owner for each change.

    `wire` is a msgspec Struct with `metadata.uid` and `metadata.resource_version`.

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
        page_size: int = 1000,
        large: int = LARGE,
        watch_seconds: int = 45,
    ) -> None:
        self.synced = asyncio.Event()
        """Clear whenever the owner's view may be behind: until the first list, and while a gap is open."""
        self.heard_at = time.monotonic()
        self._interrupt: asyncio.Timeout | None = None
        self.gaps = 0
        """How many there have been."""
        self._gaps_closed = -1
        self.version = ""
        """Where the next watch starts. Empty when a list must come first."""
        self._client = client
        self._on_put = on_put
        self._on_delete = on_delete
        self._selector = {
            k: v for k, v in (("fieldSelector", field_selector), ("labelSelector", label_selector)) if v
        }
        self._page_size, self._large = page_size, large
        self._watch_seconds = watch_seconds
        self._uids: set[str] = set()
        self._aim(path, wire)

    def _aim(self, path: str, wire: type[T]) -> None:
        self._path, self._wire, self.version = path, wire, ""
        self._decode_page = msgspec.json.Decoder(Page[wire]).decode  # type: ignore[valid-type]
        self._decode_event = msgspec.json.Decoder(_Event[wire]).decode  # type: ignore[valid-type]

    def __len__(self) -> int:
        return len(self._uids)

    @property
    def behind(self) -> bool:
        return self._gaps_closed != self.gaps

    def catch_up(self) -> None:
        """Clears `synced` until all that has happened so far has been delivered."""
        self.synced.clear()
        self.gaps += 1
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
        watched_from = ""
        try:
            await self._close_gaps()
            watched_from = self.version
            await self._follow()
        except (ApiError, Unreachable) as error:
            self._note_gap(error)
            if isinstance(error, ApiError) and (error.status == 410 or is_ahead_of_the_server(error)):
                log.info("Listing again, since the server no longer has our version", path=self._path)
                self.version = ""
            else:
                self._complain(error)
            # A watch that got somewhere resumes at once; anything else backs off.
            if not watched_from or self.version in ("", watched_from):
                raise

    def _complain(self, error: ApiError | Unreachable) -> None:
        log.warning("Cannot follow changes; will try again", path=self._path, error=str(error))

    def _note_gap(self, error: ApiError | Unreachable | None = None) -> None:
        self.gaps += 1
        self.synced.clear()

    async def _close_gaps(self) -> None:
        while self._gaps_closed != (gaps := self.gaps):
            if not (self.version and await self._watch_up_to_now()):
                await self._list()
            self._gaps_closed = gaps
        self.heard_at = time.monotonic()
        self.synced.set()

    async def _watch_up_to_now(self) -> bool:
        """Tries to catch up by watching. Returns False if a list is needed, or is the quicker way."""
        reply = await self._client.request("GET", self._path, params={"limit": 1}, seconds=10, attempts=1)
        present = decode(reply, Page[msgspec.Raw]).metadata
        goal = present.resource_version
        if goal == self.version:
            return True
        # A version past the present is from before etcd was restored.
        if present.remaining_item_count < self._page_size or _reaches(self.version, goal):
            return False
        await self._watch(_CATCH_UP_SECONDS, goal)
        return _reaches(self.version, goal)

    async def _follow(self) -> None:
        started, version = time.monotonic(), self.version
        try:
            async with asyncio.timeout(None) as self._interrupt:
                await self._watch(self._watch_seconds)
        except TimeoutError:
            return
        finally:
            self._interrupt = None
        lasted = time.monotonic() - started
        if lasted < 0.9 and self.version == version:
            raise Unreachable("the watch ended as soon as it began")
        if lasted < self._watch_seconds * 0.95:
            # The server ends the watch of a reader that falls behind, and all of them when it shuts down.
            self._note_gap()
        else:
            self.heard_at = time.monotonic()

    async def _drop_all(self) -> None:
        self.version = ""
        await _in_batches(self._delete, list(self._uids))

    async def _list(self) -> None:
        self.version = ""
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
        self.version = page.metadata.resource_version

    async def _watch(self, seconds: int, goal: str = "") -> None:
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
                if _reaches(self.version, goal):
                    return

    def _apply(self, line: bytes) -> None:
        event: _Event[Any]
        try:
            event = self._decode_event(line)
        except UNREADABLE:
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
        except UNREADABLE:
            page = decode(body, Page[msgspec.Raw])
            return Page(page.metadata, [self._read_object(raw) for raw in page.items or ()])

    def _read_object(self, raw: msgspec.Raw) -> T | _Identity:
        """Decodes one object. If it does not fit `wire`, logs that and returns only its identity.

        The other objects are not affected, and the owner keeps the last readable version.
        """
        try:
            return msgspec.json.decode(raw, type=self._wire)
        except UNREADABLE as error:
            identity = decode(raw, _Identity)
            name = f"{identity.metadata.namespace}/{identity.metadata.name}".lstrip("/")
            log.error("Skipping an object that cannot be read", path=self._path, name=name, error=str(error))
            return identity


def _reaches(version: str, goal: str) -> bool:
    """Whether the resource version is at least the goal. Versions that are not numbers never show that."""
    return version.isdecimal() and goal.isdecimal() and int(version) >= int(goal)


def _from_the_server(error: BaseException) -> bool:
    return isinstance(error, ApiError | Unreachable)


async def _in_batches(handle: Callable[[T], None], items: list[T]) -> None:
    for count, item in enumerate(items, 1):
        handle(item)
        if count % _BATCH == 0:
            await asyncio.sleep(0)
