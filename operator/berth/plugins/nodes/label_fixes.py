"""Fixes to the node labels that a pod demands."""

from functools import partial

import numpy as np

from berth.model.pods.constraints import NodeConstraint
from berth.model.values.checking import nearest
from berth.model.values.selector import NodeTerm, Requirement, Selector
from berth.plugins import Cluster, Node, Pod
from berth.plugins.api import Fix
from berth.plugins.fixable import respecified

_MOST_COMPARED = 500
"""Beyond this many values, a label is a name, and a near miss says nothing."""
_MOST_MISSING = 3
"""More labels than this that no node has are no typo, and the search for each visits every node."""


def corrected_label(pod: Pod, cluster: Cluster) -> Fix | None:
    """Suggests a similar label for one that the pod demands and no node has, which is usually a typo."""
    nodes, required = cluster.nodes, pod.spec.required_nodes
    if np.count_nonzero(nodes.matching(required)):
        return None
    only_term = required.terms[0].labels.requirements if required.terms and len(required.terms) == 1 else ()
    missing = [
        r for r in (*required.selector.requirements, *only_term) if r.values and _on_no_node(r, cluster)
    ]
    if len(missing) > _MOST_MISSING:
        return None
    for wanted in missing:
        value = min(wanted.values)
        if meant := nodes.by_layout(("meant", wanted), partial(_meant, wanted.key, value, cluster)):
            better = meant[1] if meant[0] == wanted.key else "=".join(meant)
            text = f"no node has the label `{wanted.key}={value}`; did you mean `{better}`?"
            edited = _edited(required, wanted, (Requirement(meant[0], "In", frozenset({meant[1]})),))
            return Fix("correct label", (wanted, *meant), text, respecified(pod, required_nodes=edited))
    return None


def dropped_label(pod: Pod, node: Node, cluster: Cluster) -> Fix | None:
    def unmet(selector: Selector) -> list[Requirement]:
        return [r for r in selector.requirements if not r.accepts(node.labels.get(r.key))]

    required = pod.spec.required_nodes
    terms = (t for t in required.terms or () if t.fields.matches({"metadata.name": node.name}))
    dropped = unmet(required.selector) + min((unmet(term.labels) for term in terms), key=len, default=[])
    if not dropped or not (wanted := dropped[0]).key or (wanted.operator == "In" and not wanted.values):
        return None
    if wanted.operator != "In":
        text = f"drop its node affinity's condition on `{wanted.key}`"
    elif _on_no_node(wanted, cluster):
        text = f"no node has the label `{wanted.key}={min(wanted.values)}`, so stop requiring it"
    else:
        text = f"stop requiring the label `{wanted.key}={min(wanted.values)}`"
    return Fix("drop label", wanted, text, respecified(pod, required_nodes=_edited(required, wanted, ())))


def _on_no_node(wanted: Requirement, cluster: Cluster) -> bool:
    return wanted.operator == "In" and not np.count_nonzero(cluster.nodes.matching(Selector((wanted,))))


def _meant(key: str, value: str, cluster: Cluster) -> tuple[str, ...]:
    domains = cluster.nodes.label(key)
    present = [str(domains.values[code]) for code in np.unique(domains.codes) if code]
    if present:
        better = nearest(value, present) if len(present) <= _MOST_COMPARED else None
        return () if better is None else (key, better)
    keys = {other for node in cluster.nodes for other, held in node.labels.items() if held == value}
    better = nearest(key, sorted(keys)) or next((k for k in sorted(keys) if k.endswith(f"/{key}")), None)
    return () if better is None else (better, value)


def _edited(required: NodeConstraint, old: Requirement, new: tuple[Requirement, ...]) -> NodeConstraint:
    def edit(selector: Selector) -> Selector:
        requirements: list[Requirement] = []
        for requirement in selector.requirements:
            if requirement == old:
                requirements.extend(new)
            else:
                requirements.append(requirement)
        return Selector(tuple(requirements))

    terms = required.terms and tuple(NodeTerm(edit(term.labels), term.fields) for term in required.terms)
    return NodeConstraint(edit(required.selector), terms)
