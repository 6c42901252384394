"""What admission fills in on a new pod, and from which objects, as far as that bears on scheduling."""

from msgspec import field

from berth.model import wire

DEFAULT_SCHEDULER = "default-scheduler"
ADOPTED = "berth.dev/adopted"
"""The annotation on a pod whose scheduler name Berth's webhook has set. Its value is that name."""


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
