"""What applying some policies would change.

A SchedulingPolicy moves no running pod. So the preview takes off every pod whose policy would change, and
places them all twice with the same seed: under the present policies, and under the new ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from berth.engine.policies.policy import Policy
from berth.model.pods.pod import Pod
from berth.model.policies.eviction import DrainRule, belongs_to_node, exemption, rules_for, triggers
from berth.model.policies.queue import TeamQueue
from berth.model.policies.rebalance import RebalanceRule
from berth.model.workloads.groupings import Namespace
from berth.whatif.queue_preview import QueuePreview, preview_queues
from berth.whatif.run import Progress
from berth.whatif.simulation import Outcome, Scenario, simulate, unplaced
from berth.whatif.world import AnyPolicy, Stage


@dataclass
class Move:
    pod: Pod
    before: str | None
    after: str | None
    message: str | None = None
    """Why it would not fit."""


@dataclass
class Preview:
    before: Outcome
    after: Outcome
    chosen: list[Pod] = field(default_factory=list)
    taken: list[tuple[Pod, str]] = field(default_factory=list)
    """Chosen pods that another policy, which is named, has now."""
    released: list[Pod] = field(default_factory=list)
    moves: list[Move] = field(default_factory=list)
    evicted: list[Pod] = field(default_factory=list)
    """Pods on tainted nodes that the EvictionPolicies would start to drain."""
    schedules: bool = False
    """Whether a SchedulingPolicy was given."""
    drains: bool = False
    queues: QueuePreview | None = None
    rebalanced: Outcome | None = None

    @property
    def harms(self) -> bool:
        """Whether a pod would no longer fit, be it now or when it is replaced."""
        by_queues = self.queues is not None and bool(self.queues.reclaimed or self.queues.over_limit)
        return by_queues or any(move.after is None for move in self.moves)


def preview(
    applied: Sequence[AnyPolicy],
    stage: Stage,
    now: float,
    progress: Progress,
    namespaces: Sequence[Namespace] = (),
) -> Preview:
    cluster = stage.cluster
    names = {policy.name for policy in applied if isinstance(policy, Policy)}
    new = stage.use(policy for policy in applied if isinstance(policy, Policy))
    old_rules, new_rules = stage.scheduler().policies, stage.scheduler(policies=new).policies
    chosen, taken, released = [], [], []
    for pod in (*(pod for pod in cluster.pods if not pod.terminating), *stage.pending):
        was, will = (rules.choose(pod, cluster) for rules in (old_rules, new_rules))
        if will is not None and will.name in names:
            chosen.append(pod)
            if was is not None and was.name and was.name != will.name:
                taken.append((pod, was.name))
        elif was is not None and was.name in names:
            released.append(pod)
    affected = sorted([*chosen, *released], key=lambda pod: (not pod.node_name, pod.created or 0))
    pods, running = [unplaced(pod) for pod in affected], [pod for pod in affected if pod.node_name]
    before, after = (
        simulate(Scenario(pods, removed=running, policies=policies, preempts=False), stage, now, progress)
        for policies in (stage.policies, new)
    )
    drains = [policy for policy in applied if isinstance(policy, DrainRule)]
    result = Preview(before, after, chosen, taken, released, schedules=bool(names), drains=bool(drains))
    moves = _moves(affected, before, after)
    if queues := [policy for policy in applied if isinstance(policy, TeamQueue)]:
        result.queues = preview_queues(queues, namespaces, new, stage, now, progress)
        # For pending pods this is the whole answer, since it has the new policies too.
        moves = [move for move in moves if move.pod.node_name]
        moves += _moves(stage.pending, result.queues.before, result.queues.after)
    if rules := [policy for policy in applied if isinstance(policy, RebalanceRule)]:
        result.rebalanced = simulate(
            Scenario(stage.pending, policies=new, rebalancing=rules), stage, now, progress
        )
    result.moves = moves
    result.evicted = [
        p for p in cluster.pods if p.spec.scheduler_name in new_rules.served and _drained(p, drains, stage)
    ]
    return result


def _moves(pods: Sequence[Pod], before: Outcome, after: Outcome) -> list[Move]:
    old, new = ({pod.uid: pod.node_name for pod in outcome.placed} for outcome in (before, after))
    messages = {pod.uid: message for pod, message in after.pending}
    moves = (Move(pod, old.get(pod.uid), new.get(pod.uid), messages.get(pod.uid)) for pod in pods)
    return [move for move in moves if move.before != move.after]


def _drained(pod: Pod, applied: list[DrainRule], stage: Stage) -> bool:
    cluster, names = stage.cluster, {rule.name for rule in applied}
    node = cluster.nodes.get(pod.node_name)
    if not applied or node is None or pod.terminating or belongs_to_node(pod):
        return False
    kept = (rule for rule in cluster.objects.all(DrainRule) if rule.name not in names)
    rules = rules_for(pod, cluster.objects.namespace_labels(pod.namespace), [*kept, *applied])
    found = (trigger for taint in node.taints for trigger in triggers(pod, taint, rules))
    return any(trigger.rule in applied and exemption(pod, trigger) is None for trigger in found)
