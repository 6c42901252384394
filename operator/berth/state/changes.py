"""What happened to the cluster, in the terms in which a plugin says what could help a rejected pod."""

from enum import Flag, auto

import msgspec
from msgspec.structs import replace

from berth.model.eviction import DrainRule
from berth.model.gang import PodGroup
from berth.model.groupings import Budget, Namespace, Selecting
from berth.model.node import Node
from berth.model.pod import Pod
from berth.model.record import Record


class Change(Flag):
    NONE = 0
    NODE_ADDED = auto()
    NODE_REMOVED = auto()
    NODE_LABELS = auto()
    NODE_ANNOTATIONS = auto()
    NODE_TAINTS = auto()
    NODE_UNCORDONED = auto()
    NODE_ALLOCATABLE = auto()
    POD_PLACED = auto()
    POD_REMOVED = auto()
    """A pod no longer holds room: it was deleted, finished, failed to bind or lost its nomination."""
    POD_SHRUNK = auto()
    POD_LABELS = auto()
    POD_TERMINATING = auto()
    NAMESPACE_LABELS = auto()
    WORKLOADS = auto()
    """A PodGroup, or a Service's or a controller's selector, came, went or changed."""
    STORAGE = auto()
    EVICTION_POLICIES = auto()

    NODES = (
        NODE_ADDED | NODE_REMOVED | NODE_LABELS | NODE_ANNOTATIONS | NODE_TAINTS | NODE_UNCORDONED
    ) | NODE_ALLOCATABLE
    PODS = POD_PLACED | POD_REMOVED | POD_SHRUNK | POD_LABELS | POD_TERMINATING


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
    if old == new or isinstance(record, Budget):
        return Change.NONE
    if isinstance(old, PodGroup) and isinstance(new, PodGroup):
        same = replace(old, status=new.status) == new
        return Change.NONE if same else Change.WORKLOADS
    if isinstance(record, DrainRule):
        return Change.EVICTION_POLICIES
    if isinstance(record, Namespace):
        return Change.NAMESPACE_LABELS
    return Change.WORKLOADS if isinstance(record, Selecting | PodGroup) else Change.STORAGE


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
    if old.allocatable != new.allocatable:
        change |= Change.NODE_ALLOCATABLE
    return change
