"""Parks the members of a gang that must wait, and tells each why, once."""

from collections.abc import Callable, Iterable, Iterator

from berth.engine.gangs.roster import Entry, Roster
from berth.engine.gangs.slices import FEW_MEMBERS, carry_out
from berth.engine.mechanisms import Core
from berth.engine.pending.waiting import Group, PodState, Waiting
from berth.engine.placement.cycle import OUTSIDE_RETRY
from berth.engine.reasons import WAITING_FOR_GANG, WaitReason, stated
from berth.state.reservations import Purpose


class Parking:
    def __init__(self, core: Core, roster: Roster) -> None:
        self._core, self._cluster, self._queue, self._roster = core, core.cluster, core.queue, roster

    def stop_short(
        self,
        entry: Entry,
        waiting: Waiting,
        why: str,
        reason: str = WAITING_FOR_GANG,
        others: Iterable[Waiting] = (),
    ) -> None:
        """An incomplete gang holds no room, and is no reason to add nodes. `others` are told too."""
        known, entry.why = self._queue.groups.by_key.get(entry.gang), (told := stated(reason, why))
        news = known is None or known.wakes_on or entry.told.get(known.first.pod.uid) != (told, "")
        moved = {*others, *(entry.members[uid] for uid in (entry.told if news else ()))}
        self._roster.stop_expecting(entry)
        for member in moved | {waiting} if news else moved - {waiting}:
            self.stand_by(entry, member)
        # Room that is given back after the first member has parked wakes the gang once more, for nothing.
        for member in sorted(moved | {waiting}, key=lambda each: each.rank)[:FEW_MEMBERS]:
            self._core.ledger.release(member.pod.uid)

        def park(member: Waiting) -> None:
            self._core.ledger.release(member.pod.uid)
            self.park(entry, member, self._roster.waiting_for_members(entry), told)

        self.park_all(entry, waiting, moved | {waiting}, park)

    def park_all(
        self, entry: Entry, leader: Waiting, members: Iterable[Waiting], park: Callable[[Waiting], None]
    ) -> None:
        """The leader and the first few in rank are parked now. The others may follow in slices."""
        ordered = sorted(members, key=lambda each: each.rank)
        at_once = dict.fromkeys([*ordered[:FEW_MEMBERS], leader])
        for member in at_once:
            park(member)

        def the_others() -> Iterator[None]:
            for member in ordered:
                # One that has changed meanwhile is ready, and will have a turn of its own.
                if member not in at_once and member.state is PodState.PARKED:
                    park(member)
                    yield
            if len(entry.members) < present and entry.members:
                self._roster.wake(entry)

        present = len(entry.members)
        carry_out(the_others(), self._core)

    def release_the_rest(self, entry: Entry, waiting: Waiting) -> None:
        self._roster.stop_expecting(entry)
        entry.why, waiting.mends_a_gang = None, False
        for uid in [uid for uid in entry.told if uid != waiting.pod.uid]:
            self._queue.move(entry.members[uid], PodState.READY)
        entry.told.clear()

    def stand_by(self, entry: Entry, waiting: Waiting) -> None:
        """The member waits for the outcome of another's turn."""
        self._queue.move(waiting, PodState.PARKED)
        entry.told.setdefault(waiting.pod.uid, None)

    def park(self, entry: Entry, waiting: Waiting, group: Group, why: WaitReason) -> None:
        group = self._queue.park(waiting, group)
        if self._core.give_back(waiting):
            self._queue.groups.wake_at(group, self._core.timers.now + OUTSIDE_RETRY)
        news = why, self._cluster.reservations.node_of(waiting.pod.uid, Purpose.NOMINATION)
        if entry.told.get(waiting.pod.uid) != news:
            entry.told[waiting.pod.uid] = news
            self._core.report(waiting, why)
