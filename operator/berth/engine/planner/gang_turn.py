"""The turn of a gang's member: finds out whether the gang can be tried, and gathers its members if so."""

from collections.abc import Callable
from itertools import islice
from random import Random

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
from berth.engine.pending.waiting import PodState, Waiting
from berth.engine.placement.cycle import Cycle
from berth.engine.placement.room import Member
from berth.engine.planner.gang_placement import GangPlacement, spare_members
from berth.engine.planner.request import Request
from berth.engine.policies.policy import Policy
from berth.engine.reasons import UNSUPPORTED
from berth.engine.sharing.kept_room import pass_other_lines, waiting_since
from berth.engine.sharing.limits import over_limit
from berth.engine.sharing.shares import ask_of
from berth.model.gangs.upstream_gangs import objection
from berth.model.pods.pod import Pod
from berth.state.gangs import why_few, why_missing
from berth.state.reservations import Purpose, Terms

_PREPARED_AT_ONCE, _PLAIN_AT_ONCE = 64, 256
_MANY_MEMBERS = 1024
_WATCH_LAGS_SECONDS = 0.5
_COUNT_LAGS_SECONDS = 3.0
"""A Job's controller takes about a second to count a pod that has succeeded."""


class GangTurns:
    def __init__(
        self,
        core: Core,
        roster: Roster,
        cycle: Cycle,
        placement: GangPlacement,
        policy_of: Callable[[Pod], Policy | None],
    ) -> None:
        self._core, self._cluster, self._queue, self._cycle = core, core.cluster, core.queue, cycle
        self._policy_of, self._random = policy_of, Random(core.settings.seed)
        self.roster, self._placement = roster, placement
        self._parking = Parking(core, self.roster)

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
        elif self._cluster.pods.holders(entry.gang) and entry.gang not in self._core.jobs.members:
            # Its running members are being removed, and count toward the quorum until the watch shows that.
            self._queue.move(waiting, PodState.BACKING_OFF, self._core.timers.now + _WATCH_LAGS_SECONDS)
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
            for spare in spare_members(entry, members, need):
                self._parking.stand_by(entry, spare)
            self._queue.move(waiting, PodState.DECIDING)
            advice = self._advice(entry, waiting, members)
            if not (advice and self._placement.asks(waiting, advice)):
                entry.leader, entry.outdated = waiting, False
                request = Request(
                    members, group, self._cluster, self._random, self._placement.spoken_for(entry), advice
                )
                self._search(entry, waiting, self._placement.decide(entry, waiting, request))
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
