"""Samples of nodes' load."""

from berth.model.values.quantity import Quantity
from berth.model.values.text import timestamp
from berth.testing.builders import Manifest


def sample(
    node: str, *, cpu: Quantity = 0, memory: Quantity = 0, taken: float = 1000, window: str = "20s"
) -> Manifest:
    """A NodeMetrics, as metrics-server gives it."""
    return {
        "apiVersion": "metrics.k8s.io/v1beta1",
        "kind": "NodeMetrics",
        "metadata": {"name": node},
        "timestamp": timestamp(taken),
        "window": window,
        "usage": {"cpu": str(cpu), "memory": str(memory)},
    }
