"""Where a job will fit once other pods have ended, so that it can keep that room as it comes free."""

from collections import Counter
from random import Random

from berth.engine.core.search import Steps
from berth.engine.core.transaction import Placement, Transaction
from berth.engine.mechanisms import Core
from berth.engine.planner.layouts import Layout
from berth.engine.planner.limit import within_the_limit
from berth.engine.planner.nominees import suppose_claims_freed
from berth.engine.planner.plan import Outcome, Plan
from berth.engine.planner.request import Request
from berth.engine.planner.rights import Rights
from berth.engine.planner.search import Effort, RoomSearch
from berth.engine.planner.ways.wait import WaitForPodsToEnd, starts_by
from berth.engine.sharing.kept_room import pass_other_lines, waiting_since
from berth.engine.sharing.limits import over_limit
from berth.engine.sharing.shares import Standing
from berth.model.pods.pod import Pod
from berth.model.workloads.successor import is_lasting
from berth.plugins import Cluster
from berth.state.reservations import Purpose, Terms

# Moving on to a node that is a little nearer would throw away what has come free so far.
_EFFORT = Effort(enough=1, keeps_promises=True, only_waits=True)


def plan_to_wait(request: Request, plan: Plan, core: Core, random: Random) -> Steps[None]:
    """Turns a plan that does nothing into one that keeps room, if the job's obstacles can end."""
    cluster, pods = core.cluster, request.job.pods
    yield from core.cover.catch_up()
    rights = Rights.of(request, core)
    is_within = rights.entitlement.standing is Standing.WITHIN
    way = WaitForPodsToEnd(core, rights.reclaim(heeds_age=False) if is_within else None)
    search = RoomSearch([way], request.members, _EFFORT, core, random)
    lacks_quota = over_limit(request.quorum, cluster, now=True) is not None
    # Members whose room is free go first, or the others would take it and send them elsewhere.
    earlier = dict(sorted(request.kept_on.items(), key=lambda pair: len(cluster.pods.on(pair[1]))))
    waiting = (core.queue.get(pod.uid) for pod in pods)
    terms = Terms(
        gang=request.job.group.gang if request.job.group else None,
        since=waiting_since(pods, min((each.arrival for each in waiting if each), default=0)),
        amounts=rights.entitlement.ask.amounts,
        may_reclaim=is_within and rights.may_remove and not request.has_begun,
        lacks_quota=lacks_quota,
    )

    def lay_out(beside: list[Pod]) -> Steps[Layout]:
        with Transaction(cluster) as transaction:
            for service in beside:
                transaction.release(service.uid)
                transaction.put(service)
            pass_other_lines(pods, cluster, terms.since)
            for row in [row for row in cluster.reservations if row.purpose is Purpose.NOMINATION]:
                if not is_lasting(row.pod):
                    transaction.release(row.uid)
            suppose_claims_freed(request, transaction, core)
            layout = yield from request.lay_out(search, after=earlier)
            if request.suffices(layout):
                layout = yield from within_the_limit(layout, request.members, search.lineups, core)
            return layout

    layout = yield from lay_out(services := _services_ahead(request.strongest.pod, cluster))
    if services and not request.suffices(layout):
        # Those may yet start elsewhere.
        layout = yield from lay_out([])
    if request.suffices(layout):
        plan.outcome, plan.terms = Outcome.KEEP_ROOM, terms._replace(starts_by=starts_by(layout.placements))
        plan.placements = _unswapped(layout.placements, request)
        if (services or not layout.victims) and not request.kept_on:
            # Room that is kept for other Queues was in its way, and it may now rank before those.
            plan.look_again_at = core.timers.now


def _services_ahead(pod: Pod, cluster: Cluster) -> list[Pod]:
    """Other Queues' services that keep room, and go first. That room will not come free again."""
    table, queue = cluster.reservations, cluster.quotas.queue_of(pod).name
    rows = (row for row in table if row.purpose is Purpose.WAITING and is_lasting(row.pod))
    tiers = ((row.pod, table.tier_of(row.uid)) for row in rows)
    return [each for each, tier in tiers if tier and tier.queue != queue and not table.yielding_to(pod)(tier)]


def _unswapped(planned: list[Placement], request: Request) -> list[Placement]:
    """The earlier places, if alike members would only trade them.

    Each move wakes the other jobs that keep room on the node, so two could wake each other for ever.
    """
    if {each.pod.uid: each.node for each in planned} == request.kept_on or len(planned) != len(
        request.kept_on
    ):
        return planned
    kinds = {pod.uid: pod.spec for pod in request.job.pods}
    earlier = [
        Placement(pod, request.kept_on[pod.uid]) for pod in request.job.pods if pod.uid in request.kept_on
    ]
    now, before = (Counter((kinds[p.pod.uid], p.node) for p in each) for each in (planned, earlier))
    return earlier if now == before else planned
