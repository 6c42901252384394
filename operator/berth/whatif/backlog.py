"""Berth's waiting pods, grouped by what they were told and by whether a person must act."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from berth.engine.reasons import (
    OVER_QUOTA,
    UNSCHEDULABLE,
    WAITING_FOR_GANG,
    MakingRoom,
    OverLimit,
    Remedy,
    Stated,
    WaitReason,
    stated,
)
from berth.engine.stored_reasons import last_wait
from berth.model.pods.pod import Pod
from berth.plugins import Cluster
from berth.whatif.attendance import PATIENCE, is_unattended, schedulers_seen, why_unattended
from berth.whatif.explanation import explain
from berth.whatif.prospects import is_batch_work, waiting_in_vain
from berth.whatif.world import Stage

GATED, NOT_TRIED = "SchedulingGated", "NotTried"
_MOST_EXPLAINED = 20


class Told(NamedTuple):
    reason: str
    message: str
    remedy: str | None = None


@dataclass
class Cause:
    told: Told
    is_trouble: bool
    """True if a person must act. False if someone asked for the wait, or it will end by itself."""
    too_large_for: str | None
    """The Queue whose whole limit is less than the job asks for."""
    pods: list[Pod] = field(default_factory=list)
    """The oldest first."""


def backlog(stage: Stage, now: float) -> list[Cause]:
    """Trouble first, and then the largest groups."""
    waits = list(_waits(stage, now))
    lack_room = [pod for pod, why in waits if why.code in (UNSCHEDULABLE, OVER_QUOTA)]
    in_vain = waiting_in_vain(lack_room, stage, now)
    causes: dict[tuple[Told, bool], Cause] = {}
    for pod, why in waits:
        told = Told(why.code, why.obstacles, why.remedy.message if why.remedy else None)
        is_trouble = _is_trouble(pod, why, pod.uid in in_vain, stage.cluster, now)
        cause = causes.setdefault((told, is_trouble), Cause(told, is_trouble, _too_large_for(why)))
        cause.pods.append(pod)
    return sorted(causes.values(), key=lambda cause: (not cause.is_trouble, -len(cause.pods)))


def _waits(stage: Stage, now: float) -> Iterator[tuple[Pod, WaitReason]]:
    served, seen = stage.scheduler().policies.served, schedulers_seen(stage.world)
    explained: dict[Hashable, WaitReason] = {}
    for pod in stage.pending:
        name, key = pod.spec.scheduler_name, (pod.namespace, pod.owner, pod.spec)
        if name not in served and not is_unattended(pod, seen):
            continue
        if name not in served and key not in explained:
            explained[key] = stated(NOT_TRIED, why_unattended(name, served))
        why = _recorded(pod) or explained.get(key)
        if why is None and len(explained) < _MOST_EXPLAINED:
            why = explained[key] = _afresh(pod, stage, now)
        yield pod, why or stated(NOT_TRIED, "Berth has not tried it yet.")


def _recorded(pod: Pod) -> WaitReason | None:
    if pod.gated:
        return stated(GATED, "It waits for its scheduling gates to be lifted.")
    why = last_wait(pod)
    return why if why is not None and why.code != GATED and why.obstacles else None


def _afresh(pod: Pod, stage: Stage, now: float) -> WaitReason:
    found = explain(pod, stage, None, now)
    if found.message is None:
        return stated(NOT_TRIED, "It fits, and Berth has not tried it yet.")
    remedy = Remedy(found.remedies[0].node, found.remedies[0].message) if found.remedies else None
    return WaitReason(UNSCHEDULABLE if found.nodes else NOT_TRIED, (Stated(found.message),), remedy)


def _too_large_for(why: WaitReason) -> str | None:
    return next((fact.queue for fact in why.facts if isinstance(fact, OverLimit) and fact.too_large), None)


def _is_trouble(pod: Pod, why: WaitReason, waits_in_vain: bool, cluster: Cluster, now: float) -> bool:
    if why.code == GATED or pod.nominated_node or MakingRoom() in why.facts:
        return False
    is_old = pod.created is not None and now - pod.created > PATIENCE
    if why.code in (NOT_TRIED, WAITING_FOR_GANG):
        return is_old
    if why.code not in (UNSCHEDULABLE, OVER_QUOTA) or waits_in_vain or _too_large_for(why):
        return True
    if _recorded(pod) is None:
        # It was judged here, since no scheduler has tried it.
        return is_old
    is_room_kept = why.remedy is not None and why.remedy.is_kept_room
    # A service outside Queues is meant to run now, and not when its turn comes.
    return not (why.code == OVER_QUOTA or is_room_kept or is_batch_work(pod, cluster))
