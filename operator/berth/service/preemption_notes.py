"""What a victim is told of its preemption. Of another namespace, it learns only a UID and a Queue's name."""

from typing import NamedTuple

from berth.engine.decisions import Ground, Preempt
from berth.model.pods.pod import Pod
from berth.model.policies.queue import TeamQueue
from berth.plugins import Cluster
from berth.whatif.queue_use import named


class Notes(NamedTuple):
    event: str
    """It begins as kube-scheduler's does, for the tools that read that."""
    condition: str
    """The message of `DisruptionTarget`."""


def notes_for(victim: Pod, preempt: Preempt, cluster: Cluster) -> Notes:
    pod, ground = preempt.pod, preempt.grounds.get(victim.uid, Ground.PRIORITY)
    takers_queue, victims_queue = cluster.quotas.queue_of(pod), cluster.quotas.queue_of(victim)
    is_neighbour = pod.namespace == victim.namespace
    taker = _workload_of(pod) if is_neighbour else _stranger_in(takers_queue)
    match ground:
        case Ground.PRIORITY:
            why = f"to make room for {taker}, which has a higher priority"
        case Ground.RECLAIM:
            why = f"to reclaim for {named(takers_queue)} what {named(victims_queue)} borrowed"
            if is_neighbour:
                why += f", which {taker} needs"
        case Ground.LIMIT:
            why = f"because {taker} has a higher priority, and needs this pod's part of the limit"
            why += f" of {named(victims_queue)}"
        case Ground.GANG:
            why = f"because the rest of its gang was preempted for {taker}"
    event = f"Preempted by pod {pod.uid} on node {victim.node_name}, {why}"
    if victim.node_name != preempt.node:
        event += f". The preemptor goes to node {preempt.node}"
    if ground is Ground.PRIORITY:
        # kube-scheduler's own words.
        why = "to accommodate a higher priority pod"
    return Notes(event, f"{pod.spec.scheduler_name}: preempting {why}")


def _workload_of(pod: Pod) -> str:
    if pod.gang is not None:
        return pod.gang.title
    return f"{pod.owner.kind} {pod.owner.name}" if pod.owner else f"pod {pod.name}"


def _stranger_in(queue: TeamQueue) -> str:
    return f"a pod of Queue {queue.name}" if queue.name else "a pod of another namespace"
