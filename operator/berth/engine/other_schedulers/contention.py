"""Whether another scheduler may be giving away the room that Berth has chosen for a pod."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from enum import IntEnum
from itertools import chain, islice
from typing import NamedTuple

from berth.engine.mechanisms import Core
from berth.engine.other_schedulers.clashes import clash
from berth.engine.other_schedulers.expected import Expectation, ExpectedPods
from berth.engine.other_schedulers.pending import (
    ABSENT_AFTER,
    Opening,
    OtherScheduler,
    OtherSchedulers,
    Shape,
)
from berth.engine.other_schedulers.placeholders import Placeholder, Placeholders
from berth.engine.other_schedulers.their_filters import TheirFilters
from berth.model.nodes.node import Node
from berth.model.pods.placeholder import DEFAULT_SCHEDULER
from berth.model.pods.pod import Pod
from berth.model.pods.spec import Spec
from berth.model.values.quantity import PODS
from berth.plugins.nodes.taint_toleration import HARD, is_allowed_on

_UNWATCHED_AFTER = 5.0
"""If nobody has looked at an opening for this long, it may have closed and opened again."""
_OWNERS_SEEN = 16
"""Of the pods that a scheduler has just dealt with, so many are asked whether more are coming."""


class Contest(IntEnum):
    """Who may be taking the room. A higher one takes longer to settle."""

    NOBODY, FRESH_PODS, REJECTED_PODS = range(3)


class _Contenders(NamedTuple):
    """Pods of one shape that may be on their way to a node."""

    sample: Pod
    number: int
    contest: Contest
    known: list[Placeholder]
    """The node's placeholders that their scheduler surely had in view."""


class Contention:
    """Judges one node at a time, from the other schedulers' pending pods and the node's placeholders."""

    def __init__(
        self, core: Core, others: OtherSchedulers, expected: ExpectedPods, placeholders: Placeholders
    ) -> None:
        self._cluster, self._timers = core.cluster, core.timers
        self._others, self._expected, self._placeholders = others, expected, placeholders
        self._filters = TheirFilters(core, others)
        placeholders.is_open_to_rejected = self._is_open_to_rejected

    def contest(
        self,
        pods: list[Pod],
        node: Node,
        schedulers: Iterable[OtherScheduler],
        arrived_by: float | None = None,
    ) -> Contest:
        """Whether these pods, and all that the schedulers could be sending, would not fit there together.

        With `arrived_by`, fresh pods that came after that time are left out.
        """
        own = [self._placeholders.by_holder.get(pod.uid) for pod in pods]
        for_others = [each for each in self._standing_on(node) if each not in own and not each.is_used]
        wanted = _total(pod.requests for pod in pods)
        left = {name: self._free(node, name, for_others) - amount for name, amount in wanted.items()}
        found, is_lost = Contest.NOBODY, False
        self._filters.begin_a_look()
        for scheduler in schedulers:
            for sample, number, contest, known in self._contenders(scheduler, node, arrived_by):
                if all(each in known for each in own):
                    continue
                found = max(found, contest)
                for name in left:
                    left[name] -= number * sample.takes(name)
                is_lost = is_lost or any(left[name] < 0 and sample.takes(name) for name in left)
                is_lost = is_lost or any(clash(pod, sample, self._cluster) for pod in pods)
                if is_lost and found is Contest.REJECTED_PODS:
                    return found
        return found if is_lost else Contest.NOBODY

    def expected_to_contest(self, pods: list[Pod], node: Node) -> Expectation | None:
        """The pods that kube-scheduler is about to be given, if they would not fit together with these."""
        if (expected := self._expected.on(node.name)) is None:
            return None
        wanted = _total(pod.requests for pod in pods)
        asked = (name for name in wanted if expected.amounts[name])
        is_short = any(wanted[name] + expected.amounts[name] > self._free(node, name) for name in asked)
        return expected if is_short else None

    def likely_to_come(self, pods: list[Pod], node: Node) -> Iterator[Spec]:
        """The specs of kube-scheduler's recent pods, of which one more might take the same room.

        kube-scheduler prefers emptier nodes, so that takes a cluster where none has room for two of them.
        """
        nodes, wanted = self._cluster.nodes, _total(pod.requests for pod in pods)
        for spec in self._expected.recent():
            asked = _total([spec.requests])
            fits_too = self._has_room(node, wanted + asked)
            if fits_too or not (self._has_room(node, asked) and is_allowed_on(spec, node)):
                continue
            roomy = nodes.matching(spec.required_nodes) & (nodes.untolerated(spec.tolerations, HARD) == 0)
            for name, amount in asked.items():
                roomy &= nodes.allocatable(name) - self._cluster.pods.requested(name) >= 2 * amount
            roomy[nodes.row(node.name)] = False
            if not roomy.any():
                yield spec

    def too_large_for_now(self, node: Node) -> Iterator[Spec]:
        """kube-scheduler's rejected pods that would fit the node if more of its pods ended."""
        scheduler, standing = self._others.by_name.get(DEFAULT_SCHEDULER), self._standing_on(node)
        if not scheduler:
            return
        for spec, shape in scheduler.shapes.items():
            if (
                shape.rejected
                and not shape.is_stuck
                and not self._has_room(node, spec.requests, standing)
                and all(node.allocatable.get(name, 0) >= amount for name, amount in spec.requests.items())
                and is_allowed_on(spec, node)
            ):
                yield spec

    def _is_open_to_rejected(self, node: Node) -> bool:
        scheduler = self._others.by_name.get(DEFAULT_SCHEDULER)
        self._filters.begin_a_look()
        contenders = self._contenders(scheduler, node, None) if scheduler else ()
        return any(each.contest is Contest.REJECTED_PODS for each in contenders)

    def _contenders(
        self, scheduler: OtherScheduler, node: Node, arrived_by: float | None
    ) -> Iterator[_Contenders]:
        standing = self._standing_on(node) if scheduler.name == DEFAULT_SCHEDULER else []
        for shape in scheduler.shapes.values():
            if not (self._has_room(node, shape.spec.requests) and is_allowed_on(shape.spec, node)):
                continue
            respected = [p for p in standing if p.pod and p.pod.priority >= shape.spec.priority]
            fresh = self._fresh(scheduler, shape, node, respected, arrived_by)
            yield from filter(None, (fresh, self._rejected(scheduler, shape, node, respected)))

    def _fresh(
        self,
        scheduler: OtherScheduler,
        shape: Shape,
        node: Node,
        respected: list[Placeholder],
        arrived_by: float | None,
    ) -> _Contenders | None:
        undecided = islice(self._others.undecided(scheduler, shape), node.allocatable.get(PODS, 0))
        entries = {e.pod.uid: e for e in undecided if arrived_by is None or e.since <= arrived_by}
        # kube-scheduler writes nothing on a pod whose claim does not exist, so such a pod stays fresh.
        if entries and next(reversed(entries.values())).since < self._timers.now - ABSENT_AFTER:
            entries = entries if self._filters.accept_any(entries, node) else {}
        lingering = len(shape.lingering) if arrived_by is None else 0
        if not (entries or lingering):
            return None
        oldest = next(iter(entries.values()), None)
        known = [each for each in respected if oldest is None or each.order < oldest.order]
        if not self._has_room(node, shape.spec.requests, known):
            return None
        sample = oldest.pod if oldest else shape.lingering[0]
        newest = chain(
            (each.pod for each in entries.values()), islice(reversed(shape.lingering), _OWNERS_SEEN)
        )
        coming = self._others.yet_to_be_made(newest) if arrived_by is None else 0
        return _Contenders(sample, len(entries) + lingering + coming, Contest.FRESH_PODS, known)

    def _rejected(
        self, scheduler: OtherScheduler, shape: Shape, node: Node, respected: list[Placeholder]
    ) -> _Contenders | None:
        if not shape.rejected or shape.is_stuck:
            return None
        now, oldest = self._timers.now, next(iter(shape.rejected.values()))
        # kube-scheduler says nothing when it rejects a pod again, so a late placeholder has to be waited out.
        known = [
            each
            for each in respected
            if not (
                each.came_late and oldest.order < each.order and scheduler.may_still_act(each.seen_at, now)
            )
        ]
        if self._has_room(node, shape.spec.requests, known) and self._is_awake(scheduler, shape, node):
            return _Contenders(oldest.pod, len(shape.rejected), Contest.REJECTED_PODS, known)
        return None

    def _is_awake(self, scheduler: OtherScheduler, shape: Shape, node: Node) -> bool:
        """Whether the rejected pods fit the node, and their scheduler may be about to find that out."""
        now, newest = self._timers.now, next(reversed(shape.rejected.values()))
        woken_at = max(self._filters.last_change_for(shape.spec), newest.since)
        opening = shape.opening if self._is_still_open(shape) else None
        if opening is None and not scheduler.may_still_act(woken_at, now):
            return False
        if not self._filters.accept_any(shape.rejected, node):
            return False
        shape.opening = opening = opening or Opening(node.name, woken_at, now)
        opening.seen_at = now
        # Its scheduler has a reason that Berth cannot see, such as an extender or a quota, or has stopped.
        shape.is_stuck = not scheduler.may_still_act(opening.since, now)
        return not shape.is_stuck

    def _is_still_open(self, shape: Shape) -> bool:
        opening = shape.opening
        if opening is None or self._timers.now - opening.seen_at > _UNWATCHED_AFTER:
            return False
        node = self._cluster.nodes.get(opening.node)
        return (
            node is not None
            and self._has_room(node, shape.spec.requests, self._standing_on(node))
            and self._filters.accept_any(shape.rejected, node)
        )

    def _standing_on(self, node: Node) -> list[Placeholder]:
        return [each for each in self._placeholders.on(node.name) if each.pod is not None]

    def _has_room(self, node: Node, requests: Mapping[str, int], kept: Iterable[Placeholder] = ()) -> bool:
        """Whether the node has room for the requests, beside what is kept there.

        A resource that the node does not list may come from a DeviceClass, so the filters judge that.
        """
        return all(
            amount <= self._free(node, name, kept)
            for name, amount in requests.items()
            if amount and name in node.allocatable
        )

    def _free(self, node: Node, resource: str, kept: Iterable[Placeholder] = ()) -> int:
        row = self._cluster.nodes.row(node.name)
        taken = int(self._cluster.pods.requested(resource)[row])
        taken += sum(each.pod.takes(resource) for each in kept if each.pod and not each.is_used)
        return node.allocatable.get(resource, 0) - taken


def _total(requests: Iterable[Mapping[str, int]]) -> Counter[str]:
    total: Counter[str] = Counter()
    for each in requests:
        total.update({**each, PODS: 1})
    return +total
