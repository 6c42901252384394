from collections.abc import Iterator

import numpy as np

from berth.model.storage import Claim, PersistentVolume
from berth.model.volumes import ClaimUse
from berth.plugins import Change, Cluster, Event, Plugin, Pod, Rejection
from berth.plugins.volume_matching import Matching, claims_of, could_change_volumes, waits_for_pod

OUT_OF_REACH = "node(s) didn't match PersistentVolume's node affinity"
NO_VOLUME = "node(s) didn't find available persistent volumes to bind"
NO_SPACE = "node(s) did not have enough free storage"
UNBOUND = "pod has unbound immediate PersistentVolumeClaims"


class VolumeBinding(Plugin):
    """Keeps a pod where its bound volumes can be reached, and where its other claims can get one."""

    wakes_on = Change.NODE_LABELS | Change.STORAGE

    def precheck(self, pod: Pod, cluster: Cluster) -> str | None:
        for use in pod.volumes.claims:
            if trouble := _trouble(use, pod, cluster):
                return trouble
        if any(not claim.bound and not waits_for_pod(claim, cluster) for claim in claims_of(pod, cluster)):
            return UNBOUND
        return None

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        claims = claims_of(pod, cluster)
        if not claims:
            return
        reachable = np.ones(len(cluster.nodes), np.bool_)
        for claim in claims:
            if claim.bound and (volume := cluster.objects.get(PersistentVolume, claim.volume_name)):
                reachable &= cluster.nodes.matching(volume.nodes)
        yield Rejection(~reachable, OUT_OF_REACH)
        if unbound := [claim for claim in claims if not claim.bound]:
            matching = Matching(unbound, cluster)
            yield Rejection(matching.unmatched, NO_VOLUME)
            yield Rejection(matching.out_of_space, NO_SPACE)

    def helped_by(self, event: Event, pod: Pod, cluster: Cluster) -> bool:
        return could_change_volumes(event, pod, cluster)


def _trouble(use: ClaimUse, pod: Pod, cluster: Cluster) -> str | None:
    claim, named = cluster.objects.get(Claim, use.name, use.namespace), f'persistentvolumeclaim "{use.name}"'
    if claim is None:
        return (
            f"waiting for ephemeral volume controller to create the {named}"
            if use.ephemeral
            else f"{named} not found"
        )
    if claim.lost:
        return f'{named} bound to non-existent persistentvolume "{claim.volume_name}"'
    if claim.terminating:
        return f"{named} is being deleted"
    if use.ephemeral and claim.owner_uid != pod.uid:
        owner = f"{pod.namespace}/{pod.name}"
        return f"PVC {use.namespace}/{use.name} was not created for pod {owner} (pod is not owner)"
    return None
