"""What a node was measured to use, from `metrics.k8s.io`."""

from datetime import datetime

from berth.model import wire
from berth.model.api.change import Change
from berth.model.api.kind import Kind
from berth.model.pods.pod import Pod
from berth.model.record import Record
from berth.model.values.duration import positive_seconds
from berth.model.values.quantity import CPU, MEMORY, Quantity, exact, rounded

STALE_SECONDS = 180.0
"""Three times metrics-server's default resolution. Whoever reads the samples keeps older ones out of the
cluster's state, so the engine need not know the time to judge them."""


class WireUsage(wire.Wire):
    """The measured cpu and memory of a node or a container."""

    cpu: Quantity
    memory: Quantity


class WireSample(wire.Object, kw_only=True):
    """A NodeMetrics object as the metrics API sends it."""

    timestamp: datetime
    window: str = ""
    usage: WireUsage


class NodeSample(Record, frozen=True):
    """One measurement of a node's cpu and memory. It has the name of its node."""

    cpu: int
    """Millicores."""
    memory: int
    """Bytes of the working set."""
    taken: float
    window: float = 0.0
    """The seconds before `taken` over which the cpu is averaged."""

    def is_stale(self, now: float) -> bool:
        """Whether the sample's time is too far from now, in either direction.

        The time is by the node's clock. A sample far in the future would otherwise hide every new pod.
        """
        return abs(now - self.taken) > STALE_SECONDS

    def covers(self, pod: Pod) -> bool:
        """Whether the pod ran for the whole of the window."""
        return pod.phase == "Running" and (pod.started is None or pod.started < self.taken - self.window)


def sample_uid(node_name: str) -> str:
    """A UID for a node's sample, since the metrics API gives none."""
    return f"NodeMetrics//{node_name}"


def parse_sample(sample: WireSample) -> NodeSample:
    name, used = sample.metadata.name, rounded(exact({CPU: sample.usage.cpu, MEMORY: sample.usage.memory}))
    taken, window = sample.timestamp.timestamp(), positive_seconds(sample.window) or 0.0
    return NodeSample(sample_uid(name), "", name, used[CPU], used[MEMORY], taken, window)


NODE_SAMPLES = Kind(
    "NodeMetrics",
    "metrics.k8s.io/v1beta1",
    "nodes",
    WireSample,
    parse_sample,
    NodeSample,
    Change.NONE,
    namespaced=False,
    optional=True,
    qualified=True,
    polled=True,
)
