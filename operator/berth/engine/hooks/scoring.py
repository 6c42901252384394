"""Which of the feasible nodes is best."""

from collections.abc import Iterable
from functools import reduce
from random import Random

import numpy as np

from berth.engine.hooks.packing import in_use_instead_of, keeping_devices_together, packing_rule
from berth.engine.policies.profile import Profile
from berth.model.pods.pod import Pod
from berth.model.policies.rebalance import RebalanceRule
from berth.plugins import Cluster, Ints, Mask, Plugin
from berth.state.store import Store

_DEVICES, _DEVICES_SCORE = "RationedDevices", 10_000
_PACKING, _PACKING_SCORE = "Consolidate", 50_000
"""Both outweigh the usual scores. An emptied node's penalty outweighs them in turn."""


class Ranking:
    """Every plugin's weighted score. Valid until the cluster next changes."""

    def __init__(
        self, pod: Pod, profile: Profile, cluster: Store, feasible: Mask, advised: Ints | None = None
    ) -> None:
        self._feasible = feasible
        self.holds_for_the_next = True
        """Whether an alike pod could go on from it, with only the chosen node judged again."""
        self.scores: dict[str, Ints | int] = {}
        self.ask(pod, profile.trimmed_for(pod).scorers, cluster)
        if advised is not None:
            self.scores["Extenders"] = advised
        elif cluster.objects.version(RebalanceRule) and (rule := packing_rule(pod, cluster)):
            self._pack(pod, profile, rule, cluster)
        if cluster.quotas.active and advised is None:
            self._keep_devices_together(pod, profile, cluster)

    def _keep_devices_together(self, pod: Pod, profile: Profile, cluster: Store) -> None:
        if found := keeping_devices_together(self.best, pod, profile, cluster, self._feasible):
            self.scores[_DEVICES] = found[0] * _DEVICES_SCORE
            self.holds_for_the_next = self.holds_for_the_next and found[1]

    def _pack(self, pod: Pod, profile: Profile, rule: RebalanceRule, cluster: Store) -> None:
        # With no empty node to choose, the usual scores are all there is to it.
        if (self._feasible & (cluster.pods.tenants() == 0)).any():
            packed = in_use_instead_of(int(self.best()[0]), pod, profile, rule, cluster, self._feasible)
            self.scores[_PACKING], self.holds_for_the_next = packed * _PACKING_SCORE, False

    def ask(self, pod: Pod, scorers: Iterable[tuple[Plugin, int]], cluster: Cluster) -> None:
        """Takes these plugins' scores, in place of any that they gave before."""
        for plugin, weight in scorers:
            score = plugin.score(pod, cluster, self._feasible)
            if score is not None:
                self.scores[plugin.name] = score if weight == 1 else score * weight

    def of(self, row: int) -> dict[str, int]:
        return {name: s if isinstance(s, int) else int(s[row]) for name, s in self.scores.items()}

    def best(self) -> Ints:
        """The rows with the highest total."""
        columns = [score for score in self.scores.values() if not isinstance(score, int)]
        if not columns:
            return self._feasible.nonzero()[0]
        total = reduce(np.add, columns)
        # The highest of all is usually feasible, and then nothing need be masked.
        rows: Ints = ((total == total[total.argmax()]) & self._feasible).nonzero()[0]
        if not len(rows):
            # An extender's score may be negative. Starting high keeps feasible nodes above the others' 0.
            total = (total + np.int64(2**62)) * self._feasible
            rows = (total == total[total.argmax()]).nonzero()[0]
        return rows

    def pick(self, random: Random) -> tuple[int, dict[str, int]]:
        best = self.best()
        row = int(best[random.randrange(len(best))])
        return row, self.of(row)


def choose(
    pod: Pod, profile: Profile, cluster: Store, feasible: Mask, random: Random, advised: Ints | None = None
) -> tuple[int, dict[str, int]]:
    """The row of a best node, and its scores. At least one node must be feasible."""
    return Ranking(pod, profile, cluster, feasible, advised).pick(random)
