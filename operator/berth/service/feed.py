"""Everything that goes into the engine: the cluster's changes, and the outcomes of writes."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import Concatenate

import structlog

from berth.engine.scheduler import Scheduler
from berth.kube.client import Client, collection_path
from berth.kube.informer import Informer
from berth.kube.pods import PodWriter
from berth.model import wire
from berth.model.kinds import KINDS, Kind
from berth.model.pod import Pod

log = structlog.get_logger(__name__)


class Feed:
    """A decision never yields to the event loop, so all of this happens between decisions."""

    def __init__(self, client: Client, scheduler: Scheduler, pods: PodWriter) -> None:
        self.changed = asyncio.Event()
        """Set whenever the engine is told something."""
        self.scheduler = scheduler
        self._pods = pods
        self.informers = {
            kind.plural: Informer(
                client,
                collection_path(kind.api_version, kind.plural),
                kind.wire,
                partial(self._put, kind),
                self._delete,
                field_selector=kind.field_selector,
                optional=kind.optional,
            )
            for kind in KINDS
        }

    async def synced(self) -> None:
        """While a watch is behind, or halfway through a list, the state may show room that is not free."""
        while behind := [informer for informer in self.informers.values() if not informer.synced.is_set()]:
            await behind[0].synced.wait()

    def catch_up(self) -> None:
        for informer in self.informers.values():
            informer.catch_up()

    def tell(self, news: Callable[Concatenate[Scheduler, ...], None], *details: object) -> None:
        """Calls one of the scheduler's methods, whose last argument is the time."""
        news(self.scheduler, *details, time.time())
        self.changed.set()

    def _put(self, kind: Kind, item: wire.Object) -> None:
        try:
            record = kind.parse(item)
        except Exception as error:  # One odd object must not stop scheduling for the rest.
            name = f"{item.metadata.namespace}/{item.metadata.name}".lstrip("/")
            log.error("Skipping an object that cannot be read", kind=kind.name, name=name, error=repr(error))
            return
        if isinstance(record, Pod) and record.node_name:
            self._pods.forget(record.uid)
        self.scheduler.put(record, time.time())
        self.changed.set()

    def _delete(self, uid: str) -> None:
        self._pods.forget(uid)
        self.scheduler.delete(uid, time.time())
        self.changed.set()
