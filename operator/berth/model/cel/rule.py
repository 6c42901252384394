"""A SchedulingPolicy's rule: an expression over a pod and a node, checked once and then run on each pair."""

import json
import re
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

from cel_expr_python import cel

from berth.model.cel import cost, program
from berth.model.cel.dialect import PREFIX, PROVIDED
from berth.model.cel.subjects import FIELDS, reads_of
from berth.model.cel.syntax import Expr, children, string
from berth.model.cel.values import SelectorError

_TYPICAL_LIMIT = 3_000_000
"""For one node of typical size. A rule may run on thousands."""
_CALL = 1_000
"""What any evaluation costs."""
_BUILT_IN = ("indexOf", "lastIndexOf")
_SCALARS = {"string": cel.Type.STRING, "int": cel.Type.INT, "bool": cel.Type.BOOL, "dyn": cel.Type.DYN}

Subjects = Mapping[str, Mapping[str, object]]
"""The fields of `pod` and of `node`."""


class Expression:
    """A rule's compiled and checked expression. A text that is not valid raises `SelectorError`."""

    def __init__(self, text: str, *, is_filter: bool) -> None:
        try:
            if isinstance(compiled := program.compiled(text), str):
                raise SelectorError(_placed(compiled))
            self._program = compiled
            self.reads = reads_of(compiled.tree)
            _check_types(text, is_filter)
            _check_patterns(compiled.tree)
            self._cost = lru_cache(maxsize=256)(self._measure)
            sizes = tuple(FIELDS[of][name].typical for of, names in self.reads.items() for name in names)
            if self._cost(sizes) > _TYPICAL_LIMIT:
                raise cost.TooCostly(_TYPICAL_LIMIT)
        except RecursionError:
            raise SelectorError("it is nested too deeply") from None

    def sizes_of(self, subject: str, fields: Mapping[str, object]) -> tuple[cost.Size, ...]:
        """The sizes of the fields that the rule reads, to give to `cost_at`. `subject` is `pod` or `node`."""
        return tuple(cost.size_of(fields.get(name)) for name in self.reads[subject])

    def cost_at(self, sizes: tuple[cost.Size, ...]) -> int:
        """The most that `run` can take, given the sizes of the pod's fields and then of the node's."""
        if (units := self._cost(sizes)) > cost.LIMIT:
            raise cost.TooCostly
        return units

    def run(self, subjects: Subjects) -> object:
        return program.run(self._program, subjects)

    def _measure(self, sizes: tuple[cost.Size, ...]) -> int:
        names = (f"{of}.{name}" for of, names in self.reads.items() for name in names)
        try:
            spent = cost.of(self._program.tree, dict(zip(names, sizes, strict=True)))
        except cost.TooCostly:
            # A number, unlike an error, is kept by the cache.
            spent = cost.LIMIT
        return _CALL + spent + sum(size.weight for size in sizes)


def _check_types(text: str, is_filter: bool) -> None:
    try:
        result = _checker().compile(text).return_type()
    except (RuntimeError, ValueError) as error:
        raise SelectorError(_placed(program.reworded(str(error)))) from None
    if result not in (cel.Type.DYN, *([cel.Type.BOOL] if is_filter else [cel.Type.INT, cel.Type.DOUBLE])):
        wanted = "true or false" if is_filter else "a number from 0 to 100"
        raise SelectorError(f"it must give {wanted}, but its type is {str(result).lower()[:60]}")


def _check_patterns(node: Expr) -> None:
    """Tries each literal regular expression now, since the library compiles one only when it is used."""
    if node.call_expr.function == f"{PREFIX}@pattern":
        pattern = string(node.call_expr.args[0].list_expr.elements[0])
        trial = program.compiled(f"''.matches({json.dumps(pattern or '', ensure_ascii=False)})")
        if isinstance(trial, program.Program):
            program.run(trial, {})
    for child in children(node):
        _check_patterns(child)


def _placed(message: str) -> str:
    return re.sub(r"^(\d+):(\d+):", r"line \1, column \2:", message).removesuffix(" (in container '')")


@cache
def _checker() -> cel.Env:
    """An environment that is used only to find type errors.

    Kubernetes' functions are declared by their own names, and take arguments of any type.
    """
    variables = dict.fromkeys(FIELDS, _type("map of dyn"))
    for subject, fields in FIELDS.items():
        variables |= {f"{subject}.{name}": _type(f.type) for name, f in fields.items() if f.type != "dyn"}
    functions = [
        cel.FunctionDecl(
            name,
            [
                cel.Overload(
                    f"{name}_{count}_{member}", cel.Type.DYN, [cel.Type.DYN] * count, is_member=member
                )
                for count in (1, 2, 3)
                for member in (False, True)
            ],
        )
        for name in PROVIDED
        if "@" not in name and name not in _BUILT_IN
    ]
    return program.environment(variables, functions)


def _type(words: str) -> Any:
    outer, _, inner = words.partition(" of ")
    if not inner:
        return _SCALARS[outer]
    return cel.Type.List(_type(inner)) if outer == "list" else cel.Type.Map(cel.Type.STRING, _type(inner))
