"""Pending pods that have been promised room on a node, usually by a preemption."""

from collections.abc import Collection, Iterator

from berth.model.pod import Pod


class Nominations:
    def __init__(self) -> None:
        self._pods: dict[str, Pod] = {}
        self._by_node: dict[str, dict[str, Pod]] = {}

    def __iter__(self) -> Iterator[Pod]:
        """Each nominee, as it would be on its node."""
        return iter(self._pods.values())

    def nodes(self) -> Collection[str]:
        return self._by_node.keys()

    def node_of(self, uid: str) -> str:
        pod = self._pods.get(uid)
        return pod.node_name if pod else ""

    def on(self, node_name: str) -> Collection[Pod]:
        return self._by_node.get(node_name, {}).values()

    def ahead_of(self, pod: Pod, node_name: str) -> list[Pod]:
        """The nominees whose room on that node this pod may not take."""
        return [
            other for other in self.on(node_name) if other.priority >= pod.priority and other.uid != pod.uid
        ]

    def add(self, pod: Pod, node_name: str) -> None:
        self.drop(pod.uid)
        self._pods[pod.uid] = self._by_node.setdefault(node_name, {})[pod.uid] = pod.on(node_name)

    def drop(self, uid: str) -> Pod | None:
        pod = self._pods.pop(uid, None)
        if pod is not None:
            del self._by_node[pod.node_name][uid]
            if not self._by_node[pod.node_name]:
                del self._by_node[pod.node_name]
        return pod
