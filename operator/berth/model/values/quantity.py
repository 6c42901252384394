"""Kubernetes quantities: `500m`, `1.5Gi`, `1e3`, `.5`.

Quantities are summed exactly, as whole billionths, and rounded up once: cpu to millicores and
everything else to whole units.
"""

import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache
from math import ceil

from berth.model.errors import BerthError
from berth.model.values.frozen import FrozenMap, shared

Quantity = str | int | float
Resources = FrozenMap[int]
"""Amounts by resource name: millicores for cpu, bytes or a count for the rest."""

CPU, MEMORY, STORAGE, PODS = "cpu", "memory", "ephemeral-storage", "pods"

LARGEST = 2**56
"""Amounts stop here (64 PiB), so that a score's `amount * 100` stays inside an int64."""

_NANO = 10**9
_BINARY = {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40, "Pi": 2**50, "Ei": 2**60}
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_SYNTAX = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+))(?:[eE]([+-]?\d+)|([KMGTPE]i|[numkMGTPE]?))", re.ASCII)
_LONGEST = 400


@lru_cache(maxsize=4096)
def nanos(quantity: Quantity) -> int:
    """The quantity in billionths of its unit, rounded up as the API server does."""
    text = str(quantity).strip()
    match = _SYNTAX.fullmatch(text) if len(text) <= _LONGEST else None
    if match is None:
        raise BerthError(f"{text[:40]!r} is not a quantity, such as 500m, 2 or 1.5Gi")
    number, exponent, suffix = match.groups()
    if not exponent and number.isdigit():
        # Nearly all quantities are whole, and fractions are several times slower.
        unit = _BINARY[suffix] * _NANO if suffix in _BINARY else int(10 ** (_DECIMAL[suffix] + 9))
        return int(number) * unit
    if suffix in _BINARY:
        return ceil(Fraction(number) * _BINARY[suffix] * _NANO)
    power = int(exponent) if exponent else _DECIMAL[suffix]
    # Beyond this the result is clamped or rounded up anyway, and 10**power would take for ever.
    power = max(-2 * _LONGEST, min(power, 2 * _LONGEST))
    return ceil(Fraction(number) * Fraction(10) ** power * _NANO)


def exact(quantities: Mapping[str, Quantity] | None) -> dict[str, int]:
    return {name: nanos(quantity) for name, quantity in (quantities or {}).items()}


def rounded(amounts: Mapping[str, int], largest: int = LARGEST) -> Resources:
    """Exact amounts in the units that scheduling counts in."""
    return shared({name: min(largest, _round_up(name, amount)) for name, amount in amounts.items()})


def whole(quantity: Quantity) -> int:
    """A size or a count, rounded up."""
    return _round_up("", nanos(quantity))


def _round_up(resource: str, amount: int) -> int:
    return max(0, -(-amount // (_NANO // 1000 if resource == CPU else _NANO)))


def is_extended(resource: str) -> bool:
    """Whether a device plugin or an administrator defines the resource, such as `nvidia.com/gpu`."""
    return "/" in resource and "kubernetes.io/" not in resource


def is_in_bytes(resource: str) -> bool:
    return resource in (MEMORY, STORAGE, "storage") or resource.startswith("hugepages-")


def likely_mistake(resource: str, quantity: Quantity) -> str | None:
    """Why a valid quantity is probably not what its author meant. The text follows the field's name."""
    text, amount = str(quantity).strip(), nanos(quantity)
    if is_in_bytes(resource) and 0 < amount < _BINARY["Mi"] * _NANO:
        if text.endswith("m"):
            return (
                f"{text} is {amount / _NANO:g} bytes, since m means thousandths; did you mean {text[:-1]}Mi?"
            )
        if text[-1].isdigit():
            return f"{text} has no unit, so it is in bytes; did you mean {text}Mi or {text}Gi?"
    if is_extended(resource) and amount % _NANO:
        return f"{text} is rounded up to {whole(quantity)}, since this resource comes in whole units."
    return None


def spelled(resource: str, amount: int) -> str:
    """An amount as a person would write it in a manifest."""
    if resource == CPU:
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if amount and is_in_bytes(resource):
        for suffix, factor in reversed(_BINARY.items()):
            if amount % factor == 0:
                return f"{amount // factor}{suffix}"
    return str(amount)
