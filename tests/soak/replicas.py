"""Berth's processes: restarts them as a kubelet would, and checks how they fare."""

from collections import Counter, defaultdict
from statistics import median

from tests.soak.checker.checks import Check, Problem
from tests.support.operators import Operator
from tests.support.usage import memory_mib

GROWTH, FLAT = 1.15, 1.03
"""How far the leader's memory may peak, and how far its level may rise once its caches are full."""
KOPFS_NOISE = "Exception in callback <function stream.<locals>.request_cancel_callback"
"""kopf fails an assertion of its own if it is stopped while a watch awaits its reply. That ends nothing."""


def leads(replica: Operator) -> bool:
    return 'status{name="berth"} 1' in replica.http("/metrics")[1]


def crash_in(output: str) -> str | None:
    """The output from its first traceback on, whether that was logged or printed."""
    lines = [line for line in output.splitlines() if KOPFS_NOISE not in line]
    first = next((index for index, line in enumerate(lines) if "Traceback" in line), None)
    return None if first is None else "\n".join(lines[first:])[:4000]


def growth_in(samples: list[float], caches_are_full: bool) -> str | None:
    """Memory swings both ways by more than a small leak adds, so its level is a median."""
    if max(samples) > GROWTH * samples[0]:
        return f"From {samples[0]:.0f} to {max(samples):.0f} MiB."
    third = max(len(samples) // 3, 1)
    early, late = median(samples[:third]), median(samples[-third:])
    if caches_are_full and late > FLAT * early:
        return f"From a median of {early:.0f} to one of {late:.0f} MiB."
    return None


class Replicas:
    def __init__(self, replicas: list[Operator], fills_the_caches: bool = False) -> None:
        self.all, self._fills_the_caches = replicas, fills_the_caches
        self.counts = Counter()
        self.memory: dict[int, list[float]] = defaultdict(list)
        """Samples in MiB, by process id."""

    def revive(self) -> None:
        for replica in self.all:
            if replica.process.returncode is not None:
                self.counts["restarts"] += 1
                replica.start(wait=False)

    def leader(self) -> Operator | None:
        self.revive()
        return next(filter(leads, self.all), None)

    def sample_memory(self) -> None:
        if leader := self.leader():
            # Not pages of files, which the kernel takes back as it likes. That would hide a leak.
            self.memory[leader.process.pid].append(memory_mib(leader.process, "RssAnon"))

    def last_words_on(self, pod: str) -> str:
        """The latest line that any replica has logged about the pod, or empty text."""
        records = (record for replica in self.all for run in replica.runs for record in run.records())
        about_it = [record for record in records if record.get("pod", "").endswith(f"/{pod}")]
        return str(max(about_it, key=lambda record: record["timestamp"], default=""))

    def problems(self):
        for run in (run for replica in self.all for run in replica.runs):
            process, samples = f"process {run.pid}", self.memory.get(run.pid)
            # A lost Lease, or a fault at the start, may end a replica. A bug must not.
            if run.returncode is not None and (crash := crash_in(run.output())):
                yield Problem(Check.CRASH, process, crash)
            for record in run.records():
                if record.get("event") == "Cannot decide for a pod":
                    yield Problem(Check.ENGINE_ERROR, process, str(record))
            if samples and (growth := growth_in(samples, self._fills_the_caches)):
                yield Problem(Check.MEMORY, process, growth)
