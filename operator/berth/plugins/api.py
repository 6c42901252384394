"""What a plugin is. The built-in plugins use this and nothing private.

A plugin answers for all nodes at once: every array it reads or returns has one row for each node, in the
order of `cluster.nodes`. It keeps nothing between calls, since the engine also calls it inside
transactions that it then rolls back.
"""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, ClassVar

import msgspec
import numpy as np

from berth.model.api.custom import CustomObject
from berth.model.nodes.node import Node
from berth.model.pods.pod import Pod
from berth.model.record import Writable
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


class Kept(Rejection, frozen=True):
    """The nodes have the room, but it is reserved."""


class Patch(msgspec.Struct, frozen=True):
    """A JSON merge patch. It applies only if the object is still the version that the plugin saw."""

    target: Writable
    body: dict[str, Any]
    subresource: str = ""


class Fix(msgspec.Struct, frozen=True):
    """A change that lifts a rejection of one node. With no `pod` and none `leaving`, it is to the node."""

    kind: str
    subject: Any
    text: str
    pod: Pod | None = None
    """The pod as it would be."""
    leaving: tuple[str, ...] = ()
    """The UIDs of pods that would have to go."""


class Args(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """The base of a plugin's typed arguments."""


class Plugin:
    """The base of every plugin. A subclass defines any of these hooks, and its name is the plugin's."""

    weight: int = 1
    """What the score is multiplied by, unless a policy says otherwise."""

    wakes_on: Change = Change.NODES | Change.PODS
    """The changes, besides a new node, that could help a pod that this plugin rejected."""

    reads: ClassVar[Sequence[type[CustomObject]]] = ()
    """Kinds of its own, from `custom_kind`. Any change to their objects wakes the pods that it holds back."""

    args: Any = Args()
    """What the policy gave. Annotate it with a subclass of `Args` to say what a policy may set."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # The engine asks only for hooks that a plugin defines, and this one must hold its pods back while
        # a kind that it reads is unavailable.
        if cls.reads and cls.admit is Plugin.admit:
            cls.admit = lambda self, pod, cluster: None  # type: ignore[method-assign]

    def __init__(self, args: Args | None = None) -> None:
        if args is not None:
            self.args = args

    @property
    def name(self) -> str:
        return type(self).__name__

    def signature(self, pod: Pod, cluster: Cluster) -> Hashable:
        """All that `admit`, `precheck` and `filter` read of the pod, besides its namespace and priority.

        Pods that agree on every plugin's signature wait together. None says that the plugin has nothing
        against this pod, wherever other pods are. The default tells every two pods apart.
        """
        return pod.uid

    def admit(self, pod: Pod, cluster: Cluster) -> str | None:
        """Returns why the pod may not be tried yet, or None. Autoscalers add no node for a pod held here."""
        return None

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

    def reserve(self, pod: Pod, node: Node, cluster: Cluster) -> Iterable[Writable]:
        """What else the pod takes on this node, as the objects will be once it has.

        The cluster shows them so from now on, until the API server shows a newer version or the placement is
        given up.
        """
        return ()

    def pre_bind(self, pod: Pod, node: Node, reserved: Sequence[Any], cluster: Cluster) -> Iterable[Patch]:
        """The writes that must succeed before the Binding. The cluster does not show `reserved` yet."""
        return ()

    def may_bind(self, pod: Pod, node: Node, reserved: Sequence[Any], cluster: Cluster) -> bool | str:
        """Whether the pod may be bound now. It is asked after the writes, and again as objects change.

        Return True to bind, False to go on waiting, or a text that says why to give up.
        """
        return True

    def remedy(self, pod: Pod, node: Node, rejection: Rejection, cluster: Cluster) -> str | Fix | None:
        """What would lift this plugin's rejection of the node."""
        return None

    def helped_by(self, event: Event, pod: Pod, cluster: Cluster) -> bool:
        """Narrows `wakes_on`. The cluster already shows the event. When in doubt, say True."""
        return True


def scaled(raw: Ints, feasible: Mask) -> Ints | int:
    """Non-negative raw scores as a share of the highest among the feasible nodes."""
    highest = int((raw * feasible).max())
    return raw * np.int64(MAX_SCORE) // highest if highest else 0
