"""The pods that controllers are about to give kube-scheduler, because of a change that also wakes Berth."""

from collections import Counter
from typing import NamedTuple

from berth.engine.core import Core
from berth.model.node import Node
from berth.model.placeholder import DEFAULT_SCHEDULER
from berth.model.pod import Pod
from berth.model.quantity import PODS, Resources
from berth.model.record import Record
from berth.state.changes import Change, event_between

_SECONDS = 5.0
"""How long a controller may take to make a pod. A later one does not coincide with Berth's Binding."""
_MOST_DAEMON_SETS = 64
_OPENS_A_NODE = Change.NODE_ADDED | Change.NODE_LABELS | Change.NODE_TAINTS


class _Expectation(NamedTuple):
    until: float
    amounts: Counter[str]


class ExpectedPods:
    """A pod that goes gets a replacement, and a node that opens gets the pods of DaemonSets."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self.has_met_any = False
        """True once a pod of kube-scheduler's has run, other than Berth's own replicas."""
        self._daemons: dict[str, Resources] = {}
        """What one pod of each DaemonSet requests."""
        self._by_node: dict[str, _Expectation] = {}
        if core.settings.placeholder_namespace:
            core.ledger.listeners.append(self._changed)

    def on(self, node: str) -> Counter[str] | None:
        """What the expected pods would request of the node."""
        found = self._by_node.get(node)
        return found.amounts if found and found.until > self._core.timers.now else None

    def _changed(self, old: Record | None, new: Record | None) -> None:
        record = new or old
        if isinstance(record, Pod):
            if record.spec.scheduler_name == DEFAULT_SCHEDULER:
                self._pod_changed(record, is_gone=new is None)
        elif isinstance(new, Node) and self._daemons and event_between(old, new).change & _OPENS_A_NODE:
            self._expect(new.name, *self._daemons.values())

    def _pod_changed(self, pod: Pod, is_gone: bool) -> None:
        if pod.namespace != self._core.settings.placeholder_namespace:
            self.has_met_any = True
        if pod.owner is None:
            return
        if is_gone:
            self._expect(pod.node_name, pod.requests)
        elif pod.owner.kind == "DaemonSet":
            self._daemons[pod.owner.uid] = pod.requests
            if len(self._daemons) > _MOST_DAEMON_SETS:
                del self._daemons[next(iter(self._daemons))]

    def _expect(self, node: str, *requests: Resources) -> None:
        amounts = self.on(node) or Counter()
        for each in requests:
            amounts.update({**each, PODS: 1})
        self._by_node[node] = _Expectation(self._core.timers.now + _SECONDS, amounts)
        self._core.timers.no_later(self, self._core.timers.now + _SECONDS, self._forget_the_past)

    def _forget_the_past(self) -> None:
        self._by_node = {node: each for node, each in self._by_node.items() if self.on(node)}
        if self._by_node:
            self._core.timers.at(self, self._core.timers.now + _SECONDS, self._forget_the_past)
