"""The Queues as a tree, which Queue a pod is in, and what they ration.

The root has the empty name, and the pods in no Queue belong to it. With no Queues there is only the root, and
nothing is rationed.
"""

from collections.abc import Iterable

from berth.model.pods.pod import Pod
from berth.model.policies.queue import NO_QUEUE, TeamQueue
from berth.state.objects import Objects


class QueueTree:
    """It never changes. An edit of any Queue makes a new one."""

    def __init__(self, queues: Iterable[TeamQueue], objects: Objects) -> None:
        self._objects = objects
        self.by_name = {queue.name: queue for queue in sorted(queues, key=lambda queue: queue.choice.rank)}
        guaranteed = {name for queue in self.by_name.values() for name in queue.guaranteed}
        self.rationed = sorted(guaranteed.union(*(queue.limit for queue in self.by_name.values())))
        """The names of all the amounts that are counted."""
        self.lent = frozenset(guaranteed or self.rationed)
        """Those that can be borrowed. One team's limit on a resource makes no borrowers of the others."""
        self._paths = {name: self._walk_up(queue) for name, queue in self.by_name.items()}
        self.is_flat = all(len(path) == 1 for path in self._paths.values())
        self._below: dict[str, list[str]] = {}
        for name, path in self._paths.items():
            self._below.setdefault(path[-1].name, []).append(name)
        self._by_namespace: dict[str, list[TeamQueue]] = {}

    def queue_of(self, pod: Pod) -> TeamQueue:
        for queue in self.choosing(pod.namespace) if self.by_name else ():
            if queue.choice.pods.matches(pod.labels):
                return queue
        return NO_QUEUE

    def choosing(self, namespace: str) -> list[TeamQueue]:
        """The Queues that choose this namespace, the winner first."""
        if namespace not in self._by_namespace:
            labels = self._objects.namespace_labels(namespace)
            queues = self.by_name.values()
            self._by_namespace[namespace] = [q for q in queues if q.choice.namespaces.matches(labels)]
        return self._by_namespace[namespace]

    def path(self, name: str) -> tuple[TeamQueue, ...]:
        """The Queue, its parent and so on, without the root."""
        return self._paths.get(name) or (NO_QUEUE,)

    def family(self, name: str) -> list[str]:
        """All the Queues that have the same ancestor just below the root, this one among them."""
        return self._below.get(self.path(name)[-1].name, [name])

    def sides(self, one: str, other: str) -> tuple[TeamQueue, TeamQueue]:
        """The ancestors by which two Queues are compared: those just below their common one."""
        for ours, theirs in zip(reversed(self.path(one)), reversed(self.path(other)), strict=False):
            if ours is not theirs:
                return ours, theirs
        return self.path(one)[0], self.path(other)[0]

    def relabel(self, namespace: str) -> bool:
        """Notes that a namespace has changed, and returns whether its pods may now be in other Queues."""
        before = self._by_namespace.pop(namespace, None)
        return before is not None and before != self.choosing(namespace)

    def remember_namespaces_of(self, earlier: "QueueTree") -> None:
        """Takes over what an earlier tree has worked out. Its Queues must choose the same pods."""
        for namespace, queues in earlier._by_namespace.items():
            self._by_namespace[namespace] = [self.by_name[queue.name] for queue in queues]

    def _walk_up(self, queue: TeamQueue) -> tuple[TeamQueue, ...]:
        """A missing parent, or one that would close a circle, ends the path."""
        path = [queue]
        while (parent := self.by_name.get(path[-1].parent)) is not None and parent not in path:
            path.append(parent)
        return tuple(path)
