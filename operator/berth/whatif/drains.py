"""Drains nodes as `kubectl drain` would, and says what a drain by taint would do otherwise."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from berth.model.nodes.node import Node
from berth.model.nodes.taint import NO_EXECUTE, Taint
from berth.model.pods.pod import Pod
from berth.model.policies.eviction import (
    DrainRule,
    belongs_to_node,
    exemption,
    protected_until,
    rules_for,
    triggers,
)
from berth.model.values.frozen import FrozenMap
from berth.model.values.text import timestamp
from berth.model.workloads.groupings import Budget
from berth.model.workloads.resource_quota import refusal_of
from berth.plugins import Cluster
from berth.simulated import SimulatedCluster
from berth.simulated.annotations import START_SECONDS
from berth.whatif.world import Stage


def pods_to_drain(nodes: Sequence[Node], cluster: Cluster) -> list[Pod]:
    pods = (pod for node in nodes for pod in cluster.pods.on(node.name))
    return [pod for pod in pods if not belongs_to_node(pod)]


class Drain:
    """A client of the simulated cluster. It evicts each pod as soon as its budget allows."""

    def __init__(self, cluster: SimulatedCluster) -> None:
        self._cluster, self._api = cluster, cluster.api
        self._waiting: defaultdict[str, deque[Pod]] = defaultdict(deque)
        """By the UID of their budget."""
        self._drawn_on: set[str] = set()
        self._refused: list[Pod] = []
        self._api.watch(Budget, self._budget_changed)

    @property
    def is_waiting(self) -> bool:
        return any(self._waiting.values())

    def begin(self, pods: Sequence[Pod]) -> None:
        lines = [(pod, self._cluster.budgets.guarding(pod)) for pod in pods]
        for pod, budgets in lines:
            if pod.terminating:
                self._api.delete(pod.uid)
            elif not budgets:
                self._evict(pod)
            elif len(budgets) == 1:
                self._waiting[budgets[0].uid].append(pod)
            else:
                self._refused.append(pod)
        for uid in list(self._waiting):
            self._go_on(uid)

    def blocked(self) -> Iterator[tuple[Pod, str]]:
        """The pods that are still on their nodes, and why."""
        for pod in self._refused:
            if self._api.pod(pod.uid):
                yield pod, f"It cannot be evicted: {self._cluster.budgets.refusal(pod)}."
        for uid, pods in self._waiting.items():
            when = "disruption now"
            if uid in self._drawn_on:
                when = "more, since the pods evicted before it are not replaced"
            why = f"It cannot be evicted: PodDisruptionBudget {self._api.objects[uid].name} allows no {when}."
            yield from ((pod, why) for pod in pods if self._api.pod(pod.uid))

    def _budget_changed(self, old: Budget | None, new: Budget | None) -> None:
        if new and new.disruptions_allowed and self._waiting.get(new.uid):
            self._api.clock.once_within((self, new.uid), 0, partial(self._go_on, new.uid))

    def _go_on(self, budget_uid: str) -> None:
        waiting = self._waiting[budget_uid]
        while waiting and self._cluster.budgets.refusal(waiting[0]) is None:
            self._drawn_on.add(budget_uid)
            self._evict(waiting.popleft())

    def _evict(self, pod: Pod) -> None:
        if pod.owner is None and self._api.pod(pod.uid):
            # Room is sought for it all the same. But nothing would make it again, so it must repay no budget.
            self._cluster.other_controllers.also_replaced.add(pod.uid)
            self._api.put(replace(pod, annotations=FrozenMap(pod.annotations | {START_SECONDS: "inf"})))
        self._api.delete_pod(pod.uid, "EvictionByEvictionAPI")


def staying(
    pods: Sequence[Pod], stage: Stage, served: frozenset[str], now: float
) -> Iterator[tuple[Pod, str]]:
    """The pods that the cluster's EvictionPolicies would leave where they are, and why."""
    cluster = stage.cluster
    rules = [rule for rule in cluster.objects.all(DrainRule) if not rule.spec.dry_run]
    governed = [Taint(t.key, t.value or "", t.effect) for rule in rules for t in rule.spec.taints]
    for pod in pods if rules else ():
        node = cluster.nodes.get(pod.node_name)
        assert node is not None
        own = rules_for(pod, cluster.objects.namespace_labels(pod.namespace), rules)
        present = [taint for taint in node.taints if any(rule.governing(taint) for rule in rules)]
        refusal = refusal_of(pod, cluster.objects)
        reasons = {t: _why_it_stays(pod, t, own, served, now, refusal) for t in present or governed}
        # Of the taints that a node has, any one is enough to evict. Of the others, any one may be chosen.
        if (all if present else any)(reasons.values()):
            taint, why = next((taint, why) for taint, why in reasons.items() if why)
            yield pod, f"It would stay despite the taint {taint.key}:{taint.effect}: {why}."


def _why_it_stays(
    pod: Pod, taint: Taint, rules: list[DrainRule], served: frozenset[str], now: float, refusal: str | None
) -> str | None:
    if pod.spec.scheduler_name not in served:
        # Kubernetes' own controller sees to NoExecute.
        return (
            None if taint.effect == NO_EXECUTE else f"it belongs to the scheduler {pod.spec.scheduler_name}"
        )
    trigger = next(triggers(pod, taint, rules), None)
    if trigger is None:
        return "it tolerates the taint" if pod.tolerates(taint) else "no policy chooses it"
    if trigger.rule is not None and trigger.rule.problem is not None:
        return f"EvictionPolicy {trigger.rule.name} is not valid"
    until = protected_until(pod, trigger)
    protected = f"it is annotated against disruption until {timestamp(until)}" if until > now else None
    waits = trigger.rule and trigger.rule.spec.force_after_seconds is None and taint.effect != NO_EXECUTE
    return exemption(pod, trigger) or protected or (refusal if waits else None)
