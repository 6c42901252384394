"""The turn of a gang: it is bound whole, or is planned for as one job and told why it waits."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice, takewhile
from math import inf
from random import Random

from msgspec.structs import replace

from berth.engine.core.removals import REFUSAL_SECONDS
from berth.engine.core.search import Search, Steps, if_any
from berth.engine.core.transaction import Transaction
from berth.engine.gangs.advice import GangAdvice, extenders_of
from berth.engine.gangs.limits import most_planned, over_size_limit
from berth.engine.gangs.parking import Parking
from berth.engine.gangs.roster import Entry, Roster
from berth.engine.hooks.filtering import assess
from berth.engine.jobs import still_needed
from berth.engine.mechanisms import Core
from berth.engine.pending.pods import FIRST
from berth.engine.pending.waiting import Group, PodState, Waiting, asks_the_same
from berth.engine.placement import room
from berth.engine.placement.cycle import OUTSIDE_RETRY, Cycle
from berth.engine.placement.room import Member
from berth.engine.planner.carrying_out import Executor, Outdated
from berth.engine.planner.gang_binding import bind_together
from berth.engine.planner.gang_wakeups import GangWakeups
from berth.engine.planner.layouts import Layout, MemberFailed
from berth.engine.planner.plan import Outcome, Plan
from berth.engine.planner.planner import Planner
from berth.engine.planner.request import Request
from berth.engine.planner.wakeups import Prospects
from berth.engine.policies.policy import Policy
from berth.engine.reasons import NOT_ADMITTED, OVER_QUOTA, UNSCHEDULABLE, UNSUPPORTED, OverLimit, WaitReason
from berth.engine.sharing.kept_room import pass_other_lines, release_own_room, waiting_since
from berth.engine.sharing.limits import over_limit
from berth.engine.sharing.shares import ask_of, expect_gang
from berth.model.gangs.gang import Gang
from berth.model.gangs.upstream_gangs import objection
from berth.model.pods.pod import Pod
from berth.state.gangs import why_few, why_missing
from berth.state.reservations import Purpose, Terms

_PREPARED_AT_ONCE, _PLAIN_AT_ONCE = 64, 256
_MANY_MEMBERS = 1024
_COUNT_LAGS_SECONDS = 3.0
"""A Job's controller takes about a second to count a pod that has succeeded."""


class GangTurns:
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
        self._policy_of, self._random = policy_of, Random(core.settings.seed)
        self.roster = roster
        self._parking = Parking(core, self.roster)
        self._admitted: dict[Gang, float] = {}
        """Gangs whose minResources are spoken for, and until when."""

    def finish_begun_first(self) -> None:
        """After a restart, gangs that are partly bound go before any other pod can take their room."""
        for entry in self.roster.entries.values():
            group = self.roster.pod_group(entry.gang)
            if group and self._cluster.pods.holders(entry.gang) and still_needed(group, self._cluster):
                self._queue.move(next(iter(entry.members.values())), PodState.READY, rank=FIRST)

    def attempt(self, waiting: Waiting, admitted: set[str] | None = None) -> bool:
        """False if the pod is to be decided alone: it is in no gang, or its gang has its quorum.

        `admitted` is given once the gang is prepared. It has the UIDs of the members that were admitted then.
        """
        entry = self.roster.entry_of.get(waiting.pod.uid)
        if entry is None:
            return False
        group, parked = self.roster.pod_group(entry.gang), self._queue.groups.by_key.get(entry.gang)
        prepared, admitted = admitted is not None, admitted or set()
        entry.faulty.discard(waiting.pod.uid)
        if not self._can_be_tried(waiting):
            if entry.told.pop(waiting.pod.uid, None) is not None:
                self.roster.wake(entry)
            return False
        if self._cycle.consultations.is_asking(waiting.pod.uid):
            self._queue.move(waiting, PodState.ASKING)
        elif self._is_anothers_turn(entry, waiting):
            self._parking.stand_by(entry, waiting)
            entry.outdated = True
        elif group is None:
            self._parking.stop_short(entry, waiting, why_missing(entry.gang, self._cluster))
        elif refusal := objection(group, waiting.pod):
            self._parking.stop_short(entry, waiting, refusal, UNSUPPORTED)
        elif not (need := still_needed(group, self._cluster)):
            self._parking.release_the_rest(entry, waiting)
            return False
        elif (
            parked is not None and parked.rests_until > self._core.timers.now and parked.awake is not waiting
        ):
            self._queue.groups.wake(self._queue.park(waiting, self.roster.waiting_for_members(entry)))
            entry.told.setdefault(waiting.pod.uid, None)
        elif len(entry.members) >= need and not prepared and (excess := _over_size_limit(entry, need)):
            self._parking.stop_short(entry, waiting, excess, UNSUPPORTED, _yet_to_be_told(entry))
        elif (
            len(entry.members) >= need
            and not prepared
            and (steps := if_any(self._preparation(entry, need, admitted)))
        ):
            entry.leader = waiting
            self._core.search(waiting, self._attempt_after(steps, entry, waiting, admitted))
        elif len(entry.members) < need and self._core.timers.now < entry.lost_member_at + _COUNT_LAGS_SECONDS:
            self._await_the_count(entry, waiting)
        elif len(entry.members) < need or len(members := self._members(entry, need, admitted)) < need:
            why = f"{entry.gang.title} needs {group.min_member} members, "
            why += (
                "and a plugin fails for some." if entry.faulty else "and fewer exist with their gates lifted."
            )
            self._parking.stop_short(entry, waiting, why + why_few(group, self._cluster))
        elif refusal := next(filter(None, (objection(group, member.pod) for member in members)), None):
            self._parking.stop_short(entry, waiting, refusal, UNSUPPORTED)
        else:
            for member in members:
                self._parking.stand_by(entry, entry.members[member.pod.uid])
            for spare in _spare_members(entry, members, need):
                self._parking.stand_by(entry, spare)
            self._queue.move(waiting, PodState.DECIDING)
            advice = self._advice(entry, waiting, members)
            if not (advice and self._asks(waiting, advice)):
                entry.leader, entry.outdated = waiting, False
                request = Request(
                    members, group, self._cluster, self._random, self._spoken_for(entry), advice
                )
                self._search(entry, waiting, self._decide(entry, waiting, request))
        return True

    def _await_the_count(self, entry: Entry, waiting: Waiting) -> None:
        """If its peers have succeeded, the member needs no others. It keeps its turn until that is known."""
        cluster, pod, profile = self._cluster, waiting.pod, waiting.profile
        is_nominated = cluster.reservations.node_of(pod.uid, Purpose.NOMINATION)
        if profile and not (is_nominated or over_limit([pod], cluster, now=True)):
            with Transaction(cluster):
                pass_other_lines([pod], cluster)
                feasible = assess(pod, profile, cluster).feasible
            for node in cluster.nodes.at(feasible.nonzero()[0][:1]):
                terms = Terms(entry.gang, waiting_since([pod]), ask_of(pod, cluster).amounts)
                self._core.ledger.hold(pod, node.name, Purpose.WAITING, terms)
        group = self._queue.park(waiting, self.roster.waiting_for_members(entry))
        entry.told.setdefault(pod.uid, None)
        self._queue.groups.wake_at(group, entry.lost_member_at + _COUNT_LAGS_SECONDS)

    def _search(self, entry: Entry, leader: Waiting, steps: Steps[None]) -> None:
        if len(entry.members) < _MANY_MEMBERS:
            self._core.search(leader, steps)
        else:
            # Gathering so many members has used up this step.
            search = Search(steps, self._cluster, self._queue.groups.changes, keeps_turn=True)
            self._queue.pause(leader, search)

    def _preparation(self, entry: Entry, need: int, admitted: set[str]) -> Steps[None]:
        """Has the plugins work out their costly answers for every member, before the gang keeps its turn."""
        for done, pod in enumerate(_first_unplaced(entry, need), 1):
            if (policy := self._policy_of(pod)) is not None and policy.profile is not None:
                yield from policy.profile.preparation(pod, self._cluster)
                if not pod.spec.unsupported and policy.profile.refusal(pod, self._cluster) is None:
                    admitted.add(pod.uid)
            if done % (_PLAIN_AT_ONCE if pod.claims_nothing else _PREPARED_AT_ONCE) == 0:
                yield False

    def _attempt_after(
        self, preparation: Steps[None], entry: Entry, waiting: Waiting, admitted: set[str]
    ) -> Steps[None]:
        yield from preparation
        entry.leader = None
        if not self.attempt(waiting, admitted):
            self._queue.move(waiting, PodState.READY)

    def _is_anothers_turn(self, entry: Entry, waiting: Waiting) -> bool:
        asker = entry.members.get(entry.asker)
        if asker not in (None, waiting) and self._cycle.consultations.asks_for_gang(entry.asker):
            return True
        return entry.leader is not waiting and self.roster.is_being_planned(entry)

    def _advice(self, entry: Entry, asker: Waiting, members: list[Member]) -> GangAdvice | None:
        if not (extenders := extenders_of(members)):
            return None
        entry.asker = asker.pod.uid
        if asker.errors:
            # Its condition shows the error, and no longer what it was told.
            entry.told[entry.asker] = None
        by_url = {each.url_prefix: each for own in extenders.values() for each in own}
        return GangAdvice(members, extenders, self._cycle.consultations.for_gang(asker, (*by_url.values(),)))

    def _asks(self, asker: Waiting, advice: GangAdvice) -> bool:
        if question := advice.question(self._cluster):
            self._cycle.consultations.ask(asker, question)
        return question is not None

    def _decide(self, entry: Entry, leader: Waiting, request: Request) -> Steps[None]:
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
        is_large = len(request.members) > _PLAIN_AT_ONCE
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
            if self._asks(leader, request.advice):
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
        group, planned = self.roster.pod_group(entry.gang), request.job.group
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
        self.roster.stop_expecting(entry)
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
        spare = _spare_members(entry, request.members, request.need)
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

    def _members(self, entry: Entry, need: int, admitted: set[str]) -> list[Member]:
        members: list[Member] = []
        most = most_planned(need)
        for uid, waiting in entry.members.items():
            if len(members) == most:
                break
            if waiting.has_node or uid in entry.faulty:
                continue
            waiting.tried, waiting.policy = True, self._policy_of(waiting.pod)
            if (uid in admitted or self._can_be_tried(waiting)) and waiting.policy and waiting.policy.profile:
                promised = self._cluster.reservations.node_of(uid, Purpose.NOMINATION)
                members.append(Member(waiting.pod, waiting.policy.profile, promised))
            elif entry.told.pop(uid, None) is not None:
                self._queue.move(waiting, PodState.READY)
        return members

    def _can_be_tried(self, waiting: Waiting) -> bool:
        pod, profile = waiting.pod, waiting.profile
        return (
            profile is not None and not pod.spec.unsupported and profile.refusal(pod, self._cluster) is None
        )

    def _spoken_for(self, entry: Entry) -> Counter[str]:
        total: Counter[str] = Counter()
        for other, until in list(self._admitted.items()):
            group, placed = (
                self.roster.pod_group(other),
                list(self._core.jobs.members.get(other, {}).values()),
            )
            if group is None or not placed or until <= self._core.timers.now:
                del self._admitted[other]
            elif other != entry.gang:
                total += Counter(group.min_resources) - room.demand(placed)
                self._core.timers.no_later((entry, other), until, partial(self.roster.wake, entry))
        return total


def _first_unplaced(entry: Entry, need: int) -> list[Pod]:
    unplaced = (waiting.pod for waiting in entry.members.values() if not waiting.has_node)
    return list(islice(unplaced, most_planned(need)))


def _over_size_limit(entry: Entry, need: int) -> str | None:
    return over_size_limit(entry.gang, _first_unplaced(entry, need), len(entry.members))


def _yet_to_be_told(entry: Entry) -> list[Waiting]:
    """Some of the members that are waiting for a turn of their own."""
    ready = (waiting for waiting in entry.members.values() if waiting.state is PodState.READY)
    sound = (each for each in ready if not (each.pod.spec.unsupported or each.pod.uid in entry.faulty))
    return list(islice(sound, _MANY_MEMBERS))


def _spare_members(entry: Entry, planned: Sequence[Member], need: int) -> list[Waiting]:
    """The members that come after all those that are planned together."""
    if len(planned) < most_planned(need):
        return []
    later = takewhile(
        lambda waiting: waiting.pod.uid != planned[-1].pod.uid, reversed(entry.members.values())
    )
    return [waiting for waiting in later if not waiting.has_node and waiting.pod.uid not in entry.faulty]
