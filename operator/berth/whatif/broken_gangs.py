"""Gangs that hold room and can do no work: some members run, but fewer than the quorum."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from berth.engine.jobs import still_needed
from berth.model.gangs.gang import Gang
from berth.model.pods.pod import Pod
from berth.state.gangs import present_group, strictest
from berth.whatif.world import Stage


class BrokenGang(NamedTuple):
    gang: Gang
    running: int
    missing: int
    """How many more members must run."""
    since: float | None
    """Nothing records when a gang broke, so this is the latest change that its pods show."""
    is_being_mended: bool
    """Whether enough members are nominated to a node, and only wait for their victims to go."""

    @property
    def message(self) -> str:
        needed = self.running + self.missing
        return f"{self.gang.title} runs only {self.running:,} of the {needed:,} members that it needs."


def broken_gangs(stage: Stage) -> list[BrokenGang]:
    """Those that Berth schedules, by namespace and name."""
    members = defaultdict[Gang, list[Pod]](list)
    for pod in (*stage.cluster.pods, *stage.pending):
        if pod.gang is not None and stage.serves(pod.spec.scheduler_name):
            members[pod.gang].append(pod)
    found = filter(None, (_broken(gang, pods, stage) for gang, pods in members.items()))
    return sorted(found, key=lambda each: (each.gang.namespace, each.gang.name))


def _broken(gang: Gang, members: Sequence[Pod], stage: Stage) -> BrokenGang | None:
    running = [pod for pod in members if pod.node_name and not pod.terminating]
    waiting = [pod for pod in members if not pod.node_name]
    group = present_group(strictest(gang, members), stage.cluster)
    if not running or group is None or not (missing := still_needed(group, stage.cluster)):
        return None
    if not waiting and not _counts_finished_members(gang, running[0]):
        # The missing members may have done their work.
        return None
    nominated = sum(bool(pod.nominated_node) for pod in waiting)
    return BrokenGang(gang, len(running), missing, _last_change(members), nominated >= missing)


def _counts_finished_members(gang: Gang, member: Pod) -> bool:
    """The engine sees no finished pods. Some PodGroups count them in their status, and so does a Job."""
    kind = member.owner.kind if member.owner else ""
    never_finish = kind in ("ReplicaSet", "StatefulSet")
    return never_finish or gang.by in ("label", "volcano") or (gang.by == "template" and kind == "Job")


def _last_change(members: Sequence[Pod]) -> float | None:
    """When a member last started or was told to stop, or when the first of the waiting ones was created."""
    moments = [pod.started or pod.created for pod in members if pod.node_name]
    moments += (pod.deletion.deadline - pod.deletion.grace for pod in members if pod.deletion)
    moments.append(min((pod.created for pod in members if not pod.node_name and pod.created), default=None))
    return max(filter(None, moments), default=None)
