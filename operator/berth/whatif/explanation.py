"""Where one pod would go and why, or why nowhere and what would fix it."""

from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

import numpy as np

from berth.engine.filtering import Verdict, assess
from berth.engine.gangs.attempt import Attempt, still_needed
from berth.engine.gangs.planner import Member
from berth.engine.preemption import Progress, Search, outranks_someone
from berth.engine.profile import Profile
from berth.engine.remedies import Remedy, find_remedies, remedy_on
from berth.engine.scoring import Ranking
from berth.engine.victims import Plan
from berth.model.errors import BerthError
from berth.model.gang import Gang, PodGroup
from berth.model.pod import Pod
from berth.whatif.world import Stage

_MOST_REMEDIES = 5


class NodeResult(NamedTuple):
    name: str
    feasible: bool
    reasons: list[str]
    """The first filter's, as the pod's event counts them."""
    scores: dict[str, int]
    total: int


class Step(NamedTuple):
    """What one filter does to the nodes that the filters before it left."""

    plugin: str
    removed: int
    reasons: list[str]


@dataclass
class Explanation:
    pod: Pod
    policy: str | None = None
    served: bool = True
    """False for another scheduler's pod, which is judged by the defaults."""
    node: str | None = None
    message: str | None = None
    """Why it fits nowhere."""
    gang: str | None = None
    steps: list[Step] = field(default_factory=list)
    nodes: list[NodeResult] = field(default_factory=list)
    """The best first."""
    preemption: Plan | None = None
    remedies: list[Remedy] = field(default_factory=list)
    every_reason: list[str] = field(default_factory=list)
    """All that the filters hold against the one node that was asked about."""


def explain(pod: Pod, stage: Stage, about: str | None, now: float) -> Explanation:
    """A running pod is judged as if it were not there and had to be placed again."""
    cluster, served = stage.cluster, pod.spec.scheduler_name in stage.scheduler().policies.served
    policy = stage.scheduler([pod.spec.scheduler_name]).policies.choose(pod, cluster)
    assert policy is not None
    explanation = Explanation(pod, policy.name or None, served)
    if about is not None and cluster.nodes.row(about) is None:
        raise BerthError(f"the cluster has no node {about!r}")
    if pod.spec.unsupported:
        explanation.message = f"Berth does not implement {' or '.join(pod.spec.unsupported)}."
    elif policy.profile is None:
        explanation.message = f"SchedulingPolicy {policy.name} cannot be used: {policy.problem}"
    else:
        with cluster.trial():
            cluster.delete(pod.uid)
            _judge(explanation, policy.profile, stage, about, now)
        if pod.gang is not None and not pod.node_name:
            _judge_gang(explanation, pod.gang, policy.profile, stage)
    if pod.gated and explanation.message is None:
        explanation.node, explanation.message = None, "It waits for its scheduling gates to be lifted."
    return explanation


def _judge(explanation: Explanation, profile: Profile, stage: Stage, about: str | None, now: float) -> None:
    cluster, pod = stage.cluster, explanation.pod.on("")
    verdict = assess(pod, profile, cluster)
    ranking = Ranking(pod, profile, cluster, verdict.feasible) if np.count_nonzero(verdict.feasible) else None
    for row, node in enumerate(cluster.nodes):
        scores = ranking.of(row) if ranking and verdict.feasible[row] else {}
        feasible = bool(verdict.feasible[row])
        explanation.nodes.append(
            NodeResult(node.name, feasible, verdict.reasons(row), scores, sum(scores.values()))
        )
    own = explanation.pod.node_name
    explanation.nodes.sort(key=lambda n: (not n.feasible, -n.total, n.name != own, n.name))
    explanation.steps = _steps(verdict)
    if ranking is not None:
        promised = cluster.nodes.row(pod.nominated_node) if not own else None
        keeps_promise = promised is not None and verdict.feasible[promised]
        explanation.node = pod.nominated_node if keeps_promise else explanation.nodes[0].name
    else:
        explanation.message = verdict.message()
        explanation.remedies = find_remedies(pod, profile, cluster, verdict, _MOST_REMEDIES)
        if profile.preempts and pod.spec.may_preempt and outranks_someone(pod, cluster):
            search, progress, random = Search(pod, profile, cluster, now), Progress(), Random(0)
            while not search.advance(progress, verdict, random):
                pass
            explanation.preemption = next(filter(search.holds, progress.plans), None)
    if about is not None and (asked := cluster.nodes.row(about)) is not None:
        every = (r.reason for _, rejections in verdict.findings for r in rejections if r.nodes[asked])
        explanation.every_reason = list(dict.fromkeys(every))
        remedy = remedy_on(pod, profile, cluster, verdict, asked) if explanation.every_reason else None
        explanation.remedies = [remedy] if remedy else []


def _judge_gang(explanation: Explanation, gang: Gang, profile: Profile, stage: Stage) -> None:
    """A member has a node only if enough of its peers have one too."""
    cluster, pod = stage.cluster, explanation.pod
    group = cluster.objects.get(PodGroup, gang.name, gang.namespace)
    peers = [p for p in stage.pending if p.gang == gang and not p.gated and p.name != pod.name]
    if group is None:
        explanation.gang = f"Its PodGroup {gang.name} does not exist."
    elif not (need := still_needed(group, cluster)):
        return
    elif len(peers) + 1 < need:
        explanation.gang = f"PodGroup {gang.name} needs {need - len(peers) - 1} more of its members to exist."
    else:
        policies = stage.scheduler([pod.spec.scheduler_name]).policies
        chosen = ((peer, policies.choose(peer, cluster)) for peer in peers)
        members = [Member(pod, profile), *(Member(p, c.profile) for p, c in chosen if c and c.profile)]
        for member in members:
            cluster.nominations.drop(member.pod.uid)
        attempt = Attempt(group, members, cluster, Random(0), {})
        if attempt.suffices(layout := attempt.plan()):
            explanation.node = layout.nodes.get(pod.uid)
            explanation.gang = f"PodGroup {gang.name}: {len(layout.nodes)} waiting members fit together."
            return
        explanation.gang = attempt.why_not(layout).removeprefix(f"{layout.message} ")
    explanation.node, explanation.preemption = None, None
    explanation.message = explanation.message or explanation.gang


def _steps(verdict: Verdict) -> list[Step]:
    steps = []
    for name in dict.fromkeys(plugin.name for plugin, _ in verdict.reported):
        own = [rejection for plugin, rejection in verdict.reported if plugin.name == name]
        removed = np.count_nonzero(np.logical_or.reduce([rejection.nodes for rejection in own]))
        steps.append(Step(name, int(removed), list(dict.fromkeys(rejection.reason for rejection in own))))
    return steps
