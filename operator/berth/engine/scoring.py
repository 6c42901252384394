"""Which of the feasible nodes is best."""

from functools import reduce
from random import Random

import numpy as np

from berth.engine.profile import Profile
from berth.model.pod import Pod
from berth.plugins import Cluster, Ints, Mask


class Ranking:
    """Every plugin's weighted score. Valid until the cluster next changes."""

    def __init__(
        self, pod: Pod, profile: Profile, cluster: Cluster, feasible: Mask, advised: Ints | None = None
    ) -> None:
        self._feasible = feasible
        self.scores: dict[str, Ints | int] = {}
        for plugin, weight in profile.scorers:
            score = plugin.score(pod, cluster, feasible)
            if score is not None:
                self.scores[plugin.name] = score if weight == 1 else score * weight
        if advised is not None:
            self.scores["Extenders"] = advised

    def of(self, row: int) -> dict[str, int]:
        return {name: s if isinstance(s, int) else int(s[row]) for name, s in self.scores.items()}

    def best(self) -> Ints:
        """The rows with the highest total."""
        columns = [score for score in self.scores.values() if not isinstance(score, int)]
        if not columns:
            return self._feasible.nonzero()[0]
        total = reduce(np.add, columns)
        if np.count_nonzero(self._feasible) < len(total):
            # An extender's score may be negative. Starting high keeps feasible nodes above the others' 0.
            total = (total + np.int64(2**62)) * self._feasible
        rows: Ints = (total == total[total.argmax()]).nonzero()[0]
        return rows


def choose(
    pod: Pod, profile: Profile, cluster: Cluster, feasible: Mask, random: Random, advised: Ints | None = None
) -> tuple[int, dict[str, int]]:
    """The row of a best node, and its scores. At least one node must be feasible."""
    ranking = Ranking(pod, profile, cluster, feasible, advised)
    best = ranking.best()
    row = int(best[random.randrange(len(best))])
    return row, ranking.of(row)
