"""Keeps the catalog of plugins current, and sets aside a plugin that holds up the scheduler."""

import asyncio
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

import structlog

from berth.files.plugin_sources import PluginSources, Source, catalog_of
from berth.plugins.catalog import Catalog
from berth.plugins.custom.guard import Overrun

_RESCAN_SECONDS = 2.0
_STRIKE_SECONDS = 60.0
"""One overrun may be the machine's fault, as when the process is paused. Two within this time are not."""

log = structlog.get_logger(__name__)


class PluginHost:
    def __init__(self, folders: tuple[str, ...], budget: float, on_change: Callable[[], None]) -> None:
        self._sources = PluginSources(folders)
        self._watches_folders, self._budget, self._on_change = bool(folders), budget, on_change
        self._seen: list[Source] = []
        self._last_overrun: dict[str, float] = {}
        self._too_slow: dict[str, object] = {}
        """The version of each plugin that was set aside for it."""
        self._timing = False
        self.catalog = Catalog()
        self.loaded = asyncio.Event()
        signal.signal(signal.SIGALRM, self._interrupt)

    async def run(self) -> None:
        """Loads the plugins and then follows the folders, so that an edited ConfigMap needs no restart."""
        while not self.loaded.is_set() or self._watches_folders:
            if (sources := await asyncio.to_thread(self._sources.scan)) != self._seen:
                self._adopt(sources)
            self.loaded.set()
            await asyncio.sleep(_RESCAN_SECONDS)
        await asyncio.Future()

    def pardon(self, name: str) -> None:
        if self._too_slow.pop(name, None):
            self._rebuild()

    def _adopt(self, sources: list[Source]) -> None:
        for source in sources:
            if source not in self._seen and source.error:
                log.error("Cannot import a plugin", source=source.origin, error=source.error)
            elif source not in self._seen:
                log.info("Found plugins", source=source.origin, names=[p.__name__ for p in source.plugins])
        self._seen = sources
        self._rebuild()

    def _rebuild(self) -> None:
        found = catalog_of(self._seen)
        self._too_slow = {
            name: kind for name, kind in self._too_slow.items() if found.installed.get(name) is kind
        }
        why = f"it twice overran its time budget of {self._budget:g} s; change it, or edit a policy using it"
        self.catalog = Catalog(
            found.installed, {**found.set_aside, **dict.fromkeys(self._too_slow, why)}, self._timed
        )
        self._on_change()

    @contextmanager
    def _timed(self, name: str) -> Iterator[None]:
        if name in self._too_slow:
            raise Overrun("is set aside")
        started, self._timing = time.monotonic(), True
        signal.setitimer(signal.ITIMER_REAL, self._budget, 0.001)
        try:
            yield
        finally:
            self._timing = False
            signal.setitimer(signal.ITIMER_REAL, 0)
            if time.monotonic() - started >= self._budget:
                self._overran(name)

    def _interrupt(self, _: int, frame: FrameType | None) -> None:
        # Berth's own code may be halfway through updating a cache, so the next tick tries again.
        module = frame.f_globals.get("__name__", "") if frame else ""
        if self._timing and not module.startswith(("berth.", "contextlib")):
            raise Overrun(f"overran its time budget of {self._budget:g} s")

    def _overran(self, name: str) -> None:
        now = time.monotonic()
        if now - self._last_overrun.pop(name, -_STRIKE_SECONDS) >= _STRIKE_SECONDS:
            self._last_overrun[name] = now
            return
        log.error("Setting a plugin aside", plugin=name, budget_seconds=self._budget)
        self._too_slow[name] = self.catalog.installed.get(name)
        self._rebuild()
