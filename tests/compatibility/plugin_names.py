"""The built-in plugins and their arguments, as far as `berth policy check` accepts them."""

from collections.abc import Iterable, Iterator

from berth.plugins import Plugin
from berth.testing import policy
from tests.support.command import berth_command, listed
from tests.support.parts import REQUIRED, expression

_CPU = [{"name": "cpu", "weight": 1}]
_SHAPE = {"shape": [{"utilization": 0, "score": 0}, {"utilization": 100, "score": 10}]}
_SPREAD = [{"topologyKey": "rack", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]
_TERMS = {"nodeSelectorTerms": [{"matchExpressions": [expression("pool", "In", "a")]}]}
_ARGUMENTS = {
    "NodeResourcesFit": {
        "scoringStrategy LeastAllocated": {"scoringStrategy": {"type": "LeastAllocated", "resources": _CPU}},
        "scoringStrategy MostAllocated": {"scoringStrategy": {"type": "MostAllocated"}},
        "scoringStrategy RequestedToCapacityRatio": {
            "scoringStrategy": {"type": "RequestedToCapacityRatio", "requestedToCapacityRatio": _SHAPE}
        },
        "ignoredResources": {"ignoredResources": ["example.com/gpu"]},
        "ignoredResourceGroups": {"ignoredResourceGroups": ["example.com"]},
    },
    "NodeResourcesBalancedAllocation": {"resources": {"resources": _CPU}},
    "NodeAffinity": {"addedAffinity": {"addedAffinity": {REQUIRED: _TERMS}}},
    "PodTopologySpread": {
        "defaultingType": {"defaultingType": "System"},
        "defaultConstraints": {"defaultingType": "List", "defaultConstraints": _SPREAD},
    },
    "InterPodAffinity": {
        "hardPodAffinityWeight": {"hardPodAffinityWeight": 100},
        "ignorePreferredTermsOfExistingPods": {"ignorePreferredTermsOfExistingPods": True},
    },
    "NodeLoad": {"resources": {"resources": _CPU}},
    "Fragmentation": {"resource": {"resource": "example.com/gpu"}, "shapes": {"shapes": 1024}},
}


def plugin_names(known: Iterable[str] = ()) -> dict[str, dict]:
    """Tries the `known` names, and that of every plugin class that is loaded."""
    _accepted([{"name": "NodeName"}])  # Loads the built-in classes.
    names, entries = sorted({*known, *_class_names(Plugin)}), {}
    for name, exists in zip(names, _accepted([{"name": name} for name in names]), strict=True):
        if exists:
            uses = {label: {"args": args} for label, args in _ARGUMENTS.get(name, {}).items()}
            uses["enabled: false"] = {"enabled": False}
            verdicts = _accepted([{"name": name} | use for use in uses.values()])
            taken = [label for label, valid in zip(uses, verdicts, strict=True) if valid]
            entries[name] = {"values": taken} if taken else {}
    return entries


def _accepted(plugins: list[dict]) -> list[bool]:
    policies = listed(*(policy(f"p{number}", plugins=[plugin]) for number, plugin in enumerate(plugins)))
    checked = berth_command("policy", "check", "-", "-o", "json", stdin=policies)
    return [each["valid"] for each in checked.json["policies"]]


def _class_names(base: type) -> Iterator[str]:
    for kind in base.__subclasses__():
        yield kind.__name__
        yield from _class_names(kind)
