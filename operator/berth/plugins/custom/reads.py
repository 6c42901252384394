"""The kinds that plugins say they read."""

from collections.abc import Iterable, Iterator, Mapping

from berth.model.api.custom import declaration_of
from berth.model.api.kind import Kind
from berth.model.api.kinds import KINDS
from berth.plugins.api import Plugin

_WRONG_READS = "reads must be a tuple of what custom_kind() returns"


def kinds_read_by(plugins: Iterable[Plugin | type[Plugin]]) -> list[Kind]:
    """The kinds that the plugins declare in `reads`. Raises `TypeError` for a `reads` that is wrong."""
    return list(dict.fromkeys(kind for plugin in plugins for kind in _declared_by(plugin)))


def disagreements(plugins: Mapping[str, type[Plugin]]) -> dict[str, str]:
    """For each plugin that declares a kind otherwise than some plugin does, what the trouble is."""
    declared = [(name, kind) for name, plugin in plugins.items() for kind in _declared_by(plugin)]
    return {
        name: f"it and {other} declare {kind.resource} differently"
        for name, kind in declared
        for other, theirs in declared
        if kind is not theirs and _same_objects(kind, theirs)
    }


def _declared_by(plugin: Plugin | type[Plugin]) -> Iterator[Kind]:
    # The class's, since the kinds must be known before any policy is.
    reads: object = (plugin if isinstance(plugin, type) else type(plugin)).reads
    if not isinstance(reads, tuple | list):
        raise TypeError(_WRONG_READS)
    for record in reads:
        if (kind := declaration_of(record)) is None:
            raise TypeError(_WRONG_READS)
        if any(_same_objects(kind, own) for own in KINDS):
            raise TypeError(f"reads cannot have {kind.resource}, which Berth reads itself")
        yield kind


def _same_objects(one: Kind, other: Kind) -> bool:
    """Whether two kinds name the same objects. The cluster holds each object once, as one type."""
    return one.group == other.group and (one.plural == other.plural or one.name == other.name)
