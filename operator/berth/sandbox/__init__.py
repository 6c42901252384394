"""A local control plane with simulated nodes."""

from berth.sandbox.api import Api, Refused
from berth.sandbox.errors import SandboxError
from berth.sandbox.processes import Process, free_port
from berth.sandbox.sandbox import Sandbox
from berth.sandbox.simulation import HOLD_TERMINATION, NO_KUBELET, RUN_SECONDS, ready_node

__all__ = [
    "HOLD_TERMINATION",
    "NO_KUBELET",
    "RUN_SECONDS",
    "Api",
    "Process",
    "Refused",
    "Sandbox",
    "SandboxError",
    "free_port",
    "ready_node",
]
