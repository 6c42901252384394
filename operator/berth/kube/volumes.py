"""Steers claims to a node. The PV controller or a provisioner does the binding itself."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from berth.kube.client import MERGE_PATCH, Client
from berth.kube.errors import ApiError
from berth.kube.writer import Failure, Rank, Write
from berth.model.storage import SELECTED_NODE, Claim, PersistentVolume


class VolumeChoices(Write):
    """Each patch carries the version that the choice was made on, so it cannot take what another took."""

    rank = Rank.BINDING
    attempts = 8

    def __init__(
        self,
        node: str,
        volumes: Iterable[tuple[PersistentVolume, Claim]],
        claims: Iterable[Claim],
        on_failed: Callable[[str], None],
    ) -> None:
        self._patches = deque([*(_promise(*pair) for pair in volumes), *(_select(c, node) for c in claims)])
        self._on_failed = on_failed

    async def attempt(self, client: Client) -> None:
        while self._patches:
            await client.request("PATCH", *self._patches[0], content_type=MERGE_PATCH, attempts=1)
            self._patches.popleft()

    def finished(self, failure: Failure | None) -> None:
        if failure is not None:
            self._on_failed(failure.message if isinstance(failure, ApiError) else str(failure))


def _promise(volume: PersistentVolume, claim: Claim) -> tuple[str, dict[str, Any]]:
    metadata: dict[str, Any] = {"uid": volume.uid, "resourceVersion": volume.resource_version}
    if volume.claim_ref is None:
        # Tells the PV controller that it may undo the promise, as it may not an administrator's.
        metadata["annotations"] = {"pv.kubernetes.io/bound-by-controller": "yes"}
    reference = {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "namespace": claim.namespace,
        "name": claim.name,
        "uid": claim.uid,
        "resourceVersion": claim.resource_version,
    }
    return f"/api/v1/persistentvolumes/{volume.name}", {"metadata": metadata, "spec": {"claimRef": reference}}


def _select(claim: Claim, node: str) -> tuple[str, dict[str, Any]]:
    metadata = {
        "uid": claim.uid,
        "resourceVersion": claim.resource_version,
        "annotations": {SELECTED_NODE: node},
    }
    return f"/api/v1/namespaces/{claim.namespace}/persistentvolumeclaims/{claim.name}", {"metadata": metadata}
