"""A whole cluster in memory: an API server, controllers and kubelets around the real engine.

It does no I/O and runs on a virtual clock, so an hour of a small cluster takes milliseconds.
"""

from berth.simulated.clock import Timing
from berth.simulated.cluster import SimulatedCluster

__all__ = ["SimulatedCluster", "Timing"]
