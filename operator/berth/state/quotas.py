"""What each Queue uses. It is worked out from the pods, so there is nothing to lose in a restart.

A pod counts from when it has a node or is nominated to one, until it is on its way out.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from berth.model.devices.device_claims import DeviceClaim, devices_by_class
from berth.model.devices.devices import DeviceClass
from berth.model.pods.pod import Pod
from berth.model.policies.queue import NO_QUEUE, OF_A_CLASS, SYSTEM_PRIORITY, TeamQueue
from berth.model.record import Record
from berth.model.values.frozen import EMPTY, shared
from berth.model.values.quantity import Resources
from berth.model.workloads.groupings import Namespace
from berth.state.alike import Alike
from berth.state.devices import Devices
from berth.state.holdings import LEAVING, Holding, Holdings, adjust
from berth.state.nodes import Nodes
from berth.state.objects import Objects
from berth.state.table import Ints, Table

_MOST_REMEMBERED = 4096
_PLENTY = 2**62
_ROUNDING = 1e-12
_MARGIN = 1.5
"""How many times as much a Queue must borrow to lose to another borrower. Smaller gaps close as pods end."""


class Ask(NamedTuple):
    """What a Queue would use on top of what it does."""

    queue: TeamQueue
    amounts: Resources


class Loans(NamedTuple):
    """Of one resource. Reclaim frees no more than this."""

    leaving: Ints
    """On each node, what pods hold that are on their way out already."""
    on_nodes: Ints
    total: int
    """Over all nodes, since a Queue can spare only so much."""


class Quotas:
    def __init__(
        self,
        table: Table,
        nodes: Nodes,
        objects: Objects,
        devices: Devices,
        holders: Callable[[], Iterable[tuple[Pod, bool]]],
    ) -> None:
        """`holders` gives every pod that counts, and whether it is placed."""
        self._table, self._nodes, self._objects, self._devices, self._holders = (
            table,
            nodes,
            objects,
            devices,
            holders,
        )
        self.active = False
        """Whether there is any Queue. If not, nothing else here may be relied on."""
        self._served: frozenset[str] = frozenset()
        self._doomed: set[str] = set()
        self.changed: set[str] = set()
        """The Queues whose rank may have changed since whoever keeps them in order last cleared this."""
        self._stale = True
        self._unranked: set[str] = set()
        self._worst = 0.0

    def queue_of(self, pod: Pod) -> TeamQueue:
        if not self.active:
            return NO_QUEUE
        self._refresh()
        for queue in self._in_namespace(pod.namespace):
            if queue.choice.pods.matches(pod.labels):
                return queue
        return NO_QUEUE

    def serves(self, pod: Pod) -> bool:
        return pod.spec.scheduler_name in self._served

    def demand(self, pod: Pod) -> Resources:
        """What the pod asks of its Queue. A pod in no Queue asks for nothing, so it never borrows."""
        amounts = self.rationed_requests(pod)
        return amounts if amounts and self.queue_of(pod) is not NO_QUEUE else EMPTY

    def rationed_requests(self, pod: Pod) -> Resources:
        """The pod's requests of the rationed resources. Another scheduler's pod has none."""
        if not self.active or pod.spec.scheduler_name not in self._served:
            return EMPTY
        self._refresh()
        if pod.load not in self._demands:
            if len(self._demands) > _MOST_REMEMBERED:
                self._demands.clear()
            self._demands[pod.load] = shared({name: n for name in self._rationed if (n := pod.takes(name))})
        plain = self._demands[pod.load]
        return shared(plain | self._device_demand(pod)) if self._classes and not pod.claims_nothing else plain

    def ask_of(self, first: Pod, *others: Pod) -> Ask:
        """For pods of one Queue. Any that counts already asks for nothing more."""
        queue = self.queue_of(first)
        if not self.active or not (others or first.uid in self._entries):
            return Ask(queue, self.demand(first))
        total: Counter[str] = Counter()
        for pod in (first, *others):
            total.update(dict.fromkeys(self.demand(pod), 0) if self.counts(pod) else self.demand(pod))
        return Ask(queue, shared(total))

    def is_leaving(self, pod: Pod) -> bool:
        """Also if Berth is removing it, and the watch has yet to show that."""
        return pod.terminating or pod.uid in self._doomed

    def counts(self, pod: Pod) -> bool:
        entry = self._refresh()._entries.get(pod.uid)
        return entry is not None and entry.queue is not LEAVING

    def used(self, name: str) -> Mapping[str, int]:
        return self._refresh()._used.get(name, EMPTY) if self.active else EMPTY

    def borrowed(self, name: str) -> Mapping[str, int]:
        """What the Queue uses beyond its guarantee. The pods in no Queue borrow nothing."""
        used = EMPTY if name == NO_QUEUE.name else self.used(name)
        own = self._queues.get(name, NO_QUEUE).guaranteed if used else EMPTY
        return {
            each: n - own.get(each, 0)
            for each, n in used.items()
            if each in self._lent and n > own.get(each, 0)
        }

    def capacity(self, resource: str) -> int:
        """All the devices of the drivers count for any class, since selectors are not run here."""
        if resource not in self._refresh()._capacities:
            devices = sum(len(pool.devices) for pool in self._devices.pools.values())
            counted = sum(self._nodes.allocatable(resource).tolist())
            served = resource.endswith(OF_A_CLASS) or self._objects.find(DeviceClass, resource)
            self._capacities[resource] = counted + devices * bool(served)
        return self._capacities[resource]

    def rank(self, name: str, more: Resources = EMPTY) -> float:
        """Up to 1, the dominant share of its guarantee. Beyond that, of the cluster, over its weight."""
        known = self._refresh()._ranks.setdefault(name, {})
        if more not in known:
            if len(known) > _MOST_REMEMBERED:
                known.clear()
            known[more] = self._rank(name, more, +1)
        return known[more]

    def is_guaranteed(self, ask: Ask) -> bool:
        """Whether it wants something that its Queue is guaranteed, and keeps within all such amounts."""
        return self._refresh()._is_covered(ask.queue, ask.amounts, ask.amounts)

    def borrows_nothing(self, ask: Ask) -> bool:
        """Not even a resource that only other Queues are guaranteed."""
        return (
            not self._refresh()._lent.isdisjoint(ask.amounts) and self.rank(ask.queue.name, ask.amounts) <= 1
        )

    def only_borrows(self, ask: Ask) -> bool:
        """Whether it could be reclaimed at once, since its Queue has all its guarantees without it."""
        used, queue = self.used(ask.queue.name), ask.queue
        is_met = all(used.get(name, 0) >= own for name, own in queue.guaranteed.items())
        return is_met and bool(ask.amounts) and not queue.min_runtime

    def excess(self, ask: Ask) -> dict[str, int]:
        """By how much it would be over its limit."""
        used, limit = self.used(ask.queue.name), ask.queue.limit
        for queue, amounts in self._in_doubt.values() if self.active else ():
            if queue is ask.queue:
                used = Counter(used) + Counter(amounts)
        over = (
            (name, used.get(name, 0) + n - limit[name]) for name, n in ask.amounts.items() if name in limit
        )
        return {name: n for name, n in over if n > 0}

    def may_lose(self, name: str, loss: Mapping[str, int], ask: Ask, plentiful: Collection[str]) -> bool:
        """The rule of reclaim. The loser keeps its guarantee, and must still rank worse or it takes back."""
        queue, used = self._refresh()._queues.get(name, NO_QUEUE), self._used.get(name, EMPTY)
        spare = {
            each: used.get(each, 0) - queue.guaranteed.get(each, 0) for each in loss if each in self._lent
        }
        if queue.problem or any(0 <= left < loss[each] for each, left in spare.items()):
            return False
        wanted = (
            each for each in spare if not ask.amounts or (each in ask.amounts and each not in plentiful)
        )
        if not any(spare[each] > 0 for each in wanted):
            return False
        if self._is_covered(queue, loss, EMPTY):
            # It borrows only what comes with its guarantee. Two such Queues would take from each other.
            return self.borrows_nothing(ask)
        below = any(used.get(each, 0) < own for each, own in queue.guaranteed.items())
        if below and ask.amounts and self._is_covered(queue, queue.guaranteed, EMPTY):
            # Whatever its rank, its guarantee would take the room back from a borrower.
            return self.is_guaranteed(ask)
        return not ask.amounts or self._rank(name, loss, -1) > self._rank_to_beat(ask)

    def lenders(self, ask: Ask) -> list[str]:
        """The Queues from which at least their smallest pod might be reclaimed."""
        if not self.active or self._refresh()._lent.isdisjoint(ask.amounts):
            return []
        self._rank_borrowers()
        if (own := self._rank_to_beat(ask)) >= self._worst:
            return []
        return [name for name, rank in self._losing.items() if rank > own and name != ask.queue.name]

    def may_reclaim(self, ask: Ask) -> bool:
        """Within its guarantee a pod may also claim the room of pods that are leaving already."""
        if not self.active:
            return False
        return bool(self._refresh()._leaving and self.is_guaranteed(ask)) or bool(self.lenders(ask))

    def any_may_reclaim(self, names: Iterable[str]) -> bool:
        """False if no pod of these Queues could, whatever its size."""
        self._refresh()._rank_borrowers()
        if self._leaving or not self._losing:
            return bool(self._leaving)
        queues = (self._queues.get(name, NO_QUEUE) for name in names)
        return any(
            self.rank(queue.name) < self._worst or self._is_covered(queue, queue.guaranteed, EMPTY)
            for queue in queues
        )

    def reclaimable(self, ask: Ask, resource: str) -> Loans | None:
        """None if the resource is not rationed."""
        if resource not in self._rationed:
            return None
        leaving = self._holdings.leaving(resource)
        on_nodes, total = np.zeros_like(leaving), 0
        for name in self.lenders(ask):
            most = self._most_lost(name, resource, ask)
            on_nodes += np.minimum(self._holdings.within(most, name, resource), most)
            total += most
        return Loans(leaving, on_nodes, total)

    # The rest is for the Store alone.

    def _refresh(self) -> "Quotas":
        if self._stale:
            self._stale = False
            self._queues = {queue.name: queue for queue in self._objects.all(TeamQueue)}
            guaranteed = {name for queue in self._queues.values() for name in queue.guaranteed}
            self._rationed = sorted(guaranteed.union(*(queue.limit for queue in self._queues.values())))
            # One team's limit on a resource must not make borrowers of all the others.
            self._lent = guaranteed or set(self._rationed)
            self._classes = any(name.endswith(OF_A_CLASS) for name in self._rationed)
            self._by_namespace: dict[str, list[TeamQueue]] = {}
            self._demands: dict[object, Resources] = {}
            self._capacities: dict[str, int] = {}
            self._entries: dict[str, Holding] = {}
            self._in_doubt: dict[str, Ask] = {}
            """Pods whose removal may yet be refused. They still count toward a limit."""
            self._used: dict[str, Counter[str]] = {}
            self._sizes: dict[str, Counter[Resources]] = {}
            self._holdings = Holdings(self._table)
            self._leaving = 0
            self._ranks: dict[str, dict[Resources, float]] = {}
            self._losing: dict[str, float] = {}
            self._unranked, self._worst = set(), 0.0
            self.changed |= {"", *self._queues}
            for pod, placed in self._holders() if self.active else ():
                self._count(pod.uid, pod, placed)
        return self

    def _rank(self, name: str, more: Mapping[str, int], sign: int) -> float:
        queue, used = self._queues.get(name, NO_QUEUE), self._used.get(name, EMPTY)
        within, beyond = 0.0 if queue.guaranteed else 1.0, 0.0
        for resource in self._lent:
            amount = used.get(resource, 0) + sign * more.get(resource, 0)
            if amount > (own := queue.guaranteed.get(resource, 0)):
                beyond = max(beyond, (amount - own) / (self.capacity(resource) or 1))
            elif own:
                within = max(within, amount / own)
        return 1 + beyond / queue.weight if beyond else within

    def _rank_to_beat(self, ask: Ask) -> float:
        if self.is_guaranteed(ask):
            return -1.0
        rank = self.rank(ask.queue.name, ask.amounts)
        return rank if rank <= 1 else 1 + (rank - 1) * _MARGIN

    def _is_covered(self, queue: TeamQueue, resources: Collection[str], more: Mapping[str, int]) -> bool:
        """Whether the Queue is guaranteed one of these, and with `more` exceeds no guarantee."""
        used, named = self._used.get(queue.name, EMPTY), False
        for resource, own in queue.guaranteed.items():
            if used.get(resource, 0) + more.get(resource, 0) > own:
                return False
            named = named or (own > 0 and resource in resources)
        return named

    def _most_lost(self, name: str, resource: str, ask: Ask) -> int:
        """`may_lose` allows no more."""
        queue, borrowed = self._queues.get(name, NO_QUEUE), self.borrowed(name)
        if resource not in borrowed:
            return min(self._used[name][resource], _PLENTY)
        lead = self._rank_to_beat(ask) - 1 - _ROUNDING if len(borrowed) == 1 else 0
        kept = int(lead * queue.weight * self.capacity(resource)) + 1 if lead > 0 else 0
        return min(max(0, borrowed[resource] - kept), _PLENTY)

    def _rank_borrowers(self) -> None:
        for name in self._unranked:
            self._losing.pop(name, None)
            if self.borrowed(name):
                self._losing[name] = max(self._rank(name, size, -1) for size in self._sizes[name])
        if self._unranked:
            self._unranked, self._worst = set(), max(self._losing.values(), default=0.0)

    def _in_namespace(self, name: str) -> list[TeamQueue]:
        if name not in self._by_namespace:
            labels = self._objects.namespace_labels(name)
            choosing = (queue for queue in self._queues.values() if queue.choice.namespaces.matches(labels))
            self._by_namespace[name] = sorted(choosing, key=lambda queue: queue.choice.rank)
        return self._by_namespace[name]

    def _device_demand(self, pod: Pod) -> Counter[str]:
        total: Counter[str] = Counter()
        for class_name, count in self._classes_of(pod):
            if count and class_name + OF_A_CLASS in self._rationed:
                total[class_name + OF_A_CLASS] += count
        return total

    def _classes_of(self, pod: Pod) -> Iterator[tuple[str, int]]:
        for use in pod.device_claims:
            claim = self._objects.get(DeviceClaim, use.name, pod.namespace) if use.name else None
            # A shared claim counts once, for its first pod.
            if claim is not None and (not claim.consumers or claim.consumers[0].uid == pod.uid):
                yield from devices_by_class(claim.needs, claim.allocation).items()
            elif claim is None and use.needs is not None:
                yield from devices_by_class(use.needs, None).items()
        for resource, amount in pod.requests.items():
            yield from ((each.name, amount) for each in self._objects.find(DeviceClass, resource)[:1])

    def _count(self, uid: str, pod: Pod | None, placed: bool) -> None:
        if self._stale:
            return
        new = None
        self._in_doubt.pop(uid, None)
        if pod is not None and (amounts := self.rationed_requests(pod)):
            leaving = self.is_leaving(pod)
            if leaving and not pod.terminating:
                self._in_doubt[uid] = Ask(self.queue_of(pod), amounts)
            name = LEAVING if leaving else self.queue_of(pod).name
            new = Holding(name, amounts, pod.node_name * placed, pod.gang)
        if (old := self._entries.pop(uid, None)) != new:
            for entry, sign in ((old, -1), (new, +1)):
                if entry is not None:
                    self._add(entry, sign)
        if new is not None:
            self._entries[uid] = new

    def _count_alike(self, alike: Alike, sign: int) -> bool:
        """Counts alike pods that have all been placed, or taken off. False if each needs a `_count`."""
        (pods, nodes), first = alike, alike.pods[0]
        if self._stale:
            return True
        uids, queue = [pod.uid for pod in pods], self.queue_of(first)
        by_label = any(each.choice.pods.requirements for each in self._in_namespace(first.namespace))
        if (
            first.terminating
            or not self._doomed.isdisjoint(uids)
            or (self._classes and not all(pod.claims_nothing for pod in pods))
            or (by_label and any(self.queue_of(pod) is not queue for pod in pods))
            or (sign > 0 and not self._entries.keys().isdisjoint(uids))
        ):
            return False
        if amounts := self.rationed_requests(first):
            gang = first.gang
            on = {node: Holding(queue.name, amounts, node, gang) for node in nodes}
            for pod in pods:
                if sign > 0:
                    self._entries[pod.uid] = on[pod.node_name]
                else:
                    del self._entries[pod.uid]
            self._holdings.add_on(on[first.node_name], nodes, sign)
            self._add_to_queue(queue.name, amounts, sign * len(pods))
        return True

    def _add(self, entry: Holding, sign: int) -> None:
        self._holdings.add(entry, sign)
        self._add_to_queue(entry.queue, entry.amounts, sign)

    def _add_to_queue(self, name: str | None, amounts: Resources, sign: int) -> None:
        if name is None:
            self._leaving += sign
        else:
            used, sizes = self._used.setdefault(name, Counter()), self._sizes.setdefault(name, Counter())
            for resource, n in amounts.items():
                adjust(used, resource, sign * n)
            adjust(sizes, amounts, sign)
            self.changed.add(name)
            self._unranked.add(name)
            self._ranks.pop(name, None)

    def _object_changed(self, record: Record) -> None:
        if isinstance(record, TeamQueue):
            self.active, self._stale = next(self._objects.all(TeamQueue), None) is not None, True
        elif self._stale or not self.active:
            return
        elif isinstance(record, Namespace):
            before = self._by_namespace.pop(record.name, None)
            self._stale = before is not None and before != self._in_namespace(record.name)
        elif isinstance(record, DeviceClass):
            self._stale = True

    def _capacity_changed(self, node: str = "") -> None:
        if self.active and not self._stale:
            self._capacities.clear()
            self._ranks.clear()
            self.changed |= self._used.keys()
            self._unranked |= self._used.keys()
            if node:
                self._holdings.node_added(node, self._table.rows[node])


def is_system(pod: Pod) -> bool:
    return pod.spec.priority >= SYSTEM_PRIORITY
