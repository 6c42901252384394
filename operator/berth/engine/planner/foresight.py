"""Whether the room that a plan makes would go to another job, so that its victims would go in vain.

That can happen only between Queues. A job may have a better right to the room than the one that makes it,
and yet no right to remove the victims itself.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from random import Random

from berth.engine.core.search import Steps
from berth.engine.core.transaction import Transaction
from berth.engine.core.victims import Fate, pods_of
from berth.engine.mechanisms import Core
from berth.engine.planner.layouts import Layout
from berth.engine.planner.limit import within_the_limit
from berth.engine.planner.request import Request
from berth.engine.planner.rights import Rights
from berth.engine.planner.search import Effort, RoomSearch
from berth.engine.planner.waiting_jobs import WaitingJobs
from berth.engine.planner.ways.preempt import outranks_a_queued_pod
from berth.engine.sharing.entitlement import would_be_reclaimed
from berth.engine.sharing.kept_room import pass_other_lines
from berth.engine.sharing.shares import Ask, Standing, ask_of, standing_of
from berth.model.pods.pod import Pod
from berth.model.pods.rank import may_displace
from berth.model.policies.queue import NO_QUEUE
from berth.state.reservations import Purpose, Reservation

_EFFORT = Effort(enough=1, most=25)


def nodes_others_would_take(
    layout: Layout, request: Request, others: WaitingJobs, core: Core
) -> Steps[set[str]]:
    """Those of the layout's nodes on which a job that already waits could start in this one's place."""
    cluster, table = core.cluster, core.cluster.reservations
    if not cluster.quotas.active or not any(victim.is_costly for victim in layout.victims):
        return set()
    ask = ask_of(request.strongest.pod, cluster)
    with Transaction(cluster) as transaction:
        for pod in pods_of(layout.victims):
            transaction.remove(pod.uid)
        successors = list(others.first(partial(_could_remove, request.strongest.pod, ask, core)))
    with Transaction(cluster) as transaction:
        if taken := (yield from _taken_by(successors, layout, transaction, core)):
            return taken
    with Transaction(cluster) as transaction:
        for pod, node, _ in layout.placements:
            cluster.reserve(pod.uid, Reservation(pod.on(node), Purpose.NOMINATION))
        tier, own = table.tier_of(layout.placements[0].pod.uid), {pod.uid for pod in request.job.pods}
        assert tier is not None
        betters = others.first(lambda pod: pod.uid not in own and table.yielding_to(pod)(tier))
        return (yield from _taken_by(betters, layout, transaction, core))


def _could_remove(pod: Pod, ask: Ask, core: Core, other: Pod) -> bool:
    """Whether that borrower could remove the pod once it ran, though it may not take a nominee's room."""
    cluster, theirs = core.cluster, ask_of(other, core.cluster)
    if ask.queue is NO_QUEUE and standing_of(theirs, cluster) is Standing.BORROWING:
        return may_displace(other, pod.priority) and not outranks_a_queued_pod(pod, core)
    return other.spec.may_preempt and would_be_reclaimed(ask, theirs, cluster)


def _taken_by(
    others: Iterable[Request], layout: Layout, transaction: Transaction, core: Core
) -> Steps[set[str]]:
    # Each job's rights are judged before the victims go, as the cover still has them.
    with_rights = [(other, Rights.of(other, core)) for other in others]
    gone = pods_of(each for each in layout.victims if each.fate is not Fate.LEAVING)
    for pod in pods_of(layout.victims) if with_rights else ():
        transaction.remove(pod.uid)
    for other, rights in with_rights:
        if taken := set(layout.nodes.values()).intersection(
            (yield from _nodes_for(other, rights, gone, core))
        ):
            return taken
    return set()


def _nodes_for(request: Request, rights: Rights, gone: Sequence[Pod], core: Core) -> Steps[Iterable[str]]:
    if reclaim := rights.reclaim():
        reclaim.suppose_lost(gone)
    ways = rights.ways(reclaim)
    search = RoomSearch(ways, request.members, _EFFORT, core, Random(0)) if ways else None
    with Transaction(core.cluster) as transaction:
        for member in request.members:
            transaction.release(member.pod.uid)
        pass_other_lines(request.job.pods, core.cluster)
        layout = yield from request.lay_out(search)
        if search is not None and request.suffices(layout):
            layout = yield from within_the_limit(layout, request.members, search.lineups, core)
    return layout.nodes.values() if request.suffices(layout) else ()
