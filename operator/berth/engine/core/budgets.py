"""What disruption budgets still allow, counting removals that their controller has not seen yet.

A burst of removals outruns that controller, and must not spend one allowance twice.
"""

from collections.abc import Callable, Iterable
from functools import partial

from berth.engine.core.timers import Timers
from berth.model.pods.pod import Pod
from berth.model.record import Record
from berth.model.workloads.groupings import Budget
from berth.state.store import Store

_COUNTED_SECONDS = 120.0
"""As long as the API server counts an eviction that the controller has not confirmed."""
_MOST_BUDGETS = 16
"""Of one pod. The API server evicts no pod that has even two."""


class Budgets:
    def __init__(self, cluster: Store, timers: Timers) -> None:
        self._cluster, self._timers = cluster, timers
        self._charged: dict[str, dict[str, Budget]] = {}
        """By the budget's UID and then the pod's: the version of the budget that did not know of its fate."""
        self._budgets_of: dict[str, list[Budget]] = {}
        self.on_easing: Callable[[str], None] = lambda uid: None
        """Told of a budget that may now allow more."""

    def allowed(self, budget: Budget) -> int:
        return budget.disruptions_allowed - len(self._charged.get(budget.uid, ()))

    def spent(self, pod: Pod) -> Budget | None:
        """A budget that forbids its eviction. Of an unready pod, only the API server can tell."""
        return next((b for b in self.selecting(pod) if pod.ready and self.allowed(b) <= 0), None)

    def protected(self, pods: Iterable[Pod]) -> set[str]:
        """The UIDs of those pods that, leaving in this order, would break a budget."""
        cluster, protected = self._cluster, set()
        left: dict[str, int] = {}
        for pod in pods:
            if not pod.labels:
                continue
            budgets, is_all = cluster.objects.selection(Budget, pod.namespace, pod.labels)
            if not is_all or len(budgets) > _MOST_BUDGETS:
                # There are too many to go through, and any of them might forbid it.
                protected.add(pod.uid)
                continue
            for budget in budgets:
                counted = pod.name in budget.disrupted_pods or pod.uid in self._charged.get(budget.uid, ())
                if budget.selector.requirements and not counted:
                    left[budget.uid] = left.get(budget.uid, self.allowed(budget)) - 1
                    if left[budget.uid] < 0:
                        protected.add(pod.uid)
        return protected

    def charge(self, pod: Pod) -> None:
        if budgets := [budget for budget in self.selecting(pod) if pod.name not in budget.disrupted_pods]:
            self._budgets_of[pod.uid] = budgets
            self._timers.at(
                (Budget, pod.uid), self._timers.now + _COUNTED_SECONDS, partial(self.refund, pod.uid)
            )
            for budget in budgets:
                self._charged.setdefault(budget.uid, {})[pod.uid] = budget

    def refund(self, uid: str) -> None:
        if budgets := self._budgets_of.pop(uid, None):
            self._timers.cancel((Budget, uid))
            for budget in budgets:
                self._drop(budget, uid)
                self.on_easing(budget.uid)

    def changed(self, old: Record | None, new: Record | None) -> None:
        if isinstance(record := new or old, Budget) and old != new:
            for uid in list(self._charged.get(record.uid, ())):
                self._settle(record, uid)
            self.on_easing(record.uid)
        elif isinstance(new, Pod) and new.terminating and new.uid in self._budgets_of:
            for budget in self._budgets_of[new.uid]:
                self._settle(budget, new.uid)
                self.on_easing(budget.uid)

    def _settle(self, budget: Budget, uid: str) -> None:
        pod, present = self._cluster.get(uid), self._cluster.get(budget.uid)
        moved_on = present != self._charged.get(budget.uid, {}).get(uid)
        if (
            not (isinstance(pod, Pod) and isinstance(present, Budget))
            or pod.name in present.disrupted_pods
            or (pod.terminating and moved_on)
        ):
            self._drop(budget, uid)

    def _drop(self, budget: Budget, uid: str) -> None:
        if (charged := self._charged.get(budget.uid, {})).pop(uid, None) and not charged:
            del self._charged[budget.uid]

    def selecting(self, pod: Pod) -> list[Budget]:
        return self._cluster.objects.selecting(Budget, pod.namespace, pod.labels)
