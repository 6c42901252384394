"""The plugin API. Each module beside `api` and `defaults` is one built-in plugin."""

from berth.model.node import Node
from berth.model.pod import Pod
from berth.model.selector import PodMatcher, Selector
from berth.plugins.api import MAX_SCORE, Args, Plugin, Rejection, scaled
from berth.state.changes import Change, Event
from berth.state.cluster import Cluster
from berth.state.table import Ints, Mask, Rows

__all__ = [
    "MAX_SCORE",
    "Args",
    "Change",
    "Cluster",
    "Event",
    "Ints",
    "Mask",
    "Node",
    "Plugin",
    "Pod",
    "PodMatcher",
    "Rejection",
    "Rows",
    "Selector",
    "scaled",
]
