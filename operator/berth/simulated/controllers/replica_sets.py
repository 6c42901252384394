"""The ReplicaSet controller."""

from collections.abc import Callable
from itertools import chain, count, islice

from msgspec.structs import replace

from berth.model.pods.pod import Pod
from berth.model.workloads import groupings
from berth.simulated.controllers.workloads import PodMaker, Workload, Workloads

_UNBOUND, _STARTING, _READY = range(3)


class ReplicaSet(Workload):
    """It replaces a pod as soon as that terminates."""

    def __init__(
        self,
        workloads: Workloads,
        uid: str,
        replicas: int,
        make_pod: PodMaker,
        record: groupings.ReplicaSet | None,
    ) -> None:
        """`record` is what the engine sees of it."""
        super().__init__(workloads, uid, replicas)
        self.on_change: Callable[[], None] = lambda: None
        self._make_pod, self._record, self._numbers = make_pod, record, count()
        self._refused: Pod | None = None
        """The pod that admission last refused, which is the next to be tried."""
        self._by_stage: tuple[dict[str, None], ...] = {}, {}, {}
        """The UIDs of the pods that are not terminating, in the order in which they got that far."""

    @property
    def scale(self) -> tuple[str, int]:
        if self._record and self._record.deployment:
            return self._record.deployment, self._record.deployment_replicas
        return super().scale

    @property
    def ready(self) -> int:
        return len(self._by_stage[_READY])

    def scale_to(self, replicas: int, of_deployment: int = 0) -> None:
        if replicas != self.replicas:
            self.replicas = replicas
            self.sync_soon()
        if self._record is not None:
            self._record = replace(self._record, replicas=replicas, deployment_replicas=of_deployment)
            if self._api.objects.get(self._record.uid) != self._record:
                self._api.put(self._record)

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        super().pod_changed(old, new)
        before, after = _stage(old), _stage(new)
        if before == after:
            return
        if old is not None and before is not None:
            self._by_stage[before].pop(old.uid, None)
        if new is not None and after is not None:
            self._by_stage[after][new.uid] = None
        self.on_change()

    def sync(self) -> None:
        missing = self.replicas - sum(map(len, self._by_stage))
        for _ in range(missing):
            pod, self._refused = self._refused or self._make_pod(next(self._numbers)), None
            if self._api.create_pod(pod) is None:
                self._refused = pod
                break
        # Pods that have got the least far go first, and of those the youngest.
        expendable = chain.from_iterable(map(reversed, self._by_stage))
        for uid in list(islice(expendable, max(0, -missing))):
            self._api.delete_pod(uid)


def _stage(pod: Pod | None) -> int | None:
    if pod is None or pod.terminating or pod.finished:
        return None
    if not pod.node_name:
        return _UNBOUND
    return _READY if pod.ready else _STARTING
