"""Under the goal Consolidate, a new pod goes where Consolidate would move it anyway: to a node in use."""

from berth.engine.hooks.preferences import no_worse_than
from berth.engine.policies.profile import Profile
from berth.model.pods.pod import Pod
from berth.model.policies.rebalance import RebalanceRule, Vacated
from berth.model.values.quantity import CPU, MEMORY
from berth.plugins import Mask
from berth.state.store import Store


def packing_rule(pod: Pod, cluster: Store) -> RebalanceRule | None:
    """The RebalancePolicy that governs the pod, if that consolidates."""
    live = [rule for rule in cluster.objects.all(RebalanceRule) if not rule.spec.dry_run]
    if not any(rule.packs for rule in live):
        return None
    labels = cluster.objects.namespace_labels(pod.namespace)
    choosing = (rule for rule in live if rule.choice.matches(pod, labels))
    winner = min(choosing, key=lambda rule: rule.choice.rank, default=None)
    return winner if winner and winner.packs else None


def in_use_instead_of(
    row: int, pod: Pod, profile: Profile, rule: RebalanceRule, cluster: Store, feasible: Mask
) -> Mask:
    """The nodes in use that would do as well as this one. There are none if it would not be emptied again."""
    nodes, in_use = cluster.nodes, cluster.pods.tenants() > 0
    if in_use[row] or not rule.nodes.matches(nodes[row].labels):
        return feasible & False
    candidates = feasible & in_use & ~nodes.named(*(each.name for each in cluster.objects.all(Vacated)))
    for name in (CPU, MEMORY):
        candidates &= cluster.usage.estimated(name) <= nodes.allocatable(name) * (
            rule.spec.hot_above_percent / 100
        )
    return no_worse_than(row, pod, profile, cluster, candidates) if candidates.any() else candidates
