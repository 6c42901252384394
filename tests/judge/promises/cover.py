"""Which running jobs a Queue's guarantee covers, and which borrow."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

from tests.judge.promises.cluster import Cluster, Pod, held_by
from tests.judge.promises.waiting import WaitingJob
from tests.judge.scenes import GPU, RESOURCES

Age = Callable[[Pod], tuple[float, int]]
AGES: tuple[Age, Age] = (
    lambda pod: (pod.bound, pod.bound_number),
    lambda pod: (int(pod.created), -pod.number),
)
"""A job's age may count from its start or from its creation, and a tie may fall either way."""


@dataclass(eq=False)
class RunningJob:
    """A lone pod, a gang's quorum, a spare member, or the pods that cost nothing but one shared claim."""

    pods: list[Pod]
    quorum: "RunningJob | None" = None
    """For a spare member, the job that it is spare to. For a claim's later user, the one that pays for it."""
    is_covered: bool = False
    covered_in: set[str] = field(default_factory=set)
    """A job that borrows one resource can still be within the guarantee of another."""

    def __post_init__(self) -> None:
        self.size, self.priority = held_by(self.pods), self.pods[0].work.priority
        if self.quorum and self.pods[0].work.shares_a_claim:
            self.size = {**self.size, GPU: 0}


def jobs_among(
    pods: Collection[Pod], cluster: Cluster, age: Age, taken: Collection[Pod] = ()
) -> list[RunningJob]:
    """In line. A gang's members are alike, so those that are `taken` are its spare ones if it has any."""
    by_work: dict[str, list[Pod]] = {}
    for pod in sorted(pods, key=lambda pod: (pod in taken, age(pod))):
        by_work.setdefault(pod.work.name, []).append(pod)
    jobs = []
    for own in by_work.values():
        work = own[0].work
        together = work.quorum
        if work.shares_a_claim:
            costs_more = any(held_by(own)[name] for name in cluster.rationed() - {GPU})
            together = (work.quorum or 1) if costs_more else len(own)
        quorum = RunningJob(own[:together]) if together else None
        jobs += filter(None, [quorum])
        jobs += (RunningJob([pod], quorum) for pod in own[together:])
    return sorted(jobs, key=lambda job: (-job.priority, _age_of(job, age), job.quorum is not None))


def _age_of(job: RunningJob, age: Age) -> tuple[float, int]:
    """A spare member is never older than its quorum."""
    return max(map(age, [*job.pods, *(job.quorum.pods if job.quorum else ())]))


def line_of(queue: str, cluster: Cluster, age: Age, taken: Collection[Pod] = ()) -> list[RunningJob]:
    """The Queue's running jobs, each marked as covered or not."""
    jobs, left = (
        jobs_among(cluster.running(queue), cluster, age, taken),
        dict(cluster.queues[queue].guaranteed),
    )
    for job in jobs:
        wanted = [name for name in left if job.size[name]]
        if wanted and all(job.size[name] <= left[name] for name in wanted):
            job.is_covered = job.quorum is None or job.quorum.is_covered
            _cover(job, wanted if job.is_covered else [], left)
    for job in (each for each in jobs if not each.is_covered):
        fitting = (name for name in left if 0 < job.size[name] <= left[name])
        _cover(job, [name for name in fitting if job.quorum is None or name in job.quorum.covered_in], left)
    return jobs


def _cover(job: RunningJob, resources: list[str], left: dict[str, int]) -> None:
    job.covered_in.update(resources)
    for name in resources:
        left[name] -= job.size[name]


def reclaimable_for(
    job: WaitingJob, cluster: Cluster, age: Age, lacking: Collection[str] = RESOURCES
) -> Iterator[Pod]:
    """Other Queues' pods that have had their `minRuntimeSeconds`, and borrow beyond doubt.

    None is covered in a resource that the job may lack.
    """
    rationed, wanted = cluster.rationed(), {name for name in lacking if job.size[name]}
    for queue in cluster.valid_queues():
        if queue.name in ("", job.queue):
            continue
        for running in line_of(queue.name, cluster, age):
            borrowed = {name for name in rationed if running.size[name]} - running.covered_in
            # To take a quorum is to take its spare members too.
            together = running.pods if running.quorum else _whole_gang(running, cluster)
            is_ripe = all(pod.bound + queue.min_runtime <= cluster.now for pod in together)
            if borrowed and is_ripe and not (running.is_covered or running.covered_in & wanted):
                yield from running.pods


def _whole_gang(job: RunningJob, cluster: Cluster) -> list[Pod]:
    work = job.pods[0].work
    return cluster.running_of(work) if work.quorum else job.pods


def over_its_share(queue: str, resource: str, cluster: Cluster, more: int = 0) -> float:
    """What the Queue uses beyond its guarantee, for its weight."""
    terms, used = cluster.queues[queue], held_by(cluster.running(queue))[resource]
    return (used + more - terms.guaranteed.get(resource, 0)) / terms.weight
