"""Says what stood in the way of a reclaim."""

from math import ceil, inf

from berth.engine.placement import room
from berth.engine.planner.request import Request
from berth.engine.planner.rights import Rights
from berth.engine.reasons import Fact, NoReclaim
from berth.engine.sharing.shares import Standing
from berth.model.values.text import timestamp
from berth.plugins import Cluster


def why_no_reclaim(request: Request, rights: Rights, of_age: float, cluster: Cluster) -> tuple[Fact, ...]:
    """Nothing if reclaim is beside the point: the job is outside the sharing, or no node would suit it."""
    entitlement, (pod, profile, _) = rights.entitlement, request.strongest
    queue, amounts, _ = entitlement.ask
    if entitlement.standing is Standing.OUTSIDE or not room.suitable(pod, profile, cluster).any():
        return ()
    if of_age < inf:
        return (NoReclaim("MinRuntime", queue.name, ready_at=timestamp(ceil(of_age))),)
    invalid = (name for name, each in cluster.quotas.tree.by_name.items() if each.problem)
    if rights.may_remove and any(
        not amounts.keys().isdisjoint(cluster.quotas.used(name)) for name in invalid
    ):
        return (NoReclaim("InvalidQueue", queue.name),)
    if not entitlement.has_borrowers:
        return (NoReclaim("NotBorrowed", queue.name),)
    if not rights.may_remove:
        return (NoReclaim("Never", queue.name),)
    if entitlement.standing.is_covered:
        return (NoReclaim("Scattered", queue.name),)
    account, lent = cluster.quotas.account(queue.name), cluster.quotas.tree.lent
    beyond = {name: account.expected(name) + n - queue.guaranteed.get(name, 0) for name, n in amounts.items()}
    return (
        NoReclaim("BeyondGuarantee", queue.name, {k: n for k, n in beyond.items() if n > 0 and k in lent}),
    )
