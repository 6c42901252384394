"""Every controller that is not modelled, such as those of a cluster that was copied."""

from functools import partial

from msgspec.structs import replace

from berth.model.pods.pod import Pod
from berth.model.workloads.successor import keeps_its_name, replacement_of
from berth.simulated.controllers.copied_jobs import CopiedJobs
from berth.simulated.controllers.volumes import Volumes
from berth.simulated.controllers.workloads import Workloads


def successor_uid(pod: Pod) -> str:
    return f"{pod.uid}+"


class OtherControllers:
    """Each pod that is deleted is replaced by the pod that its controller would make, under the same name."""

    def __init__(self, workloads: Workloads, volumes: Volumes) -> None:
        self._workloads, self._volumes, self._api = workloads, volumes, workloads.api
        self.also_replaced: set[str] = set()
        """The UIDs of pods with no controller, which somebody is taken to create again."""
        self.jobs = CopiedJobs(self._api)
        self._successors: dict[str, str] = {}
        self._awaiting_the_end_of: dict[str, Pod] = {}
        self._api.on_deletion.append(self._deleted)
        self._api.watch(Pod, self._pod_changed)

    def latest_uid(self, uid: str) -> str:
        """Of the pod, or of whichever has taken its place by now."""
        while uid in self._successors:
            uid = self._successors[uid]
        return uid

    def _deleted(self, pod: Pod) -> None:
        if self._workloads.of(pod) or not (pod.owner or pod.uid in self.also_replaced):
            return
        self.jobs.count_loss(pod)
        if self.jobs.has_failed(pod):
            return
        coming = replace(replacement_of(pod, self._api.get), uid=successor_uid(pod))
        # A claim that the pod names is used again. Only one from a template is made afresh.
        uses = zip(pod.device_claims, coming.device_claims, strict=True)
        coming = replace(coming, device_claims=tuple(new if old.template else old for old, new in uses))
        coming = self._volumes.with_own_ephemeral_volumes(coming, like=pod)
        if keeps_its_name(pod):
            self._awaiting_the_end_of[pod.uid] = coming
        else:
            self._create_soon(coming, pod)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and not new and (coming := self._awaiting_the_end_of.pop(old.uid, None)):
            self._create_soon(coming, old)

    def _create_soon(self, coming: Pod, old: Pod) -> None:
        self._successors[old.uid] = coming.uid
        self._api.clock.after(self._api.timing.controller, partial(self._api.create_pod, coming))
