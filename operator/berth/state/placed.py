"""The pods that hold room on nodes, whichever scheduler put them there, as sums for each node."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from berth.model.gangs.gang import Gang
from berth.model.nodes.taint import Toleration
from berth.model.pods.constraints import NodeConstraint, PodTerm
from berth.model.pods.pod import Pod
from berth.model.pods.rank import may_displace
from berth.model.pods.requests import Load
from berth.model.pods.spec import HostPort
from berth.model.pods.spread_rules import SpreadRule, spread_rules
from berth.model.policies.eviction import belongs_to_node
from berth.model.storage.volumes import ClaimUse, Disk
from berth.model.values.quantity import CPU, MEMORY, PODS, Resources
from berth.model.values.selector import PodMatcher
from berth.model.workloads.successor import is_lasting
from berth.state.alike import Alike
from berth.state.matches import Matches
from berth.state.objects import Objects
from berth.state.running_terms import RunningTerms
from berth.state.selector_index import SelectorIndex
from berth.state.table import Ints, Mask, Table
from berth.state.tallies import Tallies

_COMMON = frozenset({CPU, MEMORY})
_PASSING, _LASTING = (PODS, "passing"), (PODS, "lasting")
_FEW_HOLDINGS = 8

Holding = HostPort | PodTerm | Disk | ClaimUse | Gang
"""Something that a pod brings to its node, and that other pods may have to keep clear of."""


class Shape(NamedTuple):
    """What decides which nodes a pod can use, other pods aside."""

    requests: Resources
    nodes: NodeConstraint
    tolerations: tuple[Toleration, ...]

    @staticmethod
    def of(pod: Pod) -> "Shape":
        return Shape(pod.spec.requests, pod.spec.required_nodes, pod.spec.tolerations)


class PlacedPods:
    def __init__(self, table: Table, objects: Objects) -> None:
        self._objects = objects
        self._by_node: dict[str, dict[str, Pod]] = {}
        self._amounts = Tallies(table, np.int64, columns=512)
        self._holdings = Tallies(table, np.int32, columns=1024)
        self._matches = Matches(table, objects)
        self._table, self.terms = table, RunningTerms()
        self.shapes: dict[Shape, int] = {}
        """How many pods there are of each shape that asks for more than cpu and memory."""
        self._priorities: dict[int, int] = {}
        self._terminating: dict[str, set[str]] = {}
        self._spreads: SelectorIndex[SpreadRule] = SelectorIndex()
        self._spreading: Counter[SpreadRule] = Counter()

    def __iter__(self) -> Iterator[Pod]:
        for pods in self._by_node.values():
            yield from pods.values()

    def on(self, node_name: str) -> Collection[Pod]:
        pods = self._by_node.get(node_name)
        return pods.values() if pods else ()

    def requested(self, resource: str) -> Ints:
        """What each node's pods hold of a resource. For `pods`, how many they are."""
        return self._amounts.column(resource)

    def tenants(self) -> Ints:
        """How many pods keep each node in use: those that neither terminate nor belong to the node."""
        return self.requested(PODS) - self._amounts.column(_PASSING)

    def ending(self) -> Ints:
        """How many pods on each node may end by themselves."""
        return self.requested(PODS) - self._amounts.column(_LASTING)

    def scored(self, resource: str) -> Ints:
        """Like `requested`, but containers with no cpu or memory request count for a default."""
        return self._amounts.column((resource,) if resource in (CPU, MEMORY) else resource)

    def requested_at(self, priority: int, resource: str) -> Ints:
        return self._amounts.column((priority, resource))

    def outranked_by(self, pod: Pod) -> list[int]:
        """The priorities in use whose pods this one may displace, lowest first."""
        return sorted(priority for priority in self._priorities if may_displace(pod, priority))

    def in_the_way(self, pod: Pod, node_name: str, resource: str) -> int:
        """What one node's pods hold of a resource, leaving out those that this one may displace."""
        by_node = self._amounts.by_node
        total = by_node(resource).get(node_name, 0)
        for priority in self._priorities:
            if may_displace(pod, priority):
                total -= by_node((priority, resource)).get(node_name, 0)
        return total

    def terminating_beside(self, pod: Pod) -> Collection[str]:
        """The UIDs of the terminating pods that have this pod's controller."""
        return self._terminating.get(pod.owner.uid, ()) if pod.owner else ()

    def matching(self, *matchers: PodMatcher, terminating: bool = True) -> Ints:
        """How many pods on each node match all the matchers."""
        return self._matches.count((matchers, terminating))

    def prepare_matching(self, *matchers: PodMatcher, terminating: bool = True) -> Iterator[None]:
        """Does the work of the first `matching` in pieces, and yields after each."""
        return self._matches.catch_up((matchers, terminating))

    def holding(self, holding: Holding) -> Ints:
        """How many pods on each node hold this port, disk, claim or affinity term."""
        return self._holdings.column(holding)

    def holding_any(self, holdings: Collection[Holding]) -> Mask:
        """The nodes where a pod holds one of these."""
        taken = np.zeros(self._table.size, np.bool_)
        if len(holdings) <= _FEW_HOLDINGS:
            for holding in holdings:
                taken |= self.holding(holding) > 0
        else:
            # A column for each would be slow to make, and would push other pods' columns out of the cache.
            names = set[str]().union(*filter(None, map(self._holdings.sums.get, holdings)))
            taken[[self._table.rows[name] for name in names & self._table.rows.keys()]] = True
        return taken

    def holders(self, holding: Holding) -> Mapping[str, int]:
        """The same by node name, for only the nodes that have any. Cheaper when it is asked once."""
        return self._holdings.by_node(holding)

    def terms_about(self, pod: Pod) -> list[PodTerm]:
        """The affinity and anti-affinity terms of placed pods that match this pod."""
        if not self.terms:
            return []
        return self.terms.about(pod, self._objects.namespace_labels(pod.namespace)).terms

    def spreads_about(self, pod: Pod) -> list[SpreadRule]:
        """The required spread constraints of placed pods that count this pod."""
        nearby = self._spreads.candidates(pod.labels, pod.namespace)
        return [rule for rule in nearby if rule.constraint.selector.matches(pod.labels)]

    def matches(self, matcher: PodMatcher, pod: Pod) -> bool:
        return matcher.matches(pod.namespace, self._objects.namespace_labels(pod.namespace), pod.labels)

    # The rest is for the Store alone.

    def _replace(self, old: Pod | None, new: Pod | None) -> bool:
        """Returns whether any sum may have changed. Most updates of a running pod change none."""
        if old is not None and new is not None and _footprint(old) == _footprint(new):
            self._by_node[new.node_name][new.uid] = new
            return False
        if old is not None:
            self._tally(old, -1)
            del self._by_node[old.node_name][old.uid]
            if not self._by_node[old.node_name]:
                del self._by_node[old.node_name]
        if new is not None:
            self._by_node.setdefault(new.node_name, {})[new.uid] = new
            self._tally(new, +1)
        return True

    def _change_many(self, kinds: Sequence[Alike], sign: int) -> None:
        """Adds pods that are not here, or removes pods that are. It gives the same sums as `_replace`."""
        by_node = self._by_node
        for pods, nodes in kinds:
            first = pods[0]
            self._amounts.add_on(
                _amounts(first.load, first.spec.priority, _is_passing(first), is_lasting(first)), nodes, sign
            )
            self._holdings.add_on(_shared_holdings(first), nodes, sign)
            self._count_kind(first, sign * len(pods))
            for pod in pods:
                if sign > 0:
                    by_node.setdefault(pod.node_name, {})[pod.uid] = pod
                else:
                    del by_node[pod.node_name][pod.uid]
                self._count_own(pod, sign)
            for node in nodes:
                if not by_node[node]:
                    del by_node[node]
        self._matches.change_many([pod for kind in kinds for pod in kind.pods], sign)

    def _tally(self, pod: Pod, sign: int) -> None:
        self._amounts.add_all(
            _amounts(pod.load, pod.spec.priority, _is_passing(pod), is_lasting(pod)), pod.node_name, sign
        )
        if holdings := _shared_holdings(pod):
            self._holdings.add_all(holdings, pod.node_name, sign)
        self._count_kind(pod, sign)
        self._count_own(pod, sign)
        self._matches.change(pod, sign)

    def _count_kind(self, pod: Pod, number: int) -> None:
        """Counts so many pods like this one, wherever they are. A negative number takes them off."""
        priority = pod.spec.priority
        self._priorities[priority] = self._priorities.get(priority, 0) + number
        if not self._priorities[priority]:
            del self._priorities[priority]
        for rule in spread_rules(pod.namespace, pod.spec, pod.labels) if pod.spec.spread else ():
            if rule not in self._spreading:
                self._spreads.add(rule, rule.constraint.selector, rule.namespace)
            self._spreading[rule] += number
            if not self._spreading[rule]:
                del self._spreading[rule]
                self._spreads.remove(rule)
        if not pod.spec.resource_names <= _COMMON:
            shape = Shape.of(pod)
            self.shapes[shape] = self.shapes.get(shape, 0) + number
            if not self.shapes[shape]:
                del self.shapes[shape]
        for term in pod.spec.pod_terms:
            self.terms.change(pod.namespace, term, number)

    def _count_own(self, pod: Pod, sign: int) -> None:
        """Counts what a pod does not share with those that are like it."""
        if pod.terminating and pod.owner is not None:
            siblings = self._terminating.setdefault(pod.owner.uid, set())
            siblings.symmetric_difference_update([pod.uid])
            if not siblings:
                del self._terminating[pod.owner.uid]
        for disk in pod.volumes.disks:
            self._holdings.add(disk, pod.node_name, sign)
        for claim in pod.volumes.claims:
            self._holdings.add(ClaimUse(claim.namespace, claim.name), pod.node_name, sign)

    def _node_added(self, name: str, row: int) -> None:
        for tallies in (self._amounts, self._holdings, self._matches.tallies):
            tallies.node_added(name, row)

    def _namespace_relabelled(self) -> None:
        self._matches.namespace_relabelled()


@lru_cache(maxsize=4096)
def _amounts(load: Load, priority: int, is_passing: bool, lasts: bool) -> tuple[tuple[Hashable, int], ...]:
    held = (*load.held.items(), (PODS, 1))
    scored = (((resource,), load.scored.get(resource, 0)) for resource in (CPU, MEMORY))
    by_priority = (((priority, resource), amount) for resource, amount in held)
    amounts = *held, *by_priority, *scored, (_PASSING, int(is_passing)), (_LASTING, int(lasts))
    return tuple((key, amount) for key, amount in amounts if amount)


def _is_passing(pod: Pod) -> bool:
    return pod.terminating or belongs_to_node(pod)


def _shared_holdings(pod: Pod) -> list[tuple[Holding, int]]:
    """One of each thing that the pod holds, other than its volumes."""
    holdings: list[tuple[Holding, int]] = []
    if (gang := pod.gang) is not None and not pod.terminating:
        holdings.append((gang, 1))
    for port in pod.spec.host_ports:
        holdings += (port, 1), (HostPort(port.protocol, port.port, None), 1)
    for term in pod.spec.pod_terms:
        holdings.append((term, 1))
    return holdings


def _footprint(pod: Pod) -> tuple[object, ...]:
    return (
        pod.node_name,
        pod.spec,
        pod.load,
        pod.labels,
        pod.annotations,
        pod.volumes,
        pod.terminating,
        pod.owner,
    )
