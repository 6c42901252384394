"""Consolidate: each plan moves every pod off one node and onto nodes in use, so one node fewer is in use."""

from collections.abc import Iterator

import numpy as np

from berth.engine.core.search import Steps
from berth.engine.core.transaction import Transaction
from berth.engine.placement.room import shares
from berth.engine.rebalancing.plans import MovePlan
from berth.engine.rebalancing.relocation import Relocator
from berth.engine.rebalancing.targets import in_demand, share, size_class
from berth.model.pods.pod import Pod
from berth.model.policies.eviction import belongs_to_node, is_kept_by_autoscalers
from berth.model.policies.rebalance import Refuge
from berth.plugins import Cluster

_QUIET_SECONDS = 600.0


def consolidations(relocator: Relocator) -> Iterator[Steps[MovePlan | None]]:
    cluster = relocator.core.cluster
    for name, tenants in _easiest_first(cluster):
        # One that has taken pods in since then has lost its place, and waits for the next round.
        if (row := cluster.nodes.row(name)) is not None and cluster.pods.tenants()[row] <= tenants:
            yield _empty(relocator, name)


def _easiest_first(cluster: Cluster) -> list[tuple[str, int]]:
    """The nodes in use, each with its number of pods: the smallest first, and of those the least used."""
    nodes, rows = cluster.nodes, np.flatnonzero(cluster.pods.tenants())
    use, size = share(cluster.pods.requested, in_demand(cluster), cluster), size_class(cluster)
    rows = rows[np.lexsort((use[rows], size[rows]))]
    return list(
        zip((node.name for node in nodes.at(rows)), cluster.pods.tenants()[rows].tolist(), strict=True)
    )


def _empty(relocator: Relocator, name: str) -> Steps[MovePlan | None]:
    cluster = relocator.core.cluster
    node, pods = cluster.nodes.get(name), _tenants(name, cluster)
    if node is None or is_kept_by_autoscalers(node):
        return None
    if _waits_for_drains(relocator, name):
        return None
    if not (relocator.may_leave(name) and all(map(relocator.is_movable, pods))):
        return None
    with Transaction(cluster) as transaction:
        moves = yield from relocator.move_all(
            sorted(pods, key=lambda pod: -shares(pod, cluster)), transaction
        )
    return MovePlan(relocator, moves, "to empty that node", _still_empties) if moves else None


def _waits_for_drains(relocator: Relocator, name: str) -> bool:
    """Nodes are often drained one after another, so a pod that is moved now may land on the next."""
    refuges, now = relocator.core.cluster.objects, relocator.core.timers.now
    quiet_from = max((each.since for each in refuges.all(Refuge)), default=float("-inf")) + _QUIET_SECONDS
    if now < quiet_from:
        relocator.look_again_at(quiet_from)
    return now < quiet_from or refuges.get(Refuge, name) is not None


def _still_empties(plan: MovePlan, source: str) -> bool:
    core, going = plan.relocator.core, {move.pod.uid for move in plan.moves}
    staying = (pod for pod in _tenants(source, core.cluster) if pod.uid not in going)
    return all(pod in core.cluster.leaving for pod in staying) and not core.cluster.reservations.kept_on(
        source
    )


def _tenants(node: str, cluster: Cluster) -> list[Pod]:
    return [pod for pod in cluster.pods.on(node) if not (pod.terminating or belongs_to_node(pod))]
