"""Alike pods that come one after another, with nothing else happening in between.

Placing one changes little, so the next needs only that little looked at again. It gets the very node that a
decision from scratch would give it.
"""

import dataclasses
from random import Random
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from berth.engine.hooks.filtering import Verdict, run_filters
from berth.engine.hooks.scoring import Ranking, choose
from berth.engine.policies.profile import Profile
from berth.engine.sharing.charges import depends_on_the_node
from berth.model.pods.pod import Pod
from berth.plugins import Plugin
from berth.plugins.defaults import BY_LOAD, BY_NEIGHBOURS
from berth.state.store import Store

Choice = tuple[int, dict[str, int]]
"""A row, and its scores."""


class _Last(NamedTuple):
    pod: Pod
    profile: Profile
    choice: Choice
    changes: int
    """The cluster's count of them, before the pod was placed."""


class Runs:
    def __init__(self, cluster: Store, random: Random) -> None:
        self._cluster, self._random = cluster, random
        self._last: _Last | None = None
        self._run: _OneNode | _Neighbours | None = None
        self._start: tuple[Verdict, Ranking] | None = None
        """The last pod's, if it was decided from scratch."""

    def choose(self, pod: Pod, profile: Profile, verdict: Verdict) -> Choice:
        """As `scoring.choose`."""
        cluster = self._cluster
        ranking = Ranking(pod, profile, cluster, verdict.feasible)
        self._last = _Last(pod, profile, ranking.pick(self._random), cluster.changes)
        may_run = profile.trimmed_for(pod).is_transparent and not cluster.reservations.nodes()
        may_run = may_run and ranking.holds_for_the_next and not depends_on_the_node(pod, cluster)
        self._run, self._start = None, (verdict, ranking) if may_run else None
        return self._last.choice

    def go_on(self, pod: Pod, profile: Profile) -> Choice | None:
        """None unless the pod continues a run."""
        last, run, start, self._run, self._start = self._last, self._run, self._start, None, None
        if last is None or not (
            (run or start) and _is_like(pod, profile, last) and self._is_the_only_change(last)
        ):
            return None
        run = _begin(last, *start, self._cluster) if start else run
        if choice := run.pick(pod, self._random) if run else None:
            self._run, self._last = run, _Last(pod, profile, choice, self._cluster.changes)
        return choice

    def _is_the_only_change(self, last: _Last) -> bool:
        """False too if its node is now full, which could change every score."""
        cluster, (row, _) = self._cluster, last.choice
        placed = cluster.get(last.pod.uid)
        return (
            cluster.changes == last.changes + 1
            and isinstance(placed, Pod)
            and cluster.nodes.row(placed.node_name) == row
            and last.profile.fit.has_room(last.pod, row, cluster)
        )


def _is_like(pod: Pod, profile: Profile, last: _Last) -> bool:
    other = last.pod
    return (
        pod.spec is other.spec
        and profile is last.profile
        and replace(pod, uid=other.uid, name=other.name, created=other.created) == other
    )


class _OneNode:
    """For pods that mind no other pod. Only the node that took the last one stands differently."""

    def __init__(self, profile: Profile, cluster: Store, ranking: Ranking, choice: Choice) -> None:
        self._cluster, self._ranking = cluster, ranking
        self._by_load = [pair for pair in profile.scorers if type(pair[0]) in BY_LOAD]
        self._best: list[int] = []
        """The rows that have the highest total, in order. Empty until they are looked for."""
        self._row, self._total, self._place = choice[0], sum(choice[1].values()), 0

    def pick(self, pod: Pod, random: Random) -> Choice:
        self._ranking.ask(pod, self._by_load, self._cluster)
        total = sum(self._ranking.of(self._row).values())
        if total > self._total:
            self._best = [self._row]
        elif total < self._total and self._best:
            del self._best[self._place]
        self._best = self._best or self._ranking.best().tolist()
        self._place = random.randrange(len(self._best))
        self._row = self._best[self._place]
        scores = self._ranking.of(self._row)
        self._total = sum(scores.values())
        return self._row, scores


class _Neighbours:
    """For pods that do. The filters that mind are asked again, and every plugin that could have a score."""

    def __init__(
        self, profile: Profile, cluster: Store, verdict: Verdict, ranking: Ranking, minding: set[Plugin]
    ) -> None:
        self._cluster = cluster
        self._open = Verdict(
            len(cluster.nodes), [f for f in verdict.findings if f[0] not in minding]
        ).feasible
        self._filters = [plugin for plugin in profile.filters if plugin in minding]
        scorers = [(p, weight) for p, weight in profile.scorers if p in minding or p.name in ranking.scores]
        self._profile = dataclasses.replace(profile, scorers=scorers)

    def pick(self, pod: Pod, random: Random) -> Choice | None:
        feasible = self._open
        for _, rejections in run_filters(pod, self._filters, self._cluster):
            for rejection in rejections:
                feasible = feasible & ~rejection.nodes
        if not np.count_nonzero(feasible):
            return None
        return choose(pod, self._profile, self._cluster, feasible, random)


def _begin(last: _Last, verdict: Verdict, ranking: Ranking, cluster: Store) -> _OneNode | _Neighbours:
    profile = last.profile.trimmed_for(last.pod)
    minding = {
        plugin
        for plugin in (*profile.filters, *(plugin for plugin, _ in profile.scorers))
        if type(plugin) in BY_NEIGHBOURS
        and (plugin.name in ranking.scores or plugin.signature(last.pod, cluster) is not None)
    }
    if minding:
        return _Neighbours(profile, cluster, verdict, ranking, minding)
    return _OneNode(profile, cluster, ranking, last.choice)
