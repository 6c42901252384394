"""For each filter, the least change that would lift its rejection of one node."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from berth.model.checking import nearest
from berth.model.constraints import NodeConstraint
from berth.model.node import Node
from berth.model.pod import Pod
from berth.model.quantity import MEMORY, PODS, STORAGE, spelled
from berth.model.selector import NodeTerm, Requirement, Selector
from berth.model.taint import Toleration, untolerated
from berth.plugins import Cluster, Plugin, Rejection
from berth.plugins.inter_pod_affinity import NO_COMPANY, UNWELCOME, InterPodAffinity
from berth.plugins.node_affinity import MISMATCH, NodeAffinity
from berth.plugins.node_ports import NodePorts
from berth.plugins.node_resources_fit import NodeResourcesFit
from berth.plugins.node_unschedulable import NodeUnschedulable
from berth.plugins.pod_topology_spread import PodTopologySpread
from berth.plugins.policy_node_selector import PolicyNodeSelector
from berth.plugins.taint_toleration import HARD, TaintToleration

CONDITIONS = "node.kubernetes.io/"
"""Kubernetes' own taints, for nodes that are unwell."""
_MOST_COMPARED = 500
"""Beyond this many values, a label is a name, and a near miss says nothing."""


class Fix(NamedTuple):
    kind: str
    subject: Any
    text: str


@dataclass
class Repair:
    """A pod on its way to fitting. It lives inside a trial, since some fixes remove other pods."""

    pod: Pod
    cluster: Cluster
    fixes: list[Fix] = field(default_factory=list)
    settled: set[Plugin] = field(default_factory=set)
    """Filters that a fix to the node has satisfied. Nothing else depends on those fixes."""

    def change(self, fix: Fix, **spec: Any) -> None:
        self.fixes.append(fix)
        self.pod = replace(self.pod, spec=replace(self.pod.spec, **spec))

    def settle(self, plugin: Plugin, *fixes: Fix) -> None:
        self.fixes += fixes
        self.settled.add(plugin)


def correct_labels(repair: Repair) -> None:
    """Deals with labels that the pod demands and no node has, which are usually slips."""
    nodes, required = repair.cluster.nodes, repair.pod.spec.required_nodes
    if np.count_nonzero(nodes.matching(required)):
        return
    only_term = (
        required.terms[0].labels.requirements if len(required.terms or ()) == 1 and required.terms else ()
    )
    for wanted in (*required.selector.requirements, *only_term):
        if (
            wanted.operator != "In"
            or not wanted.values
            or np.count_nonzero(nodes.matching(Selector((wanted,))))
        ):
            continue
        value = min(wanted.values)
        meant = nodes.by_layout(("meant", wanted), partial(_meant, wanted.key, value, repair.cluster))
        if meant:
            better = meant[1] if meant[0] == wanted.key else "=".join(meant)
            text = f"no node has the label `{wanted.key}={value}`; did you mean `{better}`?"
            corrected = Requirement(meant[0], "In", frozenset({meant[1]}))
            edited = _edited(repair.pod.spec.required_nodes, wanted, (corrected,))
            repair.change(Fix("correct label", (wanted, *meant), text), required_nodes=edited)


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
        return Selector(tuple(each for r in selector.requirements for each in (new if r == old else (r,))))

    terms = required.terms and tuple(NodeTerm(edit(term.labels), term.fields) for term in required.terms)
    return NodeConstraint(edit(required.selector), terms)


def _uncordon(repair: Repair, node: Node, plugin: Plugin, _: Rejection) -> None:
    repair.settle(plugin, Fix("uncordon", None, f"uncordon {node.name}"))


def _tolerate(repair: Repair, node: Node, plugin: Plugin, _: Rejection) -> None:
    tolerations = repair.pod.spec.tolerations
    keys = sorted({taint.key for taint in untolerated(node.taints, tolerations, HARD)})
    if node.cordoned and keys == ["node.kubernetes.io/unschedulable"]:
        # Kubernetes adds this taint to a cordoned node, and takes it off with the cordon.
        repair.settle(plugin)
        return
    keys = [key for key in keys if not (node.cordoned and key == "node.kubernetes.io/unschedulable")]
    if sick := [key for key in keys if key.startswith(CONDITIONS)]:
        # Nobody should be told to run on a node that is down.
        state = " and ".join(key.removeprefix(CONDITIONS) for key in sick)
        repair.fixes.append(Fix("repair", sick, f"repair {node.name}, which is tainted {state}"))
        repair.pod = replace(
            repair.pod,
            spec=replace(
                repair.pod.spec, tolerations=(*tolerations, *(Toleration(k, "Exists") for k in sick))
            ),
        )
        return
    text = f"tolerate the taint{'s' * (len(keys) > 1)} {_listed(keys)}"
    repair.change(
        Fix("tolerate", keys, text), tolerations=(*tolerations, *(Toleration(k, "Exists") for k in keys))
    )


def _relax_node_affinity(repair: Repair, node: Node, _: Plugin, rejection: Rejection) -> None:
    def unmet(selector: Selector) -> list[Requirement]:
        return [r for r in selector.requirements if not r.accepts(node.labels.get(r.key))]

    required = repair.pod.spec.required_nodes
    terms = (t for t in required.terms or () if t.fields.matches({"metadata.name": node.name}))
    dropped = unmet(required.selector) + min((unmet(term.labels) for term in terms), key=len, default=[])
    if (
        rejection.reason != MISMATCH
        or not dropped
        or not dropped[0].key
        or (dropped[0].operator == "In" and not dropped[0].values)
    ):
        return
    wanted = dropped[0]
    named = f"`{wanted.key}={min(wanted.values)}`" if wanted.operator == "In" else f"`{wanted.key}`"
    nowhere = wanted.operator == "In" and not np.count_nonzero(
        repair.cluster.nodes.matching(Selector((wanted,)))
    )
    text = (
        f"no node has the label {named}, so stop requiring it"
        if nowhere
        else f"stop requiring the label {named}"
    )
    if wanted.operator != "In":
        text = f"drop its node affinity's condition on {named}"
    repair.change(Fix("drop label", wanted, text), required_nodes=_edited(required, wanted, ()))


def _widen_policy(repair: Repair, node: Node, plugin: Plugin, _: Rejection) -> None:
    assert isinstance(plugin, PolicyNodeSelector)
    text = f"widen the nodeSelector of SchedulingPolicy {plugin.policy} to {node.name}"
    repair.settle(plugin, Fix("widen policy", plugin.policy, text))


def _move_port(repair: Repair, node: Node, _: Plugin, __: Rejection) -> None:
    own = repair.pod.spec.host_ports
    held = {port.port for other in _neighbours(repair, node) for port in other.spec.host_ports}
    if taken := sorted(held.intersection(port.port for port in own)):
        text = f"use another host port than {' and '.join(map(str, taken))}"
        repair.change(Fix("move port", taken, text), host_ports=tuple(p for p in own if p.port not in taken))


def _add_resources(repair: Repair, node: Node, plugin: Plugin, _: Rejection) -> None:
    assert isinstance(plugin, NodeResourcesFit)
    neighbours, short = _neighbours(repair, node), {}
    for resource, amount in plugin.demands(repair.pod):
        used = (
            len(neighbours) if resource == PODS else sum(other.held.get(resource, 0) for other in neighbours)
        )
        if (lack := used + amount - node.allocatable.get(resource, 0)) > 0:
            short[resource] = -(-lack // 2**20) * 2**20 if resource in (MEMORY, STORAGE) else lack
    amounts = (
        f"room for {n} more pod{'s' * (n > 1)}" if name == PODS else f"{spelled(name, n)} more {name}"
        for name, n in short.items()
    )
    repair.settle(
        plugin, *[Fix("add resources", short, f"{node.name} needs {' and '.join(amounts)}")] * bool(short)
    )


def _relax_spread(repair: Repair, node: Node, plugin: Plugin, _: Rejection) -> None:
    pod, row = repair.pod, repair.cluster.nodes.row(node.name)

    def fails(*spread: Any) -> bool:
        probe = replace(pod, spec=replace(pod.spec, spread=spread))
        return any(rejection.nodes[row] for rejection in plugin.filter(probe, repair.cluster))

    hard = [constraint for constraint in pod.spec.spread if constraint.required]
    if not hard:
        return
    culprit = next((constraint for constraint in hard if fails(constraint)), hard[0])
    looser = (replace(culprit, max_skew=culprit.max_skew + more) for more in (1, 2, 3))
    eased = next(
        (constraint for constraint in looser if not fails(constraint)), replace(culprit, required=False)
    )
    how = f"maxSkew: {eased.max_skew}" if eased.required else "whenUnsatisfiable: ScheduleAnyway"
    fix = Fix(
        "ease spread",
        (pod.spec.spread.index(culprit), eased),
        f"give its spread over `{eased.topology_key}` {how}",
    )
    repair.change(fix, spread=tuple(eased if each is culprit else each for each in pod.spec.spread))


def _relax_pod_affinity(repair: Repair, node: Node, _: Plugin, rejection: Rejection) -> None:
    pod, cluster = repair.pod, repair.cluster
    if rejection.reason != UNWELCOME:
        attracts = rejection.reason == NO_COMPANY
        kept = tuple(
            term for term in pod.spec.pod_terms if term.weight is not None or term.attracts != attracts
        )
        text = f"make its required pod {'affinity' if attracts else 'anti-affinity'} a preference"
        repair.change(Fix("soften affinity", attracts, text), pod_terms=kept)
    elif hostile := {other.uid: other for other in _hostile(pod, node, cluster)}:
        # Its event may name only pods that its reader can see anyway.
        own = [other.name for other in hostile.values() if other.namespace == pod.namespace]
        who = f"{len(hostile)} pod{'s' * (len(hostile) > 1)}"
        who = _listed(own) if len(own) == len(hostile) <= 2 else who
        repair.fixes.append(
            Fix("remove pods", list(hostile), f"move {who}, whose anti-affinity keeps it off {node.name}")
        )
        for uid in hostile:
            cluster.delete(uid)


def _hostile(pod: Pod, node: Node, cluster: Cluster) -> Iterator[Pod]:
    for term in cluster.pods.terms_about(pod):
        domain = node.labels.get(term.topology_key)
        for name in (
            cluster.pods.holders(term)
            if term.weight is None and not term.attracts and domain is not None
            else ()
        ):
            host = cluster.nodes.get(name)
            if host is not None and host.labels.get(term.topology_key) == domain:
                yield from (other for other in cluster.pods.on(name) if term in other.spec.pod_terms)


def _neighbours(repair: Repair, node: Node) -> list[Pod]:
    return [*repair.cluster.pods.on(node.name), *repair.cluster.nominations.ahead_of(repair.pod, node.name)]


def _listed(names: Iterable[str]) -> str:
    return " and ".join(f"`{name}`" for name in names)


Fixer = Callable[[Repair, Node, Plugin, Rejection], None]

# How large a change each is. One that changes nothing means that it has no fix.
FIXERS: dict[type[Plugin], tuple[float, Fixer]] = {
    NodeResourcesFit: (1.0, _add_resources),
    NodeUnschedulable: (2.0, _uncordon),
    PodTopologySpread: (2.2, _relax_spread),
    TaintToleration: (2.4, _tolerate),
    NodePorts: (2.6, _move_port),
    InterPodAffinity: (3.0, _relax_pod_affinity),
    NodeAffinity: (4.0, _relax_node_affinity),
    PolicyNodeSelector: (6.0, _widen_policy),
}
