"""Where a job stands among those that wait in its Queue. A gang is one job, and so is any other pod."""

from collections.abc import Iterable

from berth.model.gangs.gang import Gang
from berth.model.pods.pod import Pod
from berth.plugins import Cluster
from berth.state.gangs import present_group
from berth.whatif.queue_use import named


def place_in_line(pod: Pod, waiting: Iterable[Pod], cluster: Cluster) -> str:
    """`waiting` is oldest first. A pod that is not among them comes last of its priority."""
    queue_of = cluster.quotas.queue_of
    queue = queue_of(pod)
    others = [each for each in waiting if not each.gated and queue_of(each).name == queue.name]
    in_order = sorted([*others, pod], key=lambda each: -each.priority)
    # A gang stands where its first member does.
    jobs = list(dict.fromkeys(gang_of(each, cluster) or each.uid for each in in_order))
    number = jobs.index(gang_of(pod, cluster) or pod.uid) + 1
    return f"It is number {number} of {len(jobs)} in the line of {named(queue)}."


def gang_of(pod: Pod, cluster: Cluster) -> Gang | None:
    """None also for a pod whose group has no quorum, since such pods are placed one by one."""
    if pod.gang is None:
        return None
    group = present_group(pod.gang, cluster)
    return None if group is not None and group.basic else pod.gang
