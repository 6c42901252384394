"""What an evicted pod's replacement will really use, and which nodes can bear that.

A sample shows a replacement only later. Until then its node is taken to carry what the old pod was measured
to use.
"""

from collections.abc import Iterable
from functools import partial

import numpy as np

from berth.engine.core.ledger import Ledger
from berth.engine.core.timers import Timers
from berth.engine.disruption.replacements import Replacement, Replacements
from berth.model.nodes.load import STALE_SECONDS, NodeSample
from berth.model.pods.pod import Pod
from berth.model.policies.rebalance import AddedLoad, PodSample
from berth.model.values.quantity import CPU, MEMORY
from berth.plugins import Mask
from berth.state.index import Index
from berth.state.store import Store


def amounts(sample: NodeSample | PodSample | AddedLoad) -> dict[str, int]:
    return {CPU: sample.cpu, MEMORY: sample.memory}


class MovedLoad:
    def __init__(self, cluster: Store, ledger: Ledger, timers: Timers, replacements: Replacements) -> None:
        self._cluster, self._ledger, self._timers = cluster, ledger, timers
        self._load_of: dict[str, str] = {}
        """By the old pod's UID, that of its added load, until its replacement is over."""
        self._awaited: Index[str, str] = Index()
        """The same, the other way round."""
        replacements.listeners.append(self._replacement_changed)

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
        """The pod is being evicted, and its replacement is expected there."""
        if (added := self.of(pod, target)).cpu or added.memory:
            self._ledger.put(added)
            self._timers.cancel(added.uid)
            self._load_of[pod.uid] = added.uid
            self._awaited.add(added.uid, pod.uid)

    def _replacement_changed(self, replacement: Replacement) -> None:
        """No sample can show a replacement before it runs, which may be minutes after the eviction."""
        if replacement.is_over and (uid := self._load_of.pop(replacement.record.uid, None)):
            self._awaited.discard(uid, replacement.record.uid)
            if not self._awaited.under(uid):
                self._timers.at(uid, self._timers.now + STALE_SECONDS, partial(self._ledger.delete, uid))
