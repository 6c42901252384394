"""Kubernetes' own types, and how they travel through a library that cannot be taught new ones.

Each is carried as a map with one entry, from the name of its type to its canonical text. So `==`
compares by value, and `<` and `+` are errors, as they are in Kubernetes.
"""

from typing import NamedTuple

from berth.model.errors import BerthError

Carried = dict[str, str]


class Quantity(NamedTuple):
    """A Kubernetes quantity, in billionths of its unit."""

    nanos: int


class Version(NamedTuple):
    """A semantic version, as a device's attribute gives it."""

    text: str


Attribute = int | bool | str | Version


class SelectorError(BerthError):
    """An expression that is refused, or has no answer. Its text is short enough for a pod's condition."""


def carry(kind: str, text: object) -> Carried:
    return {f"@{kind}": str(text)}


def is_carried(kind: str, value: object) -> bool:
    return isinstance(value, dict) and f"@{kind}" in value


def carried(kind: str, value: object) -> str:
    if isinstance(value, dict) and f"@{kind}" in value:
        return string(value[f"@{kind}"])
    raise SelectorError(f"expected a value of type {kind}")


def string(value: object) -> str:
    if isinstance(value, str):
        return value
    raise SelectorError("expected a string")


def int64(value: int) -> int:
    if -(2**63) <= value < 2**63:
        return value
    raise SelectorError("integer overflow")
