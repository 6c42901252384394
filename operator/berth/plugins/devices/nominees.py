"""Devices that several nodes reach, and that are kept for pods on any of those nodes."""

from collections.abc import Collection, Hashable

from msgspec.structs import replace

from berth.model.devices.device_claims import Alternative, DeviceClaim, Needs
from berth.model.devices.devices import PoolId
from berth.plugins import Cluster, Node, Pod
from berth.plugins.devices.allocator import Allocator, Pick, Shortfall
from berth.plugins.devices.limits import over_limit
from berth.plugins.devices.matching import Match, Matcher
from berth.plugins.devices.wants import claims_of, unallocated_on
from berth.plugins.preparation import Allowance


def kept_for(holder: Pod, node: Node, cluster: Cluster, allowance: Allowance) -> list[DeviceClaim]:
    """The claims that devices are kept for. Another scheduler's nominee gets none if it is over a limit."""
    # A claim that is allocated elsewhere is about to be freed, or no room would be kept for its pod here.
    allocated = ((claim, claim.allocation) for claim in claims_of(holder, cluster))
    held = (claim for claim, where in allocated if where and not where.nodes.matches(node.name, node.labels))
    claims = [*unallocated_on(node, holder, cluster), *held]
    return [] if over_limit(claims, cluster, allowance) else claims


class Nominees:
    """Those ahead of the pod that want devices of these pools. Valid until the cluster next changes."""

    def __init__(self, pod: Pod, pools: Collection[PoolId], cluster: Cluster, allowance: Allowance) -> None:
        self._cluster, self._pools, self._matcher = cluster, pools, Matcher(cluster, (), allowance)
        self._answers: dict[Hashable, bool] = {}
        self.wants: list[tuple[Node, Needs]] = []
        seen = {claim.uid for claim in claims_of(pod, cluster)}
        for node in filter(None, map(cluster.nodes.get, cluster.reservations.nodes())):
            for holder in cluster.reservations.ahead_of(pod, node.name):
                for claim in kept_for(holder, node, cluster, allowance):
                    requests = tuple(each for each in claim.needs.requests if self._pools_for(each, node))
                    if requests and claim.uid not in seen:
                        seen.add(claim.uid)
                        self.wants.append((node, replace(claim.needs, requests=requests)))

    @property
    def key(self) -> Hashable:
        """Changes with what they want, and with what is free for them."""
        return tuple(
            (node.name, needs, wanted, _named([m for m in found if self._matcher.is_free(m, wanted)]))
            for node, needs in self.wants
            for request in needs.requests
            for wanted in request
            for found in [self._matcher.on(node, wanted)]
        )

    def go_short(self, picks: list[Pick] | Shortfall, on: Node) -> bool:
        """Whether one would lack devices if the pod had these. If all are on its node, that node decides."""
        if isinstance(picks, Shortfall) or all(node.name == on.name for node, _ in self.wants):
            return False
        taken = [match for match in _taken(picks) if match.device.pool in self._pools]
        if (key := _named(taken)) not in self._answers:
            self._answers[key] = self._go_short(taken)
        return self._answers[key]

    def _go_short(self, taken: list[Match]) -> bool:
        ours = {match.device.pool for match in taken}
        for node, needs in self.wants:
            picks = Allocator(self._cluster, taken, self._matcher.allowance).allocate([needs], node)
            if not isinstance(picks, Shortfall):
                taken = taken + _taken(picks)
            elif any(ours & self._pools_for(request, node) for request in needs.requests):
                return True
        return False

    def _pools_for(self, request: tuple[Alternative, ...], node: Node) -> set[PoolId]:
        matches = (match for each in request if not each.admin for match in self._matcher.on(node, each))
        return {match.device.pool for match in matches if match.device.pool in self._pools}


def _taken(picks: list[Pick]) -> list[Match]:
    return [match for pick in picks if not pick.wanted.admin for match in pick.matches]


def _named(matches: list[Match]) -> Hashable:
    return tuple((match.device.pool, match.device.name, match.takes) for match in matches)
