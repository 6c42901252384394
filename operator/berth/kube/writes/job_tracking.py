"""Removes a Job's pod so that the Job counts no failure.

The Job controller counts the end of a pod only if the pod has its tracking finalizer. So the finalizer goes
first, by a patch of `pods/status`, which may change a pod's metadata too. Until the pod is deleted, its
success would not be counted either. Three rules keep that from losing any work:

- The patch and the deletion each apply only to the version of the pod that was last seen running.
- If no deletion follows, the finalizer is put back. The controller then counts a pod that ended meanwhile.
- The patch also sets a label, by which the next leader finds the pod if this one dies in between.
"""

from collections.abc import Awaitable, Callable
from functools import partial

import msgspec
import structlog

from berth.kube.connection import retry
from berth.kube.connection.client import Client
from berth.kube.connection.errors import ApiError, Unreachable
from berth.kube.connection.replies import is_gone
from berth.kube.reads.listing import Listing, Page, decode
from berth.kube.reads.reading import path_of
from berth.kube.writes.writer import Failure, Rank, Write, Writer
from berth.model import wire
from berth.model.pods.pod import Pod
from berth.model.workloads.job_failures import JOB_TRACKING

UNTRACKED = "berth.dev/untracked"
"""The label of a pod whose finalizer Berth took. Its value is the pod's UID, so a copy of it is not meant."""
_GUARDED_ROUNDS = 3
"""After so many conflicts the version is not checked, or a pod that keeps changing could never be removed."""

Preconditions = dict[str, str]

log = structlog.get_logger(__name__)


class _Metadata(wire.Metadata):
    finalizers: tuple[str, ...] = ()


class _Status(wire.Wire):
    phase: str = ""


class _StoredPod(wire.Wire):
    metadata: _Metadata
    status: _Status = msgspec.field(default_factory=_Status)

    @property
    def is_tracked(self) -> bool:
        return JOB_TRACKING in self.metadata.finalizers

    @property
    def was_untracked_by_berth(self) -> bool:
        return (self.metadata.labels or {}).get(UNTRACKED) == self.metadata.uid

    @property
    def path(self) -> str:
        return path_of("v1", "pods", self.metadata.namespace, self.metadata.name)

    def preconditions(self, guarded: bool = True) -> Preconditions:
        if guarded:
            return {"uid": self.metadata.uid, "resourceVersion": self.metadata.resource_version}
        return {"uid": self.metadata.uid}


class UncountedRemoval:
    """The removal of one pod. If it fails, call `undo`."""

    def __init__(self, pod: Pod, writer: Writer, is_optional: bool) -> None:
        """If the finalizer cannot be taken, an optional removal fails. Any other goes on, and is counted."""
        self._uid, self._path = pod.uid, path_of("v1", "pods", pod.namespace, pod.name)
        self._writer, self._is_optional = writer, is_optional
        self._may_be_untracked = False

    async def attempt(self, client: Client, remove: Callable[[Preconditions], Awaitable[None]]) -> None:
        """`remove` deletes or evicts the pod under the preconditions that it is given."""
        for _ in range(_GUARDED_ROUNDS):
            try:
                await remove(await self._untrack(client, guarded=True))
                return
            except ApiError as error:
                if not _is_conflict(error):
                    raise
        await remove(await self._untrack(client, guarded=False))

    def undo(self) -> None:
        if self._may_be_untracked:
            self._writer.submit(_TrackAgain(self._path))

    async def _untrack(self, client: Client, guarded: bool) -> Preconditions:
        pod = decode(await client.request_once("GET", self._path), _StoredPod)
        if pod.metadata.uid != self._uid or pod.status.phase in ("Succeeded", "Failed"):
            # To the engine, a pod that has ended is gone: it holds no room.
            raise ApiError(404, "NotFound", "the pod has ended")
        self._may_be_untracked |= pod.was_untracked_by_berth
        # If somebody else has deleted the pod, the loss is not Berth's to spare.
        if pod.metadata.deletion_timestamp or not pod.is_tracked:
            return pod.preconditions(guarded)
        change = {"labels": {UNTRACKED: self._uid}, "$deleteFromPrimitiveList/finalizers": [JOB_TRACKING]}
        patch = {"metadata": pod.preconditions(guarded) | change}
        self._may_be_untracked = True
        try:
            pod = decode(await client.request_once("PATCH", f"{self._path}/status", patch), _StoredPod)
            why = "the API server kept it"
        except ApiError as error:
            if error.transient or is_gone(error) or _is_conflict(error):
                raise
            why = error.message
        if pod.is_tracked:
            if self._is_optional:
                raise ApiError(403, "Forbidden", f"its Job's finalizer cannot be removed: {why}")
            name = f"{pod.metadata.namespace}/{pod.metadata.name}"
            log.warning("Cannot remove a Job's finalizer, so the loss will count", pod=name, error=why)
        return pod.preconditions(guarded)


class _TrackAgain(Write):
    """Puts the finalizer back. The label goes in the same patch, so the pod's end is never counted twice."""

    rank, attempts = Rank.BINDING, None

    def __init__(self, path: str) -> None:
        self._path = path

    async def attempt(self, client: Client) -> None:
        pod = decode(await client.request_once("GET", self._path), _StoredPod)
        # A pod that is being deleted can get no new finalizer.
        if not pod.was_untracked_by_berth or pod.metadata.deletion_timestamp:
            return
        change = {"labels": {UNTRACKED: None}, "finalizers": [JOB_TRACKING]}
        try:
            await client.request_once(
                "PATCH", f"{self._path}/status", {"metadata": pod.preconditions() | change}
            )
        except ApiError as error:
            if _is_conflict(error):
                # The writer tries again only after an error that is transient.
                raise ApiError(429, error.reason, error.message) from error
            raise

    def finished(self, failure: Failure | None) -> None:
        if failure is not None and not is_gone(failure):
            log.warning("Cannot give a pod its Job's finalizer back", path=self._path, error=str(failure))


async def track_again(client: Client, writer: Writer, covers: Callable[[str], bool]) -> None:
    """Gives the finalizer back to the pods that an earlier leader took it from, and did not delete.

    They are listed, because the informer does not see one that has succeeded since.
    """

    async def look() -> None:
        listing = Listing(client, path_of("v1", "pods", ""), {"labelSelector": UNTRACKED})
        async for page in listing.pages(partial(decode, shape=Page[_StoredPod])):
            for pod in page.items or ():
                if covers(pod.metadata.namespace) and not pod.metadata.deletion_timestamp:
                    writer.submit(_TrackAgain(pod.path))

    try:
        await retry.retrying(None)(look)
    except (ApiError, Unreachable) as error:
        log.warning("Cannot look for pods that lack their Job's finalizer", error=str(error))


def _is_conflict(error: ApiError) -> bool:
    """Whether the pod is still there, but has changed since it was read."""
    return error.status == 409 and not is_gone(error)
