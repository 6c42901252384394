"""What the controllers of workloads have in common, and which of them each pod belongs to."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from berth.model.pods.pod import Pod
from berth.simulated.api_server import ApiServer

PodMaker = Callable[[int], Pod]
"""Gives a workload's next pod, from its number. A StatefulSet's pods are numbered by their ordinals."""


class Workloads:
    """The workloads whose controllers are modelled."""

    def __init__(self, api: ApiServer) -> None:
        self.api = api
        self.by_uid: dict[str, Workload] = {}
        api.watch(Pod, self._pod_changed)

    def of(self, pod: Pod) -> "Workload | None":
        return self.by_uid.get(pod.owner.uid) if pod.owner else None

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if (pod := new or old) and (workload := self.of(pod)):
            workload.pod_changed(old, new)


class Workload(ABC):
    """One object and its controller, which acts a moment after each change to one of its pods."""

    def __init__(self, workloads: Workloads, uid: str, replicas: int) -> None:
        self.uid, self.replicas = uid, replicas
        self.pods: dict[str, Pod] = {}
        """By UID, terminating ones included."""
        self.is_deleted = False
        self._workloads, self._api = workloads, workloads.api
        workloads.by_uid[uid] = self
        self.sync_soon()

    @property
    def scale(self) -> tuple[str, int]:
        """What a disruption budget takes the whole workload to be: its UID, and the pods that it wants."""
        return self.uid, self.replicas

    @abstractmethod
    def sync(self) -> None:
        """Creates and deletes pods, so as to have those that it wants."""

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new is not None:
            self.pods[new.uid] = new
        elif old is not None:
            self.pods.pop(old.uid, None)
            self._forget_if_gone()
        self.sync_soon()

    def sync_soon(self, seconds: float = 0.0) -> None:
        self._api.clock.once_within(self, seconds + self._api.timing.controller, self._sync_unless_deleted)

    def delete(self) -> None:
        """The garbage collector then deletes its pods."""
        self.is_deleted = True
        self._api.delete(self.uid)
        self._delete_pods()
        self._forget_if_gone()

    def _delete_pods(self) -> None:
        for uid in list(self.pods):
            self._api.delete_pod(uid)

    def _sync_unless_deleted(self) -> None:
        if not self.is_deleted:
            self.sync()

    def _forget_if_gone(self) -> None:
        if self.is_deleted and not self.pods and self._workloads.by_uid.get(self.uid) is self:
            del self._workloads.by_uid[self.uid]
