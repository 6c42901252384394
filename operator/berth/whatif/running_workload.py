"""What to say first about a workload of which no pod waits."""

from typing import NamedTuple

from berth.model.pods.pod import Pod
from berth.whatif.broken_gangs import BrokenGang, broken_gangs
from berth.whatif.world import Stage


class RunningWorkload(NamedTuple):
    title: str
    pods: int
    broken: BrokenGang | None
    """Its gang, if that is short of its quorum."""

    @property
    def message(self) -> str:
        if self.broken is not None:
            return self.broken.message
        have = "1 pod has" if self.pods == 1 else f"{self.pods:,} pods have"
        return f"{self.title} runs: {have} a node, and none waits."


def running_workload(title: str, pods: int, member: Pod, stage: Stage) -> RunningWorkload:
    broken = next((each for each in broken_gangs(stage) if each.gang == member.gang), None)
    return RunningWorkload(title, pods, broken)
