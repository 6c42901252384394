"""The gangs that have members waiting, and what wakes each.

A gang's members park as one group of the queue. The turn of any one of them is the whole gang's.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from math import inf
from typing import NamedTuple

from berth.engine.jobs import still_needed
from berth.engine.mechanisms import Core
from berth.engine.pending.waiting import Group, PodState, Waiting
from berth.engine.reasons import WaitReason
from berth.engine.sharing.shares import expect_gang
from berth.model.api.kind import Unavailable
from berth.model.gangs.gang import Gang, PodGroup
from berth.model.gangs.runs import Run, as_run_by
from berth.model.gangs.template_gangs import Job
from berth.model.gangs.upstream_gangs import RECORD_OF, Workload
from berth.model.pods.pod import Pod
from berth.model.record import Record
from berth.state.changes import event_between
from berth.state.gangs import present_group, strictest, strictness


@dataclass(slots=True, eq=False)
class Entry:
    gang: Gang
    members: dict[str, Waiting] = field(default_factory=dict)
    told: dict[str, tuple[WaitReason, str] | None] = field(default_factory=dict)
    """What each member was last told, and its nomination then. None while it waits to be told."""
    leader: Waiting | None = None
    """The member at whose turns it was last planned."""
    outdated: bool = False
    """Whether it has had reason to be planned again since then."""
    faulty: set[str] = field(default_factory=set)
    """Members that a plugin failed for, which are left out until their next turn."""
    asker: str = ""
    """The UID of the member that last asked extenders for them all."""
    why: WaitReason | None = None
    """While it waits for its quorum."""
    disagrees: bool = False
    """Whether its members have come with different annotations."""
    strictest: Gang | None = None
    """Of those, the one that speaks for all. None until it is worked out."""
    lost_member_at: float = -inf
    """When a running member last went without being deleted, and so either succeeded or failed."""
    checked: dict[tuple[int, str], bool] = field(default_factory=dict)


class WaitingGang(NamedTuple):
    group: PodGroup | None
    reason: str
    message: str
    since: float
    scheduler_name: str


class Roster:
    def __init__(self, core: Core) -> None:
        self._core, self._cluster, self._groups = core, core.cluster, core.queue.groups
        self.entries: dict[Gang, Entry] = {}
        self.entry_of: dict[str, Entry] = {}
        core.ledger.listeners.append(self._changed)

    def track(self, waiting: Waiting) -> None:
        """A pending pod was added or changed."""
        gang, uid = waiting.pod.gang, waiting.pod.uid
        if uid in self.entry_of and self.entry_of[uid].gang != gang:
            self.untrack(waiting)
        if gang is not None:
            entry = self.entry_of[uid] = self.entries.get(gang) or self.entries.setdefault(gang, Entry(gang))
            if uid in entry.members and entry.strictest and strictness(gang) < strictness(entry.strictest):
                # It may be the strictest member, edited to ask for less.
                entry.strictest = None
            entry.members[uid] = waiting
            if gang.template and entry.gang.template and gang.template.terms != entry.gang.template.terms:
                entry.disagrees = True
            if entry.strictest is not None:
                entry.strictest = max(entry.strictest, gang, key=strictness)
            waiting.mends_a_gang = waiting.mends_a_gang or self.is_broken(entry)
            self._expect(entry)

    def _expect(self, entry: Entry) -> None:
        """Tells the sharing what the gang will ask for, so that it has the right turn from the start."""
        group = self.pod_group(entry.gang) if self._cluster.quotas.active and not entry.disagrees else None
        if group and 1 < (need := still_needed(group, self._cluster)) == len(entry.members):
            expect_gang([each.pod for each in entry.members.values()][:need], self._cluster)

    def untrack(self, waiting: Waiting) -> None:
        entry = self.entry_of.pop(waiting.pod.uid, None)
        if entry is None:
            return
        del entry.members[waiting.pod.uid]
        entry.told.pop(waiting.pod.uid, None)
        entry.faulty.discard(waiting.pod.uid)
        entry.strictest = None
        waiting.mends_a_gang = False
        if not entry.members:
            del self.entries[entry.gang]
            self._core.timers.cancel(entry)
            self.stop_expecting(entry)
        elif not waiting.has_node:
            self.wake(entry)

    def pod_group(self, gang: Gang) -> PodGroup | None:
        objects, entry = self._cluster.objects, self.entries.get(gang)
        if entry is not None and entry.disagrees:
            members = (waiting.pod for waiting in entry.members.values())
            gang = entry.strictest = entry.strictest or strictest(gang, members)
        group = present_group(gang, self._cluster)
        run = objects.get(Run, gang.name, gang.namespace) or objects.get(Run, "")
        if group is None or run is None or entry is None or gang.by != "label":
            return group
        return as_run_by((waiting.pod for waiting in entry.members.values()), group, run)

    def waiting(self) -> list[WaitingGang]:
        found = []
        for entry in self.entries.values():
            first = next((waiting for waiting in entry.members.values() if not waiting.has_node), None)
            if entry.why is not None and first is not None:
                since = first.since if first.pod.created is None else first.pod.created
                group = self.pod_group(entry.gang)
                found.append(
                    WaitingGang(
                        group, entry.why.code, entry.why.message, since, first.pod.spec.scheduler_name
                    )
                )
        return found

    def is_broken(self, entry: Entry) -> bool:
        """Whether some members have nodes, and too few."""
        group = self.pod_group(entry.gang) if self._cluster.pods.holders(entry.gang) else None
        return group is not None and still_needed(group, self._cluster) > 0

    def wake(self, entry: Entry) -> None:
        entry.outdated = True
        if group := self._groups.by_key.get(entry.gang):
            self._groups.wake(group)
        elif not self.is_being_planned(entry):
            self._core.timers.no_later(entry, self._core.timers.now, partial(self._wake_a_member, entry))

    def is_being_planned(self, entry: Entry) -> bool:
        leader = entry.leader
        return (
            leader is not None
            and (leader.search is not None or leader.state is PodState.DECIDING)
            and leader.pod.uid in entry.members
        )

    def waiting_for_members(self, entry: Entry) -> Group:
        return Group(entry.gang, 0, lambda *_: False)

    def stop_expecting(self, entry: Entry) -> None:
        """The gang has its quorum, or is short of members. Each member now asks only for itself."""
        self._cluster.quotas.expect(entry.gang, None)

    def _wake_a_member(self, entry: Entry) -> None:
        """For members of a search that was given up, and any that waited singly beyond a quorum."""
        members, group = entry.members.values(), self.pod_group(entry.gang)
        # A member that is waiting out an error will bring the gang up itself.
        if entry.gang in self._groups.by_key or any(
            w.state in (PodState.READY, PodState.BACKING_OFF) for w in members
        ):
            return
        short = group is None or still_needed(group, self._cluster)
        for waiting in members:
            if waiting.state is PodState.PARKED and (
                short if waiting.group else waiting.pod.uid in entry.told
            ):
                self._core.queue.move(waiting, PodState.READY)
                return

    def _changed(self, old: Record | None, new: Record | None) -> None:
        if not self.entries:
            return
        if isinstance(new, Job) and new.gang and new.gang in self.entries and new != old:
            self.wake(self.entries[new.gang])
        if isinstance(old, Pod) and new is None and old.gang in self.entries and _had_run(old):
            self.entries[old.gang].lost_member_at = self._core.timers.now
        for record in (old, new):
            for gang in self._gangs_of(record):
                if gang in self.entries and event_between(old, new).change:
                    self.wake(self.entries[gang])

    def _gangs_of(self, record: Record | None) -> Sequence[Gang | None]:
        match record:
            case Pod() | PodGroup():
                return (record.gang,)
            case Run():
                return (Gang(record.namespace, record.name),)
            case Workload():
                own = record.namespace, record.name
                return [gang for gang in self.entries if (gang.namespace, gang.name.partition("/")[0]) == own]
            case Unavailable():
                read = record.kind.record
                return [g for g in self.entries if g.by != "label" and RECORD_OF.get(g.by) is read]
        return ()


def _had_run(pod: Pod) -> bool:
    return pod.started is not None and pod.deletion is None
