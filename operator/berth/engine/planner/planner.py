"""Plans for a job that does not fit, or is over its limit. It tries each of these in turn:

1. Wait for the room that is being made for it already.
2. Move pods, which loses no work.
3. Preempt and reclaim.
4. If it is its turn, keep the room that comes free as other pods end.
"""

from collections.abc import Collection, Sequence
from math import inf
from random import Random

from berth.engine.core.search import Steps
from berth.engine.core.transaction import Transaction
from berth.engine.mechanisms import Core
from berth.engine.pending.unsent import RIVALS_RETRY_SECONDS
from berth.engine.pending.waiting import Waiting
from berth.engine.planner.foresight import nodes_others_would_take
from berth.engine.planner.keepers import Keepers
from berth.engine.planner.last_resorts import LastResorts
from berth.engine.planner.layouts import Layout
from berth.engine.planner.limit import within_the_limit
from berth.engine.planner.needless import without_needless_victims
from berth.engine.planner.nominees import plan_for_nominee, suppose_claims_freed
from berth.engine.planner.plan import Outcome, Plan
from berth.engine.planner.refusals import why_no_reclaim
from berth.engine.planner.request import Request
from berth.engine.planner.rights import Rights, may_remove_pods
from berth.engine.planner.search import Effort, RoomSearch
from berth.engine.planner.waiting_jobs import WaitingJobs
from berth.engine.planner.waiting_room import plan_to_wait
from berth.engine.planner.ways.leaving import AwaitLeavingPods
from berth.engine.planner.ways.move import MovePods
from berth.engine.planner.ways.reclaim import Reclaim
from berth.engine.planner.ways.way import WayToMakeRoom
from berth.engine.reasons import MakingRoom
from berth.engine.rebalancing.plans import MovePlan
from berth.engine.rebalancing.rebalancer import Rebalancer
from berth.engine.rebalancing.relocation import Relocator
from berth.engine.sharing.kept_room import pass_other_lines
from berth.engine.sharing.limits import over_limit
from berth.model.pods.pod import Pod

_TRIES = 3
"""The cluster may change while a search is paused. The victims are then chosen again, on the same nodes."""
_NODES_COMPARED, _MOST_NODES_FOR_A_MEMBER = 100, 200
_NODES_COMPARED_AT_ONE_PRIORITY = 16
"""For a reclaim fewer will do, since the nodes of the Queue that is furthest over its share come first."""
_MOST_NODES_AVOIDED = 8
_TO_MOVE = Effort(enough=8, most=200, keeps_promises=True)


class Planner:
    def __init__(self, core: Core, rebalancer: Rebalancer, others: WaitingJobs, random: Random) -> None:
        self._others = others
        self._core, self._cluster, self._rebalancer, self._random = core, core.cluster, rebalancer, random
        self.keepers, self._last_resorts = Keepers(core), LastResorts(core)

    @property
    def may_move_pods(self) -> bool:
        return self._rebalancer.makes_room

    def could_plan(self, request: Request) -> bool:
        """A quick look. False if nothing but free room can let the job in."""
        member, cluster = request.strongest, self._cluster
        if request.promised or self._rebalancer.makes_room or self.keepers.has_turn(request.key):
            return True
        return cluster.quotas.active or (
            may_remove_pods(member, self._core) and bool(cluster.pods.outranked_by(member.pod))
        )

    def plan(self, request: Request, leader: Waiting, ignored: Collection[Pod] = ()) -> Steps[Plan]:
        """`ignored` are other schedulers' nominees that will give up the job's own nominated node."""
        with Transaction(self._cluster) as transaction:
            for member in request.members:
                transaction.release(member.pod.uid)
            if self._awaits_moves(request):
                return Plan(Outcome.UNDECIDED, facts=(MakingRoom(),))
            standing = yield from plan_for_nominee(request, ignored, self._core)
            if standing and not standing.is_last_resort:
                return standing
            if plan := (yield from self._by_moving(request, leader)):
                return plan
            if self._awaits_moves(request):
                # Moves may yet do, once the nodes have been measured. It keeps its place meanwhile.
                plan = Plan(Outcome.UNDECIDED, facts=(MakingRoom(),))
                if self.keepers.has_turn(request.key) and not request.promised:
                    yield from plan_to_wait(request, plan, self._core, self._random)
                return plan
            plan = yield from self.by_removing(request.beside_its_peers())
            if standing and (plan.outcome is Outcome.NOTHING or plan.is_last_resort):
                standing.look_again_at = min(standing.look_again_at, plan.look_again_at)
                return standing
            if plan.outcome is Outcome.NOTHING and self.keepers.may_keep_room(request, leader):
                yield from plan_to_wait(request, plan, self._core, self._random)
            return plan

    def by_removing(self, request: Request) -> Steps[Plan]:
        """The job's own reservations must have been released."""
        if request.advice and not request.advice.may_propose_victims:
            return Plan()
        yield from self._core.cover.catch_up()
        rights = self.rights_of(request)
        reclaim = rights.reclaim()
        avoided = self._core.unsent.lost_to_rivals.get(request.key, set())
        layout = yield from self._clear_one_way_or_another(request.avoiding(avoided), rights, reclaim)
        while taken := (yield from nodes_others_would_take(layout, request, self._others, self._core)):
            if len(avoided := avoided | taken) > _MOST_NODES_AVOIDED:
                layout = Layout()
                break
            layout = yield from self._clear_one_way_or_another(
                request.avoiding(avoided), rights, rights.reclaim()
            )
        if request.suffices(layout) and (layout.victims or self._awaits_devices(layout)):
            return nominating(layout)
        plan = Plan(look_again_at=reclaim.next_of_age if reclaim else inf)
        if avoided:
            plan.look_again_at = min(plan.look_again_at, self._core.timers.now + RIVALS_RETRY_SECONDS)
        if not request.suffices(layout) and not over_limit(request.quorum, self._cluster, now=True):
            of_age = yield from self._once_of_age(request, reclaim)
            plan.facts = why_no_reclaim(request, rights, of_age, self._cluster)
        return plan

    def rights_of(self, request: Request) -> Rights:
        return Rights.of(request, self._core, bool(request.promised))

    def search(self, request: Request, ways: Sequence[WayToMakeRoom], effort: Effort) -> RoomSearch:
        is_plain = request.job.group is None and not (self._cluster.quotas.active or effort.most)
        known = self._last_resorts.costs_for(request.strongest.pod) if is_plain else None
        return RoomSearch(ways, request.members, effort, self._core, self._random, known)

    def _awaits_moves(self, request: Request) -> bool:
        return any(member.pod.uid in self._rebalancer.mover.making_room for member in request.members)

    def _awaits_devices(self, layout: Layout) -> bool:
        return not set(layout.nodes.values()).isdisjoint(self._cluster.devices.ended.values())

    def _by_moving(self, request: Request, leader: Waiting) -> Steps[Plan | None]:
        layout = Layout()

        def find(relocator: Relocator) -> Steps[MovePlan | None]:
            nonlocal layout
            way = MovePods(relocator, request.members)
            layout = yield from request.lay_out(
                self.search(request, [AwaitLeavingPods(self._core), way], _TO_MOVE)
            )
            return way.plan(layout.placements) if request.suffices(layout) else None

        has_extenders = any(profile.extenders_for(pod) for pod, profile, _ in request.members)
        if not self._rebalancer.makes_room or has_extenders or over_limit(request.quorum, self._cluster):
            return None
        if moves := (yield from self._rebalancer.make_room(leader, request.members, find)):
            return Plan(Outcome.NOMINATE, layout.placements, moves, facts=(MakingRoom(),))
        return None

    def _clear_one_way_or_another(
        self, request: Request, rights: Rights, reclaim: Reclaim | None
    ) -> Steps[Layout]:
        layout = yield from self._clear(request, rights.ways(reclaim), swaps=True)
        if not request.suffices(layout) and reclaim and reclaim.has_swapped:
            # Covered jobs that stood in for borrowers may have used up what their Queue can lose.
            layout = yield from self._clear(request, rights.ways(rights.reclaim(swaps=False)), swaps=False)
        return layout if request.suffices(layout) else Layout()

    def _clear(self, request: Request, ways: list[WayToMakeRoom], swaps: bool) -> Steps[Layout]:
        """A layout with the fewest victims that it can find, for room and for the limit."""
        core, layout = self._core, Layout(request.advice.planned if request.advice else [])
        for tries_left in reversed(range(_TRIES if ways else 0)):
            version, after = core.ledger.version, layout.nodes or None
            search = self.search(request, ways, _effort(request, ways, keeps_promises=after is not None))
            with Transaction(self._cluster) as transaction:
                pass_other_lines(request.job.pods, self._cluster)
                suppose_claims_freed(request, transaction, core)
                layout = yield from request.lay_out(search, keeps_turn=tries_left < _TRIES - 1, after=after)
                if request.suffices(layout) and (version == core.ledger.version or not tries_left):
                    layout = yield from within_the_limit(layout, request.members, search.lineups, core)
                    layout = yield from without_needless_victims(layout, request, core)
            if not request.suffices(layout) or version == core.ledger.version or not tries_left:
                return layout
            yield from core.cover.catch_up()
            rights = self.rights_of(request)
            ways = rights.ways(rights.reclaim(swaps))
        return Layout()

    def _once_of_age(self, request: Request, reclaim: Reclaim | None) -> Steps[float]:
        """When the job could reclaim, if `minRuntimeSeconds` is all that stands in its way."""
        if reclaim is None or reclaim.next_of_age == inf:
            return inf
        rights = self.rights_of(request)
        search = self.search(request, rights.ways(rights.reclaim(heeds_age=False)), Effort(enough=1))
        return reclaim.next_of_age if request.suffices((yield from request.lay_out(search))) else inf


def _effort(request: Request, ways: Sequence[WayToMakeRoom], keeps_promises: bool) -> Effort:
    """A gang gets one pod's share of nodes between its members."""
    most = _NODES_COMPARED_AT_ONE_PRIORITY if all(way.has_one_priority for way in ways) else _NODES_COMPARED
    if request.job.group is None:
        return Effort(most, None, keeps_promises, to_spare_a_gang=_NODES_COMPARED)
    share = max(2, min(most, _NODES_COMPARED // request.need))
    return Effort(share, _MOST_NODES_FOR_A_MEMBER, keeps_promises)


def nominating(layout: Layout) -> Plan:
    victims = [victim for placement in layout.placements for victim in placement.victims]
    return Plan(Outcome.NOMINATE, layout.placements, is_last_resort=any(each.is_slow for each in victims))
