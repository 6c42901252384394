"""Which running pods Berth leaves where they are."""

from berth.engine.core.removals import OUTSIDE
from berth.engine.settings import Settings
from berth.model.nodes.taint import NO_EXECUTE
from berth.model.pods.pod import Pod
from berth.model.pods.rank import is_system
from berth.model.policies.eviction import AlsoEvict, Trigger, exemption, why_it_stays
from berth.model.workloads.successor import is_replica
from berth.state.cluster import Cluster
from berth.state.gangs import goes_with_its_gang

_LEADER_WORKER_SET, GROUP_SIZE = "leaderworkerset.sigs.k8s.io/name", "leaderworkerset.sigs.k8s.io/size"


def why_a_drain_leaves(pod: Pod, trigger: Trigger, cluster: Cluster, settings: Settings) -> str | None:
    if trigger.taint.effect == NO_EXECUTE:
        return None if settings.covers(pod.namespace) else OUTSIDE
    return _why_it_is_never_evicted(pod, cluster, settings) or exemption(pod, trigger)


def may_be_moved(pod: Pod, also_evict: AlsoEvict, cluster: Cluster, settings: Settings) -> bool:
    """A move spares all that a drain does. It is never needed, so it spares more."""
    if _why_it_is_never_evicted(pod, cluster, settings) or why_it_stays(pod, also_evict):
        return False
    # By default, a LeaderWorkerSet restarts a whole group when one of its pods goes.
    restarts_with_its_group = _LEADER_WORKER_SET in pod.labels and pod.annotations.get(GROUP_SIZE) != "1"
    spared = {
        "Critical": is_system(pod),
        "Jobs": pod.owner is not None and not is_replica(pod),
        "GangMembers": restarts_with_its_group,
    }
    return all(name in also_evict for name, applies in spared.items() if applies)


def _why_it_is_never_evicted(pod: Pod, cluster: Cluster, settings: Settings) -> str | None:
    if not settings.covers(pod.namespace):
        return OUTSIDE
    # Budgets and the rate limit could stop the evictions halfway through a group.
    if goes_with_its_gang(pod, cluster):
        return "its PodGroup may only be disrupted whole, and a drain evicts one pod at a time"
    return None
