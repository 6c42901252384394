"""The rollouts that are under way, and when each last took a step.

A controller that rolls pods out spends the same slack as a drain would, and neither sees the other in time.
"""

from berth.engine.core.timers import Timers
from berth.model.record import Record
from berth.model.workloads.groupings import Controller, ReplicaSet, StatefulSet
from berth.state.objects import Objects

PROGRESS_SECONDS = 600.0
"""With no step for so long, a rollout is paused or stuck. It is a Deployment's default deadline too."""


class Rollouts:
    def __init__(self, objects: Objects, timers: Timers) -> None:
        self._objects, self._timers = objects, timers
        self._stepped_at: dict[str, float] = {}
        """By the workload's UID."""

    def active_until(self, workload: str) -> float | None:
        """When it will be taken to have stopped. None if the workload has no rollout to finish."""
        stepped_at = self._stepped_at.get(workload)
        return None if stepped_at is None else stepped_at + PROGRESS_SECONDS

    def changed(self, old: Record | None, new: Record | None) -> None:
        if not isinstance(controller := new or old, Controller):
            return
        if isinstance(controller, ReplicaSet):
            is_under_way = self._objects.count(ReplicaSet, controller.deployment) > 1
        else:
            is_under_way = isinstance(new, StatefulSet) and new.left_to_roll > 0
        if not is_under_way:
            self._stepped_at.pop(controller.workload, None)
        elif controller.workload not in self._stepped_at or _is_a_step(old, new):
            self._stepped_at[controller.workload] = self._timers.now


def _is_a_step(old: Record | None, new: Record | None) -> bool:
    """Scaling is none, or an autoscaler would keep a paused rollout active for ever."""
    if isinstance(old, ReplicaSet) and isinstance(new, ReplicaSet):
        return old.replicas != new.replicas and old.deployment_replicas == new.deployment_replicas
    if isinstance(old, StatefulSet) and isinstance(new, StatefulSet):
        has_rolled = old.left_to_roll != new.left_to_roll and old.replicas == new.replicas
        return has_rolled or old.revision != new.revision
    return new is not None
