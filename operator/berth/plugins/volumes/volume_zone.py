from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from berth.model.nodes.node import ZONE
from berth.model.storage.storage import PersistentVolume
from berth.plugins import Change, Cluster, Event, Node, Pod, Rejection
from berth.plugins.api import Fix
from berth.plugins.fixable import Fixable
from berth.plugins.volumes.volume_matching import claims_of, could_change_volumes, volumes_of
from berth.plugins.volumes.volume_reach import WRONG_ZONE, whereabouts

_REGION = "topology.kubernetes.io/region"
# Each label that places a volume, and the label that a node may carry in its stead.
_SUCCESSORS = {
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "failure-domain.beta.kubernetes.io/region": _REGION,
    ZONE: ZONE,
    _REGION: _REGION,
}


class VolumeZone(Fixable):
    """Keeps a pod in the zone and region that its volumes are labelled with."""

    wakes_on = Change.NODE_LABELS | Change.STORAGE

    def signature(self, pod: Pod, cluster: Cluster) -> Hashable:
        return volumes_of(pod)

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

    def remedy(self, pod: Pod, node: Node, rejection: Rejection, cluster: Cluster) -> str:
        return "add a node in its volume's zone" if rejection.reason == WRONG_ZONE else "create it"

    def preface(
        self, pod: Pod, rejections: Sequence[Rejection], fixes: Sequence[Fix], cluster: Cluster
    ) -> str:
        return whereabouts(rejections, fixes, cluster)


def _places(pod: Pod, cluster: Cluster) -> Iterator[tuple[str, list[str]]]:
    for claim in claims_of(pod, cluster):
        volume = cluster.objects.get(PersistentVolume, claim.volume_name)
        for key in _SUCCESSORS:
            values = volume.labels.get(key, "").split("__") if volume else [""]
            if all(values):
                yield key, values
