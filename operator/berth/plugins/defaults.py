"""The plugins that run when no policy says otherwise."""

from berth.plugins.api import Plugin
from berth.plugins.devices.plugin import DynamicResources
from berth.plugins.neighbours.gang_topology import GangTopology
from berth.plugins.neighbours.inter_pod_affinity import InterPodAffinity
from berth.plugins.neighbours.node_ports import NodePorts
from berth.plugins.neighbours.pod_topology_spread import PodTopologySpread
from berth.plugins.nodes.image_locality import ImageLocality
from berth.plugins.nodes.node_affinity import NodeAffinity
from berth.plugins.nodes.node_declared_features import NodeDeclaredFeatures
from berth.plugins.nodes.node_draining import NodeDraining
from berth.plugins.nodes.node_name import NodeName
from berth.plugins.nodes.node_unschedulable import NodeUnschedulable
from berth.plugins.nodes.policy_node_selector import PolicyNodeSelector
from berth.plugins.nodes.taint_toleration import TaintToleration
from berth.plugins.resources.balanced_allocation import NodeResourcesBalancedAllocation
from berth.plugins.resources.fragmentation import Fragmentation
from berth.plugins.resources.node_load import NodeLoad
from berth.plugins.resources.node_resources_fit import NodeResourcesFit
from berth.plugins.volumes.node_volume_limits import NodeVolumeLimits
from berth.plugins.volumes.volume_binding import VolumeBinding
from berth.plugins.volumes.volume_restrictions import VolumeRestrictions
from berth.plugins.volumes.volume_zone import VolumeZone

# In kube-scheduler's order, since a node reports only the first filter that rejects it.
DEFAULT_PLUGINS: tuple[type[Plugin], ...] = (
    NodeUnschedulable,
    NodeName,
    TaintToleration,
    NodeAffinity,
    NodePorts,
    NodeResourcesFit,
    VolumeRestrictions,
    NodeVolumeLimits,
    VolumeBinding,
    VolumeZone,
    PodTopologySpread,
    InterPodAffinity,
    DynamicResources,
    NodeDeclaredFeatures,
    NodeDraining,
    GangTopology,
    NodeResourcesBalancedAllocation,
    ImageLocality,
)
OPTIONAL_PLUGINS: tuple[type[Plugin], ...] = (Fragmentation, NodeLoad)
"""Built in, and off until a policy names them."""
OWN_FILTERS = (NodeDraining, GangTopology)
"""Those that kube-scheduler does not have."""
FOR_CLAIMS = (
    VolumeRestrictions,
    NodeVolumeLimits,
    VolumeBinding,
    VolumeZone,
    DynamicResources,
    NodeDeclaredFeatures,
)
"""Those that have nothing to say about a pod that claims nothing, and are not asked."""
BY_NODE = (
    NodeUnschedulable,
    NodeName,
    TaintToleration,
    NodeAffinity,
    PolicyNodeSelector,
    NodeDraining,
    ImageLocality,
)
"""Those that take no notice of other pods."""
BY_LOAD = (NodeResourcesFit, NodeResourcesBalancedAllocation)
"""Those that judge a node by what its own pods request."""
BY_NEIGHBOURS = (NodePorts, PodTopologySpread, InterPodAffinity, GangTopology)
"""Those that look at other pods, unless they give the pod no signature and no score."""
