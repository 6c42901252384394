"""Remembers the nodes that could be cleared only as a last resort, from one pod's search to the next.

Where budgets protect every victim, no search finds a reason to stop early, and each of many alike pods would
weigh every node. What is remembered only decides which nodes are weighed first: no plan is made from it.
"""

from collections.abc import Hashable

from berth.engine.mechanisms import Core
from berth.engine.planner.lineups import Cost
from berth.model.pods.pod import Pod
from berth.model.record import Record


class LastResorts:
    def __init__(self, core: Core) -> None:
        self._key: Hashable = None
        self._costs: dict[str, Cost] = {}
        core.ledger.listeners.append(self._changed)

    def costs_for(self, pod: Pod) -> dict[str, Cost]:
        """By node, what it would have cost the latest pod like this one. The search keeps it up to date."""
        if self._key != (key := (pod.spec, pod.namespace)):
            self._key, self._costs = key, {}
        return self._costs

    def _changed(self, old: Record | None, new: Record | None) -> None:
        if isinstance(record := old or new, Pod):
            self._costs.pop(record.node_name, None)
        elif self._costs:
            self._costs.clear()
