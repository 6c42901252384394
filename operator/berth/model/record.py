"""What every object in the cluster's state has in common."""

from collections.abc import Hashable
from datetime import datetime

import msgspec

from berth.model import wire
from berth.model.frozen import Labels, shared

# kubectl stores a whole copy of the object here.
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class Value(msgspec.Struct, frozen=True, cache_hash=True, gc=False):
    """An immutable value that can be a cache key."""


class Record(msgspec.Struct, frozen=True, gc=False):
    """A Kubernetes object, reduced to what scheduling reads."""

    uid: str
    namespace: str
    """Empty for cluster-scoped objects."""
    name: str

    def lookups(self) -> tuple[Hashable, ...]:
        """What else the object can be looked up by."""
        return ()


class Owner(Value, frozen=True):
    """The controller of an object."""

    api_version: str
    kind: str
    name: str
    uid: str


def owner_of(metadata: wire.Metadata) -> Owner | None:
    for owner in metadata.owner_references:
        if owner.controller:
            return Owner(owner.api_version, owner.kind, owner.name, owner.uid)
    return None


def annotations_of(metadata: wire.Metadata) -> Labels:
    annotations = metadata.annotations
    if annotations and _LAST_APPLIED in annotations:
        annotations = {key: value for key, value in annotations.items() if key != _LAST_APPLIED}
    return shared(annotations)


def seconds(moment: datetime | None) -> float | None:
    return moment.timestamp() if moment else None
