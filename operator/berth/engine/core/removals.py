"""The one way in which a running pod is removed, whatever for.

exemption, budgets ──► request ──► the service removes it ──► ended ──► the feature that asked
"""

from collections.abc import Callable
from typing import Any

from berth.engine.core.budgets import Budgets
from berth.engine.core.ledger import Ledger
from berth.engine.core.timers import Timers
from berth.engine.decisions import Decision, Preempt, Removal, RestartGang
from berth.engine.settings import Settings
from berth.model.pods.pod import Pod
from berth.state.store import Store

OUTSIDE = "it is outside Berth's namespaces"
REFUSAL_SECONDS = 300.0
"""How long a pod that could not be deleted is left alone."""


class Removals:
    def __init__(
        self, cluster: Store, ledger: Ledger, timers: Timers, settings: Settings, outbox: list[Decision]
    ) -> None:
        self._cluster, self._ledger, self._timers = cluster, ledger, timers
        self._settings, self._outbox = settings, outbox
        self.on_room_lost: Callable[[str], None] = lambda uid: None
        """Told of each pod that may have counted on the room of a victim that stays after all."""
        self.budgets = Budgets(cluster, timers)
        self.on_end: dict[type[Removal], Callable[[Any, str | None, bool], None]] = {}
        """For each kind of request, what to call with it, any refusal, and whether that is in doubt."""
        self.being_removed: dict[str, Removal] = {}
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

    def request(self, removal: Removal) -> None:
        self.intend(removal)
        self.send(removal)

    def intend(self, removal: Removal) -> None:
        """Its victims count as leaving from now on. It must then be sent, or taken back."""
        for victim in removal.victims:
            self.being_removed.setdefault(victim.uid, removal)
            self._ledger.set_being_removed(victim.uid, True)
            # As for kube-scheduler, a victim of preemption counts whether it is ready or not.
            if victim.ready or isinstance(removal, Preempt):
                self.budgets.charge(victim)

    def send(self, removal: Removal) -> None:
        if removal.victims:
            self._outbox.append(removal)

    def take_back(self, removal: Removal) -> None:
        for victim in removal.victims:
            self._let_stay(removal, victim.uid)

    def ended(self, removal: Removal, uid: str, refusal: str | None, in_doubt: bool) -> None:
        if refusal and self._let_stay(removal, uid) and isinstance(removal, Preempt | RestartGang):
            self.refused[uid] = self._timers.now + REFUSAL_SECONDS
        self.on_end[type(removal)](removal, refusal, in_doubt)

    def gone(self, uid: str) -> None:
        if self.being_removed.pop(uid, None) is not None:
            self._ledger.set_being_removed(uid, False)
        self.refused.pop(uid, None)
        self.budgets.refund(uid)

    def _let_stay(self, removal: Removal, uid: str) -> bool:
        """False if the pod has gone, or another removal has it."""
        if self.being_removed.get(uid) is not removal:
            return False
        self.gone(uid)
        if not isinstance(victim := self._cluster.get(uid), Pod):
            return False
        # Other pods may have counted on that room too.
        for holder in self._cluster.reservations.kept_on(victim.node_name):
            self.on_room_lost(holder.uid)
        return True
