"""What each Queue uses. It is worked out from the pods, so there is nothing to lose in a restart.

This only counts. `berth.engine.sharing` says what a pod is charged, and what follows from the sums.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from berth.model.devices.devices import DeviceClass
from berth.model.gangs.gang import Gang, PodGroup
from berth.model.pods.pod import Pod
from berth.model.policies.queue import NO_QUEUE, Flavor, TeamQueue
from berth.model.record import Record
from berth.model.values.frozen import EMPTY
from berth.model.values.quantity import PODS
from berth.state.accounts import Account, Charge, Holding, Status, add_to
from berth.state.alike import Alike
from berth.state.leaving import LeavingPods
from berth.state.lru import Lru
from berth.state.objects import Objects
from berth.state.queue_tree import QueueTree
from berth.state.table import Ints, Table
from berth.state.tallies import Tallies

EVERY_QUEUE = "*"
"""Stands for all of them in `Quotas.changed` and `Quotas.held_on_nodes`."""
_NOTHING, _UNUSED = Charge(), Account()


class Pricing:
    """What the sums need to know of `berth.engine.sharing`. Until that is set, every pod is free."""

    def charge(self, pod: Pod, node: str) -> Charge:
        return _NOTHING

    def capacity(self, name: str) -> int:
        return 0


class Quotas:
    def __init__(
        self,
        table: Table,
        objects: Objects,
        leaving: LeavingPods,
        holders: Callable[[], Iterable[tuple[Pod, bool]]],
    ) -> None:
        """`holders` gives every pod that counts, and whether it is placed."""
        self._table, self._objects, self._leaving, self._holders = table, objects, leaving, holders
        self.pricing = Pricing()
        self.active = False
        """Whether there is any Queue. It lets the fast path skip all counting."""
        self.changed: set[str] = set()
        """The Queues whose share may have changed since whoever keeps them in order last cleared this."""
        self.terms = 0
        """Changes with any Queue, and with the cluster's capacity."""
        self.recounts = 0
        """Changes whenever pods may have changed Queue, or may be charged differently."""
        self.version = 0
        """Changes with anything that is counted here."""
        self._answers: dict[str, Lru[Hashable, Any]] = {}
        self.gang_needs: dict[Gang, dict[str, dict[str, int]]] = {}
        """By Queue, what each waiting gang will be charged in all once it has its quorum."""
        self._served: frozenset[str] = frozenset()
        self._min_resources: dict[Gang, Mapping[str, int]] = {}
        self._tree: QueueTree | None = None
        self._is_stale = True

    @property
    def tree(self) -> QueueTree:
        if self._tree is None:
            self._tree = QueueTree(self._objects.all(TeamQueue), self._objects)
        return self._tree

    def queue_of(self, pod: Pod) -> TeamQueue:
        return self.tree.queue_of(pod) if self.active else NO_QUEUE

    def serves(self, pod: Pod) -> bool:
        return pod.spec.scheduler_name in self._served

    def charge(self, pod: Pod, node: str = "") -> Charge:
        """What the pod would cost on this node, or the least on any. Another scheduler's pod is free."""
        return self.pricing.charge(pod, node) if self.active and self.serves(pod) else _NOTHING

    def holding(self, uid: str) -> Holding | None:
        """None for a pod that does not count."""
        return self._fresh()._holdings.get(uid)

    def account(self, name: str) -> Account:
        return self._fresh()._accounts.get(name, _UNUSED)

    def used(self, name: str) -> Mapping[str, int]:
        """By the pods that have a node, and are not on their way out."""
        return self.account(name).running

    def borrowed(self, name: str) -> Mapping[str, int]:
        """What the Queue uses beyond its guarantee. The pods in no Queue borrow nothing."""
        if name not in self.tree.by_name:
            return EMPTY
        own, lent = self.tree.by_name[name].guaranteed, self.tree.lent
        beyond = {each: n - own.get(each, 0) for each, n in self.used(name).items() if each in lent}
        return {each: n for each, n in beyond.items() if n > 0}

    def capacity(self, name: str) -> int:
        if name not in self._fresh()._capacities:
            self._capacities[name] = self.pricing.capacity(name)
        return self._capacities[name]

    def held_on_nodes(self, queue: str, name: str) -> Ints:
        """By the Queue's running pods. For `pods`, how many of them are charged anything."""
        return self._fresh()._on_nodes.column((queue, name))

    def gang_use(self, gang: Gang, queue: str) -> Mapping[str, int]:
        """What its members in this Queue that run or are nominated are charged, shared claims aside."""
        return self._fresh()._gang_use.get(gang, {}).get(queue, EMPTY)

    def unspent(self, gang: Gang, queue: str) -> dict[str, int]:
        """What the gang has yet to take of its minResources."""
        used, wanted = self.gang_use(gang, queue), self._min_resources.get(gang, EMPTY)
        left = {name: wanted[name] - used.get(name, 0) for name in self.tree.rationed if name in wanted}
        return {name: n for name, n in left.items() if n > 0}

    def expect(self, gang: Gang, needs: dict[str, dict[str, int]] | None) -> None:
        """Sets the gang's `gang_needs`. With None, each member asks only for itself."""
        if self.gang_needs.get(gang) != needs:
            self.version += 1
            self.changed.update(self.gang_needs.pop(gang, ()), needs or ())
            if needs is not None:
                self.gang_needs[gang] = needs

    def answers(self, queue: str) -> Lru[Hashable, Any]:
        """A cache for what follows from one Queue's use and terms. It is emptied when those change."""
        if queue not in self._answers:
            self._answers[queue] = Lru(256)
        return self._answers[queue]

    # The rest is for the Store alone.

    def _fresh(self) -> "Quotas":
        if self._is_stale:
            self._is_stale = False
            self._holdings: dict[str, Holding] = {}
            self._accounts: dict[str, Account] = {}
            self._on_nodes = Tallies(self._table, np.int64, columns=1024)
            self._gang_use: dict[Gang, dict[str, dict[str, int]]] = {}
            self._capacities: dict[str, int] = {}
            for pod, is_placed in self._holders() if self.active else ():
                self._count(pod.uid, pod, is_placed)
        return self

    def _outdate(self) -> None:
        self._is_stale, self.recounts = True, self.recounts + 1
        self._reorder_all()

    def _reorder_all(self) -> None:
        self.terms, self.version = self.terms + 1, self.version + 1
        self._answers.clear()
        self.changed.add(EVERY_QUEUE)

    def _holding_of(self, pod: Pod, is_placed: bool) -> Holding | None:
        charge, gang = self.charge(pod, pod.node_name), pod.gang
        if not (charge.own or charge.shared or (gang and self.serves(pod))):
            return None
        status = Status.RUNNING if is_placed else Status.NOMINATED
        if pod in self._leaving:
            status = Status.LEAVING
        return Holding(self.queue_of(pod).name, charge, status, pod.spec.priority, pod.node_name, gang)

    def _count(self, uid: str, pod: Pod | None, is_placed: bool) -> None:
        if self._is_stale:
            return
        old, new = self._holdings.get(uid), None if pod is None else self._holding_of(pod, is_placed)
        if old == new:
            return
        if old is not None:
            self._add(self._holdings.pop(uid), {old.node: 1}, -1)
        if new is not None:
            self._holdings[uid] = new
            self._add(new, {new.node: 1}, +1)

    def _count_alike(self, alike: Alike, sign: int) -> bool:
        """Counts alike pods that have all been placed, or taken off. False if each needs a `_count`."""
        if self._is_stale:
            return True
        pods, nodes = alike
        if sign < 0:
            found = [self._holdings.get(pod.uid) for pod in pods]
        elif any(pod.uid in self._holdings for pod in pods):
            return False
        else:
            found = [self._holding_of(pod, is_placed=True) for pod in pods]
        if len({each and each[:4] for each in found}) > 1:
            return False
        for pod, holding in zip(pods, found, strict=True):
            if holding is not None and sign > 0:
                self._holdings[pod.uid] = holding
            else:
                self._holdings.pop(pod.uid, None)
        if found[0] is not None:
            self._add(found[0], nodes, sign)
        return True

    def _add(self, holding: Holding, nodes: Mapping[str, int], sign: int) -> None:
        """Adds or removes a pod like this one on each of these nodes, as many times as its number says."""
        name, times = holding.queue, sign * sum(nodes.values())
        for queue in self.tree.path(name):
            (self._accounts.get(queue.name) or self._open_account(queue.name)).add(holding, times)
            self._answers.pop(queue.name, None)
        if holding.status is Status.RUNNING and (total := holding.charge.total):
            amounts, keys = {**total, PODS: 1}, (name, EVERY_QUEUE) if name else (name,)
            self._on_nodes.add_on(
                [((key, each), n) for key in keys for each, n in amounts.items()], nodes, sign
            )
        if holding.gang is not None and holding.status is not Status.LEAVING:
            self._add_unspent(holding.gang, -1)
            by_queue = self._gang_use.setdefault(holding.gang, {})
            add_to(by_queue.setdefault(name, {}), {**holding.charge.own, PODS: 1}, times)
            if not by_queue[name]:
                del by_queue[name]
            if not by_queue:
                del self._gang_use[holding.gang]
            self._add_unspent(holding.gang, +1)
        self.changed.add(name)
        self.version += 1

    def _open_account(self, name: str) -> Account:
        return self._accounts.setdefault(name, Account())

    def _add_unspent(self, gang: Gang, sign: int) -> None:
        if gang in self._min_resources and len(queues := self._gang_use.get(gang, {})) == 1:
            [name] = queues
            for queue in self.tree.path(name):
                add_to(self._open_account(queue.name).unspent, self.unspent(gang, name), sign)

    def _object_changed(self, old: Record | None, new: Record | None) -> None:
        record = new or old
        if isinstance(record, TeamQueue):
            self._queue_changed(old, new)
        elif isinstance(record, DeviceClass | Flavor) and self.active:
            self._outdate()
        elif isinstance(record, PodGroup):
            # Once members have succeeded, the gang has had its minResources and is giving them back.
            is_due = isinstance(new, PodGroup) and not new.succeeded
            self._set_min_resources(record.gang, record.min_resources if is_due else EMPTY)

    def _queue_changed(self, old: Record | None, new: Record | None) -> None:
        """Most edits change only amounts. Every pod is then charged as before, and is not visited."""
        before, self._tree = self._tree, None
        self.active = next(self._objects.all(TeamQueue), None) is not None
        is_edit = isinstance(old, TeamQueue) and isinstance(new, TeamQueue) and old.place == new.place
        if is_edit and before is not None and before.rationed == self.tree.rationed:
            self.tree.remember_namespaces_of(before)
            self._reorder_all()
        else:
            self._outdate()

    def _set_min_resources(self, gang: Gang, amounts: Mapping[str, int]) -> None:
        if self._min_resources.get(gang, EMPTY) == amounts:
            return
        if not self._is_stale:
            self._add_unspent(gang, -1)
        self._min_resources.pop(gang, None)
        if amounts:
            self._min_resources[gang] = amounts
        if not self._is_stale:
            self._add_unspent(gang, +1)

    def _namespace_changed(self, name: str) -> None:
        if self._tree is not None and self._tree.relabel(name):
            self._outdate()

    def _capacity_changed(self, new_node: str = "") -> None:
        if not self._is_stale:
            self._capacities.clear()
            self._reorder_all()
            if new_node:
                self._on_nodes.node_added(new_node, self._table.rows[new_node])
