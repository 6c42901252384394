from collections.abc import Iterator

from berth.model.gang import PodGroup
from berth.plugins import Change, Cluster, Plugin, Pod, Rejection, Selector


class GangTopology(Plugin):
    """Keeps a gang that names a topology key in the domain where its first member went."""

    wakes_on = (
        Change.NODE_LABELS
        | Change.NODE_REMOVED
        | Change.POD_REMOVED
        | Change.POD_TERMINATING
        | Change.WORKLOADS
    )

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        gang = pod.gang
        group = gang and cluster.objects.get(PodGroup, gang.name, gang.namespace)
        if gang is None or not group or not group.topology_key:
            return
        key = group.topology_key
        hosts = (cluster.nodes.get(name) for name in cluster.pods.holders(gang))
        domain = next((host.labels[key] for host in hosts if host and key in host.labels), None)
        wanted = Selector.having([key]) if domain is None else Selector.of({key: domain})
        yield Rejection(~cluster.nodes.matching(wanted), f"node(s) were outside the gang's {key}")
