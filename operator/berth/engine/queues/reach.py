"""Rules reclaim out by arithmetic, so that few changes cost a waiting pod or gang a search for victims.

Each answer may be too hopeful, and never the opposite.
"""

import numpy as np

from berth.engine.pending.waiting import Waiting
from berth.model.pods.pod import Pod
from berth.model.pods.rank import may_displace
from berth.model.policies.queue import NO_QUEUE
from berth.plugins import Change, Cluster, Event, Ints
from berth.plugins.resources.node_resources_fit import NodeResourcesFit
from berth.state.quotas import Ask

RECLAIM_WAKES_ON = Change.POD_PLACED | Change.POD_REMOVED | Change.POD_TERMINATING | Change.POD_SHRUNK


def room_within_reach(pod: Pod, ask: Ask, cluster: Cluster, resource: str) -> Ints:
    """On each node, at least all that is free, or that the pod could have by its priority or by reclaim."""
    allocatable, room = cluster.nodes.allocatable(resource), _room_by_priority(pod, cluster, resource)
    if not (pod.spec.may_preempt and cluster.quotas.may_reclaim(ask)):
        return room
    loans = cluster.quotas.reclaimable(ask, resource)
    return allocatable if loans is None else np.minimum(room + loans.leaving + loans.on_nodes, allocatable)


def enough_is_lent(pod: Pod, ask: Ask, cluster: Cluster, resource: str, amount: int, count: int) -> bool:
    """Whether other Queues can spare, between them, what so many members of this size would still lack."""
    if not cluster.quotas.active or (loans := cluster.quotas.reclaimable(ask, resource)) is None:
        return True
    room = _room_by_priority(pod, cluster, resource) + loans.leaving
    slots = np.maximum(room, 0) // amount
    if (missing := count - int(np.minimum(slots, count).sum())) <= 0:
        return True
    # A node's next member needs only what is lacking there. Any after it needs the whole amount.
    lacking = (slots + 1) * amount - room
    cheapest = np.sort(np.minimum(lacking[lacking <= loans.on_nodes], amount))[:missing].tolist()
    return bool(sum(cheapest) + (missing - len(cheapest)) * amount <= loans.total)


def _room_by_priority(pod: Pod, cluster: Cluster, resource: str) -> Ints:
    pods = cluster.pods
    lower = (pods.requested_at(priority, resource) for priority in pods.outranked_by(pod))
    room: Ints = sum(lower, cluster.nodes.allocatable(resource) - pods.requested(resource))
    return room


def helps_to_reclaim(cluster: Cluster, event: Event, waiting: Waiting) -> bool:
    """Whether a change of rank, or of who runs where, may have opened a node to a parked pod."""
    if waiting.profile is None:
        return False
    quotas, pod, fit, other = cluster.quotas, waiting.pod, waiting.profile.fit, event.pods[-1]
    ask, theirs, rationed = quotas.ask_of(pod), quotas.queue_of(other), quotas.demand(other)
    if event.change is Change.POD_PLACED:
        if (theirs is ask.queue or theirs is NO_QUEUE) and (rationed or ask.amounts):
            # Until now it was a nominee, whose room did not yield to this pod's priority.
            return may_displace(pod, other)
        return (
            bool(rationed) and theirs.name in quotas.lenders(ask) and _could_reclaim(pod, ask, fit, cluster)
        )
    if rationed and theirs is ask.queue:
        # Room that is kept for a gang may now yield to it.
        yields = bool(cluster.reservations.nodes()) and quotas.is_guaranteed(ask)
        return yields or _could_reclaim(pod, ask, fit, cluster)
    # Its gang is now a smaller loss, on any node.
    return _could_reclaim(pod, ask, fit, cluster, "" if other.gang else other.node_name)


def could_remove(pod: Pod, ask: Ask, other: Pod, cluster: Cluster) -> bool:
    """Whether the other pod's Queue could be reclaimed from, or it is in no Queue and is outranked."""
    queue = cluster.quotas.queue_of(other)
    if queue is NO_QUEUE:
        return bool(ask.amounts) and may_displace(pod, other)
    return queue.name in cluster.quotas.lenders(ask)


def _could_reclaim(pod: Pod, ask: Ask, fit: NodeResourcesFit, cluster: Cluster, node: str = "") -> bool:
    """By arithmetic, on that node or else on any."""
    if not (pod.spec.may_preempt and cluster.quotas.may_reclaim(ask)):
        return False
    possible = cluster.nodes.named(node) if node else np.ones(len(cluster.nodes), np.bool_)
    for resource, amount in fit.demands(pod, cluster):
        kept = cluster.reservations.kept_from(pod, resource)
        room = room_within_reach(pod, ask, cluster, resource)
        possible = possible & ((room if kept is None else room - kept) >= amount)
    return bool(possible.any())
