"""Notices a node that two schedulers have filled past its capacity."""

from collections.abc import Callable

from berth.engine.decisions import Overcommitted
from berth.engine.mechanisms import Core
from berth.model.pods.pod import Pod
from berth.model.values.quantity import PODS


def check_node(pod: Pod, core: Core, serves: Callable[[Pod], bool]) -> None:
    """For a pod that the watch has just shown on its node. Only the one that tips it over is reported."""
    cluster = core.cluster
    row = cluster.nodes.row(pod.node_name)
    if row is None:
        return
    allocatable = cluster.nodes[row].allocatable
    for resource, amount in (*pod.held.items(), (PODS, 1)):
        # An extended resource that the node has none of is an extender's business, or a DeviceClass's.
        capacity = allocatable.get(resource)
        if not capacity or cluster.pods.requested(resource)[row] <= capacity:
            continue
        bound = [other for other in cluster.pods.on(pod.node_name) if not cluster.reservations.get(other.uid)]
        used = len(bound) if resource == PODS else sum(other.held.get(resource, 0) for other in bound)
        if used - amount <= capacity < used and any(map(serves, bound)):
            core.outbox.append(Overcommitted(cluster.nodes[row], resource, used - capacity))
            return
