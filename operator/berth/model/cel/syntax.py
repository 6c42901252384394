"""Reads and builds the tree of a parsed expression, which is the `Expr` of `cel/expr/syntax.proto`.

The CEL library shows its trees only in serialized form. A field that is not set reads as empty, so
`node.call_expr.function` is "" for a node that is not a call.
"""

from cel.expr.syntax_pb2 import Constant, Expr, ParsedExpr  # type: ignore[import-untyped]
from google.protobuf import any_pb2

__all__ = ["Expr", "arguments", "call", "children", "kind", "literal", "read", "string", "variables", "write"]


def read(serialized: bytes) -> Expr:
    """The tree of an expression that the CEL library has serialized."""
    return ParsedExpr.FromString(any_pb2.Any.FromString(serialized).value).expr


def write(root: Expr) -> bytes:
    """The tree in the form that the CEL library deserializes."""
    packed = any_pb2.Any()
    packed.Pack(ParsedExpr(expr=root))
    return packed.SerializeToString()


def kind(node: Expr) -> str:
    """The name of the one field that the node has set, such as `call_expr`."""
    return str(node.WhichOneof("expr_kind"))


def children(node: Expr) -> list[Expr]:
    """The expressions directly inside this one. Changing one of them changes the node."""
    match kind(node):
        case "select_expr":
            return [node.select_expr.operand]
        case "call_expr":
            return arguments(node)
        case "list_expr":
            return list(node.list_expr.elements)
        case "struct_expr":
            entries = node.struct_expr.entries
            keys = [entry.map_key for entry in entries if entry.HasField("map_key")]
            return keys + [entry.value for entry in entries]
        case "comprehension_expr":
            loop = node.comprehension_expr
            return [loop.iter_range, loop.accu_init, loop.loop_condition, loop.loop_step, loop.result]
    return []


def arguments(node: Expr) -> list[Expr]:
    """The arguments of a call. For `a.f(b)` they are `a` and `b`."""
    if node.call_expr.HasField("target"):
        return [node.call_expr.target, *node.call_expr.args]
    return list(node.call_expr.args)


def string(node: Expr) -> str | None:
    """The value of a string literal, or None for any other node."""
    return node.const_expr.string_value if node.const_expr.HasField("string_value") else None


def variables(node: Expr) -> set[str]:
    """The names that a loop binds."""
    loop = node.comprehension_expr
    return {loop.iter_var, loop.iter_var2, loop.accu_var}


def call(function: str, *args: Expr, target: Expr | None = None) -> Expr:
    return Expr(call_expr=Expr.Call(function=function, args=args, target=target))


def literal(value: str | bool) -> Expr:
    if isinstance(value, str):
        return Expr(const_expr=Constant(string_value=value))
    return Expr(const_expr=Constant(bool_value=value))
