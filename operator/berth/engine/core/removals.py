"""The one way in which a running pod is removed, whatever for.

exemption, budgets ──► request ──► the service removes it ──► ended ──► the feature that asked
"""

from collections.abc import Callable
from typing import Any

from berth.engine.core.budgets import Budgets
from berth.engine.core.timers import Timers
from berth.engine.decisions import PREEMPTED, Decision, Preempt, Removal
from berth.engine.disruption.exemptions import OUTSIDE
from berth.engine.pending.pods import PendingPods
from berth.engine.settings import Settings
from berth.model.pods.pod import Pod
from berth.state.store import Store

REFUSAL_SECONDS = 300.0
"""How long a pod that could not be deleted is left alone."""


class Removals:
    def __init__(
        self, cluster: Store, queue: PendingPods, timers: Timers, settings: Settings, outbox: list[Decision]
    ) -> None:
        self._cluster, self._queue, self._timers = cluster, queue, timers
        self._settings, self._outbox = settings, outbox
        self.budgets = Budgets(cluster, timers)
        self.on_end: dict[type[Removal], Callable[[Any, str | None, bool], None]] = {}
        """For each kind of request, what to call with it, any refusal, and whether that is in doubt."""
        self.doomed: dict[str, Removal] = {}
        """By the UID of a pod that is still there."""
        self.refused: dict[str, float] = {}
        """Pods that could not be preempted, and until when they are left alone."""

    def exemption(self, pod: Pod) -> str | None:
        """Why the pod may not be preempted."""
        if not self._settings.covers(pod.namespace):
            return OUTSIDE
        lately = pod.uid in self.refused and self._timers.now < self.refused[pod.uid]
        return "it could not be deleted a moment ago" if lately else None

    def spares_any(self) -> bool:
        return any(self._timers.now < until for until in self.refused.values())

    def is_leaving(self, pod: Pod) -> bool:
        return self._cluster.quotas.is_leaving(pod)

    def is_making_way(self, pod: Pod) -> bool:
        condition = pod.condition("DisruptionTarget")
        marked = condition is not None and condition.status == "True" and condition.reason == PREEMPTED
        return pod.uid in self.doomed or (pod.terminating and marked)

    def request(self, removal: Removal, leaving: tuple[Pod, ...] = ()) -> None:
        """`leaving` are pods that it counts on too, and that are on their way out already."""
        for victim in (*removal.victims, *leaving):
            self.doomed.setdefault(victim.uid, removal)
            self._cluster.doom(victim.uid, True)
        for victim in removal.victims:
            # As for kube-scheduler, a victim of preemption counts whether it is ready or not.
            if victim.ready or isinstance(removal, Preempt):
                self.budgets.charge(victim)
        if removal.victims:
            self._outbox.append(removal)

    def ended(self, removal: Removal, uid: str, refusal: str | None, in_doubt: bool) -> None:
        if refusal and self.doomed.get(uid) is removal:
            self.gone(uid)
            if isinstance(victim := self._cluster.get(uid), Pod):
                if isinstance(removal, Preempt):
                    self.refused[uid] = self._timers.now + REFUSAL_SECONDS
                # Other pods may have counted on that room too.
                for holder in self._cluster.reservations.kept_on(victim.node_name):
                    self._queue.wake(holder.uid)
        self.on_end[type(removal)](removal, refusal, in_doubt)

    def gone(self, uid: str) -> None:
        if self.doomed.pop(uid, None) is not None:
            self._cluster.doom(uid, False)
        self.refused.pop(uid, None)
        self.budgets.refund(uid)
