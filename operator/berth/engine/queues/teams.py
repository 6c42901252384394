"""Has waiting pods looked at again when a Queue changes, or a running pod becomes old enough to reclaim."""

from functools import partial

from berth.engine.mechanisms import Core
from berth.engine.pending.waiting import PodState
from berth.engine.queues.reach import RECLAIM_WAKES_ON, helps_to_reclaim
from berth.engine.queues.reclaim import ripens_at
from berth.model.pods.pod import Pod
from berth.model.policies.queue import TeamQueue
from berth.model.record import Record
from berth.model.workloads.groupings import Namespace
from berth.plugins import Change, Event


class Teams:
    def __init__(self, core: Core) -> None:
        self._core, self._quotas, self._timers = core, core.cluster.quotas, core.timers
        core.queue.groups.bears_on_reclaim = self._bears_on_reclaim
        core.queue.groups.helps_to_reclaim = partial(helps_to_reclaim, core.cluster)
        core.ledger.listeners.append(self._changed)
        # A what-if's scheduler starts with pods that it was never told of.
        if any(each.min_runtime for each in core.cluster.objects.all(TeamQueue)):
            self.regroup_soon()

    def regroup_soon(self, namespace: str = "") -> None:
        self._timers.no_later((self, namespace), self._timers.now, partial(self._regroup, namespace))

    def _bears_on_reclaim(self, event: Event) -> bool:
        if not (self._quotas.active and event.change & RECLAIM_WAKES_ON):
            return False
        line = self._core.queue.line
        if self._core.cluster.reservations.nodes() or self._quotas.any_may_reclaim(line.counts()):
            return True
        placed = event.pods[-1] if event.change & Change.POD_PLACED else None
        return placed is not None and line.has_one_above(placed)

    def _changed(self, old: Record | None, new: Record | None) -> None:
        record = new or old
        if isinstance(record, Pod):
            if self._quotas.active:
                self._watch(record) if new else self._timers.cancel((Pod, self, record.uid))
        elif isinstance(record, TeamQueue) and old != new:
            self.regroup_soon()
        elif isinstance(record, Namespace) and old != new and self._quotas.active:
            self.regroup_soon(record.name)

    def _regroup(self, namespace: str) -> None:
        """A namespace that had pods takes their usage with it, which concerns every Queue."""
        queue, cluster = self._core.queue, self._core.cluster
        for row in list(cluster.reservations):
            # To whom a row yields depends on what is rationed.
            cluster.reserve(row.uid, row)
        running = [pod for pod in cluster.pods if namespace in ("", pod.namespace)]
        concerned = [each for each in queue if running or namespace in ("", each.pod.namespace)]
        for waiting in concerned:
            queue.line.place(waiting)
            if waiting.state in (PodState.READY, PodState.PARKED, PodState.GATED) and not waiting.pod.gated:
                queue.move(waiting, PodState.READY)
        for pod in running if any(each.min_runtime for each in cluster.objects.all(TeamQueue)) else ():
            self._watch(pod)

    def _watch(self, pod: Pod) -> None:
        if self._timers.now < (due := ripens_at(pod, self._quotas.queue_of(pod).min_runtime)) < float("inf"):
            ripened = partial(self._core.queue.groups.note, Event(Change.POD_PLACED, None, pod))
            self._timers.at((Pod, self, pod.uid), due, ripened)
