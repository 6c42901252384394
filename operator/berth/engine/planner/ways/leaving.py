"""Pods that are on their way out already. Every other way counts on them before it removes anyone."""

from collections.abc import Iterator

from berth.engine.core.victims import COSTS_NOTHING, Victim
from berth.engine.mechanisms import Core
from berth.engine.planner.ways.way import Level, Site, WayToMakeRoom
from berth.model.pods.stopping import overdue_at


class AwaitLeavingPods(WayToMakeRoom):
    takes_whole_jobs = False

    def __init__(self, core: Core) -> None:
        self._leaving, self._timers = core.cluster.leaving, core.timers

    @property
    def has_one_priority(self) -> bool:
        return True

    def levels(self) -> Iterator[Level]:
        if self._leaving.by_uid:
            yield Level(COSTS_NOTHING, self._leaving.requested)

    def candidate(self, victim: Victim, site: Site) -> bool:
        [pod] = victim.pods
        return pod in self._leaving and self._timers.now < overdue_at(pod)
