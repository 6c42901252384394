"""Whether the room that a plan makes would go to another job, so that its victims would go in vain.

That can happen only between Queues. A job may have a better right to the room than the one that makes it,
and yet no right to remove the victims itself.
"""

from collections.abc import Iterable
from random import Random

from berth.engine.core.search import Steps
from berth.engine.core.transaction import Transaction
from berth.engine.core.victims import pods_of
from berth.engine.mechanisms import Core
from berth.engine.planner.layouts import Layout
from berth.engine.planner.limit import within_the_limit
from berth.engine.planner.request import Request
from berth.engine.planner.rights import Rights
from berth.engine.planner.search import Effort, RoomSearch
from berth.engine.planner.waiting_jobs import WaitingJobs
from berth.engine.sharing.entitlement import would_be_evened_out
from berth.engine.sharing.kept_room import pass_other_lines
from berth.engine.sharing.shares import ask_of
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
        lesser_borrowers = list(
            others.first(
                lambda pod: pod.spec.may_preempt and would_be_evened_out(ask, ask_of(pod, cluster), cluster)
            )
        )
    with Transaction(cluster) as transaction:
        if taken := (yield from _taken_by(lesser_borrowers, layout, transaction, core)):
            return taken
    with Transaction(cluster) as transaction:
        for pod, node, _ in layout.placements:
            cluster.reserve(pod.uid, Reservation(pod.on(node), Purpose.NOMINATION))
        tier, own = table.tier_of(layout.placements[0].pod.uid), {pod.uid for pod in request.job.pods}
        assert tier is not None
        betters = others.first(lambda pod: pod.uid not in own and table.yielding_to(pod)(tier))
        return (yield from _taken_by(betters, layout, transaction, core))


def _taken_by(
    others: Iterable[Request], layout: Layout, transaction: Transaction, core: Core
) -> Steps[set[str]]:
    # Each job's rights are judged before the victims go, as the cover still has them.
    with_rights = [(other, Rights.of(other, core)) for other in others]
    for pod in pods_of(layout.victims) if with_rights else ():
        transaction.remove(pod.uid)
    for other, rights in with_rights:
        if taken := set(layout.nodes.values()).intersection((yield from _nodes_for(other, rights, core))):
            return taken
    return set()


def _nodes_for(request: Request, rights: Rights, core: Core) -> Steps[Iterable[str]]:
    ways = rights.ways(rights.reclaim())
    search = RoomSearch(ways, request.members, _EFFORT, core, Random(0)) if ways else None
    with Transaction(core.cluster) as transaction:
        for member in request.members:
            transaction.release(member.pod.uid)
        pass_other_lines(request.job.pods, core.cluster)
        layout = yield from request.lay_out(search)
        if search is not None and request.suffices(layout):
            layout = yield from within_the_limit(layout, request.members, search.lineups, core)
    return layout.nodes.values() if request.suffices(layout) else ()
