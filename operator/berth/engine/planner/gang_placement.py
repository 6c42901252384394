"""Places a gang that can be tried: it is bound whole, or is planned for as one job and told why it waits."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import takewhile
from math import inf

from msgspec.structs import replace

from berth.engine.core.removals import REFUSAL_SECONDS
from berth.engine.core.search import Steps
from berth.engine.core.transaction import Transaction
from berth.engine.gangs.advice import GangAdvice
from berth.engine.gangs.limits import most_planned, over_size_limit
from berth.engine.gangs.parking import Parking
from berth.engine.gangs.roster import Entry, Roster
from berth.engine.jobs import still_needed
from berth.engine.mechanisms import Core
from berth.engine.pending.waiting import Group, PodState, Waiting, asks_the_same
from berth.engine.placement import room
from berth.engine.placement.cycle import OUTSIDE_RETRY, Cycle
from berth.engine.placement.room import Member
from berth.engine.planner.blaming import MemberFailed
from berth.engine.planner.carrying_out import Executor, Outdated
from berth.engine.planner.gang_binding import bind_together
from berth.engine.planner.gang_wakeups import GangWakeups
from berth.engine.planner.layouts import Layout
from berth.engine.planner.plan import Outcome, Plan
from berth.engine.planner.planner import Planner
from berth.engine.planner.request import Request
from berth.engine.planner.wakeups import Prospects
from berth.engine.policies.policy import Policy
from berth.engine.reasons import NOT_ADMITTED, OVER_QUOTA, UNSCHEDULABLE, UNSUPPORTED, OverLimit, WaitReason
from berth.engine.sharing.kept_room import release_own_room
from berth.engine.sharing.limits import over_limit
from berth.engine.sharing.shares import expect_gang
from berth.model.gangs.gang import Gang
from berth.model.pods.pod import Pod

_MANY_MEMBERS = 256


class GangPlacement:
    def __init__(
        self,
        core: Core,
        roster: Roster,
        cycle: Cycle,
        planner: Planner,
        executor: Executor,
        policy_of: Callable[[Pod], Policy | None],
    ) -> None:
        self._planner, self._executor, self._prospects = planner, executor, Prospects(core)
        self._core, self._cluster, self._queue, self._cycle = core, core.cluster, core.queue, cycle
        self._roster, self._parking, self._policy_of = roster, Parking(core, roster), policy_of
        self._admitted: dict[Gang, float] = {}
        """Gangs whose minResources are spoken for, and until when."""

    def decide(self, entry: Entry, leader: Waiting, request: Request) -> Steps[None]:
        try:
            # Members may have come since the first check, or taken the place of some that cannot be tried.
            if excess := over_size_limit(
                entry.gang, [each.pod for each in request.members], len(entry.members)
            ):
                self._parking.stop_short(entry, leader, excess, UNSUPPORTED)
            else:
                yield from self._place(entry, leader, request)
        except Outdated:
            again = self._core.timers.now + 0.1 + 0.001 * len(request.members)
            self._queue.move(leader, PodState.BACKING_OFF, again)
        except MemberFailed as failure:
            self._parking.stand_by(entry, leader)
            if (culprit := entry.members.get(failure.pod.uid)) is not None:
                entry.faulty.add(failure.pod.uid)
                del entry.told[failure.pod.uid]
                self._core.fail(culprit, failure.cause)
            if others := [entry.members[uid] for uid in entry.told]:
                self._queue.move(others[0], PodState.READY)
        entry.leader = None

    def _place(self, entry: Entry, leader: Waiting, request: Request) -> Steps[None]:
        cluster, version, plan = self._cluster, self._core.ledger.version, Plan()
        is_large = len(request.members) > _MANY_MEMBERS
        self._planner.keepers.follow(request)
        with Transaction(cluster):
            release_own_room(request.job.pods, cluster)
            expect_gang(request.quorum, cluster)
            if is_large:
                yield True
            over = over_limit(request.quorum, cluster, now=True)
            layout = Layout([], over) if over else (yield from request.lay_out(keeps_turn=True))
            if is_large:
                yield True
            if not request.suffices(layout):
                why = yield from self._why_not(entry, request, layout)
                if layout.admitted and self._planner.could_plan(request):
                    plan = yield from self._planner.plan(request, leader)
        if is_large and not request.suffices(layout):
            yield False
        if not self._is_current(entry, request):
            raise Outdated
        if request.suffices(layout) or plan.outcome is Outcome.BIND:
            stale = version != self._core.ledger.version
            yield from self._bind(entry, leader, request, Layout(plan.placements or layout.placements), stale)
            return
        if (
            request.advice
            and plan.outcome is Outcome.NOMINATE
            and any(each.is_costly for each in plan.victims)
        ):
            request.advice.propose(plan.placements)
            if self.asks(leader, request.advice):
                return
        entry.outdated = entry.outdated or (version != self._core.ledger.version and not plan.placements)
        yield from self._wait(entry, leader, request, why, plan)

    def _why_not(self, entry: Entry, request: Request, layout: Layout) -> Steps[WaitReason]:
        if isinstance(layout.obstacle, OverLimit):
            eldest = min(entry.members.values(), key=lambda w: (w.has_node, w.pod.gated, w.arrival))
            over = replace(layout.obstacle, is_gang=True)
            return WaitReason(OVER_QUOTA, (over,), place=self._queue.line.place_of(eldest))
        facts = yield from request.why_not(layout, entry.checked)
        return WaitReason(UNSCHEDULABLE if layout.admitted else NOT_ADMITTED, facts)

    def _is_current(self, entry: Entry, request: Request) -> bool:
        """Whether the gang is still the one that was planned, which a pause may have changed."""
        group, planned = self._roster.pod_group(entry.gang), request.job.group
        if (
            group is None
            or planned is None
            or group.terms() != planned.terms()
            or still_needed(group, self._cluster) != request.need
        ):
            return False
        pairs = ((entry.members.get(member.pod.uid), member) for member in request.members)
        return all(
            w
            and not w.has_node
            and asks_the_same(w.pod, m.pod)
            and self._policy_of(w.pod) is w.policy
            and w.policy
            and w.policy.profile is m.profile
            for w, m in pairs
        )

    def _bind(
        self, entry: Entry, leader: Waiting, request: Request, layout: Layout, stale: bool
    ) -> Steps[None]:
        places = ((entry.members[p.pod.uid], self._cluster.nodes.get(p.node)) for p in layout.placements)
        if held := self._cycle.giving_way.holds_back_one_of([(w, node) for w, node in places if node]):
            if held is not leader:
                self._parking.stand_by(entry, leader)
            return
        yield from bind_together(entry, layout.placements, stale, self._core, self._cycle.binder)
        entry.why = None
        self._roster.stop_expecting(entry)
        self._planner.keepers.review_soon()
        if (group := request.job.group) and group.min_resources:
            self._admitted.setdefault(entry.gang, self._core.timers.now + group.timeout)
        placed = layout.nodes
        for uid in [uid for uid in entry.told if uid not in placed]:
            self._queue.move(entry.members[uid], PodState.READY)
        entry.told.clear()

    def _wait(
        self, entry: Entry, leader: Waiting, request: Request, why: WaitReason, plan: Plan
    ) -> Steps[None]:
        groups, now, outdated = self._queue.groups, self._core.timers.now, entry.outdated
        for member in request.members:
            entry.members[member.pod.uid].mends_a_gang = request.has_begun

        def is_current() -> bool:
            return self._is_current(entry, request)

        for keeps_turn in self._executor.carry_out(plan, request, leader, is_current):
            # The gang's own rows make it look outdated, so only what happens during a pause counts.
            entry.outdated = False
            yield keeps_turn
            outdated = outdated or entry.outdated
        why = entry.why = replace(why, facts=why.facts + plan.facts)
        kept_on = {each.pod.uid: each.node for each in plan.placements if plan.outcome is Outcome.KEEP_ROOM}
        waitings = [entry.members[member.pod.uid] for member in request.members]
        spare = spare_members(entry, request.members, request.need)
        waitings += (waiting for waiting in spare if waiting.pod.uid in entry.told)
        group = GangWakeups(request, plan, self._prospects, self._core).group()

        def park(waiting: Waiting) -> None:
            # Parking with the group itself would have it forget whatever woke it between two slices.
            fresh = (
                Group(group.key, group.wakes_on, group.helped_by) if entry.gang in groups.by_key else group
            )
            told = replace(why, room_kept_on=kept_on[waiting.pod.uid]) if waiting.pod.uid in kept_on else why
            self._parking.park(entry, waiting, fresh, told)

        self._parking.park_all(entry, leader, waitings, park)
        if outdated:
            groups.wake(groups.by_key[entry.gang])
        retries = plan.look_again_at, now + OUTSIDE_RETRY if request.advice else inf
        if (due := min(*retries, now + REFUSAL_SECONDS if self._core.removals.spares_any() else inf)) < inf:
            groups.wake_at(group, due)

    def spoken_for(self, entry: Entry) -> Counter[str]:
        total: Counter[str] = Counter()
        for other, until in list(self._admitted.items()):
            group, placed = (
                self._roster.pod_group(other),
                list(self._core.jobs.members.get(other, {}).values()),
            )
            if group is None or not placed or until <= self._core.timers.now:
                del self._admitted[other]
            elif other != entry.gang:
                total += Counter(group.min_resources) - room.demand(placed)
                self._core.timers.no_later((entry, other), until, partial(self._roster.wake, entry))
        return total

    def asks(self, asker: Waiting, advice: GangAdvice) -> bool:
        if question := advice.question(self._cluster):
            self._cycle.consultations.ask(asker, question)
        return question is not None


def spare_members(entry: Entry, planned: Sequence[Member], need: int) -> list[Waiting]:
    """The members that come after all those that are planned together."""
    if len(planned) < most_planned(need):
        return []
    later = takewhile(
        lambda waiting: waiting.pod.uid != planned[-1].pod.uid, reversed(entry.members.values())
    )
    return [waiting for waiting in later if not waiting.has_node and waiting.pod.uid not in entry.faulty]
