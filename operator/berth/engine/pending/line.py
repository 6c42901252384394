"""Where a pod stands among those that wait in its Queue."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterable

from berth.engine.pending.waiting import Rank, Waiting
from berth.model.pods.pod import Pod
from berth.model.policies.queue import NO_QUEUE
from berth.plugins import Cluster

PLACE_IN_LINE = "It is number "


class Line:
    """It is kept only while there are Queues."""

    def __init__(self, cluster: Cluster) -> None:
        self._quotas = cluster.quotas
        self.places: dict[Waiting, tuple[str, Rank]] = {}
        self._ranks: dict[str, list[Rank]] = {}

    def place(self, waiting: Waiting) -> None:
        self.leave(waiting)
        if self._quotas.active and not (waiting.has_node or waiting.pod.gated):
            name, rank = self.places[waiting] = (
                self._quotas.queue_of(waiting.pod).name,
                (-waiting.pod.priority, waiting.arrival),
            )
            insort(self._ranks.setdefault(name, []), rank)

    def leave(self, waiting: Waiting) -> None:
        if waiting in self.places:
            name, rank = self.places.pop(waiting)
            del self._ranks[name][bisect_left(self._ranks[name], rank)]
            if not self._ranks[name]:
                del self._ranks[name]

    def counts(self) -> Counter[str]:
        return Counter({name: len(ranks) for name, ranks in self._ranks.items()})

    def has_one_above(self, pod: Pod) -> bool:
        """Whether a pod of higher priority waits in its Queue, or in any if this pod is in none."""
        queue = self._quotas.queue_of(pod)
        lines = list(self._ranks.values()) if queue is NO_QUEUE else [self._ranks.get(queue.name, [])]
        return any(ranks and -ranks[0][0] > pod.priority for ranks in lines)

    def told_to(self, waiting: Waiting) -> str:
        """It gives no total, which would be untrue as soon as the next pod came."""
        self.place(waiting)
        name, rank = self.places[waiting]
        return f"{PLACE_IN_LINE}{bisect_left(self._ranks[name], rank) + 1} in the line of Queue {name}."


def place_in_line(pod: Pod, waiting: Iterable[Pod], cluster: Cluster) -> str:
    """For `berth explain`. `waiting` is oldest first, and a pod that is not among them would come last."""
    queue = cluster.quotas.queue_of(pod)
    own = {
        each.uid: each
        for each in (*waiting, pod)
        if cluster.quotas.queue_of(each) is queue and not each.gated
    }
    order = sorted(own | {pod.uid: pod}, key=lambda uid: -own.get(uid, pod).priority)
    whose = f"Queue {queue.name}" if queue.name else "the pods in no Queue"
    return f"{PLACE_IN_LINE}{order.index(pod.uid) + 1} of {len(order)} in the line of {whose}."
