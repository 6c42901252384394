"""The scheduling cycle: objects and the time go in, decisions come out."""

from random import Random

import numpy as np

from berth.engine.decisions import UNSCHEDULABLE, UNSUPPORTED, Bind, Decision
from berth.engine.filtering import Verdict, assess
from berth.engine.ledger import Ledger, likeness
from berth.engine.preemption import Search, outranks_someone
from berth.engine.preemptor import Preemptor
from berth.engine.profile import Profile, default_profile
from berth.engine.queue import Waiting
from berth.engine.scoring import choose
from berth.engine.settings import Settings
from berth.engine.volumes import VolumeWaits
from berth.model.node import Node
from berth.model.pod import Pod
from berth.model.record import Record


class Scheduler:
    def __init__(self, settings: Settings, profile: Profile | None = None) -> None:
        self.settings = settings
        self.profile = profile or default_profile()
        self._ledger = Ledger()
        self.cluster, self.queue = self._ledger.cluster, self._ledger.queue
        self._preemptor = Preemptor(self._ledger)
        self._volumes = VolumeWaits(self._ledger)
        self._random = Random(settings.seed)

    def put(self, record: Record, now: float) -> None:
        """An object was added or changed."""
        if not isinstance(record, Pod):
            if not self._volumes.is_stale(record):
                self._volumes.changed(self._ledger.store(record), record, now)
        elif record.finished:
            self.delete(record.uid, now)
        elif record.node_name:
            self._volumes.release(record.uid, now)
            self._ledger.forget(record.uid)
            self._ledger.place(record)
        else:
            self._put_pending(record, now)

    def delete(self, uid: str, now: float) -> None:
        self._volumes.release(uid, now)
        self._preemptor.gone(uid)
        self._ledger.withdraw(uid)
        old = self._ledger.remove(uid)
        if isinstance(old, Node):
            self._volumes.node_removed(old.name, now)
        self._volumes.changed(old, None, now)

    def step(self, now: float) -> list[Decision] | None:
        """Decides for one pod. None means that there is nothing to do until a change or `next_due`."""
        ledger = self._ledger
        self._volumes.expire(now)
        if not ledger.outbox:
            waiting = self.queue.pop(now)
            if waiting is None:
                return None
            self._decide(waiting, now)
        decisions, ledger.outbox = ledger.outbox, []
        return decisions

    def next_due(self) -> float | None:
        return min(
            (due for due in (self.queue.next_due(), self._volumes.next_due()) if due is not None),
            default=None,
        )

    def bind_failed(self, uid: str, message: str, now: float) -> None:
        """The Binding did not happen and never will, so the pod gives its room back and tries again."""
        if uid in self._ledger.assumed and (waiting := self.queue.get(uid)):
            self._ledger.fail(waiting, message, now)

    def volumes_failed(self, uid: str, message: str, now: float) -> None:
        self._volumes.failed(uid, message, now)

    def preemption_failed(self, uid: str, message: str, now: float) -> None:
        """A victim of the pod with this UID could not be removed."""
        self._preemptor.failed(uid, message, now)

    def _put_pending(self, pod: Pod, now: float) -> None:
        ledger, waiting = self._ledger, self.queue.get(pod.uid)
        if waiting is not None and pod.uid in ledger.assumed and not pod.terminating:
            waiting.pod = pod
            ledger.store(pod.on(ledger.assumed[pod.uid]))
        elif pod.gated or pod.terminating:
            # The API server binds neither, so even a Binding in flight holds no room.
            self.delete(pod.uid, now)
        elif pod.spec.scheduler_name not in self.settings.scheduler_names:
            ledger.nominate(pod, pod.nominated_node)
        elif waiting is None:
            self.queue.add(pod)
            ledger.nominate(pod, pod.nominated_node)
        else:
            changed, waiting.pod = likeness(waiting.pod) != likeness(pod), pod
            # Once Berth has decided about a pod, it knows the nomination better than a lagging watch does.
            known = self.cluster.nominations.node_of(pod.uid) if waiting.tried else pod.nominated_node
            ledger.nominate(pod, known)
            if changed:
                self.queue.activate(waiting)

    def _decide(self, waiting: Waiting, now: float) -> None:
        pod, waiting.tried = waiting.pod, True
        if pod.spec.unsupported:
            self.queue.hold(waiting)
            self._ledger.nominate(pod, "")
            missing = " or ".join(pod.spec.unsupported)
            message = f"Berth does not implement {missing}, so it will not place this pod."
            self._ledger.report(waiting, UNSUPPORTED, message)
            return
        verdict = assess(pod, self.profile, self.cluster)
        if not np.count_nonzero(verdict.feasible):
            self._reject(waiting, verdict, now)
            return
        row = self.cluster.nodes.row(self.cluster.nominations.node_of(pod.uid))
        if row is None or not verdict.feasible[row]:
            row = choose(pod, self.profile, self.cluster, verdict.feasible, self._random)
        node = self.cluster.nodes[row].name
        self._ledger.assume(waiting, node)
        bind = Bind(pod, node, f"Successfully assigned {pod.namespace}/{pod.name} to {node}")
        self._volumes.bind(bind, self.profile, now)

    def _reject(self, waiting: Waiting, verdict: Verdict, now: float) -> None:
        pod = waiting.pod
        may_preempt = pod.spec.may_preempt and outranks_someone(pod, self.cluster)
        if not self._preemptor.awaits_victims(pod, verdict):
            plan = (
                Search(pod, self.profile, self.cluster, now).best(verdict, self._random)
                if may_preempt
                else None
            )
            if plan is None:
                self._ledger.nominate(pod, "")
            else:
                self._preemptor.carry_out(pod, plan)
        # A nominee is like no other pod: the room that it waits for is its own.
        alike = pod.uid if self.cluster.nominations.node_of(pod.uid) else likeness(pod)
        reasons = frozenset(rejection.reason for _, rejection in verdict.reported)
        self.queue.park(waiting, alike, verdict.blockers(may_preempt), reasons, now)
        self._ledger.report(waiting, UNSCHEDULABLE, verdict.message())
