"""Reads what single pods use: on hot nodes, and where a move depends on it. No others are asked for."""

import asyncio
import time
from collections.abc import Callable
from typing import NoReturn

import structlog

from berth.kube.connection.client import Client
from berth.kube.connection.errors import ApiError, Unreachable
from berth.kube.reads.pod_samples import read_pod_sample
from berth.kube.reads.samples import cause_of
from berth.model.policies.rebalance import PodSample
from berth.service.feed import Feed

_LOOK_SECONDS, _KEPT_SECONDS, _RETRY_SECONDS = 1.0, 120.0, 15.0

log = structlog.get_logger(__name__)


class PodSamples:
    def __init__(self, client: Client, feed: Feed, on_trouble: Callable[[], None]) -> None:
        self._client, self._feed, self._on_trouble = client, feed, on_trouble
        self._read: dict[str, tuple[float, list[PodSample]]] = {}
        """By node, with the time."""
        self.trouble: str | None = None

    async def run(self) -> NoReturn:
        while True:
            trouble = None
            try:
                await self._refresh()
            except (ApiError, Unreachable) as error:
                trouble = cause_of(error)
                if trouble != self.trouble:
                    log.warning("Cannot read the pods' load; will try again", error=str(error))
            if trouble != self.trouble:
                self.trouble = trouble
                self._on_trouble()
            await asyncio.sleep(_RETRY_SECONDS if trouble else _LOOK_SECONDS)

    async def _refresh(self) -> None:
        scheduler, oldest = self._feed.scheduler, time.monotonic() - _KEPT_SECONDS
        rebalancer = scheduler.rebalancer
        wanted = dict.fromkeys(rebalancer.nodes_to_examine(self._read))
        self._keep({node: read for node, read in self._read.items() if node in wanted and read[0] > oldest})
        for node in [node for node in wanted if node not in self._read]:
            pods = [pod for pod in scheduler.cluster.pods.on(node) if rebalancer.relocator.profile_of(pod)]
            samples = [sample for pod in pods if (sample := await read_pod_sample(self._client, pod))]
            # All at once, or a plan would choose among the first few.
            self._keep(self._read | {node: (time.monotonic(), samples)})

    def _keep(self, read: dict[str, tuple[float, list[PodSample]]]) -> None:
        if read != self._read:
            self._read = read
            self._feed.keep_only(PodSample, [sample for _, samples in read.values() for sample in samples])
