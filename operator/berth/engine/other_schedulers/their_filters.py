"""Where kube-scheduler would accept one of its pods, and when that last changed."""

from collections import deque
from functools import cached_property
from itertools import islice

import numpy as np

from berth.engine.hooks.filtering import assess
from berth.engine.hooks.promises import PROMISES
from berth.engine.mechanisms import Core
from berth.engine.other_schedulers.pending import Entry, OtherSchedulers
from berth.engine.policies.profile import Profile, default_profile
from berth.engine.sharing.limits import KnownQueue
from berth.model.nodes.node import Node
from berth.model.pods.spec import Spec
from berth.model.record import Record
from berth.plugins import Mask, Plugin
from berth.plugins.api import Kept
from berth.plugins.custom.guard import PluginError
from berth.plugins.defaults import OWN_FILTERS
from berth.plugins.fixable import Fixable
from berth.plugins.neighbours.crowded_terms import CrowdedTerms
from berth.state.changes import Change, Event, event_between

_SECONDS_FOR_A_LOOK = 0.03
"""How many pods there are to judge, and how costly, is up to tenants. Those left over are assumed to fit."""
_EVENTS_KEPT = 32


class TheirFilters:
    """Berth's copies of kube-scheduler's filters, asked about the other schedulers' pods.

    As in Berth's own queue, a plugin's rejection is remembered until a change concerns that plugin.
    """

    def __init__(self, core: Core, others: OtherSchedulers) -> None:
        self._core, self._cluster, self._others = core, core.cluster, others
        self._changes, self._look_ends = 0, 0.0
        self._era = 0
        """Counts the changes to anything but pods."""
        self._latest: deque[Event] = deque(maxlen=_EVENTS_KEPT)
        """The pods that last came, went or began to terminate, newest first. Any other change empties it."""
        self._changed_at = self._placed_at = float("-inf")
        core.ledger.listeners.append(self._changed)
        others.on_changed = self._forget_all

    def begin_a_look(self) -> None:
        """Starts the time limit for one round of questions.

        The answers are remembered, so the next round gets further if this one runs out of time.
        """
        self._look_ends = self._core.stopwatch() + _SECONDS_FOR_A_LOOK

    def last_change_for(self, spec: Spec) -> float:
        """When the cluster last changed in a way that could wake such a pod."""
        has_affinity = any(term.attracts and term.weight is None for term in spec.pod_terms)
        if has_affinity or any(constraint.required for constraint in spec.spread):
            return max(self._changed_at, self._placed_at)
        return self._changed_at

    def accept_any(self, entries: dict[str, Entry], node: Node) -> bool:
        """Whether the filters accept any of these pods on the node.

        `entries` are pods of one shape. Unless they have claims, the first stands for them all.
        """
        row, first = self._cluster.nodes.row(node.name), next(iter(entries.values()))
        assert row is not None
        if not (first.pod.volumes.claims or first.pod.device_claims):
            return self._accept(first, row)
        return any(self._accept(entry, row) for entry in entries.values() if entry.refused_in != self._era)

    def _accept(self, entry: Entry, row: int) -> bool:
        self._drop_what_has_changed(entry)
        if any(nodes[row] for _, nodes in entry.rejections):
            return False
        if entry.judged_at == self._changes or self._core.stopwatch() > self._look_ends:
            return True
        try:
            rejections = self._rejections(entry)
        except PluginError:
            return False
        if rejections is not None:
            entry.rejections, entry.judged_at = rejections, self._changes
        return not any(nodes[row] for _, nodes in entry.rejections)

    def _drop_what_has_changed(self, entry: Entry) -> None:
        missed, entry.checked_at = self._changes - entry.checked_at, self._changes
        if missed > len(self._latest):
            entry.rejections = []
        for event in islice(self._latest, missed):
            entry.rejections = [
                each for each in entry.rejections if not self._may_help(event, each[0], entry)
            ]

    def _may_help(self, event: Event, plugin: Plugin, entry: Entry) -> bool:
        if event.change not in plugin.wakes_on:
            return False
        # These would say no to room that Berth keeps, and kube-scheduler does not know of that.
        knows_reservations = plugin is self._profile.fit or (
            isinstance(plugin, Fixable) and plugin.counts_room
        )
        return knows_reservations or plugin.helped_by(event, entry.pod, self._cluster)

    def _rejections(self, entry: Entry) -> list[tuple[Plugin, Mask]] | None:
        """The nodes that each filter rejects for the pod, or None if there is no time to find out."""
        cluster, pod = self._cluster, entry.pod
        # Berth cannot judge such a pod, but kube-scheduler can.
        if pod.spec.unsupported or CrowdedTerms().admit(pod, cluster):
            return []
        for plugin in self._profile.trimmed_for(pod).admitters:
            if not isinstance(plugin, KnownQueue) and plugin.admit(pod, cluster):
                return [(plugin, np.ones(len(cluster.nodes), np.bool_))]
        for _ in self._profile.preparation(pod, cluster):
            if self._core.stopwatch() > self._look_ends:
                return None
        verdict = assess(pod, self._profile, cluster, reserved=())
        if verdict.refusal is not None:
            entry.refused_in = self._era
        # kube-scheduler has none of Berth's own filters, and does not know of its reservations.
        return [
            (plugin, rejection.nodes.copy())
            for plugin, rejections in verdict.findings
            for rejection in rejections
            if not (plugin is PROMISES or type(plugin) in OWN_FILTERS or isinstance(rejection, Kept))
        ]

    @cached_property
    def _profile(self) -> Profile:
        return default_profile()

    def _changed(self, old: Record | None, new: Record | None) -> None:
        if not self._others.by_name or not (event := event_between(old, new)).change:
            return
        if event.change not in (Change.POD_PLACED, Change.POD_REMOVED, Change.POD_TERMINATING):
            self._forget_all()
            return
        self._changes += 1
        self._latest.appendleft(event)
        if event.change is Change.POD_PLACED:
            self._placed_at = self._core.timers.now
        else:
            self._changed_at = self._core.timers.now

    def _forget_all(self) -> None:
        self._changes += 1
        self._era += 1
        self._latest.clear()
        self._changed_at = self._core.timers.now
