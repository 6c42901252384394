"""Which changes are worth a new plan for a gang that is short of room.

Most are dismissed by arithmetic: however it went, too few members would fit, and it would keep the same room.
"""

from collections.abc import Callable, Sequence

from berth.engine.core.transaction import Placement
from berth.engine.gangs import room
from berth.engine.gangs.attempt import Attempt
from berth.engine.gangs.keepers import terms_for
from berth.engine.gangs.rescues import lenders_suffice, quorum_of, strongest
from berth.engine.gangs.roster import Entry, Roster
from berth.engine.mechanisms import Core
from berth.engine.pending.waiting import Group
from berth.engine.queues.reach import RECLAIM_WAKES_ON, could_remove, room_within_reach
from berth.model.pods.pod import Pod
from berth.plugins import Change, Event, Ints, Plugin
from berth.plugins.fixable import Fixable
from berth.state.reservations import Purpose

_ONLY_FOR_NEIGHBOURS = Change.POD_PLACED | Change.POD_LABELS | Change.POD_TERMINATING
_FOR_CLAIMS = Change.STORAGE | Change.DEVICES
_CHECKS_IN_A_COUNT = 12
"""Counting the members that fit takes as long as so many other checks, of which a step has only so many."""


class ShortOfRoom:
    """Made once the gang holds whatever it is to hold while it waits."""

    def __init__(
        self, entry: Entry, attempt: Attempt, kept: Sequence[Placement], roster: Roster, core: Core
    ) -> None:
        self._entry, self._attempt, self._kept, self._roster = entry, attempt, kept, roster
        self._groups, self._cluster = core.queue.groups, core.cluster
        cluster, pods = core.cluster, [member.pod for member in attempt.members]
        self._pod, profile, _ = strongest(attempt.members)
        self._preempts = core.settings.preempts and profile.preempts
        self._sizes = room.sizes_of(attempt.members, cluster)
        self._ask = cluster.quotas.ask_of(*quorum_of(attempt.members, attempt.need, cluster))
        self._hopeless, self._was_over_quota = entry.claim is None, self._is_over_quota()
        self._nominated = any(cluster.reservations.node_of(pod.uid, Purpose.NOMINATION) for pod in pods)
        self._minds_kept_room = self._pod.priority == max(pod.priority for pod in pods)
        self._minds_neighbours = any(pod.spec.pod_terms or pod.spec.spread for pod in pods)
        self._listened = Change.NONE
        for plugin in self._judges():
            deaf = isinstance(plugin, Fixable) and not self._minds_neighbours
            self._listened |= plugin.wakes_on & ~_ONLY_FOR_NEIGHBOURS if deaf else plugin.wakes_on
        self._only_room_matters = not (self._listened & Change.POD_PLACED or attempt.group.min_resources)
        self._fit_when_told, self._counted_at = self._most_that_fit(self._free), -1

    def group(self) -> Group:
        reclaims = RECLAIM_WAKES_ON if self._cluster.quotas.active else Change.NONE
        wakes_on = self._listened | reclaims | Change.NODES | Change.POD_REMOVED
        return Group(self._entry.gang, wakes_on.value, self._helped_by)

    def _helped_by(self, event: Event, group: Group) -> bool:
        attempt, cluster, holds_room = self._attempt, self._cluster, self._nominated or self._kept
        if self._is_over_quota():
            return bool(holds_room)
        if self._was_over_quota:
            return True
        if event.change & _FOR_CLAIMS and not any(
            plugin.wakes_on & event.change and plugin.helped_by(event, member.pod, cluster)
            for plugin in self._judges()
            for member in attempt.members
        ):
            return False
        # That another pod was placed matters only if the gang could remove it.
        only_placed = event.change is Change.POD_PLACED and not self._listened & event.change
        if only_placed and not could_remove(self._pod, self._ask, event.pods[0], cluster):
            return False
        if self._nominated or (self._hopeless and not event.pods):
            return True
        if self._kept and self._would_keep_other_room(event):
            return True
        if not (event.pods and self._only_room_matters):
            self._groups.refresh(group)
        # The changes of one moment are all judged by the cluster as it now is.
        if self._counted_at != self._groups.changes:
            self._groups.checks += _CHECKS_IN_A_COUNT
            if self.could_start():
                return True
            if self._most_that_fit(self._free) != self._fit_when_told:
                self._groups.refresh(group)
            self._counted_at = self._groups.changes
        return False

    def _is_over_quota(self) -> bool:
        attempt = self._attempt
        return attempt.need == len(attempt.members) and bool(self._cluster.quotas.excess(self._ask))

    def could_start(self) -> bool:
        need = self._attempt.need
        return self._most_that_fit(self._open) >= need and lenders_suffice(
            self._pod, self._ask, self._sizes, need, self._cluster
        )

    def _would_keep_other_room(self, event: Event) -> bool:
        """Whether a member fits where the pod was, or the terms on which others may backfill have changed."""
        cluster, table = self._cluster, self._cluster.reservations
        if not (event.pods and self._only_room_matters):
            return True
        row = table.get(self._kept[0].pod.uid)
        if row is None or row.terms != terms_for(self._kept, self._attempt.started, cluster):
            return True
        if not isinstance(event.old, Pod) or (node := cluster.nodes.get(event.old.node_name)) is None:
            return False
        # It takes the room of the gangs behind it.
        roster, behind = self._roster, self._roster.keepers_behind(self._entry)
        holders = [h for h in table.kept_on(node.name) if roster.entry_of.get(h.uid) not in behind]
        there = [*cluster.pods.on(node.name), *holders]
        return any(
            all(
                n + sum(pod.takes(name) for pod in there) <= node.allocatable.get(name, 0) for name, n in size
            )
            for size, _ in self._sizes
        )

    def _most_that_fit(self, within: Callable[[str], Ints]) -> int:
        return int(room.most_that_fit(self._sizes, within, self._attempt.required, self._cluster).max())

    def _free(self, resource: str) -> Ints:
        return self._unkept(room.free(self._cluster, resource), resource)

    def _open(self, resource: str) -> Ints:
        """What is free, or could be taken from other pods."""
        if not self._preempts:
            return self._free(resource)
        return self._unkept(room_within_reach(self._pod, self._ask, self._cluster, resource), resource)

    def _unkept(self, free: Ints, resource: str) -> Ints:
        table = self._cluster.reservations
        kept = table.kept_from(self._pod, resource, by_peers=False) if self._minds_kept_room else None
        return free if kept is None else free - kept

    def _judges(self) -> set[Plugin]:
        profiles = {member.profile.trimmed_for(member.pod) for member in self._attempt.members}
        return {plugin for each in profiles for plugin in (*each.admitters, *each.prechecks, *each.filters)}
