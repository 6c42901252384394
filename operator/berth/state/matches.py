"""How many pods on each node match a selector.

The first question about a selector visits only the pods that carry one of its labels, or those in its
namespaces if they are fewer. From then on every pod that comes or goes adjusts the counts that it concerns,
until the selector falls out of use. That first visit can be made in pieces.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain

import numpy as np

from berth.model.pods.pod import Pod
from berth.model.values.frozen import Labels
from berth.model.values.selector import PodMatcher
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
_WORK_OF_A_PIECE, _MOST_WORK_FOR_A_POD = 5000, 2000
"""As `PodMatcher.work` counts it. The second is enough for all the selectors that one pod may have."""
_LITTLE_WORK, _IDLE_EVENTS = 100, 500
"""If a pod takes more than a little work, queries that were not asked for so many events are dropped."""
_WORK_OF_A_QUERY, _MOST_WORK_FOR_MANY = 100, 50_000
_MOST_LABELS, _MANY_LABELS = 256, None
"""A group with more labels than this has one trait in their place, and every selector visits it."""


class Matches:
    def __init__(self, table: Table, objects: Objects) -> None:
        self._objects = objects
        self.tallies = Tallies(table, np.int32, columns=1024)
        self._queries: Lru[Query, int] = Lru(_QUERIES)
        """Each with the work of checking one pod against it."""
        self._unvisited: dict[Query, dict[_Group, object]] = {}
        """For a query that is new, the groups that it has yet to count."""
        self._events = self._since_a_pause = 0
        self._read_at: dict[Query, int] = {}
        """How many pods had come or gone when each query was last asked."""
        self._index: SelectorIndex[Query] = SelectorIndex()
        self._groups: dict[_Group, dict[str, tuple[str, bool]]] = {}
        self._groups_by_trait: dict[Hashable, dict[_Group, None]] = {}
        self._emptied: dict[_Group, None] = {}
        """Groups that `change_many` left without pods. They stay filed, since a paused search brings its pods
        back. Each new group takes the place of one, so they never add to the most groups there have been."""
        self._keys_read: Counter[str] = Counter()
        """How many of the queries' conditions are about each label."""

    def count(self, query: Query) -> Ints:
        if not self._queries.use(query):
            self._follow(query)
        self._read_at[query] = self._events
        if self._unvisited and query in self._unvisited:
            self._visit(query, len(self._unvisited[query]))
        return self.tallies.column(query)

    def catch_up(self, query: Query) -> Iterator[None]:
        """Yields after each piece of the first count. Pods may come and go in between."""
        while not self._queries.use(query) or query in self._unvisited:
            if query not in self._queries:
                self._follow(query)
            each = self._queries[query]
            self._since_a_pause += _WORK_OF_A_QUERY + each * self._visit(query, _WORK_OF_A_PIECE // each + 1)
            if query not in self._unvisited:
                self.tallies.column(query)
            if self._since_a_pause >= _WORK_OF_A_PIECE:
                self._since_a_pause = 0
                yield

    def change(self, pod: Pod, sign: int) -> None:
        group = (pod.namespace, pod.labels)
        if sign > 0:
            self._join(group, pod)
        else:
            members = self._groups[group]
            del members[pod.uid]
            if not members:
                self._forget(group)
        if self._queries:
            for query in self._counting(pod, _MOST_WORK_FOR_A_POD):
                if not (self._unvisited and group in self._unvisited.get(query, ())):
                    self.tallies.add(query, pod.node_name, sign)

    def change_many(self, pods: Sequence[Pod], sign: int) -> None:
        """Like `change` for each. Pods that no selector tells apart are matched once."""
        alike: dict[Hashable, list[Pod]] = defaultdict(list)
        keys = self._keys_read.keys()
        for pod in pods:
            labels = pod.labels
            if sign > 0:
                self._join((pod.namespace, labels), pod)
            else:
                members = self._groups[pod.namespace, labels]
                del members[pod.uid]
                if not members:
                    self._emptied[pod.namespace, labels] = None
            if self._queries:
                read = tuple([(key, labels[key]) for key in keys & labels.keys()])
                alike[pod.namespace, pod.terminating, read].append(pod)
        for each in alike.values():
            counted: list[tuple[Query, int]] = []
            for query in self._counting(
                each[0], min(_MOST_WORK_FOR_MANY // len(alike), _MOST_WORK_FOR_A_POD)
            ):
                if (unvisited := self._unvisited.get(query)) is None:
                    counted.append((query, 1))
                else:
                    visited = (pod for pod in each if (pod.namespace, pod.labels) not in unvisited)
                    self.tallies.add_on([(query, 1)], Counter(pod.node_name for pod in visited), sign)
            if counted:
                self.tallies.add_on(counted, Counter([pod.node_name for pod in each]), sign)

    def _counting(self, pod: Pod, most_work: int) -> list[Query]:
        """The queries that count a pod which has just come or gone."""
        self._events, work, found = self._events + 1, 0, []
        group = (pod.namespace, pod.labels)
        for query in reversed(list(self._index.candidates(pod.labels, pod.namespace))):
            work += self._queries[query]
            if work > _LITTLE_WORK and (work > most_work or self._is_idle(query)):
                # Counts can be made again. Keeping them all would let one namespace slow every pod's events.
                del self._queries[query]
                self._unfollow(query)
            elif (query[1] or not pod.terminating) and self._holds(query, group):
                found.append(query)
        return found

    def _is_idle(self, query: Query) -> bool:
        return query not in self._unvisited and self._events - self._read_at[query] > _IDLE_EVENTS

    def namespace_relabelled(self) -> None:
        for query in list(self._queries):
            if any(matcher.namespace_selector is not None for matcher in query[0]):
                del self._queries[query]
                self._unfollow(query)

    def _follow(self, query: Query) -> None:
        unvisited = self._unvisited[query] = {}
        for groups in self._candidates(query):
            unvisited.update(groups)
        self._index.add(query, query[0][0].selector, query[0][0].only_namespace)
        self._keys_read.update(_keys(query))
        if stale := self._queries.add(query, sum(matcher.work for matcher in query[0])):
            self._unfollow(stale)

    def _visit(self, query: Query, most: int) -> int:
        """Counts the pods of up to so many groups, and returns how many groups that was."""
        unvisited, self._read_at[query] = self._unvisited[query], self._events
        groups = [unvisited.popitem()[0] for _ in range(min(most, len(unvisited)))]
        members = (self._groups.get(group, {}).values() for group in groups if self._holds(query, group))
        counted = (node for node, terminating in chain.from_iterable(members) if query[1] or not terminating)
        self.tallies.add_each(query, counted)
        if not unvisited:
            del self._unvisited[query]
        return len(groups)

    def _candidates(self, query: Query) -> Sequence[Mapping[_Group, object]]:
        by_trait = self._groups_by_trait
        choices = (
            [by_trait[trait] for trait in chain(traits, [_MANY_LABELS]) if trait in by_trait]
            for matcher in query[0]
            for traits in _demands(matcher)
        )
        fewest = min(choices, key=lambda choice: sum(map(len, choice)), default=None)
        return [self._groups] if fewest is None else fewest

    def _unfollow(self, query: Query) -> None:
        self._index.remove(query)
        for key in _keys(query):
            self._keys_read[key] -= 1
            if not self._keys_read[key]:
                del self._keys_read[key]
        self._unvisited.pop(query, None)
        self._read_at.pop(query, None)
        self.tallies.forget(query)

    def _holds(self, query: Query, group: _Group) -> bool:
        namespace, labels = group
        namespace_labels = self._objects.namespace_labels(namespace)
        for matcher in query[0]:  # noqa: SIM110 - twice as fast as all()
            if not matcher.matches(namespace, namespace_labels, labels):
                return False
        return True

    def _join(self, group: _Group, pod: Pod) -> None:
        members = self._groups.get(group)
        if members is None:
            if self._emptied:
                self._forget(self._emptied.popitem()[0])
            members = self._groups[group] = {}
            for trait in _traits(*group):
                self._groups_by_trait.setdefault(trait, {})[group] = None
        elif not members:
            del self._emptied[group]
        members[pod.uid] = (pod.node_name, pod.terminating)

    def _forget(self, group: _Group) -> None:
        del self._groups[group]
        for trait in _traits(*group):
            del self._groups_by_trait[trait][group]
            if not self._groups_by_trait[trait]:
                del self._groups_by_trait[trait]


def _keys(query: Query) -> list[str]:
    return [requirement.key for matcher in query[0] for requirement in matcher.selector.requirements]


def _traits(namespace: str, labels: Labels) -> Iterator[Hashable]:
    yield namespace
    if len(labels) > _MOST_LABELS:
        yield _MANY_LABELS
        return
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
