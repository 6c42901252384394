"""When a drain or a move may evict a pod: at its policy's rate, and once its workload can spare it."""

from typing import NamedTuple

from berth.engine.core.budgets import Budgets
from berth.engine.core.timers import Timers
from berth.engine.disruption.replacements import Replacements
from berth.engine.disruption.rollouts import Rollouts
from berth.engine.hooks.promises import relies_on
from berth.model.pods.pod import Pod
from berth.model.policies.eviction import AlsoEvict, DrainRule
from berth.model.policies.rebalance import RebalanceRule
from berth.model.workloads.groupings import StatefulSet
from berth.model.workloads.resource_quota import refusal_of
from berth.model.workloads.successor import controller_of, is_replica
from berth.state.index import Index
from berth.state.reservations import Purpose
from berth.state.store import Store

Rule = DrainRule | RebalanceRule
_SHARE_DOWN = 4
"""A workload with no budget may have one pod in so many down, as in a Deployment's own rollout."""
_QUOTA_SECONDS = 60.0
"""A quota's change wakes pods only until one must go on waiting, so smaller ones behind it look again."""


class Hindrance(NamedTuple):
    """Why a pod may not be evicted yet."""

    why: str
    subject: str
    """What must change: the UID of a workload or of a budget, or the name of a namespace."""
    passes: bool = False
    """Whether it ends by itself, as replacements become ready."""
    until: float = float("inf")
    """When to look again, even if the subject has not changed."""


class Pacing:
    def __init__(self, cluster: Store, timers: Timers, budgets: Budgets, replacements: Replacements) -> None:
        self._cluster, self._timers, self._budgets, self._replacements = (
            cluster,
            timers,
            budgets,
            replacements,
        )
        self.rollouts = Rollouts(cluster.objects, timers)
        self._last_turn: dict[str, float] = {}
        """By the policy's UID."""
        self.due_to_leave: Index[str, str] = Index()
        """By their controller's UID, keys for the pods that a taint is going to remove."""

    def next_turn(self, rule: Rule) -> float:
        """Turns are evenly spaced, so that a restart cannot double a minute's evictions."""
        return self._last_turn.get(rule.uid, float("-inf")) + 60 / rule.spec.max_per_minute

    def spend_turn(self, rule: Rule) -> None:
        self._last_turn[rule.uid] = self._timers.now
        self._timers.at((self, rule.uid), self._timers.now + 60, lambda: self._last_turn.pop(rule.uid, None))

    def refund_turn(self, rule: Rule) -> None:
        """Otherwise a few pods that are always refused would use up the policy's rate."""
        self._last_turn.pop(rule.uid, None)

    def budget_hindrance(self, pod: Pod) -> Hindrance | None:
        if (budget := self._budgets.spent(pod)) is None:
            return None
        return Hindrance(f"PodDisruptionBudget {budget.name} allows no disruption now", budget.uid)

    def drain_hindrance(self, pod: Pod, heeds_budgets: bool) -> Hindrance | None:
        """What holds a drain up, besides a budget. A workload with one has said how much it can spare."""
        hindrance = self._missing_replacement(pod) or self._refusing_quota(pod) or self._tied_replacement(pod)
        if hindrance or pod.owner is None or not pod.ready:
            return hindrance
        if hindrance := self._rollout(pod) or self._would_not_be_replaced(pod):
            return hindrance
        return None if heeds_budgets and self._budgets.selecting(pod) else self._too_many_down(pod)

    def _refusing_quota(self, pod: Pod) -> Hindrance | None:
        why = refusal_of(pod, self._cluster.objects)
        return Hindrance(why, pod.namespace, until=self._timers.now + _QUOTA_SECONDS) if why else None

    def _tied_replacement(self, pod: Pod) -> Hindrance | None:
        """Room was found for an earlier pod with this one in its place, or the other way round."""
        cluster = self._cluster
        for row in cluster.held.perhaps_tied_to(pod):
            earlier = self._replacements.holding(row) if row.purpose is not Purpose.SPOKEN_FOR else None
            if earlier and (relies_on(row.pod, pod, cluster) or relies_on(pod, row.pod, cluster)):
                why = "it shares a required rule with a pod whose replacement has yet to be bound"
                return Hindrance(why, earlier.workload, passes=True)
        return None

    def _rollout(self, pod: Pod) -> Hindrance | None:
        workloads = self._cluster.workloads
        workload = workloads.key_of(pod)
        if (until := self.rollouts.active_until(workload)) is None:
            return None
        if self._timers.now < until:
            return Hindrance(
                "its workload is being rolled out or scaled down", workload, passes=True, until=until
            )
        if workloads.census_of(pod).ready <= 1:
            return Hindrance("it is the last ready pod of a rollout that makes no progress", workload)
        return None

    def _would_not_be_replaced(self, pod: Pod) -> Hindrance | None:
        workloads, controller = self._cluster.workloads, controller_of(pod, self._cluster.objects.get)
        census, workload = workloads.census_of(pod), workloads.key_of(pod)
        # A webhook or Pod Security may refuse new pods with no warning, so one service at a time finds out.
        if census.ready == 1 and (owed := self._replacements.owed_in(pod.namespace)):
            why = f"it is its workload's last ready pod, and pod {owed.record.name} has yet to be replaced"
            return Hindrance(owed.why or why, pod.namespace, passes=owed.trouble is None)
        if isinstance(controller, StatefulSet) and controller.is_ordered:
            is_short = controller.replicas - census.ready > len(self._replacements.of_workload(workload))
            if is_short:
                return Hindrance(
                    "its StatefulSet would not replace it while another pod is not ready", workload
                )
        return None

    def _too_many_down(self, pod: Pod) -> Hindrance | None:
        workloads = self._cluster.workloads
        census, workload = workloads.census_of(pod), workloads.key_of(pod)
        awaited = len(self._replacements.of_workload(workload))
        if census.wanted is None:
            wanted = max(census.placed, census.ready + awaited)
            down = census.placed - census.ready + self._replacements.count_unbound(workload)
        else:
            # An eviction whose outcome is unknown shows only as an awaited replacement.
            wanted, down = census.wanted, max(census.wanted - census.ready, awaited)
        # A StatefulSet's pods often form a quorum, and one that is not ready holds up the later ones.
        most = 1 if pod.owner and pod.owner.kind == "StatefulSet" else max(1, wanted // _SHARE_DOWN)
        if down < most:
            return None
        if troubled := next(iter(self._replacements.troubled_in(workload)), None):
            return Hindrance(troubled.why, workload)
        rule = f"{most} of its {wanted} pods may be down at once"
        if awaited:
            return Hindrance(
                f"its workload waits for a replacement to be ready, and only {rule}", workload, True
            )
        return Hindrance(f"its workload is short of ready pods, and only {rule}", workload)

    def can_spare_for_a_move(self, pod: Pod, also_evict: AlsoEvict) -> bool:
        """A move is never needed, so it takes a pod only from a workload that is healthy and at rest."""
        cluster, budgets = self._cluster, self._budgets.selecting(pod)
        # The API server evicts no pod that has two budgets.
        if len(budgets) > 1 or any(self._budgets.allowed(each) <= 0 for each in budgets):
            return False
        controller, census = controller_of(pod, cluster.objects.get), cluster.workloads.census_of(pod)
        if (
            census.is_rolling
            or (isinstance(controller, StatefulSet) and not controller.is_whole)
            or self._missing_replacement(pod)
            or (pod.owner is not None and self.due_to_leave.under(pod.owner.uid))
        ):
            return False
        if "LastReplica" in also_evict or not is_replica(pod):
            return True
        others_ready, others_wanted = census.ready - pod.ready, max(census.wanted or 0, census.placed) - 1
        return others_ready >= max(1, others_wanted)

    def _missing_replacement(self, pod: Pod) -> Hindrance | None:
        """What refuses one workload's pods, such as Pod Security, usually holds for its whole namespace."""
        if missing := self._replacements.missing_in(pod.namespace):
            return Hindrance(missing.why, pod.namespace)
        workload, controller = (
            self._cluster.workloads.key_of(pod),
            controller_of(pod, self._cluster.objects.get),
        )
        if controller is not None:
            refusal = controller.refusal.rstrip(".")
            return Hindrance(f"its controller cannot create pods: {refusal}", workload) if refusal else None
        missing = next((each for each in self._replacements.troubled_in(workload) if each.is_missing), None)
        return Hindrance(missing.why, workload) if missing else None
