"""What applying some Queues would change.

Running pods stay where they are, and only count differently. The cluster's pending pods are tried twice,
without the Queues and with them, to see which would start and what would be reclaimed for them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from berth.engine.policies.policy import Policy
from berth.model.pods.pod import Pod
from berth.model.policies.queue import NO_QUEUE, TeamQueue
from berth.model.values.quantity import spelled
from berth.model.workloads.groupings import Namespace
from berth.plugins import Cluster
from berth.whatif.capacity import is_usable, usable_capacity
from berth.whatif.queue_changes import QueueChange, changes_in_borrowing, edits
from berth.whatif.queue_use import QueueUse, uses
from berth.whatif.run import Progress
from berth.whatif.simulation import Outcome, Scenario, simulate
from berth.whatif.world import Stage


@dataclass
class QueuePreview:
    before: Outcome
    after: Outcome
    regrouped: list[tuple[Pod, str, str]]
    """Pods that would change Queue, from which and to which. An empty name is no Queue."""
    reclaimed: list[Pod]
    uses: Sequence[QueueUse]
    """With the new Queues, and the pods that run now."""
    over_limit: list[QueueUse]
    """Those that the change takes over a limit, or further over."""
    warnings: list[str]
    created: list[str]
    """The names of the Queues that do not exist yet."""
    edits: list[QueueChange]
    borrowing: list[QueueChange]
    """What the running pods would borrow, where that changes."""


def preview_queues(
    applied: Sequence[TeamQueue],
    namespaces: Sequence[Namespace],
    policies: dict[str, Policy],
    stage: Stage,
    now: float,
    progress: Progress,
) -> QueuePreview:
    """`namespaces` are those that the same files label, which decides whose pods a Queue chooses."""
    cluster, served = stage.cluster, stage.scheduler(policies=policies).policies.served
    pending = [pod for pod in stage.pending if pod.spec.scheduler_name in served]
    pods = [*(p for p in cluster.pods if p.spec.scheduler_name in served and not p.terminating), *pending]
    before = simulate(Scenario(pending), stage, now, progress)
    were = [cluster.quotas.queue_of(pod).name for pod in pods]
    with cluster.restored_afterwards():
        stage.apply(applied)
        for namespace in namespaces:
            cluster.put(namespace)
        after = simulate(Scenario(pending, policies=policies), stage, now, progress)
        moves = [(pod, was, cluster.quotas.queue_of(pod).name) for pod, was in zip(pods, were, strict=True)]
        warnings = list(_guarantees_out_of_reach(applied, cluster))
    anyway = {pod.uid for pod in before.reclaimed}
    old = {use.queue.name: _excess(use) for use in before.before.queues}
    return QueuePreview(
        before,
        after,
        [(pod, was, will) for pod, was, will in moves if was != will],
        [pod for pod in after.reclaimed if pod.uid not in anyway],
        after.before.queues,
        [
            use
            for use in after.before.queues
            if any(n > old.get(use.queue.name, {}).get(name, 0) for name, n in _excess(use).items())
        ],
        warnings,
        [queue.name for queue in applied if queue.name not in old],
        list(edits(before.before.queues, after.before.queues)),
        list(changes_in_borrowing(before.before.queues, after.before.queues)),
    )


def _guarantees_out_of_reach(applied: Sequence[TeamQueue], cluster: Cluster) -> Iterator[str]:
    """A warning for each resource of which pods in no Queue hold too much for the guarantees to be kept."""
    queues = [use for use in uses(cluster) if use.queue.name]
    for resource in sorted({name for queue in applied for name, n in queue.guaranteed.items() if n}):
        promised = sum(use.queue.guaranteed.get(resource, 0) for use in queues)
        capacity, held = usable_capacity(resource, cluster), _held_outside_queues(resource, cluster)
        # Guarantees that exceed all the usable nodes have a warning of their own.
        if capacity - held < promised <= capacity:
            yield (
                f"Pods in no Queue hold {spelled(resource, held)} {resource}, and are never reclaimed. "
                f"That leaves {spelled(resource, max(0, capacity - held))} for guarantees of "
                f"{spelled(resource, promised)}. To lend that room, give those pods to Berth and to a Queue."
            )


def _held_outside_queues(resource: str, cluster: Cluster) -> int:
    """On the usable nodes."""
    quotas = cluster.quotas
    held = quotas.used(NO_QUEUE.name).get(resource, 0)
    for node in cluster.nodes:
        pods = [pod for pod in cluster.pods.on(node.name) if not pod.terminating]
        if is_usable(node):
            held += sum(pod.takes(resource) for pod in pods if not quotas.serves(pod))
        else:
            outside = (pod for pod in pods if quotas.serves(pod) and quotas.queue_of(pod) is NO_QUEUE)
            held -= sum(pod.takes(resource) for pod in outside)
    return held


def _excess(use: QueueUse) -> dict[str, int]:
    return {name: use.used[name] - use.queue.limit[name] for name in use.over_limit}
