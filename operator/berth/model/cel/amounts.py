"""The functions on quantities and semantic versions."""

import re
from collections.abc import Callable
from fractions import Fraction

from berth.model.cel.values import Carried, SelectorError, carried, carry, int64, is_carried, string
from berth.model.errors import BerthError
from berth.model.values.quantity import nanos

_NANO = 10**9
_NUMBER = r"(0|[1-9]\d{0,18})"
_PRERELEASE = re.compile(r"0|[1-9]\d{0,18}|\d*[A-Za-z-][\w-]*", re.ASCII)
_VERSION = re.compile(
    rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-([\dA-Za-z.-]+))?(?:\+[\dA-Za-z-]+(?:\.[\dA-Za-z-]+)*)?", re.ASCII
)


def quantity(value: object) -> Carried:
    text = string(value)
    if text != text.strip():
        raise SelectorError(f"{text[:40]!r} is not a quantity")
    try:
        # Kubernetes rounds away from zero, and caps what has a binary suffix.
        size = nanos(text[1:] if re.match(r"-[\d.]", text) else text)
    except BerthError as error:
        raise SelectorError(str(error)) from None
    if text.endswith("i"):
        size = min(size, (2**63 - 1) * _NANO)
    return carry("quantity", -size if text.startswith("-") else size)


def _nanos(value: object) -> int:
    return int(carried("quantity", value))


def _operand(value: object) -> int:
    return value * _NANO if type(value) is int else _nanos(value)


def _is_integer(value: object) -> bool:
    whole, rest = divmod(_nanos(value), _NANO)
    return not rest and -(2**63) <= whole < 2**63


def _as_integer(value: object) -> int:
    if not _is_integer(value):
        raise SelectorError("cannot convert the quantity to an integer")
    return _nanos(value) // _NANO


def semver(value: object, normalize: object = False) -> Carried:
    text = _normalized(string(value)) if normalize is True else string(value)
    match = _VERSION.fullmatch(text)
    if not match or (match[4] and not all(map(_PRERELEASE.fullmatch, match[4].split(".")))):
        raise SelectorError(f"{text[:40]!r} is not a semantic version, such as 1.2.3")
    # Versions that differ only in their build are equal.
    return carry("semver", text.partition("+")[0])


def _normalized(text: str) -> str:
    parts = [re.sub(r"^0+(?=[0-9])", "", part) for part in text.removeprefix("v").split(".", 2)]
    return ".".join([*parts, "0", "0"][:3])


def _precedence(version: object) -> tuple[list[int], bool, list[tuple[bool, int, str]]]:
    release, _, prerelease = carried("semver", version).partition("-")
    labels = [(False, int(each), "") if each.isdigit() else (True, 0, each) for each in prerelease.split(".")]
    return [int(number) for number in release.split(".")], not prerelease, labels


def _compare(left: object, right: object) -> int:
    if is_carried("quantity", left):
        return _sign(_nanos(left) - _nanos(right))
    ours, theirs = _precedence(left), _precedence(right)
    return (ours > theirs) - (ours < theirs)


def _sign(number: int) -> int:
    return (number > 0) - (number < 0)


def parses(parse: Callable[..., object]) -> Callable[..., bool]:
    """Makes `isQuantity` of `quantity`, and so on."""

    def test(value: object, *options: object) -> bool:
        text = string(value)
        try:
            parse(text, *options)
        except SelectorError:
            return False
        return True

    return test


FUNCTIONS: dict[str, Callable[..., object]] = {
    "quantity": quantity,
    "isQuantity": parses(quantity),
    "sign": lambda value: _sign(_nanos(value)),
    "add": lambda left, right: carry("quantity", _nanos(left) + _operand(right)),
    "sub": lambda left, right: carry("quantity", _nanos(left) - _operand(right)),
    "isInteger": _is_integer,
    "asInteger": _as_integer,
    "asApproximateFloat": lambda value: float(Fraction(_nanos(value), _NANO)),
    "semver": semver,
    "isSemver": parses(semver),
    "major": lambda version: int64(_precedence(version)[0][0]),
    "minor": lambda version: int64(_precedence(version)[0][1]),
    "patch": lambda version: int64(_precedence(version)[0][2]),
    "compareTo": _compare,
    "isLessThan": lambda left, right: _compare(left, right) < 0,
    "isGreaterThan": lambda left, right: _compare(left, right) > 0,
}
