"""The trace's jobs on the simulated cluster.

Its controllers and kubelets answer at once, so the only time that passes is the jobs' own and that of the
engine's timers.
"""

from collections import Counter
from dataclasses import dataclass
from functools import partial

import yaml
from msgspec.structs import replace

from berth.model.pods.pod import Pod
from berth.model.record import Owner
from berth.simulated import SimulatedCluster, Timing
from berth.simulated.controllers.training import TrainingJob
from berth.testing import node, pod, policy
from berth.testing.cluster import record
from tests.benchmarks.gpu_trace import GPU
from tests.benchmarks.queues.trace import GPUS_PER_NODE, Job, Trace
from tests.support import parts
from tests.support.paths import MANIFESTS

CHECKPOINT = 1800
RULES = {
    "alone": "Each team alone on its guarantee",
    "pool": "One pool, with no Queues",
    "borrowing": "Guarantees, borrowing and reclaim",
}
_MOST_ALLOCATED = {"scoringStrategy": {"type": "MostAllocated", "resources": [{"name": GPU, "weight": 1}]}}
SCORING = {
    "Fragmentation": yaml.safe_load((MANIFESTS / "examples/gpu-packing.yaml").read_text()),
    "MostAllocated": policy("packing", plugins=[{"name": "NodeResourcesFit", "args": _MOST_ALLOCATED}]),
}


@dataclass(slots=True, eq=False)
class History:
    """What became of a job."""

    job: Job
    within_guarantee: bool
    """Whether, as it came, the guarantee covered it and all of its team's unfinished jobs."""
    run: TrainingJob


def furniture(trace: Trace, rule: str):
    for index in range(trace.nodes):
        yield node(f"node-{index}", cpu=96, memory="1Ti", resources={GPU: GPUS_PER_NODE})
    for name, gpus in trace.guarantees.items():
        namespace, queue = parts.team(
            name, {GPU: gpus}, {GPU: gpus} if rule == "alone" else None, weight=gpus
        )
        yield from [namespace] if rule == "pool" else [namespace, queue]


class Replay:
    def __init__(self, trace: Trace, rule: str, scoring: str) -> None:
        self._trace, self._histories = trace, []
        self._cluster = SimulatedCluster(timing=Timing(controller=0, start=0, stop=0))
        self._cluster.apply(*furniture(trace, rule), SCORING[scoring])
        self._unfinished_gpus: Counter[str] = Counter()
        self._templates: dict[tuple[str, int], Pod] = {}

    def run(self) -> list[History]:
        """Until every job has ended."""
        cluster = self._cluster
        for job in self._trace.jobs:
            # Jobs that come in the same second are all there before the engine decides about any.
            cluster.run(job.submitted - cluster.now, until=lambda job=job: cluster.now >= job.submitted)
            cluster.clock.catch_up()
            self._arrive(job)
        cluster.run()
        if waiting := list(cluster.api.all(Pod)):
            raise RuntimeError(f"nothing runs, and {len(waiting)} pods wait for good")
        return self._histories

    def _arrive(self, job: Job) -> None:
        name, size = f"job-{len(self._histories)}", max(1, job.gpus // GPUS_PER_NODE)
        template, group = self._template(job.team, min(job.gpus, GPUS_PER_NODE)), None
        if size > 1:
            [member] = parts.members(name, None, namespace=job.team, resources={GPU: GPUS_PER_NODE})
            template, written = record(member), parts.pod_group(name, size)
            written["metadata"]["namespace"] = job.team
            group = replace(record(written), created=self._cluster.now)
        make_pod = partial(
            _pod_of, replace(template, owner=Owner("kubeflow.org/v1", "PyTorchJob", name, name))
        )
        run = TrainingJob(self._cluster.workloads, name, size, make_pod, job.duration)
        run.checkpoint_seconds, run.group = CHECKPOINT, group
        run.on_end = partial(self._unfinished_gpus.subtract, {job.team: job.gpus})
        self._unfinished_gpus[job.team] += job.gpus
        is_within = self._unfinished_gpus[job.team] <= self._trace.guarantees[job.team]
        self._histories.append(History(job, is_within, run))

    def _template(self, team: str, gpus: int) -> Pod:
        if (team, gpus) not in self._templates:
            self._templates[team, gpus] = record(pod("job", namespace=team, resources={GPU: gpus}))
        return self._templates[team, gpus]


def _pod_of(template: Pod, number: int) -> Pod:
    name = f"{template.owner.name}-{number}"
    return replace(template, uid=name, name=name)
