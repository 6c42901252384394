"""What Queues use, for their status, the metrics and the commands."""

from collections.abc import Mapping
from typing import NamedTuple

from berth.model.policies.queue import NO_QUEUE, TeamQueue
from berth.plugins import Cluster


class QueueUse(NamedTuple):
    queue: TeamQueue
    used: Mapping[str, int]
    """It has every resource that the Queue names, used or not."""
    borrowed: Mapping[str, int]

    @property
    def over_limit(self) -> list[str]:
        """That happens when a limit is lowered, since running pods stay."""
        return [name for name, most in self.queue.limit.items() if self.used[name] > most]


def use_of(queue: TeamQueue, cluster: Cluster) -> QueueUse:
    used = dict.fromkeys((*queue.guaranteed, *queue.limit), 0) | dict(cluster.quotas.used(queue.name))
    return QueueUse(queue, dict(sorted(used.items())), dict(cluster.quotas.borrowed(queue.name)))


def uses(cluster: Cluster) -> list[QueueUse]:
    """By name. The pods in no Queue come first, if they use anything."""
    queues = sorted(cluster.objects.all(TeamQueue), key=lambda queue: queue.name)
    outside = [NO_QUEUE] if cluster.quotas.used(NO_QUEUE.name) else []
    return [use_of(queue, cluster) for queue in (*outside, *queues)]


def named(queue: TeamQueue) -> str:
    return f"Queue {queue.name}" if queue.name else "the pods in no Queue"
