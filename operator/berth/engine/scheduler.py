"""The engine's one door: objects and the time go in, decisions come out."""

from collections.abc import Iterable
from random import Random

from berth.engine.cycle import Cycle
from berth.engine.decisions import (
    NOT_SERVED,
    AskAboutNodes,
    AskAboutVictims,
    Decision,
    Evict,
    Fault,
    NodeAdvice,
    VictimAdvice,
)
from berth.engine.eviction.evictor import Evictor
from berth.engine.gangs.gangs import Gangs
from berth.engine.ledger import Ledger, likeness
from berth.engine.overcommit import check_node
from berth.engine.policies import Policies
from berth.engine.policy import Policy
from berth.engine.profile import Profile, default_profile
from berth.engine.queue import Waiting
from berth.engine.settings import Settings
from berth.model.errors import BerthError
from berth.model.groupings import Namespace
from berth.model.node import Node
from berth.model.pod import Pod
from berth.model.record import Record
from berth.plugins import Cluster


class Scheduler:
    def __init__(
        self, settings: Settings, profile: Profile | None = None, cluster: Cluster | None = None
    ) -> None:
        self.settings = settings
        self.profile = profile or default_profile()
        """For pods that no policy chooses."""
        self.policies = Policies(settings.scheduler_names, self.profile)
        self._ledger = Ledger(cluster or Cluster())
        self.cluster, self.queue = self._ledger.cluster, self._ledger.queue
        self._cycle = Cycle(self._ledger, settings)
        self._volumes = self._cycle.volumes
        self.evictor = Evictor(self._ledger, self._serves, self._profile_of, Random(settings.seed))
        self._gangs = Gangs(
            self._ledger, self._cycle, settings, lambda pod: self.policies.choose(pod, self.cluster)
        )
        self._started = self._caught_up = False
        """Whether the pods that were waiting at the start have had their turn at the free room."""
        self._rivals = self._ledger.rivals
        self._gated: set[str] = set()

    def put(self, record: Record, now: float) -> None:
        """An object was added or changed."""
        if not isinstance(record, Pod):
            self._put_object(record, now)
        elif record.finished or (not record.node_name and (record.gated or record.terminating)):
            # The API server binds none of these, so even a Binding in flight holds no room.
            self.delete(record.uid, now)
            if record.gated and not record.terminating and self._serves(record):
                self._gated.add(record.uid)
        elif record.node_name:
            self._put_bound(record, now)
        else:
            self._put_pending(record, now)

    def delete(self, uid: str, now: float) -> None:
        self._rivals.remove(uid, bound=False, now=now)
        self._stop_waiting(uid, now)
        self._cycle.preemptor.gone(uid)
        self._ledger.withdraw(uid)
        old = self._ledger.remove(uid)
        if isinstance(old, Node):
            self._volumes.node_removed(old.name, now)
        self._volumes.changed(old, None, now)
        self._tell_evictor(old, None, now)

    def set_policies(self, policies: Iterable[Policy], now: float) -> None:
        """Replaces them all. A policy that is the same object as before wakes no pods."""
        self.policies = self.policies.replaced(policies)
        if self.settings.evicts:
            self.evictor.review_all()
        for pod in [pod for pod in self._rivals.pending.values() if self._serves(pod)]:
            self._put_pending(pod, now)
        for waiting in list(self.queue):
            self._choose_policy_again(waiting, now)

    def step(self, now: float) -> list[Decision] | None:
        """Decides for one pod. None means that there is nothing to do until a change or `next_due`."""
        if not self._started:
            self._gangs.finish_begun_first()
        ledger, self._started = self._ledger, True
        self._gangs.step(now)
        for uid in self._rivals.abandoned(self.cluster, now):
            ledger.withdraw(uid)
        self._volumes.expire(now)
        if not ledger.outbox:
            waiting = self.queue.pop(now)
            if waiting is not None:
                self._attempt(waiting, now)
            self._caught_up = self._caught_up or waiting is None
            if not self.evictor.step(now, self._caught_up) and waiting is None:
                return None
        decisions, ledger.outbox = ledger.outbox, []
        return decisions

    def next_due(self) -> float | None:
        dues = (
            self.queue.next_due(),
            self._volumes.next_due(),
            self.evictor.next_due(),
            self._gangs.next_due(),
            self._rivals.nominees.peek(),
        )
        return min((due for due in dues if due is not None), default=None)

    def pending(self) -> dict[str, int]:
        """How many pods wait, by kube-scheduler's names for its queues."""
        active, backoff = self.queue.active(), self.queue.delayed()
        parked = len(self.queue) - len(self._ledger.assumed) - active - backoff
        return {"active": active, "backoff": backoff, "unschedulable": parked, "gated": len(self._gated)}

    def bind_failed(self, uid: str, message: str, now: float) -> None:
        """The Binding did not happen and never will, so the pod gives its room back and tries again."""
        if uid in self._ledger.assumed and (waiting := self.queue.get(uid)):
            node = self._ledger.assumed[uid]
            self._ledger.fail(waiting, message, now)
            self._gangs.keep_room(waiting, node)

    def volumes_failed(self, uid: str, message: str, now: float) -> None:
        self._volumes.failed(uid, message, now)

    def preemption_failed(self, uid: str, victim_uid: str, message: str, now: float) -> None:
        self._cycle.preemptor.failed(uid, victim_uid, message, now)

    def eviction_ended(self, evict: Evict, refusal: str | None, in_doubt: bool, now: float) -> None:
        self.evictor.ended(evict, refusal, in_doubt, now)

    def extenders_answered(
        self, question: AskAboutNodes | AskAboutVictims, answer: NodeAdvice | VictimAdvice | str, now: float
    ) -> None:
        """Text says why there is no answer."""
        self._cycle.consultations.answered(question, answer, now)

    def _attempt(self, waiting: Waiting, now: float) -> None:
        pod = waiting.pod
        if not self._serves(pod):
            self._disown(waiting, now)
            return
        waiting.tried, waiting.policy = True, self.policies.choose(pod, self.cluster)
        try:
            if not self._gangs.attempt(waiting, now):
                self._cycle.attempt(waiting, now)
        except Exception as error:  # One pod or plugin fails alone.
            self._cycle.consultations.finish(pod.uid)
            self._volumes.release(pod.uid, now)
            self._ledger.outbox.append(Fault(pod, error))
            message = str(error) if isinstance(error, BerthError) else f"Berth failed with {error!r:.300}"
            self._ledger.fail(waiting, message, now)

    def _put_object(self, record: Record, now: float) -> None:
        if self._volumes.is_stale(record):
            return
        old = self._ledger.store(record)
        self._volumes.changed(old, record, now)
        self._tell_evictor(old, record, now)
        if isinstance(record, Namespace) and old != record and self.policies.ranked:
            for waiting in [waiting for waiting in self.queue if waiting.pod.namespace == record.name]:
                self._choose_policy_again(waiting, now)

    def _put_bound(self, pod: Pod, now: float) -> None:
        old = self.cluster.get(pod.uid)
        arrives = old is None or pod.uid in self._ledger.assumed
        self._rivals.remove(pod.uid, bound=True, now=now)
        self._stop_waiting(pod.uid, now)
        self._ledger.place(pod)
        self._tell_evictor(old, pod, now)
        if arrives and self._started:
            check_node(pod, self._ledger, self._serves)

    def _put_pending(self, pod: Pod, now: float) -> None:
        ledger, waiting = self._ledger, self.queue.get(pod.uid)
        if waiting is None:
            if self._serves(pod):
                self._rivals.remove(pod.uid, bound=False, now=now)
                self._gated.discard(pod.uid)
                self.queue.add(pod, now)
            else:
                self._rivals.put(pod, now)
            ledger.nominate(pod, pod.nominated_node)
            if (waiting := self.queue.get(pod.uid)) and (kept := self.evictor.replacements.hand_over(pod)):
                waiting.tried = True
                ledger.nominate(pod, kept)
        elif pod.uid in ledger.assumed:
            waiting.pod = pod
            ledger.store(pod.on(ledger.assumed[pod.uid]))
        else:
            changed, waiting.pod = likeness(waiting.pod) != likeness(pod), pod
            # Once Berth has decided about a pod, it knows the nomination better than a lagging watch does.
            ledger.nominate(
                pod, self.cluster.nominations.node_of(pod.uid) if waiting.tried else pod.nominated_node
            )
            if changed:
                self.queue.activate(waiting)
        if waiting is not None:
            self._gangs.track(waiting)

    def _choose_policy_again(self, waiting: Waiting, now: float) -> None:
        pod = waiting.pod
        if pod.uid in self._ledger.assumed:
            return
        if not self._serves(pod) or self.policies.choose(pod, self.cluster) is not waiting.policy:
            self._cycle.consultations.finish(pod.uid)
            self.queue.activate(waiting)

    def _disown(self, waiting: Waiting, now: float) -> None:
        pod = waiting.pod
        message = (
            f"Berth no longer serves the scheduler name {pod.spec.scheduler_name}, since no SchedulingPolicy "
            "lists it. The pod waits until one does."
        )
        self._stop_waiting(pod.uid, now)
        self._ledger.set_aside(waiting, NOT_SERVED, message)
        self._rivals.put(pod, now)

    def _tell_evictor(self, old: Record | None, new: Record | None, now: float) -> None:
        if self.settings.evicts:
            self.evictor.changed(old, new, now)

    def _profile_of(self, pod: Pod) -> Profile | None:
        policy = self.policies.choose(pod, self.cluster) if self._serves(pod) else None
        return policy.profile if policy else None

    def _serves(self, pod: Pod) -> bool:
        name = pod.spec.scheduler_name
        return (name in self.policies.served or name in self.settings.guests) and self.settings.covers(
            pod.namespace
        )

    def _stop_waiting(self, uid: str, now: float) -> None:
        self._gated.discard(uid)
        if self.queue.get(uid) is not None:
            self._volumes.release(uid, now)
            self._cycle.consultations.finish(uid)
            self._ledger.forget(uid)
            self._gangs.untrack(uid)
