"""The one definition of which pods go together.

A job is a lone pod, or a gang's members. Only a gang's quorum must start and stop together. Each member
beyond that is spare, and comes and goes like a lone pod.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from berth.model.gangs.gang import Gang, PodGroup
from berth.model.gangs.upstream_gangs import UpstreamGroup
from berth.model.pods.pod import Pod
from berth.model.record import Record
from berth.state.cluster import Cluster
from berth.state.gangs import present_group
from berth.state.store import Store


@dataclass(frozen=True, slots=True, eq=False)
class Job:
    """The pods of a job that run, or those that wait."""

    pods: tuple[Pod, ...]
    quorum: int = 1
    """How many of them must run together."""
    group: PodGroup | None = None
    is_unknown: bool = False
    """Whether its group cannot be read, so that there is no telling what its pods may be parted from."""

    @property
    def spare(self) -> int:
        return max(0, len(self.pods) - self.quorum)


def waiting_job(members: Sequence[Pod], group: PodGroup, cluster: Cluster) -> Job:
    return Job(tuple(members), still_needed(group, cluster), group)


def still_needed(group: PodGroup, cluster: Cluster) -> int:
    """How many more members must be placed at once. With none running, that is at least one."""
    if group.basic:
        return 0
    placed = sum(cluster.pods.holders(group.gang).values())
    # A whole quorum that has ended was an earlier run under the same name.
    finished = group.succeeded if placed or group.succeeded < group.min_member else 0
    return max(group.min_member - placed - finished, 0 if placed else 1)


class RunningJobs:
    """The jobs that have nodes and are not leaving. What a transaction supposes does not change them."""

    def __init__(self, cluster: Store) -> None:
        self._cluster = cluster
        self.members: dict[Gang, dict[str, Pod]] = {}
        self._jobs: dict[Gang, Job | None] = {}
        for pod in cluster.pods:
            if pod.gang is not None:
                self.changed(None, pod)

    def job_of(self, pod: Pod) -> Job:
        gang = pod.gang
        job = self.gang_job(gang) if gang is not None and pod.uid in self.members.get(gang, ()) else None
        return job or Job((pod,))

    def gang_job(self, gang: Gang) -> Job | None:
        """None if the gang's members are lone pods: it has no group, no quorum, or lets each go alone."""
        if gang not in self._jobs:
            self._jobs[gang] = self._as_job(gang)
        return self._jobs[gang]

    def changed(self, old: Record | None, new: Record | None) -> None:
        if not isinstance(new or old, Pod):
            if self._jobs and old != new:
                self._jobs.clear()
            return
        if isinstance(old, Pod) and (gang := old.gang) is not None and gang in self.members:
            self._jobs.pop(gang, None)
            self.members[gang].pop(old.uid, None)
            if not self.members[gang]:
                del self.members[gang]
        # The ledger also tells of room that is kept for a pod, which is no running member.
        if isinstance(new, Pod) and (gang := new.gang) is not None and self._is_running(new):
            self._jobs.pop(gang, None)
            self.members.setdefault(gang, {})[new.uid] = new

    def _is_running(self, pod: Pod) -> bool:
        return self._cluster.get(pod.uid) is not None and pod not in self._cluster.leaving

    def _as_job(self, gang: Gang) -> Job | None:
        pods, group = tuple(self.members.get(gang, {}).values()), present_group(gang, self._cluster)
        if group is None:
            is_unknown = gang.by == "schedulingGroup" and self._cluster.objects.unavailable(UpstreamGroup)
            return Job(pods, len(pods), is_unknown=True) if is_unknown else None
        if group.disrupted_whole:
            return Job(pods, len(pods), group)
        if group.basic or group.disrupted_singly:
            return None
        return Job(pods, max(1, group.min_member - group.succeeded), group)
