"""The API server's enforcement of ResourceQuotas, in a copy of a cluster."""

from collections.abc import Iterable

from berth.model.pods.pod import Pod
from berth.model.workloads.resource_quota import Objects, QuotaUse, refusal_of
from berth.simulated import SimulatedCluster
from berth.simulated.controllers.others import successor_uid


class QuotaAdmission:
    def __init__(self, cluster: SimulatedCluster, objects: Objects) -> None:
        self.refusals: dict[str, str] = {}
        """By UID, why a pod has not been created."""
        self._cluster, self._objects, self._use = cluster, objects, QuotaUse(objects)
        self._counted: set[str] = set()
        """The UIDs of pods that are yet to be created, and that the quotas count already."""
        self._to_retry: list[Pod] = []
        cluster.api.admission.append(self._admit)
        cluster.api.on_deletion.append(self._deleted)

    def begin(self, gone: Iterable[Pod], in_their_places: Iterable[Pod], existing: Iterable[Pod]) -> None:
        """No quota refuses a pod that stands for one that the real cluster has."""
        for pod in gone:
            self._use.release(pod)
        for pod in in_their_places:
            self._use.charge(pod)
            self._counted.add(pod.uid)
        self._counted.update(pod.uid for pod in existing)

    def _admit(self, pod: Pod) -> Pod | None:
        if pod.uid in self._counted:
            return None if pod.uid in self.refusals else pod
        if why := self._use.refusal(pod):
            self.refusals[pod.uid] = f"{why}."
            self._to_retry.append(pod)
            return None
        self.refusals.pop(pod.uid, None)
        self._use.charge(pod)
        return pod

    def _deleted(self, pod: Pod) -> None:
        if self._cluster.workloads.of(pod):
            self._use.release(pod)
            self._cluster.clock.once_within(self, 0, self._retry)
            return
        # Its replacement takes over its charge, and is judged as a drain by policy would judge it.
        self._counted.add(successor_uid(pod))
        if why := refusal_of(pod, self._objects):
            self.refusals[successor_uid(pod)] = f"{why}."

    def _retry(self) -> None:
        refused, self._to_retry = self._to_retry, []
        for pod in refused:
            if workload := self._cluster.workloads.of(pod):
                workload.sync_soon()
            else:
                self._cluster.api.create_pod(pod)
