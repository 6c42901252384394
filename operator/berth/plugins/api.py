"""What a plugin is. The built-in plugins use this and nothing private.

A plugin answers for all nodes at once: every array it reads or returns has one row for each node, in the
order of `cluster.nodes`. It keeps nothing between calls, since the engine also calls it inside trial
changes that it then undoes.
"""

from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

from berth.model.pod import Pod
from berth.state.changes import Change, Event
from berth.state.cluster import Cluster
from berth.state.table import Ints, Mask

MAX_SCORE = 100


class Rejection(msgspec.Struct, frozen=True):
    """Nodes that a pod may not go to, and why."""

    nodes: Mask
    reason: str
    """Follows a count of nodes in the pod's event: "3 node(s) were unschedulable"."""
    preemption_helps: bool | Mask = False
    """Whether removing pods from a node could lift this rejection there."""
    is_error: bool = False
    """The plugin could not judge these nodes. That fails the pod, unless an earlier filter rejects them."""


class Args(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """The base of a plugin's typed arguments."""


class Plugin:
    """Subclasses define any of `precheck`, `filter` and `score`. The class's name is the plugin's."""

    weight: int = 1
    """What the score is multiplied by, unless a policy says otherwise."""

    wakes_on: Change = Change.NODES | Change.PODS
    """The changes, besides a new node, that could help a pod that this plugin rejected."""

    args: Any = Args()
    """What the policy gave. Annotate it with a subclass of `Args` to say what a policy may set."""

    def __init__(self, args: Args | None = None) -> None:
        if args is not None:
            self.args = args

    @property
    def name(self) -> str:
        return type(self).__name__

    def precheck(self, pod: Pod, cluster: Cluster) -> str | Rejection | None:
        """Runs before every filter. Text is a reason why the pod can run on no node at all."""
        return None

    def filter(self, pod: Pod, cluster: Cluster) -> Iterable[Rejection]:
        return ()

    def score(self, pod: Pod, cluster: Cluster, feasible: Mask) -> Ints | int | None:
        """From 0 to 100 for each feasible node; other rows are ignored.

        One number stands for the same score on every node, and None for no opinion.
        """
        return None

    def helped_by(self, event: Event, pod: Pod, cluster: Cluster) -> bool:
        """Narrows `wakes_on`. The cluster already shows the event. When in doubt, say True."""
        return True


def scaled(raw: Ints, feasible: Mask) -> Ints | int:
    """Non-negative raw scores as a share of the highest among the feasible nodes."""
    highest = int((raw * feasible).max())
    return raw * np.int64(MAX_SCORE) // highest if highest else 0
