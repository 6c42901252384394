"""The devices that drivers publish, their classes, and the rules that taint them. Amounts are in nanos."""

from collections.abc import Hashable, Iterable
from functools import lru_cache
from sys import intern
from typing import NamedTuple

import msgspec

from berth.model import wire
from berth.model.cel import Version
from berth.model.devices import devices_wire as sent
from berth.model.nodes.taint import Taint
from berth.model.pods.constraints import ANY_NODE, NodeConstraint
from berth.model.record import Record, Value, seconds
from berth.model.values.frozen import FrozenMap
from berth.model.values.quantity import nanos
from berth.model.values.selector import parse_node_terms

API_VERSION = "resource.k8s.io/v1"
CLASS_RESOURCE = "deviceclass.resource.kubernetes.io/"
"""With a class's name, the extended resource that every class serves."""

PoolId = tuple[str, str]
"""The driver, and the pool's name."""
CounterId = tuple[str, str]
"""The set, and the counter's name."""
Name = tuple[str, str]
"""An attribute's domain, and its name there."""
Attribute = int | bool | str | Version


class DeviceClass(Record, frozen=True):
    """A DeviceClass: the selectors and the configuration that its requests share."""

    selectors: tuple[str, ...]
    config: tuple[bytes, ...]
    """Each `opaque`, as JSON."""
    extended_resource: str
    created: float

    def lookups(self) -> tuple[Hashable, ...]:
        return (self.extended_resource, bool) if self.extended_resource else ()


class Capacity(NamedTuple):
    """How much a device has of one resource, and the amounts in which it may be shared out."""

    total: int
    default: int | None = None
    valid: tuple[int, ...] = ()
    least: int = 0
    most: int | None = None
    step: int | None = None

    def taken_by(self, asked: int | None) -> int | None:
        """What one share takes, by the request policy. None if the policy allows no such share."""
        if asked is None:
            return self.total if self.default is None else self.default
        if self.valid:
            return min((value for value in self.valid if value >= asked), default=None)
        taken = max(asked, self.least)
        taken += (self.least - taken) % self.step if self.step else 0
        return None if self.most is not None and taken > self.most else taken


class Device(msgspec.Struct, frozen=True, gc=False):
    """One device that a driver publishes in a ResourceSlice."""

    pool: PoolId
    name: str
    attributes: dict[Name, Attribute]
    capacity: FrozenMap[Capacity]
    """By the name as the driver wrote it."""
    node_name: str
    nodes: NodeConstraint
    """Which nodes reach it, if it has no `node_name`."""
    counters: tuple[tuple[CounterId, int], ...]
    taints: tuple[Taint, ...]
    shareable: bool
    binds_to_node: bool
    binding_conditions: tuple[str, ...]
    failure_conditions: tuple[str, ...]
    unsupported: str
    """A field that Berth does not implement. Such a device is never allocated."""


class ResourceSlice(Record, frozen=True):
    """A ResourceSlice: some of the devices and shared counters of one pool."""

    pool: PoolId
    generation: int
    slices_in_pool: int
    node_names: frozenset[str]
    spans_nodes: bool
    """Whether a selector, or `allNodes`, says who reaches any of it."""
    devices: tuple[Device, ...]
    counters: tuple[tuple[CounterId, int], ...]


class TaintedDevices(Value, frozen=True):
    """The devices that a DeviceTaintRule selects. A field that is None matches any device."""

    driver: str | None
    pool: str | None
    device: str | None
    class_name: str | None
    selectors: tuple[str, ...]


class DeviceTaintRule(Record, frozen=True):
    """A DeviceTaintRule: a taint, and the devices that it is put on."""

    devices: TaintedDevices | None
    taint: Taint


def qualified(name: str, driver: str) -> Name:
    domain, _, rest = name.rpartition("/")
    return _shared_name(domain or driver, rest)


def expressions(selectors: Iterable[sent.Selector]) -> tuple[str, ...]:
    """A kind of selector that Berth does not know selects nothing."""
    return tuple(selector.cel.expression if selector.cel else "false" for selector in selectors)


def node_constraint(selector: wire.NodeSelector | None) -> NodeConstraint:
    return ANY_NODE if selector is None else NodeConstraint(terms=parse_node_terms(selector))


def parse_class(item: sent.DeviceClass) -> DeviceClass:
    metadata, spec = item.metadata, item.spec
    config = tuple(msgspec.json.encode(each.opaque) for each in spec.config)
    created = seconds(metadata.creation_timestamp) or 0
    return DeviceClass(
        metadata.uid,
        "",
        metadata.name,
        expressions(spec.selectors),
        config,
        spec.extended_resource_name,
        created,
    )


def parse_slice(item: sent.ResourceSlice) -> ResourceSlice:
    spec = item.spec
    pool = intern(spec.driver), intern(spec.pool.name)
    devices = tuple(_device(device, pool, spec) for device in spec.devices or ())
    names = {spec.node_name, *(device.node_name for device in devices)} - {""}
    spans = (
        spec.all_nodes or spec.node_selector is not None or any(not device.node_name for device in devices)
    )
    return ResourceSlice(
        uid=item.metadata.uid,
        namespace="",
        name=item.metadata.name,
        pool=pool,
        generation=spec.pool.generation,
        slices_in_pool=spec.pool.resource_slice_count,
        node_names=frozenset(names),
        spans_nodes=spans,
        devices=devices,
        counters=_counters(spec.shared_counters),
    )


def parse_taint_rule(item: sent.DeviceTaintRule) -> DeviceTaintRule:
    which, taint = item.spec.device_selector, item.spec.taint
    devices = (
        None
        if which is None
        else TaintedDevices(
            which.driver, which.pool, which.device, which.device_class_name, expressions(which.selectors)
        )
    )
    return DeviceTaintRule(
        item.metadata.uid, "", item.metadata.name, devices, Taint(taint.key, taint.value, taint.effect)
    )


def _device(device: sent.Device, pool: PoolId, spec: sent.SliceSpec) -> Device:
    reach = device if spec.per_device_node_selection else spec
    values = {qualified(name, spec.driver): _value(each) for name, each in (device.attributes or {}).items()}
    lacks = {
        "list attributes": None in values.values(),
        "compatibilityGroups": any(each.compatibility_groups for each in device.consumes_counters),
        "nodeAllocatableResources": device.node_allocatable_resources
        or device.node_allocatable_resource_mappings,
        "skipNodeOperations": spec.skip_node_operations,
        "a device that names no nodes": not (reach.node_name or reach.all_nodes or reach.node_selector),
    }
    return Device(
        pool=pool,
        name=intern(device.name),
        attributes={name: value for name, value in values.items() if value is not None},
        capacity=_shared_capacity(
            tuple((name, _capacity(each)) for name, each in (device.capacity or {}).items())
        ),
        node_name=intern(reach.node_name),
        nodes=node_constraint(reach.node_selector),
        counters=_counters(device.consumes_counters),
        taints=tuple(Taint(taint.key, taint.value, taint.effect) for taint in device.taints),
        shareable=device.allow_multiple_allocations,
        binds_to_node=device.binds_to_node,
        binding_conditions=device.binding_conditions,
        failure_conditions=device.binding_failure_conditions,
        unsupported=next((name for name, used in lacks.items() if used), ""),
    )


def _value(attribute: sent.Attribute) -> Attribute | None:
    if attribute.version is not None:
        return Version(attribute.version)
    if attribute.string is not None:
        return intern(attribute.string)
    return attribute.truth if attribute.number is None else attribute.number


def _capacity(amount: sent.Amount) -> Capacity:
    policy = amount.request_policy or sent.RequestPolicy()
    span = policy.valid_range or sent.Range()
    default, most, step = (
        None if each is None else nanos(each) for each in (policy.default, span.max, span.step)
    )
    return Capacity(
        nanos(amount.value), default, tuple(map(nanos, policy.valid_values)), nanos(span.min), most, step
    )


def _counters(sets: Iterable[sent.Counters]) -> tuple[tuple[CounterId, int], ...]:
    return tuple(
        (_shared_name(each.name or each.counter_set, name), nanos(amount.value))
        for each in sets
        for name, amount in (each.counters or {}).items()
    )


@lru_cache(maxsize=4096)
def _shared_name(first: str, second: str) -> tuple[str, str]:
    return first, second


@lru_cache(maxsize=1024)
def _shared_capacity(items: tuple[tuple[str, Capacity], ...]) -> FrozenMap[Capacity]:
    return FrozenMap(items)
