"""A local control plane with simulated nodes."""

from berth.sandbox.api import Api, Refused
from berth.sandbox.devices import BINDING_CONDITIONS
from berth.sandbox.errors import SandboxError
from berth.sandbox.processes import Process, free_port
from berth.sandbox.sandbox import Sandbox
from berth.sandbox.simulation import (
    NO_KUBELET,
    SAMPLE_AGE,
    ready_node,
)
from berth.simulated.annotations import CPU_USE, HOLD_TERMINATION, MEMORY_USE, RUN_SECONDS

__all__ = [
    "BINDING_CONDITIONS",
    "CPU_USE",
    "HOLD_TERMINATION",
    "MEMORY_USE",
    "NO_KUBELET",
    "RUN_SECONDS",
    "SAMPLE_AGE",
    "Api",
    "Process",
    "Refused",
    "Sandbox",
    "SandboxError",
    "free_port",
    "ready_node",
]
