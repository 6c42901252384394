"""ResourceClaims: what each asks for, and what it was given."""

from collections import Counter
from collections.abc import Hashable
from functools import lru_cache
from typing import NamedTuple, Self

import msgspec
from msgspec.structs import replace

from berth.model.devices import devices_wire as sent
from berth.model.devices.devices import PoolId, expressions, node_constraint
from berth.model.nodes.taint import Toleration
from berth.model.pods.constraints import NodeConstraint
from berth.model.record import Record, Value, Writable, owner_of
from berth.model.values.frozen import FrozenMap
from berth.model.values.quantity import exact

FINALIZER = "resource.kubernetes.io/delete-protection"
FOR_EXTENDED_RESOURCES = "resource.kubernetes.io/extended-resource-claim"
MOST_DEVICES, MOST_CONSUMERS = 32, 256
"""Of one claim."""


class Alternative(Value, frozen=True):
    """An exact request, or one of `firstAvailable`."""

    name: str
    """As results give it: `request`, or `request/subrequest`."""
    class_name: str
    selectors: tuple[str, ...]
    count: int | None
    """None is for all that match."""
    admin: bool
    tolerations: tuple[Toleration, ...]
    capacity: FrozenMap[int]

    def is_among(self, names: tuple[str, ...]) -> bool:
        """Whether a constraint or a configuration that lists these requests applies to it."""
        return not names or self.name in names or self.name.partition("/")[0] in names


class Constraint(Value, frozen=True):
    """A demand that the devices of some requests all share an attribute's value, or all differ in it."""

    requests: tuple[str, ...]
    attribute: str
    distinct: bool


class Needs(Value, frozen=True):
    """A claim's spec. The claims of one template share it."""

    requests: tuple[tuple[Alternative, ...], ...]
    constraints: tuple[Constraint, ...] = ()
    config: tuple[tuple[tuple[str, ...], bytes], ...] = ()
    """Each entry's requests, and its `opaque` as JSON."""
    unsupported: str = ""


class Result(NamedTuple):
    """One device that was allocated to one request of a claim."""

    request: str
    pool: PoolId
    device: str
    admin: bool
    share: str
    """Empty if the device is not shared."""
    consumed: tuple[tuple[str, int], ...]
    awaited: tuple[str, ...]
    feared: tuple[str, ...]
    """Its binding conditions, and those that say that binding failed."""


class Allocation(Value, frozen=True):
    """The devices that a claim was given, and the nodes that can reach them."""

    results: tuple[Result, ...]
    nodes: NodeConstraint


class DeviceClaim(Writable, frozen=True):
    """A ResourceClaim: what it asks for, what it was given, and which pods use it."""

    needs: Needs
    owner_uid: str
    allocation: Allocation | None = None
    consumers: tuple[sent.Consumer, ...] = ()
    conditions: frozenset[tuple[PoolId, str, str, str]] = frozenset()
    """Those that are true: the pool, the device, the share and the type."""
    terminating: bool = False
    protected: bool = False
    """Whether it has the finalizer."""
    for_extended_resources: bool = False
    draft: bytes = b""
    """The allocation as JSON, while it is in Berth's memory alone."""
    unwritten: frozenset[str] = frozenset()
    """The same for consumers, by UID."""

    def lookups(self) -> tuple[Hashable, ...]:
        return (self.owner_uid,) if self.for_extended_resources else ()

    def taken_for(self) -> list[str]:
        return [consumer.uid for consumer in self.consumers if consumer.uid not in self.unwritten]

    def serves(self, uid: str) -> bool:
        return any(consumer.uid == uid for consumer in self.consumers)

    def carried_onto(self, newer: Self, holder: str) -> Self | None:
        # Setting the finalizer makes a version that shows no allocation yet, and so does another pod's write.
        if newer.serves(holder) or holder not in self.unwritten or newer.terminating:
            return None
        if newer.allocation is None and self.draft:
            newer = replace(newer, allocation=self.allocation, draft=self.draft)
        own = tuple(consumer for consumer in self.consumers if consumer.uid == holder)
        carried = replace(newer, consumers=newer.consumers + own, unwritten=newer.unwritten | {holder})
        return carried if newer.allocation == self.allocation else None


class Departure(Record, frozen=True):
    """A note in a what-if that a pod has ended and its claims are freed. Its name is the pod's UID."""


def devices_by_class(needs: Needs, allocation: Allocation | None) -> Counter[str]:
    """How many devices of each class a claim takes. Admin access takes none.

    For a claim that is not allocated yet, this is the most that it could take, and `All` counts as one.
    """
    total: Counter[str] = Counter()
    if allocation is not None:
        classes = {each.name: each.class_name for request in needs.requests for each in request}
        return Counter(classes.get(result.request, "") for result in allocation.results if not result.admin)
    for request in needs.requests:
        most: Counter[str] = Counter()
        for each in request:
            most[each.class_name] = max(most[each.class_name], 0 if each.admin else each.count or 1)
        total += most
    return total


def departure_of(uid: str) -> Departure:
    return Departure(f"departure of {uid}", "", uid)


def parse_claim(item: sent.ResourceClaim) -> DeviceClaim:
    metadata, status, owner = item.metadata, item.status, owner_of(item.metadata)
    return DeviceClaim(
        uid=metadata.uid,
        namespace=metadata.namespace,
        name=metadata.name,
        resource_version=metadata.resource_version,
        needs=parse_needs(item.spec),
        owner_uid=owner.uid if owner else "",
        allocation=None if status.allocation is None else parse_allocation(status.allocation),
        consumers=status.reserved_for,
        conditions=frozenset(
            ((each.driver, each.pool), each.device, each.share_id, condition.type)
            for each in status.devices
            for condition in each.conditions or ()
            if condition.status == "True"
        ),
        terminating=metadata.deletion_timestamp is not None,
        protected=FINALIZER in metadata.finalizers,
        for_extended_resources=(metadata.annotations or {}).get(FOR_EXTENDED_RESOURCES) == "true",
    )


def parse_allocation(allocation: sent.Allocation) -> Allocation:
    results = (
        Result(
            each.request,
            (each.driver, each.pool),
            each.device,
            each.admin_access,
            each.share_id,
            tuple(sorted(exact(each.consumed_capacity).items())),
            each.binding_conditions,
            each.binding_failure_conditions,
        )
        for each in (allocation.devices or sent.Results()).results
    )
    return Allocation(tuple(results), node_constraint(allocation.node_selector))


def parse_needs(spec: sent.ClaimSpec) -> Needs:
    return _shared_needs(msgspec.json.encode(spec.devices))


@lru_cache(maxsize=1024)
def _shared_needs(packed: bytes) -> Needs:
    wanted = msgspec.json.decode(packed, type=sent.Wanted)
    named = [
        [(request.name, request.exactly)]
        if request.exactly is not None
        else [(f"{request.name}/{each.name}", each) for each in request.first_available]
        for request in wanted.requests or ()
    ]
    every = [each for request in named for _, each in request]
    lacks = {
        "a request with neither exactly nor firstAvailable": not all(named),
        "its allocationMode": any(each.allocation_mode not in ("ExactCount", "All") for each in every),
        "derivedAttributes": any(each.derived_attributes for each in every),
        "its kind of constraint": any(
            not (c.match_attribute or c.distinct_attribute) for c in wanted.constraints
        ),
    }
    return Needs(
        tuple(tuple(_alternative(name, each) for name, each in request) for request in named),
        tuple(
            Constraint(c.requests, c.match_attribute or c.distinct_attribute, not c.match_attribute)
            for c in wanted.constraints
        ),
        tuple((each.requests, msgspec.json.encode(each.opaque)) for each in wanted.config),
        next((name for name, used in lacks.items() if used), ""),
    )


def _alternative(name: str, asked: sent.Exactly) -> Alternative:
    return Alternative(
        name,
        asked.device_class_name,
        expressions(asked.selectors),
        None if asked.allocation_mode == "All" else max(asked.count, 1),
        asked.admin_access,
        tuple(
            Toleration(t.key, t.operator or "Equal", t.value, t.effect, t.toleration_seconds)
            for t in asked.tolerations
        ),
        FrozenMap(exact(asked.capacity.requests if asked.capacity else None)),
    )
