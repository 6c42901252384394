"""Compiles an expression once and runs it, such as a selector on a device."""

import re
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from typing import NamedTuple

from cel_expr_python import cel
from google.protobuf.message import DecodeError

from berth.model.cel import cost, syntax
from berth.model.cel.amounts import semver
from berth.model.cel.dialect import PREFIX, PROVIDED, translate
from berth.model.cel.tokens import MOST_TOKENS, tokens_in
from berth.model.cel.values import Attribute, SelectorError, Version, carry, int64
from berth.model.values.text import capped

_LONGEST = 10 * 1024
"""In bytes, as on the API server."""
_TYPICAL_DEVICE = 2, 32, 64
"""Its domains, its names in each, and the characters in any text."""
_EXTENSIONS = ("bindings", "lists", "optional", "sets", "strings", "two-var-comprehensions")


class Program(NamedTuple):
    """A compiled expression: its tree, which is used for costs, and the form that the library runs."""

    tree: syntax.Expr
    runnable: cel.Expression


def evaluate(
    expression: str,
    driver: str,
    attributes: Mapping[tuple[str, str], Attribute],
    capacity: Mapping[tuple[str, str], int],
    allows_multiple: bool,
) -> bool:
    keys = [*attributes, *capacity]
    values = [value.text if isinstance(value, Version) else value for value in attributes.values()]
    texts = [driver, *(part for key in keys for part in key), *values, *capacity.values()]
    longest = max(64, *(len(str(text)) for text in texts))
    program = _affordable(expression, len({key[0] for key in keys}), len(keys), longest)
    if isinstance(program, str):
        raise SelectorError(program)
    device = {
        "driver": driver,
        "attributes": _by_domain({key: _attribute(value) for key, value in attributes.items()}),
        "capacity": _by_domain({key: carry("quantity", size) for key, size in capacity.items()}),
        "allowMultipleAllocations": allows_multiple,
    }
    if not isinstance(value := run(program, {"device": device}), bool):
        raise SelectorError("its result is not true or false")
    return value


def run(program: Program, variables: Mapping[str, object]) -> object:
    try:
        result = program.runnable.eval(data=variables)
        kind, value = result.type(), result.value()
    except (RuntimeError, ValueError) as error:
        raise SelectorError(reworded(str(error))) from None
    if kind == cel.Type.ERROR:
        raise SelectorError(reworded(value))
    return value


def _attribute(value: Attribute) -> object:
    if isinstance(value, Version):
        return semver(value.text)
    return int64(value) if type(value) is int else value


def _by_domain(values: Mapping[tuple[str, str], object]) -> dict[str, dict[str, object]]:
    domains: dict[str, dict[str, object]] = {}
    for (domain, name), value in values.items():
        domains.setdefault(domain, {})[name] = value
    return domains


@lru_cache(maxsize=1024)
def _affordable(expression: str, domains: int, names: int, longest: int) -> Program | str:
    """The program, or why it is refused. Returning the reason lets the cache keep that too."""
    program = _compiled_selector(expression)
    try:
        if not isinstance(program, str):
            cost.on_device(program.tree, domains, names, longest)
    except SelectorError as error:
        return capped(str(error), 160)
    except RecursionError:
        return "it is nested too deeply"
    return program


def typical_cost(expression: str) -> int:
    """The cost of a selector on a typical device.

    It is 0 for a selector that cannot be compiled, since that fails at once on any device.
    """
    program = _compiled_selector(expression)
    try:
        return 0 if isinstance(program, str) else cost.on_device(program.tree, *_TYPICAL_DEVICE)
    except cost.TooCostly:
        return cost.LIMIT
    except (SelectorError, RecursionError):
        return 0


def _compiled_selector(expression: str) -> Program | str:
    if len(expression.encode(errors="replace")) > _LONGEST:
        return "it is longer than 10 KiB"
    if tokens_in(expression) > MOST_TOKENS:
        return f"it has more than {MOST_TOKENS:,} names, literals and operators"
    return compiled(expression)


@lru_cache(maxsize=512)
def compiled(expression: str) -> Program | str:
    try:
        # The library's type checker refuses some selectors that the server takes, such as `1 < 2.0`.
        parsed = _environment().compile(expression, disable_check=True)
        tree = syntax.read(parsed.serialize())
        translate(tree)
        return Program(tree, _environment().deserialize(syntax.write(tree)))
    except DecodeError:
        # The CEL library wrote the bytes, so only protobuf's limit on depth can refuse them.
        return "it is nested too deeply"
    except (RuntimeError, ValueError) as error:
        return reworded(str(error))
    except TypeError:
        return "it is not valid Unicode"


@cache
def _environment() -> cel.Env:
    variables = dict.fromkeys(("device", "pod", "node"), cel.Type.DYN)
    return environment(variables, [_declared(name, function) for name, function in PROVIDED.items()])


def environment(variables: Mapping[str, cel.Type], functions: list[cel.FunctionDecl]) -> cel.Env:
    extensions = ", ".join(f"{{name: {name}}}" for name in _EXTENSIONS)
    config = cel.NewEnvConfigFromYaml(f"extensions: [{extensions}]")
    return cel.NewEnv(config=config, variables=variables, functions=functions)


def _declared(name: str, function: Callable[..., object]) -> cel.FunctionDecl:
    def spread(args: list[object]) -> object:
        try:
            return function(*args)
        except TypeError:
            raise SelectorError(f"wrong arguments to {name}") from None

    overload = cel.Overload(PREFIX + name, cel.Type.DYN, [cel.Type.LIST], impl=spread)
    return cel.FunctionDecl(PREFIX + name, [overload])


def reworded(message: str) -> str:
    """The library's message without its status codes, and with Kubernetes' words for a missing key."""
    line = re.sub(r"^[A-Z_]+: (ERROR: <input>:)?| \[[A-Z_]+\]$", "", message.partition("\n")[0])
    return capped(re.sub(r'^Key not found in map : "?(.*?)"?$', r"no such key: \1", line), 160)
