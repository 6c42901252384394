"""Gives the pods that still wait for Berth to the default scheduler.

A pod's `schedulerName` cannot be changed, so each must be replaced. A pod is deleted only if that costs
nothing: it has no node, and its controller is known to make another that will not be Berth's.
"""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from berth.kube.connection.client import Client
from berth.kube.connection.errors import ApiError, Unreachable
from berth.kube.reads.listing import decode
from berth.kube.reads.reading import list_all, path_of
from berth.model.api.kind import Source
from berth.model.errors import BerthError
from berth.model.pods.admission import ADOPTED, DEFAULT_SCHEDULER
from berth.model.pods.adoption import LABEL, adopter
from berth.model.workloads.job_failures import JOB_TRACKING

Manifest = dict[str, Any]

_WAITING_PODS = Source("Pod", "v1", "pods", Manifest, field_selector="spec.nodeName=,status.phase=Pending")  # type: ignore[arg-type]
_CONTROLLERS = {
    ("apps/v1", "DaemonSet"): "daemonsets",
    ("apps/v1", "ReplicaSet"): "replicasets",
    ("apps/v1", "StatefulSet"): "statefulsets",
    ("batch/v1", "Job"): "jobs",
    ("v1", "ReplicationController"): "replicationcontrollers",
}
"""The plural of each kind that replaces a deleted pod."""
_COPIED_METADATA = ("name", "namespace", "labels", "annotations", "ownerReferences")


class Outcome(NamedTuple):
    """What was done about one waiting pod."""

    pod: str
    """Its namespace and name."""
    still_waits: bool
    what_happened: str


class _MustStay(BerthError):
    """Replacing the pod would lose something, or gain nothing. The message says what to do."""


@dataclass
class HandBack:
    """Replaces Berth's waiting pods with pods of the default scheduler."""

    client: Client
    scheduler_names: frozenset[str]
    recreates: bool
    """Whether a pod with no controller is deleted and created again."""

    async def run(self, namespace: str) -> AsyncIterator[Outcome]:
        """Hands back each waiting pod, and yields the outcome. One failure does not stop the others.

        An empty `namespace` means all namespaces.
        """
        for pod in filter(self._waits_for_berth, await list_all(self.client, _WAITING_PODS, namespace)):
            name = "{namespace}/{name}".format_map(pod["metadata"])
            try:
                yield Outcome(name, False, await self._replace(pod))
            except (_MustStay, ApiError, Unreachable) as error:
                yield Outcome(name, True, str(error))

    def _waits_for_berth(self, pod: Manifest) -> bool:
        metadata, name = pod["metadata"], pod["spec"]["schedulerName"]
        is_berths = name in self.scheduler_names or name == metadata.get("annotations", {}).get(ADOPTED)
        return is_berths and "deletionTimestamp" not in metadata

    async def _replace(self, pod: Manifest) -> str:
        metadata = pod["metadata"]
        namespace = await self._get(path_of("v1", "namespaces", "", metadata["namespace"]))
        if adopter(metadata.get("labels", {}), namespace["metadata"].get("labels", {})):
            raise _MustStay(f"its namespace still has the label {LABEL}. Take that off first")
        owner = next((each for each in metadata.get("ownerReferences", ()) if each.get("controller")), None)
        if owner is None:
            await self._recreate(pod)
            return "created again"
        await self._check_controller(owner, pod)
        await self._delete(pod)
        return f"deleted, and {owner['kind']} {owner['name']} makes another"

    async def _check_controller(self, owner: Manifest, pod: Manifest) -> None:
        called = f"{owner['kind']} {owner['name']}"
        plural = _CONTROLLERS.get((owner["apiVersion"], owner["kind"]))
        if plural is None:
            raise _MustStay(f"{called} may take its deletion for a failure. Restart that workload yourself")
        path = path_of(owner["apiVersion"], plural, pod["metadata"]["namespace"], owner["name"])
        written = (await self._get(path))["spec"]["template"]["spec"]["schedulerName"]
        if written in (*self.scheduler_names, pod["spec"]["schedulerName"]):
            raise _MustStay(f"{called} has schedulerName: {written}. Change that in the workload's template")

    async def _recreate(self, pod: Manifest) -> None:
        if not self.recreates:
            raise _MustStay("it has no controller. --recreate would delete it and create a copy")
        if pod["metadata"].get("finalizers"):
            raise _MustStay("it has no controller, and a finalizer would keep its name from a copy")
        copy = _copy_for_the_default_scheduler(pod)
        pods = path_of("v1", "pods", pod["metadata"]["namespace"])
        try:
            await self.client.request("POST", pods, copy, params={"dryRun": "All"})
        except ApiError as error:
            # The name is checked last, so this answer means that admission accepts the copy.
            if error.reason != "AlreadyExists":
                raise _MustStay(f"a copy of it would be refused: {error.message}") from error
        await self._delete(pod)
        try:
            await self.client.request("POST", pods, copy)
        except (ApiError, Unreachable) as error:
            manifest = msgspec.json.encode(copy).decode()
            raise _MustStay(f"it was deleted, but {error}. Create it from this: {manifest}") from error

    async def _delete(self, pod: Manifest) -> None:
        """Deletes the pod only if it is unchanged since it was listed. A running Berth may have bound it."""
        metadata = pod["metadata"]
        path = path_of("v1", "pods", metadata["namespace"], metadata["name"])
        unchanged = {"uid": metadata["uid"], "resourceVersion": metadata["resourceVersion"]}
        is_tracked = JOB_TRACKING in metadata.get("finalizers", ())
        try:
            if is_tracked:
                untrack = {"metadata": unchanged | {"$deleteFromPrimitiveList/finalizers": [JOB_TRACKING]}}
                patched = decode(await self.client.request("PATCH", path, untrack, attempts=1), Manifest)
                unchanged["resourceVersion"] = patched["metadata"]["resourceVersion"]
            await self.client.request("DELETE", path, {"preconditions": unchanged})
        except (ApiError, Unreachable) as error:
            status = error.status if isinstance(error, ApiError) else None
            if status == 404:
                return
            if is_tracked:
                # Without it, the Job would not count the pod's success either.
                track = {"metadata": {"uid": metadata["uid"], "finalizers": [JOB_TRACKING]}}
                await self.client.request("PATCH", path, track)
            if status == 409:
                raise _MustStay("it changed meanwhile. Run this again") from error
            raise

    async def _get(self, path: str) -> Manifest:
        return decode(await self.client.request("GET", path), Manifest)


def _copy_for_the_default_scheduler(pod: Manifest) -> Manifest:
    metadata = {key: value for key, value in pod["metadata"].items() if key in _COPIED_METADATA}
    annotations = {key: value for key, value in metadata.get("annotations", {}).items() if key != ADOPTED}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata | {"annotations": annotations},
        "spec": pod["spec"] | {"schedulerName": DEFAULT_SCHEDULER},
    }
