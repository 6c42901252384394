"""The objects from which the API server fills in a new pod, as far as that bears on scheduling."""

from msgspec import field

from berth.model import wire


class PriorityClass(wire.Object):
    value: int = 0
    global_default: bool = False
    preemption_policy: str = ""


class Limit(wire.Wire):
    type: str = ""
    default: wire.Quantities = None
    default_request: wire.Quantities = None
    max: wire.Quantities = None
    min: wire.Quantities = None


class _Limits(wire.Wire):
    limits: tuple[Limit, ...] = ()


class LimitRange(wire.Object):
    spec: _Limits = field(default_factory=_Limits)


class _Overhead(wire.Wire):
    pod_fixed: wire.Quantities = None


class _Placement(wire.Wire):
    node_selector: dict[str, str] | None = None
    tolerations: tuple[wire.Toleration, ...] = ()


class RuntimeClass(wire.Object):
    overhead: _Overhead = field(default_factory=_Overhead)
    scheduling: _Placement = field(default_factory=_Placement)
