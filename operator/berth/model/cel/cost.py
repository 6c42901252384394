"""Refuses a selector that could take too much time or memory, before it runs.

The API server costs the selectors that it stores, but nothing costs those in files, and the library
limits only the number of iterations. So this finds the largest value that each part of a selector can
have, and charges for handling it. A unit is about a byte, or ten nanoseconds.
"""

from collections.abc import Callable, Iterable, Mapping
from math import prod
from typing import NamedTuple

from berth.model.cel import addresses
from berth.model.cel.dialect import PREFIX, PROVIDED
from berth.model.cel.searches import LARGEST_PATTERN, instructions
from berth.model.cel.syntax import Expr, arguments, kind, string, variables
from berth.model.cel.values import SelectorError

LIMIT = 5_000_000
"""For one evaluation, which cannot be interrupted."""
_STEP, _VALUE, _PYTHON_CALL, _PATTERN = 20, 32, 2_000, 100_000
_INSTRUCTION, _UNICODE_INSTRUCTION = 50, 200
"""What it costs to compile a pattern, for each instruction."""
_SLOW_CALL = 3_000
TOO_LONG = "it could take too long to evaluate"


class TooCostly(SelectorError):
    """An expression is refused because its cost is over the limit."""

    def __init__(self, limit: int = LIMIT) -> None:
        super().__init__(f"{TOO_LONG}: its cost is over the limit of {limit:,}")


class Size(NamedTuple):
    """The most that a value can be, whichever type it turns out to have."""

    text: int = 0
    length: int = 0
    key: int = 0
    """The length of a map's keys."""
    item: "Size | None" = None

    @property
    def weight(self) -> int:
        return _VALUE + self.text + (self.length * (self.key + self.item.weight) if self.item else 0)

    @property
    def inner(self) -> "Size":
        return self.item or _SCALAR


_SCALAR = Size()


def _either(*sizes: Size) -> Size:
    items = [size.item for size in sizes if size.item]
    text, length, key = map(max, zip((0, 0, 0), *(size[:3] for size in sizes), strict=True))
    return Size(text, length, key, _either(*items) if items else None)


def _joined(*sizes: Size) -> Size:
    return _either(*sizes)._replace(text=sum(s.text for s in sizes), length=sum(s.length for s in sizes))


def _pieces(text: Size, *_: Size) -> Size:
    return Size(length=text.text + 1, key=text.text, item=Size(text.text))


def _flattened(values: Size, *_: Size) -> Size:
    if not values.item:
        return Size(length=1, item=values)
    below = _flattened(values.item)
    return Size(length=max(values.length, 1) * below.length, item=_either(values.item, below.inner))


def _inserted(mapping: Size, *entry: Size) -> Size:
    return _joined(mapping, entry[0] if len(entry) == 1 else Size(0, 1, entry[0].text, entry[-1]))


def _carried(*args: Size) -> Size:
    return Size(length=1, key=10, item=Size(50 + max(max(arg.text, arg.inner.text) for arg in args)))


def _scalar(*_: Size) -> Size:
    return _SCALAR


def _inner(values: Size, *_: Size) -> Size:
    return values.inner


def _replaced(text: Size, _: Size, new: Size, _most: Size = _SCALAR) -> Size:
    return Size(text.text + (text.text + 1) * new.text)


def _glued(parts: Size, glue: Size = _SCALAR) -> Size:
    return Size(parts.length * (parts.inner.text + glue.text))


_LOGIC = "_&&_ _||_ !_ -_ _-_ _*_ _/_ _%_ @not_strictly_false type hasValue optional.none"
_CHOICES = "_?_:_ dyn optional.of optional.ofNonZeroValue or orValue value"
_LOOKUPS = "_[_] _[?_] _?._ first last"
_SEARCHES = "contains indexOf lastIndexOf matches sets.contains sets.equivalent sets.intersects"
_RESULTS: dict[str, Callable[..., Size]] = {
    f"{_LOGIC} {_SEARCHES} _==_ _!=_ _<_ _<=_ _>_ _>=_ @in size startsWith endsWith": _scalar,
    "bool int uint double duration timestamp getFullYear getMonth getDayOfYear getDayOfMonth": _scalar,
    "getDate getDayOfWeek getHours getMinutes getSeconds getMilliseconds": _scalar,
    f"{_CHOICES} optional.unwrap unwrapOpt reverse slice distinct sort @sortByAssociatedKeys": _either,
    "charAt trim lowerAscii upperAscii substring find @pattern": _either,
    f"{_LOOKUPS} min max @address getScheme getHost getHostname getPort getEscapedPath": _inner,
    "_+_": _joined,
    "string bytes strings.quote": lambda value: Size(4 * value.text + 40),
    "replace": _replaced,
    "join": _glued,
    # A number can be given a thousand digits.
    "format": lambda text, values: Size(text.text + 50 * values.weight),
    "split findAll": _pieces,
    "getQuery": lambda url: _pieces(url.inner)._replace(item=_pieces(url.inner)),
    "flatten": _flattened,
    "cel.@mapInsert": _inserted,
    "quantity semver add sub ip cidr masked url": _carried,
}
_RESULT: dict[str, Callable[..., Size]] = dict.fromkeys(PROVIDED, _scalar)
_RESULT |= {name: result for names, result in _RESULTS.items() for name in names.split()}
_FREE = {*_LOGIC.split(), *_CHOICES.split()}
_QUADRATIC = {*_SEARCHES.split(), "find", "findAll", "replace", "split"}
_SLOW = {"find", "findAll", *addresses.FUNCTIONS}


def on_device(root: Expr, domains: int, names: int, longest: int) -> int:
    """The cost of a selector on a device with so many domains, names in each, and characters in any text."""
    value = Size(longest, 1, 10, Size(longest))
    device = Size(length=4, key=24, item=Size(longest, domains, longest, Size(0, names, longest, value)))
    return of(root, {"device": device, "device.driver": Size(longest)})


def of(root: Expr, sizes: Mapping[str, Size]) -> int:
    """The cost of an expression. Raises `TooCostly` above the limit.

    `sizes` has the sizes of variables, or of their fields, as in `node.labels`.
    """
    meter = _Meter()
    meter.measure(root, sizes, 1)
    return meter.spent


def size_of(value: object) -> Size:
    """The size of a value, rounded up to powers of two so that many values share one size."""
    if isinstance(value, str):
        return Size(_rounded(len(value.encode())))
    if not isinstance(value, dict | list) or not value:
        return _SCALAR
    keys, items = (value, list(value.values())) if isinstance(value, dict) else ((), value)
    item = Size(_longest(items)) if isinstance(items[0], str) else _either(*map(size_of, items))
    return Size(0, _rounded(len(items)), _longest(keys), item)


def _longest(texts: Iterable[str]) -> int:
    return _rounded(max(map(len, map(str.encode, texts)), default=0))


def _rounded(number: int) -> int:
    return number and 1 << (number - 1).bit_length()


class _Meter:
    """Walks an expression's tree, and adds up the most that evaluating it could cost."""

    def __init__(self) -> None:
        self.spent = 0

    def measure(self, node: Expr, scope: Mapping[str, Size], times: int) -> Size:
        """Charges for running the node so many times, and returns the size of its value."""
        self._charge(times * _STEP)
        if (field := _qualified(node)) and field in scope:
            return scope[field]
        match kind(node):
            case "const_expr":
                return Size(node.const_expr.ByteSize())
            case "ident_expr":
                return scope.get(node.ident_expr.name, _SCALAR)
            case "select_expr":
                return self.measure(node.select_expr.operand, scope, times).inner
            case "list_expr":
                items = [self.measure(each, scope, times) for each in node.list_expr.elements]
                return Size(length=len(items), item=_either(*items))
            case "struct_expr":
                return self._map(node, scope, times)
            case "comprehension_expr":
                return self._loop(node, scope, times)
        return self._call(node, scope, times)

    def _map(self, node: Expr, scope: Mapping[str, Size], times: int) -> Size:
        if name := node.struct_expr.message_name:
            raise SelectorError(f"unknown type {name}")
        keys = [self.measure(entry.map_key, scope, times) for entry in node.struct_expr.entries]
        values = [self.measure(entry.value, scope, times) for entry in node.struct_expr.entries]
        self._charge(times * sum(key.weight for key in keys))
        return Size(0, len(keys), _either(*keys).text, _either(*values))

    def _loop(self, node: Expr, scope: Mapping[str, Size], times: int) -> Size:
        loop, bound = node.comprehension_expr, variables(node)
        over = self.measure(loop.iter_range, scope, times)
        start = self.measure(loop.accu_init, scope, times)
        each = _either(over.inner, Size(over.key))
        accumulator = loop.accu_var
        # A variable hides its namesake's fields too.
        inside = {name: size for name, size in scope.items() if name.partition(".")[0] not in bound}
        inside |= {**dict.fromkeys(bound, each), accumulator: start}
        self.measure(loop.loop_condition, inside, times * over.length)
        step = self.measure(loop.loop_step, inside, times * over.length)
        # A macro's step only ever adds to its result, and `cel.bind` is a loop that takes no step.
        result = step._replace(length=over.length * step.length) if over.length else start
        if over.length and result.length:
            copies = over.length * _STEP if loop.iter_var2 else 1
            self._charge(times * copies * result.weight)
        after = {name: size for name, size in scope.items() if not name.startswith(f"{accumulator}.")}
        return self.measure(loop.result, {**after, accumulator: result}, times)

    def _call(self, node: Expr, scope: Mapping[str, Size], times: int) -> Size:
        function = node.call_expr.function.removeprefix(PREFIX)
        in_python = function != node.call_expr.function
        if function not in _RESULT:
            raise SelectorError(f"Berth does not have the function {function}")
        parts = []
        if in_python:
            parts = [part for each in node.call_expr.args for part in each.list_expr.elements]
        args = [self.measure(each, scope, times) for each in parts or arguments(node)]
        try:
            result = _RESULT[function](*args)
        except (TypeError, ValueError, IndexError):
            raise SelectorError(f"wrong number of arguments to {function}") from None
        if function in _LOOKUPS.split():
            self._charge(times * sum(key.weight for key in args[1:]))
        elif function not in _FREE:
            self._charge(times * _work(function, args, result, in_python))
        if function == "@pattern":
            self._charge(times * _compiling(string(parts[0])))
        return result

    def _charge(self, units: int) -> None:
        self.spent += units
        if self.spent > LIMIT:
            raise TooCostly


def _compiling(pattern: str | None) -> int:
    """The cost of compiling a regular expression. `pattern` is None if it is not a literal.

    A pattern that is too large fails before it is compiled, so it costs no more than an unknown one.
    """
    if pattern is None or (size := instructions(pattern)) > LARGEST_PATTERN:
        return _PATTERN
    return size * _UNICODE_INSTRUCTION if r"\p" in pattern.lower() else min(_PATTERN, size * _INSTRUCTION)


def _qualified(node: Expr) -> str:
    """The dotted name, such as `node.labels`, if the node reads a field of a variable."""
    if kind(node) == "select_expr":
        return f"{node.select_expr.operand.ident_expr.name}.{node.select_expr.field}"
    if node.call_expr.function == "_?._":
        operand, field = node.call_expr.args
        return f"{operand.ident_expr.name}.{string(field)}"
    return ""


def _work(function: str, args: list[Size], result: Size, in_python: bool) -> int:
    weights = [arg.weight for arg in args]
    work = sum(weights) + result.weight
    if function == "split":
        # Any piece may be the whole text, but together they are no longer.
        work = 2 * sum(weights) + result.length * _VALUE
    elif function == "@in":
        # A comparison ends with the smaller value.
        wanted, within = args
        work = wanted.weight + within.length * min(wanted.weight, within.key + within.inner.weight)
    if in_python:
        work = _PYTHON_CALL + 4 * work + (_SLOW_CALL if function in _SLOW else 0)
    if function in _QUADRATIC:
        work += prod(weights[:2]) // _VALUE
    if function in ("distinct", "sort", "@sortByAssociatedKeys"):
        work += sum(arg.length * arg.weight for arg in args)
    return work
