"""Holds a pod back while another scheduler may be taking its room, and ends that wait safely."""

from collections.abc import Iterable
from itertools import islice
from weakref import WeakKeyDictionary, WeakSet

from berth.engine.decisions import HeldBack
from berth.engine.mechanisms import Core
from berth.engine.other_schedulers.contention import Contention, Contest
from berth.engine.other_schedulers.expected import ExpectedPods
from berth.engine.other_schedulers.nominees import yielding_nominees
from berth.engine.other_schedulers.pending import OtherSchedulers
from berth.engine.other_schedulers.placeholders import Placeholders
from berth.engine.pending.waiting import PodState, Waiting
from berth.model.nodes.node import Node
from berth.model.pods.placeholder import DEFAULT_SCHEDULER
from berth.model.pods.pod import Pod
from berth.model.pods.rank import outranks

_LONGER = 6
"""How many times `contention_wait` a pod gives way to rejected pods, or for a device."""
_LONGEST = 60
"""After so many times `contention_wait`, a pod is bound whatever the other schedulers are doing."""
_SETTLE = 1.0
"""Time for the write of a scheduler that chose a device just before it could see Berth's claim."""
_FOR_A_CONTROLLER = 1.0
"""How long a pod waits for a more important one that a controller is expected to make."""
_FOR_THEIR_VICTIMS = 0.5
"""kube-scheduler nominates a pod first, and then removes its victims one by one."""

Places = list[tuple[Waiting, Node]]


class GivingWay:
    """The last check before a Binding.

    A pod gives way for `contention_wait`. Then it gets a placeholder, which keeps newer pods out, and waits
    only for the pods that were there before.
    """

    def __init__(
        self, core: Core, others: OtherSchedulers, expected: ExpectedPods, placeholders: Placeholders
    ) -> None:
        self._core, self._timers = core, core.timers
        self._others, self._expected, self._placeholders = others, expected, placeholders
        self._contention = Contention(core, others, expected, placeholders)
        self._held: WeakSet[Waiting] = WeakSet()
        self._highest_held: Pod | None = None
        self._would_preempt_since: WeakKeyDictionary[Waiting, float] = WeakKeyDictionary()

    def holds_back(self, waiting: Waiting, node: Node) -> bool:
        """True if the pod must not be bound yet. It then backs off for a moment."""
        if not (self._others.by_name or self._expected.on(node.name) or self._expected.recent()):
            return False
        return self.holds_back_one_of([(waiting, node)]) is not None

    def holds_back_one_of(self, places: Places) -> Waiting | None:
        """Like `holds_back`, for pods that are bound together. Returns the one that backs off for all."""
        if not self._core.settings.contention_wait:
            return None
        by_node: dict[str, Places] = {}
        for waiting, node in places:
            by_node.setdefault(node.name, []).append((waiting, node))
        now = self._timers.now
        since = min((w.held_since for w, _ in places if w.held_since is not None), default=now)
        for together in by_node.values():
            waiting, node = together[0]
            if self._must_wait([w for w, _ in together], node, places, since):
                self._back_off(waiting, node, since)
                return waiting
        return None

    def may_yet_clash(self, waiting: Waiting, node: Node, waited: float) -> bool:
        """Whether another scheduler may still take the devices of a pod whose claims are already written.

        That includes its rejected pods, since one that wants a device wakes when a device is freed.
        """
        if not self._others.by_name or waited >= self._core.settings.contention_wait:
            return False
        return self._contests_devices(waiting, node, self._others.choosing_devices(waited < _SETTLE))

    def holds_back_preemption(self, waiting: Waiting) -> bool:
        """True if kube-scheduler may be choosing victims too. The pod then backs off for a moment."""
        now = self._timers.now
        since = self._would_preempt_since.pop(waiting, now)
        if now >= since + self._core.settings.contention_wait or not self._may_be_preempting():
            return False
        self._would_preempt_since[waiting] = since
        self._core.queue.move(waiting, PodState.BACKING_OFF, self._next_look(since))
        return True

    def _may_be_preempting(self) -> bool:
        others, running = self._others, self._core.cluster.pods
        return self._timers.now < others.nominated_at + _FOR_THEIR_VICTIMS or any(
            running.outranked_by(entry.pod)
            for scheduler in others.running()
            if scheduler.name == DEFAULT_SCHEDULER
            for shape in scheduler.shapes.values()
            if shape.spec.may_preempt
            for entry in islice(others.undecided(scheduler, shape), 1)
        )

    def yielding_nominees(self, pod: Pod) -> list[Pod]:
        return yielding_nominees(pod, self._core.cluster, self._others, self._placeholders)

    def _must_wait(self, together: list[Waiting], node: Node, places: Places, since: float) -> bool:
        """Whether the pods must give way. `together` are those of `places` that go to this node."""
        pods, first = [waiting.pod for waiting in together], together[0]
        waits = (self._timers.now - since) / self._core.settings.contention_wait
        if waits >= _LONGEST:
            return False
        nominated = all(self._placeholders.was_made_room_for(pod, node.name) for pod in pods)
        # A lone nominee's devices were freed for it, and another's pod would take them if it waited.
        minds_devices = waits < _LONGER and (first.pod.gang is not None or not nominated)
        choosing = self._others.choosing_devices
        if minds_devices and any(self._contests_devices(each, node, choosing()) for each in together):
            return True

        can_show, running = all(map(self._placeholders.may_have_one, pods)), self._others.running()
        heeding = [each for each in running if can_show and each.name == DEFAULT_SCHEDULER]
        unheeding = [each for each in running if each not in heeding]
        # A nominee does not give way to a scheduler that cannot be told of it, or it would preempt for ever.
        if unheeding and not nominated:
            if self._contention.contest(pods, node, unheeding, arrived_by=since if waits >= 1 else None):
                return True
            if waits >= 1 and self._lets_its_betters_go_first(first, since):
                return True

        if heeding and (contest := self._contention.contest(pods, node, heeding)):
            has_given_way = waits >= (_LONGER if contest is Contest.REJECTED_PODS else 1)
            if has_given_way and not self._lets_its_betters_go_first(first, since):
                self._insist(places, outranks_all=True)
            return True
        return can_show and self._waits_for_placeholders(together, node, places)

    def _waits_for_placeholders(self, together: list[Waiting], node: Node, places: Places) -> bool:
        """Whether the pods must wait until their placeholders stand.

        This protects room that is not contested now, but may be while the Bindings are on their way.
        """
        pods = [waiting.pod for waiting in together]
        own = (self._placeholders.by_holder.get(pod.uid) for pod in pods)
        if all(each and each.pod and each.room.node == node.name for each in own):
            return False
        lowest, priorities = min(pod.priority for pod in pods), []
        if expected := self._contention.expected_to_contest(pods, node):
            # A more important pod would only preempt these, and a system pod heeds no placeholder.
            if expected.priority > lowest and self._timers.now < expected.since + _FOR_A_CONTROLLER:
                return True
            priorities.append(expected.priority)
        priorities += (spec.priority for spec in self._contention.likely_to_come(pods, node))
        # Pods often end several at a time, so one that is too large now may fit in a moment.
        were_woken = any(waiting.rejections for waiting in together)
        if were_woken or any(pod.terminating for pod in self._core.cluster.pods.on(node.name)):
            priorities += (spec.priority for spec in self._contention.too_large_for_now(node))
        if priorities:
            self._insist(places, outranks_all=max(priorities) > lowest)
        return bool(priorities)

    def _insist(self, places: Places, outranks_all: bool) -> None:
        for waiting, node in places:
            self._placeholders.insist(waiting.pod, node.name, outranks_all)

    def _back_off(self, waiting: Waiting, node: Node, since: float) -> None:
        core, pod = self._core, waiting.pod
        self._held.add(waiting)
        if self._highest_held is None or outranks(pod, self._highest_held):
            self._highest_held = pod
        if waiting.held_since is None:
            waiting.held_since = since
            core.outbox.append(HeldBack(pod, node.name))
        core.queue.move(waiting, PodState.BACKING_OFF, self._next_look(since))

    def _next_look(self, since: float) -> float:
        """When a held pod looks again. The more pods are held, the less often each one looks."""
        core, now = self._core, self._timers.now
        again = now + min(max(now - since, 0.02), 0.1) + 0.002 * core.queue.counts[PodState.BACKING_OFF]
        patience_ends = since + core.settings.contention_wait
        return patience_ends if now < patience_ends < again else again

    def _contests_devices(self, waiting: Waiting, node: Node, theirs: Iterable[Pod]) -> bool:
        takers = [p for p in waiting.profile.takers(waiting.pod) if p.counts_room] if waiting.profile else []
        return any(plugin.is_contested(waiting.pod, node, theirs, self._core.cluster) for plugin in takers)

    def _lets_its_betters_go_first(self, waiting: Waiting, since: float) -> bool:
        """Wakes the held pods that outrank this one, and returns whether there were any.

        A pod whose wait is over must not overtake more important pods that began their wait later.
        """
        if self._highest_held is None or not outranks(self._highest_held, waiting.pod):
            return False
        betters = [
            other
            for other in self._held
            if other.held_since is not None
            and other.held_since > since
            and outranks(other.pod, waiting.pod)
            and other.state is PodState.BACKING_OFF
            and not other.errors
        ]
        self._highest_held = waiting.pod
        for other in betters:
            other.held_since = since
            self._core.queue.move(other, PodState.READY)
        return bool(betters)
