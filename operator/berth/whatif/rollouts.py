"""Rolling updates, in which an old pod stays until enough new ones have a node.

On a full pool that order matters: the new pods would fit in the place of the old, and yet none can start.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from berth.model import wire
from berth.model.pods.pod import Pod
from berth.model.record import Owner
from berth.model.values.quantity import nanos
from berth.model.workloads.successor import replacement_of
from berth.simulated import SimulatedCluster
from berth.simulated.controllers.deployments import Deployment, Pace
from berth.simulated.controllers.replica_sets import ReplicaSet
from berth.simulated.controllers.workloads import PodMaker

_COMPARED = {
    *("containers", "initContainers", "resources", "nodeSelector", "affinity", "tolerations"),
    *("topologySpreadConstraints", "priorityClassName", "runtimeClassName", "hostNetwork", "resourceClaims"),
}
"""The fields of a pod's spec that a snapshot keeps as they were written."""


class Rollout(NamedTuple):
    """An update of a workload that runs."""

    title: str
    pace: Pace
    new: Sequence[Pod]
    old: Sequence[Pod]
    """Those that have a node."""
    is_certain: bool
    """False if the template differs in nothing that Berth can see, so that there may be no rollout at all."""


class Rolling:
    """A rollout, handed to the simulated Deployment controller. The old pods are taken to be ready."""

    def __init__(self, rollout: Rollout, cluster: SimulatedCluster, adopted: Callable[[Pod], Pod]) -> None:
        self._rollout, self._cluster = rollout, cluster
        self.not_created = deque(rollout.new)
        like_the_old = adopted(replacement_of(rollout.old[0], cluster.api.get))
        revisions: dict[Owner | None, list[Pod]] = {}
        for pod in sorted(rollout.old, key=lambda pod: pod.created or 0):
            revisions.setdefault(pod.owner, []).append(pod)
        self._old = [
            self._replica_set(pods, partial(_copy, like_the_old, pods[0])) for pods in revisions.values()
        ]
        deployment = Deployment(cluster.workloads, f"{rollout.title} of {rollout.new[0].uid}")
        deployment.revisions, deployment.replicas = list(self._old), len(rollout.old)
        new = ReplicaSet(cluster.workloads, _owner_uid(rollout.new[0]), 0, self._next_new_pod, None)
        deployment.update(new, len(rollout.new), rollout.pace)

    def why_stuck(self) -> str | None:
        """Once the cluster is at rest: why the rollout has stopped, if it has."""
        running = sum(each.ready for each in self._old)
        if not running and not self.not_created:
            return None
        surge, unavailable, _ = self._rollout.pace
        return (
            f"The rollout of {self._rollout.title} stops with {running} old pod(s) still running, "
            f"since its maxUnavailable comes to {unavailable} and its maxSurge to {surge}."
        )

    def _replica_set(self, pods: list[Pod], make_pod: PodMaker) -> ReplicaSet:
        replica_set = ReplicaSet(self._cluster.workloads, _owner_uid(pods[0]), len(pods), make_pod, None)
        for pod in pods:
            replica_set.pod_changed(None, pod)
            if not pod.ready:
                self._cluster.api.put(replace(pod, ready=True))
        return replica_set

    def _next_new_pod(self, number: int) -> Pod:
        last = self._rollout.new[-1]
        return self.not_created.popleft() if self.not_created else _copy(last, last, number)


def _copy(pattern: Pod, sibling: Pod, number: int) -> Pod:
    return replace(pattern, uid=f"{number} like {sibling.uid}", owner=sibling.owner)


def _owner_uid(pod: Pod) -> str:
    assert pod.owner is not None, "a rollout's pods have a ReplicaSet"
    return pod.owner.uid


def differs(template: wire.Pod, present: wire.Pod | wire.Template, annotations: Mapping[str, str]) -> bool:
    """Whether a template surely is not the one from which a pod, or a ReplicaSet, was made.

    Admission and defaults only add to a pod, so what the template leaves out proves nothing.
    `annotations` are the running pod's.
    """
    wanted, found = (_compared(each) for each in (template, present))
    # Helm charts restart their pods through a checksum in an annotation. A snapshot has no such key.
    written = template.metadata.annotations or {}
    return not _is_part_of(wanted, found) or any(annotations.get(k, v) != v for k, v in written.items())


def _compared(template: wire.Pod | wire.Template) -> dict[str, Any]:
    spec = {key: value for key, value in msgspec.to_builtins(template.spec).items() if key in _COMPARED}
    for container in (*spec.get("containers", ()), *spec.get("initContainers", ())):
        container.pop("volumeMounts", None)
    return spec | {"labels": template.metadata.labels or {}}


def _is_part_of(wanted: Any, found: Any, is_quantity: bool = False) -> bool:
    if isinstance(wanted, dict):
        return all(_entries_are_part_of(wanted, found or {}, is_quantity))
    if isinstance(wanted, list | tuple):
        return all(any(_is_part_of(item, other) for other in found or ()) for item in wanted)
    if is_quantity and found is not None:
        # The API server rewrites 1000m as 1.
        return nanos(wanted) == nanos(found)
    return bool(wanted == found)


def _entries_are_part_of(wanted: dict[str, Any], found: dict[str, Any], is_quantity: bool) -> Iterator[bool]:
    for key, value in wanted.items():
        yield _is_part_of(value, found.get(key), is_quantity or key in ("requests", "limits"))
