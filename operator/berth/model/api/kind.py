"""How a kind of object is declared. `berth.model.api.kinds` has the declarations."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar

from berth.model import wire
from berth.model.api.change import Change
from berth.model.record import Record


@dataclass(frozen=True)
class Source:
    """A collection that can be listed."""

    name: str
    api_version: str
    plural: str
    wire: type[wire.Object]
    _: KW_ONLY
    namespaced: bool = True
    field_selector: str | None = None
    optional: bool = False
    """A server may not have it, or may not let Berth read it. Pods that have no use for it go on."""
    qualified: bool = False
    """Its name is taken by a kind of another group, so Berth calls it by name and group."""

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def version(self) -> str:
        return self.api_version.rpartition("/")[2]

    @property
    def key(self) -> str:
        """What snapshots and worlds call it."""
        return f"{self.name}.{self.group or 'core'}" if self.qualified else self.name

    @property
    def resource(self) -> str:
        """What messages and metrics call it."""
        return f"{self.plural}.{self.group}" if self.qualified and self.group else self.plural

    @property
    def versions(self) -> tuple[Self, ...]:
        """This source in each API version that Berth can read, newest first."""
        return (self,)

    def version_of(self, item: object) -> Self:
        """A version that has this object's wire type."""
        return next((each for each in self.versions if each.wire is type(item)), self)


class Older(NamedTuple):
    """An earlier API version. It needs a wire type and a parser only where the newest one's do not fit."""

    version: str
    wire: "type[wire.Object] | None" = None
    parse: Callable[[Any], Record] | None = None


@dataclass(frozen=True)
class Kind(Source):
    """A kind that the engine is told of. Its watch, snapshot, rights and wake-ups all follow from this."""

    parse: Callable[[Any], Record]
    record: type[Record]
    """What `parse` gives, or the base of all that it can give."""
    change: Change
    _: KW_ONLY
    older: tuple[Older, ...] = ()
    """Newest first. Such a kind must be `optional`."""
    writes: tuple[str, ...] = ()
    """The rights that Berth needs to change it: a verb and any subresource, as in "patch status"."""
    polled: bool = False
    """It cannot be watched. The operator reads it only while a policy asks for it, and never waits for it."""

    def __post_init__(self) -> None:
        if self.older and not self.optional:
            raise ValueError(f"{self.name} has several versions, so it must be optional")
        if any(each.parse and not each.wire for each in self.older):
            raise ValueError(f"a version of {self.name} has its own parser, so it needs its own wire type")

    @cached_property
    def versions(self) -> tuple[Self, ...]:
        return self, *(
            replace(
                self,
                api_version=f"{self.group}/{each.version}",
                wire=each.wire or self.wire,
                parse=each.parse or self.parse,
                older=(),
            )
            for each in self.older
        )

    def read(self, item: wire.Object) -> Record:
        """Parses an object of any version."""
        return (self.version_of(item) if self.older else self).parse(item)


class Unavailable(Record, frozen=True):
    """Says that what the cluster shows of a kind may be incomplete or out of date."""

    kind: Kind
    cause: str
    """`CATCHING_UP`, `NOT_SERVED`, or what went wrong."""

    def lookups(self) -> tuple[Hashable, ...]:
        return (self.kind.record,)


CATCHING_UP = "its watch is catching up"
NOT_SERVED = "the API server has no such resource"


def unavailable(kind: Kind, cause: str) -> Unavailable:
    return Unavailable(f"Unavailable//{kind.key}", "", kind.key, kind, cause)


S = TypeVar("S", bound=Source)


def source_of(manifest: Mapping[str, Any], sources: Iterable[S]) -> S | None:
    """The source for the manifest's kind and group, in the manifest's version or else the newest.

    The group must match, since other groups reuse names such as Service and Job.
    """
    name, api_version = manifest.get("kind"), str(manifest.get("apiVersion") or "")
    for source in sources:
        if source.name == name and (not api_version or api_version.rpartition("/")[0] == source.group):
            return next((each for each in source.versions if each.api_version == api_version), source)
    return None
