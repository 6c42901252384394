"""Whom a pod or a gang may take room from, where Queues and not priorities decide."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from berth.engine.mechanisms import Core
from berth.model.pods.pod import Pod
from berth.model.pods.rank import may_displace, outranks
from berth.model.policies.queue import NO_QUEUE
from berth.model.values.frozen import EMPTY, FrozenMap
from berth.model.values.quantity import Resources
from berth.state.gangs import placed_members
from berth.state.quotas import Ask, is_system


@dataclass(slots=True, eq=False)
class _Unit:
    """A pod, or a whole gang, since what was left of one would hold room and do nothing."""

    pods: list[Pod]
    rationed: bool
    losses: dict[str, Resources]
    """What its going would cost each Queue."""


class Claimant:
    """A gang has one for all its members, made before any is placed."""

    def __init__(self, pods: Sequence[Pod], core: Core) -> None:
        self._core, self._quotas = core, core.cluster.quotas
        self._ask = self._quotas.ask_of(*pods)
        self._used = dict(self._quotas.used(self._ask.queue.name))
        self._units: dict[str, _Unit] = {}
        self._passed_over: set[tuple[str, Resources]] = set()
        self._outranks_queued: dict[int, bool] = {}
        """By priority, whether a pod of a Queue has a lower one."""

    @property
    def ask(self) -> Ask:
        """What is still to come of it, as members are placed in a transaction."""
        used, (queue, amounts) = self._quotas.used(self._ask.queue.name), self._ask
        if used == self._used:
            return self._ask
        left = {name: max(0, n + self._used.get(name, 0) - used.get(name, 0)) for name, n in amounts.items()}
        return Ask(queue, FrozenMap(left))

    def governs(self, pod: Pod, other: Pod) -> bool:
        """Whether a ration is at stake between two Queues. If not, priority decides."""
        quotas = self._quotas
        if not quotas.active or is_system(pod) or is_system(other):
            return False
        if quotas.queue_of(other).name == self._ask.queue.name:
            return False
        if self._unit_of(other).rationed:
            return True
        if not self._ask.amounts or not quotas.serves(other) or quotas.borrows_nothing(self.ask):
            return False
        # A borrower must not preempt a pod whose replacement could preempt a pod of a Queue. That one might
        # reclaim from the borrower, and the three would take turns for ever.
        return quotas.queue_of(other) is not NO_QUEUE or self._outranks_a_queued_pod(other)

    def choices(self, pod: Pod, others: Iterable[Pod], plentiful: Collection[str]) -> Iterator[list[Pod]]:
        """Sets of one node's pods that could all be reclaimed together, the best first.

        The first takes the lowest priority, lone pods before gangs, and the youngest. That may use up what a
        Queue can spare on pods that are too small, so each of the others begins with one that it left out.
        """
        ask, now = self.ask, self._core.timers.now
        here: dict[_Unit, list[Pod]] = {}
        for other in sorted(others, key=lambda each: -(each.started or now)):
            here.setdefault(self._unit_of(other), []).append(other)
        units = sorted(here, key=lambda unit: (here[unit][0].priority, len(unit.pods)))
        chosen = self._affordable(pod, units, ask, plentiful)
        yield [other for unit in chosen for other in here[unit]]
        left_out = {(*unit.losses.items(),): unit for unit in reversed(units) if unit not in chosen}
        for first in reversed(left_out.values()) if chosen else ():
            again = self._affordable(pod, [first, *(u for u in units if u is not first)], ask, plentiful)
            if first in again:
                yield [other for unit in again for other in here[unit]]

    def pass_over_the_smallest(self, victims: Iterable[Pod]) -> bool:
        """After a try that fell short, leaves out the smallest of its victims and all of that size.

        They may have used up what a Queue can spare, where a larger one would have done. False if another
        try is not worth it: only a guarantee is.
        """
        self.forget()
        # The search may have been paused, and a victim may have gone meanwhile.
        present = (pod for victim in victims if isinstance(pod := self._core.cluster.get(victim.uid), Pod))
        losses = [loss for victim in present for loss in self._unit_of(victim).losses.items()]
        losses = [(name, loss) for name, loss in losses if name != self._ask.queue.name and loss]
        if not (losses and self._quotas.is_guaranteed(self._ask)):
            return False
        self._passed_over.add(min(losses, key=lambda pair: sum(pair[1].values())))
        return True

    def forget(self) -> None:
        """After the cluster has changed."""
        self._units.clear()

    def _outranks_a_queued_pod(self, pod: Pod) -> bool:
        """Whether a pod of some Queue, running or waiting, has a lower priority than this one."""
        if pod.priority not in self._outranks_queued:
            quotas, placed = self._quotas, self._core.cluster.pods
            running: Iterable[Pod] = placed if placed.outranked_by(pod) else ()
            others = chain(running, (waiting.pod for waiting in self._core.queue))
            self._outranks_queued[pod.priority] = any(
                outranks(pod, other) and quotas.serves(other) and quotas.queue_of(other) is not NO_QUEUE
                for other in others
            )
        return self._outranks_queued[pod.priority]

    def _unit_of(self, pod: Pod) -> _Unit:
        if pod.uid not in self._units:
            gang, quotas = None if pod.terminating else pod.gang, self._quotas
            unit = _Unit(placed_members(gang, self._core.cluster) if gang else [pod], False, {})
            for each in unit.pods:
                self._units[each.uid], demand = unit, quotas.demand(each)
                # The room of a pod that is leaving anyway may be claimed, even if the pod is in no Queue.
                at_stake = quotas.rationed_requests(each) if each.terminating else demand
                unit.rationed = unit.rationed or bool(at_stake)
                if demand and quotas.counts(each):
                    name = quotas.queue_of(each).name
                    unit.losses[name] = _plus(unit.losses.get(name, EMPTY), demand)
        return self._units[pod.uid]

    def _affordable(self, pod: Pod, units: list[_Unit], ask: Ask, plentiful: Collection[str]) -> list[_Unit]:
        chosen, losses, may_lose = [], dict[str, Resources](), self._quotas.may_lose
        for unit in (each for each in units if self._passed_over.isdisjoint(each.losses.items())):
            more = {name: _plus(losses.get(name, EMPTY), loss) for name, loss in unit.losses.items()}
            spared = all(may_lose(name, loss, ask, plentiful) for name, loss in more.items())
            if spared and self._may_take(pod, unit):
                losses |= more
                chosen.append(unit)
        return chosen

    def _may_take(self, pod: Pod, unit: _Unit) -> bool:
        # Priority and reclaim would otherwise take turns to remove each other's pods for ever.
        if not (pod.spec.may_preempt and (unit.rationed or unit.pods[0].terminating)):
            return False
        quotas, now = self._quotas, self._core.timers.now
        for other in unit.pods:
            # Priority still decides for a pod that wants nothing that is rationed, but it takes no guarantee.
            if not (self._ask.amounts or may_displace(pod, other)):
                return False
            # A gang can have members in no Queue. Only a higher priority removes those.
            if quotas.queue_of(other) is NO_QUEUE and not (other.terminating or may_displace(pod, other)):
                return False
            if is_system(other) or self._core.removals.exemption(other):
                return False
            if quotas.counts(other) and ripens_at(other, quotas.queue_of(other).min_runtime) > now:
                return False
        return True


def _plus(amounts: Resources, more: Resources) -> Resources:
    if not amounts:
        return more
    return FrozenMap(amounts | {name: amounts.get(name, 0) + n for name, n in more.items()})


def ripens_at(pod: Pod, min_runtime: int) -> float:
    """From when it may be reclaimed. A pod that never starts must not be safe for ever."""
    if not min_runtime:
        return float("-inf")
    bound = pod.scheduled.last_transition_time if pod.scheduled and pod.scheduled.status == "True" else None
    since = bound.timestamp() if pod.started is None and bound else pod.started
    return float("inf") if since is None else since + min_runtime
