"""What applying some policies would change.

A policy moves no running pod. So the preview takes off every pod whose policy would change, and places
them all twice with the same seed: under the present policies, and under the new ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from berth.engine.policy import Policy
from berth.model.eviction import DrainRule, belongs_to_node, exemption, grounds, rules_for
from berth.model.pod import Pod
from berth.whatif.simulation import Outcome, Plan, Progress, simulate, unplaced
from berth.whatif.world import Stage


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
    only_drains: bool = False
    """Whether no SchedulingPolicy was given."""


def preview(applied: Sequence[Policy | DrainRule], stage: Stage, now: float, progress: Progress) -> Preview:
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
        simulate(Plan(pods, removed=running, policies=policies, preempts=False), stage, now, progress)
        for policies in (stage.policies, new)
    )
    result = Preview(before, after, chosen, taken, released, only_drains=not names)
    old_nodes, new_nodes = ({pod.uid: pod.node_name for pod in outcome.placed} for outcome in (before, after))
    messages = {pod.uid: message for pod, message in after.pending}
    for pod in affected:
        if old_nodes.get(pod.uid) != new_nodes.get(pod.uid):
            result.moves.append(
                Move(pod, old_nodes.get(pod.uid), new_nodes.get(pod.uid), messages.get(pod.uid))
            )
    drains = [policy for policy in applied if isinstance(policy, DrainRule)]
    result.evicted = [
        p for p in cluster.pods if p.spec.scheduler_name in new_rules.served and _drained(p, drains, stage)
    ]
    return result


def _drained(pod: Pod, applied: list[DrainRule], stage: Stage) -> bool:
    cluster, names = stage.cluster, {rule.name for rule in applied}
    node = cluster.nodes.get(pod.node_name)
    if not applied or node is None or pod.terminating or belongs_to_node(pod):
        return False
    kept = (rule for rule in cluster.objects.all(DrainRule) if rule.name not in names)
    rules = rules_for(pod, cluster.objects.namespace_labels(pod.namespace), [*kept, *applied])
    found = (ground for taint in node.taints for ground in grounds(pod, taint, rules))
    return any(ground.rule in applied and exemption(pod, ground) is None for ground in found)
