"""Pools of devices, and which claims hold each device."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from functools import cached_property
from itertools import count
from typing import Any

from berth.model.devices.device_claims import Departure, DeviceClaim, Result, devices_by_class
from berth.model.devices.devices import CounterId, Device, Name, PoolId, ResourceSlice
from berth.model.pods.pod import Pod
from berth.model.record import Record
from berth.state.lru import Lru

Holders = Mapping[str, list[Result]]
"""By the claim's UID."""
Trait = Name | str
"""An attribute's name, or `CAPACITY` for all of a device's capacities together."""
CAPACITY = "capacity"
_NOBODY: Mapping[str, Any] = {}


class Pool:
    """As its slices of the highest generation describe it. Any change to a slice makes a new one."""

    def __init__(self, key: PoolId, slices: dict[str, ResourceSlice]) -> None:
        self.id, self.slices = key, slices
        self.remembered: Lru[Hashable, Any] = Lru(40)
        """Results that depend on nothing else that can change. All of one pod's requests must fit in it."""
        self.outcomes: Lru[Hashable, int] = Lru(4)
        """The latest answers for nodes that have this pool, under keys that say which devices were held."""

    @cached_property
    def _current(self) -> list[ResourceSlice]:
        newest = max(each.generation for each in self.slices.values())
        return sorted(
            (each for each in self.slices.values() if each.generation == newest), key=lambda s: s.name
        )

    @cached_property
    def devices(self) -> dict[str, Device]:
        """By name, in the order in which kube-scheduler tries them."""
        return {device.name: device for each in self._current for device in each.devices}

    @cached_property
    def counters(self) -> dict[CounterId, int]:
        return {name: amount for each in self._current for name, amount in each.counters}

    @cached_property
    def complete(self) -> bool:
        return len(self._current) == self._current[0].slices_in_pool

    @cached_property
    def valid(self) -> bool:
        drawn = (name for device in self.devices.values() for name, _ in device.counters)
        unique = len(self.devices) == sum(len(each.devices) for each in self._current)
        return unique and all(name in self.counters for name in drawn)

    @cached_property
    def node_names(self) -> frozenset[str]:
        return frozenset().union(*(each.node_names for each in self.slices.values()))

    @cached_property
    def rank(self) -> tuple[bool, PoolId]:
        """The highest is used first. Devices that must be attached before the Binding are the last resort."""
        return not any(device.binding_conditions for device in self.devices.values()), self.id


class Devices:
    def __init__(self, touch: Callable[[str], None]) -> None:
        """`touch` is told of each node for whose own devices something has changed."""
        self._touch, self._stamps = touch, count()
        self.pools: dict[PoolId, Pool] = {}
        self._local: dict[str, Counter[PoolId]] = {}
        self.spanning: dict[PoolId, int] = {}
        """The pools that reach nodes by a selector, each with a number that any change to it changes."""
        self._held: dict[PoolId, dict[str, dict[str, list[Result]]]] = {}
        self._used_by: dict[str, dict[str, DeviceClaim]] = {}
        self._departed: set[str] = set()
        self._ended: dict[str, str] = {}
        self.sizes: Counter[tuple[str, int]] = Counter()
        """How many allocated claims hold so many devices of each class."""
        self.published = 0
        """How many devices all the slices have."""
        self._values: dict[Trait, Counter[Hashable]] = {}

    def variety(self, trait: Trait) -> int:
        """How many different values the published devices have for an attribute, or in their capacities."""
        return len(self._values.get(trait, ()))

    def local_to(self, node_name: str) -> Collection[PoolId]:
        return self._local.get(node_name, ())

    def held_in(self, pool: PoolId) -> Mapping[str, Holders]:
        """By the device's name. Admin access holds nothing."""
        return self._held.get(pool, _NOBODY)

    def used_by(self, pod_uid: str) -> Collection[DeviceClaim]:
        return self._used_by.get(pod_uid, _NOBODY).values()

    def has_ended(self, pod_uid: str) -> bool:
        """Whether the pod has gone, although a claim still lists it."""
        return pod_uid in self._ended

    @property
    def ended(self) -> Mapping[str, str]:
        """By UID, the nodes of the pods that have gone, and whose claims the controller has yet to free."""
        return self._ended

    # The rest is for the Store alone.

    def _replace(self, old: Record | None, new: Record | None, is_lasting: bool) -> None:
        for record, sign in ((old, -1), (new, +1)):
            if isinstance(record, ResourceSlice):
                self._change_slice(record, sign)
            elif isinstance(record, DeviceClaim):
                self._change_claim(record, sign)
            elif isinstance(record, Departure):
                claims = self._used_by.get(record.name, _NOBODY).values()
                self._hold(claims, -1)
                self._departed.add(record.name) if sign > 0 else self._departed.discard(record.name)
                self._hold(claims, +1)
        for consumer in old.consumers if is_lasting and isinstance(old, DeviceClaim) else ():
            if consumer.uid not in self._used_by:
                self._ended.pop(consumer.uid, None)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new is not None:
            self._ended.pop(new.uid, None)
        elif old is not None and old.uid in self._used_by:
            self._ended[old.uid] = old.node_name

    def _change_slice(self, piece: ResourceSlice, sign: int) -> None:
        key = piece.pool
        self._count_values(piece, sign)
        slices = self.pools.pop(key).slices if key in self.pools else {}
        slices.pop(piece.uid) if sign < 0 else slices.setdefault(piece.uid, piece)
        for name in piece.node_names:
            (own := self._local.setdefault(name, Counter()))[key] += sign
            if not own[key]:
                del own[key]
            if not own:
                del self._local[name]
            self._touch(name)
        self.spanning.pop(key, None)
        if slices:
            self.pools[key] = Pool(key, slices)
            if any(each.spans_nodes for each in slices.values()):
                self.spanning[key] = 0
            self._changed(key)

    def _count_values(self, piece: ResourceSlice, sign: int) -> None:
        self.published += sign * len(piece.devices)
        for device in piece.devices:
            traits: tuple[tuple[Trait, Hashable], ...] = (
                *device.attributes.items(),
                (CAPACITY, device.capacity),
            )
            for trait, value in traits:
                values = self._values.get(trait) or self._values.setdefault(trait, Counter())
                values[value] = values.get(value, 0) + sign
                if not values[value]:
                    values.pop(value)
                if not values:
                    del self._values[trait]

    def _change_claim(self, claim: DeviceClaim, sign: int) -> None:
        self._hold([claim], sign)
        for uid in {consumer.uid for consumer in claim.consumers}:
            if sign > 0:
                self._used_by.setdefault(uid, {})[claim.uid] = claim
            elif self._used_by[uid].pop(claim.uid) and not self._used_by[uid]:
                del self._used_by[uid]

    def _hold(self, claims: Iterable[DeviceClaim], sign: int) -> None:
        for claim in claims:
            freed = claim.consumers and all(consumer.uid in self._departed for consumer in claim.consumers)
            results = (
                [r for r in claim.allocation.results if not r.admin] if claim.allocation and not freed else []
            )
            for result in results:
                held = self._held.setdefault(result.pool, {})
                if sign > 0:
                    held.setdefault(result.device, {}).setdefault(claim.uid, []).append(result)
                elif held.get(result.device, {}).pop(claim.uid, None) and not held[result.device]:
                    del held[result.device]
                if not held:
                    del self._held[result.pool]
                self._changed(result.pool, result.device)
            for size in devices_by_class(claim.needs, claim.allocation).items() if results else ():
                self.sizes[size] += sign
                if not self.sizes[size]:
                    del self.sizes[size]

    def _changed(self, key: PoolId, device_name: str = "") -> None:
        if (pool := self.pools.get(key)) is None:
            return
        if key in self.spanning:
            self.spanning[key] = next(self._stamps)
        device = pool.devices.get(device_name) if device_name else None
        for name in (device.node_name,) if device and not device.counters else pool.node_names:
            self._touch(name)
