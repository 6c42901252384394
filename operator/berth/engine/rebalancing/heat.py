"""Which nodes' measured load has stayed high, and whose pods must be measured one by one.

A sample shows a move only later, and until then its source is not judged again.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from berth.engine.disruption.load import amounts
from berth.engine.mechanisms import Core
from berth.model.nodes.load import STALE_SECONDS, NodeSample
from berth.model.nodes.node import Node
from berth.model.pods.pod import Pod
from berth.model.policies.rebalance import AddedLoad, PodSample, RebalanceRule
from berth.model.values.quantity import CPU, MEMORY

_MOST_ASKED = 64
"""Each of these nodes costs one request for each of its pods. Half are kept for the goals that are urgent."""
_ASKED_SECONDS = 120.0


def overload(node: Node, sample: NodeSample, percent: int) -> dict[str, float]:
    """By how much each resource is above the limit, for those that are."""
    over = {name: n - node.allocatable.get(name, 0) * percent / 100 for name, n in amounts(sample).items()}
    return {name: n for name, n in over.items() if n > 0 and node.allocatable.get(name)}


class Heat:
    def __init__(self, core: Core) -> None:
        self._core, self._cluster = core, core.cluster
        self._since: dict[tuple[str, str], float] = {}
        """By policy and node, the time of the first in a run of hot samples."""
        self._unsettled: dict[str, tuple[set[str], float]] = {}
        """By node, the pods that were moved off it, and the last time that one was still there."""
        self._seen: object = None
        self.hot: dict[str, list[RebalanceRule]] = {}
        """The nodes that have been hot for long enough, and for which policies."""
        self.asked: set[str] = set()
        """The nodes from which a pod could perhaps be moved, if it were known what that pod alone uses."""
        self.asks = 0
        """Counts the moves that have failed for want of that."""

    def observe(self, rules: Sequence[RebalanceRule]) -> bool:
        """Returns whether there was anything new to see."""
        self._settle()
        seen = rules, [self._cluster.objects.version(kind) for kind in (NodeSample, PodSample, AddedLoad)]
        if seen == self._seen:
            return False
        self._seen = seen
        before, self._since, self.hot = self._since, {}, {}
        for rule in rules:
            for sample in self._hot_samples(rule):
                since = self._since[rule.name, sample.name] = before.get(
                    (rule.name, sample.name), sample.taken
                )
                if sample.taken - since >= rule.spec.hot_for_seconds:
                    self.hot.setdefault(sample.name, []).append(rule)
        return True

    def ask_for_pod_samples(self, pod: Pod, is_urgent: bool) -> None:
        node, timers = pod.node_name, self._core.timers
        if self._cluster.objects.get(PodSample, pod.uid) is not None:
            return
        self.asks += 1
        if node not in self.asked and len(self.asked) < (_MOST_ASKED if is_urgent else _MOST_ASKED // 2):
            self.asked.add(node)
            timers.at((self, node), timers.now + _ASKED_SECONDS, partial(self.asked.discard, node))

    def moved_off(self, pod: Pod) -> None:
        node, timers = pod.node_name, self._core.timers
        if self._cluster.objects.get(NodeSample, node) is None:
            return
        earlier, _ = self._unsettled.get(node, ((), 0))
        self._unsettled[node] = {pod.uid, *earlier}, timers.now
        self.hot.pop(node, None)
        timers.no_later(self, timers.now + STALE_SECONDS, self._settle)

    def _hot_samples(self, rule: RebalanceRule) -> Iterator[NodeSample]:
        cluster, nodes, percent = self._cluster, self._cluster.nodes, rule.spec.hot_above_percent
        warm = [
            cluster.usage.estimated(name) > nodes.allocatable(name) * (percent / 100)
            for name in (CPU, MEMORY)
        ]
        for node in nodes.at(np.flatnonzero(np.logical_or(*warm) & nodes.matching(rule.nodes))):
            sample = cluster.objects.get(NodeSample, node.name)
            if sample and node.name not in self._unsettled and overload(node, sample, percent):
                yield sample

    def _settle(self) -> None:
        for node, (uids, moment) in list(self._unsettled.items()):
            sample = self._cluster.objects.get(NodeSample, node)
            if any(map(self._cluster.get, uids)):
                self._unsettled[node] = uids, self._core.timers.now
            elif sample is None or sample.taken - sample.window > moment:
                del self._unsettled[node]
