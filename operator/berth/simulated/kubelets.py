"""The kubelets of all nodes, and what Kubernetes does about a node that fails or is deleted."""

from functools import partial
from math import inf

from msgspec.structs import replace

from berth.model.nodes.node import Node
from berth.model.nodes.taint import NO_EXECUTE, Taint
from berth.model.pods.pod import Pod
from berth.simulated.annotations import HOLD_TERMINATION, RUN_SECONDS, START_SECONDS, STOP_SECONDS
from berth.simulated.api_server import ApiServer

_UNREACHABLE = "node.kubernetes.io/unreachable"
_ORPHAN_SECONDS = 50.0
"""Kubernetes looks every 20 seconds for pods whose node has been missing for 40."""


class Kubelets:
    """A pod that is put on a node by hand stays as it is given, until it is deleted."""

    def __init__(self, api: ApiServer) -> None:
        self._api, self._clock = api, api.clock
        self._failed: set[str] = set()
        self._spared: list[str] = []
        """The failed nodes whose pods are not being evicted yet."""
        api.watch(Pod, self._pod_changed)
        api.watch(Node, self._node_changed)

    def fail(self, name: str) -> None:
        """The node is found to be unreachable. Its pods are deleted in time, but never finish stopping."""
        if (node := self._api.get(Node, name)) is None or name in self._failed:
            return
        self._failed.add(name)
        self._spared.append(name)
        self._add_taint(node, Taint(_UNREACHABLE, "", "NoSchedule"))
        for pod in self._api.pods_on(name):
            self._api.put(replace(pod, ready=False))
        self._evict_from_failed_nodes()

    def remove(self, name: str, orphan_seconds: float = _ORPHAN_SECONDS) -> None:
        """The machine is gone and its Node is deleted. Its pods are deleted by force a little later."""
        if (node := self._api.get(Node, name)) is not None:
            self._failed.add(name)
            self._api.delete(node.uid)
            self._clock.after(orphan_seconds, partial(self._collect_orphans, name))

    def _add_taint(self, node: Node, taint: Taint) -> None:
        taints, times = (*node.taints, taint), (*node.tainted_at, self._clock.now)
        self._api.put(replace(node, taints=taints, tainted_at=times))

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old is None and self._spared:
            self._clock.after(self._api.timing.controller, self._evict_from_failed_nodes)

    def _evict_from_failed_nodes(self) -> None:
        """While no node at all answers, Kubernetes suspects its own network, and evicts nothing."""
        if all(node.name in self._failed for node in self._api.all(Node)):
            return
        names, self._spared, deadly = self._spared, [], Taint(_UNREACHABLE, "", NO_EXECUTE)
        for node in filter(None, (self._api.get(Node, name) for name in names)):
            self._add_taint(node, deadly)
            for pod in self._api.pods_on(node.name):
                evict = partial(self._api.delete_pod, pod.uid, "DeletionByTaintManager")
                self._clock.after(_tolerated_seconds(pod, deadly), evict)

    def _collect_orphans(self, node: str) -> None:
        self._failed.discard(node)
        for pod in self._api.pods_on(node):
            self._api.delete_pod(pod.uid, "DeletionByPodGC")
            self._api.delete(pod.uid)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old is None or new is None:
            return
        if new.terminating and not old.terminating:
            self._clock.after(self._stop_seconds(new), partial(self._stop, new.uid))
        elif new.node_name and not old.node_name and not new.ready:
            seconds = _annotated_seconds(new, START_SECONDS, self._api.timing.start)
            self._clock.after(seconds, partial(self._start, new.uid, self._clock.now))

    def _reachable(self, uid: str) -> Pod | None:
        pod = self._api.pod(uid)
        return pod if pod and pod.node_name not in self._failed else None

    def _start(self, uid: str, accepted_at: float) -> None:
        if (pod := self._reachable(uid)) is None or pod.terminating:
            return
        self._api.put(replace(pod, phase="Running", ready=True, started=float(int(accepted_at))))
        runtime, deadline = _annotated_seconds(pod, RUN_SECONDS, inf), pod.spec.deadline or inf
        phase = "Succeeded" if runtime <= deadline else "Failed"
        self._clock.after(min(runtime, deadline), partial(self._finish, uid, phase))

    def _finish(self, uid: str, phase: str) -> None:
        if (pod := self._reachable(uid)) is not None and not pod.terminating:
            # A finished pod holds nothing, so it is not kept once its controller has seen it.
            self._api.put(replace(pod, phase=phase, ready=False))
            self._api.delete(uid)

    def _stop(self, uid: str) -> None:
        if self._reachable(uid):
            self._api.delete(uid)

    def _stop_seconds(self, pod: Pod) -> float:
        if pod.annotations.get(HOLD_TERMINATION) == "true":
            return inf
        if STOP_SECONDS not in pod.annotations:
            return self._api.timing.stop
        return min(_annotated_seconds(pod, STOP_SECONDS, 0), pod.spec.grace)


def _annotated_seconds(pod: Pod, annotation: str, otherwise: float) -> float:
    try:
        return max(0.0, float(pod.annotations.get(annotation, otherwise)))
    except ValueError:
        return otherwise


def _tolerated_seconds(pod: Pod, taint: Taint) -> float:
    toleration = next((each for each in pod.spec.tolerations if each.tolerates(taint)), None)
    if toleration is None:
        return 0.0
    return inf if toleration.seconds is None else max(0, toleration.seconds)
