"""Whether a job fits, and the least that has to go for it. Both are found by trying everything."""

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice

from tests.judge.promises.cluster import Cluster, Pod, held_by, size_of
from tests.judge.promises.waiting import (
    WaitingJob,
    is_within_guarantee,
    is_within_limit,
    may_claim_guarantee,
    waiting_jobs,
)
from tests.judge.scenes import CPU, GPU, MEMORY, RESOURCES, Node, Work

NOTHING = dict.fromkeys(RESOURCES, 0)
_MOST_SETS = 20_000


def fits(
    job: WaitingJob,
    cluster: Cluster,
    gone: Collection[Pod] = (),
    freeing: Collection[str] = RESOURCES,
    kept: Collection[str] = (),
    set_aside: dict[str, int] = NOTHING,
) -> bool:
    """Whether all its pods would have a node with these pods gone.

    Only the resources in `freeing` come free. On the `kept` nodes, what is free already is another's.
    So is what is `set_aside`, on every node.
    """
    work, by_node = job.work, _pods_by_node(cluster)
    peers = [pod for pod in cluster.placed() if pod.work is work and pod not in gone]
    by_domain: dict[str, int] = {}
    for node in cluster.nodes.values():
        if not _may_use(node, work, peers, cluster):
            continue
        there = by_node.get(node.name, ())
        before, after = held_by(there), held_by(pod for pod in there if pod not in gone)
        whole = before if node.name in kept else {GPU: node.gpus, CPU: node.cpus, MEMORY: node.memory}
        held = {name: (after if name in freeing else before)[name] + set_aside[name] for name in RESOURCES}
        free = {name: whole[name] - held[name] for name in RESOURCES}
        domain = node.name if work.shares_a_claim else node.rack if work.same_rack else ""
        by_domain[domain] = by_domain.get(domain, 0) + _pods_that_fit(work, node, free, bool(peers))
    return max(by_domain.values(), default=0) >= len(job.pods)


def _may_use(node: Node, work: Work, peers: list[Pod], cluster: Cluster) -> bool:
    racks = {cluster.every_node[pod.node].rack for pod in peers if work.same_rack and not pod.is_leaving}
    return (
        work.model in ("", node.model)
        and not (work.shares_a_claim and any(pod.node != node.name for pod in peers))
        and racks <= {node.rack}
    )


def _pods_that_fit(work: Work, node: Node, free: dict[str, int], has_peers: bool) -> int:
    size = size_of(work, node.gpus or 1)
    if work.shares_a_claim and size.pop(GPU) > free[GPU] and not has_peers:
        return 0
    return max(0, min((free[name] // amount for name, amount in size.items() if amount), default=110))


def _pods_by_node(cluster: Cluster) -> dict[str, list[Pod]]:
    if "by node" not in cluster.remembered:
        by_node = cluster.remembered["by node"] = {}
        for pod in cluster.placed():
            by_node.setdefault(pod.node, []).append(pod)
    return cluster.remembered["by node"]


def can_start(
    job: WaitingJob, cluster: Cluster, gone: Collection[Pod] = (), kept: Collection[str] = ()
) -> bool:
    return is_within_limit(job, cluster, gone, with_nominees=True) and fits(job, cluster, gone, kept=kept)


def may_keep_room(job: WaitingJob, cluster: Cluster) -> bool:
    """Whether it cannot start now, but would once all had gone that can end or that it might remove."""
    ending = {pod for pod in cluster.placed() if not job.needs(pod) and _may_go_for(pod, job, cluster)}
    ending.update(cluster.leaving())
    return (
        is_within_limit(job, cluster, ending) and fits(job, cluster, ending) and not can_start(job, cluster)
    )


def _may_go_for(pod: Pod, job: WaitingJob, cluster: Cluster) -> bool:
    # A service that is safe from removal only for its `minRuntimeSeconds` is an obstacle that ends.
    is_safe_for_now = pod.queue != job.queue and cluster.queues[pod.queue].min_runtime > 0
    return pod.can_end or (job.work.preempts and is_safe_for_now)


def keepers(cluster: Cluster, but: WaitingJob) -> list[WaitingJob]:
    """The jobs of other workloads for which Berth may fairly be keeping room."""
    if "keepers" not in cluster.remembered:
        cluster.remembered["keepers"] = [job for job in waiting_jobs(cluster) if may_keep_room(job, cluster)]
    return [job for job in cluster.remembered["keepers"] if job.work is not but.work]


def nodes_kept_from(job: WaitingJob, cluster: Cluster) -> set[str]:
    """Those whose free room may be another's. A nomination shows where, but other reservations do not."""
    unseen = (each for each in keepers(cluster, but=job) if not each.is_nominated)
    if cluster.awaited() or any(not _must_give_way(each, job, cluster) for each in unseen):
        return set(cluster.nodes)
    return {pod.nominated for pod in cluster.waiting() if pod.nominated and pod not in job.pods}


def _must_give_way(keeper: WaitingJob, job: WaitingJob, cluster: Cluster) -> bool:
    """A borrower keeps no room from a guarantee."""
    is_borrower = keeper.queue not in ("", job.queue) and not may_claim_guarantee(keeper, cluster)
    return is_borrower and is_within_guarantee(job, cluster)


def least_that_must_go(
    candidates: Iterable[Pod], cluster: Cluster, most_pods: int, suffices: Callable[[set[Pod]], bool]
) -> set[Pod] | None:
    """The fewest of these pods, and at most so many, that suffice and leave no gang running in part."""
    alike: dict[tuple[str, str], list[Pod]] = {}
    for pod in candidates:
        alike.setdefault((pod.work.name, pod.node), []).append(pod)
    for count in range(most_pods + 1):
        for pods in islice(_sets_of(count, list(alike.values())), _MOST_SETS):
            if not breaks_a_gang(pods, cluster) and suffices(set(pods)):
                return set(pods)
    return None


def _sets_of(count: int, groups: list[list[Pod]]) -> Iterator[list[Pod]]:
    """The pods of one group are interchangeable, so only how many are taken of each matters."""
    if not count:
        yield []
    elif count <= sum(map(len, groups)):
        for taken in range(min(count, len(groups[0])), -1, -1):
            for rest in _sets_of(count - taken, groups[1:]):
                yield groups[0][:taken] + rest


def breaks_a_gang(pods: Collection[Pod], cluster: Cluster) -> bool:
    for work in {pod.work.name: pod.work for pod in pods if pod.work.quorum}.values():
        left = sum(pod not in pods for pod in cluster.running_of(work))
        if 0 < left < work.quorum - cluster.succeeded[work.name]:
            return True
    return False
