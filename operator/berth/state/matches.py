"""How many pods on each node match a selector.

The first question about a selector visits only the pods that carry one of its labels, or those in its
namespaces if they are fewer. From then on every pod that comes or goes adjusts the counts that it concerns,
until the selector falls out of use.
"""

from collections.abc import Hashable, Iterable, Iterator
from itertools import chain

import numpy as np

from berth.model.frozen import Labels
from berth.model.pod import Pod
from berth.model.selector import PodMatcher
from berth.state.lru import Lru
from berth.state.objects import Objects
from berth.state.selector_index import SelectorIndex
from berth.state.table import Ints, Table
from berth.state.tallies import Tallies

Query = tuple[tuple[PodMatcher, ...], bool]
"""Matchers that must all hold, and whether terminating pods count."""
_Group = tuple[str, Labels]
"""A namespace and labels: the pods of a group match the same selectors."""

_QUERIES = 4096


class Matches:
    def __init__(self, table: Table, objects: Objects) -> None:
        self._objects = objects
        self.tallies = Tallies(table, np.int32, columns=1024)
        self._queries: Lru[Query, bool] = Lru(_QUERIES)
        self._index: SelectorIndex[Query] = SelectorIndex()
        self._groups: dict[_Group, dict[str, tuple[str, bool]]] = {}
        self._groups_by_trait: dict[Hashable, dict[_Group, None]] = {}

    def count(self, query: Query) -> Ints:
        if not self._queries.use(query):
            self._follow(query)
        return self.tallies.column(query)

    def change(self, pod: Pod, sign: int) -> None:
        group = (pod.namespace, pod.labels)
        if sign > 0:
            self._join(group, pod)
        else:
            self._leave(group, pod)
        for query in self._index.candidates(pod.labels) if self._queries else ():
            if (query[1] or not pod.terminating) and self._holds(query, group):
                self.tallies.add(query, pod.node_name, sign)

    def namespace_relabelled(self) -> None:
        for query in list(self._queries):
            if any(matcher.namespace_selector is not None for matcher in query[0]):
                del self._queries[query]
                self._unfollow(query)

    def _follow(self, query: Query) -> None:
        groups = self._candidates(query)
        members = (self._groups[group].values() for group in groups if self._holds(query, group))
        counted = [node for node, terminating in chain.from_iterable(members) if query[1] or not terminating]
        self.tallies.start(query, counted)
        self._index.add(query, query[0][0].selector)
        if stale := self._queries.add(query, True):
            self._unfollow(stale)

    def _candidates(self, query: Query) -> Iterable[_Group]:
        by_trait = self._groups_by_trait
        choices = (
            [by_trait[trait] for trait in traits if trait in by_trait]
            for matcher in query[0]
            for traits in _demands(matcher)
        )
        fewest = min(choices, key=lambda choice: sum(map(len, choice)), default=None)
        return self._groups if fewest is None else chain.from_iterable(fewest)

    def _unfollow(self, query: Query) -> None:
        self._index.remove(query)
        self.tallies.forget(query)

    def _holds(self, query: Query, group: _Group) -> bool:
        namespace, labels = group
        namespace_labels = self._objects.namespace_labels(namespace)
        return all(matcher.matches(namespace, namespace_labels, labels) for matcher in query[0])

    def _join(self, group: _Group, pod: Pod) -> None:
        members = self._groups.get(group)
        if members is None:
            members = self._groups[group] = {}
            for trait in _traits(*group):
                self._groups_by_trait.setdefault(trait, {})[group] = None
        members[pod.uid] = (pod.node_name, pod.terminating)

    def _leave(self, group: _Group, pod: Pod) -> None:
        members = self._groups[group]
        del members[pod.uid]
        if not members:
            del self._groups[group]
            for trait in _traits(*group):
                del self._groups_by_trait[trait][group]
                if not self._groups_by_trait[trait]:
                    del self._groups_by_trait[trait]


def _traits(namespace: str, labels: Labels) -> Iterator[Hashable]:
    yield namespace
    for key, value in labels.items():
        yield from ((key,), (key, value))


def _demands(matcher: PodMatcher) -> Iterator[Iterable[Hashable]]:
    """Sets of traits. A pod that matches has exactly one trait from each."""
    if matcher.namespace_selector is None:
        yield matcher.namespaces
    for requirement in matcher.selector.requirements:
        if requirement.operator == "In":
            yield [(requirement.key, value) for value in requirement.values]
        elif requirement.operator == "Exists":
            yield [(requirement.key,)]
