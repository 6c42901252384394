"""Runs CEL selectors, once for each distinct device.

Most devices differ in a serial number that no selector reads. So where an expression plainly names all that
it reads, devices that agree on those parts count as one.
"""

import re
from collections.abc import Callable, Hashable
from functools import lru_cache
from math import prod

from berth.model import cel
from berth.model.devices.devices import Device, qualified
from berth.plugins.preparation import Allowance
from berth.state.devices import CAPACITY, Devices, Trait
from berth.state.lru import Lru

_PLAIN_READ = re.compile(
    r"""\bdevice\.(?:driver\b|allowMultipleAllocations\b"""
    r"""|(attributes|capacity)\[(["'])([\w.-]+)\2\]\.([A-Za-z_]\w*)\b(?!\s*(?:\(|//)))"""
)
_ANSWERS: Lru[Hashable, str | bool] = Lru(65536)
"""Text is an error."""
_COSTS: Lru[str, int] = Lru(4096)
_LOOKUP, _CALL, _COMPILING = 200, 8_000, 2_000
"""The work of finding an answer again, of any evaluation, and of compiling one character."""


def selects(expressions: tuple[str, ...], device: Device, allowance: Allowance) -> bool | str:
    """Text says why a selector failed. Those after one that says no are not run."""
    for expression in expressions:
        allowance.charge(_LOOKUP)
        key = expression, device.pool[0], device.shareable, _reader(expression)(device)
        if (answer := _ANSWERS.use(key)) is None:
            cost = cost_of(expression, allowance)
            _ANSWERS.add(key, answer := _evaluate(expression, device))
            allowance.spend(cost)
        if answer is not True:
            return answer
    return True


def cost_of(expression: str, allowance: Allowance) -> int:
    """The most work that one evaluation takes. The allowance pays for compiling it the first time."""
    if (cost := _COSTS.use(expression)) is None:
        _COSTS.add(expression, cost := _CALL + cel.cost_of(expression))
        allowance.spend(len(expression) * _COMPILING)
    return cost


def runs_of(expression: str, devices: Devices) -> int:
    """About how many of the cluster's devices it can tell apart, and so how often it must run."""
    if (traits := _traits_read(expression)) is None:
        return devices.published
    return min(devices.published, prod(devices.variety(trait) or 1 for trait in traits))


def _evaluate(expression: str, device: Device) -> bool | str:
    driver = device.pool[0]
    capacity = {qualified(name, driver): each.total for name, each in device.capacity.items()}
    try:
        return cel.selects(expression, driver, device.attributes, capacity, device.shareable)
    except cel.SelectorError as error:
        return str(error) or "it failed"


@lru_cache(maxsize=1024)
def _traits_read(expression: str) -> tuple[Trait, ...] | None:
    """None if it may read any part of a device."""
    if re.search(r"\bdevice\b", _PLAIN_READ.sub(" ", expression)):
        return None
    reads = (read for read in _PLAIN_READ.findall(expression) if read[0])
    return tuple({CAPACITY if part == "capacity" else (domain, name) for part, _, domain, name in reads})


@lru_cache(maxsize=1024)
def _reader(expression: str) -> Callable[[Device], tuple[object, ...]]:
    """The parts of a device that the expression can see. Types count, since True equals 1."""
    if (traits := _traits_read(expression)) is None:
        return lambda device: (device.capacity, *((k, v, type(v)) for k, v in device.attributes.items()))
    names, sized = sorted(trait for trait in traits if not isinstance(trait, str)), CAPACITY in traits
    return lambda device: (
        sized and device.capacity,
        *((v, type(v)) for v in map(device.attributes.get, names)),
    )
