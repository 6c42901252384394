"""Turns a snapshot's objects back into manifests that an API server accepts.

A snapshot has only what scheduling reads, so whatever else is required is made up.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec

from berth.model import wire
from berth.sandbox.simulation import Manifest
from berth.simulated.annotations import RUN_SECONDS

_NOBODYS = "copy.sandbox.berth.dev/v1"
"""The garbage collector leaves a pod alone if it cannot look its owner up."""
_VOLUME_SOURCES = ("csi", "awsElasticBlockStore", "gcePersistentDisk", "cinder", "portworxVolume")
ADOPTING = ("ReplicaSet", "ReplicationController", "StatefulSet")


def manifest_of(kind: str, item: wire.Object) -> Manifest:
    made: Manifest = msgspec.to_builtins(item)
    made["metadata"] = {k: v for k, v in made["metadata"].items() if k in ("name", "labels", "annotations")}
    if mend := _MENDS.get(kind):
        made.setdefault("spec", {})
        mend(made)
    return made


def pod_manifest(pod: wire.Pod, is_adopted: bool) -> Manifest:
    """With no owner if the copy of its controller will adopt it."""
    made = manifest_of("Pod", pod)
    metadata, spec = made["metadata"], made["spec"]
    metadata["annotations"] = {RUN_SECONDS: "inf", **metadata.get("annotations", {})}
    if not is_adopted:
        owners = msgspec.to_builtins(pod.metadata.owner_references)
        metadata["ownerReferences"] = [{"uid": "none", **each, "apiVersion": _NOBODYS} for each in owners]
    for volume in spec.get("volumes", ()):
        if volume.pop("ephemeral", None) is not None:
            volume["persistentVolumeClaim"] = {"claimName": f"{pod.metadata.name}-{volume['name']}"}
    made_for_it = {each.name: each.resource_claim_name for each in pod.status.resource_claim_statuses}
    spec["resourceClaims"] = [
        {"name": each["name"], "resourceClaimName": made_for_it[each["name"]]}
        if made_for_it.get(each["name"])
        else each
        for each in spec.get("resourceClaims", ())
    ]
    _pod_spec(spec)
    made.pop("status", None)
    return made


def controller_manifest(
    kind: str, owned: Mapping[str, Sequence[wire.Pod]], controller: wire.Object
) -> Manifest:
    """It wants the pods that it has. `owned` has those by its UID."""
    made, pods = manifest_of(kind, controller), owned[controller.metadata.uid]
    spec = made["spec"]
    spec["replicas"] = len(pods)
    if kind == "StatefulSet":
        ordinals = (pod.metadata.name.rpartition("-")[2] for pod in pods)
        last = max((int(each) for each in ordinals if each.isdecimal()), default=0)
        spec["replicas"] = max(len(pods), last + 1 - spec.get("ordinals", {}).get("start", 0))
    # The sandbox has no webhook to adopt a new pod, as the cluster's did.
    spec["template"]["spec"].setdefault("schedulerName", pods[-1].spec.scheduler_name)
    return made


def _pod_spec(spec: Manifest) -> None:
    # Admission takes these from the classes.
    for key in ("priority", "preemptionPolicy", "overhead"):
        spec.pop(key, None)
    for container in (*spec.get("containers", ()), *spec.get("initContainers", ())):
        container.setdefault("image", "pause")
        container.pop("volumeMounts", None)
        container.pop("restartPolicyRules", None)
    # With no source, a volume would become an emptyDir, and keep its pod from being evicted.
    kept = [
        each
        for each in spec.get("volumes", ())
        if {"persistentVolumeClaim", "emptyDir", "hostPath"} & set(each)
    ]
    spec["volumes"] = [
        each | {"hostPath": {"path": "/copy"}} if "hostPath" in each else each for each in kept
    ]
    for constraint in spec.get("topologySpreadConstraints", ()):
        constraint.setdefault("maxSkew", 1)
    _unmerge(spec)


def _unmerge(value: Any) -> None:
    """The API server has merged `matchLabelKeys` into a pod's selectors, and refuses to do so twice."""
    if isinstance(value, dict):
        keys = (*value.get("matchLabelKeys", ()), *value.get("mismatchLabelKeys", ()))
        if keys and (selector := value.get("labelSelector")):
            selector["matchExpressions"] = [
                e for e in selector.get("matchExpressions", ()) if e["key"] not in keys
            ]
    for inner in (
        value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    ):
        _unmerge(inner)


def _controller(made: Manifest) -> None:
    made.pop("status", None)
    _pod_spec(made["spec"].setdefault("template", {}).setdefault("spec", {}))


def _stateful_set(made: Manifest) -> None:
    """The copy's revision differs from the pods', which must not roll them."""
    _controller(made)
    made["spec"] |= {"updateStrategy": {"type": "OnDelete"}, "podManagementPolicy": "Parallel"}


def _node(made: Manifest) -> None:
    status = made.setdefault("status", {})
    status["capacity"] = status.get("allocatable", {})


def _service(made: Manifest) -> None:
    made["spec"]["clusterIP"] = "None"


def _volume(made: Manifest) -> None:
    spec = made["spec"]
    spec.get("claimRef", {}).pop("uid", None)
    if not spec.get("nodeAffinity"):
        spec.pop("nodeAffinity", None)
    if not any(source in spec for source in _VOLUME_SOURCES):
        spec.pop("azureDisk", None)
        spec["hostPath"] = {"path": "/copy"}


def _claim(made: Manifest) -> None:
    """The controller binds it again."""
    made["metadata"].get("annotations", {}).pop("pv.kubernetes.io/bind-completed", None)


def _csi_node(made: Manifest) -> None:
    made["spec"]["drivers"] = [{"nodeID": "copy", **each} for each in made["spec"].get("drivers", ())]


def _slice(made: Manifest) -> None:
    made["spec"].setdefault("pool", {}).setdefault("resourceSliceCount", 1)


def _runtime_class(made: Manifest) -> None:
    made["handler"] = "copy"


def _without_configuration(made: Manifest) -> None:
    """A snapshot has the entries, but not the drivers' parameters that they need."""
    spec, allocation = made["spec"], made.get("status", {}).get("allocation", {})
    for holder in (spec, spec.get("devices"), spec.get("spec", {}).get("devices"), allocation.get("devices")):
        (holder or {}).pop("config", None)


_MENDS: dict[str, Callable[[Manifest], None]] = {
    "Node": _node,
    "Service": _service,
    "PersistentVolume": _volume,
    "PersistentVolumeClaim": _claim,
    "CSINode": _csi_node,
    "ResourceSlice": _slice,
    "RuntimeClass": _runtime_class,
    "ReplicaSet": _controller,
    "ReplicationController": _controller,
    "StatefulSet": _stateful_set,
    **dict.fromkeys(("DeviceClass", "ResourceClaim", "ResourceClaimTemplate"), _without_configuration),
}
