"""The StatefulSet controller."""

from msgspec.structs import replace

from berth.model.pods.pod import Pod
from berth.model.workloads.controllers import WireStatefulSet, parse_stateful_set
from berth.simulated.api_server import is_serving
from berth.simulated.controllers.workloads import PodMaker, Workload, Workloads

REVISION = "controller-revision-hash"


class StatefulSet(Workload):
    """It makes a pod again under the same name, once the old one has gone."""

    def __init__(
        self, workloads: Workloads, written: WireStatefulSet, revision: str, make_pod: PodMaker
    ) -> None:
        super().__init__(workloads, written.metadata.uid, written.spec.replicas)
        self._current = revision
        """The last revision that all its pods have had."""
        self.update(written, revision, make_pod)

    def update(self, written: WireStatefulSet, revision: str, make_pod: PodMaker) -> None:
        self.replicas = written.spec.replicas
        self._written, self._revision, self._make_pod = written, revision, make_pod
        self._write_status()
        self.sync_soon()

    def sync(self) -> None:
        by_ordinal = {_ordinal(pod): pod for pod in self.pods.values()}
        is_ordered = self._written.spec.pod_management_policy != "Parallel"
        is_whole = True
        for ordinal in range(self.replicas):
            if ordinal not in by_ordinal and (is_whole or not is_ordered):
                self._api.create_pod(self._make_pod(ordinal))
            is_whole = is_whole and is_serving(by_ordinal.get(ordinal))
        last_first = sorted(by_ordinal, reverse=True)
        surplus = [by_ordinal[ordinal] for ordinal in last_first if ordinal >= self.replicas]
        outdated = [by_ordinal[ordinal] for ordinal in last_first if self._is_outdated(by_ordinal[ordinal])]
        going = surplus if surplus and not is_ordered else []
        if is_whole and not going:
            going = [*surplus, *outdated][:1]
        elif outdated and not (going or is_ordered):
            # A parallel rollout waits only for the pods that it has made already.
            renewed = range(_ordinal(outdated[0]) + 1, self.replicas)
            going = outdated[:1] if all(is_serving(by_ordinal.get(each)) for each in renewed) else []
        for pod in going:
            self._api.delete_pod(pod.uid)
        if is_whole and not outdated:
            self._current = self._revision
        self._write_status()

    def _is_outdated(self, pod: Pod) -> bool:
        return pod.labels[REVISION] != self._revision

    def _write_status(self) -> None:
        pods = self.pods.values()
        status = replace(
            self._written.status,
            replicas=len(pods),
            ready_replicas=sum(map(is_serving, pods)),
            updated_replicas=sum(not self._is_outdated(pod) and not pod.terminating for pod in pods),
            current_revision=self._current,
            update_revision=self._revision,
        )
        record = parse_stateful_set(replace(self._written, status=status))
        if self._api.objects.get(self.uid) != record:
            self._api.put(record)


def _ordinal(pod: Pod) -> int:
    return int(pod.name.rpartition("-")[2])
