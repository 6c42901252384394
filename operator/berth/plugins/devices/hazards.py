"""What can be wrong with an allocation that has been made, and who else may be reaching for its devices."""

from collections import Counter
from collections.abc import Iterable, Iterator

from berth.model.devices.device_claims import DeviceClaim, Result
from berth.model.devices.devices import Device
from berth.plugins import Cluster, Node, Pod
from berth.plugins.devices.matching import Match, Matcher
from berth.plugins.devices.wants import unallocated_on
from berth.plugins.nodes.taint_toleration import is_allowed_on
from berth.plugins.preparation import Allowance, OutOfWork

_RIVALS_WORK, _REQUEST = 2_000_000, 500
"""The most work that other schedulers' claims get for one decision, and the least that a request takes."""


def trouble_with(claim: DeviceClaim, cluster: Cluster) -> str | None:
    """Why no further pod should start on this allocation."""
    for result in claim.allocation.results if claim.allocation else ():
        name = f"device {'/'.join(result.pool)}/{result.device}"
        if failed := [each for each in result.feared if _holds(claim, result, each)]:
            return f"{name} could not be attached: {failed[0]}"
        if not result.admin and _is_overdrawn(result, cluster):
            return f"{name} was given to another claim too; is another scheduler allocating it?"
    return None


def is_attached(claim: DeviceClaim) -> bool:
    results = claim.allocation.results if claim.allocation else ()
    return all(_holds(claim, result, each) for result in results for each in result.awaited)


def device_of(result: Result, cluster: Cluster) -> Device | None:
    pool = cluster.devices.pools.get(result.pool)
    return pool.devices.get(result.device) if pool else None


def let_go(claims: Iterable[DeviceClaim], cluster: Cluster) -> Iterator[Match]:
    """The devices of these claims that a what-if has freed, by ending all the pods that use them."""
    for claim in claims:
        for result in claim.allocation.results if claim.allocation and claim.consumers else ():
            holders = cluster.devices.held_in(result.pool).get(result.device, {})
            if not result.admin and claim.uid not in holders and (device := device_of(result, cluster)):
                yield Match(device, result.consumed)


def could_be_taken(devices: list[Device], node: Node, rivals: Iterable[Pod], cluster: Cluster) -> bool:
    """Whether other schedulers' pods, taking devices from the front, could get as far as one of these."""
    try:
        return _could_be_taken(devices, node, rivals, cluster)
    except OutOfWork:
        # Nobody has limited their claims. In doubt the pod waits for them, and that wait is bounded.
        return True


def _could_be_taken(devices: list[Device], node: Node, rivals: Iterable[Pod], cluster: Cluster) -> bool:
    matcher = Matcher(cluster, allowance=Allowance(_RIVALS_WORK))
    ours = {(device.pool, device.name) for device in devices}
    taken: Counter[str] = Counter()
    for rival, host in ((pod, host) for pod in rivals for host in _hosts(pod, devices, node, cluster)):
        requests = (
            request for claim in unallocated_on(host, rival, cluster) for request in claim.needs.requests
        )
        for wanted in (each for request in requests for each in request if not each.admin):
            matcher.allowance.spend(_REQUEST)
            matches = matcher.on(host, wanted)
            for driver in {match.device.pool[0] for match in matches}:
                taken[driver] += wanted.count or len(matches)
            for device in devices:
                others = [m for m in matches if m.device.pool == device.pool]
                if device.counters and others:
                    return True
                spare = sum(
                    matcher.is_free(m, wanted) and (m.device.pool, m.device.name) not in ours for m in others
                )
                if any(m.device is device for m in others) and (
                    device.shareable or taken[device.pool[0]] > spare
                ):
                    return True
    return False


def _hosts(rival: Pod, devices: list[Device], node: Node, cluster: Cluster) -> list[Node]:
    """Nodes that the rival may use, and from which it reaches these devices of the node."""
    if is_allowed_on(rival.spec, node):
        return [node]
    nodes, hosts = cluster.nodes, {}
    for reach in dict.fromkeys(device.nodes for device in devices if not device.node_name):
        rows = (nodes.matching(reach) & nodes.matching(rival.spec.required_nodes)).nonzero()[0]
        if host := next((each for each in nodes.at(rows) if is_allowed_on(rival.spec, each)), None):
            hosts[host.name] = host
    return list(hosts.values())


def _holds(claim: DeviceClaim, result: Result, condition: str) -> bool:
    return (result.pool, result.device, result.share, condition) in claim.conditions


def _is_overdrawn(result: Result, cluster: Cluster) -> bool:
    holders = cluster.devices.held_in(result.pool).get(result.device, {})
    if not result.share and len(holders) > 1:
        return True
    if (device := device_of(result, cluster)) is None or not (result.share or device.counters):
        return False
    matcher = Matcher(cluster)
    if result.share and (
        (left := matcher.capacity_left(device)) is None or min(left.values(), default=0) < 0
    ):
        return True
    counters = matcher.counters_left(device)
    return any(counters[name] < 0 for name, _ in device.counters)
