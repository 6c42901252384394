"""What admission fills in on a new pod, and from which objects, as far as that bears on scheduling."""

from msgspec import field

from berth.model import wire

DEFAULT_SCHEDULER = "default-scheduler"
ADOPTED = "berth.dev/adopted"
"""The annotation on a pod whose scheduler name Berth's webhook has set. Its value is that name."""


class PriorityClass(wire.Object):
    """A PriorityClass as the API server sends it."""

    value: int = 0
    global_default: bool = False
    preemption_policy: str = ""


class Limit(wire.Wire):
    """One entry of a LimitRange: the defaults and bounds for one type of object."""

    type: str = ""
    default: wire.Quantities = None
    default_request: wire.Quantities = None
    max: wire.Quantities = None
    min: wire.Quantities = None


class _Limits(wire.Wire):
    """The spec of a LimitRange."""

    limits: tuple[Limit, ...] = ()


class LimitRange(wire.Object):
    """A LimitRange as the API server sends it."""

    spec: _Limits = field(default_factory=_Limits)


class _Overhead(wire.Wire):
    """The resources that a RuntimeClass adds to each of its pods."""

    pod_fixed: wire.Quantities = None


class _Placement(wire.Wire):
    """The node selector and the tolerations that a RuntimeClass adds to each of its pods."""

    node_selector: dict[str, str] | None = None
    tolerations: tuple[wire.Toleration, ...] = ()


class RuntimeClass(wire.Object):
    """A RuntimeClass as the API server sends it."""

    overhead: _Overhead = field(default_factory=_Overhead)
    scheduling: _Placement = field(default_factory=_Placement)
