"""The deliberate differences of docs/compatibility.md.

Each is recognised by giving Berth that one quirk of kube-scheduler's. It excuses a decision only if the two
answers then agree in full.
"""

import re
from dataclasses import replace
from itertools import combinations

from berth.plugins.defaults import DEFAULT_PLUGINS
from tests.conformance import quirks
from tests.conformance.answer import Answer
from tests.conformance.compare import disagreements
from tests.conformance.drive import Case
from tests.conformance.engine import Engine
from tests.conformance.setups import Setup

_FURTHER_PLUGIN = re.compile(r"plugin\(s\) \[(?:\w+ NodeAffinity|NodeAffinity \w+)\]")


def explain(setup: Setup, case: Case) -> tuple[str, ...]:
    """The fewest quirks with which Berth gives the oracle's answer. Empty if none do."""
    objects, pod, oracle = case
    # None at all comes first: if a fresh engine is enough, the fault is in Berth's incremental state.
    for names in (names for size in range(4) for names in combinations(_OF_FILTERS, size)):
        altered = dict(objects)
        plugins = {
            plugin.name: plugin for plugin in (*(kind() for kind in DEFAULT_PLUGINS), *setup.plugins())
        }
        for name in names:
            _OF_FILTERS[name](plugins, altered)
        engine = Engine(setup, list(plugins.values()))
        engine.follow(altered)
        answer = engine.answer(pod, oracle)
        for name, quirk in _OF_NOMINEES.items() if "nominatedNodeName" in pod["status"] else ():
            if answer.message and (changed := quirk(setup, case, answer)) != answer:
                answer, names = changed, (*names, name)
        if not disagreements(pod, oracle, answer):
            return names
    return ()


def _keeps_a_useless_nomination(setup: Setup, case: Case, answer: Answer) -> Answer:
    objects, pod, oracle = case
    node = pod["status"]["nominatedNodeName"]
    refused = not answer.message.partition(": ")[2][:1].isdigit()
    if refused or pod["spec"].get("preemptionPolicy") == "Never":
        return replace(answer, nominated=answer.nominated or node)
    if "terminating pod on the nominated node" in (oracle.message or ""):
        # Waiting there is useless if the pod would not fit even with the node to itself.
        emptied = Engine(setup)
        emptied.follow({key: o for key, o in objects.items() if o["kind"] != "Pod" or not _holds(o, node)})
        if node not in emptied.answer(pod, oracle).feasible:
            return replace(answer, nominated=node, victims=[])
    return answer


def _holds(pod: dict, node: str) -> bool:
    return node == (pod["spec"].get("nodeName") or pod["status"].get("nominatedNodeName"))


def _blames_a_further_plugin(setup: Setup, case: Case, answer: Answer) -> Answer:
    blamed = _FURTHER_PLUGIN.search(case[2].message or "")
    return (
        replace(answer, message=answer.message.replace("plugin(s) [NodeAffinity]", blamed[0]))
        if blamed
        else answer
    )


_OF_FILTERS = {
    "a nominee's anti-affinity": quirks.misses_nominees_anti_affinity,
    "a nominee's ReadWriteOncePod claim": quirks.misses_nominees_claims,
    "spread counts with victims and nominees": quirks.miscounts_spread_in_trials,
    "a volume that a node still has attached": quirks.counts_attachments_twice,
    "ephemeral volumes": quirks.skips_ephemeral_volumes,
    "matchFields in a volume's node affinity": quirks.ignores_fields_of_volumes,
    "the zone of an in-tree cloud volume": quirks.translates_zones,
}
_OF_NOMINEES = {
    "a nomination that the pod cannot use": _keeps_a_useless_nomination,
    "the message of a nominee that names its nodes": _blames_a_further_plugin,
}
