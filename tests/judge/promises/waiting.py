"""The jobs that wait, and their order in their Queues."""

from collections.abc import Callable
from dataclasses import dataclass

from tests.judge.promises.cluster import Cluster, Pod, held_by, size_of
from tests.judge.scenes import GPU, Work


@dataclass(eq=False)
class WaitingJob:
    """A lone pod, a spare member, or as many members as a gang lacks for its quorum."""

    pods: list[Pod]
    work: Work
    queue: str
    size: dict[str, int]
    """What it would add to its Queue's use. A claim for all devices is sized for the largest node."""
    mends_a_gang: bool = False

    def __repr__(self) -> str:
        return self.pods[0].name if len(self.pods) == 1 else f"the gang {self.work.name}"

    @property
    def since(self) -> float:
        """When its last pod came."""
        return self.pods[-1].created

    @property
    def is_nominated(self) -> bool:
        return any(pod.nominated for pod in self.pods)

    def needs(self, pod: Pod) -> bool:
        """Whether that running pod is of the quorum that this job is to complete, and so cannot end first."""
        return self.mends_a_gang and pod.work is self.work


def job_of(pods: list[Pod], cluster: Cluster, node: str = "") -> WaitingJob:
    work = pods[0].work
    nodes = [cluster.every_node[node]] if node else cluster.nodes.values()
    each = size_of(work, max((each.gpus for each in nodes), default=0))
    size = {name: amount * len(pods) for name, amount in each.items()}
    if work.shares_a_claim:
        size[GPU] = 0 if cluster.running_of(work) else work.gpus
    return WaitingJob(pods, work, pods[0].queue, size, work.name in cluster.broken_since)


def waiting_jobs(cluster: Cluster) -> list[WaitingJob]:
    """The next job of each workload, since the others of that workload are just like it."""
    if "waiting" not in cluster.remembered:
        by_work: dict[str, list[Pod]] = {}
        for pod in cluster.waiting():
            by_work.setdefault(pod.work.name, []).append(pod)
        needs = ((pods, cluster.members_lacking(pods[0].work) or 1) for pods in by_work.values())
        cluster.remembered["waiting"] = [
            job_of(pods[:need], cluster) for pods, need in needs if len(pods) >= need
        ]
    return cluster.remembered["waiting"]


def first_in_line(
    queue: str, cluster: Cluster, counts: Callable[[WaitingJob], bool] = lambda _: True
) -> list[WaitingJob]:
    """Every job that could fairly be called the first. Berth owes only what it would owe to each."""
    own = [job for job in waiting_jobs(cluster) if job.queue == queue and counts(job)]
    highest = max((job.work.priority for job in own), default=0)
    equals = [job for job in own if job.work.priority == highest]
    earliest = min((job.since for job in equals), default=0)
    return [job for job in equals if int(job.pods[0].created) <= earliest or job.mends_a_gang]


def is_within_limit(job: WaitingJob, cluster: Cluster, gone=(), with_nominees: bool = False) -> bool:
    """A pod counts until it has gone."""
    if not (limit := cluster.queues[job.queue].limit):
        return True
    used = held_by(pod for pod in cluster.placed(job.queue) if pod not in gone)
    for pod in _other_nominees(job, cluster) if with_nominees else ():
        used = {name: used[name] + amount for name, amount in job_of([pod], cluster).size.items()}
    return all(not job.size[name] or used[name] + job.size[name] <= most for name, most in limit.items())


def guaranteed_to(job: WaitingJob, cluster: Cluster, gone=(), with_nominees: bool = False) -> set[str]:
    """The resources that it wants, and in which its Queue would stay within its guarantee."""
    others = [pod for pod in cluster.running(job.queue) if pod not in gone]
    return _with_room_for(job, cluster, others + _other_nominees(job, cluster) if with_nominees else others)


def is_within_guarantee(job: WaitingJob, cluster: Cluster, gone=(), with_nominees: bool = False) -> bool:
    """In every rationed resource that it wants, of which there is at least one."""
    wanted = {name for name in cluster.rationed() if job.size[name]}
    return bool(wanted) and wanted <= guaranteed_to(job, cluster, gone, with_nominees)


def may_claim_guarantee(job: WaitingJob, cluster: Cluster) -> bool:
    """Whether it could be covered in any resource, if only by going before its Queue's other jobs."""
    guaranteed = cluster.queues[job.queue].guaranteed
    # A job that is too large to be covered takes no part of the guarantee.
    ahead = [
        pod
        for pod in cluster.running(job.queue)
        if pod.work.priority >= job.work.priority
        and all(_job_size(pod)[name] <= amount for name, amount in guaranteed.items())
    ]
    return bool(_with_room_for(job, cluster, ahead))


def _other_nominees(job: WaitingJob, cluster: Cluster) -> list[Pod]:
    return [
        pod for pod in cluster.waiting() if pod.nominated and pod.queue == job.queue and pod not in job.pods
    ]


def _job_size(pod: Pod) -> dict[str, int]:
    members = 1 if pod.work.shares_a_claim else pod.work.quorum or 1
    return {name: amount * members for name, amount in held_by([pod]).items()}


def _with_room_for(job: WaitingJob, cluster: Cluster, others: list[Pod]) -> set[str]:
    used, guaranteed = held_by(others), cluster.queues[job.queue].guaranteed
    return {
        name for name, most in guaranteed.items() if job.size[name] and used[name] + job.size[name] <= most
    }
