"""Everything that goes into the engine: the cluster's changes, and the outcomes of writes."""

import asyncio
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, Concatenate, Protocol

import structlog

from berth.engine.scheduler import Scheduler
from berth.kube.connection.client import Client, collection_path
from berth.kube.reads.discovery import Discovery
from berth.kube.reads.informer import Informer
from berth.kube.reads.optional_informer import OptionalInformer
from berth.kube.reads.samples import SamplePoller
from berth.kube.writes.pods import PodWriter
from berth.model import wire
from berth.model.api.custom import is_custom
from berth.model.api.kind import CATCHING_UP, NOT_SERVED, Kind, unavailable
from berth.model.api.kinds import KINDS
from berth.model.pods.pod import Pod
from berth.model.record import Record

_PATIENCE = 2.0
"""How long all pods wait for a plugin's kind to be read, so that its pods keep their place in the queue."""

log = structlog.get_logger(__name__)


class Reader(Protocol):
    def changed(self) -> None:
        """A polled kind that it asked for has become available or unavailable."""


class Feed:
    """A decision never yields to the event loop, so all of this happens between decisions."""

    def __init__(self, client: Client, scheduler: Scheduler, pods: PodWriter) -> None:
        self.changed = asyncio.Event()
        """Set whenever the engine is told something."""
        self.scheduler = scheduler
        self.unbound: set[str] = set()
        """The UIDs of the pods that could still get a node."""
        self.on_deleted: Callable[[str], None] = lambda uid: None
        self._pods = pods
        self._client, self._discovery = client, Discovery(client)
        watched = [kind for kind in KINDS if not kind.polled]
        self.informers = {kind.resource: self._informer(kind) for kind in watched}
        self._required = [self.informers[kind.resource] for kind in watched if not kind.optional]
        self._optional = [self.informers[kind.resource] for kind in watched if kind.optional]
        self._demands: dict[Reader, frozenset[Kind]] = {}
        self._on_demand: dict[Kind, Informer[Any] | SamplePoller] = {}
        self._for_plugins: dict[Kind, Informer[Any]] = {}
        self._following: dict[Kind, asyncio.Task[None]] = {}
        self._newly_wanted = asyncio.Event()
        self._patient_until = 0.0

    @property
    def gaps(self) -> int:
        """How often a watch that every decision waits for has been behind."""
        return sum(informer.gaps for informer in self._required)

    async def synced(self) -> None:
        """While a watch is behind, or halfway through a list, the state may show room that is not free."""
        while True:
            if (behind := _unsynced((*self._required, *self._optional))) is not None:
                await behind.synced.wait()
                continue
            patience = self._patient_until - time.monotonic()
            if patience <= 0 or (behind := _unsynced(self._for_plugins.values())) is None:
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(behind.synced.wait(), patience)

    def catch_up(self) -> None:
        self._patient_until = time.monotonic() + _PATIENCE
        for informer in self.informers.values():
            informer.catch_up()

    def retry_optional(self) -> None:
        """Makes `synced` wait for one more attempt at each optional kind that is behind."""
        self._patient_until = time.monotonic() + _PATIENCE
        for informer in (*self._optional, *self._for_plugins.values()):
            if informer.behind:
                informer.catch_up()

    def read_for(self, reader: Reader, kinds: Collection[Kind]) -> None:
        """Follows these kinds in place of the reader's last ones, and those that other readers want.

        Each is a plugin's own or a polled one, and is unavailable until it has been listed.
        """
        self._demands[reader] = frozenset(kinds)
        wanted = frozenset[Kind]().union(*self._demands.values())
        for kind in self._on_demand.keys() - wanted:
            self._drop(kind)
        for kind in wanted - self._on_demand.keys():
            self._doubt(kind, CATCHING_UP)
            if kind.polled:
                put, doubt = partial(self.tell, Scheduler.put), partial(self._doubt, kind)
                self._on_demand[kind] = SamplePoller(self._client, put, self._delete, doubt)
            else:
                informer = self.informers[kind.resource] = self._informer(kind)
                self._on_demand[kind] = self._for_plugins[kind] = informer
                self._patient_until = time.monotonic() + _PATIENCE
            self._newly_wanted.set()

    async def follow_on_demand(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while await self._newly_wanted.wait():
                self._newly_wanted.clear()
                for kind in self._on_demand.keys() - self._following.keys():
                    self._following[kind] = tasks.create_task(self._on_demand[kind].run())

    def tell(self, news: Callable[Concatenate[Scheduler, ...], None], *details: object) -> None:
        """Calls one of the scheduler's methods, whose last argument is the time."""
        news(self.scheduler, *details, time.time())
        self.changed.set()

    def keep_only(self, kind: type[Record], records: Collection[Record]) -> None:
        """Tells the engine of these, where they are news, and that it has no others of their kind."""
        cluster = self.scheduler.cluster
        for uid in {old.uid for old in cluster.objects.all(kind)} - {each.uid for each in records}:
            self.tell(Scheduler.delete, uid)
        for record in records:
            if cluster.get(record.uid) != record:
                self.tell(Scheduler.put, record)

    def _drop(self, kind: Kind) -> None:
        del self._on_demand[kind]
        if not kind.polled:
            del self._for_plugins[kind], self.informers[kind.resource]
        if task := self._following.pop(kind, None):
            task.cancel()
        self._doubt(kind, "no policy in force has a plugin that reads them")
        for record in list(self.scheduler.cluster.objects.all(kind.record)):
            self._delete(record.uid)

    def _informer(self, kind: Kind) -> Informer[Any]:
        put = partial(self._put, kind)
        if kind.optional:
            doubt = partial(self._doubt, kind)
            return OptionalInformer(self._client, self._discovery, kind, put, self._delete, doubt)
        path = collection_path(kind.api_version, kind.plural)
        return Informer(self._client, path, kind.wire, put, self._delete, field_selector=kind.field_selector)

    def _doubt(self, kind: Kind, cause: str | None) -> None:
        notice = unavailable(kind, cause or "")
        known = self.scheduler.cluster.get(notice.uid)
        # A plugin would take a missing definition for an empty kind, and say something untrue about it.
        if cause is None or (cause == NOT_SERVED and not is_custom(kind) and not kind.polled):
            if known is not None:
                self.tell(Scheduler.delete, notice.uid)
        elif known != notice:
            self.tell(Scheduler.put, notice)
        if kind.polled and known != self.scheduler.cluster.get(notice.uid):
            for reader in (reader for reader, kinds in self._demands.items() if kind in kinds):
                reader.changed()

    def _put(self, kind: Kind, item: wire.Object) -> None:
        try:
            record = kind.read(item)
        except Exception as error:  # One odd object must not stop scheduling for the rest.
            name = f"{item.metadata.namespace}/{item.metadata.name}".lstrip("/")
            log.error("Skipping an object that cannot be read", kind=kind.name, name=name, error=repr(error))
            return
        if isinstance(record, Pod):
            if record.node_name or record.terminating or record.finished:
                self._forget(record.uid)
            else:
                self.unbound.add(record.uid)
                self._pods.saw(record.uid, item.metadata.resource_version)
        self.scheduler.put(record, time.time())
        self.changed.set()

    def _forget(self, uid: str) -> None:
        self.unbound.discard(uid)
        self._pods.forget(uid)

    def _delete(self, uid: str) -> None:
        self._forget(uid)
        self.scheduler.delete(uid, time.time())
        self.on_deleted(uid)
        self.changed.set()


def _unsynced(informers: Iterable[Informer[Any]]) -> Informer[Any] | None:
    return next((informer for informer in informers if not informer.synced.is_set()), None)
