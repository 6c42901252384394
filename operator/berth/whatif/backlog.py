"""Berth's waiting pods, grouped by what they were told."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from berth.engine.pending.line import PLACE_IN_LINE
from berth.engine.reasons import OVER_QUOTA, UNSCHEDULABLE, WAITING_FOR_GANG
from berth.model.pods.pod import Pod
from berth.state.reservations import KEEPS_ROOM_ON
from berth.whatif.attendance import PATIENCE, is_unattended, schedulers_seen, why_unattended
from berth.whatif.explanation import explain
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
    pods: list[Pod] = field(default_factory=list)
    """The oldest first."""
    is_trouble: bool = False
    """False while the wait is what someone asked for, or is about to end."""


def backlog(stage: Stage, now: float) -> list[Cause]:
    """Trouble first, and then the largest groups."""
    served, causes = stage.scheduler().policies.served, dict[Told, Cause]()
    explained: dict[Hashable, Told] = {}
    seen = schedulers_seen(stage.world)
    for pod in stage.pending:
        name, key = pod.spec.scheduler_name, (pod.namespace, pod.owner, pod.spec)
        if name not in served and not is_unattended(pod, seen):
            continue
        if name not in served and key not in explained:
            explained[key] = Told(NOT_TRIED, why_unattended(name, served))
        told = _recorded(pod) or explained.get(key)
        if told is None and len(explained) < _MOST_EXPLAINED:
            told = explained[key] = _afresh(pod, stage, now)
        told = told or Told(NOT_TRIED, "Berth has not tried it yet.")
        cause = causes.setdefault(told, Cause(told))
        cause.pods.append(pod)
        cause.is_trouble = cause.is_trouble or _is_trouble(pod, told.reason, now)
    return sorted(causes.values(), key=lambda cause: (not cause.is_trouble, -len(cause.pods)))


def _recorded(pod: Pod) -> Told | None:
    if pod.gated:
        return Told(GATED, "It waits for its scheduling gates to be lifted.")
    if pod.scheduled is None or pod.scheduled.reason == GATED or not pod.scheduled.message:
        return None
    shared = pod.scheduled.message.partition(f" {PLACE_IN_LINE}")[0].partition(KEEPS_ROOM_ON)[0]
    message, _, remedy = shared.partition(" Nearest: ")
    return Told(pod.scheduled.reason, message, remedy.removesuffix(".") or None)


def _afresh(pod: Pod, stage: Stage, now: float) -> Told:
    found = explain(pod, stage, None, now)
    if found.message is None:
        return Told(NOT_TRIED, "It fits, and Berth has not tried it yet.")
    remedy = found.remedies[0].message if found.remedies else None
    return Told(UNSCHEDULABLE if found.nodes else NOT_TRIED, found.message, remedy)


def _is_trouble(pod: Pod, reason: str, now: float) -> bool:
    if reason in (NOT_TRIED, WAITING_FOR_GANG):
        return pod.created is not None and now - pod.created > PATIENCE
    return reason not in (GATED, OVER_QUOTA) and not pod.nominated_node
