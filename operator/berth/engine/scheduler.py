"""The scheduling cycle: objects and the time go in, decisions come out.

A pod that has been given a node is *assumed*: it holds its room at once, so the next decision need not
wait for the API server.

    waiting ──step──► assumed ──the watch shows its node──► bound
       ▲                 │
       └───bind_failed───┘

An assumption never expires. It ends only when the API server has said what happened.
"""

from collections.abc import Hashable
from random import Random

import numpy as np

from berth.engine.decisions import SCHEDULER_ERROR, UNSCHEDULABLE, UNSUPPORTED, Bind, Decision, Report
from berth.engine.filtering import Verdict, assess
from berth.engine.profile import Profile, default_profile
from berth.engine.queue import Lot, Queue, Waiting
from berth.engine.scoring import choose
from berth.engine.settings import Settings
from berth.model.pod import Pod
from berth.model.record import Record
from berth.plugins import Change, Cluster
from berth.state.changes import event_between


class Scheduler:
    def __init__(self, settings: Settings, profile: Profile | None = None) -> None:
        self.settings = settings
        self.cluster = Cluster()
        self.queue = Queue()
        self.profile = profile or default_profile()
        self._random = Random(settings.seed)
        self._assumed: dict[str, str] = {}
        self._outbox: list[Decision] = []

    def put(self, record: Record, now: float) -> None:
        """An object was added or changed."""
        if isinstance(record, Pod):
            if record.finished:
                return self.delete(record.uid, now)
            if not record.node_name:
                return self._put_pending(record)
            self._forget_pending(record.uid)
        return self._store(record)

    def delete(self, uid: str, now: float) -> None:
        self._forget_pending(uid)
        self._wake(self.cluster.delete(uid), None)

    def step(self, now: float) -> list[Decision] | None:
        """Decides for one pod. None means that there is nothing to do until a change or `next_due`."""
        if not self._outbox:
            waiting = self.queue.pop(now)
            if waiting is None:
                return None
            self._decide(waiting, now)
        decisions, self._outbox = self._outbox, []
        return decisions

    def next_due(self) -> float | None:
        return self.queue.next_due()

    def bind_failed(self, uid: str, message: str, now: float) -> None:
        """The Binding did not happen and never will, so the pod gives its room back and tries again."""
        waiting = self.queue.get(uid)
        if waiting is None or self._assumed.pop(uid, None) is None:
            return
        self._wake(self.cluster.delete(uid), None)
        self.queue.retry_later(waiting, now)
        self._outbox.append(Report(waiting.pod, SCHEDULER_ERROR, message))

    def _put_pending(self, pod: Pod) -> None:
        waiting = self.queue.get(pod.uid)
        if waiting is not None and pod.uid in self._assumed:
            waiting.pod = pod
            self._store(pod.on(self._assumed[pod.uid]))
        elif pod.spec.scheduler_name not in self.settings.scheduler_names or pod.gated or pod.terminating:
            self.queue.remove(pod.uid)
        elif waiting is None:
            self.queue.add(pod)
        else:
            changed = _likeness(waiting.pod) != _likeness(pod)
            waiting.pod = pod
            if changed:
                self.queue.activate(waiting)

    def _forget_pending(self, uid: str) -> None:
        self.queue.remove(uid)
        self._assumed.pop(uid, None)

    def _decide(self, waiting: Waiting, now: float) -> None:
        pod = waiting.pod
        if pod.terminating:
            self.queue.remove(pod.uid)
        elif unsupported := _unsupported(pod):
            self.queue.hold(waiting)
            message = f"Berth does not implement {' or '.join(unsupported)}, so it will not place this pod."
            self._outbox.append(Report(pod, UNSUPPORTED, message))
        else:
            verdict = assess(pod, self.profile, self.cluster)
            if np.count_nonzero(verdict.feasible):
                row = choose(pod, self.profile, self.cluster, verdict.feasible, self._random)
                self._assume(waiting, self.cluster.nodes[row].name)
            else:
                self._reject(waiting, verdict, now)

    def _assume(self, waiting: Waiting, node: str) -> None:
        pod = waiting.pod
        self.queue.hold(waiting)
        self._assumed[pod.uid] = node
        self._store(pod.on(node))
        self._outbox.append(Bind(pod, node, f"Successfully assigned {pod.namespace}/{pod.name} to {node}"))

    def _reject(self, waiting: Waiting, verdict: Verdict, now: float) -> None:
        reasons = frozenset(rejection.reason for _, rejection in verdict.reported)
        self.queue.park(waiting, _likeness(waiting.pod), verdict.blockers(), reasons, now)
        self._outbox.append(Report(waiting.pod, UNSCHEDULABLE, verdict.message()))

    def _store(self, record: Record) -> None:
        self._wake(self.cluster.put(record), record)

    def _wake(self, old: Record | None, new: Record | None) -> None:
        if not self.queue.has_parked:
            return
        event = event_between(old, new)

        def could_help(lot: Lot) -> bool:
            return not lot.blockers or any(
                (event.change is Change.NODE_ADDED or plugin.wakes_on & event.change)
                and plugin.helped_by(event, lot.first.pod, self.cluster)
                for plugin in lot.blockers
            )

        if event.change:
            self.queue.wake(event.change, could_help)


def _likeness(pod: Pod) -> Hashable:
    """Equal for pods that the filters treat alike."""
    return pod.spec, pod.namespace, pod.labels, pod.annotations, pod.volumes, pod.owner


def _unsupported(pod: Pod) -> list[str]:
    hard = {
        "required pod affinity": any(term.weight is None for term in pod.spec.pod_terms),
        "required topology spread": any(spread.required for spread in pod.spec.spread),
        "persistent volumes": bool(pod.volumes.claims or pod.volumes.disks),
    }
    return [*pod.spec.unsupported, *(name for name, asked in hard.items() if asked)]
