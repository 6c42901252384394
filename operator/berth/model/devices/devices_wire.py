"""`resource.k8s.io` as the API server sends it, cut down to what allocation reads and writes."""

from datetime import datetime
from typing import Any

from msgspec import Struct, field

from berth.model import wire
from berth.model.values.quantity import Quantity
from berth.model.wire import Wire


class Expression(Wire):
    expression: str = ""


class Selector(Wire):
    cel: Expression | None = None


class Config(Wire):
    source: str = ""
    requests: tuple[str, ...] = ()
    opaque: dict[str, Any] | None = None


class ClassSpec(Wire):
    selectors: tuple[Selector, ...] = ()
    config: tuple[Config, ...] = ()
    extended_resource_name: str = ""


class DeviceClass(wire.Object):
    spec: ClassSpec = field(default_factory=ClassSpec)


class Attribute(Wire):
    number: int | None = field(default=None, name="int")
    truth: bool | None = field(default=None, name="bool")
    string: str | None = None
    version: str | None = None


class Range(Wire):
    min: Quantity = 0
    max: Quantity | None = None
    step: Quantity | None = None


class RequestPolicy(Wire):
    default: Quantity | None = None
    valid_values: tuple[Quantity, ...] = ()
    valid_range: Range | None = None


class Amount(Wire):
    value: Quantity = 0
    request_policy: RequestPolicy | None = None


class Counters(Wire):
    """A set that a pool shares, or what a device draws from one."""

    name: str = ""
    counter_set: str = ""
    counters: dict[str, Amount] | None = None
    compatibility_groups: tuple[str, ...] = ()


class Reach(Wire):
    node_name: str = ""
    node_selector: wire.NodeSelector | None = None
    all_nodes: bool = False


class Device(Reach):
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
    name: str = ""
    generation: int = 0
    resource_slice_count: int = 1


class SliceSpec(Reach):
    driver: str = ""
    pool: Pool = field(default_factory=Pool)
    per_device_node_selection: bool = False
    devices: tuple[Device, ...] | None = None
    shared_counters: tuple[Counters, ...] = ()
    skip_node_operations: tuple[str, ...] = ()


class ResourceSlice(wire.Object):
    spec: SliceSpec = field(default_factory=SliceSpec)


class CapacityRequests(Wire):
    requests: wire.Quantities = None


class Exactly(Wire):
    """Also one of `firstAvailable`, which has a name."""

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
    name: str = ""
    exactly: Exactly | None = None
    first_available: tuple[Exactly, ...] = ()


class Constraint(Wire):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""


class Wanted(Wire):
    requests: tuple[Request, ...] | None = None
    constraints: tuple[Constraint, ...] = ()
    config: tuple[Config, ...] = ()


class ClaimSpec(Wire):
    devices: Wanted = field(default_factory=Wanted)


class OfDevice(Wire):
    driver: str = ""
    pool: str = ""
    device: str = ""
    share_id: str = field(default="", name="shareID")


class Result(OfDevice):
    request: str = ""
    admin_access: bool = False
    tolerations: tuple[wire.Toleration, ...] = ()
    consumed_capacity: wire.Quantities = None
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()


class Results(Wire):
    results: tuple[Result, ...] = ()
    config: tuple[Config, ...] = ()


class Allocation(Wire):
    devices: Results | None = None
    node_selector: wire.NodeSelector | None = None
    allocation_timestamp: datetime | None = None


class DeviceStatus(OfDevice):
    conditions: tuple[wire.Condition, ...] | None = None


class Consumer(Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    api_group: str = ""
    resource: str = ""
    name: str = ""
    uid: str = ""


class ClaimStatus(Wire):
    allocation: Allocation | None = None
    reserved_for: tuple[Consumer, ...] = ()
    devices: tuple[DeviceStatus, ...] = ()


class ClaimMetadata(wire.Metadata):
    finalizers: tuple[str, ...] = ()


class ResourceClaim(wire.Object):
    metadata: ClaimMetadata = field(default_factory=ClaimMetadata)
    spec: ClaimSpec = field(default_factory=ClaimSpec)
    status: ClaimStatus = field(default_factory=ClaimStatus)


class TemplateSpec(Wire):
    spec: ClaimSpec = field(default_factory=ClaimSpec)


class ResourceClaimTemplate(wire.Object):
    spec: TemplateSpec = field(default_factory=TemplateSpec)


class TaintSelector(Wire):
    driver: str | None = None
    pool: str | None = None
    device: str | None = None
    device_class_name: str | None = None
    selectors: tuple[Selector, ...] = ()


class TaintRuleSpec(Wire):
    device_selector: TaintSelector | None = None
    taint: wire.Taint = field(default_factory=wire.Taint)


class DeviceTaintRule(wire.Object):
    spec: TaintRuleSpec = field(default_factory=TaintRuleSpec)
