"""What the engine wants done. The service carries these out; a simulation only reads them."""

import msgspec

from berth.model.pod import Pod

UNSCHEDULABLE = "Unschedulable"
"""The condition's reason when filters reject a pod. Autoscalers add nodes for this reason only."""
SCHEDULER_ERROR = "SchedulerError"
UNSUPPORTED = "UnsupportedConstraint"


class Bind(msgspec.Struct, frozen=True):
    """Bind the pod. Its room on the node is held until the watch confirms it or `bind_failed` is called."""

    pod: Pod
    node: str
    note: str


class Report(msgspec.Struct, frozen=True):
    """Say why the pod waits, in its `PodScheduled` condition and an event."""

    pod: Pod
    reason: str
    message: str
    nominated_node: str | None = None
    """None leaves the pod's nomination as it is, and an empty name clears it."""


Decision = Bind | Report
