"""How every node stands toward a pod's unallocated claims. Only nodes that have changed are asked again."""

from collections.abc import Callable, Hashable
from functools import cached_property

import numpy as np

from berth.model.device_claims import Allocation, Alternative, DeviceClaim, Needs
from berth.plugins import Cluster, Ints, Mask, Node, Pod, Rows
from berth.plugins.devices.allocator import Allocator, Pick, Shortfall, Trouble
from berth.plugins.devices.hazards import device_of, let_go
from berth.plugins.devices.nominees import Nominees
from berth.plugins.devices.wants import (
    claims_of,
    class_resources,
    extended_needs,
    from_devices_on,
    unallocated_on,
)
from berth.state.reservations import Tier

_MOST_ALTERNATIVES = 8
_PER_TROUBLE = 64


class Survey:
    """Valid until the cluster next changes."""

    def __init__(self, pod: Pod, cluster: Cluster) -> None:
        self._pod, self._cluster = pod, cluster
        self.claims = claims_of(pod, cluster)
        self.served = class_resources(pod, cluster)
        self._to_serve = {} if any(claim.for_extended_resources for claim in self.claims) else self.served
        self._own = tuple(claim.needs for claim in self.claims if claim.allocation is None)
        # A claim that the pod shares with its victims still needs its devices once they are gone.
        self._inherited = list(let_go(self.claims, cluster))
        self._extended: dict[Hashable, Needs] = {}

    @cached_property
    def allocator(self) -> Allocator:
        return Allocator(self._cluster, self._inherited)

    @cached_property
    def needs(self) -> tuple[Needs, ...]:
        """On a node that has no device plugin."""
        return self._with({name: found.name for name, found in self._to_serve.items()})

    @property
    def alternatives(self) -> list[Alternative]:
        return [each for needs in self.needs for request in needs.requests for each in request]

    def on(self, node: Node) -> list[Pick] | Shortfall:
        return self.allocator.allocate(self.needs_on(node), node)

    def needs_on(self, node: Node) -> tuple[Needs, ...]:
        return self._with(from_devices_on(node, self._to_serve))

    @cached_property
    def outcomes(self) -> Ints:
        """Where it fits, the score of its alternatives. Elsewhere negative, and the lower the farther."""
        far, nodes, matcher = self._far_pools, self._cluster.nodes, self.allocator.matcher
        local, alike = self._cluster.devices.local_to, dict[Hashable, int]()
        pools = [self._cluster.devices.pools[key] for key in far]
        reaches = {d.nodes for pool in pools for d in pool.devices.values() if not d.node_name}
        wanted = self.alternatives

        def outcome(node: Node) -> int:
            near = (self._cluster.devices.pools[key] for key in local(node.name))
            if any(
                not p.complete or any(node.name in matcher.in_pool(each, p) for each in wanted) for p in near
            ):
                return _coded(self.on(node))
            # With no such device of their own, nodes differ only in which shared ones they reach.
            key = self.needs_on(node), *(reach.matches(node.name, node.labels) for reach in reaches)
            if key not in alike:
                alike[key] = _coded(self.on(node))
            return alike[key]

        return nodes.by_load(self._key, self._each(outcome))

    def troubled(self, trouble: Trouble) -> Mask:
        mask: Mask = (self.outcomes < 0) & (~self.outcomes // _PER_TROUBLE == trouble)
        return mask

    def kept(self) -> Mask:
        """Where the pod cannot have devices as well as the pods that room is kept for."""
        cluster = self._cluster
        own = cluster.nodes.row(cluster.reservations.node_of(self._pod.uid))
        # The column is for any pod that these tiers bar, so it heeds this pod's own reservation too.
        kept = cluster.nodes.by_load((self._key, self._barring, self._shared), self._each(self._is_kept)) > 0
        if own is not None:
            kept[own] = self._is_kept(cluster.nodes[own], self._pod.uid)
        if self._far_pools and (far := Nominees(self._pod, self._far_pools, cluster)).wants:
            short = self._each(lambda node: far.go_short(self.on(node), node))
            kept |= cluster.nodes.by_load((self._key, far.key), short) > 0
        mask: Mask = kept & (self.outcomes >= 0)
        return mask

    def _is_kept(self, node: Node, but: str = "") -> bool:
        cluster, matcher = self._cluster, self.allocator.matcher
        holders = [each for each in cluster.reservations.within(self._barring, node.name) if each.uid != but]
        own = self._shared
        theirs = {
            c.uid: c.needs for h in holders for c in unallocated_on(node, h, cluster) if c.uid not in own
        }
        if not theirs:
            # A holder whose claim is still being made may want any device.
            return any(use.name is None for holder in holders for use in holder.device_claims)

        def pools(claims: tuple[Needs, ...]) -> set[Hashable]:
            wanted = (each for needs in claims for request in needs.requests for each in request)
            return {match.device.pool for each in wanted for match in matcher.on(node, each)}

        first, ours = tuple(theirs.values()), self.needs_on(node)
        return bool(pools(first) & pools(ours)) and isinstance(
            self.allocator.allocate(first + ours, node), Shortfall
        )

    def awaited_by_nominees(self) -> bool:
        """Whether the pod would join a claim that is about to be freed for a pod with kept room.

        A victim's replacement may name the victim's claim. If it joined, the devices would never come free.
        """
        cluster = self._cluster
        for claim in self.claims:
            if claim.allocation and claim.consumers and not claim.serves(self._pod.uid):
                reached = cluster.nodes.matching(claim.allocation.nodes)
                rows = (cluster.nodes.row(name) for name in cluster.reservations.nodes())
                nodes = (cluster.nodes[row] for row in rows if row is not None and reached[row])
                if any(self._is_awaited_on(node, claim, claim.allocation) for node in nodes):
                    return True
        return False

    def _is_awaited_on(self, node: Node, claim: DeviceClaim, allocation: Allocation) -> bool:
        cluster, matcher = self._cluster, self.allocator.matcher
        leaving = {pod.uid for pod in cluster.pods.on(node.name) if cluster.quotas.is_leaving(pod)}
        if not all(each.uid in leaving or cluster.devices.has_ended(each.uid) for each in claim.consumers):
            return False
        holders = cluster.reservations.ahead_of(self._pod, node.name)
        theirs = tuple({c.uid: c.needs for h in holders for c in unallocated_on(node, h, cluster)}.values())
        held = [device_of(result, cluster) for result in allocation.results if not result.admin]
        # A partition that a nominee does not match may still hold counters that it needs.
        pools = {device.pool for device in held if device and device.counters}
        wanted = (each for needs in theirs for request in needs.requests for each in request)
        matched = (match.device for each in wanted for match in matcher.on(node, each))
        if not any(device.pool in pools or device in held for device in matched):
            return False
        return isinstance(self.allocator.allocate(theirs, node), Shortfall)

    @cached_property
    def _shared(self) -> frozenset[str]:
        """Its claims that a pod with kept room uses too, and that so take nothing from that pod."""
        table, namespace = self._cluster.reservations, self._pod.namespace
        if not (named := {claim.name: claim.uid for claim in self.claims if not claim.owner_uid}):
            return frozenset()
        holders = (
            each for node in table.nodes() for each in table.kept_on(node) if each.namespace == namespace
        )
        return frozenset(
            named[use.name] for each in holders for use in each.device_claims if use.name in named
        )

    @cached_property
    def _barring(self) -> tuple[Tier, ...]:
        return self._cluster.reservations.barring(self._pod)

    @cached_property
    def _far_pools(self) -> dict[tuple[str, str], int]:
        devices, matcher, wanted = self._cluster.devices, self.allocator.matcher, self.alternatives
        pools = ((devices.pools[key], stamp) for key, stamp in devices.spanning.items())
        return {
            p.id: stamp
            for p, stamp in pools
            if not p.complete or any(matcher.in_pool(each, p) for each in wanted)
        }

    @cached_property
    def _key(self) -> Hashable:
        return (
            Survey,
            self.needs,
            tuple(self._to_serve),
            self.allocator.matcher.key,
            tuple(self._far_pools.items()),
            tuple((match.device.pool, match.device.name, match.takes) for match in self._inherited),
        )

    def _with(self, classes: dict[str, str]) -> tuple[Needs, ...]:
        if not classes:
            return self._own
        if (key := tuple(classes)) not in self._extended:
            self._extended[key] = extended_needs(self._pod, classes, self._cluster)
        return *self._own, self._extended[key]

    def _each(self, answer: Callable[[Node], int]) -> Callable[[Rows], Ints]:
        return lambda rows: np.array([answer(node) for node in self._cluster.nodes.at(rows)], np.int64)


def _coded(outcome: list[Pick] | Shortfall) -> int:
    if isinstance(outcome, Shortfall):
        return ~(outcome.trouble * _PER_TROUBLE + min(outcome.needs - outcome.has, _PER_TROUBLE - 1))
    return sum(_MOST_ALTERNATIVES - pick.preference for pick in outcome if "/" in pick.wanted.name)
