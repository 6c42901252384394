from collections.abc import Iterator

from berth.plugins import Change, Cluster, Event, Plugin, Pod, Rejection, Selector


class PolicyNodeSelector(Plugin):
    """Confines a policy's pods to the nodes of its `nodeSelector`."""

    wakes_on = Change.NODE_LABELS

    def __init__(self, policy: str, selector: Selector) -> None:
        self.policy, self.selector = policy, selector

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        reason = f"node(s) didn't match the node selector of SchedulingPolicy {self.policy}"
        yield Rejection(~cluster.nodes.matching(self.selector), reason)

    def helped_by(self, event: Event, pod: Pod, cluster: Cluster) -> bool:
        return event.node is not None and self.selector.matches(event.node.labels)
