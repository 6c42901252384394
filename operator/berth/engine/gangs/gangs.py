"""Decides for gangs: binds them whole, preempts for them whole, or tells every member why they wait."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice, takewhile
from random import Random

from berth.engine.core.removals import REFUSAL_SECONDS
from berth.engine.core.search import Search, Steps, if_any
from berth.engine.core.transaction import Placement, Transaction
from berth.engine.gangs import room
from berth.engine.gangs.advice import GangAdvice, extenders_of
from berth.engine.gangs.attempt import Attempt, still_needed
from berth.engine.gangs.binding import Outdated, bind_together
from berth.engine.gangs.keepers import Claim, terms_for, unswapped
from berth.engine.gangs.limits import most_planned, over_limit
from berth.engine.gangs.parking import Parking
from berth.engine.gangs.planner import Layout, MemberFailed
from berth.engine.gangs.rescues import Outwaiting, strongest
from berth.engine.gangs.room import Member
from berth.engine.gangs.roster import Entry, Roster
from berth.engine.gangs.victims import layout_with_victims
from berth.engine.gangs.wakeups import ShortOfRoom
from berth.engine.mechanisms import Core
from berth.engine.pending.pods import FIRST
from berth.engine.pending.waiting import Group, PodState, Waiting, asks_the_same
from berth.engine.placement.cycle import OUTSIDE_RETRY, Cycle
from berth.engine.policies.policy import Policy
from berth.engine.preemption.search import may_preempt
from berth.engine.reasons import NOT_ADMITTED, OVER_QUOTA, UNSCHEDULABLE, UNSUPPORTED
from berth.engine.rebalancing.make_room import MAKING_ROOM, Clearing
from berth.engine.rebalancing.plans import Plan
from berth.model.gangs.gang import Gang
from berth.model.gangs.upstream_gangs import objection
from berth.model.pods.pod import Pod
from berth.model.values.text import NOTE_BYTES, capped
from berth.plugins.quota import OverQuota, over_quota
from berth.state.gangs import placed_members, why_few, why_missing
from berth.state.quotas import is_system
from berth.state.reservations import KEEPS_ROOM_ON, Purpose, Terms

_NO_AUTOSCALING = " Taken singly its pods fit, so autoscalers will add no node for it."
_CLEARING = "Its victims have yet to go."
_PREPARED_AT_ONCE, _PLAIN_AT_ONCE = 64, 256
_NOMINEE_SECONDS = 60.0
_MANY_MEMBERS = 1024


class Gangs:
    def __init__(self, core: Core, cycle: Cycle, policy_of: Callable[[Pod], Policy | None]) -> None:
        self._core, self._cluster, self._queue, self._cycle = core, core.cluster, core.queue, cycle
        self._policy_of, self._random = policy_of, Random(core.settings.seed)
        self.roster = Roster(core)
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
            entry.told.setdefault(waiting.pod.uid, ("", ""))
        elif len(entry.members) >= need and not prepared and (excess := _over_limit(entry, need)):
            self._parking.stop_short(entry, waiting, excess, UNSUPPORTED, _yet_to_be_told(entry))
        elif (
            len(entry.members) >= need
            and not prepared
            and (steps := if_any(self._preparation(entry, need, admitted)))
        ):
            entry.leader = waiting
            self._core.search(waiting, self._attempt_after(steps, entry, waiting, admitted))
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
                attempt = Attempt(
                    group, members, self._cluster, self._random, self._spoken_for(entry), advice
                )
                self._search(entry, waiting, self._decide(entry, waiting, attempt))
        return True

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
            entry.told[entry.asker] = "", ""
        by_url = {each.url_prefix: each for own in extenders.values() for each in own}
        return GangAdvice(members, extenders, self._cycle.consultations.for_gang(asker, (*by_url.values(),)))

    def _asks(self, asker: Waiting, advice: GangAdvice) -> bool:
        if question := advice.question(self._cluster):
            self._cycle.consultations.ask(asker, question)
        return question is not None

    def _decide(self, entry: Entry, leader: Waiting, attempt: Attempt) -> Steps[None]:
        try:
            # Members may have come since the first check, or taken the place of some that cannot be tried.
            if excess := over_limit(entry.gang, [each.pod for each in attempt.members], len(entry.members)):
                self._parking.stop_short(entry, leader, excess, UNSUPPORTED)
            else:
                yield from self._place(entry, leader, attempt)
        except Outdated:
            again = self._core.timers.now + 0.1 + 0.001 * len(attempt.members)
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

    def _place(self, entry: Entry, leader: Waiting, attempt: Attempt) -> Steps[None]:
        version, message, kept, moves = self._core.ledger.version, "", [], None
        rows = ((m.pod, self._cluster.reservations.node_of(m.pod.uid, Purpose.GANG)) for m in attempt.members)
        is_large = len(attempt.members) > _PLAIN_AT_ONCE
        earlier = [Placement(pod, node) for pod, node in rows if node]
        with Transaction(self._cluster) as transaction:
            for member in attempt.members:
                transaction.release(member.pod.uid)
            if is_large:
                yield True
            over = self._over_quota(attempt)
            layout = first = (
                Layout([], over, admitted=False) if over else (yield from attempt.plan(keeps_turn=True))
            )
            if is_large:
                yield True
            if over:
                eldest = min(entry.members.values(), key=lambda w: (w.has_node, w.pod.gated, w.arrival))
                message = f"{over} {self._queue.line.told_to(eldest)}"
            elif not attempt.suffices(layout):
                message = yield from attempt.why_not(layout, entry.checked)
                message += _NO_AUTOSCALING * (yield from attempt.lacks_only_its_terms())
                layout = Layout()
                if first.admitted and (moves := (yield from self._moves(leader, attempt))):
                    pods = [member.pod for member in attempt.members if member.pod.uid in moves.nominees]
                    layout = Layout([Placement(pod, moves.nominees[pod.uid]) for pod in pods], _CLEARING)
                elif first.admitted:
                    layout = yield from self._promises(attempt, version)
            if not first.admitted and not attempt.suffices(layout):
                entry.claim = None
            elif not attempt.suffices(layout):
                layout, kept = Layout(), (yield from self._room_to_keep(entry, attempt, transaction, earlier))
        if is_large and not layout.placements:
            yield False
        if not self._is_current(entry, attempt) or (moves and not self._cycle.rebalancer.begin(moves)):
            raise Outdated
        message += MAKING_ROOM * self._awaits_moves(attempt)
        if attempt.advice and layout.victims:
            attempt.advice.propose(layout.placements)
            if self._asks(leader, attempt.advice):
                return
        # The search for victims may have found that none are needed.
        if layout.placements and layout.message is not _CLEARING and not layout.victims:
            yield from self._bind(entry, leader, attempt, layout, stale=version != self._core.ledger.version)
            return
        refused = OVER_QUOTA if isinstance(first.message, OverQuota) else NOT_ADMITTED
        why = UNSCHEDULABLE if first.admitted else refused, message
        yield from self._wait(entry, leader, attempt, why, layout.placements, kept)

    def _over_quota(self, attempt: Attempt) -> OverQuota | None:
        """With members to spare, it is left to the search to find a quorum within the limit."""
        pods = [member.pod for member in attempt.members]
        alike = len(pods) == attempt.need or len({self._cluster.quotas.demand(pod) for pod in pods}) == 1
        if not (self._cluster.quotas.active and alike) or is_system(pods[0]):
            return None
        return over_quota(self._cluster.quotas.ask_of(*pods[: attempt.need]), self._cluster, "Its gang")

    def _moves(self, leader: Waiting, attempt: Attempt) -> Steps[Plan | None]:
        def place(clearing: Clearing) -> Steps[list[Placement]]:
            layout = yield from attempt.plan(clearing)
            return layout.placements if attempt.suffices(layout) else []

        rebalancer = self._cycle.rebalancer
        if not rebalancer.makes_room or attempt.advice or self._is_being_cleared_for(attempt):
            return None
        return (yield from rebalancer.make_room(leader, attempt.members, place))

    def _awaits_moves(self, attempt: Attempt) -> bool:
        return any(member.pod.uid in self._cycle.rebalancer.mover.making_room for member in attempt.members)

    def _is_being_cleared_for(self, attempt: Attempt) -> bool:
        promised = [member for member in attempt.members if member.promised]
        return len(promised) >= attempt.need and (
            self._awaits_moves(attempt)
            or any(self._cycle.preemptor.is_clearing(member.promised, member.pod) for member in promised)
        )

    def _promises(self, attempt: Attempt, version: int) -> Steps[Layout]:
        """Room that preemption is making, or can make, for enough members at once."""
        if self._is_being_cleared_for(attempt):
            return Layout([Placement(m.pod, m.promised) for m in attempt.members if m.promised], _CLEARING)
        if not may_preempt(*strongest(attempt.members)[:2], self._core):
            return Layout()
        if attempt.advice and not attempt.advice.may_propose_victims:
            return Layout()
        return (yield from layout_with_victims(attempt, self._core, self._random, version))

    def _room_to_keep(
        self, entry: Entry, attempt: Attempt, transaction: Transaction, earlier: list[Placement]
    ) -> Steps[list[Placement]]:
        """Where the gang will fit once other pods end, if it is its turn to keep that room."""
        since = min(w.since if w.pod.created is None else w.pod.created for w in entry.members.values())
        quotas, roster = self._cluster.quotas, self.roster
        share = quotas.rank(quotas.queue_of(attempt.members[0].pod).name) if quotas.active else 0
        entry.claim = Claim(not attempt.started, share, since, (entry.gang.namespace, entry.gang.name))
        if not roster.may_keep_room(entry):
            return []
        entry.asked_in, behind = roster.round, roster.keepers_behind(entry)
        for uid in (uid for other in behind for uid in roster.kept_for(other)):
            transaction.release(uid)
        # Members whose room is free go first, or the others would take it and send them elsewhere.
        earlier.sort(key=lambda each: len(self._cluster.pods.on(each.node)))
        layout = yield from attempt.plan(Outwaiting(self._core), after=Layout(earlier))
        if len(attempt.members) > _PLAIN_AT_ONCE:
            yield False
        if attempt.suffices(layout):
            return unswapped(layout.placements, earlier, attempt.members, self._cluster)
        if any(row.purpose is Purpose.NOMINATION for row in self._cluster.reservations):
            # A nominee cannot be waited out until it runs, and nothing tells the gang when it does.
            again = self._core.timers.now + _NOMINEE_SECONDS
            self._core.timers.no_later((entry, Purpose.NOMINATION), again, partial(roster.wake, entry))
        # If no other gang's room was in the way, it would not fit even if every other pod ended.
        entry.claim = entry.claim if roster.keepers.keys() - {entry, *behind} else None
        return []

    def _is_current(self, entry: Entry, attempt: Attempt) -> bool:
        """Whether the gang is still the one that was planned, which a pause may have changed."""
        group, planned = self.roster.pod_group(entry.gang), attempt.group
        if (
            group is None
            or group.terms() != planned.terms()
            or still_needed(group, self._cluster) != attempt.need
        ):
            return False
        pairs = ((entry.members.get(member.pod.uid), member) for member in attempt.members)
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
        self, entry: Entry, leader: Waiting, attempt: Attempt, layout: Layout, stale: bool
    ) -> Steps[None]:
        places = ((entry.members[p.pod.uid], self._cluster.nodes.get(p.node)) for p in layout.placements)
        if held := self._cycle.giving_way.holds_back_one_of([(w, node) for w, node in places if node]):
            if held is not leader:
                self._parking.stand_by(entry, leader)
            return
        yield from bind_together(entry, layout.placements, stale, self._core, self._cycle.binder)
        entry.why = None
        self.roster.withdraw_claim(entry)
        if attempt.group.min_resources:
            self._admitted.setdefault(entry.gang, self._core.timers.now + attempt.group.timeout)
        placed = layout.nodes
        for uid in [uid for uid in entry.told if uid not in placed]:
            self._queue.move(entry.members[uid], PodState.READY)
        entry.told.clear()

    def _wait(
        self,
        entry: Entry,
        leader: Waiting,
        attempt: Attempt,
        why: tuple[str, str],
        promised: list[Placement],
        kept: list[Placement],
    ) -> Steps[None]:
        outdated = entry.outdated
        ledger, roster, places = self._core.ledger, self.roster, {p.pod.uid: p.node for p in promised + kept}
        nodes, table = set(places.values()), self._cluster.reservations
        moved, took_over = any(table.node_of(pod.uid) != node for pod, node, _ in kept), False
        for other in roster.keepers_behind(entry) if moved else ():
            if any(table.node_of(uid) in nodes for uid in roster.kept_for(other)):
                for uid in roster.kept_for(other):
                    ledger.release(uid)
                roster.stop_keeping(other)
                roster.wake(other)
                took_over = True
        roster.keepers.setdefault(entry) if kept else roster.stop_keeping(entry)
        if promised:
            entry.claim = None
        for uid in [member.pod.uid for member in attempt.members if member.pod.uid not in places]:
            ledger.release(uid)
        for placement in promised:
            self._cycle.preemptor.carry_out(placement._replace(pod=entry.members[placement.pod.uid].pod))
        terms = terms_for(kept, attempt.started, self._cluster) if kept else Terms()
        for done, (pod, node, _) in enumerate(kept, 1):
            # Not a nomination, which would stop autoscalers.
            ledger.hold(entry.members[pod.uid].pod, node, Purpose.GANG, terms)
            if done % _PLAIN_AT_ONCE == 0:
                entry.outdated = False
                yield True
                outdated = outdated or entry.outdated
                if not self._is_current(entry, attempt):
                    raise Outdated
        entry.why = why
        waitings = [entry.members[member.pod.uid] for member in attempt.members]
        spare = _spare_members(entry, attempt.members, attempt.need)
        waitings += (waiting for waiting in spare if waiting.pod.uid in entry.told)
        group = (short := ShortOfRoom(entry, attempt, kept, roster, self._core)).group()
        for waiting in waitings:
            waiting.mends_a_gang = attempt.started

        def park(waiting: Waiting) -> None:
            ending = (
                f"{KEEPS_ROOM_ON}{places[waiting.pod.uid]}." if kept and waiting.pod.uid in places else ""
            )
            # Parking with the group itself would have it forget whatever woke it between two slices.
            is_begun = entry.gang in self._queue.groups.by_key
            fresh = Group(group.key, group.wakes_on, group.helped_by) if is_begun else group
            self._parking.park(
                entry, waiting, fresh, why[0], capped(why[1], NOTE_BYTES - len(ending)) + ending
            )

        self._parking.park_all(entry, leader, waitings, park)
        if outdated:
            self._queue.groups.wake(self._queue.groups.by_key[entry.gang])
        if took_over and short.could_start():
            # The other gangs' room may be all that it lacked. Not at once, so that this can never spin.
            self._queue.groups.wake_at(group, self._core.timers.now + 1)
        if attempt.advice:
            self._queue.groups.wake_at(group, self._core.timers.now + OUTSIDE_RETRY)
        if self._core.removals.spares_any():
            self._queue.groups.wake_at(group, self._core.timers.now + REFUSAL_SECONDS)
        roster.pass_turn()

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
            group, placed = self.roster.pod_group(other), placed_members(other, self._cluster)
            if group is None or not placed or until <= self._core.timers.now:
                del self._admitted[other]
            elif other != entry.gang:
                total += Counter(group.min_resources) - room.demand(placed)
                self._core.timers.no_later((entry, other), until, partial(self.roster.wake, entry))
        return total


def _first_unplaced(entry: Entry, need: int) -> list[Pod]:
    unplaced = (waiting.pod for waiting in entry.members.values() if not waiting.has_node)
    return list(islice(unplaced, most_planned(need)))


def _over_limit(entry: Entry, need: int) -> str | None:
    return over_limit(entry.gang, _first_unplaced(entry, need), len(entry.members))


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
