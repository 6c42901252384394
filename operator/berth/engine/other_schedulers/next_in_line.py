"""Gives Berth's waiting pods their turn beside a backlog of kube-scheduler's.

kube-scheduler takes room the moment that it comes free, and Berth gives way. So when it takes room that
one of Berth's pods was waiting for, that pod gets a placeholder on the node, and has the next room there.
"""

from functools import partial

from berth.engine.core.transaction import Transaction
from berth.engine.hooks.filtering import assess
from berth.engine.mechanisms import Core
from berth.engine.other_schedulers.pending import OtherSchedulers
from berth.engine.other_schedulers.placeholders import Placeholders
from berth.engine.pending.waiting import Group, PodState, Waiting
from berth.model.nodes.node import Node
from berth.model.pods.placeholder import DEFAULT_SCHEDULER
from berth.model.pods.pod import Pod
from berth.model.pods.rank import outranks
from berth.plugins.custom.guard import PluginError
from berth.plugins.nodes.taint_toleration import is_allowed_on

_LOOK_AFTER = 0.5
"""By then a pod that gave way has found that its room is gone."""
_NODES_AT_ONCE, _TRIES_ON_A_NODE, _MOST_IN_LINE = 8, 4, 64
_SHORTEST_STAY = 30.0


class NextInLine:
    """Chooses the pods that get a placeholder on a full node."""

    def __init__(self, core: Core, others: OtherSchedulers, placeholders: Placeholders) -> None:
        self._core, self._cluster, self._timers = core, core.cluster, core.timers
        self._placeholders, self._in_line = placeholders, placeholders.next_in_line
        self._taken: dict[str, list[str]] = {}
        """The UIDs of the pods that kube-scheduler has just bound, by node."""
        if core.settings.placeholder_namespace and core.settings.contention_wait:
            others.on_bound = self._bound

    def _bound(self, pod: Pod) -> None:
        queue = self._core.queue
        has_waiting_pods = queue.groups.by_key or queue.counts[PodState.BACKING_OFF]
        if pod.spec.scheduler_name != DEFAULT_SCHEDULER or not has_waiting_pods:
            return
        if pod.node_name in self._taken or len(self._taken) < _NODES_AT_ONCE:
            self._taken.setdefault(pod.node_name, []).append(pod.uid)
            self._timers.no_later(self, self._timers.now + _LOOK_AFTER, self._line_up)

    def _line_up(self) -> None:
        taken, self._taken = self._taken, {}
        groups = [
            group for group in self._core.queue.groups.by_key.values() if group.state is PodState.PARKED
        ]
        groups.sort(key=lambda group: group.first.rank)
        for name, uids in taken.items():
            node = self._cluster.nodes.get(name)
            takers = [pod for uid in uids if isinstance(pod := self._cluster.get(uid), Pod)]
            has_a_place = name not in self._in_line.values() and len(self._in_line) < _MOST_IN_LINE
            if node and takers and has_a_place and (waiting := self._passed_over(groups, node, takers)):
                uid, now = waiting.pod.uid, self._timers.now
                self._in_line[uid] = name
                self._placeholders.review(uid)
                # Each stay is longer than the last, so that one of them outlasts the pods in its way.
                stay = max(_SHORTEST_STAY, now - waiting.since)
                self._timers.at((self, uid), now + stay, partial(self._leave, uid))

    def _passed_over(self, groups: list[Group], node: Node, takers: list[Pod]) -> Waiting | None:
        """The first pod that would fit the node without those of the takers that do not outrank it."""
        tries = 0
        for group in groups:
            waiting = next((w for uid, w in group.members.items() if uid not in self._in_line), None)
            if waiting is None or not self._may_line_up(waiting, node):
                continue
            equals = [taker for taker in takers if not outranks(taker, waiting.pod)]
            if equals and self._could_make_room(equals, waiting.pod, node):
                if self._fits_without(equals, waiting, node):
                    return waiting
                if (tries := tries + 1) == _TRIES_ON_A_NODE:
                    break
        return None

    def _may_line_up(self, waiting: Waiting, node: Node) -> bool:
        pod = waiting.pod
        return (
            self._timers.now - waiting.since >= self._core.settings.contention_wait
            and pod.gang is None
            and self._cluster.reservations.get(pod.uid) is None
            and is_allowed_on(pod.spec, node)
        )

    def _could_make_room(self, takers: list[Pod], pod: Pod, node: Node) -> bool:
        row, requested = self._cluster.nodes.row(node.name), self._cluster.pods.requested
        return all(
            amount + requested(name)[row] - sum(t.takes(name) for t in takers) <= node.allocatable[name]
            for name, amount in pod.requests.items()
            if amount and name in node.allocatable
        )

    def _fits_without(self, takers: list[Pod], waiting: Waiting, node: Node) -> bool:
        if (profile := waiting.profile) is None:
            return False
        with Transaction(self._cluster) as transaction:
            for taker in takers:
                transaction.remove(taker.uid)
            try:
                feasible = assess(waiting.pod, profile, self._cluster, [node.name]).feasible
            except PluginError:
                return False
            return bool(feasible[self._cluster.nodes.row(node.name)])

    def _leave(self, uid: str) -> None:
        self._in_line.pop(uid, None)
        self._placeholders.review(uid)
