"""Which nodes can take a pod, and why the others cannot.

Every filter runs on every node. As in kube-scheduler, a node then reports only the first plugin that
rejected it; that attribution is worked out only when somebody asks.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from berth.engine.profile import Profile
from berth.model.pod import Pod
from berth.plugins import Cluster, Mask, Plugin, Rejection

Finding = tuple[Plugin, list[Rejection]]


class Verdict:
    """Valid until the cluster next changes."""

    def __init__(self, size: int, findings: list[Finding], refusal: str | None = None) -> None:
        self.findings = findings
        """Every plugin's rejections, in the order in which the plugins ran."""
        self.refusal = refusal
        """A precheck's reason why the pod can run nowhere."""
        rejected = np.zeros(size, np.bool_)
        for _, rejections in findings:
            for rejection in rejections:
                rejected |= rejection.nodes
        self.feasible: Mask = ~rejected

    @cached_property
    def reported(self) -> list[tuple[Plugin, Rejection]]:
        """The rejections, each cut down to the nodes that no earlier plugin rejected."""
        reported = []
        unexplained = np.ones(len(self.feasible), np.bool_)
        for plugin, rejections in self.findings:
            own = [Rejection(r.nodes & unexplained, r.reason, r.preemption_helps) for r in rejections]
            for rejection in own:
                if np.count_nonzero(rejection.nodes):
                    reported.append((plugin, rejection))
                    unexplained &= ~rejection.nodes
        return reported

    def reasons(self, row: int) -> list[str]:
        return [rejection.reason for _, rejection in self.reported if rejection.nodes[row]]

    def blockers(self) -> frozenset[Plugin]:
        """The plugins whose mind must change before the pod can fit."""
        return frozenset(plugin for plugin, _ in self.reported or self.findings)

    def message(self) -> str:
        if not len(self.feasible):
            return "no nodes available to schedule pods"
        counts: Counter[str] = Counter()
        for _, rejection in self.reported:
            counts[rejection.reason] += int(np.count_nonzero(rejection.nodes))
        entries = self.refusal or ", ".join(sorted(f"{count} {reason}" for reason, count in counts.items()))
        return f"0/{len(self.feasible)} nodes are available: {entries}."


def assess(pod: Pod, profile: Profile, cluster: Cluster) -> Verdict:
    size = len(cluster.nodes)
    findings: list[Finding] = []
    for plugin in profile.prechecks:
        outcome = plugin.precheck(pod, cluster)
        if isinstance(outcome, str):
            return Verdict(size, [(plugin, [Rejection(np.ones(size, np.bool_), outcome)])], outcome)
        if outcome is not None:
            findings.append((plugin, [outcome]))
    findings += run_filters(pod, profile.filters, cluster)
    return Verdict(size, findings)


def run_filters(pod: Pod, plugins: Iterable[Plugin], cluster: Cluster) -> Iterator[Finding]:
    for plugin in plugins:
        if rejections := [r for r in plugin.filter(pod, cluster) if np.count_nonzero(r.nodes)]:
            yield plugin, rejections
