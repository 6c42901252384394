"""What must hold when Berth drains a pod: the drain causes no outage that waiting would avoid."""

from collections import defaultdict

from tests.soak.checker import fields as f
from tests.soak.checker import workloads
from tests.soak.checker.fit import count_places, is_open_to, obstacles
from tests.soak.checker.past import BURST, Past


def takes_too_many(past: Past, pod, at):
    """Whether a workload with no budget then has more pods down than a drain may cause."""
    view = past.view
    if view.budgets_of(pod) or not f.is_healthy(pod):
        return False
    return workloads.down(view, pod) + 1 - past.unseen_losses(pod, at) > workloads.most_down(view, pod)


def more_important(past: Past, pod, at, taint, version, spec):
    """By controller, the pods of higher priority that Berth knew to be due under the same policy.

    `version` is that of the pod's own taint. Berth had seen every earlier change of a node.
    """
    view, seen_until, found = past.view, past.seen_until(pod, at), defaultdict(list)
    for node in view.every("Node"):
        if taint in past.standing_since(f.name(node), version):
            for other in view.on[f.name(node)].values():
                is_due = f.is_berths(other) and f.is_healthy(other) and not f.is_exempt(other, taint, spec)
                is_known = past.bound_at[f.uid(other)] <= seen_until
                if is_due and is_known and f.owner(other) and f.priority(other) > f.priority(pod):
                    found[f.owner(other)].append(other)
    return list(found.values())


def takes_their_room(past: Past, pod, at, version, theirs):
    """Whether fewer of these alike pods fit once the pod's replacement has a place, whichever that is."""
    view, first, nodes = past.view, theirs[0], list(past.view.every("Node"))
    seen_until, both = past.seen_until(pod, at), {workloads.key_of(view, each) for each in (pod, first)}

    def surely_had(node):
        """It leaves out a node that changed later than the taint, and room that has only just come free."""
        if past.node_versions[f.name(node)] > version or not is_open_to(view, first, node):
            return 0
        gone = [other for then, other in past.gone_from[f.name(node)] if then > seen_until]
        return count_places(first, node, [*view.on[f.name(node)].values(), *gone])

    def known_on(node):
        """A pod may have been placed after the eviction was decided. Earlier replacements were foreseen."""
        return [
            other
            for other in view.on[f.name(node)].values()
            if at - past.bound_at[f.uid(other)] > BURST or workloads.key_of(view, other) in both
        ]

    def may_have(node, *added):
        return (
            count_places(first, node, [*known_on(node), *added])
            if past.may_be_open(first, node, version)
            else 0
        )

    # Those of them that have been evicted already need their room until the replacement is bound.
    placed = sum(bool(f.node_of(each)) and not f.is_leaving(each) for each in workloads.pods_of(view, first))
    under_way = max(0, workloads.wanted(view, first) - placed - past.unseen_losses(first, at))
    owed = min(len(theirs) + under_way, sum(map(surely_had, nodes)))
    places = sum(map(may_have, nodes))
    targets = [
        node
        for node in nodes
        if past.may_be_open(pod, node, version) and not any(obstacles(pod, node, known_on(node)))
    ]
    return bool(targets) and all(places - may_have(node) + may_have(node, pod) < owed for node in targets)
