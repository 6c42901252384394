"""What happened to the cluster, as a `Change` and the object before and after."""

import msgspec

from berth.model.api.change import Change
from berth.model.api.kind import CATCHING_UP, Unavailable
from berth.model.api.kinds import kind_for
from berth.model.gangs.gang import PodGroup
from berth.model.nodes.node import Node
from berth.model.pods.pod import Pod
from berth.model.policies.eviction import DrainRule
from berth.model.record import Record

__all__ = ["Change", "Event", "event_between"]

_DERIVED = Change.WORKLOADS | Change.STORAGE | Change.DEVICES
"""For a record that Berth makes itself, such as the server's version. Waking too many pods is harmless."""


class Event(msgspec.Struct, frozen=True):
    change: Change
    old: Record | None
    new: Record | None

    @property
    def node(self) -> Node | None:
        """The node as it now is, if the event is about a node that still exists."""
        return self.new if isinstance(self.new, Node) else None

    @property
    def pods(self) -> list[Pod]:
        """The pod before and after, if the event is about a pod."""
        return [record for record in (self.old, self.new) if isinstance(record, Pod)]


def event_between(old: Record | None, new: Record | None) -> Event:
    return Event(_change(old, new), old, new)


def _change(old: Record | None, new: Record | None) -> Change:
    if isinstance(old, Pod) and isinstance(new, Pod):
        return _pod_change(old, new)
    if isinstance(old, Node) and isinstance(new, Node):
        return _node_change(old, new)
    record = new or old
    if isinstance(record, Pod):
        return Change.POD_PLACED if new else Change.POD_REMOVED
    if isinstance(record, Node):
        return Change.NODE_ADDED if new else Change.NODE_REMOVED
    if record is None or old == new:
        return Change.NONE
    if isinstance(old, PodGroup) and isinstance(new, PodGroup) and old.terms() == new.terms():
        return Change.NONE
    if isinstance(record, Unavailable):
        # That soon passes, and a pod that was woken meanwhile would lose its nomination.
        return Change.NONE if new is not None and record.cause == CATCHING_UP else record.kind.change
    if isinstance(record, DrainRule):
        return Change.EVICTION_POLICIES
    kind = kind_for(type(record))
    return _DERIVED if kind is None else kind.change


def _pod_change(old: Pod, new: Pod) -> Change:
    change = Change.NONE
    if old.node_name != new.node_name:
        change |= Change.POD_REMOVED | Change.POD_PLACED
    if old.held != new.held and any(new.held.get(name, 0) < amount for name, amount in old.held.items()):
        change |= Change.POD_SHRUNK
    if old.labels != new.labels:
        change |= Change.POD_LABELS
    if old.terminating != new.terminating:
        change |= Change.POD_TERMINATING
    return change


def _node_change(old: Node, new: Node) -> Change:
    change = Change.NONE
    if old.labels != new.labels:
        change |= Change.NODE_LABELS
    if old.annotations != new.annotations:
        change |= Change.NODE_ANNOTATIONS
    if old.taints != new.taints:
        change |= Change.NODE_TAINTS
    if old.cordoned and not new.cordoned:
        change |= Change.NODE_UNCORDONED
    if old.allocatable != new.allocatable or old.features != new.features:
        change |= Change.NODE_ALLOCATABLE
    return change
