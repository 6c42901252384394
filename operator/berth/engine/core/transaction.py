"""Every "what if" in the engine.

    with Transaction(cluster) as transaction:
        transaction.remove(other.uid)
        transaction.place(pod, node, profile)
        placements = transaction.commit()

Inside, plugins see the cluster as it would be. Whatever is not committed is rolled back at the end, with what
the plugins reserved. Transactions nest.
"""

from typing import NamedTuple, Self

from berth.engine.core.victims import Victim
from berth.engine.policies.profile import Profile
from berth.model.devices.device_claims import departure_of
from berth.model.errors import BerthError
from berth.model.nodes.node import Node
from berth.model.pods.pod import Pod
from berth.state.journal import Journal
from berth.state.reservations import Purpose, Reservation
from berth.state.store import Store


class Placement(NamedTuple):
    pod: Pod
    node: str
    victims: tuple[Victim, ...] = ()
    """Those that must go first."""


Checkpoint = tuple[int, int]


class Transaction:
    def __init__(self, cluster: Store) -> None:
        self._cluster = cluster
        self.put, self.lift = cluster.put, cluster.delete
        """`lift` takes a pod off its node to ask about it again, and leaves it all that it has claimed."""
        self.placements: list[Placement] = []

    def __enter__(self) -> Self:
        self._outermost = self._cluster.journal is None
        self.journal = self._cluster.journal = self._cluster.journal or Journal()
        self._start = self.checkpoint()
        return self

    def __exit__(self, *_: object) -> None:
        # A search that was cancelled while it was paused has nothing left to undo.
        if self._cluster.journal is self.journal:
            self.rollback(self._start)
            if self._outermost:
                self._cluster.journal = None

    def place(self, pod: Pod, node: Node, profile: Profile, victims: tuple[Victim, ...] = ()) -> None:
        self.suppose(pod, node, profile)
        self.placements.append(Placement(pod, node.name, victims))

    def suppose(self, pod: Pod, node: Node, profile: Profile) -> None:
        """Shows the pod there with what it would reserve. It is not among the placements."""
        for plugin in profile.trimmed_for(pod).binders:
            for reserved in list(plugin.reserve(pod, node, self._cluster)):
                self.put(reserved)
        self.put(pod.on(node.name))

    def stand_in(self, holder: Pod, profile: Profile) -> None:
        """The same in place of its row. If what it would reserve is not free yet, a row keeps that."""
        node = self._cluster.nodes.get(holder.node_name)
        self.release(holder.uid)
        try:
            self.put(holder) if node is None else self.suppose(holder, node, profile)
        except BerthError:
            self._cluster.reserve(holder.uid, Reservation(holder, Purpose.NOMINATION))

    def remove(self, uid: str) -> None:
        """The pod ends, and what it alone has claimed is freed."""
        self.lift(uid)
        if self._cluster.devices.used_by(uid):
            self.put(departure_of(uid))

    def put_back(self, pod: Pod) -> None:
        self.put(pod)
        if self._cluster.devices.used_by(pod.uid):
            self.lift(departure_of(pod.uid).uid)

    def release(self, uid: str) -> None:
        """Takes away the room that is kept for a pod."""
        self._cluster.reserve(uid, None)

    def checkpoint(self) -> Checkpoint:
        return len(self.journal.entries), len(self.placements)

    def rollback(self, checkpoint: Checkpoint) -> None:
        self._cluster.rewind(checkpoint[0])
        del self.placements[checkpoint[1] :]

    def commit(self) -> list[Placement]:
        """Hands over the placements. They become real as reservations and removals, which others hear of."""
        placements = list(self.placements)
        self.rollback(self._start)
        return placements
