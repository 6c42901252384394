"""Whether two pods cannot share a node, however much room it has."""

from berth.model.pods.pod import Pod
from berth.model.pods.spec import ALL_ADDRESSES
from berth.state.store import Store


def clash(pod: Pod, other: Pod, cluster: Store) -> bool:
    """True if they want the same host port, or one's required anti-affinity selects the other."""
    return _share_a_port(pod, other) or _shuns(pod, other, cluster) or _shuns(other, pod, cluster)


def _share_a_port(pod: Pod, other: Pod) -> bool:
    theirs = {(port.protocol, port.port): port.ip for port in other.spec.host_ports}
    return any(
        (port.protocol, port.port) in theirs
        and (port.ip == ALL_ADDRESSES or theirs[port.protocol, port.port] in (port.ip, ALL_ADDRESSES))
        for port in pod.spec.host_ports
    )


def _shuns(pod: Pod, other: Pod, cluster: Store) -> bool:
    return any(
        term.weight is None
        and not term.attracts
        and term.pods.matches(
            other.namespace, cluster.objects.namespace_labels(other.namespace), other.labels
        )
        for term in pod.spec.pod_terms
    )
