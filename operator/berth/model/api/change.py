"""The terms in which a plugin says what could help a pod that it rejected."""

from enum import Flag, auto


class Change(Flag):
    """The kinds of change to a cluster that can wake a waiting pod. They combine as flags."""

    NONE = 0
    NODE_ADDED = auto()
    NODE_REMOVED = auto()
    NODE_LABELS = auto()
    NODE_ANNOTATIONS = auto()
    NODE_TAINTS = auto()
    NODE_UNCORDONED = auto()
    NODE_ALLOCATABLE = auto()
    """What a node offers: its resources, or its declared features."""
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
    DEVICES = auto()
    """A ResourceSlice, a ResourceClaim or a DeviceTaintRule came, went or changed."""
    DEVICE_CLASSES = auto()
    CUSTOM_OBJECTS = auto()
    """An object of a plugin's own kind came, went or changed. It wakes the plugins that read the kind."""

    NODES = (
        NODE_ADDED | NODE_REMOVED | NODE_LABELS | NODE_ANNOTATIONS | NODE_TAINTS | NODE_UNCORDONED
    ) | NODE_ALLOCATABLE
    PODS = POD_PLACED | POD_REMOVED | POD_SHRUNK | POD_LABELS | POD_TERMINATING
