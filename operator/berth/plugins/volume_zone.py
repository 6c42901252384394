from collections.abc import Iterator

import numpy as np

from berth.model.node import ZONE
from berth.model.storage import PersistentVolume
from berth.plugins import Change, Cluster, Event, Plugin, Pod, Rejection
from berth.plugins.volume_matching import claims_of, could_change_volumes

WRONG_ZONE = "node(s) had no available volume zone"
_REGION = "topology.kubernetes.io/region"
# Each label that places a volume, and the label that a node may carry in its stead.
_SUCCESSORS = {
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "failure-domain.beta.kubernetes.io/region": _REGION,
    ZONE: ZONE,
    _REGION: _REGION,
}


class VolumeZone(Plugin):
    """Keeps a pod in the zone and region that its volumes are labelled with."""

    wakes_on = Change.NODE_LABELS | Change.STORAGE

    def precheck(self, pod: Pod, cluster: Cluster) -> str | None:
        for claim in claims_of(pod, cluster):
            if claim.volume_name and cluster.objects.get(PersistentVolume, claim.volume_name) is None:
                return f'persistentvolume "{claim.volume_name}" not found'
        return None

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        places = list(_places(pod, cluster)) if pod.volumes.claims else None
        if not places:
            return
        nodes = cluster.nodes
        elsewhere = np.zeros(len(nodes), np.bool_)
        for key, values in places:
            own = nodes.label(key)
            elsewhere |= ~np.where(
                own.codes > 0, own.among(values), nodes.label(_SUCCESSORS[key]).among(values)
            )
        # A node with none of the labels is taken to be in a cluster of one zone.
        zoned = np.any([nodes.label(key).codes > 0 for key in _SUCCESSORS], axis=0)
        yield Rejection(elsewhere & zoned, WRONG_ZONE)

    def helped_by(self, event: Event, pod: Pod, cluster: Cluster) -> bool:
        return could_change_volumes(event, pod, cluster)


def _places(pod: Pod, cluster: Cluster) -> Iterator[tuple[str, list[str]]]:
    for claim in claims_of(pod, cluster):
        volume = cluster.objects.get(PersistentVolume, claim.volume_name)
        for key in _SUCCESSORS:
            values = volume.labels.get(key, "").split("__") if volume else [""]
            if all(values):
                yield key, values
