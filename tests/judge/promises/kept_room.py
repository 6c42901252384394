"""Promise 8: kept room pays for itself."""

from tests.judge.promises.checks import KEPT, Findings, Occasion, check
from tests.judge.promises.cluster import Cluster
from tests.judge.promises.guarantees import has_a_rival
from tests.judge.promises.room import can_start, keepers
from tests.judge.promises.waiting import first_in_line, is_within_guarantee, waiting_jobs


@check(8, Occasion.AT_REST)
def room_kept_for_nobody(cluster: Cluster) -> Findings:
    """A job waits though it fits, and no job whose obstacles can end is waiting for that room."""
    if cluster.awaited():
        return
    for job in waiting_jobs(cluster):
        if job.queue in cluster.invalid_queues or job.pods[0].reason == "OverQuota":
            continue
        if can_start(job, cluster):
            yield KEPT if keepers(cluster, but=job) else f"{job} waits, though it fits"


@check(8, Occasion.AT_REST)
def borrower_keeps_room(cluster: Cluster) -> Findings:
    """A job within its guarantee waits though it fits, while only borrowers wait for that room."""
    for queue in cluster.valid_queues():
        first = first_in_line(queue.name, cluster)
        if first and all(is_within_guarantee(job, cluster) and keepers(cluster, but=job) for job in first):
            is_kept_out = all(can_start(job, cluster) and not has_a_rival(job, cluster) for job in first)
            yield (
                f"{first[0]} fits, and waits behind {keepers(cluster, but=first[0])}" if is_kept_out else KEPT
            )
