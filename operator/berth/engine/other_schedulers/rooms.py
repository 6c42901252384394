"""Where a pod's room must be shown to kube-scheduler, and what its placeholder then requests."""

from collections.abc import Iterator
from typing import NamedTuple

from berth.engine.mechanisms import Core
from berth.engine.other_schedulers.clashes import clash
from berth.engine.other_schedulers.expected import ExpectedPods
from berth.engine.other_schedulers.pending import OtherSchedulers
from berth.model.nodes.node import Node
from berth.model.nodes.taint import untolerated
from berth.model.pods.placeholder import DEFAULT_SCHEDULER, TOP_CLASS
from berth.model.pods.pod import Pod, written_spec
from berth.model.values.quantity import CPU, MEMORY
from berth.plugins.nodes.taint_toleration import HARD, is_allowed_on


class Room(NamedTuple):
    """What a placeholder keeps."""

    node: str
    requests: dict[str, int]
    priority_class: str

    def includes(self, other: "Room") -> bool:
        return (
            self.node == other.node
            and self.priority_class in (other.priority_class, TOP_CLASS)
            and all(self.requests.get(name, 0) >= amount for name, amount in other.requests.items())
        )


class Rooms:
    """Decides which nodes need placeholders and how large, from kube-scheduler's running and pending pods."""

    def __init__(self, core: Core, others: OtherSchedulers, expected: ExpectedPods) -> None:
        self._core, self._cluster, self._others, self._expected = core, core.cluster, others, expected

    def is_shared(self, node: Node) -> bool:
        """Whether kube-scheduler has a use for the node, other than for DaemonSets."""
        if self._expected.has_met_any and not untolerated(node.taints, (), HARD):
            return True
        return any(pod.owner is None or pod.owner.kind != "DaemonSet" for pod in self._theirs(node))

    def needed_by(self, pod: Pod, node: Node, outranks_all: bool) -> Room:
        requests = {name: amount for name, amount in pod.requests.items() if amount}
        if self._could_clash_later(pod) or any(
            clash(pod, other, self._cluster) for other in self._theirs(node)
        ):
            # A placeholder has no ports and none of the pod's labels, so it keeps the whole node instead.
            requests |= {name: node.allocatable[name] for name in (CPU, MEMORY) if name in node.allocatable}
        return Room(node.name, requests, TOP_CLASS if outranks_all else written_spec(pod).priority_class_name)

    def _could_clash_later(self, pod: Pod) -> bool:
        """Whether a pod that is yet to be created could keep this one off its node, and take little room.

        Anti-affinity that selects the pod itself is taken to be about its own workload, which is Berth's.
        """
        shunned = (term for term in pod.spec.pod_terms if term.weight is None and not term.attracts)
        return bool(pod.spec.host_ports) or any(not self._cluster.pods.matches(t.pods, pod) for t in shunned)

    def _theirs(self, node: Node) -> Iterator[Pod]:
        """kube-scheduler's pods on the node, and one of each pending shape that may go there."""
        yield from (p for p in self._cluster.pods.on(node.name) if p.spec.scheduler_name == DEFAULT_SCHEDULER)
        scheduler = self._others.by_name.get(DEFAULT_SCHEDULER)
        if not scheduler:
            return
        for shape in scheduler.shapes.values():
            entry = next(iter((shape.fresh or shape.rejected).values()), None)
            is_berths_replica = entry and entry.pod.namespace == self._core.settings.placeholder_namespace
            if entry and not is_berths_replica and is_allowed_on(shape.spec, node):
                yield entry.pod
