"""The other jobs that wait, for a plan that must look at what they would do."""

from collections.abc import Callable, Iterator
from heapq import nsmallest
from random import Random

from berth.engine.gangs.roster import Roster
from berth.engine.jobs import still_needed
from berth.engine.mechanisms import Core
from berth.engine.pending.waiting import Group, Waiting
from berth.engine.placement.room import Member
from berth.engine.planner.request import Request
from berth.engine.policies.profile import Profile
from berth.model.gangs.gang import Gang
from berth.model.pods.pod import Pod
from berth.model.pods.stopping import is_slow_to_stop
from berth.state.reservations import Purpose

_MOST_ASKED = 16


class WaitingJobs:
    def __init__(self, core: Core, roster: Roster, profile_of: Callable[[Pod], Profile | None]) -> None:
        self._core, self._cluster, self._roster, self._profile_of = core, core.cluster, roster, profile_of

    def first(self, concerns: Callable[[Pod], bool], with_slow_nominees: bool = False) -> Iterator[Request]:
        """The first few of these that lack room or quota. Of alike pods, one stands for all."""
        firsts = map(self._standing_for, self._core.queue.groups.by_key.values())
        stuck = (w for w in firsts if w.lacks_room or (with_slow_nominees and self._awaits_a_slow_pod(w.pod)))
        concerned = (each for each in stuck if concerns(each.pod))
        for waiting in nsmallest(_MOST_ASKED, concerned, key=lambda each: each.rank):
            if request := self._request_of(waiting):
                yield request

    def members_of(self, gang: Gang) -> list[Pod]:
        entry = self._roster.entries.get(gang)
        return [each.pod for each in entry.members.values() if not each.has_node] if entry else []

    def as_members(self, pods: list[Pod]) -> list[Member]:
        return [Member(pod, profile) for pod in pods if (profile := self._profile_of(pod))]

    def _standing_for(self, group: Group) -> Waiting:
        """A gang that room is being made for may have a spare member that still lacks it."""
        last = next(reversed(group.members.values()))
        return last if self._is_spare_to_nominees(last) else group.first

    def _is_spare_to_nominees(self, waiting: Waiting) -> bool:
        group, table = waiting.group, self._cluster.reservations
        if group is None or group.key != waiting.pod.gang or not waiting.lacks_room:
            return False
        return bool(table.node_of(group.first.pod.uid, Purpose.NOMINATION))

    def _awaits_a_slow_pod(self, pod: Pod) -> bool:
        cluster = self._cluster
        node = cluster.reservations.node_of(pod.uid, Purpose.NOMINATION)
        return bool(node) and any(
            each in cluster.leaving and is_slow_to_stop(each) for each in cluster.pods.on(node)
        )

    def _request_of(self, waiting: Waiting) -> Request | None:
        gang = None if self._is_spare_to_nominees(waiting) else waiting.pod.gang
        group = self._roster.pod_group(gang) if gang else None
        if gang is None or group is None or not still_needed(group, self._cluster):
            group, members = None, self.as_members([waiting.pod])
        else:
            members = self.as_members(self.members_of(gang))
        return Request(members, group, self._cluster, Random(0)) if members else None
