"""What each node is taken to use: its sample, and the requests of the pods that the sample does not cover."""

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from berth.model.nodes.load import NodeSample
from berth.model.pods.pod import Pod
from berth.model.policies.rebalance import AddedLoad
from berth.model.values.quantity import CPU, MEMORY
from berth.state.placed import PlacedPods
from berth.state.table import Ints, Mask, Table
from berth.state.tallies import Tallies

_SAMPLED, _ADDED = ("sampled",), "added"


class Usage:
    """Kept up to date with each sample and each pod, so no decision visits pods, and no cache is emptied."""

    def __init__(self, table: Table, pods: PlacedPods) -> None:
        self._pods = pods
        self._samples: dict[str, NodeSample] = {}
        self._amounts = Tallies(table, np.int64, columns=5)

    @property
    def sampled(self) -> Mask:
        return self._amounts.column(_SAMPLED) > 0

    def estimated(self, resource: str) -> Ints:
        """For cpu or memory. It is 0 on a node that has no sample."""
        return self._amounts.column(resource)

    def added(self, resource: str) -> Ints:
        """What evicted pods' replacements have lately brought to each node. No sample need show it yet."""
        return self._amounts.column((_ADDED, resource))

    # The rest is for the Store alone.

    def _added_load_changed(self, load: AddedLoad, sign: int) -> None:
        self._amounts.add_all([((_ADDED, CPU), load.cpu), ((_ADDED, MEMORY), load.memory)], load.node, sign)

    def _sample_changed(self, node: str, sample: NodeSample | None) -> None:
        amounts = self._amounts
        amounts.add_all(
            [(key, amounts.by_node(key).get(node, 0)) for key in (_SAMPLED, CPU, MEMORY)], node, -1
        )
        if sample is None:
            del self._samples[node]
            return
        self._samples[node] = sample
        measured: list[tuple[Hashable, int]] = [(_SAMPLED, 1), (CPU, sample.cpu), (MEMORY, sample.memory)]
        amounts.add_all(measured, node, +1)
        for pod in self._pods.on(node):
            self._count(pod, +1)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if self._samples:
            self._count(old, -1)
            self._count(new, +1)

    def _count_alike(self, pods: Sequence[Pod], sign: int) -> None:
        if samples := self._samples:
            sampled = ((pod, samples.get(pod.node_name)) for pod in pods)
            nodes = Counter([pod.node_name for pod, sample in sampled if sample and not sample.covers(pod)])
            asked = pods[0].load.scored
            self._amounts.add_on([(name, asked.get(name, 0)) for name in (CPU, MEMORY)], nodes, sign)

    def _count(self, pod: Pod | None, sign: int) -> None:
        if pod is not None and (sample := self._samples.get(pod.node_name)) and not sample.covers(pod):
            asked = pod.load.scored
            self._amounts.add_all(((name, asked.get(name, 0)) for name in (CPU, MEMORY)), pod.node_name, sign)

    def _node_added(self, name: str, row: int) -> None:
        self._amounts.node_added(name, row)
