"""Whether label selectors can match the same object. Exact for In, NotIn, Exists and DoesNotExist."""

from berth.model.values.selector import Requirement, Selector

_OPPOSITE = {"In": "NotIn", "NotIn": "In", "Exists": "DoesNotExist", "DoesNotExist": "Exists"}
_UNNAMED = "no label has this value"


def satisfiable(selector: Selector) -> bool:
    """Whether any set of labels matches the selector.

    For each key, it is enough to try the values that are named, one that is not, and no value at all.
    """
    for key in {requirement.key for requirement in selector.requirements}:
        about = [requirement for requirement in selector.requirements if requirement.key == key]
        values = {None, _UNNAMED}.union(*(requirement.values for requirement in about))
        if not any(all(requirement.accepts(value) for requirement in about) for value in values):
            return False
    return True


def implies(narrow: Selector, wide: Selector) -> bool:
    """Whether everything that `narrow` matches, `wide` matches too."""
    opposites = (Requirement(r.key, _OPPOSITE[r.operator], r.values) for r in wide.requirements)
    return not any(satisfiable(narrow & Selector((opposite,))) for opposite in opposites)
