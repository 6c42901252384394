"""Promise 5: a limit holds."""

from tests.judge.promises.checks import KEPT, Findings, Occasion, check
from tests.judge.promises.cluster import Cluster, Pod, held_by, size_of
from tests.judge.promises.room import can_start, keepers
from tests.judge.promises.waiting import first_in_line, is_within_limit, job_of
from tests.judge.scenes import GPU


@check(5, Occasion.BEFORE_BINDING, needs_plain_jobs=False)
def limit_exceeded(cluster: Cluster, pod: Pod, node: str) -> Findings:
    """A Binding takes a Queue over its limit, not counting pods that are leaving."""
    yield from _judge_binding(pod, cluster.running(pod.queue), cluster)


@check(5, Occasion.BEFORE_BINDING, needs_plain_jobs=False)
def limit_exceeded_while_pods_stop(cluster: Cluster, pod: Pod, node: str) -> Findings:
    """A Binding takes a Queue over its limit only because its leaving pods have not gone yet."""
    placed, running = cluster.placed(pod.queue), cluster.running(pod.queue)
    if len(placed) > len(running) and not any(_judge_binding(pod, running, cluster)):
        yield from _judge_binding(pod, placed, cluster)


@check(5, Occasion.AT_REST)
def too_much_unschedulable(cluster: Cluster) -> Findings:
    """More pods ask autoscalers for nodes than the limit would let in."""
    for queue in (each for each in cluster.valid_queues() if each.limit):
        own = (pod for pod in cluster.waiting() if pod.queue == queue.name and not pod.nominated)
        # Only a device can show that two classes select the same ones.
        own = (pod for pod in own if pod.work.claim != "other class" or cluster.nodes)
        if marked := [pod for pod in own if pod.reason == "Unschedulable"]:
            running = cluster.running(queue.name)
            before, after = held_by(running), held_by([*running, *marked])
            over = [name for name, most in queue.limit.items() if after[name] > max(most, before[name])]
            yield f"{marked} are Unschedulable, beyond the limit of {queue.limit}" if over else KEPT


@check(5, Occasion.AT_REST)
def held_back_within_the_limit(cluster: Cluster) -> Findings:
    """The first in line is told that it is over a limit which it is within, and it fits."""
    for queue in (each for each in cluster.valid_queues() if each.limit):
        first = first_in_line(queue.name, cluster)
        if first and all(job.pods[0].reason == "OverQuota" for job in first) and not cluster.awaited():
            is_wrong = all(can_start(job, cluster) and not keepers(cluster, but=job) for job in first)
            yield f"{first[0]} is OverQuota, though it is within {queue.limit}" if is_wrong else KEPT


@check(5, Occasion.AT_REST, needs_plain_jobs=False)
def gang_charged_to_one_queue(cluster: Cluster) -> Findings:
    """A gang whose members are in two Queues is `OverQuota`, though each Queue's part is within its limit."""
    waiting = cluster.waiting()
    for work in (each for each in cluster.works.values() if each.also_in not in ("", each.queue)):
        members, queues = [pod for pod in waiting if pod.work is work], {work.queue, work.also_in}
        has_company = any(pod.queue in queues and pod.work is not work for pod in waiting)
        if (
            has_company
            or queues & cluster.invalid_queues
            or not any(p.reason == "OverQuota" for p in members)
        ):
            continue
        parts = (job_of(own, cluster) for name in queues if (own := [p for p in members if p.queue == name]))
        is_wrong = all(is_within_limit(part, cluster) for part in parts) and not cluster.awaited()
        yield (
            f"the gang {work.name} is OverQuota, and no Queue's part is over its limit" if is_wrong else KEPT
        )


@check(5, Occasion.BEFORE_BINDING, needs_plain_jobs=False)
def drivers_admitted_beyond_the_limit(cluster: Cluster, pod: Pod, node: str) -> Findings:
    """A driver is bound, though the limit cannot hold its `minResources` beside those of the started ones."""
    limit = cluster.queues[pod.queue].limit
    if pod.work.kind != "Driver" or not limit or cluster.running_of(pod.work):
        return
    drivers = {
        each.work.name: each.work for each in [pod, *cluster.running(pod.queue)] if each.work.kind == "Driver"
    }
    totals = {name: sum(size_of(work, 0)[name] * work.pods for work in drivers.values()) for name in limit}
    # `minResources` cannot name devices.
    over = [
        name
        for name, most in limit.items()
        if totals[name] > most and not (name == GPU and cluster.has_devices)
    ]
    yield f"the groups {list(drivers)} have started, and need {totals} of {limit}" if over else KEPT


def _judge_binding(pod: Pod, others: list[Pod], cluster: Cluster) -> Findings:
    before, after = held_by(others), held_by([*others, pod])
    for name, most in cluster.queues[pod.queue].limit.items():
        if after[name] > before[name]:
            yield (
                KEPT if after[name] <= most else f"{pod} takes {pod.queue} to {after[name]} {name} of {most}"
            )
