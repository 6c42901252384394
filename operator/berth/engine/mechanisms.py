"""The shared mechanisms, put together. Each feature is given this, and builds nothing of the kind itself."""

from math import inf

from berth.engine.core.ledger import Ledger
from berth.engine.core.removals import Removals
from berth.engine.core.round_trips import RoundTrips
from berth.engine.core.search import Search, Steps, counting_stopwatch
from berth.engine.core.timers import Timers
from berth.engine.decisions import Decision, Fault, GiveBack, Report
from berth.engine.disruption.load import MovedLoad
from berth.engine.disruption.pacing import Pacing
from berth.engine.disruption.replacements import Replacements
from berth.engine.jobs import RunningJobs
from berth.engine.pending.autoscaling import Autoscaling
from berth.engine.pending.pods import PendingPods, backoff
from berth.engine.pending.regrouping import Regrouping
from berth.engine.pending.retelling import Retelling
from berth.engine.pending.unsent import Unsent
from berth.engine.pending.waiting import PodState, Waiting
from berth.engine.reasons import OVER_QUOTA, SCHEDULER_ERROR, UNSCHEDULABLE, WaitReason, stated
from berth.engine.settings import Settings
from berth.engine.sharing.charges import Charges
from berth.engine.sharing.cover import Cover
from berth.engine.sharing.kept_room import KeptRoomRules
from berth.model.errors import BerthError
from berth.state.reservations import Purpose, Terms
from berth.state.store import Store

_CHEAP_SECONDS, _SHARE, _ALLOWANCE = 0.01, 0.1, 10.0
"""A pod's searches that fail and are not cheap get this share of the time, saved up for so long."""


class Core:
    def __init__(self, settings: Settings, cluster: Store) -> None:
        self.settings, self.cluster = settings, cluster
        self.outbox: list[Decision] = []
        self.stopwatch = counting_stopwatch()
        """Tells when a search has had its slice. The operator gives it a real one."""
        self.timers = Timers()
        self.ledger = Ledger(cluster, self.timers)
        self.removals = Removals(cluster, self.ledger, self.timers, settings, self.outbox)
        cluster.quotas.pricing = Charges(cluster)
        self.round_trips = RoundTrips()
        cluster.reservations.yielding_to = KeptRoomRules(cluster, self._now)
        self.jobs = RunningJobs(cluster)
        self.cover = Cover(cluster, self.jobs, self._now)
        self.queue = PendingPods(self.timers, cluster)
        self.unsent = Unsent(cluster, self.ledger, self.timers, self.removals, self.queue)
        self.autoscaling = Autoscaling(cluster, self.timers, self._tell)
        self._retelling = Retelling(cluster, self.timers, self.queue)
        self.regrouping = Regrouping(cluster, self.queue, self.timers)
        self.removals.on_room_lost = self.queue.wake
        followers = (
            self.jobs,
            self.cover,
            self.removals.budgets,
            self.queue,
            self.autoscaling,
            self._retelling,
            self.regrouping,
        )
        self.ledger.listeners += (each.changed for each in followers)
        self.replacements = Replacements(cluster, self.ledger, self.timers)
        self.pacing = Pacing(cluster, self.timers, self.removals.budgets, self.replacements)
        self.moved_load = MovedLoad(cluster, self.ledger, self.timers, self.replacements)

    def search(self, waiting: Waiting, steps: Steps[None]) -> None:
        """Decides for the pod by these steps, now and at as many of its later turns as they need."""
        waiting.search = Search(steps, self.cluster, self.queue.groups.changes)
        self.go_on(waiting)

    def go_on(self, waiting: Waiting) -> None:
        search, waiting.search = waiting.search, None
        assert search is not None
        self.queue.searching.discard(waiting)
        if not search.advance(self.stopwatch):
            self.queue.pause(waiting, search)
        elif (group := waiting.group) is not None and search.seconds > _CHEAP_SECONDS:
            paid_until = max(waiting.rests_until, self.timers.now - _ALLOWANCE)
            group.rests_until = waiting.rests_until = paid_until + search.seconds / _SHARE
            if search.slices > 1 and group.seen is not None:
                group.seen = min(group.seen, search.began)
            if group.seen != self.queue.groups.changes:
                self.queue.groups.check(group)

    def report(self, waiting: Waiting, why: WaitReason) -> None:
        is_nominated = bool(self.cluster.reservations.node_of(waiting.pod.uid, Purpose.NOMINATION))
        lacks_room = why.code in (UNSCHEDULABLE, OVER_QUOTA) and not is_nominated
        if lacks_room and not waiting.lacks_room:
            self.unsent.note_rival(waiting.pod)
        waiting.lacks_room = lacks_room
        self._retelling.told(waiting, why)
        self._tell(waiting, self.autoscaling.worded(waiting, why, is_nominated))

    def give_back(self, waiting: Waiting) -> bool:
        """Frees what an earlier try left written for the pod, and returns whether there was anything."""
        pod, profile = waiting.pod, waiting.profile
        patches = tuple(
            patch
            for p in (profile.takers(pod) if profile else ())
            for patch in p.give_back(pod, self.cluster)
        )
        if patches:
            self.outbox.append(GiveBack(pod, patches))
        return bool(patches)

    def set_aside(self, waiting: Waiting, reason: str, message: str) -> None:
        """No change in the cluster can help the pod. It waits until it or its policy changes."""
        self.queue.move(waiting, PodState.PARKED)
        self.ledger.release(waiting.pod.uid)
        self.report(waiting, stated(reason, message))

    def fail(self, waiting: Waiting, cause: str | Exception, keeping: str = "") -> None:
        """The pod gives back what it holds, and tries again after a backoff. No other pod is affected."""
        pod = waiting.pod
        if isinstance(cause, Exception):
            self.outbox.append(Fault(pod, cause))
            cause = str(cause) if isinstance(cause, BerthError) else f"Berth failed with {cause!r:.300}"
        # A gang's member keeps its room, since its peers may be running.
        if pod.gang is not None and waiting.has_node:
            keeping = self.cluster.reservations.node_of(pod.uid)
        waiting.errors += 1
        self.queue.move(waiting, PodState.BACKING_OFF, self.timers.now + backoff(waiting.errors))
        self.ledger.release(pod.uid)
        if keeping:
            self.ledger.hold(pod, keeping, Purpose.WAITING, Terms(pod.gang, (-inf, waiting.arrival)))
        if not (keeping and waiting.errors == 1):
            self.give_back(waiting)
        self.report(waiting, stated(SCHEDULER_ERROR, cause))

    def _now(self) -> float:
        return self.timers.now

    def _tell(self, waiting: Waiting, why: WaitReason) -> None:
        pod = waiting.pod
        node = self.cluster.reservations.node_of(pod.uid, Purpose.NOMINATION)
        # A nomination that was written a moment ago may not show on the pod yet.
        waiting.was_nominated = waiting.was_nominated or bool(node or pod.nominated_node)
        self.outbox.append(Report(pod, why, node if waiting.was_nominated else None))
