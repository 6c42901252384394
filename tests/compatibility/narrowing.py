"""What today's surface has lost of a recorded one. A surface is entries by name, in sections."""

from collections.abc import Iterator
from inspect import Parameter, Signature, signature

Surface = dict[str, dict[str, object]]

_FLOORS = {"minimum", "minLength", "minItems", "minProperties"}
_CEILINGS = {"maximum", "maxLength", "maxItems", "maxProperties"}
# Lists that may grow, and lists that may shrink.
_OFFERS = {"bases", "categories", "columns", "labels", "shortNames", "subresources", "values"}
_DEMANDS = {"required", "rules", "typed"}
# Traits that may come, and then must stay as they are.
_GIFTS = {"default", "nullable", "repeats", "variable", "x-kubernetes-preserve-unknown-fields"}
_RESTRICTIONS = {"format", "pattern"}
_INT_OR_STRING = "x-kubernetes-int-or-string"


def losses(promised: Surface, present: Surface) -> list[str]:
    found = []
    for section, entries in promised.items():
        for name, old in entries.items():
            if name not in present.get(section, {}):
                found.append(f"{section}: {name} is gone")
            else:
                found += (f"{section}: {name}: {how}" for how in _narrowings(old, present[section][name]))
    return found


def _narrowings(old: object, new: object) -> Iterator[str]:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        if old != new:
            yield f"was {old!r}, and is {new!r}"
        return
    if old.get(_INT_OR_STRING) and not new.keys() & {_INT_OR_STRING, "type", "anyOf"}:
        old, new = _for_integers_and_strings(old), _for_integers_and_strings(new)
    for trait in sorted(old.keys() | new.keys()):
        if not _keeps(trait, old.get(trait), new.get(trait)):
            yield f"{trait} was {old.get(trait)!r}, and is {new.get(trait)!r}"


def _for_integers_and_strings(traits: dict) -> dict:
    """A field that took only these may drop its type. Rules about other values then narrow nothing."""
    idle = {_INT_OR_STRING, "anyOf", "maxItems", "maxProperties"}
    refused = traits.get("not", {})
    if refused.keys() == {"enum"} and all(isinstance(each, bool | list | dict) for each in refused["enum"]):
        idle.add("not")
    return {trait: value for trait, value in traits.items() if trait not in idle}


def _keeps(trait: str, old, new) -> bool:
    if old == new:
        return True
    if trait in _OFFERS:
        return set(old or ()) <= set(new or ())
    if trait in _DEMANDS:
        return set(new or ()) <= set(old or ())
    if old is None:
        return trait in _GIFTS
    if new is None:
        return trait in {"enum", *_FLOORS, *_CEILINGS, *_RESTRICTIONS}
    if trait == "call":
        return _takes_every_call(_parsed(old), _parsed(new))
    if trait == "enum":
        return set(old) <= set(new)
    return (trait in _FLOORS and new < old) or (trait in _CEILINGS and new > old)


def _parsed(call: str) -> Signature:
    return signature(eval(f"lambda {call[1:-1]}: None", {}))


def _takes_every_call(old: Signature, new: Signature) -> bool:
    """Tries the longest and the shortest call, each by position and by keyword."""
    every = list(old.parameters.values())
    needed = [p for p in every if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    by_keyword = [p for p in every if p.kind != p.VAR_POSITIONAL]
    calls = [(every, Parameter.VAR_POSITIONAL), (needed, Parameter.VAR_POSITIONAL)]
    calls += [(by_keyword, Parameter.POSITIONAL_ONLY), (needed, Parameter.POSITIONAL_ONLY)]
    defaults = all(
        new.parameters.get(p.name, p).default == p.default for p in every if p.default is not p.empty
    )
    return defaults and all(_takes(new, *call) for call in calls)


def _takes(new: Signature, given: list[Parameter], last_positional: int) -> bool:
    """Whether the call binds, with no argument landing in the place of another."""
    args = [p for p in given if p.kind <= last_positional]
    try:
        bound = new.bind(*args, **{p.name: p for p in given if p not in args})
    except TypeError:
        return False
    for name, value in bound.arguments.items():
        if isinstance(value, Parameter) and value.name != name and value.kind != value.POSITIONAL_ONLY:
            return False
        # What `*rest` swallows must not also have a parameter of its own, which would keep its default.
        if isinstance(value, tuple) and any(p.name != name and p.name in new.parameters for p in value):
            return False
    return True
