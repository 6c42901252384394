"""Where a pod stands among those that wait in its Queue."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Hashable, Iterator

from berth.engine.pending.waiting import Rank, Waiting
from berth.engine.reasons import PlaceInLine
from berth.model.pods.pod import Pod
from berth.plugins import Cluster


class Line:
    """It is kept only while there are Queues. A gang stands where the first of its members came."""

    def __init__(self, cluster: Cluster) -> None:
        self._quotas = cluster.quotas
        self.places: dict[Waiting, tuple[str, Hashable]] = {}
        """Each pod's Queue, and the key of its job."""
        self._jobs: dict[tuple[str, Hashable], tuple[Rank, int]] = {}
        """Each job's rank, and how many pods it has."""
        self._ranks: dict[str, list[Rank]] = {}
        self._pods: Counter[str] = Counter()

    def place(self, waiting: Waiting) -> None:
        pod = waiting.pod
        job = self._quotas.queue_of(pod).name, pod.gang or pod.uid
        if not self._quotas.active or waiting.has_node or pod.gated:
            self.leave(waiting)
        elif self.places.get(waiting) != job:
            self.leave(waiting)
            rank, pods = self._jobs.get(job) or ((-pod.priority, waiting.arrival), 0)
            self.places[waiting], self._jobs[job] = job, (rank, pods + 1)
            self._pods[job[0]] += 1
            if not pods:
                insort(self._ranks.setdefault(job[0], []), rank)

    def leave(self, waiting: Waiting) -> None:
        if (job := self.places.pop(waiting, None)) is None:
            return
        name, (rank, pods) = job[0], self._jobs.pop(job)
        self._pods[name] -= 1
        if pods > 1:
            self._jobs[job] = rank, pods - 1
        else:
            del self._ranks[name][bisect_left(self._ranks[name], rank)]
        if not self._ranks[name]:
            del self._ranks[name], self._pods[name]

    def counts(self) -> Counter[str]:
        """How many pods wait in each Queue."""
        return self._pods.copy()

    def lowest_priorities(self) -> Iterator[int]:
        """That of the last job in each Queue's line."""
        return (-ranks[-1][0] for name, ranks in self._ranks.items() if name)

    def has_rival_of(self, pod: Pod) -> bool:
        """Whether a job waits that might remove this pod: one of another Queue, or one of higher priority."""
        own = self._ranks.get(self._quotas.queue_of(pod).name)
        return len(self._ranks) > bool(own) or bool(own and -own[0][0] > pod.priority)

    def place_of(self, waiting: Waiting) -> PlaceInLine | None:
        self.place(waiting)
        if (job := self.places.get(waiting)) is None:
            return None
        return PlaceInLine(job[0], bisect_left(self._ranks[job[0]], self._jobs[job][0]) + 1)
