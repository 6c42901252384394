"""Where one pod would go and why, or why nowhere and what would fix it."""

from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

import numpy as np

from berth.engine.core.search import finish
from berth.engine.core.transaction import Transaction
from berth.engine.core.victims import Fate, pods_of
from berth.engine.decisions import Displacement
from berth.engine.hooks.filtering import Verdict, assess
from berth.engine.hooks.remedies import find_remedies, remedy_on
from berth.engine.hooks.scoring import Ranking
from berth.engine.jobs import still_needed
from berth.engine.placement.room import Member
from berth.engine.planner.diagnosis import move_that_would_help
from berth.engine.planner.request import Request
from berth.engine.policies.profile import Profile
from berth.engine.reasons import NoReclaim, Remedy
from berth.engine.scheduler import Scheduler
from berth.engine.sharing.limits import over_limit
from berth.engine.sharing.shares import expect_gang
from berth.engine.stored_reasons import last_wait
from berth.model.errors import BerthError
from berth.model.gangs.gang import Gang
from berth.model.gangs.upstream_gangs import objection
from berth.model.pods.pod import Pod
from berth.state.gangs import present_group, strictest, why_few, why_missing
from berth.whatif.queue_standing import QueueStanding, standing_of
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
    preemption: Displacement | None = None
    reclaimed: list[Pod] = field(default_factory=list)
    """Those of its victims that go because their Queue borrows."""
    remedies: list[Remedy] = field(default_factory=list)
    every_reason: list[str] = field(default_factory=list)
    """All that the filters hold against the one node that was asked about."""
    queue: QueueStanding | None = None
    """None if there are no Queues, or the pod is another scheduler's."""
    no_reclaim: NoReclaim | None = None
    """Why a pod that lacks room cannot take any back from borrowers."""


def explain(pod: Pod, stage: Stage, about: str | None, now: float) -> Explanation:
    """A running pod is judged as if it were not there and had to be placed again."""
    cluster, served = stage.cluster, pod.spec.scheduler_name in stage.scheduler().policies.served
    scheduler = stage.scheduler([pod.spec.scheduler_name])
    policy, scheduler.core.timers.now = scheduler.policies.choose(pod, cluster), now
    assert policy is not None
    explanation = Explanation(pod, policy.name or None, served)
    if about is not None and cluster.nodes.row(about) is None:
        raise BerthError(f"the cluster has no node {about!r}")
    if pod.spec.unsupported:
        explanation.message = f"Berth does not implement {' or '.join(pod.spec.unsupported)}."
    elif policy.profile is None:
        explanation.message = f"SchedulingPolicy {policy.name} cannot be used: {policy.problem}"
    elif not pod.node_name and (refusal := policy.profile.refusal(pod, cluster)):
        explanation.message = refusal[1]
    elif not pod.node_name and (over := over_limit([pod], cluster, now=True)):
        explanation.message, group = str(over), pod.gang and present_group(pod.gang, cluster)
        # What one member could remove says nothing of its gang.
        if not (group and still_needed(group, cluster)):
            _plan(explanation, Request([Member(pod, policy.profile)], None, cluster, Random(0)), scheduler)
    else:
        with Transaction(cluster) as transaction:
            transaction.lift(pod.uid)
            _judge(explanation, policy.profile, scheduler, about)
        _heed_the_operator(explanation)
        if pod.gang is not None and not pod.node_name:
            _judge_gang(explanation, pod.gang, policy.profile, stage, scheduler)
    if served and cluster.quotas.active:
        explanation.queue = standing_of(pod, explanation.reclaimed, stage, now)
        if explanation.queue.held:
            explanation.node, explanation.gang, explanation.message = None, None, explanation.queue.held
    if pod.gated and explanation.message is None:
        explanation.node, explanation.message = None, "It waits for its scheduling gates to be lifted."
    return explanation


def _judge(explanation: Explanation, profile: Profile, scheduler: Scheduler, about: str | None) -> None:
    cluster, pod = scheduler.cluster, explanation.pod.on("")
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
        if move := move_that_would_help(
            Member(pod, profile), verdict, scheduler.rebalancer, is_hurried=False
        ):
            explanation.remedies.append(move)
        _plan(explanation, Request([Member(pod, profile)], None, cluster, Random(0)), scheduler)
    if about is not None and (asked := cluster.nodes.row(about)) is not None:
        every = (r.reason for _, rejections in verdict.findings for r in rejections if r.nodes[asked])
        explanation.every_reason = list(dict.fromkeys(every))
        remedy = remedy_on(pod, profile, cluster, verdict, asked) if explanation.every_reason else None
        explanation.remedies = [remedy] if remedy else []


def _plan(explanation: Explanation, request: Request, scheduler: Scheduler) -> None:
    """Finds whom the job would remove, or what stands in the way of that."""
    with Transaction(scheduler.cluster) as transaction:
        for member in request.members:
            transaction.release(member.pod.uid)
        plan = finish(scheduler.planner.by_removing(request))
    explanation.no_reclaim = next((fact for fact in plan.facts if isinstance(fact, NoReclaim)), None)
    explanation.reclaimed = list(pods_of(each for each in plan.victims if each.fate is Fate.RECLAIMED))
    if plan.victims:
        violations = sum(victim.violations for victim in plan.victims)
        explanation.preemption = Displacement(plan.placements[0].node, pods_of(plan.victims), violations)


def _heed_the_operator(explanation: Explanation) -> None:
    """Room for a replacement, or for a pod that waits for its volume, is known to the operator alone."""
    why = None if explanation.pod.node_name else last_wait(explanation.pod)
    if why is None or (remedy := why.remedy) is None or not remedy.is_kept_room:
        return
    if any(each.name == remedy.node and each.feasible for each in explanation.nodes):
        explanation.node, explanation.message = None, f"Berth last found that {why.obstacles}"
        explanation.remedies = [Remedy(remedy.node, remedy.message)]


def _judge_gang(
    explanation: Explanation, gang: Gang, profile: Profile, stage: Stage, scheduler: Scheduler
) -> None:
    """A member has a node only if enough of its peers have one too."""
    cluster, pod = stage.cluster, explanation.pod
    peers = [p for p in stage.pending if p.gang == gang and not p.gated and p.name != pod.name]
    group = present_group(strictest(gang, [pod, *peers]), cluster)
    if group is None:
        explanation.gang = why_missing(gang, cluster)
    elif refusal := objection(group, pod):
        explanation.gang = refusal
    elif not (need := still_needed(group, cluster)):
        return
    elif len(peers) + 1 < need:
        explanation.gang = f"{gang.title} needs {need - len(peers) - 1} more of its members to exist."
        explanation.gang += why_few(group, cluster)
    elif refusal := next(filter(None, (objection(group, peer) for peer in peers)), None):
        explanation.gang = refusal
    else:
        chosen = ((peer, scheduler.policies.choose(peer, cluster)) for peer in peers)
        members = [Member(pod, profile), *(Member(p, c.profile) for p, c in chosen if c and c.profile)]
        request = Request(members, group, cluster, Random(0))
        with Transaction(cluster) as transaction:
            for member in members:
                transaction.release(member.pod.uid)
            expect_gang(request.quorum, cluster)
            if request.suffices(layout := finish(request.lay_out())):
                explanation.node = layout.nodes.get(pod.uid)
                explanation.gang = f"{gang.title}: {len(layout.nodes)} waiting members fit together."
                return
            explanation.gang = str(finish(request.why_not(layout, {}))[-1])
        _plan(explanation, request, scheduler)
    explanation.node, explanation.preemption = None, None
    explanation.message = explanation.message or explanation.gang


def _steps(verdict: Verdict) -> list[Step]:
    steps = []
    for name in dict.fromkeys(plugin.name for plugin, _ in verdict.reported):
        own = [rejection for plugin, rejection in verdict.reported if plugin.name == name]
        removed = np.count_nonzero(np.logical_or.reduce([rejection.nodes for rejection in own]))
        steps.append(Step(name, int(removed), list(dict.fromkeys(rejection.reason for rejection in own))))
    return steps
