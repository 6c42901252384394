"""Two reasons to put a new pod beside others, although the usual scores would spread it.

Under the goal Consolidate it goes where it would be moved anyway: to a node in use. And where a Queue rations
a device, whole nodes are kept free. Neither goes against a preference that somebody has declared.
"""

from collections.abc import Callable

import numpy as np

from berth.engine.hooks.preferences import no_worse_than
from berth.engine.policies.profile import Profile
from berth.model.pods.pod import Pod
from berth.model.policies.queue import resource_of
from berth.model.policies.rebalance import RebalanceRule, Vacated
from berth.model.values.quantity import CPU, MEMORY, is_extended
from berth.plugins import Ints, Mask
from berth.plugins.devices.stock import stock_of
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


def keeping_devices_together(
    best_rows: Callable[[], Ints], pod: Pod, profile: Profile, cluster: Store, feasible: Mask
) -> tuple[Mask, bool] | None:
    """Of the nodes that suit the pod as well as the best by score, those where it spoils the least.

    Whole nodes then stay free for the guarantees. It also says whether the next such pod would have the same
    choice. None if no Queue rations a device, or a policy says itself how nodes are to be filled.
    """
    names = [
        name for name in dict.fromkeys(map(resource_of, cluster.quotas.tree.rationed)) if is_extended(name)
    ]
    if not names or not profile.has_default_scores:
        return None
    is_empty, spoilt, wants_any = cluster.pods.tenants() == 0, np.zeros(len(feasible), np.int64), False
    for name in names:
        stock = stock_of(name, pod, cluster)
        free = stock.free if stock else cluster.nodes.allocatable(name) - cluster.pods.requested(name)
        wants = bool(pod.requests.get(name) or (stock and stock.asked))
        # A pod that wants none takes the CPUs that go with them, so it only keeps away from free ones.
        spoilt += 2 * free + is_empty if wants else (free > 0) * (1 + is_empty)
        wants_any = wants_any or wants
    if spoilt[row := int(best_rows()[0])] > spoilt[feasible].min():
        feasible = no_worse_than(row, pod, profile, cluster, feasible)
    best = feasible & (spoilt == spoilt[feasible].min())
    return best, not (wants_any or (best & is_empty & (spoilt > 0)).any())
