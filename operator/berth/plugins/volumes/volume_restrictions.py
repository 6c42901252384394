from collections.abc import Hashable, Iterator

from berth.model.storage.storage import Claim
from berth.model.storage.volumes import ClaimUse, Disk
from berth.plugins import Change, Cluster, Event, Node, Plugin, Pod, Rejection
from berth.plugins.volumes.volume_matching import volumes_of

DISK_CLASH = "node(s) had no available disk"
CLAIM_IN_USE = (
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode"
    " already in-use by another pod"
)


class VolumeRestrictions(Plugin):
    """Keeps two pods from mounting a disk or a claim that only one may use."""

    wakes_on = Change.NODE_REMOVED | Change.POD_REMOVED | Change.STORAGE

    def signature(self, pod: Pod, cluster: Cluster) -> Hashable:
        return volumes_of(pod)

    def precheck(self, pod: Pod, cluster: Cluster) -> str | None:
        for use in pod.volumes.claims:
            if not use.ephemeral and cluster.objects.get(Claim, use.name, use.namespace) is None:
                return f'persistentvolumeclaim "{use.name}" not found'
        return None

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        if not pod.volumes.disks and not pod.volumes.claims:
            return
        writers = [Disk(disk.type, disk.id, False) for disk in pod.volumes.disks]
        readers = [Disk(disk.type, disk.id, True) for disk in pod.volumes.disks if not disk.read_only]
        clash = cluster.pods.holding_any(writers + readers)
        yield Rejection(clash, DISK_CLASH, preemption_helps=True)
        if any(_taken(use, cluster) for use in pod.volumes.claims):
            yield Rejection(~clash, CLAIM_IN_USE, preemption_helps=True)

    def helped_by(self, event: Event, pod: Pod, cluster: Cluster) -> bool:
        if event.pods:
            return bool(_mounts(pod) & _mounts(event.pods[0]))
        return event.change is not Change.STORAGE or about_claim_of(event, pod)

    def remedy(self, pod: Pod, node: Node, rejection: Rejection, cluster: Cluster) -> str:
        if rejection.reason == DISK_CLASH:
            return "stop the pod that uses its disk"
        return (
            "stop the pod that uses its ReadWriteOncePod claim"
            if rejection.reason == CLAIM_IN_USE
            else "create it"
        )


def about_claim_of(event: Event, pod: Pod) -> bool:
    claim = event.new or event.old
    return isinstance(claim, Claim) and (claim.namespace, claim.name) in _mounts(pod)


def _mounts(pod: Pod) -> set[tuple[str, str]]:
    claims = {(use.namespace, use.name) for use in pod.volumes.claims}
    return claims | {(disk.type, disk.id) for disk in pod.volumes.disks}


def _taken(use: ClaimUse, cluster: Cluster) -> bool:
    claim = cluster.objects.get(Claim, use.name, use.namespace)
    if claim is None or "ReadWriteOncePod" not in claim.access_modes:
        return False
    return any(cluster.nodes.get(name) for name in cluster.pods.holders(ClaimUse(use.namespace, use.name)))
