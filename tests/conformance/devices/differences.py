"""The deliberate differences in allocating devices, and how often each may excuse a decision.

Either kube-scheduler fails a whole pod for what is wrong with one node, or it misses an allocation that
exists. The checker has the last word on any allocation that Berth makes in its place.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

from berth.model.nodes.node import HOSTNAME
from berth.testing import pod
from berth.testing.builders import Manifest
from tests.conformance.answer import Answer
from tests.conformance.compare import alike
from tests.conformance.devices.witness import has_allocation
from tests.conformance.dice import GPU
from tests.conformance.differences import Excuse
from tests.conformance.question import Question, named, with_spec
from tests.support.allocations import Inventory, claim_names

_Edit = Callable[[Question, Answer], Iterator[Answer]]
_ELSEWHERE = "resourceclaim not available on the node"
_NO_DEVICES = "cannot allocate all claims"
_INCOMPLETE = re.compile(r"asks for all devices, but resource pool \S+ is currently being updated")
_CONSTRAINED = re.compile(r"cannot add device \S+ because a claim constraint would not be satisfied")


def _fails_the_pod(error: re.Pattern) -> _Edit:
    def edit(question: Question, answer: Answer) -> Iterator[Answer]:
        if not error.search(question.oracle.message or ""):
            return
        # The oracle says nothing of any node here, so both what Berth accepts and what it rejects is checked.
        rejected = (node for node in question.all("Node") if answer.reasons.get(named(node)) == [_NO_DEVICES])
        overlooked = any(has_allocation(node, question) for node in rejected)
        if not overlooked and _can_allocate_on(answer.feasible, question):
            yield Answer(message=question.oracle.message)

    return edit


def _misses_nodes(has_cause: Callable[[Question, Manifest], bool]) -> _Edit:
    def edit(question: Question, answer: Answer) -> Iterator[Answer]:
        oracle = question.oracle
        affected = {named(node) for node in question.all("Node") if has_cause(question, node)}
        missed = affected & set(answer.feasible) - {oracle.node, *oracle.feasible}
        # The message counts these nodes under another reason, and does not say which they are.
        pinned = sorted(node for node in affected if answer.reasons.get(node) == [_ELSEWHERE])
        if _can_allocate_on(missed, question):
            for count in range(0 if missed else 1, len(pinned) + 1):
                yield _without(missed.union(pinned[:count]), answer, oracle)

    return edit


def _without(nodes: set[str], answer: Answer, oracle: Answer) -> Answer:
    reasons = answer.reasons | {node: [_NO_DEVICES] for node in nodes}
    if feasible := [node for node in answer.feasible if node not in nodes]:
        return replace(
            answer,
            feasible=feasible,
            reasons=reasons,
            node=oracle.node if answer.node in nodes else answer.node,
        )
    counts = Counter(reason for each in reasons.values() for reason in each)
    entries = ", ".join(sorted(f"{count} {reason}" for reason, count in counts.items()))
    return Answer(message=f"0/{len(reasons)} nodes are available: {entries}.", reasons=reasons)


def _takes_zero_for_a_device_plugin(question: Question) -> Iterator[Question]:
    """So each such node is given one, and a pod that uses it up."""
    changed = []
    for node in _with_zero(question):
        status = node["status"] | {"allocatable": node["status"]["allocatable"] | {GPU: "1"}}
        user = pod(f"user-{named(node)}", namespace="blue", on=named(node), resources={GPU: 1}, priority=0)
        changed += [node | {"status": status}, user]
    if GPU in str(question.pod["spec"]):
        yield from question.having(changed)


def _zero_acts_as_absent(question: Question, own: Answer, _: Answer) -> bool:
    def bare(node: Manifest) -> Manifest:
        return node | {
            "status": {"allocatable": {k: v for k, v in node["status"]["allocatable"].items() if k != GPU}}
        }

    return alike(own, question.changed(map(bare, _with_zero(question))).ask())


def _with_zero(question: Question) -> list[Manifest]:
    return [node for node in question.all("Node") if node["status"]["allocatable"].get(GPU) == "0"]


def _can_allocate_on(nodes: list[str] | set[str], question: Question) -> bool:
    def answer_on(node: str) -> Answer:
        selector = question.pod["spec"].get("nodeSelector", {}) | {HOSTNAME: node}
        return question._replace(pod=with_spec(question.pod, nodeSelector=selector)).ask()

    return all((answer := answer_on(node)).node == node and not answer.faults for node in nodes)


def _wanted(question: Question) -> list[Manifest]:
    namespace = question.pod["metadata"]["namespace"]
    claims = (question.get("ResourceClaim", name, namespace) for name in claim_names(question.pod))
    return [claim["spec"]["devices"] for claim in claims if "allocation" not in claim["status"]]


def _asks_for_admin_access(question: Question, _: Manifest) -> bool:
    return any(
        r.get("exactly", {}).get("adminAccess") for each in _wanted(question) for r in each["requests"]
    )


def _asks_a_device_plugin_too(question: Question, node: Manifest) -> bool:
    """Once a pod needs any device, it gets one for what the node's device plugin gives it as well."""
    containers = question.pod["spec"].get("initContainers", []) + question.pod["spec"]["containers"]
    asked = {name for each in containers for name in each["resources"].get("limits", ())}
    needs_more = len(asked) > 1 or "resourceClaims" in question.pod["spec"]
    return needs_more and GPU in asked and GPU in node["status"]["allocatable"]


def _may_leak_counters(question: Question, node: Manifest) -> bool:
    """It draws a device's counters, and keeps them drawn if a taint or a constraint then bars the device."""
    inventory = Inventory([], question.all("ResourceSlice"), [], question.all("DeviceTaintRule"))
    counted = [d for d in inventory.devices.values() if "consumesCounters" in d.spec and d.is_on(node)]
    is_constrained = any("constraints" in each for each in _wanted(question))
    return any(is_constrained or inventory.taints_of(device) for device in counted)


EXCUSES = (
    Excuse(
        "an extended resource of which a node has zero",
        0.02,
        _takes_zero_for_a_device_plugin,
        _zero_acts_as_absent,
    ),
    Excuse("a device plugin's resource beside a claim", 0.003, edit=_misses_nodes(_asks_a_device_plugin_too)),
    Excuse("admin access to a device in use", 0.015, edit=_misses_nodes(_asks_for_admin_access)),
    Excuse("the counters of a device that was passed over", 0.002, edit=_misses_nodes(_may_leak_counters)),
    Excuse("all devices, beside an incomplete pool", 0.035, edit=_fails_the_pod(_INCOMPLETE)),
    Excuse("all devices, against a constraint", 0.005, edit=_fails_the_pod(_CONSTRAINED)),
)
