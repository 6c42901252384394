"""Which nodes can take a pod, and why the others cannot.

Every filter runs on every node. As in kube-scheduler, a node then reports only the first plugin that
rejected it; that attribution is worked out only when somebody asks.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from berth.engine.core.transaction import Transaction
from berth.engine.hooks.promises import PROMISES
from berth.engine.policies.profile import Profile
from berth.engine.sharing.limits import LIMITS_BY_NODE
from berth.model.pods.pod import Pod
from berth.plugins import Change, Cluster, Event, Mask, Plugin, Rejection
from berth.plugins.api import Kept
from berth.plugins.custom.guard import PluginError, byline, title
from berth.plugins.fixable import Fixable
from berth.state.store import Store

Finding = tuple[Plugin, list[Rejection]]
_FEW_RESERVED = 32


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

    def blockers(self, may_preempt: bool) -> tuple[Plugin, ...]:
        """The plugins of which one must change its mind before the pod can have a node.

        Preemption can overrule a node's first rejection, and then the later ones matter too.
        """
        found = self.findings if may_preempt else self.reported or self.findings
        return tuple(dict.fromkeys(plugin for plugin, _ in found))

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


def assess(pod: Pod, profile: Profile, cluster: Store, reserved: Collection[str] | None = None) -> Verdict:
    """`reserved` names the only nodes whose reservations matter, for a caller that will look at no others."""
    size, profile = len(cluster.nodes), profile.trimmed_for(pod)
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
                cause = rejection.reason.removesuffix(byline(plugin))
                raise PluginError(f"{title(plugin)} failed in filter on {node}: {cause}")
    if cluster.reservations.promised and (promises := list(run_filters(pod, [PROMISES], cluster))):
        findings += promises
        verdict = Verdict(size, findings + filtered)
    if LIMITS_BY_NODE.applies(pod, cluster) and (limits := list(run_filters(pod, [LIMITS_BY_NODE], cluster))):
        findings += limits
        verdict = Verdict(size, findings + filtered)
    reserved = cluster.reservations.nodes() if reserved is None else reserved
    if reserved and (kept := list(_kept_room(pod, profile, cluster, verdict, reserved))):
        in_order = sorted(kept + filtered, key=lambda finding: profile.filters.index(finding[0]))
        return Verdict(size, findings + in_order)
    return verdict


def fits_on(pod: Pod, plugins: Sequence[Plugin], profile: Profile, cluster: Store, row: int) -> bool:
    """Whether these filters accept one node, both with the pods that it keeps room for and without them."""
    if any(rejection.nodes[row] for plugin in plugins for rejection in plugin.filter(pod, cluster)):
        return False
    return not _against_holders(pod, [p for p in profile.pod_filters if p in plugins], cluster, row)


def rejections_on(pod: Pod, plugins: Sequence[Plugin], cluster: Cluster, row: int) -> list[Finding]:
    """What the filters hold against one node."""
    found = ((plugin, [r for r in plugin.filter(pod, cluster) if r.nodes[row]]) for plugin in plugins)
    return [finding for finding in found if finding[1]]


def run_filters(pod: Pod, plugins: Iterable[Plugin], cluster: Cluster) -> Iterator[Finding]:
    for plugin in plugins:
        rejections = []
        for rejection in plugin.filter(pod, cluster):
            if np.count_nonzero(rejection.nodes):
                rejections.append(rejection)
        if rejections:
            yield plugin, rejections


def _kept_room(
    pod: Pod, profile: Profile, cluster: Store, verdict: Verdict, names: Collection[str]
) -> Iterator[Finding]:
    """Reserved resources are sums, which `fit` has subtracted. This is for ports, affinity and the like."""
    plugins = [plugin for plugin in profile.pod_filters if plugin.signature(pod, cluster) is not None]
    for name in names if plugins else ():
        row = cluster.nodes.row(name)
        # On a node that is rejected anyway, reservations change only the wording, which is worth little time.
        if row is None or not (len(names) <= _FEW_RESERVED or verdict.feasible[row]):
            continue
        for plugin, rejections in _against_holders(pod, plugins, cluster, row):
            known = {r.reason for p, found in verdict.findings if p is plugin for r in found if r.nodes[row]}
            if known != {rejection.reason for rejection in rejections}:
                only = np.arange(len(cluster.nodes)) == row
                yield plugin, [Kept(only, r.reason, r.preemption_helps) for r in rejections]


def _against_holders(pod: Pod, plugins: Sequence[Plugin], cluster: Store, row: int) -> list[Finding]:
    holders = cluster.reservations.ahead_of(pod, cluster.nodes[row].name)
    # A holder is in a plugin's way only if its going could help.
    goings = [Event(Change.POD_REMOVED, holder, None) for holder in holders]
    unaware = (plugin for plugin in plugins if not (isinstance(plugin, Fixable) and plugin.counts_room))
    concerned = [p for p in unaware if any(p.helped_by(going, pod, cluster) for going in goings)]
    if not concerned:
        return []
    with Transaction(cluster) as transaction:
        for holder in holders:
            transaction.put(holder)
        return rejections_on(pod, concerned, cluster, row)
