"""Tells pods of the moves that a dry run would make, once each and at the policy's rate."""

from collections import Counter, deque
from functools import partial

from berth.engine.decisions import EvictionNews
from berth.engine.mechanisms import Core
from berth.engine.rebalancing.plans import MovePlan
from berth.model.policies.rebalance import RebalanceRule


class DryRuns:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._told: dict[str, str] = {}
        """The policy's name, by the pod's UID."""
        self._lines: dict[str, deque[EvictionNews]] = {}

    def tell(self, plan: MovePlan) -> None:
        for move in (move for move in plan.moves if move.pod.uid not in self._told):
            self._told[move.pod.uid] = move.rule.name
            idle, line = move.rule.name not in self._lines, self._lines.setdefault(move.rule.name, deque())
            line.append(
                EvictionNews(move.pod, "MoveDryRun", f"Dry run: Would be moved {plan.message(move)}.")
            )
            if idle:
                self._next(move.rule)

    def counts(self) -> Counter[str]:
        return Counter(self._told.values())

    def forget(self, uid: str) -> None:
        self._told.pop(uid, None)

    def clear(self) -> None:
        self._told.clear()
        for line in self._lines.values():
            line.clear()

    def _next(self, rule: RebalanceRule) -> None:
        if line := self._lines[rule.name]:
            self._core.outbox.append(line.popleft())
            timers = self._core.timers
            timers.at(
                (self, rule.name), timers.now + 60 / rule.spec.max_per_minute, partial(self._next, rule)
            )
        else:
            del self._lines[rule.name]
