"""The writes that plugins want before a Binding, or after a try that came to nothing."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple
from urllib.parse import quote

from berth.engine.decisions import WriteRefused
from berth.kube.connection.client import JSON, MERGE_PATCH, STRATEGIC_PATCH, Client, collection_path
from berth.kube.connection.errors import ApiError, Unreachable
from berth.kube.connection.replies import may_have_applied
from berth.kube.writes.binding import DOUBT_SECONDS
from berth.kube.writes.writer import Failure, Rank, Write, Writer
from berth.model.api.kinds import kind_of
from berth.model.values.text import timestamp
from berth.plugins import Patch
from berth.plugins.writes import NOW, Creation, Merge, PodStatus

OnEnd = Callable[[WriteRefused | None], None]


class _Request(NamedTuple):
    """The HTTP request that makes one patch."""

    method: str
    path: str
    body: dict[str, Any]
    content_type: str


class Patches(Write):
    """A write that makes one pod's patches in order.

    A plain `Patch` carries the version that it was made on, so a retry takes nothing twice.
    """

    rank = Rank.BINDING
    attempts = 8

    def __init__(self, patches: Iterable[Patch], on_end: OnEnd) -> None:
        self._left, self._on_end = deque(_requests(patches)), on_end
        self._made, self._doubt_ends = 0, 0.0

    async def attempt(self, client: Client) -> None:
        while self._left:
            method, path, body, content_type = self._left[0]
            try:
                await client.request(method, path, body, content_type=content_type, attempts=1)
            except (ApiError, Unreachable) as failure:
                if content_type == STRATEGIC_PATCH and may_have_applied(failure):
                    self._doubt_ends = time.monotonic() + DOUBT_SECONDS
                if not (
                    method == "POST" and isinstance(failure, ApiError) and failure.reason == "AlreadyExists"
                ):
                    raise
            self._left.popleft()
            self._made, self._doubt_ends = self._made + 1, 0.0

    def finished(self, failure: Failure | None) -> None:
        if failure is None:
            self._on_end(None)
            return
        refusal = WriteRefused(failure.message if isinstance(failure, ApiError) else str(failure), self._made)
        # What was reserved stays so for as long as a write that no version guards could still land.
        if (doubt := self._doubt_ends - time.monotonic()) > 0:
            asyncio.get_running_loop().call_later(doubt, self._on_end, refusal)
        else:
            self._on_end(refusal)


class PatchWriter:
    """Keeps each pod's writes in order, so that freeing a claim cannot overtake taking it again."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._behind: dict[str, deque[Patches]] = {}

    def submit(self, pod_uid: str, patches: Iterable[Patch], on_end: OnEnd) -> None:
        def ended(refusal: WriteRefused | None) -> None:
            if self._behind[pod_uid]:
                self._writer.submit(self._behind[pod_uid].popleft())
            else:
                del self._behind[pod_uid]
            on_end(refusal)

        write = Patches(patches, ended)
        if pod_uid in self._behind:
            self._behind[pod_uid].append(write)
        else:
            self._behind[pod_uid] = deque()
            self._writer.submit(write)


def _requests(patches: Iterable[Patch]) -> Iterable[_Request]:
    created = set()
    for patch in patches:
        target = patch.target
        version, plural = (
            ("v1", "pods")
            if isinstance(target, PodStatus)
            else (kind_of(target).api_version, kind_of(target).plural)
        )
        collection = collection_path(
            version, f"namespaces/{target.namespace}/{plural}" if target.namespace else plural
        )
        if isinstance(patch, Creation):
            created.add(target.uid)
            yield _Request("POST", collection, patch.body, JSON)
            continue
        guards = {} if target.uid in created else {"uid": target.uid}
        guards |= {} if isinstance(patch, Merge) else {"resourceVersion": target.resource_version}
        body = patch.body | {"metadata": {**patch.body.get("metadata", {}), **guards}}
        path = "/".join(
            (collection, *(quote(part, safe="") for part in (target.name, patch.subresource) if part))
        )
        yield _Request(
            "PATCH",
            path,
            *((_stamped(body), STRATEGIC_PATCH) if isinstance(patch, Merge) else (body, MERGE_PATCH)),
        )


def _stamped(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _stamped(each) for key, each in value.items()}
    return timestamp(time.time()) if value is NOW else value
