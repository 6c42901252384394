"""Looks for an allocation by trial and error, with the checker and without Berth.

It is for pods that kube-scheduler fails outright, where nothing else says which nodes could serve them. It
tries only whole devices and a limited number of choices, so it may miss an allocation, but never invents one.
"""

from collections.abc import Iterator
from itertools import combinations, islice, product

from berth.testing.builders import Manifest
from tests.conformance.question import Question
from tests.support.allocations import Inventory, Rule, claim_names, judge_allocation
from tests.support.allocations.selectors import passes
from tests.support.allocations.shares import share_of

_MOST_CHOICES, _MOST_TRIES = 20, 200
_FORMALITIES = {Rule.CONFIG, Rule.COPY, Rule.REACH, Rule.PREFERENCE}
"""These rules judge how an allocation is written or which one is best, and not whether there is one."""


def has_allocation(node: Manifest, question: Question) -> bool:
    spec, namespace = question.pod["spec"], question.pod["metadata"]["namespace"]
    containers = spec.get("initContainers", []) + spec["containers"]
    if question.nominees() or any(each["resources"].get("limits") for each in containers):
        return False
    claims = (question.get("ResourceClaim", name, namespace) for name in set(claim_names(question.pod)))
    pending = [claim for claim in claims if "allocation" not in claim["status"]]
    before = _inventory(question)
    for allocated in islice(product(*(_versions(claim, node, before) for claim in pending)), _MOST_TRIES):
        after = _inventory(question.changed(allocated))
        faults = (fault for claim in allocated for fault in judge_allocation(claim, node, after))
        if all(fault.rule in _FORMALITIES for fault in faults):
            return True
    return False


def _inventory(question: Question) -> Inventory:
    return Inventory(*map(question.all, ("DeviceClass", "ResourceSlice", "ResourceClaim", "DeviceTaintRule")))


def _versions(claim: Manifest, node: Manifest, inventory: Inventory) -> Iterator[Manifest]:
    """The claim with each choice of devices."""
    requests = claim["spec"]["devices"]["requests"]
    choices = (islice(_choices(request, node, inventory), _MOST_CHOICES) for request in requests)
    for chosen in islice(product(*choices), _MOST_TRIES):
        results = [result for each in chosen for result in each]
        yield claim | {"status": {"allocation": {"devices": {"results": results}}}}


def _choices(request: Manifest, node: Manifest, inventory: Inventory) -> Iterator[list[Manifest]]:
    alternatives = {f"{request['name']}/{each['name']}": each for each in request.get("firstAvailable", ())}
    for name, wanted in (alternatives or {request["name"]: request["exactly"]}).items():
        of_class = inventory.classes[wanted["deviceClassName"]]["spec"].get("selectors", [])
        results = [
            dict(zip(("driver", "pool", "device"), device.key, strict=True))
            | {"request": name, "adminAccess": wanted.get("adminAccess")}
            for device in inventory.devices.values()
            if device.is_on(node)
            and passes(of_class + wanted.get("selectors", []), device) is True
            and share_of(wanted, device) is not None
        ]
        count = len(results) if wanted.get("allocationMode") == "All" else wanted.get("count", 1)
        yield from map(list, combinations(results, count))
