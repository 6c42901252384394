"""What an evicted pod's replacement will really use, and which nodes can bear that.

A sample shows a replacement only later. Until then its node is taken to carry what the old pod was measured
to use.
"""

from collections.abc import Iterable
from functools import partial

import numpy as np

from berth.engine.queue.timers import Timers
from berth.engine.reservations.ledger import Ledger
from berth.model.load import STALE_SECONDS, NodeSample
from berth.model.pod import Pod
from berth.model.quantity import CPU, MEMORY
from berth.model.rebalance import AddedLoad, PodSample
from berth.plugins import Mask
from berth.state.store import Store


def amounts(sample: NodeSample | PodSample | AddedLoad) -> dict[str, int]:
    return {CPU: sample.cpu, MEMORY: sample.memory}


class MovedLoad:
    def __init__(self, cluster: Store, ledger: Ledger, timers: Timers) -> None:
        self._cluster, self._ledger, self._timers = cluster, ledger, timers

    def of(self, pod: Pod, target: str) -> AddedLoad:
        """A pod with no sample of its own may be the cause of its node's whole load, measured or not yet."""
        cluster = self._cluster
        sample = cluster.objects.get(PodSample, pod.uid) or cluster.objects.get(NodeSample, pod.node_name)
        cause, used = (sample.uid, amounts(sample)) if sample else (pod.uid, {CPU: 0, MEMORY: 0})
        if not isinstance(sample, PodSample) and (row := cluster.nodes.row(pod.node_name)) is not None:
            used = {name: amount + int(cluster.usage.added(name)[row]) for name, amount in used.items()}
        name = f"{cause} on {target}"
        return AddedLoad(name, "", name, cause, target, used[CPU], used[MEMORY])

    def bearable_on(self, pod: Pod, resources: Iterable[str], percent: int) -> Mask:
        """The nodes that would stay within this share of their size. With no sample, requests count."""
        cluster, nodes, own = self._cluster, self._cluster.nodes, self.of(pod, "")
        bearable, usage = np.ones(len(nodes), np.bool_), cluster.usage
        for name in resources:
            present = np.where(usage.sampled, usage.estimated(name), cluster.pods.requested(name))
            load = present + usage.added(name) + amounts(own)[name]
            # A node's whole load is counted once, however many of its pods go to one target.
            for counted in cluster.objects.find(AddedLoad, own.cause):
                if (row := nodes.row(counted.node)) is not None:
                    load[row] -= amounts(counted)[name]
            bearable &= load <= nodes.allocatable(name) * (percent / 100)
        return bearable

    def add(self, pod: Pod, target: str) -> None:
        """The pod has been evicted, and its replacement goes there."""
        if (added := self.of(pod, target)).cpu or added.memory:
            self._ledger.put(added)
            self._timers.at(
                added.uid, self._timers.now + STALE_SECONDS, partial(self._ledger.delete, added.uid)
            )
