"""For a job that room is being made for: whether that room is ready, or is still on its way."""

from collections.abc import Collection, Iterator
from math import inf

from msgspec.structs import replace

from berth.engine.core.search import Steps
from berth.engine.core.transaction import Transaction
from berth.engine.mechanisms import Core
from berth.engine.planner.layouts import Layout
from berth.engine.planner.plan import Outcome, Plan
from berth.engine.planner.request import Request
from berth.engine.sharing.limits import is_limited
from berth.model.devices.device_claims import departure_of
from berth.model.pods.pod import Pod
from berth.model.pods.stopping import is_slow_to_stop, overdue_at
from berth.plugins.devices.wants import claims_of
from berth.state.reservations import Purpose
from berth.state.store import Store


def plan_for_nominee(request: Request, ignored: Collection[Pod], core: Core) -> Steps[Plan | None]:
    """None if the job is no nominee, or the pods that are leaving are not enough for it any more."""
    cluster, now, nodes = core.cluster, core.timers.now, set(request.promised.values())
    if not nodes:
        return None
    leaving = [pod for pod in _counted_on(request, nodes, cluster) if now < overdue_at(pod)]
    quick = [pod for pod in leaving if not is_slow_to_stop(pod)]
    with Transaction(cluster) as transaction:
        _release(request, nodes, Purpose.WAITING, transaction, cluster)
        before_leaving = transaction.checkpoint()
        for pod in ignored if not any(pod.node_name in nodes for pod in quick) else ():
            transaction.release(pod.uid)
        suppose_claims_freed(request, transaction, core)
        for pod in leaving:
            transaction.remove(pod.uid)
        if not _holds(
            later := (yield from request.lay_out(keeps_turn=True, after=request.promised)), request
        ):
            return None
        for pod in filter(is_slow_to_stop, leaving):
            transaction.put_back(pod)
        is_soon = len(quick) == len(leaving) or _holds(
            (yield from request.lay_out(keeps_turn=True, after=request.promised)), request
        )
        transaction.rollback(before_leaving)
        # The other nominees will fit once the leaving pods have gone, so this one need not wait for theirs.
        _release(request, nodes, Purpose.NOMINATION, transaction, cluster)
        ready = yield from request.lay_out(keeps_turn=True, after=request.promised)
    if _holds(ready, request):
        return Plan(Outcome.BIND, [each for each in ready.placements if each.pod.uid in request.promised])
    placements = [each for each in later.placements if each.pod.uid in request.promised]
    return Plan(
        Outcome.NOMINATE, placements, look_again_at=first_overdue(leaving, now), is_last_resort=not is_soon
    )


def suppose_claims_freed(request: Request, transaction: Transaction, core: Core) -> None:
    """A claim is freed a moment after its last pod has gone. The job's own may then be allocated anew."""
    cluster = core.cluster
    for uid in list(cluster.devices.ended):
        transaction.put(departure_of(uid))

    def is_going(uid: str) -> bool:
        leaving = cluster.leaving.by_uid.get(uid)
        return core.timers.now < overdue_at(leaving) if leaving else cluster.devices.has_ended(uid)

    for pod in (each for each in request.job.pods if each.device_claims):
        for claim in claims_of(pod, cluster):
            if claim.consumers and all(is_going(consumer.uid) for consumer in claim.consumers):
                transaction.put(replace(claim, allocation=None, consumers=()))


def first_overdue(pods: Collection[Pod], now: float) -> float:
    """When the first of these leaving pods is given up on. One that the watch does not show so has longer."""
    return min((overdue_at(pod, deleted_at=now) for pod in pods), default=inf)


def _holds(layout: Layout, request: Request) -> bool:
    """Whether enough members have the very nodes that they were promised."""
    return sum(request.promised.get(uid) == node for uid, node in layout.nodes.items()) >= request.need


def _counted_on(request: Request, nodes: set[str], cluster: Store) -> Iterator[Pod]:
    """The leaving pods on its nodes, in its Queue if that has a limit, and of its own controller.

    The pod that it replaces may be in its way from another node, as with anti-affinity by zone.
    """
    first, quotas = request.members[0].pod, cluster.quotas
    found = {pod.uid: pod for node in nodes for pod in cluster.pods.on(node) if pod in cluster.leaving}
    found |= {uid: cluster.leaving.by_uid[uid] for uid in cluster.pods.terminating_beside(first)}
    if is_limited(queue := quotas.queue_of(first), cluster):
        found |= {uid: pod for uid, pod in cluster.leaving.by_uid.items() if quotas.queue_of(pod) is queue}
    return iter(found.values())


def _release(
    request: Request, nodes: set[str], purpose: Purpose, transaction: Transaction, cluster: Store
) -> None:
    """Releases Berth's rows of this purpose on these nodes, and in the job's Queue if that has a limit."""
    table, quotas = cluster.reservations, cluster.quotas
    holders = [holder for node in nodes for holder in table.kept_on(node)]
    if is_limited(queue := quotas.queue_of(first := request.strongest.pod), cluster):
        # The quota that comes free first is for the more important nominees.
        rows = (row for row in table if purpose is Purpose.WAITING or row.pod.priority <= first.priority)
        holders += (row.pod for row in rows if quotas.queue_of(row.pod) is queue)
    for holder in holders:
        if table.node_of(holder.uid, purpose) and quotas.serves(holder):
            transaction.release(holder.uid)
