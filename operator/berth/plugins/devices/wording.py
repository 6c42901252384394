"""Which request failed on a node, and how nearly."""

from berth.plugins import Node
from berth.plugins.devices.allocator import Shortfall, Trouble
from berth.plugins.devices.survey import Survey


def nearly(shortfall: Shortfall, node: Node, survey: Survey) -> str:
    trouble, _, wanted, has, needs, detail = shortfall
    if trouble is Trouble.GAVE_UP:
        return f"its requests combine in too many ways to search on {node.name}, so narrow their selectors"
    if wanted is None:
        constraints = [each for claim in survey.needs_on(node) for each in claim.constraints]
        terms = " and ".join(f"{'different' if c.distinct else 'one'} {c.attribute}" for c in constraints)
        how = (
            f"none with {terms}"
            if terms
            else "they, their capacity or their shared counters do not suffice for all at once"
        )
        return detail or f"{node.name} has matching devices free for each request, but {how}"
    ending = f", and {detail}" if detail else ""
    if trouble is Trouble.NOT_FREE:
        return f"for request `{wanted.name}`, {node.name} has {has} of {needs} matching devices free{ending}"
    if has or detail:
        return f"for request `{wanted.name}`, {node.name} has only {has} of {needs} matching devices{ending}"
    selected = " that its selectors match" if wanted.selectors or wanted.capacity else ""
    return (
        f"for request `{wanted.name}`, {node.name} has no device of the class {wanted.class_name}{selected}"
    )
