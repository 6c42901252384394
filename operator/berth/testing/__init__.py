"""Builders for unit tests, Berth's own and plugin authors'. None of them needs a cluster."""

from berth.testing.builders import node, pod

__all__ = ["node", "pod"]
