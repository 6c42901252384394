"""Polls `metrics.k8s.io`, which cannot be watched.

Another program serves it, behind the API server, and is often missing, down or slow. So nothing waits for
this loop. While polls fail, the last samples stay until they are stale.
"""

import asyncio
import time
from collections.abc import Callable

import msgspec
import structlog

from berth.kube.connection.client import Client, collection_path
from berth.kube.connection.errors import UNREADABLE, ApiError, Unreachable
from berth.kube.reads.listing import Page, decode
from berth.model.api.kind import NOT_SERVED
from berth.model.errors import BerthError
from berth.model.nodes.load import NODE_SAMPLES, STALE_SECONDS, NodeSample, WireSample, parse_sample

_SHORTEST, _LONGEST = 1.0, 15.0
"""The seconds between polls. A kubelet measures no more often than the second."""
_PATIENCE = 20.0
_BATCH = 100
ALL_STALE = f"every sample is more than {STALE_SECONDS:g} seconds from the present"

log = structlog.get_logger(__name__)


async def list_samples(client: Client) -> list[WireSample]:
    """One that cannot be read is left out, as if its node had not been measured."""
    path = collection_path(NODE_SAMPLES.api_version, NODE_SAMPLES.plural)
    page = decode(await client.request("GET", path, seconds=_PATIENCE, attempts=1), Page[msgspec.Raw])
    samples = []
    for count, raw in enumerate(page.items or (), 1):
        try:
            parse_sample(sample := msgspec.json.decode(raw, type=WireSample))
            samples.append(sample)
        except (BerthError, *UNREADABLE) as error:
            log.debug("Skipping a sample that cannot be read", error=str(error))
        if count % _BATCH == 0:
            await asyncio.sleep(0)
    return samples


def cause_of(error: Exception) -> str:
    """Why samples could not be read. The words go into a condition, so they change only with the cause."""
    if not isinstance(error, ApiError):
        return "the metrics service gave no usable answer in time"
    known = {403: "the role does not allow listing them", 404: NOT_SERVED}
    return known.get(error.status, f"the API server answered {error.status}")


class SamplePoller:
    """Polls the nodes' samples from the metrics API.

    After each poll, `on_doubt` is given the reason why it brought nothing, or None.
    """

    def __init__(
        self,
        client: Client,
        on_put: Callable[[NodeSample], None],
        on_delete: Callable[[str], None],
        on_doubt: Callable[[str | None], None],
    ) -> None:
        self._client, self._on_put, self._on_delete, self._on_doubt = client, on_put, on_delete, on_doubt
        self._known: dict[str, NodeSample] = {}
        self._cause: str | None = None

    async def run(self) -> None:
        pause = _SHORTEST
        while True:
            await self.poll()
            if self._cause is None and self._known:
                # A new sample is due about once in a window.
                pause = min(sample.window or _LONGEST for sample in self._known.values())
            else:
                pause *= 1.5
            await asyncio.sleep(pause := min(max(pause, _SHORTEST), _LONGEST))

    async def poll(self) -> None:
        cause = None
        try:
            samples = [parse_sample(each) for each in await list_samples(self._client)]
        except (ApiError, Unreachable) as error:
            samples, cause = list(self._known.values()), cause_of(error)
            if cause != self._cause:
                log.warning("Cannot read the nodes' load; will try again", error=str(error))
        now = time.time()
        fresh = {sample.uid: sample for sample in samples if not sample.is_stale(now)}
        for count, uid in enumerate(self._known | fresh, 1):
            if uid not in fresh:
                self._on_delete(uid)
            elif fresh[uid] != self._known.get(uid):
                self._on_put(fresh[uid])
            if count % _BATCH == 0:
                await asyncio.sleep(0)
        self._known, self._cause = fresh, cause or (ALL_STALE if samples and not fresh else None)
        self._on_doubt(self._cause)
