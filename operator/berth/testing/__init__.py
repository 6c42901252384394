"""Builders for unit tests, Berth's own and plugin authors'. None of them needs a cluster."""

from berth.testing.builders import node, pod, policy
from berth.testing.cluster import MemoryCluster, Outcome, make_cluster

__all__ = ["MemoryCluster", "Outcome", "make_cluster", "node", "pod", "policy"]
