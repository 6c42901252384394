"""A training job whose pods work in step, as an operator for PyTorch or the like runs it."""

from collections.abc import Callable
from itertools import count

from berth.model.gangs.gang import PodGroup
from berth.model.pods.pod import Pod
from berth.simulated.api_server import is_serving
from berth.simulated.controllers.workloads import PodMaker, Workload, Workloads


class TrainingJob(Workload):
    """It works only while all its pods run. If it loses one, it starts them all again from its checkpoint."""

    def __init__(
        self, workloads: Workloads, uid: str, replicas: int, make_pod: PodMaker, duration: float
    ) -> None:
        super().__init__(workloads, uid, replicas)
        self.checkpoint_seconds = 1800.0
        self.group: PodGroup | None = None
        """Made before its pods, and deleted when it ends."""
        self.on_end: Callable[[], None] = lambda: None
        self.first_started: float | None = None
        self.ended: float | None = None
        self.lost = 0.0
        """Seconds of work that came after a checkpoint, and had to be done again."""
        self.restarts = 0
        self._make_pod, self._numbers, self._left_to_do = make_pod, count(), duration
        self._working_since: float | None = None
        self._serving, self._is_restarting = 0, False

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        super().pod_changed(old, new)
        self._serving += is_serving(new) - is_serving(old)
        if (new is None or new.terminating) and not (self._is_restarting or self.is_deleted):
            self._stop_working()
        elif self._serving == self.replicas and self._working_since is None:
            self._start_working()

    def sync(self) -> None:
        if self._is_restarting:
            self._delete_pods()
        if not self.pods:
            self._is_restarting = False
            if self.group is not None and self.group.uid not in self._api.objects:
                self._api.put(self.group)
            for _ in range(self.replicas):
                self._api.create_pod(self._make_pod(next(self._numbers)))

    def delete(self) -> None:
        super().delete()
        self._api.clock.cancel((self, "end"))
        if self.group is not None:
            self._api.delete(self.group.uid)

    def _start_working(self) -> None:
        now = self._working_since = self._api.clock.now
        if self.first_started is None:
            self.first_started = now
        self._api.clock.at((self, "end"), now + self._left_to_do, self._end)

    def _stop_working(self) -> None:
        worked = 0.0 if self._working_since is None else self._api.clock.now - self._working_since
        unsaved = worked % self.checkpoint_seconds
        self._left_to_do -= worked - unsaved
        self.lost, self.restarts = self.lost + unsaved, self.restarts + 1
        self._working_since, self._is_restarting = None, True
        self._api.clock.cancel((self, "end"))

    def _end(self) -> None:
        self.ended = self._api.clock.now
        self.delete()
        self.on_end()
