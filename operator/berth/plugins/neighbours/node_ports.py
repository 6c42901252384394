from collections.abc import Hashable, Iterator
from functools import lru_cache

from berth.model.pods.limits import ALL_PORTS
from berth.model.pods.spec import ALL_ADDRESSES, HostPort, Spec
from berth.plugins import Change, Cluster, Event, Node, Pod, Rejection
from berth.plugins.api import Fix
from berth.plugins.fixable import Fixable, neighbours, respecified

NO_FREE_PORTS = "node(s) didn't have free ports for the requested pod ports"


class NodePorts(Fixable):
    """Keeps two pods from asking for the same host port on one node."""

    effort = 2.6
    node_local = True
    wakes_on = Change.NODE_ADDED | Change.POD_REMOVED

    def signature(self, pod: Pod, cluster: Cluster) -> Hashable:
        return pod.spec.host_ports or None

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        if pod.spec.host_ports:
            taken = cluster.pods.holding_any(_clashing(pod.spec))
            yield Rejection(taken, NO_FREE_PORTS, preemption_helps=True)

    def helped_by(self, event: Event, pod: Pod, cluster: Cluster) -> bool:
        freed = {port.port for gone in event.pods for port in gone.spec.host_ports}
        if event.node is not None or ALL_PORTS in freed:
            return True
        return bool(freed) and any(port.port in freed for port in pod.spec.host_ports)

    def remedy(self, pod: Pod, node: Node, rejection: Rejection, cluster: Cluster) -> Fix | None:
        own = pod.spec.host_ports
        held = {port.port for other in neighbours(pod, node.name, cluster) for port in other.spec.host_ports}
        if not (taken := sorted(held.intersection(port.port for port in own))):
            return None
        moved = respecified(pod, host_ports=tuple(port for port in own if port.port not in held))
        return Fix("move port", taken, f"use another host port than {' and '.join(map(str, taken))}", moved)


@lru_cache(maxsize=256)
def _clashing(spec: Spec) -> list[HostPort]:
    """What a node's pods must not hold."""
    ports = [HostPort("TCP", ALL_PORTS, None)]
    for port in spec.host_ports:
        addresses = (None,) if port.ip == ALL_ADDRESSES else (port.ip, ALL_ADDRESSES)
        ports += (HostPort(port.protocol, port.port, ip) for ip in addresses)
    return ports
