"""The Deployment controller. In a rolling update, an old pod stays until enough new ones are ready."""

from typing import NamedTuple

from berth.model import wire
from berth.simulated.controllers.budgets import Share, scaled
from berth.simulated.controllers.replica_sets import ReplicaSet
from berth.simulated.controllers.workloads import Workload, Workloads


class _Limits(wire.Wire):
    max_surge: Share = None
    max_unavailable: Share = None


class Strategy(wire.Wire):
    """`spec.strategy` of a Deployment or of Argo's Rollout, or a DaemonSet's `spec.updateStrategy`."""

    type: str = ""
    rolling_update: _Limits | None = None
    canary: _Limits | None = None
    blue_green: wire.Present | None = None

    @property
    def asks_for_surge(self) -> bool:
        return self.rolling_update is not None and self.rolling_update.max_surge not in (None, 0, "0%")


class Pace(NamedTuple):
    """How far a rollout may go above and below its number of replicas."""

    surge: int
    unavailable: int
    switches_at_once: bool = False
    """True if no old pod goes until all the new ones run."""


def pace_of(strategy: Strategy, replicas: int) -> Pace | None:
    """None if all the old pods go first."""
    if strategy.type == "Recreate":
        return None
    if strategy.blue_green is not None:
        return Pace(replicas, 0, switches_at_once=True)
    limits = strategy.rolling_update or strategy.canary or _Limits()
    surge = scaled("25%" if limits.max_surge is None else limits.max_surge, replicas)
    share = "25%" if limits.max_unavailable is None else limits.max_unavailable
    unavailable = scaled(share, replicas, round_up=False)
    # The controller allows one pod to be unavailable if both limits come to zero.
    return Pace(surge, unavailable if surge or unavailable else 1)


class Deployment(Workload):
    def __init__(self, workloads: Workloads, uid: str) -> None:
        super().__init__(workloads, uid, 0)
        self.revisions: list[ReplicaSet] = []
        """The one that it wants is the last."""
        self._pace: Pace | None = None

    def update(self, revision: ReplicaSet, replicas: int, pace: Pace | None) -> None:
        """From now on it wants so many pods of this revision."""
        in_use = [each for each in self.revisions if each.replicas]
        # A change of number is made before a change of template, and so with the old template.
        if replicas != self.replicas and len(in_use) == 1:
            in_use[0].scale_to(replicas, replicas)
        self.revisions = [*(each for each in self.revisions if each is not revision), revision]
        self.replicas, self._pace, revision.on_change = replicas, pace, self.sync_soon
        self.sync_soon()

    def sync(self) -> None:
        *old, new = self.revisions
        before = [each.replicas for each in self.revisions]
        if self._pace is None:
            self._recreate(old, new)
        else:
            others = sum(each.replicas for each in old)
            most = max(new.replicas, self.replicas + self._pace.surge - others)
            new.scale_to(min(self.replicas, most), self.replicas)
            self._retire(old, new, self._pace)
        if before != [each.replicas for each in self.revisions]:
            self.sync_soon()

    def delete(self) -> None:
        super().delete()
        for revision in self.revisions:
            revision.delete()

    def _recreate(self, old: list[ReplicaSet], new: ReplicaSet) -> None:
        for revision in old:
            revision.scale_to(0)
        if any(revision.pods for revision in old):
            self.sync_soon(1.0)
        else:
            new.scale_to(self.replicas, self.replicas)

    def _retire(self, old: list[ReplicaSet], new: ReplicaSet, pace: Pace) -> None:
        """Old pods that are not ready go first, since their loss costs nothing."""
        if pace.switches_at_once and new.ready < self.replicas:
            return
        spare = sum(each.replicas for each in old) + new.ready - (self.replicas - pace.unavailable)
        for keeps_ready_pods in (True, False):
            for revision in old:
                kept = min(revision.ready, revision.replicas) if keeps_ready_pods else 0
                going = max(0, min(spare, revision.replicas - kept))
                revision.scale_to(revision.replicas - going, self.replicas)
                spare -= going
