"""Rewrites a selector so that the library reads it as Kubernetes does."""

from collections.abc import Callable

from berth.model.cel import addresses, amounts, searches
from berth.model.cel.syntax import Expr, arguments, call, children, kind, literal, string, variables

PROVIDED: dict[str, Callable[..., object]] = amounts.FUNCTIONS | addresses.FUNCTIONS | searches.FUNCTIONS
"""The functions that Berth adds."""

PREFIX = "kubernetes_"
"""Each is called under this prefix with one list of its arguments, so that none meets a built-in."""

_NAMESPACES = {"ip", "lists", "optional", "sets", "strings"}


def translate(node: Expr, bound: frozenset[str] = frozenset()) -> None:
    """Rewrites the tree in place. `bound` has the variables that enclosing macros define."""
    if kind(node) == "comprehension_expr":
        loop = node.comprehension_expr
        for child in (loop.iter_range, loop.accu_init):
            translate(child, bound)
        for child in (loop.loop_condition, loop.loop_step, loop.result):
            translate(child, bound | variables(node))
        return
    for child in children(node):
        translate(child, bound)
    if "device" not in bound and (lookup := _domain_lookup(node)) is not None:
        node.CopyFrom(lookup)
    elif kind(node) == "call_expr" and (rewritten := _call(node, bound)) is not node:
        node.CopyFrom(rewritten)


def _domain_lookup(node: Expr) -> Expr | None:
    """A domain that the device lacks reads as an empty map, though `in` and macros do not find it."""
    select = node.select_expr
    if kind(node) == "select_expr" and _is_domains(select.operand):
        if select.test_only:
            return literal(True)
        return _or_empty(select.operand, literal(select.field))
    function, args = node.call_expr.function, node.call_expr.args
    if function in ("_[_]", "_[?_]", "_?._") and _is_domains(args[0]):
        found = _or_empty(*args)
        return found if function == "_[_]" else call("optional.of", found)
    return None


def _is_domains(node: Expr) -> bool:
    select = node.select_expr
    return select.field in ("attributes", "capacity") and select.operand.ident_expr.name == "device"


def _or_empty(domains: Expr, domain: Expr) -> Expr:
    return call("orValue", Expr(struct_expr=Expr.CreateStruct()), target=call("_[?_]", domains, domain))


def _call(node: Expr, bound: frozenset[str]) -> Expr:
    function = node.call_expr.function
    if (namespace := node.call_expr.target.ident_expr.name) in _NAMESPACES - bound:
        function = f"{namespace}.{function}"
        node = call(function, *node.call_expr.args)
    args = arguments(node)
    if function in ("matches", "find", "findAll") and len(args) > 1:
        args[1] = _provided("@pattern", args[1], literal(string(args[1]) is not None))
        if function == "matches":
            return call(function, *args)
    if function == "string" and [_provides(each) for each in args] in (["ip"], ["cidr"], ["masked"]):
        return _provided("@address", *args)
    searches_from_offset = function in ("indexOf", "lastIndexOf") and len(args) > 2
    return _provided(function, *args) if function in PROVIDED and not searches_from_offset else node


def _provided(function: str, *args: Expr) -> Expr:
    return call(PREFIX + function, Expr(list_expr=Expr.CreateList(elements=args)))


def _provides(node: Expr) -> str:
    return str(node.call_expr.function).removeprefix(PREFIX)
