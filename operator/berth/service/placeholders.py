"""Carries out the engine's decisions about placeholders, and looks after those that stand."""

import asyncio
import time
from functools import partial

import structlog

from berth.engine.decisions import AddPlaceholder
from berth.engine.scheduler import Scheduler
from berth.kube.connection.replies import is_gone
from berth.kube.writes.placeholders import PlaceholderWriter
from berth.kube.writes.writer import Failure, Rank, Writer
from berth.service.feed import Feed
from berth.service.metrics import Metrics

_RENEW_SECONDS = 10.0
_WARN_SECONDS = 60.0

log = structlog.get_logger(__name__)


class PlaceholderPods:
    """The service's side of the placeholders."""

    def __init__(self, writer: Writer, feed: Feed, metrics: Metrics) -> None:
        self._writer, self._feed, self._metrics = writer, feed, metrics
        self._pods = PlaceholderWriter(writer, feed.scheduler.settings.placeholder_namespace)
        self.after_creations = self._pods.after_creations
        self._known = feed.scheduler.placeholders.by_name
        self._warned_at = float("-inf")
        metrics.placeholders.set_function(lambda: len(self._known))

    def add(self, wanted: AddPlaceholder) -> None:
        self._pods.create(wanted, partial(self._added, wanted))

    def remove(self, name: str) -> None:
        self._pods.delete(name, partial(self._removed, name))

    def remove_needless(self) -> None:
        """For a leader that stops. The others keep their room until the next leader takes them over."""
        for name, placeholder in self._known.items():
            if placeholder.is_used or not placeholder.holder:
                self.remove(name)

    async def keep_renewing(self) -> None:
        while True:
            await asyncio.sleep(_RENEW_SECONDS)
            # Renewals must not pile up behind a slow server.
            if self._writer.backlog(Rank.CONDITION) <= len(self._known):
                for placeholder in self._known.values():
                    if placeholder.holder and placeholder.pod:
                        self._pods.renew(placeholder.name)

    def _added(self, wanted: AddPlaceholder, failure: Failure | None) -> None:
        if failure is None:
            return
        self._metrics.placeholders_refused.inc()
        if time.monotonic() > self._warned_at + _WARN_SECONDS:
            self._warned_at = time.monotonic()
            log.warning(
                "Cannot make a placeholder, so kube-scheduler may take room that Berth keeps",
                pod=f"{wanted.pod.namespace}/{wanted.pod.name}",
                node=wanted.node,
                error=str(failure),
            )
        self._feed.tell(Scheduler.placeholder_refused, wanted.name)

    def _removed(self, name: str, failure: Failure | None) -> None:
        if failure and not is_gone(failure):
            log.warning("Cannot delete a placeholder", placeholder=name, error=str(failure))
