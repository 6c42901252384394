"""The `pod` and the `node` that a rule reads: their fields, and which of them a given rule names."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from berth.model.cel.cost import Size
from berth.model.cel.syntax import Expr, children, kind, string, variables
from berth.model.cel.values import SelectorError


class Field(NamedTuple):
    """A field of `pod` or `node` that a rule may read."""

    type: str
    typical: Size
    """A generous size, by which a rule is judged before there is a pod or a node to measure."""


_NAME, _NUMBER = Field("string", Size(253)), Field("int", Size())
_LABELS = Field("map of string", Size(0, 64, 128, Size(64)))
_ANNOTATIONS = Field("map of string", Size(0, 32, 128, Size(1024)))
_AMOUNTS = Field("map of int", Size(0, 16, 64, Size()))
_PARTS = Size(0, 4, 16, Size(128))
FIELDS = {
    "pod": {
        "namespace": _NAME,
        "labels": _LABELS,
        "annotations": _ANNOTATIONS,
        # The library's checker gets `has()` wrong for a field that is declared with a type.
        "owner": Field("dyn", _PARTS),
        "requests": _AMOUNTS,
        "priority": _NUMBER,
        "images": Field("list of string", Size(0, 16, 0, Size(256))),
    },
    "node": {
        "name": _NAME,
        "labels": _LABELS,
        "annotations": _ANNOTATIONS,
        "taints": Field("list of map of string", Size(0, 16, 0, _PARTS)),
        "cordoned": Field("bool", Size()),
        "allocatable": _AMOUNTS,
        "images": Field("map of int", Size(0, 128, 256, Size())),
    },
}
_OWNER_FIELDS = ("apiVersion", "kind", "name", "uid")
_SELECTS = {"_?._"}
_LOOKUPS = {"_[_]", "_[?_]", *_SELECTS}

Reads = dict[str, tuple[str, ...] | None]
"""By field: the only keys of it that are read, or None for all of it."""


def reads_of(root: Expr) -> dict[str, Reads]:
    """What a rule reads of `pod` and of `node`. Refuses a rule that does not name each field it reads."""
    reads: dict[str, Reads] = {subject: {} for subject in FIELDS}
    for subject, field, key in _paths(root):
        _require(subject, field, FIELDS[subject])
        if field == "owner" and key is not None:
            _require("pod.owner", key, _OWNER_FIELDS)
        keys = reads[subject].get(field, ())
        if keys is None or key is None or not FIELDS[subject][field].type.startswith("map"):
            reads[subject][field] = None
        elif key not in keys:
            reads[subject][field] = (*keys, key)
    return reads


def _require(subject: str, field: str, known: Collection[str]) -> None:
    # The nearest name would mislead: the likely mistake is a manifest's field, such as `metadata`.
    if field not in known:
        raise SelectorError(f"{subject} has no field {field[:60]!r}; it has {', '.join(known)}")


def _paths(node: Expr) -> Iterator[tuple[str, str, str | None]]:
    if field := _field(node):
        yield *field, None
    elif (step := _step(node)) and (field := _field(step[0])):
        yield *field, step[1]
    elif (name := node.ident_expr.name.lstrip(".")) in FIELDS:
        raise SelectorError(f"{name} must be followed by one of its fields, as in {name}.labels")
    elif hidden := variables(node) & FIELDS.keys():
        raise SelectorError(f"a variable cannot be called {min(hidden)}")
    else:
        for child in children(node):
            yield from _paths(child)


def _field(node: Expr) -> tuple[str, str] | None:
    if kind(node) == "select_expr" or node.call_expr.function in _SELECTS:
        step = _step(node)
        if step and step[0].ident_expr.name in FIELDS:
            return step[0].ident_expr.name, step[1]
    return None


def _step(node: Expr) -> tuple[Expr, str] | None:
    """What is looked into, and the key, where that is a literal."""
    if kind(node) == "select_expr":
        return node.select_expr.operand, node.select_expr.field
    if (function := node.call_expr.function) in _LOOKUPS or function == "@in":
        within, key = node.call_expr.args
        if function == "@in":
            within, key = key, within
        if (text := string(key)) is not None:
            return within, text
    return None
