"""Kinds that a plugin declares for itself."""

import re
from collections.abc import Hashable, Mapping
from functools import cache, partial
from typing import Any, ClassVar, Self

from msgspec.structs import replace

from berth.model import wire
from berth.model.api.change import Change
from berth.model.api.kind import Kind
from berth.model.record import Writable, annotations_of
from berth.model.values.frozen import EMPTY, FrozenMap, Labels, shared

_WORD = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"


class WireCustom(wire.Object):
    """An object of a plugin's own kind as the API server sends it, with an untyped spec and status."""

    spec: dict[str, Any] | None = None
    status: dict[str, Any] | None = None


class CustomObject(Writable, frozen=True):
    """An object of a plugin's own kind. Its mappings cannot be changed, and its lists are tuples."""

    _kind: ClassVar[Kind]

    labels: Labels
    annotations: Labels
    spec: FrozenMap[Any]
    status: FrozenMap[Any]
    terminating: bool

    def lookups(self) -> tuple[Hashable, ...]:
        """The object can be looked up by each of its labels, as a pair of key and value."""
        return tuple(self.labels.items())

    def patched(self, body: Mapping[str, Any]) -> Self:
        """The object as it would be after this JSON merge patch."""
        metadata = body.get("metadata") or EMPTY
        parts = {"labels": metadata, "annotations": metadata, "spec": body, "status": body}
        changed = {
            name: _merged(getattr(self, name), given[name]) or EMPTY
            for name, given in parts.items()
            if name in given
        }
        return replace(self, **changed)


def custom_kind(api_version: str, name: str, plural: str, *, namespaced: bool) -> type[CustomObject]:
    """The type of a kind's objects, for a plugin's `reads` and for `cluster.objects`.

    The same words give the same type. So plugins that read one kind see each other's reservations, and a
    plugin keeps its objects when its file is loaded again.
    """
    for text, pattern, example in (
        (api_version, rf"({_WORD}(\.{_WORD})*/)?v{_WORD}", "example.com/v1"),
        (name, "[A-Z][A-Za-z0-9]*", "Seat"),
        (plural, _WORD, "seats"),
    ):
        if not isinstance(text, str) or not re.fullmatch(pattern, text):
            raise ValueError(f"expected something like {example!r}, not {text!r:.60}")
    return _declared(api_version, name, plural, bool(namespaced))


@cache
def _declared(api_version: str, name: str, plural: str, namespaced: bool) -> type[CustomObject]:
    record: Any = type(name, (CustomObject,), {"__module__": __name__})
    record._kind = Kind(
        name,
        api_version,
        plural,
        WireCustom,
        partial(_parse, record),
        record,
        Change.CUSTOM_OBJECTS,
        namespaced=namespaced,
        optional=True,
        qualified=True,
    )
    declared: type[CustomObject] = record
    return declared


def declaration_of(record: object) -> Kind | None:
    """The kind that `custom_kind` declared for this type, or None if the type did not come from there."""
    return vars(record).get("_kind") if isinstance(record, type) else None


def is_custom(source: object) -> bool:
    return isinstance(source, Kind) and source.wire is WireCustom


def _parse(record: type[CustomObject], item: WireCustom) -> CustomObject:
    metadata = item.metadata
    return record(
        uid=metadata.uid,
        namespace=metadata.namespace,
        name=metadata.name,
        resource_version=metadata.resource_version,
        labels=shared(metadata.labels),
        annotations=annotations_of(metadata),
        spec=_frozen(item.spec or {}),
        status=_frozen(item.status or {}),
        terminating=metadata.deletion_timestamp is not None,
    )


def _frozen(value: Any) -> Any:
    if isinstance(value, Mapping):
        return FrozenMap({key: _frozen(each) for key, each in value.items()})
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


def _merged(value: Any, patch: Any) -> Any:
    if not isinstance(patch, Mapping):
        return _frozen(patch)
    before = value if isinstance(value, Mapping) else EMPTY
    kept = {key: each for key, each in before.items() if key not in patch}
    return FrozenMap(
        kept | {k: _merged(before.get(k), each) for k, each in patch.items() if each is not None}
    )
