"""The functions on lists and maps, and those that search text with a regular expression."""

import re
from collections.abc import Callable
from functools import cache
from itertools import count, pairwise
from math import prod
from typing import Any

from cel_expr_python import cel

from berth.model.cel.values import SelectorError, int64, string

LARGEST_PATTERN = 20_000
"""In instructions, roughly. The library compiles a pattern each time that it is used."""
_LARGEST_COMPUTED_PATTERN = 2_000
"""For one that is not a literal, and so cannot be costed beforehand."""


def _ordered(values: object) -> list[Any]:
    if isinstance(values, list):
        kinds = {type(value) for value in values}
        if kinds <= {int, float} or kinds in ({str}, {bool}, {bytearray}):
            return values
    raise SelectorError("expected a list of numbers or of strings")


def _extreme(pick: Callable[[list[Any]], object], values: object) -> object:
    if not (ordered := _ordered(values)):
        raise SelectorError(f"{pick.__name__} of an empty list")
    return pick(ordered)


def _sum(values: object) -> float:
    numbers = _ordered(values)
    if {type(number) for number in numbers} not in (set(), {int}, {float}):
        raise SelectorError("expected a list of numbers of one type")
    total: float = 0
    for number in numbers:
        total = int64(total + number) if type(number) is int and type(total) is int else total + number
    return total


def _position(within: object, wanted: object, last: bool = False) -> int:
    if isinstance(within, str):
        return within.rfind(string(wanted)) if last else within.find(string(wanted))
    if not isinstance(within, list):
        raise SelectorError("expected a list or a string")
    # Python holds that True is 1.
    is_flag = isinstance(wanted, bool)
    found = [i for i, each in enumerate(within) if each == wanted and isinstance(each, bool) == is_flag]
    return found[-1 if last else 0] if found else -1


def _includes(within: object, wanted: object) -> bool:
    """A single value counts as a list of one, so a selector works whichever of them a driver publishes."""
    return _position(within if isinstance(within, list) else [within], wanted) >= 0


def _insert(mapping: dict[object, object], *entry: Any) -> dict[object, object]:
    added = entry[0] if len(entry) == 1 else {entry[0]: entry[1]}
    if mapping.keys() & added.keys():
        raise SelectorError("the map has that key already")
    return {**mapping, **added}


def instructions(pattern: str) -> int:
    """Roughly how large a program the regular expression makes."""
    repeats = [
        (group, int(most)) for group, most in re.findall(r"(\)?)\{(?:\d{1,4},)?(\d{1,4}),?\}", pattern)
    ]
    copies = prod(max(most, 1) for group, most in repeats if group)
    copies *= max([1, *(most for group, most in repeats if not group)])
    unicode_classes = pattern.lower().count(r"\p")
    return copies * (len(pattern) + 1000 * unicode_classes)


def _affordable(value: object, is_literal: object) -> str:
    if instructions(pattern := string(value)) > (
        LARGEST_PATTERN if is_literal else _LARGEST_COMPUTED_PATTERN
    ):
        raise SelectorError("the regular expression is too large")
    return pattern


@cache
def _marker() -> cel.Expression:
    config = cel.NewEnvConfigFromYaml("extensions: [{name: optional}, {name: regex}]")
    return cel.NewEnv(config=config).compile("regex.replace(text, pattern, marked)", disable_check=True)


def _find_all(value: object, pattern: object, most: int = -1) -> list[str]:
    """Finds the matches with the library's RE2.

    Python's own regular expressions differ from Go's, and can backtrack for ever.
    """
    text = string(value)
    used = set(text)
    mark = next(chr(code) for code in count(0xE000) if chr(code) not in used)
    result = _marker().eval(data={"text": text, "pattern": pattern, "marked": rf"{mark}\0{mark}"})
    if result.type() == cel.Type.ERROR:
        raise SelectorError("invalid regular expression")
    found = string(result.value()).split(mark)[1::2]
    return found if most < 0 else found[:most]


FUNCTIONS: dict[str, Callable[..., object]] = {
    "isSorted": lambda values: all(left <= right for left, right in pairwise(_ordered(values))),
    "sum": _sum,
    "min": lambda values: _extreme(min, values),
    "max": lambda values: _extreme(max, values),
    "includes": _includes,
    "indexOf": _position,
    "lastIndexOf": lambda within, wanted: _position(within, wanted, last=True),
    "cel.@mapInsert": _insert,
    "@pattern": _affordable,
    "find": lambda text, pattern: "".join(_find_all(text, pattern, 1)),
    "findAll": _find_all,
}
