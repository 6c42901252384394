"""The simulated cluster's parts put together, and the loop that runs them with the engine."""

from collections.abc import Callable, Collection
from functools import partial
from math import inf

from berth.engine.decisions import Decision, Fault
from berth.engine.scheduler import Scheduler
from berth.engine.settings import Settings
from berth.model.record import Record
from berth.simulated.api_server import ApiServer
from berth.simulated.clock import Clock, Timing
from berth.simulated.controllers.budgets import Budgets
from berth.simulated.controllers.device_claims import DeviceClaims
from berth.simulated.controllers.others import OtherControllers
from berth.simulated.controllers.volumes import Volumes
from berth.simulated.controllers.workloads import Workloads
from berth.simulated.kubelets import Kubelets
from berth.simulated.manifests import Manifest, Manifests
from berth.simulated.metrics import Metrics
from berth.simulated.writes import Writes

_LATENESS = 0.01


def _default_scheduler() -> Scheduler:
    return Scheduler(Settings(seed=0))


def _never() -> bool:
    return False


def _raise(fault: Fault) -> None:
    raise fault.error


class SimulatedCluster:
    def __init__(
        self,
        start_berth: Callable[[], Scheduler] = _default_scheduler,
        timing: Timing | None = None,
        now: float = 0.0,
    ) -> None:
        """The cluster begins with whatever objects the first scheduler already has."""
        self._start_berth, self.scheduler = start_berth, start_berth()
        self.clock, self.timing = Clock(), timing or Timing()
        self.clock.now = self._watch_is_busy_until = now
        self.api = api = ApiServer(self.clock, self.timing, self.scheduler.cluster.records())
        api.watch(Record, self._tell_the_engine)
        self.kubelets, self.metrics = Kubelets(api), Metrics(api, self._nodes_to_examine)
        self.workloads, self.devices = Workloads(api), DeviceClaims(api)
        self.budgets, self.volumes = Budgets(self.workloads), Volumes(api, lambda: self.scheduler.cluster)
        self.other_controllers = OtherControllers(self.workloads, self.volumes)
        self.manifests = Manifests(self.workloads, self.budgets, self.devices)
        self.manifests.on_policies_changed = self._set_policies
        self.writes = Writes(api, self.budgets, self.devices, self.volumes)
        self.writes.scheduler = self.scheduler
        self.on_decision: Callable[[Decision], None] = self.writes.send
        """Replace it to see each decision, or to hold a write back or refuse it."""
        self.on_fault: Callable[[Fault], None] = _raise
        self.punctual_seconds = inf
        """Once no pod has changed for this long, timers may be late by a hundredth of that time."""

    @property
    def now(self) -> float:
        return self.clock.now

    def apply(self, *manifests: Manifest) -> None:
        """Creates or updates objects. Their controllers then act on them."""
        for manifest in manifests:
            self.manifests.apply(manifest)

    def delete(self, *manifests: Manifest) -> None:
        """As `kubectl delete` does: a workload's pods go too, and each takes its time to stop."""
        for manifest in manifests:
            self.manifests.delete(manifest)

    def restart(self) -> None:
        """As after `kill -9`: Berth has only what the API server has."""
        scheduler = self.scheduler = self.writes.scheduler = self._start_berth()
        self._set_policies()
        for record in self.api.objects.values():
            scheduler.put(record, self.now)
        self.metrics.poll_afresh()
        scheduler.moves_recorded(self.writes.recorded_moves, self.now)
        scheduler.drains_recorded(self.writes.awaited_replacements, self.now)

    def step(self) -> bool:
        """Does what is due, and one step of the engine. False means that nothing is left for this moment."""
        self.clock.catch_up()
        decisions = self.scheduler.step(self.now)
        for decision in decisions or ():
            if isinstance(decision, Fault):
                self.on_fault(decision)
            else:
                self.on_decision(decision)
        if decisions is not None:
            self.clock.now += self.timing.decide
        return decisions is not None

    def next_due(self) -> float:
        """When something next happens by itself. It is infinite if nothing ever will."""
        self.metrics.answer_the_engine()
        dues = self.clock.next_due(), self.scheduler.next_due()
        return max(self.now, min((due for due in dues if due is not None), default=inf))

    def run(self, seconds: float = inf, until: Callable[[], object] = _never) -> None:
        """Lets so much time pass, or stops between two steps at which `until` is true."""
        end = self.now + seconds
        self._run(lambda: end, until)

    def settle(self, quiet: float, until: Callable[[], object] = _never) -> None:
        """Runs until no pod has come, gone, been bound or become ready for `quiet` seconds."""
        began = self.now
        self._run(lambda: max(began, self.api.active_at) + quiet, until)

    def _soonest_stop(self) -> float:
        """Some timers tick each second, which would make a quiet month take minutes."""
        quiet = self.now - self.api.active_at
        return self.now + quiet * _LATENESS * (quiet > self.punctual_seconds)

    def _run(self, end: Callable[[], float], until: Callable[[], object]) -> None:
        while not until():
            # What fell due may have met the condition, even if the engine had nothing to do.
            if self.step() or until():
                continue
            if self.now >= end() or (moment := min(max(self.next_due(), self._soonest_stop()), end())) == inf:
                return
            self.clock.now = moment

    def _set_policies(self) -> None:
        self.scheduler.set_policies(self.manifests.policies.values(), self.now)

    def _tell_the_engine(self, old: Record | None, new: Record | None) -> None:
        if seconds := self.timing.watch:
            self._watch_is_busy_until = max(self._watch_is_busy_until, self.now) + seconds
            self.clock.at(object(), self._watch_is_busy_until, partial(self._tell, self.scheduler, old, new))
        else:
            self._tell(self.scheduler, old, new)

    def _tell(self, scheduler: Scheduler, old: Record | None, new: Record | None) -> None:
        if new is not None:
            scheduler.put(new, self.clock.now)
        elif old is not None:
            scheduler.delete(old.uid, self.clock.now)

    def _nodes_to_examine(self, examined: Collection[str]) -> list[str]:
        return self.scheduler.rebalancer.nodes_to_examine(examined)
