"""Compares nodes by what a pod's owner or an administrator has asked for, and by nothing else.

These are soft spread, preferred affinity, `PreferNoSchedule`, and a policy's rules and plugins. Each is
compared alone, so a gain in one never pays for a loss in another.
"""

from collections.abc import Iterator

import numpy as np

from berth.engine.policies.profile import Profile
from berth.model.pods.constraints import PodTerm, Spread
from berth.model.pods.pod import Pod
from berth.plugins import Ints, Mask, Plugin, PodMatcher
from berth.plugins.catalog import BUILT_IN
from berth.plugins.neighbours.pod_topology_spread import PodTopologySpread
from berth.plugins.nodes.node_affinity import NodeAffinity
from berth.plugins.nodes.taint_toleration import TaintToleration
from berth.state.store import Store

_WORST = -(2**62)


def no_worse_than(row: int, pod: Pod, profile: Profile, cluster: Store, among: Mask) -> Mask:
    """Those of these nodes that suit the pod as well as the one in this row. The pod must be on none."""
    judged, result = among.copy(), among.copy()
    judged[row] = True
    for merit in _merits(pod, profile, cluster, judged):
        result &= merit >= merit[row]
    return result


def _merits(pod: Pod, profile: Profile, cluster: Store, judged: Mask) -> Iterator[Ints]:
    """For each preference, a number by node. Higher is better."""
    for plugin, _ in profile.scorers:
        if _is_declared(plugin) and isinstance(score := plugin.score(pod, cluster, judged), np.ndarray):
            yield score
    for constraint in _soft_spreads(pod, profile, cluster):
        domains = cluster.nodes.label(constraint.topology_key)
        matcher = PodMatcher(constraint.selector, frozenset((pod.namespace,)))
        crowd = domains.shared(cluster.pods.matching(matcher, terminating=False))
        yield np.where(domains.codes == 0, _WORST, -crowd)
    for term in pod.spec.pod_terms:
        if term.weight:
            yield _company(term, cluster.pods.matching(term.pods, terminating=False), cluster)
    for term in cluster.pods.terms_about(pod):
        if term.weight:
            yield _company(term, cluster.pods.holding(term), cluster)


def _is_declared(plugin: Plugin) -> bool:
    return isinstance(plugin, NodeAffinity | TaintToleration) or plugin.name not in BUILT_IN


def _soft_spreads(pod: Pod, profile: Profile, cluster: Store) -> set[Spread]:
    """Its own or its policy's, and other pods' that count it. Nobody asked for the built-in defaults."""
    found = set(cluster.soft_spreads.counting(pod))
    for plugin in profile.filters:
        if isinstance(plugin, PodTopologySpread) and (pod.spec.spread or plugin.args.default_constraints):
            found.update(plugin.constraints(pod, cluster, required=False))
    # An empty selector counts no pods.
    return {constraint for constraint in found if constraint.selector.requirements}


def _company(term: PodTerm, counts: Ints, cluster: Store) -> Ints:
    nearby = cluster.nodes.label(term.topology_key).shared(counts)
    return nearby if term.attracts else -nearby
