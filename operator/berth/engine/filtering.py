"""Which nodes can take a pod, and why the others cannot.

Every filter runs on every node. As in kube-scheduler, a node then reports only the first plugin that
rejected it; that attribution is worked out only when somebody asks.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from berth.engine.profile import Profile
from berth.model.pod import Pod
from berth.plugins import Cluster, Mask, Plugin, Rejection
from berth.plugins.guard import PluginError, signature

Finding = tuple[Plugin, list[Rejection]]
_FEW_NOMINATED = 32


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
            own = [replace(r, nodes=r.nodes & unexplained) for r in rejections]
            for rejection in own:
                if np.count_nonzero(rejection.nodes):
                    reported.append((plugin, rejection))
                    unexplained &= ~rejection.nodes
        return reported

    def reasons(self, row: int) -> list[str]:
        return [rejection.reason for _, rejection in self.reported if rejection.nodes[row]]

    def blockers(self, may_preempt: bool) -> frozenset[Plugin]:
        """The plugins of which one must change its mind before the pod can have a node.

        Preemption can overrule a node's first rejection, and then the later ones matter too.
        """
        return frozenset(
            plugin for plugin, _ in (self.findings if may_preempt else self.reported or self.findings)
        )

    def curable(self) -> Mask:
        """The nodes that nothing rejects but the pods on them."""
        curable = np.ones(len(self.feasible), np.bool_)
        for _, rejections in self.findings:
            for rejection in rejections:
                curable &= ~rejection.nodes | rejection.preemption_helps
        return curable

    def message(self) -> str:
        if not len(self.feasible):
            return "no nodes available to schedule pods"
        counts: Counter[str] = Counter()
        for _, rejection in self.reported:
            counts[rejection.reason] += int(np.count_nonzero(rejection.nodes))
        entries = self.refusal or ", ".join(sorted(f"{count} {reason}" for reason, count in counts.items()))
        return f"0/{len(self.feasible)} nodes are available: {entries}."


def assess(pod: Pod, profile: Profile, cluster: Cluster, nominated: Collection[str] | None = None) -> Verdict:
    """`nominated` names the only nodes whose nominees count, for a caller that will look at no others."""
    size = len(cluster.nodes)
    findings: list[Finding] = []
    for plugin in profile.prechecks:
        outcome = plugin.precheck(pod, cluster)
        if isinstance(outcome, str):
            return Verdict(size, [(plugin, [Rejection(np.ones(size, np.bool_), outcome)])], outcome)
        if outcome is not None:
            findings.append((plugin, [outcome]))
    filtered = list(run_filters(pod, profile.filters, cluster))
    verdict = Verdict(size, findings + filtered)
    if filtered and any(rejection.is_error for _, rejections in filtered for rejection in rejections):
        for plugin, rejection in verdict.reported:
            if rejection.is_error:
                node = cluster.nodes[int(rejection.nodes.argmax())].name
                cause = rejection.reason.removesuffix(signature(plugin))
                raise PluginError(f"plugin {plugin.name} failed in filter on {node}: {cause}")
    nominated = cluster.nominations.nodes() if nominated is None else nominated
    if nominated and (promised := list(_promised_room(pod, profile, cluster, verdict.feasible, nominated))):
        return Verdict(size, findings + promised + filtered)
    return verdict


def fits_on(pod: Pod, plugins: Sequence[Plugin], cluster: Cluster, row: int) -> bool:
    """Whether these filters accept one node, both with its nominees and without: they may never come."""
    return not _against_nominees(pod, plugins, cluster, row) and not rejections_on(pod, plugins, cluster, row)


def rejections_on(pod: Pod, plugins: Sequence[Plugin], cluster: Cluster, row: int) -> list[Finding]:
    """What the filters hold against one node."""
    findings = []
    for plugin in plugins:
        if rejections := [rejection for rejection in plugin.filter(pod, cluster) if rejection.nodes[row]]:
            only = np.zeros(len(cluster.nodes), np.bool_)
            only[row] = True
            findings.append((plugin, [Rejection(only, r.reason, r.preemption_helps) for r in rejections]))
    return findings


def _promised_room(
    pod: Pod, profile: Profile, cluster: Cluster, feasible: Mask, nominated: Collection[str]
) -> Iterator[Finding]:
    # On a node that is rejected anyway, nominees change only the wording, which is worth little time.
    few = len(nominated) <= _FEW_NOMINATED
    if not few and np.count_nonzero(feasible) < len(nominated):
        nominated = [node.name for node in cluster.nodes.at(feasible.nonzero()[0]) if node.name in nominated]
    for name in nominated:
        row = cluster.nodes.row(name)
        if row is not None and (few or feasible[row]):
            yield from _against_nominees(pod, profile.filters, cluster, row)


def _against_nominees(pod: Pod, plugins: Sequence[Plugin], cluster: Cluster, row: int) -> list[Finding]:
    nominees = cluster.nominations.ahead_of(pod, cluster.nodes[row].name)
    if not nominees:
        return []
    with cluster.trial():
        for nominee in nominees:
            cluster.put(nominee)
        return rejections_on(pod, plugins, cluster, row)


def run_filters(pod: Pod, plugins: Iterable[Plugin], cluster: Cluster) -> Iterator[Finding]:
    for plugin in plugins:
        rejections = []
        for rejection in plugin.filter(pod, cluster):
            if np.count_nonzero(rejection.nodes):
                rejections.append(rejection)
        if rejections:
            yield plugin, rejections
