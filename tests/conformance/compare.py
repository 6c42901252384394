"""Where two answers for a pod differ."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from berth.testing.builders import Manifest
from tests.conformance.answer import Answer

_ACCOUNT_OF_PREEMPTION = re.compile(
    r"(?<=\.) ((no new claims to deallocate|still not schedulable), preemption: .*|not found"
    r"|deallocation of ResourceClaim completed.*)$"
)
_MISSING_KEY = re.compile(r".*(no such key: \w+).*")


def rejection(oracle: Answer) -> str:
    return _ACCOUNT_OF_PREEMPTION.sub("", oracle.message or "")


def disagreements(pod: Manifest, oracle: Answer, berth: Answer) -> list[str]:
    return [
        f"{what}: kube-scheduler has {theirs!r}, Berth has {ours!r}"
        for what, theirs, ours in _pairs(pod, oracle, berth)
        if theirs != ours
    ]


def alike(first: Answer, second: Answer) -> bool:
    """Whether two of Berth's answers differ at most in which of the equally good nodes they chose."""
    if first.node and second.node and first.node != second.node:
        totals = [sum(scores.get(a.node, 0) for scores in first.scores.values()) for a in (first, second)]
        if totals[0] == totals[1]:
            second = replace(second, node=first.node, volumes=first.volumes)
    if first.nominated and second.nominated and not (first.victims or second.victims):
        second = replace(second, nominated=first.nominated)
    return replace(first, reasons={}) == replace(second, reasons={})


def _pairs(pod: Manifest, oracle: Answer, berth: Answer) -> Iterator[tuple[str, object, object]]:
    # Each words a selector's error in its own way.
    yield "message", *(_MISSING_KEY.sub(r"\1", text) for text in (rejection(oracle), berth.message or ""))
    yield "faults in the allocation", [], berth.faults
    yield "nominated node", oracle.nominated, berth.nominated
    yield "victims", oracle.victims, berth.victims
    yield "volumes", oracle.volumes, berth.volumes
    if not oracle.feasible:
        # Nothing was scored: at most one node fits, or the pod went straight to its nominated node.
        yield "node", oracle.node, berth.node
        if oracle.node is None or oracle.node != pod["status"].get("nominatedNodeName"):
            yield "feasible nodes", [oracle.node] if oracle.node else [], berth.feasible
        return
    yield "feasible nodes", sorted(oracle.feasible), sorted(berth.feasible)
    totals: Counter[str] = Counter()
    for plugin in sorted(oracle.scores.keys() | berth.scores.keys()):
        # A plugin that is skipped adds as much as one that gives 0.
        theirs, ours = (
            {node: answer.scores.get(plugin, {}).get(node, 0) for node in sorted(answer.feasible)}
            for answer in (oracle, berth)
        )
        totals.update(theirs)
        yield f"{plugin} scores", theirs, ours
    best = [node for node in oracle.feasible if totals[node] == max(totals.values())]
    if berth.node not in best:
        yield "best nodes", best, berth.node
