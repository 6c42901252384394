"""The smallest changes that would let a pod fit.

Arrays give every node a distance, from all the filters that reject it. The nearest node of each kind is then
repaired in a transaction, one plugin's fix after another, until the filters accept it. So such a remedy is
known to work. A plugin that can only name a remedy gives a hint, and hints come last.
"""

from collections.abc import Iterator
from itertools import islice, pairwise

import numpy as np

from berth.engine.core.transaction import Transaction
from berth.engine.hooks.filtering import Verdict, assess
from berth.engine.policies.profile import Profile
from berth.engine.reasons import Remedy
from berth.model.pods.pod import Pod
from berth.plugins import Plugin
from berth.plugins.api import Fix, Kept
from berth.plugins.custom.guard import PluginError
from berth.plugins.fixable import Fixable
from berth.state.reservations import Purpose
from berth.state.store import Store

_MOST_FIXES = 8
_SPARE_TRIES = 2


class ProvenRemedy(Remedy, frozen=True):
    """A remedy with the changes that were tried, and that made the pod fit."""

    fixes: tuple[Fix, ...] = ()


def find_remedies(pod: Pod, profile: Profile, cluster: Store, verdict: Verdict, limit: int) -> list[Remedy]:
    """The nearest first. `verdict` must say that the pod fits nowhere."""
    if not len(cluster.nodes):
        return [Remedy(None, "add a node")]
    meant, typos = pod, list[Fix]()
    for plugin in profile.filters if verdict.refusal is None else ():
        while (
            isinstance(plugin, Fixable) and len(typos) < _MOST_FIXES and (typo := plugin.typo(meant, cluster))
        ):
            meant, typos = typo.pod or meant, [*typos, typo]
    if not typos or (corrected := _supposing(meant, profile, cluster)) is None:
        meant, typos, corrected = pod, [], verdict
    rows = _nearest_rows(meant, cluster, corrected) if verdict.refusal is None else ()
    remedies: dict[str, Remedy] = {}
    for row in islice(rows, limit + _SPARE_TRIES):
        if len(remedies) < limit and (remedy := remedy_on(meant, profile, cluster, corrected, row, typos)):
            remedies.setdefault(remedy.message, remedy)
    for hint in _hints(pod, cluster, verdict) if len(remedies) < limit else ():
        remedies.setdefault(hint, Remedy(None, hint))
    return list(remedies.values())[:limit]


def remedy_on(
    pod: Pod, profile: Profile, cluster: Store, verdict: Verdict, row: int, typos: list[Fix] | None = None
) -> Remedy | None:
    node, fixes, original = cluster.nodes[row], list(typos or ()), verdict
    if not typos and (holder := _holder(pod, profile, cluster, verdict, row)):
        return Remedy(node.name, f"{node.name} has room, but it is kept for {holder}", is_kept_room=True)
    # Filters that a fix to the node has satisfied. Nothing else depends on those fixes.
    settled: set[Plugin] = set()
    with Transaction(cluster) as transaction:
        for _ in range(_MOST_FIXES):
            standing = [
                (p, r) for p, found in verdict.findings for r in found if r.nodes[row] and p not in settled
            ]
            if not standing:
                break
            # Resources come last, since another fix may free some.
            plugin, rejection = min(standing, key=lambda pair: pair[0] is profile.fit)
            if not isinstance(plugin, Fixable) or not isinstance(
                fix := plugin.remedy(pod, node, rejection, cluster), Fix
            ):
                return None
            fixes += [fix] * bool(fix.text)
            if fix.pod is None and not fix.leaving:
                settled.add(plugin)
                continue
            for uid in fix.leaving:
                transaction.remove(uid)
            if (after := _supposing(pod := fix.pod or pod, profile, cluster)) is None:
                return None
            verdict = after
        if standing or not fixes:
            return None
        opens = not settled and fixes[-1].kind not in ("correct label", "remove pods", "repair")
        ending = _opened(profile, original, verdict, node.name) if opens else ""
        message = _preface(pod, fixes, original, cluster) + _joined(fixes) + ending
        return ProvenRemedy(node.name, message, is_typo=bool(typos), fixes=tuple(fixes))


def _supposing(pod: Pod, profile: Profile, cluster: Store) -> Verdict | None:
    """None if a plugin fails on a node that only a fix would let the pod reach."""
    try:
        return assess(pod, profile, cluster)
    except PluginError:
        return None


def _holder(pod: Pod, profile: Profile, cluster: Store, verdict: Verdict, row: int) -> str | None:
    """Whose reservation it is, if nothing else keeps the pod off the node."""
    name, table = cluster.nodes[row].name, cluster.reservations
    unbound = [other for other in cluster.pods.on(name) if table.node_of(other.uid, Purpose.PRE_BIND)]
    if not (
        unbound or any(isinstance(r, Kept) and r.nodes[row] for _, found in verdict.findings for r in found)
    ):
        return None
    rows = [each for other in (*table.ahead_of(pod, name), *unbound) if (each := table.get(other.uid))]
    if not rows:
        return None
    with Transaction(cluster) as transaction:
        for each in rows:
            transaction.release(each.uid)
            transaction.lift(each.uid)
        if not assess(pod, profile, cluster, [name]).feasible[row]:
            return None
    first, *others = dict.fromkeys(each.holder(pod.namespace) for each in rows)
    return f"{first}, and for others" if others else first


def _hints(pod: Pod, cluster: Store, verdict: Verdict) -> Iterator[str]:
    for plugin, rejections in verdict.findings:
        for rejection in rejections:
            node = cluster.nodes[int(rejection.nodes.argmax())]
            if (hint := plugin.remedy(pod, node, rejection, cluster)) and isinstance(hint, str):
                yield hint


def _nearest_rows(pod: Pod, cluster: Store, verdict: Verdict) -> Iterator[int]:
    """The nearest node for each combination of obstacles."""
    distance, obstacles = np.zeros(len(cluster.nodes)), np.zeros(len(cluster.nodes), np.int64)
    for plugin, rejections in verdict.findings:
        rejected = np.logical_or.reduce([rejection.nodes for rejection in rejections])
        if isinstance(plugin, Fixable):
            distance += np.where(rejected, plugin.distance(pod, rejections, cluster), 0)
            obstacles = obstacles * 65599 + (1 + np.int64(0) + plugin.obstacle(cluster)) * rejected
        else:
            distance[rejected] = np.inf
    while np.isfinite(distance[row := int(distance.argmin())]):
        yield row
        distance[obstacles == obstacles[row]] = np.inf


def _preface(pod: Pod, fixes: list[Fix], verdict: Verdict, cluster: Store) -> str:
    rejections = [rejection for _, found in verdict.findings for rejection in found]
    prefaces = (
        p.preface(pod, rejections, fixes, cluster) for p, _ in verdict.findings if isinstance(p, Fixable)
    )
    return next(filter(None, prefaces), "")


def _joined(fixes: list[Fix]) -> str:
    rest = (
        f" Then {fix.text}" if last.text.endswith("?") else f", and {fix.text}"
        for last, fix in pairwise(fixes)
    )
    return fixes[0].text + "".join(rest)


def _opened(profile: Profile, before: Verdict, after: Verdict, node: str) -> str:
    # Extenders are not asked about the repaired pod, so what they rejected stays rejected.
    asked_again = (*profile.prechecks, *profile.filters)
    vetoes = [r.nodes for plugin, found in before.findings if plugin not in asked_again for r in found]
    opened = np.count_nonzero(after.feasible & ~np.logical_or.reduce([before.feasible, *vetoes]))
    return f" to open {opened} nodes" if opened > 1 else f" to open {node}"
