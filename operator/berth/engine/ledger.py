"""Who holds which room, who waits, and what is still to be done about it.

Every lasting change to the cluster goes through here, so none can fail to wake the pods that it may help.

A pod that has been given a node is *assumed*: it holds its room at once, so the next decision need not
wait for the API server.

    waiting ──assume──► assumed ──the watch shows its node──► bound
       ▲                   │
       └───────fail────────┘

An assumption never expires. It ends only when the API server has said what happened.
"""

from collections.abc import Callable, Hashable

from berth.engine.decisions import SCHEDULER_ERROR, Decision, Report
from berth.engine.queue import Lot, Queue, Waiting
from berth.engine.rivals import Rivals
from berth.model.node import Node
from berth.model.pod import Pod
from berth.model.record import Record
from berth.plugins import Change, Cluster, Event
from berth.state.changes import event_between


class Ledger:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.queue = Queue()
        self.rivals = Rivals()
        self.listener: Callable[[Event], None] | None = None
        """Also hears of every change, while it is set."""
        self.assumed: dict[str, str] = {}
        """The node of each assumed pod, by UID."""
        self.outbox: list[Decision] = []

    def store(self, record: Record) -> Record | None:
        old = self.cluster.put(record)
        self._wake(old, record)
        return old

    def remove(self, uid: str) -> Record | None:
        old = self.cluster.delete(uid)
        self._wake(old, None)
        return old

    def assume(self, waiting: Waiting, node: str) -> None:
        self.queue.hold(waiting)
        self.assumed[waiting.pod.uid] = node
        self.place(waiting.pod.on(node))

    def place(self, pod: Pod) -> None:
        """Stores a pod that has a node. Its room takes the place of any that it was promised."""
        nominee = self.cluster.nominations.drop(pod.uid)
        self.store(pod)
        if nominee is not None and nominee.node_name != pod.node_name:
            self._wake(nominee, None)

    def fail(self, waiting: Waiting, message: str, now: float) -> None:
        """After an error, the pod gives back what it holds and tries again later."""
        pod = waiting.pod
        self.queue.retry_later(waiting, now)
        self.nominate(pod, "")
        if self.assumed.pop(pod.uid, None) is not None:
            self.remove(pod.uid)
        self.report(waiting, SCHEDULER_ERROR, message)

    def set_aside(self, waiting: Waiting, reason: str, message: str) -> None:
        """No change in the cluster can help the pod. It waits until it or its policy changes."""
        self.queue.hold(waiting)
        self.nominate(waiting.pod, "")
        self.report(waiting, reason, message)

    def report(self, waiting: Waiting, reason: str, message: str) -> None:
        pod, node = waiting.pod, self.cluster.nominations.node_of(waiting.pod.uid)
        # A nomination that was written a moment ago may not show on the pod yet.
        waiting.was_nominated = waiting.was_nominated or bool(node or pod.nominated_node)
        self.outbox.append(Report(pod, reason, message, node if waiting.was_nominated else None))

    def nominate(self, pod: Pod, node: str) -> None:
        """Promises the pod room on a node. An empty name withdraws the promise."""
        old = self.cluster.nominations.drop(pod.uid)
        if node:
            self.cluster.nominations.add(pod, node)
        if old is not None:
            self._wake(old, pod.on(node) if node else None)

    def forget(self, uid: str) -> None:
        """The pod no longer waits for Berth."""
        self.queue.remove(uid)
        self.assumed.pop(uid, None)
        if self.outbox:
            self.outbox = [d for d in self.outbox if not (isinstance(d, Report) and d.pod.uid == uid)]

    def withdraw(self, uid: str) -> None:
        """Ends the nomination of a pod that is gone."""
        self._wake(self.cluster.nominations.drop(uid), None)

    def _wake(self, old: Record | None, new: Record | None) -> None:
        if not (self.queue.has_parked or self.listener) or (old is None and new is None):
            return
        event = event_between(old, new)
        if not event.change:
            return
        if self.listener is not None:
            self.listener(event)
        self.queue.wake(event.change, lambda lot: self._could_help(lot, event))
        # A nominee must also learn of changes for the worse, or it would keep a promise it cannot use.
        node = old.node_name if isinstance(old, Pod) else old.name if isinstance(old, Node) else ""
        if event.change is not Change.POD_TERMINATING:
            for nominee in self.cluster.nominations.on(node):
                self.queue.nudge(nominee.uid)

    def _could_help(self, lot: Lot, event: Event) -> bool:
        return not lot.blockers or any(
            (event.change is Change.NODE_ADDED or plugin.wakes_on & event.change)
            and plugin.helped_by(event, lot.first.pod, self.cluster)
            for plugin in lot.blockers
        )


def likeness(pod: Pod) -> Hashable:
    """Equal for pods that the filters treat alike."""
    return pod.spec, pod.namespace, pod.labels, pod.annotations, pod.volumes, pod.owner
