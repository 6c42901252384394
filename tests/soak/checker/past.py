"""What a replay remembers beside the present objects."""

from bisect import bisect
from collections import defaultdict

from tests.soak.checker import fields as f
from tests.soak.checker import quotas, workloads
from tests.soak.checker.editions import Editions
from tests.soak.checker.view import View

SLACK = 3.0
"""Seconds. Timestamps are whole seconds, and a request takes a moment after its last check."""
BURST = 10.0
"""Seconds within which removals count as simultaneous, since the first may not have been seen yet."""
RECENT = 90.0
"""How long a decision may take to land, through faults and retries."""


class Past:
    def __init__(self, calm_since):
        self.view, self.calm_since = View(), calm_since
        self.policies = {"SchedulingPolicy": Editions(), "EvictionPolicy": Editions()}
        self.created = {}
        """Each pod's first change, by UID."""
        self.bound_at = {}
        self.last_waited = {}
        """By queue and priority, when a pod last stopped being pending."""
        self.gone_from = defaultdict(list)
        """By node, when and which pods were deleted."""
        self.node_versions = {}
        """By node, the resource version of its last change."""
        self.revised_at = defaultdict(dict)
        """By workload and revision, when a controller of pods first had that template."""
        self._losses = defaultdict(list)
        """By workload, when each healthy pod went without an eviction, and whether Berth removed it."""
        self._answers = [(float("-inf"), float("-inf"))]
        """When Berth answered a pod, and when the newest pod that it had answered by then was created."""
        self._taints = defaultdict(dict)
        """By node and key: the taint, the change that added it, when Berth may count it from, and its end."""

    def take(self, kind, change):
        thing = change.object
        old = self.view.all[kind].get(f.name(thing))
        if kind in self.policies:
            self.policies[kind].take(change)
        elif kind == "Node":
            self._take_taints(change)
            self.node_versions[f.name(thing)] = change.version
        elif kind in ("ReplicaSet", "StatefulSet"):
            revision = f.revision(thing["spec"]["template"])
            self.revised_at[f.owner(thing) or f.uid(thing)].setdefault(revision, change.at)
        elif kind == "Pod":
            self.created.setdefault(f.uid(thing), change)
            if f.node_of(thing):
                self.bound_at.setdefault(f.uid(thing), change.at)
            if old and not f.node_of(old):
                self.last_waited[quotas.queue_of(self.view, old), f.priority(old)] = change.at
                if f.is_berths(thing) and f.condition(thing, "PodScheduled"):
                    newest = max(self._answers[-1][1], self.created[f.uid(thing)].at)
                    self._answers.append((change.at, newest))
            if change.type == "DELETED" and f.node_of(thing):
                self.gone_from[f.node_of(thing)].append((change.at, thing))
        (self.view.drop if change.type == "DELETED" else self.view.put)(kind, thing)

    def seen_until(self, pod, at):
        """The time up to which Berth had surely seen the cluster, when it chose to evict the pod.

        A watch shows changes in order. So Berth had seen all that came before the pod's Binding, and all
        before the creation of any pod that it had answered. Only a fault makes a watch trail for long.
        """
        _, newest = self._answers[bisect(self._answers, (at - SLACK,)) - 1]
        longest_lag = BURST if at >= self.calm_since else RECENT
        return max(self.bound_at[f.uid(pod)], newest - SLACK, at - longest_lag)

    def lost(self, pod, at, to_berth):
        if f.owner(pod) and f.is_healthy(pod):
            self._losses[workloads.key_of(self.view, pod)].append((at, to_berth))

    def unseen_losses(self, pod, at):
        """How many pods its workload lost too late for Berth to know, when it chose to evict this one.

        Berth knows whom it removes, so such a loss is unseen only if it overtook the eviction on its way.
        """
        losses, seen_until = self._losses[workloads.key_of(self.view, pod)], self.seen_until(pod, at)
        return sum(then > (at - SLACK if to_berth else seen_until) for then, to_berth in losses)

    def standing_since(self, node, version):
        """The node's taints that have stood from that resource version on."""
        known = self._taints[node].values()
        return [taint for taint, added, _, lifted in known if added <= version and lifted == float("inf")]

    def may_be_open(self, pod, node, version):
        """Whether a Berth that had seen the nodes up to that version might see no taint in the way."""
        return all(
            f.tolerated_for(pod, taint) is not None for taint in self.standing_since(f.name(node), version)
        )

    def taints(self, node, at):
        """Those that stand or have only just been lifted, each with its resource version and start."""
        known = self._taints[node].values()
        return [(taint, version, since) for taint, version, since, lifted in known if lifted > at - SLACK]

    def _take_taints(self, change):
        known, standing = self._taints[f.name(change.object)], float("inf")
        present = {taint["key"]: taint for taint in f.taints(change.object)}
        for key, (taint, version, since, lifted) in known.items():
            if key not in present and lifted == standing:
                known[key] = taint, version, since, change.at
        for key, taint in present.items():
            _, version, since, lifted = known.get(key, (taint, 0, 0, float("-inf")))
            if lifted != standing:
                # To a Berth that missed the gap, the taint has stood throughout.
                known[key] = (
                    taint,
                    change.version,
                    since if change.at - lifted < RECENT else change.at,
                    standing,
                )
