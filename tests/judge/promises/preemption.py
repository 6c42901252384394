"""One job's preemption or reclaim, with all its victims."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from tests.judge.promises.cluster import Cluster, Pod
from tests.judge.promises.room import breaks_a_gang, can_start, fits, least_that_must_go, nodes_kept_from
from tests.judge.promises.waiting import WaitingJob
from tests.judge.scenes import RESOURCES


@dataclass(eq=False)
class Preemption:
    """What it works out holds for the cluster as it is just before the victims are deleted."""

    taker: WaitingJob
    victims: list[Pod]
    cluster: Cluster
    number: int
    """Its place in the history."""

    def __repr__(self) -> str:
        return f"{self.taker} removed {self.victims}"

    @cached_property
    def kept_nodes(self) -> set[str]:
        return nodes_kept_from(self.taker, self.cluster)

    @cached_property
    def lacking(self) -> set[str]:
        """The resources that the victims had to give up."""
        return self.lacking_beside(self.kept_nodes)

    def lacking_beside(self, kept_nodes: Collection[str]) -> set[str]:
        return {
            name
            for name in RESOURCES
            if not fits(self.taker, self.cluster, self.victims, set(RESOURCES) - {name}, kept_nodes)
            and self.taker.size[name]
        }

    @cached_property
    def other_queues(self) -> list[str]:
        """Those that lose pods to the taker's Queue."""
        if not self.taker.queue:
            return []
        return sorted({pod.queue for pod in self.victims} - {self.taker.queue, ""})

    @cached_property
    def smaller_part(self) -> set[Pod] | None:
        """The least that had to go, of these victims, if that is not all of them."""
        victims = set(self.victims)
        # If no pod and no workload can be spared by itself, then no larger part can, except for a quorum.
        spared = [{pod} for pod in victims] + [{p for p in victims if p.work is pod.work} for pod in victims]
        rests = (victims - each for each in spared)
        has_spares = any(0 < pod.work.quorum < pod.work.pods for pod in victims)
        if not (has_spares or any(self.would_do(r) and not breaks_a_gang(r, self.cluster) for r in rests)):
            return None
        return least_that_must_go(self.victims, self.cluster, len(victims) - 1, self.would_do)

    def would_do(self, gone: set[Pod]) -> bool:
        """Whether the taker could surely have started with these pods gone, in place of the victims."""
        return can_start(self.taker, self.cluster, gone, self.kept_nodes)
