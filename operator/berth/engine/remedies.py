"""The smallest changes that would let a pod fit.

Arrays give every node a distance, from all the filters that reject it. The nearest node of each kind is
then repaired in a trial, one fix after another, until the filters accept it. So a remedy is known to work.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from berth.engine.filtering import Verdict, assess
from berth.engine.fixes import CONDITIONS, FIXERS, Fix, Repair, correct_labels
from berth.engine.profile import Profile
from berth.model.node import HOSTNAME, ZONE
from berth.model.pod import Pod
from berth.model.quantity import PODS
from berth.model.taint import CORDON
from berth.plugins import Cluster, Mask
from berth.plugins.node_affinity import MISMATCH, NodeAffinity
from berth.plugins.node_resources_fit import NodeResourcesFit
from berth.plugins.node_unschedulable import NodeUnschedulable
from berth.plugins.node_volume_limits import TOO_MANY
from berth.plugins.taint_toleration import HARD, TaintToleration
from berth.plugins.volume_binding import NO_SPACE, NO_VOLUME, OUT_OF_REACH, UNBOUND
from berth.plugins.volume_restrictions import CLAIM_IN_USE, DISK_CLASH
from berth.plugins.volume_zone import WRONG_ZONE

_MOST_FIXES = 8
_SPARE_TRIES = 2
_HINTS = {
    UNBOUND: "its claims must be bound first, so check their storage class and its provisioner",
    OUT_OF_REACH: "add a node that its volume's node affinity accepts",
    WRONG_ZONE: "add a node in its volume's zone",
    NO_VOLUME: "add a PersistentVolume that its claim can take, or a node where one can be provisioned",
    NO_SPACE: "ask for a smaller volume, or add storage",
    TOO_MANY: "add a node that can attach more volumes",
    CLAIM_IN_USE: "stop the pod that uses its ReadWriteOncePod claim",
    DISK_CLASH: "stop the pod that uses its disk",
}


class Remedy(NamedTuple):
    node: str | None
    """None for a hint, where what is missing is outside the pod and the nodes."""
    message: str
    fixes: tuple[Fix, ...] = ()


def find_remedies(pod: Pod, profile: Profile, cluster: Cluster, verdict: Verdict, limit: int) -> list[Remedy]:
    """The nearest first. `verdict` must say that the pod fits nowhere."""
    if not len(cluster.nodes):
        return [Remedy(None, "add a node")]
    if verdict.refusal is not None:
        hint = "create it" if verdict.refusal.endswith("not found") else _HINTS.get(verdict.refusal)
        return [Remedy(None, hint)] if hint else []
    start = Repair(pod, cluster)
    correct_labels(start)
    corrected = assess(start.pod, profile, cluster) if start.fixes else verdict
    remedies: dict[str, Remedy] = {}
    for tries, row in enumerate(_nearest_rows(start.pod, cluster, corrected)):
        if len(remedies) == limit or tries == limit + _SPARE_TRIES:
            break
        with cluster.trial():
            if remedy := _repaired(Repair(start.pod, cluster, list(start.fixes)), row, profile, corrected):
                remedies.setdefault(remedy.message, remedy)
    reasons = (rejection.reason for _, rejections in verdict.findings for rejection in rejections)
    hints = (Remedy(None, _HINTS[reason]) for reason in dict.fromkeys(reasons) if reason in _HINTS)
    return [*remedies.values(), *hints][:limit]


def remedy_on(pod: Pod, profile: Profile, cluster: Cluster, verdict: Verdict, row: int) -> Remedy | None:
    with cluster.trial():
        return _repaired(Repair(pod, cluster), row, profile, verdict)


def _nearest_rows(pod: Pod, cluster: Cluster, verdict: Verdict) -> Iterator[int]:
    """The nearest node for each combination of obstacles."""
    nodes = cluster.nodes
    distance, obstacles = np.zeros(len(nodes)), np.zeros(len(nodes), np.int64)
    for plugin, rejections in verdict.findings:
        rejected = np.logical_or.reduce([rejection.nodes for rejection in rejections])
        size: float | NDArray[np.float64] = FIXERS[type(plugin)][0] if type(plugin) in FIXERS else np.inf
        obstacles = obstacles * 3 + rejected
        if isinstance(plugin, NodeResourcesFit):
            size = size + _shortfall(pod, plugin, cluster)
        elif isinstance(plugin, TaintToleration):
            size = size * np.maximum(nodes.untolerated(pod.spec.tolerations, HARD) - nodes.cordoned, 0.1)
            size = size + 5 * nodes.by_layout("unwell", lambda: _unwell(cluster))
            obstacles = obstacles * 65599 + nodes.taints.codes * rejected
        elif isinstance(plugin, NodeAffinity):
            fixed = [rejection.nodes for rejection in rejections if rejection.reason != MISMATCH]
            for mask in fixed:
                distance[mask] = np.inf
        distance += np.where(rejected, size, 0)
    while np.isfinite(distance[row := int(distance.argmin())]):
        yield row
        distance[obstacles == obstacles[row]] = np.inf


def _unwell(cluster: Cluster) -> Mask:
    sets = cluster.nodes.taints
    return sets.among(
        ts for ts in sets.values if any(t.key.startswith(CONDITIONS) and t != CORDON for t in ts or ())
    )


def _shortfall(pod: Pod, fit: NodeResourcesFit, cluster: Cluster) -> NDArray[np.float64]:
    """As a share of what the pod asks. Room that can be freed is nearer than room that must be bought."""
    total = np.zeros(len(cluster.nodes))
    for resource, amount in fit.demands(pod):
        allocatable = cluster.nodes.allocatable(resource)
        total += ((cluster.pods.requested(resource) + amount - allocatable) / amount).clip(0, 2) * 0.4
        total += (allocatable < amount) * 2.0 + (allocatable == 0) * 4.0
    return total


def _repaired(repair: Repair, row: int, profile: Profile, verdict: Verdict) -> Remedy | None:
    cluster, original = repair.cluster, verdict
    node = cluster.nodes[row]
    for _ in range(_MOST_FIXES):
        standing = [
            (plugin, rejection)
            for plugin, rejections in verdict.findings
            for rejection in rejections
            if rejection.nodes[row] and plugin not in repair.settled
        ]
        if not standing:
            return (
                Remedy(node.name, _worded(repair, row, profile, original, verdict), tuple(repair.fixes))
                if repair.fixes
                else None
            )
        # Resources come last, since another fix may free some.
        plugin, rejection = min(standing, key=lambda pair: isinstance(pair[0], NodeResourcesFit))
        made = len(repair.fixes)
        if type(plugin) in FIXERS:
            FIXERS[type(plugin)][1](repair, node, plugin, rejection)
        if plugin not in repair.settled:
            if len(repair.fixes) == made:
                return None
            verdict = assess(repair.pod, profile, cluster)
    return None


def _worded(repair: Repair, row: int, profile: Profile, before: Verdict, after: Verdict) -> str:
    texts = [fix.text for fix in repair.fixes]
    message = texts[0]
    for previous, text in pairwise(texts):
        message += f" Then {text}" if previous.endswith("?") else f", and {text}"
    if not repair.settled and repair.fixes[-1].kind not in ("correct label", "remove pods", "repair"):
        # Extenders are not asked about the repaired pod, so what they rejected stays rejected.
        asked_again = (*profile.prechecks, *profile.filters)
        vetoes = [r.nodes for plugin, found in before.findings if plugin not in asked_again for r in found]
        opened = np.count_nonzero(after.feasible & ~np.logical_or.reduce([before.feasible, *vetoes]))
        message += f" to open {opened} nodes" if opened > 1 else f" to open {repair.cluster.nodes[row].name}"
    return _background(repair, before) + message


def _background(repair: Repair, verdict: Verdict) -> str:
    """What the remedy would not make sense without."""
    nodes = repair.cluster.nodes
    for plugin, rejections in verdict.findings:
        if isinstance(plugin, NodeResourcesFit) and repair.fixes[-1].kind == "add resources":
            large = [nodes.allocatable(name) >= n for name, n in plugin.demands(repair.pod) if name != PODS]
            if rejections and large and not np.count_nonzero(np.logical_and.reduce(large)):
                return "no node is large enough: "
    away = [
        r.nodes
        for _, rejections in verdict.findings
        for r in rejections
        if r.reason in (OUT_OF_REACH, WRONG_ZONE)
    ]
    if not away:
        return ""
    within: Mask = ~np.logical_or.reduce(away)
    first = nodes[int(within.argmax())]
    zone = first.labels.get(ZONE)
    if zone is not None and np.array_equal(nodes.label(ZONE).among([zone]), within):
        cordoned = (
            any(isinstance(p, NodeUnschedulable) for p in repair.settled) and nodes.cordoned[within].all()
        )
        return f"its volume is in zone {zone}{', where every node is cordoned' if cordoned else ''}: "
    alone = np.count_nonzero(within) == 1
    return (
        f"its volume is on {first.labels.get(HOSTNAME, first.name)}: "
        if alone
        else "of the nodes that reach its volume, "
    )
