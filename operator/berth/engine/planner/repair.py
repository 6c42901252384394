"""Restarts a gang that has run without its quorum for too long.

Its members hold room and do nothing. They are deleted if the gang would then fit whole, or if another job
waits for their room. Their controller makes them again, and the gang then waits like a new one.
"""

from collections.abc import Hashable
from functools import partial
from heapq import nlargest
from random import Random

from berth.engine.core.search import Search, Steps
from berth.engine.core.transaction import Transaction
from berth.engine.decisions import PREEMPTED, Fault, RestartGang
from berth.engine.gangs.roster import Roster
from berth.engine.jobs import still_needed
from berth.engine.mechanisms import Core
from berth.engine.planner.request import Request
from berth.engine.planner.waiting_jobs import WaitingJobs
from berth.model.gangs.gang import Gang, PodGroup
from berth.model.pods.pod import Pod
from berth.model.record import Record
from berth.model.workloads.successor import replacement_of
from berth.state.reservations import Purpose

_LOOK_AGAIN_SECONDS, _BETWEEN_SLICES = 30.0, 0.01


class Repairs:
    def __init__(self, core: Core, roster: Roster, waiting: WaitingJobs) -> None:
        self._core, self._cluster, self._timers = core, core.cluster, core.timers
        self._roster, self._waiting, self._random = roster, waiting, Random(core.settings.seed)
        self._broken_since: dict[Gang, float] = {}
        self._judged_at: dict[Gang, Hashable] = {}
        core.ledger.listeners.append(self._changed)
        core.removals.on_end[RestartGang] = self._ended

    def resume(self) -> None:
        """After a start. A gang has been broken since it lost the first pod whose loss still shows."""
        for gang, group in [(g, group) for g in self._core.jobs.members if (group := self._broken(g))]:
            if self._finish_removal(gang):
                continue
            last_start = max((pod.started or 0 for pod in self._core.jobs.members[gang].values()), default=0)
            # Members that waited before that were spare.
            births = (pod.created or 0 for pod in self._waiting.members_of(gang))
            made = nlargest(still_needed(group, self._cluster), births)
            deleted = (
                pod.deletion.deadline - pod.deletion.grace for pod in self._leaving(gang) if pod.deletion
            )
            signs = [moment for moment in (*made, *deleted) if moment]
            self._broken_since[gang] = min(
                self._timers.now, max(last_start, min(signs, default=self._timers.now))
            )
            self.look_at(gang)

    def _finish_removal(self, gang: Gang) -> bool:
        """The last leader may have stopped halfway through removing the gang. Its marks show that."""
        running = tuple(self._core.jobs.members[gang].values())
        was_begun = any(map(_is_marked_by_berth, running)) or (
            any(map(_is_marked_by_berth, self._leaving(gang))) and all(pod.owner for pod in running)
        )
        if not (was_begun and self._may_remove(running)):
            return False
        message = f"{gang.title} was being removed whole when Berth stopped, so the rest of it goes too."
        self._core.removals.request(RestartGang(running, message))
        return True

    def _may_remove(self, pods: tuple[Pod, ...]) -> bool:
        return all(
            self._cluster.quotas.serves(pod) and not self._core.removals.exemption(pod) for pod in pods
        )

    def look_at(self, gang: Gang) -> None:
        if gang in self._core.jobs.members or gang in self._broken_since:
            self._timers.no_later((self, gang), self._timers.now, partial(self._look, gang))

    def _changed(self, old: Record | None, new: Record | None) -> None:
        if not isinstance(pod := new or old, Pod) or (gang := pod.gang) is None:
            return
        if (gang in self._broken_since) != (new is None or pod in self._cluster.leaving) or (
            gang in self._broken_since and gang not in self._core.jobs.members
        ):
            self.look_at(gang)

    def _ended(self, restart: RestartGang, refusal: str | None, in_doubt: bool) -> None:
        if refusal and (gang := restart.victims[0].gang):
            self.look_at(gang)

    def _broken(self, gang: Gang) -> PodGroup | None:
        group = self._roster.pod_group(gang) if gang in self._core.jobs.members else None
        members, unsent = self._core.jobs.members.get(gang, {}), self._core.unsent.bindings
        running = len(members) - sum(uid in members for uid in unsent)
        return group if group and not group.basic and running + group.succeeded < group.min_member else None

    def _look(self, gang: Gang) -> None:
        if (group := self._broken(gang)) is None:
            self._broken_since.pop(gang, None)
            self._judged_at.pop(gang, None)
            return
        due = self._broken_since.setdefault(gang, self._timers.now) + self._core.settings.gang_repair_wait
        if self._timers.now < due:
            self._timers.at((self, gang), due, partial(self._look, gang))
        elif self._judged_at.get(gang) == self._state():
            self._look_again_later(gang)
        elif self._timers.due((Search, self, gang)) is None:
            self._judged_at[gang] = self._state()
            self._go_on(gang, Search(self._restart_if_it_helps(group), self._cluster, 0))

    def _look_again_later(self, gang: Gang) -> None:
        self._timers.at((self, gang), self._timers.now + _LOOK_AGAIN_SECONDS, partial(self._look, gang))

    def _state(self) -> Hashable:
        """While it stays the same, so does the answer."""
        core = self._core
        return core.ledger.version, hash(frozenset(core.queue.groups.by_key)), core.removals.spares_any()

    def _go_on(self, gang: Gang, search: Search) -> None:
        try:
            is_over = search.advance(self._core.stopwatch)
        except Exception as error:  # One gang or plugin fails alone.
            self._core.outbox.append(Fault(None, error))
            is_over = True
        if is_over:
            self._look_again_later(gang)
        else:
            again = partial(self._go_on, gang, search)
            self._timers.at((Search, self, gang), self._timers.now + _BETWEEN_SLICES, again)

    def _restart_if_it_helps(self, group: PodGroup) -> Steps[None]:
        core, gang = self._core, group.gang
        running = tuple(core.jobs.members[gang].values())
        if not (all(pod.owner for pod in running) and self._may_remove(running)):
            return
        if any(pod.uid in core.unsent.bindings for pod in running):
            return
        # With no sign of a loss, the other members may have finished their work.
        if not (self._waiting.members_of(gang) or self._leaving(gang)):
            return
        if (yield from self._would_fit_whole(group, running)):
            gain = "it fits whole if it starts again"
        elif (yield from self._is_in_the_way(gang, running)):
            gain = "another job waits for its room"
        else:
            return
        if self._broken(gang) and {pod.uid for pod in running} == core.jobs.members[gang].keys():
            lacked = (
                f"{gang.title} has run with {len(running)} of the {group.min_member} members that it needs"
            )
            core.removals.request(RestartGang(running, f"{lacked} for too long, and {gain}."))

    def _would_fit_whole(self, group: PodGroup, running: tuple[Pod, ...]) -> Steps[bool]:
        cluster = self._cluster
        coming = [replacement_of(pod, cluster.objects.get) for pod in running]
        members = self._waiting.as_members([*coming, *self._waiting.members_of(group.gang)])
        with Transaction(cluster) as transaction:
            for pod in running:
                transaction.remove(pod.uid)
            for member in members:
                transaction.release(member.pod.uid)
            if len(members) < still_needed(group, cluster):
                return False
            request = Request(members, group, cluster, self._random)
            return request.suffices((yield from request.lay_out()))

    def _is_in_the_way(self, gang: Gang, running: tuple[Pod, ...]) -> Steps[bool]:
        cluster = self._cluster
        for request in self._waiting.first(lambda pod: pod.gang != gang, with_slow_nominees=True):
            with Transaction(cluster) as transaction:
                for row in [row for row in cluster.reservations if row.purpose is Purpose.WAITING]:
                    transaction.release(row.uid)
                if request.suffices((yield from request.lay_out())):
                    continue
                for pod in running:
                    transaction.remove(pod.uid)
                for row in [row for row in cluster.reservations if row.purpose is Purpose.NOMINATION]:
                    transaction.release(row.uid)
                if request.suffices((yield from request.lay_out())):
                    return True
        return False

    def _leaving(self, gang: Gang) -> list[Pod]:
        return [pod for pod in self._cluster.leaving.by_uid.values() if pod.gang == gang]


def _is_marked_by_berth(pod: Pod) -> bool:
    """kube-scheduler gives the same reason, and begins its message with its own name."""
    mark = pod.condition("DisruptionTarget")
    if mark is None or mark.status != "True" or mark.reason != PREEMPTED:
        return False
    scheduler, is_named, _ = mark.message.partition(": preempting ")
    return not is_named or scheduler == pod.spec.scheduler_name
