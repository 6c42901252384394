"""Waiting for pods to end by themselves, and keeping the room that they leave."""

from collections.abc import Iterator, Sequence
from math import inf

import numpy as np

from berth.engine.core.transaction import Placement
from berth.engine.core.victims import Fate, Victim
from berth.engine.mechanisms import Core
from berth.engine.planner.ways.reclaim import Reclaim
from berth.engine.planner.ways.way import Level, Site, WayToMakeRoom
from berth.model.pods.pod import Pod
from berth.model.values.quantity import PODS
from berth.model.workloads.successor import is_lasting
from berth.plugins import Ints

_RANK = (0, 0)


class WaitForPodsToEnd(WayToMakeRoom):
    """Nobody can tell how long a batch pod will run, so each is taken to end some day. A service's do not."""

    takes_whole_jobs = False

    def __init__(self, core: Core, reclaim_later: Reclaim | None) -> None:
        """`reclaim_later` offers the pods that only their `minRuntimeSeconds` protects."""
        self._cluster, self._reclaim_later = core.cluster, reclaim_later

    def levels(self) -> Iterator[Level]:
        yield Level(_RANK, self._most)

    def candidate(self, victim: Victim, site: Site) -> bool:
        [pod] = victim.pods
        if (
            is_lasting(pod)
            and pod not in self._cluster.leaving
            and not self._is_safe_only_for_now(victim, site)
        ):
            return False
        victim.fate, victim.rank, victim.order, victim.lender = Fate.AWAITED, _RANK, ends_by(pod), ""
        return True

    def _most(self, resource: str) -> Ints:
        pods = self._cluster.pods
        if self._reclaim_later is not None:
            return pods.requested(resource)
        has_ending_pods = (pods.ending() > 0) | (self._cluster.leaving.requested(PODS) > 0)
        return np.where(has_ending_pods, pods.requested(resource), 0)

    def _is_safe_only_for_now(self, victim: Victim, site: Site) -> bool:
        return (
            self._reclaim_later is not None
            and self._cluster.quotas.queue_of(victim.pods[0]).min_runtime > 0
            and self._reclaim_later.candidate(victim, site)
            and bool(self._reclaim_later.affordable([victim], site))
        )


def ends_by(pod: Pod) -> float:
    """When its `activeDeadlineSeconds` will have ended it, if ever."""
    return pod.started + pod.spec.deadline if pod.spec.deadline and pod.started is not None else inf


def starts_by(placements: Sequence[Placement]) -> float | None:
    """When all the pods that a job waits for will have ended, if their deadlines say."""
    latest = max((victim.order for each in placements for victim in each.victims), default=inf)
    return None if latest == inf else latest
