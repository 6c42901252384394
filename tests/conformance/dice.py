"""Seeded choices, and the vocabulary that the generated objects share so that they meet."""

from collections.abc import Sequence
from random import Random

from berth.model.nodes.node import HOSTNAME, ZONE

NAMESPACES = {"red": {"team": "a"}, "green": {"team": "a"}, "blue": {"team": "b"}}
APPS = ("web", "db", "cache", "batch")
ZONES = ("a", "b", "c")
RACK = "example.com/rack"
REGION = "topology.kubernetes.io/region"
TOPOLOGY_KEYS = (HOSTNAME, ZONE, RACK)
GPU = "example.com/gpu"
HUGE_PAGES = "hugepages-2Mi"
IMAGES = ("app:1", "app:2", "tool", "example.com:5000/model", "example.com/base@sha256:" + "ab" * 32)


class Dice(Random):
    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def pick(self, *options):
        return self.choice(options)

    def some(self, options: Sequence, most: int = 2) -> list:
        return self.sample(options, self.randint(1, min(most, len(options))))

    def maybe(self, probability: float, fields: dict) -> dict:
        return fields if self.chance(probability) else {}

    def namespace(self) -> str:
        return self.pick("red", "red", "red", "red", "green", "blue")
