"""How many pods each workload wants, and how many it has.

A workload is a pod's controller. The ReplicaSets of one Deployment are one workload together.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from berth.model.pods.pod import Pod
from berth.model.workloads.groupings import Controller, ReplicaSet, StatefulSet
from berth.model.workloads.successor import controller_of
from berth.state.objects import Objects


class Census(NamedTuple):
    """One workload at one moment. Pods that are leaving, or have no node yet, are not counted."""

    wanted: int | None
    """None if Berth does not read its kind of controller."""
    placed: int
    ready: int
    is_rolling: bool = False


class Workloads:
    def __init__(self, objects: Objects, is_leaving: Callable[[Pod], bool]) -> None:
        self._objects, self._is_leaving = objects, is_leaving
        self._placed: Counter[str] = Counter()
        """By the controller's UID, like the next."""
        self._ready: Counter[str] = Counter()

    def key_of(self, pod: Pod) -> str:
        """The UID of the pod's workload. A pod with no controller is a workload of its own."""
        if controller := controller_of(pod, self._objects.get):
            return controller.workload
        return pod.owner.uid if pod.owner else pod.uid

    def lacks_pods(self, controller: Controller) -> bool:
        return self.unplaced(controller) > 0

    def unplaced(self, controller: Controller) -> int:
        return controller.replicas - self._placed[controller.uid]

    def census_of(self, pod: Pod) -> Census:
        """Of the workload that the pod belongs to, or did."""
        controller, own = controller_of(pod, self._objects.get), pod.owner.uid if pod.owner else ""
        if isinstance(controller, ReplicaSet) and controller.deployment:
            revisions = self._objects.find(ReplicaSet, controller.deployment)
            # During a rollout the revisions' own numbers add up to more or less than what is wanted.
            stated = max((each.deployment_replicas for each in revisions), default=0)
            uids = {own, *(each.uid for each in revisions)}
            return Census(
                wanted=stated or sum(each.replicas for each in revisions),
                placed=sum(self._placed[uid] for uid in uids),
                ready=sum(self._ready[uid] for uid in uids),
                is_rolling=len(uids) > 1,
            )
        if isinstance(controller, StatefulSet):
            # A pod with a higher ordinal stands in for no other.
            ready = max(0, self._ready[own] - controller.surplus)
            return Census(controller.replicas, self._placed[own], ready, controller.is_rolling)
        return Census(controller.replicas if controller else None, self._placed[own], self._ready[own])

    # The rest is for the Store alone.

    def _count_alike(self, pods: Sequence[Pod], sign: int) -> None:
        if (owner := pods[0].owner) is not None:
            ready = [pod.ready for pod in pods if not self._is_leaving(pod)]
            _add(self._placed, owner.uid, sign * len(ready))
            _add(self._ready, owner.uid, sign * sum(ready))

    def _replace(self, old: Pod | None, new: Pod | None) -> None:
        for pod, sign in ((old, -1), (new, +1)):
            if pod is not None and pod.owner is not None and not self._is_leaving(pod):
                _add(self._placed, pod.owner.uid, sign)
                if pod.ready:
                    _add(self._ready, pod.owner.uid, sign)


def _add(counts: Counter[str], key: str, sign: int) -> None:
    counts[key] += sign
    if not counts[key]:
        del counts[key]
