"""Turns what a person wrote into a typed value, or says which field is wrong and what was probably meant."""

import re
from collections.abc import Iterable
from copy import copy
from difflib import get_close_matches
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from berth.model.errors import BerthError

T = TypeVar("T")

_SOME_KEY = "[...]"
"""What msgspec writes in a path in the place of a mapping's key."""
_STEP = re.compile(r"\.(\w+)|\[(\d+)\]")
_UNQUOTED = re.compile(r"expected str( \| null)?, got (int|float|bool)")


def nearest(word: str, names: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_folded = {name.lower(): name for name in names}
    return next(
        (by_folded[name] for name in get_close_matches(word[:400].lower(), by_folded, 1, cutoff)), None
    )


def suggestion(word: str, names: Iterable[str]) -> str:
    """The end of a sentence about an unknown name."""
    name = nearest(word, names, cutoff=0)
    return f"; the nearest valid name is {name!r}" if name else "; none is accepted here"


def strictly(value: object, kind: type[T], path: str) -> T:
    """Refuses unknown fields at any depth, since a misspelt one would silently do nothing."""
    _check_names(value, inspect.type_info(kind), path)
    return leniently(value, kind, path)


def leniently(value: object, kind: type[T], path: str) -> T:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `")
        if place.startswith("key` in `"):
            place = place.removeprefix("key` in `")
        where = (path + _with_keys(place.strip("`$"), value, kind)).lstrip(".")
        problem = problem[:1].lower() + problem[1:].replace("`", "")
        if _UNQUOTED.fullmatch(problem):
            problem += "; put the value in quotes"
        raise BerthError(f"{where}: {problem}" if where else problem) from None


def _with_keys(place: str, value: Any, kind: type[Any]) -> str:
    """The path of an error, with the key of each mapping on the way filled in."""
    if _SOME_KEY not in place:
        return place
    failure, value = _failure(value, kind), copy(value)
    *parts, last = place.split(_SOME_KEY)
    found, inner = "", value
    for part in parts:
        for name, index in _STEP.findall(part):
            inner = _own_copy(inner, name or int(index))
        # The mapping is halved until only the entry that causes the failure is left.
        while len(entries := list(inner.items())) > 1:
            half = len(entries) // 2
            _refill(inner, entries[:half])
            if _failure(value, kind) != failure:
                _refill(inner, entries[half:])
        [key] = inner
        inner = _own_copy(inner, key)
        found += f"{part}.{str(key)[:80]}"
    return found + last


def _own_copy(parent: Any, key: str | int) -> Any:
    """Replaces a child by its copy, so that it can be changed without harm to the caller's value."""
    parent[key] = copy(parent[key])
    return parent[key]


def _refill(mapping: dict[Any, Any], entries: list[tuple[Any, Any]]) -> None:
    mapping.clear()
    mapping.update(entries)


def _failure(value: object, kind: type[Any]) -> str | None:
    try:
        msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        return str(error)
    return None


def _check_names(value: Any, shape: inspect.Type, path: str) -> None:
    match shape:
        case inspect.UnionType():
            for option in shape.types:
                _check_names(value, option, path)
        case inspect.Metadata():
            _check_names(value, shape.type, path)
        case inspect.CollectionType() if isinstance(value, list):
            for index, item in enumerate(value):
                _check_names(item, shape.item_type, f"{path}[{index}]")
        case inspect.DictType() if isinstance(value, dict):
            for key, item in value.items():
                _check_names(item, shape.value_type, f"{path}.{key}")
        case inspect.LiteralType() if isinstance(value, str) and value not in shape.values:
            raise BerthError(
                f"{path}: unknown value {value[:80]!r}{suggestion(value, map(str, shape.values))}"
            )
        case inspect.StructType() if isinstance(value, dict):
            fields = {field.encode_name: field.type for field in shape.fields}
            for key, item in value.items():
                if key not in fields:
                    raise BerthError(f"{path}: unknown field {key[:80]!r}{suggestion(key, fields)}")
                _check_names(item, fields[key], f"{path}.{key}")
