"""What each step of a scene does to a cluster, be it the simulated one or the real one."""

from abc import ABC, abstractmethod
from collections import Counter

from tests.judge import manifests
from tests.judge.scenes import (
    Delete,
    DeletePod,
    Devices,
    Drain,
    FailNode,
    Metrics,
    Node,
    Queue,
    Rebalance,
    RemoveNode,
    Restart,
    Rollout,
    Step,
    Work,
)
from tests.support import parts


class Stage(ABC):
    def __init__(self) -> None:
        self.has_devices = False
        self.works: dict[str, Work] = {}
        self._nodes: dict[str, Node] = {}
        self._revisions: Counter[str] = Counter()
        self._has_drain_policy = False

    @abstractmethod
    def apply(self, *objects) -> None: ...

    @abstractmethod
    def delete(self, *objects) -> None: ...

    @abstractmethod
    def delete_oldest_running_pod(self, work: str) -> None: ...

    @abstractmethod
    def fail_node(self, name: str) -> None: ...

    @abstractmethod
    def remove_node(self, name: str) -> None: ...

    @abstractmethod
    def restart_berth(self) -> None: ...

    @abstractmethod
    def serve_metrics(self) -> None: ...

    def take(self, step: Step) -> None:
        match step:
            case Devices():
                self.has_devices = True
                self.apply(*manifests.device_classes())
            case Node():
                self._nodes[step.name] = step
                self.apply(manifests.node_manifest(step, self.has_devices))
                self.apply(*manifests.device_slices(step, self.has_devices))
            case Queue():
                self.apply(manifests.queue_manifest(step, self.has_devices))
            case Work():
                self.works[step.name] = step
                made = self.manifests_of(step.name)
                self.apply(*manifests.prerequisites(step, self.has_devices))
                self.apply(*made[:1] if step.kind == "Driver" else made)
            case Delete():
                self.delete(*self.manifests_of(step.work))
                del self.works[step.work]
            case DeletePod():
                self.delete_oldest_running_pod(step.work)
            case Rollout():
                self._revisions[step.work] += 1
                self.apply(*self.manifests_of(step.work))
            case FailNode():
                self.fail_node(step.node)
            case RemoveNode():
                self.remove_node(step.node)
                self.delete(*manifests.device_slices(self._nodes[step.node], self.has_devices))
            case Drain():
                self._drain(self._nodes[step.node])
            case Rebalance():
                self.apply(manifests.rebalance_policy(step))
            case Restart():
                self.restart_berth()
            case Metrics():
                self.serve_metrics()

    def manifests_of(self, work: str):
        return manifests.workload_manifests(self.works[work], self.has_devices, self._revisions[work])

    def _drain(self, node: Node) -> None:
        if not self._has_drain_policy:
            self._has_drain_policy = True
            self.apply(parts.drain(key=manifests.DRAIN_TAINT))
        self.apply(manifests.node_manifest(node, self.has_devices, is_drained=True))
