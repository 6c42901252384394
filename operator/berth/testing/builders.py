"""Short ways to write nodes and pods. Each returns a manifest that an API server would accept too."""

from collections.abc import Mapping, Sequence
from typing import Any

from berth.model.nodes.node import HOSTNAME
from berth.model.policies.policy import API_VERSION
from berth.model.values.quantity import Quantity

Manifest = dict[str, Any]


def node(
    name: str,
    *,
    cpu: Quantity = 4,
    memory: Quantity = "16Gi",
    pods: int = 110,
    resources: Mapping[str, Quantity] | None = None,
    labels: Mapping[str, str] | None = None,
    taints: Sequence[str | Manifest] = (),
    cordoned: bool = False,
    images: Mapping[str, int] | None = None,
) -> Manifest:
    """A node. A taint is a manifest, or text as `kubectl taint` takes it: `key=value:NoSchedule`."""
    room = _quantities({"cpu": cpu, "memory": memory, "pods": pods, **(resources or {})})
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {HOSTNAME: name, **(labels or {})}},
        "spec": {"taints": [_taint(taint) for taint in taints], "unschedulable": cordoned},
        "status": {
            "capacity": room,
            "allocatable": dict(room),
            "images": [{"names": [image], "sizeBytes": size} for image, size in (images or {}).items()],
        },
    }


def pod(
    name: str,
    *,
    cpu: Quantity | None = None,
    memory: Quantity | None = None,
    resources: Mapping[str, Quantity] | None = None,
    on: str | None = None,
    namespace: str | None = None,
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    priority: int | None = None,
    scheduler: str = "berth",
    spec: Manifest | None = None,
    status: Manifest | None = None,
) -> Manifest:
    """A pod with one container, pending unless it is `on` a node. `spec` adds or replaces fields."""
    # Extended resources and huge pages are valid only with an equal limit.
    limits = _quantities(resources or {})
    requests = _quantities({"cpu": cpu, "memory": memory}) | limits
    container = {"name": "main", "image": "pause", "resources": {"requests": requests, "limits": limits}}
    metadata = {"name": name, "namespace": namespace, "labels": labels, "annotations": annotations}
    own_spec = {"schedulerName": scheduler, "containers": [container], "nodeName": on, "priority": priority}
    return _present(
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": _present(metadata),
            "spec": _present(own_spec) | (spec or {}),
            "status": status,
        }
    )


def policy(name: str, **spec: Any) -> Manifest:
    """A SchedulingPolicy. The keywords are the fields of its spec, spelled as in YAML."""
    return {"apiVersion": API_VERSION, "kind": "SchedulingPolicy", "metadata": {"name": name}, "spec": spec}


def _present(fields: Mapping[str, Any]) -> Manifest:
    return {key: value for key, value in fields.items() if value is not None}


def _quantities(amounts: Mapping[str, Quantity | None]) -> dict[str, str]:
    return {name: str(amount) for name, amount in _present(amounts).items()}


def _taint(taint: str | Manifest) -> Manifest:
    if not isinstance(taint, str):
        return taint
    pair, _, effect = taint.rpartition(":")
    key, _, value = pair.partition("=")
    return {"key": key, "value": value, "effect": effect}
