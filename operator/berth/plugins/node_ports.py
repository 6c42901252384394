from collections.abc import Iterator

import numpy as np

from berth.model.spec import ALL_ADDRESSES, HostPort
from berth.plugins import Change, Cluster, Event, Plugin, Pod, Rejection

NO_FREE_PORTS = "node(s) didn't have free ports for the requested pod ports"


class NodePorts(Plugin):
    """Keeps two pods from asking for the same host port on one node."""

    wakes_on = Change.NODE_ADDED | Change.POD_REMOVED

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        if pod.spec.host_ports:
            taken = np.zeros(len(cluster.nodes), np.bool_)
            for port in pod.spec.host_ports:
                for ip in (None,) if port.ip == ALL_ADDRESSES else (port.ip, ALL_ADDRESSES):
                    taken |= cluster.pods.holding(HostPort(port.protocol, port.port, ip)) > 0
            yield Rejection(taken, NO_FREE_PORTS, preemption_helps=True)

    def helped_by(self, event: Event, pod: Pod, cluster: Cluster) -> bool:
        freed = {port.port for gone in event.pods for port in gone.spec.host_ports}
        return event.node is not None or any(port.port in freed for port in pod.spec.host_ports)
