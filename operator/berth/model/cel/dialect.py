"""Rewrites a selector so that the library reads it as Kubernetes does."""

from collections.abc import Callable

from berth.model.cel import addresses, amounts, searches
from berth.model.cel.syntax import Node, call, literal

PROVIDED: dict[str, Callable[..., object]] = amounts.FUNCTIONS | addresses.FUNCTIONS | searches.FUNCTIONS
"""The functions that Berth adds."""

PREFIX = "kubernetes_"
"""Each is called under this prefix with one list of its arguments, so that none meets a built-in."""

_NAMESPACES = {"ip", "lists", "optional", "sets", "strings"}


def translate(node: Node, bound: frozenset[str] = frozenset()) -> Node:
    """`bound` has the variables that enclosing macros define."""
    for name, children in node.children.items():
        inner = bound | node.variables if node.kind == "loop" and name not in ("range", "start") else bound
        children[:] = [translate(child, inner) for child in children]
    if "device" not in bound and (lookup := _domain_lookup(node)):
        return lookup
    return _call(node, bound) if node.kind == "call" else node


def _domain_lookup(node: Node) -> Node | None:
    """A domain that the device lacks reads as an empty map, though `in` and macros do not find it."""
    if node.kind == "select" and _is_domains(node.one("operand")):
        if node.text("test_only"):
            return literal(True)
        return _or_empty(node.one("operand"), literal(node.text("field")))
    function = node.text("function")
    if function in ("_[_]", "_[?_]", "_?._") and _is_domains(node.one("args")):
        found = _or_empty(*node.all("args"))
        return found if function == "_[_]" else call("optional.of", found)
    return None


def _is_domains(node: Node) -> bool:
    return node.text("field") in ("attributes", "capacity") and node.one("operand").text("name") == "device"


def _or_empty(domains: Node, domain: Node) -> Node:
    return call("orValue", Node("map"), target=call("_[?_]", domains, domain))


def _call(node: Node, bound: frozenset[str]) -> Node:
    function = node.text("function")
    if node.all("target") and (namespace := node.one("target").text("name")) in _NAMESPACES - bound:
        function = f"{namespace}.{function}"
        node = call(function, *node.all("args"))
    args = node.all("target", "args")
    if function in ("matches", "find", "findAll") and len(args) > 1:
        args[1] = _provided("@pattern", args[1], literal(args[1].string is not None))
        if function == "matches":
            return call(function, *args)
    if function == "string" and [_provides(each) for each in args] in (["ip"], ["cidr"], ["masked"]):
        return _provided("@address", *args)
    searches_from_offset = function in ("indexOf", "lastIndexOf") and len(args) > 2
    return _provided(function, *args) if function in PROVIDED and not searches_from_offset else node


def _provided(function: str, *args: Node) -> Node:
    return call(PREFIX + function, Node("list", {"elements": [*args]}))


def _provides(node: Node) -> str:
    return node.text("function").removeprefix(PREFIX)
