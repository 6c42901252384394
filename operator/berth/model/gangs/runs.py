"""Which of a gang's members belong to its present run.

A PodGroup's name outlasts the pods that use it, and finished pods stay about. Members that have succeeded
count toward the quorum, but only that of their own run.

- The pods of one controller are one *cohort*, and are never split. A pod with no controller is a cohort.
- A cohort that has finished, and was bound under an earlier PodGroup of this name, is of no account.
- A cohort that comes after a whole quorum has finished begins a new run. Any other joins the present one.
"""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from berth.model.gangs.gang import Gang, PodGroup
from berth.model.pods.pod import Pod
from berth.model.record import Owner, Record

Moment = tuple[float, int]
"""A timestamp, which has whole seconds, and a count of changes seen, which settles ties."""
_NEVER: Moment = (float("inf"), 0)


class Member(NamedTuple):
    gang: Gang
    uid: str
    scheduler: str
    owner: Owner | None
    phase: str
    bound: bool
    came: Moment
    ended: Moment | None = None
    group_uid: str = ""
    """Of the PodGroup under which it was bound."""
    quorum: int = 0
    """That PodGroup's `minMember` at the time."""


class Run(Record, frozen=True):
    """What the engine, which sees no finished pods, is told of a gang's present run. Named like the gang."""

    group_uid: str = ""
    cohorts: frozenset[str] = frozenset()
    succeeded: int = 0


NO_RUN = Run("Run//", "", "")
"""Stands for every gang without a `Run` of its own. Without this too, the group's status is believed."""


def cohort_of(member: Member | Pod) -> str:
    return member.owner.uid if member.owner else member.uid


def present_run(group: PodGroup, members: Iterable[Member]) -> list[Member]:
    cohorts: dict[str, list[Member]] = {}
    for member in sorted(members, key=lambda member: member.came):
        cohorts.setdefault(cohort_of(member), []).append(member)
    run: list[Member] = []
    end, quorum, spent = (float("-inf"), 0), 0, 0
    for cohort in cohorts.values():
        last = max(member.ended or _NEVER for member in cohort)
        if last != _NEVER and not any(member.group_uid == group.uid for member in cohort):
            continue
        if cohort[0].came >= end and spent >= quorum:
            run, quorum, spent = [], cohort[0].quorum or group.min_member, 0
        run += cohort
        end = max(end, last)
        # A controller that has stopped has given up on its failures. A bare pod may be replaced by hand.
        spent += sum(member.owner is not None or member.phase != "Failed" for member in cohort)
    return run


def as_run_by(waiting: Iterable[Pod], group: PodGroup, run: Run) -> PodGroup:
    """The group, with the successes that these members may count on.

    News of a run comes by another watch than the pods do. Members that it does not know yet count on none.
    """
    known = run.group_uid == group.uid and any(cohort_of(pod) in run.cohorts for pod in waiting)
    # The run is not over, so at least one member is still to come.
    return replace(group, succeeded=min(run.succeeded, group.min_member - 1) if known else 0)
