"""What every object in the cluster's state has in common."""

from collections.abc import Hashable, Iterable
from datetime import datetime
from typing import Self

import msgspec

from berth.model import wire
from berth.model.values.frozen import Labels, shared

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


class Writable(Record, frozen=True):
    """An object that a plugin may reserve, and change before a Binding."""

    resource_version: str

    def taken_for(self) -> Iterable[str]:
        """The UIDs of the pods that should give it back if they get no node."""
        return ()

    def carried_onto(self, newer: Self, holder: str) -> Self | None:
        """A newer version with what this one shows the pod to have reserved. None ends the reservation."""
        return None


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
