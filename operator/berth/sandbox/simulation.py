"""What simulated kubelets report, and the annotations that steer them."""

import time
from typing import Any

from berth.model import wire
from berth.model.pods.requests import is_sidecar
from berth.model.values.text import timestamp

Manifest = dict[str, Any]

NO_KUBELET = "sandbox.berth.dev/no-kubelet"
"""While this is "true" on a node, nothing happens to the node or its pods."""
SAMPLE_AGE = "sandbox.berth.dev/sample-age"
"""A node's samples are dated so many seconds back. With "inf" it has none."""

NOT_READY_TAINT = ("node.kubernetes.io/not-ready", "NoSchedule")


def awaits_kubelet(node: Manifest) -> bool:
    """True until the node's kubelet has reported it Ready and the not-ready taint has gone.

    The taint alone does not tell: the node lifecycle controller lifts it from a node that has no conditions.
    """
    if node["metadata"].get("annotations", {}).get(NO_KUBELET) == "true":
        return False
    conditions = {each["type"]: each["status"] for each in node["status"].get("conditions", ())}
    taints = {(each["key"], each["effect"]) for each in node["spec"].get("taints", ())}
    return "Ready" not in conditions or (conditions["Ready"] == "True" and NOT_READY_TAINT in taints)


def ready_node(node: Manifest) -> Manifest:
    """The node as a running kubelet would register it. Conditions that it already has are kept."""
    return node | {"status": ready_node_status() | node.get("status", {})}


def ready_node_status() -> Manifest:
    return {"conditions": [condition("Ready", True, "KubeletReady") | {"lastHeartbeatTime": _now()}]}


def running_status(pod: wire.Pod) -> Manifest:
    running = {"running": {"startedAt": _now()}}
    conditions = ("PodReadyToStartContainers", "Initialized", "ContainersReady", "Ready", "PodScheduled")
    present = {each.type for each in pod.status.conditions if each.status == "True"}
    return {
        "phase": "Running",
        # A start time that a test chose stays: preemption orders victims by it.
        "startTime": pod.status.start_time or _now(),
        "conditions": [condition(kind, True) for kind in conditions if kind not in present],
        **_containers(pod, running),
    }


def finished_status(pod: wire.Pod, exit_code: int) -> Manifest:
    reason = "PodFailed" if exit_code else "PodCompleted"
    return {
        "phase": "Failed" if exit_code else "Succeeded",
        "conditions": [condition(kind, False, reason) for kind in ("ContainersReady", "Ready")],
        **_containers(pod, _terminated(exit_code)),
    }


def rejected_status(resource: str, requested: int, used: int, capacity: int) -> Manifest:
    return {
        "phase": "Failed",
        "startTime": _now(),
        "reason": f"OutOf{resource}",
        "message": f"Pod was rejected: Node didn't have enough resource: {resource}, "
        f"requested: {requested}, used: {used}, capacity: {capacity}",
    }


def _containers(pod: wire.Pod, state: Manifest) -> Manifest:
    return {
        "containerStatuses": [_container(container, state) for container in pod.spec.containers],
        "initContainerStatuses": [
            _container(container, state if is_sidecar(container) else _terminated(0))
            for container in pod.spec.init_containers
        ],
    }


def _container(container: wire.Container, state: Manifest) -> Manifest:
    running = "running" in state
    return {
        "name": container.name,
        "image": container.image,
        "imageID": "",
        "ready": running,
        "started": running,
        "restartCount": 0,
        "state": state,
    }


def _terminated(exit_code: int) -> Manifest:
    reason = "Error" if exit_code else "Completed"
    return {"terminated": {"exitCode": exit_code, "reason": reason, "finishedAt": _now()}}


def condition(kind: str, holds: bool, reason: str | None = None) -> Manifest:
    return {"type": kind, "status": str(holds), "reason": reason, "lastTransitionTime": _now()}


def _now() -> str:
    return timestamp(time.time())
