"""Remembers each gang's members, the finished ones too, and what became of them in which order."""

from collections import Counter
from collections.abc import Callable, Collection
from datetime import datetime
from itertools import count

from berth.model import wire
from berth.model.gangs.gang import GANG_LABEL, Gang, PodGroup
from berth.model.gangs.runs import Member, Moment, Run, cohort_of
from berth.model.record import owner_of, seconds

_JOBS_REMEMBERED = 4096


class GangMembers:
    def __init__(self, group_of: Callable[[Gang], PodGroup | None]) -> None:
        self._group_of = group_of
        self._members: dict[str, Member] = {}
        self.by_gang: dict[Gang, dict[str, Member]] = {}
        self._collected: Counter[tuple[Gang, str]] = Counter()
        """Succeeded pods that were deleted, by their Job. A Job does not make those again."""
        self._changes = count(1)

    def get(self, uid: str) -> Member | None:
        return self._members.get(uid)

    def put(self, pod: wire.Pod, now: float, listed: bool) -> Member:
        """A watch is in order, whatever the clocks say. What is `listed` goes by its timestamps."""
        metadata, phase = pod.metadata, pod.status.phase
        gang = Gang(metadata.namespace, (metadata.labels or {}).get(GANG_LABEL, ""))
        old, order = self._take(metadata.uid), 0 if listed else next(self._changes)

        def moment(stamp: datetime | None) -> Moment:
            return min((listed and seconds(stamp)) or now, now // 1), order

        if old is None or old.gang != gang:
            came = moment(metadata.creation_timestamp)
            old = Member(gang, metadata.uid, pod.spec.scheduler_name, None, phase, False, came)
        member = old._replace(owner=owner_of(metadata), phase=phase, bound=bool(pod.spec.node_name))
        stamps = {c.type: c.last_transition_time for c in pod.status.conditions if c.last_transition_time}
        if phase in ("Succeeded", "Failed") and member.ended is None:
            member = member._replace(ended=moment(max(stamps.values(), default=None)))
        if (member.bound or member.ended) and not member.quorum and (group := self._group_of(gang)):
            since = seconds(stamps.get("PodScheduled")) or member.came[0]
            earlier = since < (group.created or 0)
            member = member._replace(group_uid="" if earlier else group.uid, quorum=group.min_member)
        self._members[member.uid] = self.by_gang.setdefault(gang, {})[member.uid] = member
        return member

    def delete(self, uid: str) -> Member | None:
        member = self._take(uid)
        if member and member.phase == "Succeeded" and member.owner and member.owner.kind == "Job":
            self._collected[member.gang, member.owner.uid] += 1
            if len(self._collected) > _JOBS_REMEMBERED:
                del self._collected[next(iter(self._collected))]
        return member

    def summary(self, gang: Gang, group: PodGroup, run: Collection[Member]) -> Run:
        cohorts = frozenset(map(cohort_of, run))
        succeeded = sum(member.phase == "Succeeded" for member in run)
        succeeded += sum(self._collected[gang, cohort] for cohort in cohorts)
        uid = f"Run/{gang.namespace}/{gang.name}"
        return Run(uid, gang.namespace, gang.name, group.uid, cohorts, min(succeeded, group.min_member))

    def _take(self, uid: str) -> Member | None:
        if member := self._members.pop(uid, None):
            del self.by_gang[member.gang][uid]
            if not self.by_gang[member.gang]:
                del self.by_gang[member.gang]
        return member
