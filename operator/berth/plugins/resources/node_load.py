from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Meta

from berth.model.policies.policy import refuse_repeats
from berth.model.values.quantity import CPU, MEMORY
from berth.plugins import MAX_SCORE, Args, Cluster, Ints, Mask, Plugin, Pod


class Use(NamedTuple):
    """The estimated use of every node, one row each. The amounts are 0 where there is no fresh sample."""

    cpu: Ints
    memory: Ints
    fresh: Mask


def estimated_use(cluster: Cluster) -> Use:
    """Each node's sample, plus the requests of the pods that had not run for the whole of its window.

    That includes pods that a transaction has placed and that are not yet running. A pod that the sample
    covers stays in it after it has left. The state holds no stale sample, so no time is needed.
    """
    usage = cluster.usage
    return Use(usage.estimated(CPU), usage.estimated(MEMORY), usage.sampled)


class Measured(Args, frozen=True):
    """A resource whose measured use NodeLoad scores, with its weight."""

    name: Literal["cpu", "memory"]
    weight: Annotated[int, Meta(ge=1, le=100)] = 1


class LoadArgs(Args, frozen=True):
    """The arguments of NodeLoad."""

    resources: Annotated[tuple[Measured, ...], Meta(min_length=1)] = (Measured("cpu"), Measured("memory"))

    def __post_init__(self) -> None:
        refuse_repeats((resource.name for resource in self.resources), "resources")


class NodeLoad(Plugin):
    """Prefers the nodes that would be the most idle with the pod, by measured use and not by requests."""

    # NodeResourcesFit scores by requests, with a weight of 1. Where the two disagree, this should decide.
    weight = 2
    args: LoadArgs = LoadArgs()

    def score(self, pod: Pod, cluster: Cluster, feasible: Mask) -> Ints | None:
        sampled = cluster.usage.sampled
        if not (known := sampled & feasible).any():
            return None
        idle = np.zeros(len(sampled), np.int64)
        for resource in self.args.resources:
            room = cluster.nodes.allocatable(resource.name)
            left = room - cluster.usage.estimated(resource.name) - pod.load.scored.get(resource.name, 0)
            idle += np.maximum(left, 0) * MAX_SCORE // np.maximum(room, 1) * resource.weight
        idle //= sum(resource.weight for resource in self.args.resources)
        # A node with no sample is taken to be like the others, so that it neither draws pods nor repels them.
        return np.where(sampled, idle, int(idle[known].mean()))
