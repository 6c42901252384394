"""Device selectors, and in `rule` a policy's rules, which are written in CEL.

Google's CEL library parses and evaluates them. Between the two, `cost` refuses a selector that could
take too long, and `dialect` fits it to what Kubernetes adds to the language.
"""

from collections.abc import Mapping

from berth.model.cel.values import Attribute, Quantity, SelectorError, Version

__all__ = ["Quantity", "SelectorError", "Version", "cost_of", "selects"]


def selects(
    expression: str,
    driver: str,
    attributes: Mapping[tuple[str, str], Attribute],
    capacity: Mapping[tuple[str, str], int],
    allows_multiple: bool,
) -> bool:
    """Whether the device matches. Keys are (domain, name), and capacities are in billionths."""
    # A cluster without selectors never loads the CEL library or protobuf.
    from berth.model.cel.program import evaluate

    return evaluate(expression, driver, attributes, capacity, allows_multiple)


def cost_of(expression: str) -> int:
    """The most that a selector takes on a device of a generous size, in the units of `cost`."""
    from berth.model.cel.program import typical_cost

    return typical_cost(expression)
