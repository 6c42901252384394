"""The plugin API. What is named here is public; the modules beside it are not."""

from berth.model.api.custom import CustomObject, custom_kind
from berth.model.nodes.node import Node
from berth.model.pods.pod import Pod
from berth.model.values.selector import PodMatcher, Selector
from berth.plugins.api import MAX_SCORE, Args, Patch, Plugin, Rejection, scaled
from berth.plugins.custom.plain import PodTemplate, node_filter, node_score
from berth.state.changes import Change, Event
from berth.state.cluster import Cluster
from berth.state.table import Ints, Mask, Rows

__all__ = [
    "MAX_SCORE",
    "Args",
    "Change",
    "Cluster",
    "CustomObject",
    "Event",
    "Ints",
    "Mask",
    "Node",
    "Patch",
    "Plugin",
    "Pod",
    "PodMatcher",
    "PodTemplate",
    "Rejection",
    "Rows",
    "Selector",
    "custom_kind",
    "node_filter",
    "node_score",
    "scaled",
]
