"""Hooks that only built-in filters have: mostly for finding the nearest node and wording the fix."""

from collections.abc import Iterable, Sequence

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from berth.plugins import Cluster, Ints, Node, Patch, Plugin, Pod, Rejection
from berth.plugins.api import Fix

Distance = float | NDArray[np.float64]


class Soon(str):
    """A reason not to admit a pod that normally passes within a moment, and so gets no event at first."""

    __slots__ = ()


class Fixable(Plugin):
    """A built-in filter that can say how near a rejected node is to fitting, and what would fix it."""

    effort: float = np.inf
    """How large a change its fix is, where freeing some resources is 1."""

    node_local = False
    """Whether it judges a node by nothing but that node and its pods."""

    counts_room = False
    """Whether its filter allows for reservations itself, and so need not be shown their pods."""

    def give_back(self, pod: Pod, cluster: Cluster) -> Iterable[Patch]:
        """The writes that free what an earlier try took, for a pod that has failed or fits nowhere."""
        return ()

    def is_contested(self, pod: Pod, node: Node, rivals: Iterable[Pod], cluster: Cluster) -> bool:
        """Whether these pods of other schedulers could be given what it reserves for the pod."""
        return False

    def choices(self, pod: Pod, cluster: Cluster) -> float:
        """How many things it could reserve for the pod. In a gang, the member with the fewest picks first."""
        return np.inf

    def distance(self, pod: Pod, rejections: Sequence[Rejection], cluster: Cluster) -> Distance:
        """How large a change each node needs, in the units of `effort`. By default it is the same for all."""
        return self.effort

    def obstacle(self, cluster: Cluster) -> Ints | int:
        """A number for each node, which differs between nodes that need different fixes."""
        return 0

    def typo(self, pod: Pod, cluster: Cluster) -> Fix | None:
        """Corrects a likely mistake in the pod, before any node is looked at."""
        return None

    def preface(
        self, pod: Pod, rejections: Sequence[Rejection], fixes: Sequence[Fix], cluster: Cluster
    ) -> str:
        """What these fixes would not make sense without. `rejections` are every plugin's."""
        return ""


def respecified(pod: Pod, **spec: object) -> Pod:
    return replace(pod, spec=replace(pod.spec, **spec))


def neighbours(pod: Pod, node_name: str, cluster: Cluster) -> list[Pod]:
    return [*cluster.pods.on(node_name), *cluster.reservations.ahead_of(pod, node_name)]


def listed(names: Iterable[str]) -> str:
    return " and ".join(f"`{name}`" for name in names)
