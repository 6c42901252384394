"""The engine's one door: objects and the time go in, decisions come out."""

from collections import Counter
from collections.abc import Iterable, Mapping

from berth.engine.decisions import (
    AskAboutNodes,
    AskAboutVictims,
    Decision,
    NodeAdvice,
    PreBind,
    Removal,
    Report,
    VictimAdvice,
    WriteRefused,
)
from berth.engine.drains.evictor import Evictor
from berth.engine.gangs.roster import Roster, WaitingGang
from berth.engine.mechanisms import Core
from berth.engine.other_schedulers.expected import ExpectedPods
from berth.engine.other_schedulers.giving_way import GivingWay
from berth.engine.other_schedulers.next_in_line import NextInLine
from berth.engine.other_schedulers.pending import OtherSchedulers
from berth.engine.other_schedulers.placeholders import Placeholders
from berth.engine.pending.waiting import PodState, Waiting, asks_the_same
from berth.engine.placement.cycle import Cycle
from berth.engine.placement.overcommit import check_node
from berth.engine.placement.oversized import check_size
from berth.engine.placement.resizes import check_resize
from berth.engine.planner.carrying_out import Executor
from berth.engine.planner.diagnosis import Diagnoses
from berth.engine.planner.gang_placement import GangPlacement
from berth.engine.planner.gang_turn import GangTurns
from berth.engine.planner.planner import Planner
from berth.engine.planner.pod_turn import PodTurns
from berth.engine.planner.repair import Repairs
from berth.engine.planner.waiting_jobs import WaitingJobs
from berth.engine.policies.policy import Policy
from berth.engine.policies.profile import Profile, default_profile
from berth.engine.policies.ranking import Policies
from berth.engine.reasons import NOT_SERVED, stated
from berth.engine.rebalancing.rebalancer import Rebalancer
from berth.engine.settings import Settings
from berth.engine.stored_reasons import reservation_shown_by
from berth.model.api.server import Server, version_of
from berth.model.pods.placeholder import is_placeholder
from berth.model.pods.pod import Pod, as_counted_by
from berth.model.policies.rebalance import RecordedMove
from berth.model.record import Record
from berth.model.workloads.groupings import Namespace
from berth.state.reservations import Purpose
from berth.state.store import Store


class Scheduler:
    def __init__(
        self, settings: Settings, profile: Profile | None = None, cluster: Store | None = None
    ) -> None:
        self.settings = settings
        self.profile = profile or default_profile()
        """For pods that no policy chooses."""
        self.policies = Policies(settings.scheduler_names, self.profile)
        self.core = core = Core(settings, cluster or Store())
        self.cluster, self.queue, self._ledger, self._timers = (
            core.cluster,
            core.queue,
            core.ledger,
            core.timers,
        )
        self.cluster.serve(self.policies.served)
        self.rebalancer = Rebalancer(core, self._own_profile_of)
        self._others, expected = OtherSchedulers(core), ExpectedPods(core)
        self.placeholders = Placeholders(core, self._others, expected)
        self._next_in_line = NextInLine(core, self._others, self.placeholders)
        giving_way = GivingWay(core, self._others, expected, self.placeholders)
        self._cycle = cycle = Cycle(core, giving_way)
        roster = Roster(core)
        waiting_jobs = WaitingJobs(core, roster, self._profile_of)
        self.planner = planner = Planner(core, self.rebalancer, waiting_jobs, cycle.random)
        executor = Executor(core, self.rebalancer, planner.keepers, cycle.binder)
        PodTurns(core, cycle, planner, executor, Diagnoses(core, self.rebalancer))
        placement = GangPlacement(core, roster, cycle, planner, executor, self._policy_of)
        self._gangs = GangTurns(core, roster, cycle, placement, self._policy_of)
        self._repairs = Repairs(core, roster, waiting_jobs)
        self.evictor = Evictor(core, self._serves, self._profile_of)
        self._started = self._caught_up = False
        """Whether the pods that were waiting at the start have had their turn at the free room."""

    def put(self, record: Record, now: float) -> None:
        """An object was added or changed."""
        self._timers.now = now
        if not isinstance(record, Pod):
            self._put_object(record)
        elif record.gated and is_placeholder(record, self.settings.placeholder_namespace):
            self.placeholders.put(record)
        elif record.finished or (not record.node_name and (record.gated or record.terminating)):
            # The API server binds none of these, so even a Binding in flight holds no room.
            self.delete(record.uid, now)
            if record.gated and not (record.terminating or record.finished) and self._serves(record):
                self.queue.add(record)
        elif record.node_name:
            self._put_bound(record)
        else:
            self._put_pending(record)

    def delete(self, uid: str, now: float) -> None:
        self._timers.now = now
        self._others.remove(uid)
        self.placeholders.delete(uid)
        self._stop_waiting(uid)
        old = self._ledger.delete(uid)
        self.core.removals.gone(uid)
        self.core.replacements.gone(uid)
        self._tell_disruption(old, None)

    def set_policies(self, policies: Iterable[Policy], now: float) -> None:
        """Replaces them all. A policy that is the same object as before wakes no pods."""
        self._timers.now, self.policies = now, self.policies.replaced(policies)
        self.cluster.serve(self.policies.served)
        self.core.regrouping.changed(None, None)
        if self.settings.evicts:
            self.evictor.review_all()
        for pod in [pod for pod in self._others.pending.values() if self._serves(pod)]:
            self._put_pending(pod)
        for waiting in list(self.queue):
            self._choose_policy_again(waiting)

    def step(self, now: float) -> list[Decision] | None:
        """Does a bounded amount of work. None means that there is none until a change or `next_due`."""
        self._timers.now, outbox = now, self.core.outbox
        if not self._started:
            self._started = True
            self.rebalancer.mover.resume()
            self.evictor.resume()
            self.core.replacements.steer(self.queue)
            self._gangs.finish_begun_first()
            self._repairs.resume()
        if self._timers.fire() and not outbox:
            if (waiting := self.queue.pop()) is not None:
                self._attempt(waiting)
            if waiting is None and self.core.unsent.holds_any and not self.queue.has_work:
                self.core.unsent.send_next()
            idle = waiting is None and not self.queue.has_work and not outbox
            self._caught_up = self._caught_up or idle
            evicted = self.evictor.step(self._caught_up)
            if not (self._caught_up and self.rebalancer.step(idle)) and not evicted and idle:
                return None
        self.placeholders.decide()
        decisions = outbox.copy()
        outbox.clear()
        return decisions

    def next_due(self) -> float | None:
        return self._timers.next_due()

    def pending(self) -> dict[str, int]:
        """How many pods wait, by kube-scheduler's names for its queues."""
        counts = self.queue.counts
        return {
            "active": counts[PodState.READY],
            "backoff": counts[PodState.BACKING_OFF],
            "unschedulable": counts[PodState.PARKED] + counts[PodState.ASKING],
            "gated": counts[PodState.GATED],
        }

    def waiting_gangs(self) -> list[WaitingGang]:
        return self._gangs.roster.waiting()

    def waiting_by_queue(self) -> Counter[str]:
        return self.queue.line.counts()

    def bind_failed(self, uid: str, message: str, now: float) -> None:
        """The Binding did not happen and never will, so the pod gives its room back and tries again."""
        self._timers.now = now
        if (waiting := self.queue.get(uid)) and waiting.state is PodState.BINDING:
            self.core.fail(waiting, message)

    def pre_bind_ended(self, writes: PreBind, refusal: WriteRefused | None, now: float) -> None:
        self._timers.now = now
        self._cycle.binder.written(writes, refusal)

    def pre_bind_skipped(self, writes: PreBind, now: float) -> None:
        """The writes go to no API server, as in a dry run. The pod keeps what it has reserved."""
        self._timers.now = now
        self._ledger.forget_writes(writes.pod.uid)

    def placeholder_refused(self, name: str, now: float) -> None:
        self._timers.now = now
        self.placeholders.refused(name)

    def removal_ended(
        self, removal: Removal, uid: str, refusal: str | None, in_doubt: bool, now: float
    ) -> None:
        """For one victim. A refusal that is `in_doubt` may have removed it all the same."""
        self._timers.now = now
        self.core.removals.ended(removal, uid, refusal, in_doubt)

    def moves_recorded(self, moves: Mapping[str, list[RecordedMove]], now: float) -> None:
        """What each RebalancePolicy's status has."""
        self._timers.now = now
        self.rebalancer.mover.recorded(moves)

    def drains_recorded(self, awaited: Mapping[str, list[RecordedMove]], now: float) -> None:
        """The replacements that each EvictionPolicy's status awaits."""
        self._timers.now = now
        self.evictor.recorded = awaited

    def extenders_answered(
        self, question: AskAboutNodes | AskAboutVictims, answer: NodeAdvice | VictimAdvice | str, now: float
    ) -> None:
        """Text says why there is no answer."""
        self._timers.now = now
        self._cycle.consultations.answered(question, answer)

    def _attempt(self, waiting: Waiting) -> None:
        pod = waiting.pod
        try:
            if waiting.search is not None:
                self.core.go_on(waiting)
            elif not self._serves(pod):
                self._disown(waiting)
            else:
                waiting.tried, waiting.policy = True, self._policy_of(pod)
                if not self._gangs.attempt(waiting):
                    self._cycle.attempt(waiting)
        except Exception as error:  # One pod or plugin fails alone.
            self.core.fail(waiting, error)
        if waiting.state is not PodState.ASKING and waiting.search is None:
            self._cycle.consultations.finish(pod.uid)

    def _put_object(self, record: Record) -> None:
        old = self._ledger.put(record)
        self._tell_disruption(old, record)
        if isinstance(record, Namespace) and old != record and self.policies.ranked:
            for waiting in [waiting for waiting in self.queue if waiting.pod.namespace == record.name]:
                self._choose_policy_again(waiting)
        if isinstance(record, Server) and old != record:
            for pod in [pod for pod in self.cluster.pods if pod.load.other is not None]:
                self._ledger.put(as_counted_by(record.version, pod))
            for waiting in [waiting for waiting in self.queue if waiting.state is PodState.PARKED]:
                self.queue.move(waiting, PodState.READY)

    def _put_bound(self, pod: Pod) -> None:
        if pod.load.other is not None:
            pod = as_counted_by(version_of(self.cluster.objects.get), pod)
        old = self.cluster.get(pod.uid)
        self._others.remove(pod.uid, bound=pod)
        arrives = self._stop_waiting(pod.uid) or old is None
        self._ledger.put_bound(pod)
        self._tell_disruption(old, pod)
        if arrives:
            check_size(pod, self.core)
        if arrives and self._started:
            check_node(pod, self.core, self._serves)
        elif self._started and self._serves(pod):
            check_resize(old, pod, self.core)

    def _put_pending(self, pod: Pod) -> None:
        waiting = self.queue.get(pod.uid)
        if waiting is not None and not waiting.pod.gated:
            changed, waiting.pod = not asks_the_same(waiting.pod, pod), pod
            # Once Berth has decided about a pod, it knows the nomination better than a lagging watch does.
            row = self.cluster.reservations.get(pod.uid) if waiting.tried else reservation_shown_by(pod)
            if changed and not waiting.has_node:
                self.queue.move(waiting, PodState.READY)
        else:
            self._stop_waiting(pod.uid)
            if not self._serves(pod):
                self.core.replacements.room_for(pod, may_be_old=True)
                self._others.put(pod)
                return
            self._others.remove(pod.uid)
            waiting, kept = self.queue.add(pod), self.core.replacements.room_for(pod)
            waiting.tried, row = kept is not None, kept or reservation_shown_by(pod)
        if row is not None:
            self._ledger.hold(pod, row.node, row.purpose, row.terms)
        else:
            self._ledger.nominate(pod, "")
        if row and row.purpose is Purpose.WAITING and not waiting.tried and not waiting.lacks_room:
            self.planner.keepers.restore(waiting)
        self._gangs.roster.track(waiting)
        if pod.gang is not None:
            self._repairs.look_at(pod.gang)

    def _choose_policy_again(self, waiting: Waiting) -> None:
        pod = waiting.pod
        if waiting.has_node or pod.gated:
            return
        if not self._serves(pod) or self._policy_of(pod) is not waiting.policy:
            self._cycle.consultations.finish(pod.uid)
            self.queue.move(waiting, PodState.READY)

    def _disown(self, waiting: Waiting) -> None:
        message = (
            f"Berth no longer serves the scheduler name {waiting.pod.spec.scheduler_name}, since no "
            "SchedulingPolicy lists it. The pod waits until one does."
        )
        self._stop_waiting(waiting.pod.uid)
        self._others.put(waiting.pod)
        self._ledger.release(waiting.pod.uid)
        self.core.report(waiting, stated(NOT_SERVED, message))

    def _tell_disruption(self, old: Record | None, new: Record | None) -> None:
        self.core.replacements.changed(old, new)
        if self.settings.evicts:
            self.evictor.changed(old, new)

    def _policy_of(self, pod: Pod) -> Policy | None:
        return self.policies.choose(pod, self.cluster)

    def _profile_of(self, pod: Pod) -> Profile | None:
        policy = self._policy_of(pod) if self._serves(pod) else None
        return policy.profile if policy else None

    def _own_profile_of(self, pod: Pod) -> Profile | None:
        return self._profile_of(pod) if pod.spec.scheduler_name in self.policies.served else None

    def _serves(self, pod: Pod) -> bool:
        name = pod.spec.scheduler_name
        return (name in self.policies.served or name in self.settings.guests) and self.settings.covers(
            pod.namespace
        )

    def _stop_waiting(self, uid: str) -> bool:
        """Returns whether the pod was waiting."""
        if (waiting := self.queue.get(uid)) is None:
            return False
        self._cycle.binder.end(uid)
        self._cycle.consultations.finish(uid)
        self._gangs.roster.untrack(waiting)
        self.queue.remove(waiting)
        self.core.autoscaling.forget(waiting)
        self.planner.keepers.left(waiting)
        if outbox := self.core.outbox:
            outbox[:] = [each for each in outbox if not (isinstance(each, Report) and each.pod.uid == uid)]
        return True
