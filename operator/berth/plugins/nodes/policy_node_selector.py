from collections.abc import Hashable, Iterator

from berth.plugins import Change, Cluster, Event, Node, Pod, Rejection, Selector
from berth.plugins.api import Fix
from berth.plugins.fixable import Fixable


class PolicyNodeSelector(Fixable):
    """Confines a policy's pods to the nodes of its `nodeSelector`."""

    effort = 6.0
    wakes_on = Change.NODE_LABELS

    def __init__(self, policy: str, selector: Selector) -> None:
        self.policy, self.selector = policy, selector

    def signature(self, pod: Pod, cluster: Cluster) -> Hashable:
        return True

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        reason = f"node(s) didn't match the node selector of SchedulingPolicy {self.policy}"
        yield Rejection(~cluster.nodes.matching(self.selector), reason)

    def helped_by(self, event: Event, pod: Pod, cluster: Cluster) -> bool:
        return event.node is not None and self.selector.matches(event.node.labels)

    def remedy(self, pod: Pod, node: Node, rejection: Rejection, cluster: Cluster) -> Fix:
        text = f"widen the nodeSelector of SchedulingPolicy {self.policy} to {node.name}"
        return Fix("widen policy", self.policy, text)
