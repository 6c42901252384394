"""The plugins that run when no policy says otherwise."""

from berth.plugins.api import Plugin
from berth.plugins.balanced_allocation import NodeResourcesBalancedAllocation
from berth.plugins.image_locality import ImageLocality
from berth.plugins.node_affinity import NodeAffinity
from berth.plugins.node_name import NodeName
from berth.plugins.node_ports import NodePorts
from berth.plugins.node_resources_fit import NodeResourcesFit
from berth.plugins.node_unschedulable import NodeUnschedulable
from berth.plugins.taint_toleration import TaintToleration

# In kube-scheduler's order, since a node reports only the first filter that rejects it.
DEFAULT_PLUGINS: tuple[type[Plugin], ...] = (
    NodeUnschedulable,
    NodeName,
    TaintToleration,
    NodeAffinity,
    NodePorts,
    NodeResourcesFit,
    NodeResourcesBalancedAllocation,
    ImageLocality,
)
