"""The pods that hold room on nodes, whichever scheduler put them there, as sums for each node."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from berth.model.constraints import NodeConstraint, PodTerm
from berth.model.eviction import belongs_to_node
from berth.model.gang import Gang
from berth.model.pod import Pod
from berth.model.quantity import CPU, MEMORY, PODS, Resources
from berth.model.rank import may_displace
from berth.model.requests import Load
from berth.model.selector import PodMatcher
from berth.model.spec import HostPort
from berth.model.spread_rules import SpreadRule, spread_rules
from berth.model.taint import Toleration
from berth.model.volumes import ClaimUse, Disk
from berth.state.matches import Matches
from berth.state.objects import Objects
from berth.state.running_terms import RunningTerms
from berth.state.selector_index import SelectorIndex
from berth.state.table import Ints, Mask, Table
from berth.state.tallies import Tallies

_COMMON = frozenset({CPU, MEMORY})
_PASSING = (PODS, "passing")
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

    def _tally(self, pod: Pod, sign: int) -> None:
        node, priority = pod.node_name, pod.spec.priority
        self._amounts.add_all(_amounts(pod.load, priority), node, sign)
        self._priorities[priority] = self._priorities.get(priority, 0) + sign
        if not self._priorities[priority]:
            del self._priorities[priority]
        self._matches.change(pod, sign)
        if pod.terminating and pod.owner is not None:
            (siblings := self._terminating.setdefault(pod.owner.uid, set())).symmetric_difference_update(
                [pod.uid]
            )
            if not siblings:
                del self._terminating[pod.owner.uid]
        if pod.terminating or belongs_to_node(pod):
            self._amounts.add(_PASSING, node, sign)
        for rule in spread_rules(pod.namespace, pod.spec, pod.labels) if pod.spec.spread else ():
            if rule not in self._spreading:
                self._spreads.add(rule, rule.constraint.selector, rule.namespace)
            self._spreading[rule] += sign
            if not self._spreading[rule]:
                del self._spreading[rule]
                self._spreads.remove(rule)
        if not pod.spec.resource_names <= _COMMON:
            shape = Shape.of(pod)
            self.shapes[shape] = self.shapes.get(shape, 0) + sign
            if not self.shapes[shape]:
                del self.shapes[shape]
        if (gang := pod.gang) is not None and not pod.terminating:
            self._holdings.add(gang, node, sign)
        for port in pod.spec.host_ports:
            self._holdings.add(port, node, sign)
            self._holdings.add(HostPort(port.protocol, port.port, None), node, sign)
        for disk in pod.volumes.disks:
            self._holdings.add(disk, node, sign)
        for claim in pod.volumes.claims:
            self._holdings.add(ClaimUse(claim.namespace, claim.name), node, sign)
        for term in pod.spec.pod_terms:
            self._holdings.add(term, node, sign)
            self.terms.change(pod.namespace, term, sign)

    def _node_added(self, name: str, row: int) -> None:
        for tallies in (self._amounts, self._holdings, self._matches.tallies):
            tallies.node_added(name, row)

    def _namespace_relabelled(self) -> None:
        self._matches.namespace_relabelled()


@lru_cache(maxsize=4096)
def _amounts(load: Load, priority: int) -> tuple[tuple[Hashable, int], ...]:
    held = (*load.held.items(), (PODS, 1))
    scored = (((resource,), load.scored.get(resource, 0)) for resource in (CPU, MEMORY))
    return (*held, *(((priority, resource), amount) for resource, amount in held), *scored)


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
