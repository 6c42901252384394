"""The pods that are on their way out. They hold their room until they have gone."""

import numpy as np

from berth.model.pods.pod import Pod
from berth.model.values.quantity import PODS
from berth.state.table import Ints, Table
from berth.state.tallies import Tallies


class LeavingPods:
    def __init__(self, table: Table) -> None:
        self.by_uid: dict[str, Pod] = {}
        self._being_removed: set[str] = set()
        self._amounts = Tallies(table, np.int64, columns=32)

    def __contains__(self, pod: Pod) -> bool:
        """Whether the pod terminates, or Berth is removing it and the watch has yet to show that."""
        return pod.terminating or pod.uid in self._being_removed

    def requested(self, resource: str) -> Ints:
        """What they hold on each node. For `pods`, how many they are."""
        return self._amounts.column(resource)

    # The rest is for the Store alone.

    def _replace(self, uid: str, new: Pod | None) -> None:
        if uid in self.by_uid:
            self._tally(self.by_uid.pop(uid), -1)
        if new is not None and new in self:
            self.by_uid[uid] = new
            self._tally(new, +1)

    def _tally(self, pod: Pod, sign: int) -> None:
        self._amounts.add_all((*pod.held.items(), (PODS, 1)), pod.node_name, sign)

    def _node_added(self, name: str, row: int) -> None:
        self._amounts.node_added(name, row)
