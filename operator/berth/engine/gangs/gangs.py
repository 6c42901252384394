"""Decides for gangs: binds them whole, preempts for them whole, or tells every member why they wait.

A member that waits is in no line of the queue. When something changes that could help its gang, one member
is made ready, and its turn is the whole gang's.
"""

from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from random import Random

from berth.engine.cycle import Cycle
from berth.engine.decisions import UNSCHEDULABLE, UNSUPPORTED, WAITING_FOR_GANG
from berth.engine.gangs import room
from berth.engine.gangs.attempt import Attempt, placed_members, still_needed
from berth.engine.gangs.planner import Layout, Member
from berth.engine.gangs.reservation import Reservation, without_nominees
from berth.engine.heap import Heap
from berth.engine.ledger import Ledger
from berth.engine.policy import Policy
from berth.engine.queue import Waiting
from berth.engine.settings import Settings
from berth.model.gang import Gang, PodGroup
from berth.model.pod import Pod
from berth.plugins import Change, Event

_HARMLESS = Change.POD_PLACED | Change.POD_LABELS | Change.POD_TERMINATING


@dataclass(slots=True, eq=False)
class _State:
    gang: Gang
    members: dict[str, Waiting] = field(default_factory=dict)
    told: dict[str, tuple[str, str]] = field(default_factory=dict)
    """Each member's last message and nomination."""
    short_of_room: bool = False
    minds_neighbours: bool = False
    hopeless: bool = False
    """It would not fit even if every other pod ended."""
    rests_until: float = float("-inf")

    @property
    def since(self) -> float:
        return min(w.since if w.pod.created is None else w.pod.created for w in self.members.values())


class Gangs:
    def __init__(
        self, ledger: Ledger, cycle: Cycle, settings: Settings, policy_of: Callable[[Pod], Policy | None]
    ) -> None:
        self._ledger, self._cluster, self._cycle = ledger, ledger.cluster, cycle
        self._settings, self._policy_of, self._random = settings, policy_of, Random(settings.seed)
        self._states: dict[str, _State] = {}
        self._state_of: dict[str, _State] = {}
        self._due: Heap[float] = Heap()
        self._admitted: dict[Gang, float] = {}
        """Gangs whose minResources are spoken for, and until when."""
        self._kept = Reservation(ledger)
        self._deciding: _State | None = None

    def track(self, waiting: Waiting) -> None:
        """A pending pod was added or changed."""
        gang, uid = waiting.pod.gang, waiting.pod.uid
        if uid in self._state_of and self._state_of[uid].gang != gang:
            self.untrack(uid)
        if gang is not None:
            state = self._state_of[uid] = self._states.setdefault(_key(gang), _State(gang))
            state.members[uid] = waiting
            self._ledger.listener = self._changed

    def untrack(self, uid: str) -> None:
        state = self._state_of.pop(uid, None)
        if state is None:
            return
        del state.members[uid]
        state.told.pop(uid, None)
        if state.members:
            if state.told:
                self._stir(state)
            return
        del self._states[_key(state.gang)]
        self._due.discard(_key(state.gang))
        self._settle(state)
        if not self._states:
            self._ledger.listener = None

    def _changed(self, event: Event) -> None:
        record = event.new or event.old
        if isinstance(record, PodGroup):
            if state := self._states.get(_key(Gang(record.namespace, record.name))):
                self._stir(state)
        else:
            harmless = not event.change & ~_HARMLESS
            for state in self._states.values():
                if (
                    state.short_of_room
                    and state is not self._deciding
                    and (state.minds_neighbours or not harmless)
                ):
                    state.hopeless = state.hopeless and bool(event.pods)
                    self._stir(state)

    def finish_begun_first(self) -> None:
        """After a restart, gangs that are partly bound go before any other pod can take their room."""
        for state in self._states.values():
            group = self._group(state.gang)
            if group and self._cluster.pods.holders(state.gang) and still_needed(group, self._cluster):
                self._ledger.queue.activate(next(iter(state.members.values())), first=True)

    def keep_room(self, waiting: Waiting, node: str) -> None:
        """A member whose Binding failed keeps its place, since its peers may be running."""
        if waiting.pod.uid in self._state_of:
            self._ledger.nominate(waiting.pod, node)

    def step(self, now: float) -> None:
        while (due := self._due.peek()) is not None and due <= now:
            members = self._states[self._due.pop()].members.values()
            # A member that is waiting out an error will bring the gang up itself.
            idle = [w for w in members if w.pod.uid not in self._ledger.assumed and self._usable(w)]
            if idle and not any(self._ledger.queue.is_delayed(waiting) for waiting in idle):
                self._ledger.queue.activate(idle[0])

    def next_due(self) -> float | None:
        return self._due.peek()

    def attempt(self, waiting: Waiting, now: float) -> bool:
        """False if the pod is to be decided alone: it is in no gang, or its gang has its quorum."""
        state = self._state_of.get(waiting.pod.uid)
        if state is None:
            return False
        if waiting.policy is None or waiting.policy.profile is None or waiting.pod.spec.unsupported:
            self._settle(state)
            self._stir(state)
            return False
        group, name = self._group(state.gang), state.gang.name
        if group is None:
            self._stop_short(state, waiting, f"Its PodGroup {name} does not exist.")
        elif not (need := still_needed(group, self._cluster)):
            self._release_the_rest(state, waiting)
            return False
        elif not self._usable(waiting):
            message = "Berth does not ask extenders about gangs, so it will not place this pod."
            self._ledger.set_aside(waiting, UNSUPPORTED, message)
        elif now < state.rests_until:
            self._ledger.queue.hold(waiting)
            state.told.setdefault(waiting.pod.uid, ("", ""))
            self._stir(state)
        elif len(state.members) < need or len(members := self._members(state)) < need:
            why = (
                f"PodGroup {name} needs {group.min_member} members, and fewer exist with their gates lifted."
            )
            self._stop_short(state, waiting, why)
        else:
            self._deciding = state
            try:
                self._decide(state, group, members, now)
            finally:
                self._deciding = None
        return True

    def _decide(self, state: _State, group: PodGroup, members: list[Member], now: float) -> None:
        waitings = [state.members[member.pod.uid] for member in members]
        with self._own_room_freed(state, members):
            attempt = Attempt(group, members, self._cluster, self._random, self._spoken_for(state.gang, now))
            layout = attempt.plan()
            message = None if attempt.suffices(layout) else attempt.why_not(layout)
            promised = self._promises(attempt, members, now) if message else None
            reserved = self._reservation(state, attempt, now) if message and promised is None else None
        if message is None:
            self._bind(state, group, waitings, layout, now)
            return
        state.short_of_room = True
        state.minds_neighbours = any(m.pod.spec.pod_terms or m.pod.spec.spread for m in members)
        # However busy the cluster, planning one gang again takes a small share of the time.
        state.rests_until = now + (0 if self._settings.unhurried else 0.05 + 0.005 * len(members))
        if reserved is None:
            self._kept.release(state.gang)
        else:
            self._kept.keep(
                state.gang, ((state.members[uid].pod, node) for uid, node in reserved.nodes.items())
            )
        if promised is not None:
            for uid, plan in promised.preemptions.items():
                self._cycle.preemptor.carry_out(state.members[uid].pod, plan)
        for waiting in waitings:
            self._ledger.queue.hold(waiting)
            self._ledger.nominate(waiting.pod, promised.nodes.get(waiting.pod.uid, "") if promised else "")
            self._tell(state, waiting, UNSCHEDULABLE, message)
        if now < (starving := state.since + self._settings.gang_wait):
            self._look_again(state.gang, starving)

    def _bind(
        self, state: _State, group: PodGroup, waitings: list[Waiting], layout: Layout, now: float
    ) -> None:
        places = [(state.members[uid], self._cluster.nodes.get(name)) for uid, name in layout.nodes.items()]
        if any(node and self._cycle.gives_way(waiting, node, now) for waiting, node in places):
            state.rests_until = now + 0.05 + 0.005 * len(waitings)
            return
        self._settle(state)
        self._due.discard(_key(state.gang))
        if group.min_resources:
            self._admitted.setdefault(state.gang, now + group.timeout)
        for uid, name in layout.nodes.items():
            self._cycle.bind(state.members[uid], name, {}, now)
        for waiting in (waiting for waiting in waitings if waiting.pod.uid not in layout.nodes):
            self._ledger.queue.activate(waiting)
        state.told.clear()

    def _promises(self, attempt: Attempt, members: list[Member], now: float) -> Layout | None:
        """Room that preemption is making, or can make, for enough members at once."""
        preemptor, settings = self._cycle.preemptor, self._settings
        kept = {member.pod.uid: member.promised for member in members if member.promised}
        if len(kept) >= attempt.need and any(
            preemptor.is_clearing(m.promised, m.pod) for m in members if m.promised
        ):
            return Layout(kept)
        if not settings.preempts:
            return None
        refused, gang = preemptor.spared(now), members[0].pod.gang

        def spares(other: Pod) -> bool:
            return other.uid in refused or other.gang == gang or not settings.covers(other.namespace)

        with preemptor.budgets_as_they_will_be():
            layout = attempt.plan(attempt.planner.by_preemption(spares, now))
        return layout if attempt.suffices(layout) else None

    def _reservation(self, state: _State, attempt: Attempt, now: float) -> Layout | None:
        """Where the gang will fit once other pods end, if it is its turn to keep that room."""

        def claim(other: _State) -> tuple[bool, float, str]:
            return not self._cluster.pods.holders(other.gang), other.since, _key(other.gang)

        starving = attempt.started or now >= state.since + self._settings.gang_wait
        rivals = (other for other in self._states.values() if other.short_of_room and not other.hopeless)
        if not starving or any(claim(other) < claim(state) for other in rivals):
            return None
        with without_nominees(self._cluster, self._kept.stand_ins):
            layout = attempt.plan(attempt.planner.by_waiting)
        state.hopeless = not attempt.suffices(layout)
        if state.hopeless:
            self._stir_the_short(but=state)
        return None if state.hopeless else layout

    def _settle(self, state: _State) -> None:
        """The gang no longer waits for room, so it is the next one's turn to keep some."""
        self._kept.release(state.gang)
        if state.short_of_room:
            state.short_of_room = state.hopeless = False
            self._stir_the_short(but=state)

    def _stop_short(self, state: _State, waiting: Waiting, why: str) -> None:
        """An incomplete gang holds no room, and is no reason to add nodes."""
        affected = list(state.members.values()) if state.short_of_room else [waiting]
        self._settle(state)
        for member in (each for each in affected if each.pod.uid not in self._ledger.assumed):
            self._ledger.queue.hold(member)
            self._ledger.nominate(member.pod, "")
            self._tell(state, member, WAITING_FOR_GANG, why)

    def _release_the_rest(self, state: _State, waiting: Waiting) -> None:
        self._settle(state)
        for uid in state.told.keys() - {waiting.pod.uid} - self._ledger.assumed.keys():
            self._ledger.queue.activate(state.members[uid])
        state.told.clear()

    def _tell(self, state: _State, waiting: Waiting, reason: str, message: str) -> None:
        uid = waiting.pod.uid
        if state.told.get(uid) != (news := (message, self._cluster.nominations.node_of(uid))):
            state.told[uid] = news
            self._ledger.report(waiting, reason, message)

    def _members(self, state: _State) -> list[Member]:
        members = []
        for uid, waiting in state.members.items():
            if uid not in self._ledger.assumed and self._usable(waiting):
                waiting.tried, waiting.policy = True, self._policy_of(waiting.pod)
                if waiting.policy is not None and waiting.policy.profile is not None:
                    members.append(
                        Member(waiting.pod, waiting.policy.profile, self._cluster.nominations.node_of(uid))
                    )
        return members

    def _usable(self, waiting: Waiting) -> bool:
        policy, pod = self._policy_of(waiting.pod), waiting.pod
        if policy is None or policy.profile is None or pod.spec.unsupported:
            return False
        return not any(e.filter_verb or e.preempt_verb for e in policy.profile.extenders_for(pod))

    def _spoken_for(self, gang: Gang, now: float) -> Counter[str]:
        total: Counter[str] = Counter()
        for other, until in list(self._admitted.items()):
            group, placed = self._group(other), placed_members(other, self._cluster)
            if group is None or not placed or until <= now:
                del self._admitted[other]
            elif other != gang:
                total += Counter(group.min_resources) - room.demand(placed)
                self._look_again(gang, until)
        return total

    def _own_room_freed(self, state: _State, members: list[Member]) -> AbstractContextManager[None]:
        own = [member.pod.uid for member in members if member.promised]
        kept = self._kept.stand_ins if self._kept.gang == state.gang else ()
        return without_nominees(self._cluster, [*own, *kept])

    def _stir(self, state: _State) -> None:
        self._look_again(state.gang, state.rests_until)

    def _look_again(self, gang: Gang, due: float) -> None:
        known = self._due.key_of(_key(gang))
        if known is None or due < known:
            self._due.push(_key(gang), due)

    def _stir_the_short(self, but: _State) -> None:
        for state in self._states.values():
            if state.short_of_room and not state.hopeless and state is not but:
                self._stir(state)

    def _group(self, gang: Gang) -> PodGroup | None:
        return self._cluster.objects.get(PodGroup, gang.name, gang.namespace)


def _key(gang: Gang) -> str:
    return f"{gang.namespace}/{gang.name}"
