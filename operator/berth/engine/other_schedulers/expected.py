"""The pods that kube-scheduler is likely to be given in a moment."""

from collections import Counter
from typing import NamedTuple

from berth.engine.mechanisms import Core
from berth.model.nodes.node import Node
from berth.model.pods.placeholder import DEFAULT_SCHEDULER
from berth.model.pods.pod import Pod
from berth.model.pods.spec import Spec
from berth.model.record import Record
from berth.model.values.quantity import PODS
from berth.state.changes import Change, event_between

_SECONDS = 5.0
"""How long a controller may take to make a pod. A later one does not coincide with Berth's Binding."""
_RECENT_SECONDS = 2.0
_MOST_DAEMON_SETS, _MOST_RECENT = 64, 8
_OPENS_A_NODE = Change.NODE_ADDED | Change.NODE_LABELS | Change.NODE_TAINTS


class Expectation(NamedTuple):
    """The pods that are due on one node."""

    since: float
    amounts: Counter[str]
    priority: int
    """The highest among them."""


class ExpectedPods:
    """A pod that goes gets a replacement, and a node that opens gets the pods of DaemonSets."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self.has_met_any = False
        """True once a pod of kube-scheduler's has run, other than Berth's own replicas."""
        self._daemons: dict[str, Spec] = {}
        """The spec of one pod of each DaemonSet."""
        self._by_node: dict[str, Expectation] = {}
        self._recent: dict[Spec, float] = {}
        """The specs of the pods that last came or went, and when. The newest is last."""
        if core.settings.placeholder_namespace:
            core.ledger.listeners.append(self._changed)

    def on(self, node: str) -> Expectation | None:
        found = self._by_node.get(node)
        return found if found and found.since + _SECONDS > self._core.timers.now else None

    def recent(self) -> list[Spec]:
        """The specs of which more pods are likely, since one has just been bound or has gone."""
        if not self._recent:
            return []
        since = self._core.timers.now - _RECENT_SECONDS
        self._recent = {spec: at for spec, at in self._recent.items() if at > since}
        return list(self._recent)

    def _note_recent(self, pod: Pod) -> None:
        self._recent.pop(pod.spec, None)
        self._recent[pod.spec] = self._core.timers.now
        if len(self._recent) > _MOST_RECENT:
            del self._recent[next(iter(self._recent))]

    def _changed(self, old: Record | None, new: Record | None) -> None:
        record = new or old
        if isinstance(record, Pod):
            if record.spec.scheduler_name == DEFAULT_SCHEDULER:
                self._pod_changed(record, is_gone=new is None)
                # A pod that is found running at the start is no news.
                if new is None or (old is None and record.phase != "Running"):
                    self._note_recent(record)
        elif isinstance(new, Node) and self._daemons and event_between(old, new).change & _OPENS_A_NODE:
            self._expect(new.name, *self._daemons.values())

    def _pod_changed(self, pod: Pod, is_gone: bool) -> None:
        if pod.namespace != self._core.settings.placeholder_namespace:
            self.has_met_any = True
        if pod.owner is None:
            return
        if is_gone:
            self._expect(pod.node_name, pod.spec)
        elif pod.owner.kind == "DaemonSet":
            self._daemons[pod.owner.uid] = pod.spec
            if len(self._daemons) > _MOST_DAEMON_SETS:
                del self._daemons[next(iter(self._daemons))]

    def _expect(self, node: str, *specs: Spec) -> None:
        _, amounts, priority = self.on(node) or Expectation(0, Counter(), specs[0].priority)
        for spec in specs:
            amounts.update({**spec.requests, PODS: 1})
            priority = max(priority, spec.priority)
        self._by_node[node] = Expectation(self._core.timers.now, amounts, priority)
        # No timer fires on a standby.
        if len(self._by_node) > 2 * len(self._core.cluster.nodes) + 1:
            self._forget_the_past()
        self._core.timers.no_later(self, self._core.timers.now + _SECONDS, self._forget_the_past)

    def _forget_the_past(self) -> None:
        nodes = self._core.cluster.nodes
        self._by_node = {
            node: each for node, each in self._by_node.items() if self.on(node) and nodes.get(node)
        }
        if self._by_node:
            self._core.timers.at(self, self._core.timers.now + _SECONDS, self._forget_the_past)
