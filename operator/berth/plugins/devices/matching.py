"""Which of the devices that a node reaches could serve a request, and which of those are free."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from berth.model.api.server import version_of
from berth.model.devices.device_claims import Alternative
from berth.model.devices.devices import Device, DeviceClass, DeviceTaintRule, PoolId, TaintedDevices
from berth.model.nodes.taint import NO_EXECUTE, NO_SCHEDULE, untolerated
from berth.plugins import Cluster, Node
from berth.plugins.devices.selectors import selects
from berth.plugins.preparation import Allowance
from berth.state.devices import Pool

_COMPLETE_POOLS_SINCE = (1, 35)
_MATCH, _LOOK = 400, 100
"""The work of matching a device for the first time, and of going through a match again."""


class Match(NamedTuple):
    device: Device
    takes: tuple[tuple[str, int], ...] = ()
    """Of each capacity, if the device is shareable."""
    obstacle: str = ""
    """Why it cannot be had, even when it is free."""
    error: str = ""


class _Matching(NamedTuple):
    """How far the devices of one pool have been matched with one request."""

    found: dict[str, list[Match]]
    left: list[Device]
    """The next is at the end."""


class Matcher:
    """Valid until a class, a taint rule or the server's version changes, as `key` does."""

    def __init__(
        self, cluster: Cluster, besides: Sequence[Match] = (), allowance: Allowance | None = None
    ) -> None:
        """`besides` count as taken, although no claim holds them. An allowance may end in `OutOfWork`."""
        self.allowance = allowance or Allowance()
        objects = cluster.objects
        self._besides: dict[PoolId, dict[str, list[Match]]] = {}
        for match in besides:
            self._besides.setdefault(match.device.pool, {}).setdefault(match.device.name, []).append(match)
        self._cluster, self._devices = cluster, cluster.devices
        self._demands_complete = version_of(objects.get) >= _COMPLETE_POOLS_SINCE
        self.key = objects.version(DeviceClass), objects.version(DeviceTaintRule), self._demands_complete

    def pools_of(self, node: Node) -> list[Pool]:
        """Those that it may reach, in the order of use."""
        devices = self._devices
        pools = [devices.pools[key] for key in {*devices.local_to(node.name), *devices.spanning}]
        return pools if len(pools) < 2 else sorted(pools, key=lambda pool: pool.rank, reverse=True)

    def in_pool(self, wanted: Alternative, pool: Pool) -> dict[str, list[Match]]:
        """By the name of the devices' node, which is empty for those that a selector reaches."""
        key = wanted.class_name, wanted.selectors, wanted.capacity, wanted.tolerations, self.key
        matching: _Matching | None = pool.remembered.use(key)
        if matching is None:
            usable = pool.valid and (pool.complete or not self._demands_complete)
            pool.remembered.add(key, matching := _Matching({}, list(pool.devices.values()) if usable else []))
        if matching.left:
            self._match(wanted, matching)
        return matching.found

    def on(self, node: Node, wanted: Alternative) -> list[Match]:
        """From the end of kube-scheduler's order, so that the two seldom reach for the same device."""
        matches: list[Match] = []
        for pool in self.pools_of(node):
            if found := self.in_pool(wanted, pool):
                matches += found.get(node.name, ())
                matches += (m for m in found.get("", ()) if m.device.nodes.matches(node.name, node.labels))
        self.allowance.charge(_LOOK * len(matches))
        return matches

    def knows_all_on(self, node: Node) -> bool:
        def reaches(pool: Pool) -> bool:
            far = (device for device in pool.devices.values() if not device.node_name)
            return node.name in pool.node_names or any(d.nodes.matches(node.name, node.labels) for d in far)

        return not any(reaches(pool) for pool in self.pools_of(node) if not pool.complete)

    def is_held(self, device: Device) -> bool:
        name, pool = device.name, device.pool
        return name in self._devices.held_in(pool) or name in self._besides.get(pool, ())

    def is_free(self, match: Match, wanted: Alternative) -> bool:
        """Counters aside."""
        device = match.device
        if match.obstacle or wanted.admin or not self.is_held(device):
            return not match.obstacle
        left = self.capacity_left(device) if device.shareable else None
        return left is not None and all(amount <= left[name] for name, amount in match.takes)

    def capacity_left(self, device: Device) -> Counter[str] | None:
        """None if a claim holds the whole device."""
        left = Counter({name: capacity.total for name, capacity in device.capacity.items()})
        for results in self._devices.held_in(device.pool).get(device.name, {}).values():
            for result in results:
                if not result.share:
                    return None
                left.subtract(dict(result.consumed))
        for match in self._besides.get(device.pool, {}).get(device.name, ()):
            left.subtract(dict(match.takes))
        return left

    def counters_left(self, device: Device) -> Counter[tuple[str, str]]:
        """In the device's pool."""
        pool = self._devices.pools[device.pool]
        left = Counter(pool.counters)
        for name in {*self._devices.held_in(pool.id), *self._besides.get(pool.id, ())}:
            left.subtract(dict(pool.devices[name].counters) if name in pool.devices else {})
        return left

    def _match(self, wanted: Alternative, matching: _Matching) -> None:
        found, left = matching
        device_class = self._cluster.objects.get(DeviceClass, wanted.class_name)
        if device_class is None:
            left.clear()
            return
        expressions = device_class.selectors + wanted.selectors
        while left:
            device = left[-1]
            answer = selects(expressions, device, self.allowance)
            if isinstance(answer, str):
                name = f"{'/'.join(device.pool)}/{device.name}"
                match = Match(device, error=f"request {wanted.name}: a selector failed on {name}: {answer}")
                found.setdefault(device.node_name, []).append(match)
            elif answer and (takes := _takes(wanted, device)) is not None:
                match = Match(device, takes, self._obstacle(wanted, device))
                found.setdefault(device.node_name, []).append(match)
            left.pop()
            self.allowance.spend(_MATCH)

    def _obstacle(self, wanted: Alternative, device: Device) -> str:
        if device.unsupported:
            return f"Berth does not implement {device.unsupported}"
        rules = self._cluster.objects.all(DeviceTaintRule)
        taints = (
            *device.taints,
            *(rule.taint for rule in rules if rule.devices and self._covers(rule.devices, device)),
        )
        barring = untolerated(taints, wanted.tolerations, (NO_SCHEDULE, NO_EXECUTE)) if taints else ()
        return f"it does not tolerate the taint {barring[0].key}" if barring else ""

    def _covers(self, which: TaintedDevices, device: Device) -> bool:
        named = zip((which.driver, which.pool, which.device), (*device.pool, device.name), strict=True)
        if any(wanted not in (None, own) for wanted, own in named):
            return False
        if which.class_name is None:
            return selects(which.selectors, device, self.allowance) is True
        device_class = self._cluster.objects.get(DeviceClass, which.class_name)
        if device_class is None:
            return False
        return selects(device_class.selectors + which.selectors, device, self.allowance) is True


def _takes(wanted: Alternative, device: Device) -> tuple[tuple[str, int], ...] | None:
    """None if the device is too small. Of one that is not shareable, a request is only a minimum."""
    if any(
        name not in device.capacity or n > device.capacity[name].total for name, n in wanted.capacity.items()
    ):
        return None
    takes = tuple(_shares(wanted, device)) if device.shareable else ()
    return takes if len(takes) == len(device.capacity) * device.shareable else None


def _shares(wanted: Alternative, device: Device) -> Iterator[tuple[str, int]]:
    for name, capacity in device.capacity.items():
        if (taken := capacity.taken_by(wanted.capacity.get(name))) is not None and taken <= capacity.total:
            yield name, taken
