"""Which ways of removing pods are open to one job."""

from typing import Self

from berth.engine.mechanisms import Core
from berth.engine.placement.room import Member
from berth.engine.planner.request import Request
from berth.engine.planner.ways.leaving import AwaitLeavingPods
from berth.engine.planner.ways.preempt import Preempt
from berth.engine.planner.ways.reclaim import Reclaim
from berth.engine.planner.ways.way import WayToMakeRoom
from berth.engine.sharing.entitlement import Entitlement
from berth.engine.sharing.shares import Standing, ask_of

_TRIPS_TO_RECLAIM, _TRIPS_TO_PREEMPT = 3, 6
"""After so many round trips, a workload stops doing that."""
_MORE_TRIPS_WITHIN = 9
"""A job within its guarantee is the last to give up."""


def may_remove_pods(member: Member, core: Core) -> bool:
    return core.settings.preempts and member.profile.preempts and member.pod.spec.may_preempt


class Rights:
    """They hold until the cluster really changes. The cover must have caught up."""

    def __init__(self, strongest: Member, is_lone: bool, core: Core, is_nominated: bool = False) -> None:
        pod, cluster = strongest.pod, core.cluster
        self._core, self._pod, self._is_nominated = core, pod, is_nominated
        self.entitlement = Entitlement(ask_of(pod, cluster), pod if is_lone else None, cluster, core.cover)
        trips = core.round_trips.of(pod)
        if self.entitlement.standing is Standing.WITHIN:
            trips -= _MORE_TRIPS_WITHIN
        self.may_remove = may_remove_pods(strongest, core) and trips < _TRIPS_TO_PREEMPT
        self._may_reclaim = self.may_remove and trips < _TRIPS_TO_RECLAIM
        self._outranks_any = bool(cluster.pods.outranked_by(pod))

    @classmethod
    def of(cls, request: Request, core: Core, is_nominated: bool = False) -> Self:
        return cls(request.strongest, request.job.group is None, core, is_nominated)

    def reclaim(self, swaps: bool = True, heeds_age: bool = True) -> Reclaim | None:
        has_a_case = self._outranks_any or self.entitlement.standing is not Standing.OUTSIDE
        if self._may_reclaim and has_a_case and self.entitlement.lenders:
            return Reclaim(self.entitlement, self._core, swaps, heeds_age)
        return None

    def ways(self, reclaim: Reclaim | None) -> list[WayToMakeRoom]:
        """Empty if the job can only wait for its turn."""
        entitlement, ways = self.entitlement, list[WayToMakeRoom]()
        if self.may_remove and self._outranks_any:
            ways.append(Preempt(self._pod, entitlement.ask, entitlement.standing, self._core))
        if reclaim is not None:
            ways.append(reclaim)
        if ways or (self._is_nominated and self._pod.spec.may_preempt) or entitlement.standing.is_covered:
            return [AwaitLeavingPods(self._core), *ways]
        return []
