"""`resource.k8s.io` as the API server sends it, cut down to what allocation reads and writes."""

from datetime import datetime
from typing import Any

from msgspec import Struct, field

from berth.model import wire
from berth.model.values.quantity import Quantity
from berth.model.wire import Wire


class Expression(Wire):
    """The CEL text of a device selector."""

    expression: str = ""


class Selector(Wire):
    """A device selector. CEL is the only kind that Berth knows."""

    cel: Expression | None = None


class Config(Wire):
    """Opaque configuration for a driver, and the requests that it applies to."""

    source: str = ""
    requests: tuple[str, ...] = ()
    opaque: dict[str, Any] | None = None


class ClassSpec(Wire):
    """The spec of a DeviceClass."""

    selectors: tuple[Selector, ...] = ()
    config: tuple[Config, ...] = ()
    extended_resource_name: str = ""


class DeviceClass(wire.Object):
    """A DeviceClass as the API server sends it."""

    spec: ClassSpec = field(default_factory=ClassSpec)


class Attribute(Wire):
    """The value of a device's attribute. One of the fields is set."""

    number: int | None = field(default=None, name="int")
    truth: bool | None = field(default=None, name="bool")
    string: str | None = None
    version: str | None = None


class Range(Wire):
    """The least and the most that one share of a capacity may take, and the step between."""

    min: Quantity = 0
    max: Quantity | None = None
    step: Quantity | None = None


class RequestPolicy(Wire):
    """The amounts in which a device's capacity may be requested."""

    default: Quantity | None = None
    valid_values: tuple[Quantity, ...] = ()
    valid_range: Range | None = None


class Amount(Wire):
    """The value of a capacity or a counter. Only a capacity has a request policy."""

    value: Quantity = 0
    request_policy: RequestPolicy | None = None


class Counters(Wire):
    """A set that a pool shares, or what a device draws from one."""

    name: str = ""
    counter_set: str = ""
    counters: dict[str, Amount] | None = None
    compatibility_groups: tuple[str, ...] = ()


class Reach(Wire):
    """The fields with which a slice or a device says which nodes can reach it."""

    node_name: str = ""
    node_selector: wire.NodeSelector | None = None
    all_nodes: bool = False


class Device(Reach):
    """One entry of a ResourceSlice's `devices`."""

    name: str = ""
    attributes: dict[str, Attribute] | None = None
    capacity: dict[str, Amount] | None = None
    consumes_counters: tuple[Counters, ...] = ()
    taints: tuple[wire.Taint, ...] = ()
    allow_multiple_allocations: bool = False
    binds_to_node: bool = False
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()
    node_allocatable_resources: dict[str, Any] | None = None
    node_allocatable_resource_mappings: dict[str, Any] | None = None


class Pool(Wire):
    """The pool that a slice belongs to, and how many slices that pool has."""

    name: str = ""
    generation: int = 0
    resource_slice_count: int = 1


class SliceSpec(Reach):
    """The spec of a ResourceSlice."""

    driver: str = ""
    pool: Pool = field(default_factory=Pool)
    per_device_node_selection: bool = False
    devices: tuple[Device, ...] | None = None
    shared_counters: tuple[Counters, ...] = ()
    skip_node_operations: tuple[str, ...] = ()


class ResourceSlice(wire.Object):
    """A ResourceSlice as the API server sends it."""

    spec: SliceSpec = field(default_factory=SliceSpec)


class CapacityRequests(Wire):
    """How much of each of a device's capacities a request asks for."""

    requests: wire.Quantities = None


class Exactly(Wire):
    """A request's `exactly`, or one entry of its `firstAvailable`. Only the latter has a name."""

    name: str = ""
    device_class_name: str = ""
    selectors: tuple[Selector, ...] = ()
    allocation_mode: str = "ExactCount"
    count: int = 1
    admin_access: bool = False
    tolerations: tuple[wire.Toleration, ...] = ()
    capacity: CapacityRequests | None = None
    derived_attributes: tuple[wire.Named, ...] = ()


class Request(Wire):
    """One request of a claim: either an exact one, or alternatives in order of preference."""

    name: str = ""
    exactly: Exactly | None = None
    first_available: tuple[Exactly, ...] = ()


class Constraint(Wire):
    """An attribute that must be the same, or distinct, over the devices of some requests."""

    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""


class Wanted(Wire):
    """A claim's `spec.devices`: its requests, constraints and configuration."""

    requests: tuple[Request, ...] | None = None
    constraints: tuple[Constraint, ...] = ()
    config: tuple[Config, ...] = ()


class ClaimSpec(Wire):
    """The spec of a ResourceClaim."""

    devices: Wanted = field(default_factory=Wanted)


class OfDevice(Wire):
    """The fields that identify a device, or one share of it."""

    driver: str = ""
    pool: str = ""
    device: str = ""
    share_id: str = field(default="", name="shareID")


class Result(OfDevice):
    """One allocated device, and the request that it serves."""

    request: str = ""
    admin_access: bool = False
    tolerations: tuple[wire.Toleration, ...] = ()
    consumed_capacity: wire.Quantities = None
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()


class Results(Wire):
    """An allocation's `devices`: the allocated devices, and their configuration."""

    results: tuple[Result, ...] = ()
    config: tuple[Config, ...] = ()


class Allocation(Wire):
    """A ResourceClaim's `status.allocation`."""

    devices: Results | None = None
    node_selector: wire.NodeSelector | None = None
    allocation_timestamp: datetime | None = None


class DeviceStatus(OfDevice):
    """The conditions that a driver reports for an allocated device."""

    conditions: tuple[wire.Condition, ...] | None = None


class Consumer(Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    """One entry of a claim's `reservedFor`, which is usually a pod."""

    api_group: str = ""
    resource: str = ""
    name: str = ""
    uid: str = ""


class ClaimStatus(Wire):
    """The status of a ResourceClaim."""

    allocation: Allocation | None = None
    reserved_for: tuple[Consumer, ...] = ()
    devices: tuple[DeviceStatus, ...] = ()


class ClaimMetadata(wire.Metadata):
    """A ResourceClaim's metadata, which includes its finalizers."""

    finalizers: tuple[str, ...] = ()


class ResourceClaim(wire.Object):
    """A ResourceClaim as the API server sends it."""

    metadata: ClaimMetadata = field(default_factory=ClaimMetadata)
    spec: ClaimSpec = field(default_factory=ClaimSpec)
    status: ClaimStatus = field(default_factory=ClaimStatus)


class TemplateSpec(Wire):
    """The spec of a ResourceClaimTemplate."""

    spec: ClaimSpec = field(default_factory=ClaimSpec)


class ResourceClaimTemplate(wire.Object):
    """A ResourceClaimTemplate as the API server sends it."""

    spec: TemplateSpec = field(default_factory=TemplateSpec)


class TaintSelector(Wire):
    """A DeviceTaintRule's `deviceSelector`."""

    driver: str | None = None
    pool: str | None = None
    device: str | None = None
    device_class_name: str | None = None
    selectors: tuple[Selector, ...] = ()


class TaintRuleSpec(Wire):
    """The spec of a DeviceTaintRule."""

    device_selector: TaintSelector | None = None
    taint: wire.Taint = field(default_factory=wire.Taint)


class DeviceTaintRule(wire.Object):
    """A DeviceTaintRule as the API server sends it."""

    spec: TaintRuleSpec = field(default_factory=TaintRuleSpec)
