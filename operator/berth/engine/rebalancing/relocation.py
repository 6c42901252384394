"""Whether a running pod may be moved, and where its replacement would go."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
from msgspec.structs import replace

from berth.engine.core.search import Steps, if_any
from berth.engine.core.transaction import Transaction
from berth.engine.disruption.exemptions import may_be_moved
from berth.engine.hooks.filtering import assess
from berth.engine.hooks.preferences import no_worse_than
from berth.engine.mechanisms import Core
from berth.engine.policies.profile import Profile
from berth.engine.rebalancing.breaches import Inspection, count_breaches, lasting_company, shared_rules
from berth.engine.rebalancing.heat import Heat
from berth.engine.rebalancing.plans import Move, OffLimits
from berth.engine.rebalancing.targets import best_first
from berth.model.api.kind import NOT_SERVED
from berth.model.errors import BerthError
from berth.model.nodes.load import NodeSample
from berth.model.nodes.node import Node
from berth.model.pods.pod import Pod
from berth.model.policies.eviction import undisturbed_until
from berth.model.policies.rebalance import Goal, PodSample, RebalanceRule
from berth.model.storage.storage import Claim
from berth.model.storage.volumes import ClaimUse
from berth.model.values.quantity import CPU, MEMORY
from berth.model.workloads.resource_quota import refusal_of
from berth.model.workloads.successor import (
    keeps_its_name,
    replacement_of,
    with_new_claims,
    with_next_scheduler,
)
from berth.plugins import Cluster, Mask
from berth.plugins.nodes.node_draining import no_escape
from berth.state.reservations import Purpose

_TARGETS_SEEN, _TARGETS_TRIED = 256, 8
_MADE_UP = "move of "
_KEPT_FOR_DRAINS = (Purpose.SPOKEN_FOR, Purpose.EARMARKED)


@dataclass(frozen=True)
class Relocator:
    """For one goal, under some policies."""

    core: Core
    profile_of: Callable[[Pod], Profile | None]
    off_limits: OffLimits
    heat: Heat
    look_again_at: Callable[[float], None] = lambda moment: None
    """Told when a pod that is too young will be old enough."""
    goal: Goal = "MakeRoom"
    rules: Sequence[RebalanceRule] = ()
    """The winner first."""
    rehearsed: set[str] = field(default_factory=set)
    """For a dry run, the nodes that its earlier plans would have changed."""
    is_hurried: bool = False
    """Whether the search cannot pause. It then leaves out the pods that are costly to judge."""

    @property
    def load_limit(self) -> int | None:
        """In percent, for a target. No goal above Relieve has one."""
        limits = [rule.spec.hot_above_percent for rule in self.rules if "Relieve" in rule.spec.goals]
        return min(limits) if limits and self.goal in ("Relieve", "Consolidate") else None

    def may_leave(self, node: str, despite_holders: bool = False) -> bool:
        limits = self.off_limits
        taken = node in limits.sources or node in limits.resting or node in self.rehearsed
        return not taken and (despite_holders or not self.core.cluster.reservations.kept_on(node))

    def rule_for(self, pod: Pod) -> RebalanceRule | None:
        """The policy under which the pod may be moved, budgets aside."""
        cluster, removals = self.core.cluster, self.core.removals
        node, labels = cluster.nodes.get(pod.node_name), cluster.objects.namespace_labels(pod.namespace)
        rule = next((rule for rule in self.rules if rule.choice.matches(pod, labels)), None)
        if rule is None or node is None or self.goal not in rule.spec.goals:
            return None
        if (
            not (labels or all(not each.choice.namespaces.requirements for each in self.rules))
            or not rule.nodes.matches(node.labels)
            or pod in cluster.leaving
            or pod.uid.startswith(_MADE_UP)
            or cluster.reservations.get(pod.uid) is not None
            or (pod.owner is not None and pod.owner.uid in self.off_limits.resting)
            or _shares_a_disk(pod, cluster)
            or removals.exemption(pod)
            or not may_be_moved(pod, rule.spec.also_evict, cluster, self.core.settings)
            or self.profile_of(pod) is None
        ):
            return None
        born = max(pod.created or float("-inf"), pod.started or float("-inf"))
        due = max(born + rule.spec.min_age_seconds, undisturbed_until(pod, rule.spec.also_evict))
        # Timestamps come from other machines' clocks, which may be ahead.
        if due > self.core.timers.now and (rule.spec.min_age_seconds or due > born):
            self.look_again_at(due)
            return None
        return rule

    def is_movable(self, pod: Pod) -> bool:
        """Whether a policy may move it, and its workload can do without it now."""
        rule = self.rule_for(pod)
        return rule is not None and self.core.pacing.can_spare_for_a_move(pod, rule.spec.also_evict)

    def move_all(
        self, pods: Iterable[Pod], transaction: Transaction, avoid: Collection[str] = ()
    ) -> Steps[list[Move] | None]:
        """None if one of them cannot go. The caller then rolls back."""
        moves = []
        for pod in pods:
            if not (yield from self._prepare(pod)) or (move := self.move(pod, transaction, avoid)) is None:
                return None
            moves.append(move)
            yield False
        return moves

    def _prepare(self, pod: Pod) -> Steps[bool]:
        """Does in slices what is costly about judging its replacement. False if there is no time for that."""
        coming = self.replacement(pod)
        profile = self.profile_of(coming)
        try:
            steps = if_any(profile.preparation(coming, self.core.cluster)) if profile else None
            if steps is not None and not self.is_hurried:
                yield from steps
        except BerthError:
            return False
        return steps is None or not self.is_hurried

    def move(
        self, pod: Pod, transaction: Transaction, avoid: Collection[str] = (), to: str = ""
    ) -> Move | None:
        """Shows the pod gone and its replacement in place, or else changes nothing."""
        start, present = transaction.checkpoint(), self.core.cluster.get(pod.uid)
        try:
            if (
                isinstance(present, Pod)
                and (rule := self.rule_for(present))
                and (target := self._relocate(present, transaction, avoid, to))
            ):
                return Move(present, target, rule)
        except BerthError:
            # A plugin fails for the replacement, which could then be left pending.
            pass
        transaction.rollback(start)
        return None

    def replacement(self, pod: Pod) -> Pod:
        get = self.core.cluster.objects.get
        coming = with_next_scheduler(replacement_of(pod, get), pod, get)
        return replace(coming, uid=planned_uid(pod.uid), phase="Pending")

    def _relocate(self, pod: Pod, transaction: Transaction, avoid: Collection[str], to: str) -> str | None:
        cluster = self.core.cluster
        coming, claims = with_new_claims(self.replacement(pod), pod, cluster.objects.get)
        profile = self.profile_of(coming)
        if profile is None or coming.spec.unsupported or profile.extenders_for(coming):
            return None
        if refusal_of(pod, cluster.objects):
            return None
        rules = shared_rules(pod, cluster)
        must_mend = self.goal == "Repair" and not Inspection(cluster).misplacement(pod)
        most_breaches = count_breaches(rules, cluster) - must_mend
        # Most controllers replace a pod while it terminates, and the new one must fit beside it.
        if keeps_its_name(pod):
            transaction.remove(pod.uid)
        else:
            transaction.put(replace(pod, terminating=True))
        for claim in claims:
            transaction.put(claim)
        if profile.why_no_replacement(coming, cluster):
            return None
        open_nodes = assess(coming, profile, cluster).feasible & ~no_escape(coming, pod.node_name, cluster)
        open_nodes &= lasting_company(coming, cluster)
        if to:
            open_nodes &= cluster.nodes.named(to)
        open_nodes = self._harmless(pod, coming, profile, open_nodes, transaction)
        for node in islice(self._targets(coming, profile, open_nodes, avoid), _TARGETS_TRIED):
            checkpoint = transaction.checkpoint()
            transaction.remove(pod.uid)
            transaction.suppose(coming, node, profile)
            if (added := self.core.moved_load.of(pod, node.name)).cpu or added.memory:
                transaction.put(added)
            if count_breaches(rules, cluster) <= most_breaches:
                return node.name
            transaction.rollback(checkpoint)
        return None

    def _harmless(
        self, pod: Pod, coming: Pod, profile: Profile, nodes: Mask, transaction: Transaction
    ) -> Mask:
        """Those of these nodes to which the move would make nothing worse."""
        cluster = self.core.cluster
        demands = profile.fit.demands(coming, cluster)
        nodes = nodes & ~cluster.held.crowded(demands, lambda purpose, _: purpose in _KEPT_FOR_DRAINS)
        if self.goal == "Consolidate":
            nodes &= cluster.pods.tenants() > 0
        if (source := cluster.nodes.row(pod.node_name)) is None or not np.count_nonzero(nodes):
            return nodes & False
        checkpoint = transaction.checkpoint()
        transaction.lift(pod.uid)
        nodes = no_worse_than(source, coming, profile, cluster, nodes)
        transaction.rollback(checkpoint)
        return self._bearing_its_load(pod, nodes) if self._has_metrics() else nodes

    def would_bear(self, node: str, coming: Iterable[Pod], going: Collection[Pod]) -> bool:
        """Whether the node's measured memory leaves what these pods request, once the others have gone."""
        cluster = self.core.cluster
        sample, row = cluster.objects.get(NodeSample, node), cluster.nodes.row(node)
        if sample is None or row is None:
            return True
        freed = (cluster.objects.get(PodSample, pod.uid) for pod in going)
        used = (
            sample.memory + int(cluster.usage.added(MEMORY)[row]) - sum(each.memory for each in freed if each)
        )
        wanted = sum(pod.takes(MEMORY) for pod in coming)
        if not wanted or used + wanted <= cluster.nodes.allocatable(MEMORY)[row]:
            return True
        for pod in going:
            self.heat.ask_for_pod_samples(pod, is_urgent=True)
        return False

    def _has_metrics(self) -> bool:
        """Whether the cluster measures its nodes, even if it fails to at the moment."""
        cluster = self.core.cluster
        is_failing = cluster.objects.cause_of_doubt(NodeSample) not in (None, NOT_SERVED)
        return bool(cluster.usage.sampled.any()) or (is_failing and not self.is_hurried)

    def _bearing_its_load(self, pod: Pod, nodes: Mask) -> Mask:
        """What is not measured cannot be shown to fit. A node that no pod uses yet needs no sample."""
        cluster, load = self.core.cluster, self.core.moved_load
        is_known = cluster.objects.get(PodSample, pod.uid) or cluster.objects.get(NodeSample, pod.node_name)
        nodes = nodes & (cluster.usage.sampled | (cluster.pods.tenants() == 0))
        bearable: Mask = load.bearable_on(pod, [MEMORY], 100) if is_known else np.zeros_like(nodes)
        if (limit := self.load_limit) is not None:
            bearable &= load.bearable_on(pod, [CPU, MEMORY], limit) & cluster.usage.sampled
        if np.count_nonzero(nodes) and not np.count_nonzero(nodes & bearable):
            self.heat.ask_for_pod_samples(pod, is_urgent=self.goal != "Consolidate")
        bearable &= nodes
        return bearable

    def _targets(
        self, coming: Pod, profile: Profile, open_nodes: Mask, avoid: Collection[str]
    ) -> Iterator[Node]:
        cluster, table = self.core.cluster, self.core.cluster.reservations
        if not np.count_nonzero(open_nodes):
            return
        for node in islice(best_first(coming, profile, open_nodes, self.goal, cluster), _TARGETS_SEEN):
            name = node.name
            closed = name in avoid or name in self.off_limits.sources or name in self.rehearsed
            # A move takes no room that is kept for another pod, whatever their priorities.
            if not closed and len(table.kept_on(name)) == len(table.ahead_of(coming, name)):
                yield node


def _shares_a_disk(pod: Pod, cluster: Cluster) -> bool:
    """The other pod would keep it attached here. No filter knows, so the replacement would never start."""
    for use in pod.volumes.claims:
        claim = cluster.objects.get(Claim, use.name, use.namespace)
        users = sum(cluster.pods.holders(ClaimUse(use.namespace, use.name)).values())
        if (
            users > 1
            and claim is not None
            and claim.access_modes.isdisjoint(("ReadWriteMany", "ReadOnlyMany"))
        ):
            return True
    return False


def planned_uid(uid: str) -> str:
    """That of the replacement of a pod that is yet to be evicted."""
    return f"{_MADE_UP}{uid}"
