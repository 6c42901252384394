"""What an answer could not know, because the cluster came from kubectl's output and not from a snapshot.

Such a file does not say which kinds were asked for. If it has no budget, the cluster may still have some.
"""

from collections.abc import Iterable, Iterator

from berth.model.pods.pod import Pod
from berth.whatif.world import World

_FOR_ANY_POD = ("Namespace", "SchedulingPolicy", "Queue")
_FOR_NEW_PODS = ("LimitRange", "ResourceQuota", "PriorityClass")
_FOR_EVICTIONS = ("PodDisruptionBudget", "EvictionPolicy")
_FOR_VOLUMES = ("PersistentVolumeClaim", "PersistentVolume", "StorageClass", "CSINode")
_FOR_DEVICES = ("DeviceClass", "ResourceSlice", "ResourceClaim")
_WITH_TEMPLATES = ("ReplicaSet", "StatefulSet", "ReplicationController")


def note_gaps(world: World, placed: Iterable[Pod], evicted: Iterable[Pod] = ()) -> list[str]:
    """Notes the kinds that bear on these pods and that the files lack, and returns their plural names."""
    wanted = dict.fromkeys(_bearing_on_evictions(evicted))
    # A cluster that someone wrote by hand has just what is written, as far as placing pods goes.
    if world.is_exported:
        wanted |= dict.fromkeys(kind for pod in placed for kind in (*_bearing_on(pod), *_FOR_NEW_PODS))
    lacking = [world.sources[kind].resource for kind in wanted if kind in world.absent]
    if lacking:
        world.note(
            f"any {', '.join(lacking)} that the cluster has, since its files have none. "
            "They could change this answer; `berth snapshot` saves all that is needed"
        )
    return lacking


def _bearing_on_evictions(pods: Iterable[Pod]) -> Iterator[str]:
    for pod in pods:
        yield from _FOR_EVICTIONS
        yield from _bearing_on(pod)
        if pod.owner is not None and pod.owner.kind in _WITH_TEMPLATES:
            yield pod.owner.kind


def _bearing_on(pod: Pod) -> Iterator[str]:
    yield from _FOR_ANY_POD
    if pod.volumes.claims:
        yield from _FOR_VOLUMES
    if pod.device_claims:
        yield from _FOR_DEVICES
