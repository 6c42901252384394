"""The cluster at one moment of a history."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from tests.judge.history import Cause, Removal
from tests.judge.scenes import CPU, GPU, MEMORY, Node, Queue, Work

LONG_GRACE_SECONDS, OVERDUE_SECONDS, GANG_WAIT_SECONDS, REPAIR_SECONDS = 600, 60, 300, 600
PATIENCE_SECONDS = 60
"""How long Berth may take to act on anything, backoffs included."""
NO_QUEUE = Queue("")


@dataclass(eq=False, repr=False, slots=True)
class Pod:
    name: str
    work: Work
    queue: str
    revision: str
    created: float
    number: int
    """Its place in the history, which orders what happened at one time."""
    node: str = ""
    nominated: str = ""
    reason: str = ""
    bound: float = 0.0
    bound_number: int = 0
    node_gpus: int = 0
    is_ready: bool = False
    leaving_since: float | None = None
    gone_since: float | None = None
    removal: Removal | None = None
    """If Berth removed it."""
    taker: "Pod | None" = None
    replacement: "Pod | None" = None
    replaces: "Pod | None" = None
    """Both are known only for pods that were moved or drained."""

    def __repr__(self) -> str:
        return self.name

    @property
    def is_leaving(self) -> bool:
        return self.leaving_since is not None

    @property
    def has_long_grace(self) -> bool:
        return self.work.grace > LONG_GRACE_SECONDS

    @property
    def can_end(self) -> bool:
        """Nobody can tell how long a batch pod will run, so each is taken to end some day."""
        return self.is_leaving or not self.work.is_service

    def was_removed_by(self, *causes: Cause) -> bool:
        return self.removal is not None and self.removal.cause in causes


def size_of(work: Work, node_gpus: int) -> dict[str, int]:
    """Of one pod, on a node with so many GPUs."""
    return {GPU: node_gpus if work.claim == "all" else work.gpus, CPU: work.cpus, MEMORY: work.memory}


def held_by(pods: Iterable[Pod]) -> dict[str, int]:
    """What these bound pods hold together. A shared claim counts once."""
    gpus = cpus = memory = 0
    shared = {}
    for pod in pods:
        work = pod.work
        cpus += work.cpus
        memory += work.memory
        if work.claim == "shared":
            shared[work.name] = work.gpus
        else:
            gpus += pod.node_gpus if work.claim == "all" else work.gpus
    return {GPU: gpus + sum(shared.values()), CPU: cpus, MEMORY: memory}


@dataclass
class Cluster:
    now: float = 0.0
    nodes: dict[str, Node] = field(default_factory=dict)
    """Those that take pods."""
    every_node: dict[str, Node] = field(default_factory=dict)
    drained: set[str] = field(default_factory=set)
    queues: dict[str, Queue] = field(default_factory=lambda: {"": NO_QUEUE})
    """Each as it last was valid. The pods in no Queue are under the empty name."""
    invalid_queues: set[str] = field(default_factory=set)
    works: dict[str, Work] = field(default_factory=dict)
    pods: dict[str, Pod] = field(default_factory=dict)
    """By UID, those that exist."""
    every_pod: list[Pod] = field(default_factory=list)
    succeeded: Counter[str] = field(default_factory=Counter)
    broken_since: dict[str, float] = field(default_factory=dict)
    """By name, the gangs that run with less than their quorum."""
    has_devices: bool = False
    is_measured: bool = False
    is_rebalanced: bool = False
    last_step: int = 0
    """The place in the history of the last thing that a person did, or that befell a node."""
    last_end: int = 0
    """The same for the last pod that succeeded, or that went because its node had."""
    followed: list = field(default_factory=list)
    """The preemptions and evictions since the last step, whose outcome is Berth's doing alone."""
    bound_now: list[Pod] = field(default_factory=list)
    removed_now: list[Pod] = field(default_factory=list)
    """In the present instant, like the last."""
    remembered: dict = field(default_factory=dict)
    """What has been worked out since the last change."""

    def placed(self, queue: str | None = None) -> list[Pod]:
        """The pods that hold room, be they leaving or not."""
        return [pod for pod in self.pods.values() if pod.node and queue in (None, pod.queue)]

    def running(self, queue: str | None = None) -> list[Pod]:
        return [pod for pod in self.placed(queue) if not pod.is_leaving]

    def leaving(self) -> list[Pod]:
        return [pod for pod in self.pods.values() if pod.is_leaving]

    def waiting(self) -> list[Pod]:
        return [pod for pod in self.pods.values() if not pod.node]

    def running_of(self, work: Work) -> list[Pod]:
        return [pod for pod in self.pods.values() if pod.work is work and pod.node and not pod.is_leaving]

    def members_lacking(self, work: Work) -> int:
        """For its quorum. Members that have succeeded count."""
        if not work.quorum:
            return 0
        return max(0, work.quorum - self.succeeded[work.name] - len(self.running_of(work)))

    def rationed(self) -> set[str]:
        return {name for queue in self.queues.values() for name in queue.guaranteed}

    def valid_queues(self) -> list[Queue]:
        return [queue for name, queue in self.queues.items() if name not in self.invalid_queues]

    def has_plain_jobs(self) -> bool:
        return not any(pod.work.also_in or pod.work.kind == "Driver" for pod in self.pods.values())

    def awaited(self) -> list[Pod]:
        """The moved and drained pods whose replacements have no node yet, and may have room kept."""
        evicted = (pod for pod in self.every_pod if pod.was_removed_by(Cause.MOVE, Cause.DRAIN))
        return [
            pod for pod in evicted if not (pod.replacement and pod.replacement.node) and self._is_due(pod)
        ]

    @contextmanager
    def supposing_bound(self, pod: Pod, node: str) -> Iterator[None]:
        pod.node, self.remembered = node, {}
        yield
        pod.node, self.remembered = "", {}

    def is_overdue(self, pod: Pod) -> bool:
        return self.now > pod.leaving_since + pod.work.grace + OVERDUE_SECONDS

    def _is_due(self, evicted: Pod) -> bool:
        if evicted.replacement is not None:
            return evicted.replacement.gone_since is None
        # The longest back-off of a Job is ten minutes.
        return evicted.gone_since is None or self.now < evicted.gone_since + 900
