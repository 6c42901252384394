"""Repair: each plan is one move, after which fewer required rules are broken."""

from collections.abc import Iterator

from berth.engine.core.search import Steps
from berth.engine.core.transaction import Transaction
from berth.engine.rebalancing.breaches import Inspection
from berth.engine.rebalancing.plans import MovePlan
from berth.engine.rebalancing.relocation import Relocator
from berth.model.pods.pod import Pod


def repairs(relocator: Relocator) -> Iterator[Steps[MovePlan | None]]:
    suspects: list[Pod] = []
    yield _inspect(relocator, suspects)
    for pod in sorted(suspects, key=lambda pod: (pod.priority, -(pod.created or 0), pod.name)):
        yield _repair(relocator, pod)


def _inspect(relocator: Relocator, suspects: list[Pod]) -> Steps[None]:
    cluster = relocator.core.cluster
    inspection = Inspection(cluster)
    for node in list(cluster.nodes):
        suspects += filter(inspection.broken_rule, cluster.pods.on(node.name))
        yield False


def _repair(relocator: Relocator, pod: Pod) -> Steps[MovePlan | None]:
    cluster = relocator.core.cluster
    if not (relocator.may_leave(pod.node_name) and relocator.is_movable(pod)):
        return None
    if (rule := Inspection(cluster).broken_rule(pod)) is None:
        return None
    with Transaction(cluster) as transaction:
        moves = yield from relocator.move_all([pod], transaction)
    return MovePlan(relocator, moves, f"to restore {rule}") if moves else None
