"""Finds Python plugins: those of installed packages, and those in folders."""

import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType

from berth.model.errors import BerthError
from berth.plugins import Plugin
from berth.plugins.catalog import BUILT_IN, Catalog
from berth.plugins.custom.reads import disagreements, kinds_read_by

GROUP = "berth.plugins"
IMPORT_SECONDS = 30.0
_DEFINITION = re.compile(rb"^(?:class|def) +([A-Za-z]\w*)", re.MULTILINE)


@dataclass(frozen=True)
class Source:
    """One file or entry point, and what came of importing it."""

    origin: str
    plugins: tuple[type[Plugin], ...] = ()
    error: str | None = None
    names: tuple[str, ...] = ()
    """After an error, the names that it probably meant to define."""


class PluginSources:
    """Imports the plugins of installed packages and of some folders, and remembers what it has imported."""

    def __init__(self, folders: Iterable[str] = ()) -> None:
        self._folders = [Path(folder) for folder in folders]
        for folder in self._folders:
            if not folder.is_dir():
                raise BerthError(f"--plugin-dir {folder} is not a folder")
        self._packaged: list[Source] | None = None
        self._files: dict[tuple[Path, bytes], Source] = {}

    def scan(self) -> list[Source]:
        """Every source. A file is imported again only if its content has changed."""
        if self._packaged is None:
            self._packaged = [
                _imported(f"the entry point {p.name}", partial(_load_entry_point, p), (p.name, p.attr))
                for p in entry_points(group=GROUP)
            ]
        self._files = {key: self._files.get(key) or _import_file(*key) for key in self._read()}
        return [*self._packaged, *self._files.values()]

    def _read(self) -> Iterator[tuple[Path, bytes]]:
        for path in (path for folder in self._folders for path in sorted(folder.glob("*.py"))):
            if not path.name.startswith((".", "_", "test_")):
                try:
                    yield path, path.read_bytes()
                except OSError as error:
                    yield path, f"raise OSError({error.strerror!r})".encode()


def catalog_of(sources: Iterable[Source]) -> Catalog:
    installed: dict[str, type[Plugin]] = {}
    origins: dict[str, str] = {}
    broken: dict[str, str] = {}
    clashes: dict[str, str] = {}
    for source in sources:
        broken |= dict.fromkeys(source.names, f"{source.origin} failed to import: {source.error}")
        for plugin in source.plugins:
            name = plugin.__name__
            if installed.setdefault(name, plugin) is not plugin:
                clashes[name] = f"both {origins[name]} and {source.origin} define it"
            origins.setdefault(name, source.origin)
    clashes = disagreements(installed) | clashes
    return Catalog(installed, {name: why for name, why in broken.items() if name not in installed} | clashes)


def _import_file(path: Path, code: bytes) -> Source:
    def load() -> list[type[Plugin]]:
        module = sys.modules[f"berth_plugin_{path.stem}"] = ModuleType(f"berth_plugin_{path.stem}")
        module.__file__ = str(path)
        exec(compile(code, path, "exec"), vars(module))
        return _defined_in(module)

    return _imported(path.name, load, [name.decode() for name in _DEFINITION.findall(code)])


def _load_entry_point(point: EntryPoint) -> list[type[Plugin]]:
    loaded = point.load()
    if isinstance(loaded, ModuleType):
        return _defined_in(loaded)
    if not (isinstance(loaded, type) and issubclass(loaded, Plugin)):
        raise TypeError(f"{point.value} is neither a plugin nor a module")
    return [loaded]


def _defined_in(module: ModuleType) -> list[type[Plugin]]:
    classes = (value for name, value in vars(module).items() if isinstance(value, type) and name[0] != "_")
    return [kind for kind in classes if issubclass(kind, Plugin) and kind.__module__ == module.__name__]


def _imported(origin: str, load: Callable[[], list[type[Plugin]]], names: Iterable[str | None]) -> Source:
    """Imports on a thread that can be abandoned, since an import may never return."""
    meant = tuple(filter(None, names))
    outcome = [Source(origin, error=f"it took more than {IMPORT_SECONDS:.0f} s", names=meant)]

    def run() -> None:
        try:
            plugins = load()
            if taken := [kind.__name__ for kind in plugins if kind.__name__ in BUILT_IN]:
                raise NameError(f"{taken[0]} is the name of a built-in plugin")
            kinds_read_by(plugins)
            outcome.append(Source(origin, tuple(plugins)))
        except BaseException as error:
            outcome.append(Source(origin, error=f"{type(error).__name__}: {error!s:.300}", names=meant))

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(IMPORT_SECONDS)
    return outcome[-1]
