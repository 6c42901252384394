"""How every node stands toward a pod's unallocated claims. Only nodes that have changed are asked again."""

from collections.abc import Callable, Hashable
from functools import cached_property
from itertools import count

from berth.model.devices.device_claims import Allocation, Alternative, DeviceClaim, Needs
from berth.plugins import Cluster, Ints, Mask, Node, Pod
from berth.plugins.devices.allocator import Allocator, Pick, Shortfall, Trouble
from berth.plugins.devices.hazards import device_of, let_go
from berth.plugins.devices.limits import over_limit
from berth.plugins.devices.nominees import Nominees, kept_for
from berth.plugins.devices.wants import (
    claims_of,
    class_resources,
    extended_claim,
    extended_needs,
    from_devices_on,
)
from berth.plugins.preparation import Allowance
from berth.state.reservations import Tier

_MOST_ALTERNATIVES = 8
_PER_TROUBLE = 64
_NODE = 2_000
"""The least work that a node takes."""


class Survey:
    """Valid until the cluster next changes."""

    def __init__(self, pod: Pod, cluster: Cluster, allowance: Allowance | None = None) -> None:
        """With an allowance, any question may end in `OutOfWork`. A new survey then goes on from there."""
        self._pod, self._cluster, self._allowance = pod, cluster, allowance or Allowance()
        self.claims = claims_of(pod, cluster)
        self.served = class_resources(pod, cluster)
        self._to_serve = {} if any(claim.for_extended_resources for claim in self.claims) else self.served
        self._own = tuple(claim.needs for claim in self.claims if claim.allocation is None)
        # A claim that the pod shares with its victims still needs its devices once they are gone.
        self._inherited = list(let_go(self.claims, cluster))
        self._extended: dict[Hashable, Needs] = {}

    @cached_property
    def allocator(self) -> Allocator:
        return Allocator(self._cluster, self._inherited, self._allowance)

    @cached_property
    def needs(self) -> tuple[Needs, ...]:
        """On a node that has no device plugin."""
        return self._with({name: found.name for name, found in self._to_serve.items()})

    @property
    def alternatives(self) -> list[Alternative]:
        return [each for needs in self.needs for request in needs.requests for each in request]

    def over_limit(self) -> str | None:
        """Why Berth will not look for the pod's devices. No other question may be asked if so."""
        pending = [claim for claim in self.claims if claim.allocation is None]
        if classes := {name: found.name for name, found in self._to_serve.items()}:
            pending.append(extended_claim(self._pod, classes, self._cluster))
        return over_limit(pending, self._cluster, self._allowance)

    def on(self, node: Node) -> list[Pick] | Shortfall:
        return self.allocator.allocate(self.needs_on(node), node)

    def needs_on(self, node: Node) -> tuple[Needs, ...]:
        return self._with(from_devices_on(node, self._to_serve))

    @cached_property
    def outcomes(self) -> Ints:
        """Where it fits, the score of its alternatives. Elsewhere negative, and the lower the farther."""
        far, matcher = self._far_pools, self.allocator.matcher
        local, alike = self._cluster.devices.local_to, dict[Hashable, int]()
        pools = [self._cluster.devices.pools[key] for key in far]
        reaches = {d.nodes for pool in pools for d in pool.devices.values() if not d.node_name}
        wanted = self.alternatives

        def outcome(node: Node) -> int:
            near = (self._cluster.devices.pools[key] for key in local(node.name))
            if any(
                not p.complete or any(node.name in matcher.in_pool(each, p) for each in wanted) for p in near
            ):
                return _coded(self.on(node)) if far else self._local_outcome(node)
            # With no such device of their own, nodes differ only in which shared ones they reach.
            key = self.needs_on(node), *(reach.matches(node.name, node.labels) for reach in reaches)
            if key not in alike:
                alike[key] = _coded(self.on(node))
            return alike[key]

        return self._column(self.key, outcome)

    def _local_outcome(self, node: Node) -> int:
        """Most changes to a node leave its devices as they were, and so does a search that pauses."""
        devices = self._cluster.devices
        pools = tuple(devices.pools[key] for key in devices.local_to(node.name))
        holders = (each for pool in pools for each in devices.held_in(pool.id).values())
        held = frozenset((uid, *results) for each in holders for uid, results in each.items())
        key = self.key, node.name, self.needs_on(node), pools, held
        return pools[0].outcomes.remember(key, lambda: _coded(self.on(node)))

    def work_out(self) -> None:
        """Does all that is costly in the filter, which will then find it remembered."""
        if self.needs:
            self.troubled(Trouble.ERROR)
        if self._cluster.reservations.nodes() and not self.awaited_by_nominees() and self.needs:
            self.kept()

    def troubled(self, trouble: Trouble) -> Mask:
        mask: Mask = (self.outcomes < 0) & (~self.outcomes // _PER_TROUBLE == trouble)
        return mask

    def kept(self) -> Mask:
        """Where the pod cannot have devices as well as the pods that room is kept for."""
        cluster = self._cluster
        own = cluster.nodes.row(cluster.reservations.node_of(self._pod.uid))
        # The column is for any pod that these tiers bar, so it heeds this pod's own reservation too.
        kept = self._column((self.key, self._barring, self._shared), self._is_kept) > 0
        if own is not None:
            kept[own] = self._is_kept(cluster.nodes[own], self._pod.uid)
        if self._far_pools and (far := Nominees(self._pod, self._far_pools, cluster, self._allowance)).wants:
            kept |= self._column((self.key, far.key), lambda node: far.go_short(self.on(node), node)) > 0
        mask: Mask = kept & (self.outcomes >= 0)
        return mask

    def _is_kept(self, node: Node, but: str = "") -> bool:
        cluster, matcher = self._cluster, self.allocator.matcher
        holders = [each for each in cluster.reservations.within(self._barring, node.name) if each.uid != but]
        own = self._shared
        theirs = {c.uid: c.needs for h in holders for c in self._kept_for(h, node) if c.uid not in own}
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

    def _kept_for(self, holder: Pod, node: Node) -> list[DeviceClaim]:
        return kept_for(holder, node, self._cluster, self._allowance)

    def _is_awaited_on(self, node: Node, claim: DeviceClaim, allocation: Allocation) -> bool:
        cluster, matcher = self._cluster, self.allocator.matcher
        leaving = {pod.uid for pod in cluster.pods.on(node.name) if pod in cluster.leaving}
        if not all(each.uid in leaving or cluster.devices.has_ended(each.uid) for each in claim.consumers):
            return False
        holders = cluster.reservations.ahead_of(self._pod, node.name)
        theirs = tuple({c.uid: c.needs for h in holders for c in self._kept_for(h, node)}.values())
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
    def key(self) -> Hashable:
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

    def _column(self, key: Hashable, answer: Callable[[Node], int]) -> Ints:
        done = count()

        def paid(rows: list[int]) -> int:
            # This pays for the node before, whose answer is remembered by now.
            if next(done):
                self._allowance.spend(_NODE)
            return answer(self._cluster.nodes[rows[0]])

        return self._cluster.nodes.by_load_resumably(key, paid)[:, 0]


def _coded(outcome: list[Pick] | Shortfall) -> int:
    if isinstance(outcome, Shortfall):
        return ~(outcome.trouble * _PER_TROUBLE + min(outcome.needs - outcome.has, _PER_TROUBLE - 1))
    return sum(_MOST_ALTERNATIVES - pick.preference for pick in outcome if "/" in pick.wanted.name)
