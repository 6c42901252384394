"""Label selectors, node selector terms, and the sets of pods that affinity and spread speak of."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import repeat

from berth.model import wire
from berth.model.record import Value

OPERATORS = frozenset({"In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"})
_CHECKED_IN_TURN = 32
_INTEGER = re.compile(r"[+-]?[0-9]{1,63}")


class Requirement(Value, frozen=True):
    """One condition of a selector on one label."""

    key: str
    operator: str
    values: frozenset[str] = frozenset()

    def accepts(self, value: str | None) -> bool:
        """Whether a label with this value (None when absent) meets the requirement."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if len(self.values) == 1:
                have, bound = as_int64(value), as_int64(min(self.values))
                if have is not None and bound is not None:
                    return have > bound if self.operator == "Gt" else have < bound
        return False


def as_int64(text: str | None) -> int | None:
    if text is not None and _INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63:
        return int(text)
    return None


class Selector(Value, frozen=True):
    """Requirements that must all hold. With none, it matches everything."""

    requirements: tuple[Requirement, ...] = ()

    @staticmethod
    def of(labels: Mapping[str, str] | None) -> "Selector":
        """The selector for objects that carry all these labels."""
        pairs = sorted((labels or {}).items())
        return Selector(tuple(Requirement(key, "In", frozenset((value,))) for key, value in pairs))

    @staticmethod
    def having(keys: Iterable[str]) -> "Selector":
        """The selector for objects that have these labels, with any values."""
        return Selector(tuple(Requirement(key, "Exists") for key in keys))

    def matches(self, labels: Mapping[str, str]) -> bool:
        if len(self.requirements) > _CHECKED_IN_TURN:
            return _by_key(self).matches(labels)
        for requirement in self.requirements:  # noqa: SIM110 - twice as fast as all()
            if not requirement.accepts(labels.get(requirement.key)):
                return False
        return True

    def __and__(self, other: "Selector") -> "Selector":
        return Selector(tuple(dict.fromkeys(self.requirements + other.requirements)))


class _ByKey:
    """A long selector, arranged so that a match takes one look for each label of the object.

    Nothing limits the selector of a disruption budget or a volume claim, and none may be ignored.
    """

    def __init__(self, requirements: Iterable[Requirement]) -> None:
        self._demanded: set[str] = set()
        self._forbidden: set[str] = set()
        self._allowed_values: dict[str, frozenset[str]] = {}
        self._forbidden_labels: set[tuple[str, str]] = set()
        self._others: list[Requirement] = []
        for requirement in requirements:
            key, values = requirement.key, requirement.values
            if requirement.operator == "DoesNotExist":
                self._forbidden.add(key)
            elif requirement.operator == "NotIn":
                self._forbidden_labels.update(zip(repeat(key), values))
            elif requirement.operator == "Exists":
                self._demanded.add(key)
            elif requirement.operator == "In":
                self._demanded.add(key)
                self._allowed_values[key] = self._allowed_values.get(key, values) & values
            else:
                self._others.append(requirement)

    def matches(self, labels: Mapping[str, str]) -> bool:
        return (
            labels.keys() >= self._demanded
            and labels.keys().isdisjoint(self._forbidden)
            and labels.items().isdisjoint(self._forbidden_labels)
            and all(labels[key] in values for key, values in self._allowed_values.items())
            and all(each.accepts(labels.get(each.key)) for each in self._others)
        )


@lru_cache(maxsize=256)
def _by_key(selector: Selector) -> _ByKey:
    return _ByKey(selector.requirements)


EVERYTHING = Selector()
NOTHING = Selector((Requirement("", "In"),))


def parse_selector(selector: wire.LabelSelector | None) -> Selector:
    """As everywhere in Kubernetes, a null selector matches nothing and an empty one everything."""
    if selector is None:
        return NOTHING
    if not selector.match_expressions:
        return Selector.of(selector.match_labels)
    return Selector.of(selector.match_labels) & _parse_expressions(selector.match_expressions)


def _parse_expressions(expressions: Iterable[wire.Expression]) -> Selector:
    return Selector(tuple(Requirement(e.key, e.operator, frozenset(e.values or ())) for e in expressions))


class NodeTerm(Value, frozen=True):
    """One term of a node affinity: requirements on the node's labels and on its name."""

    labels: Selector
    fields: Selector = EVERYTHING

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        return self.labels.matches(labels) and self.fields.matches({"metadata.name": name})


NodeTerms = tuple[NodeTerm, ...]
"""A node matches when it matches any one term."""


def parse_node_term(term: wire.NodeSelectorTerm) -> NodeTerm:
    if not term.match_expressions and not term.match_fields:
        return NodeTerm(NOTHING)
    return NodeTerm(_parse_expressions(term.match_expressions), _parse_expressions(term.match_fields))


def parse_node_terms(selector: wire.NodeSelector | None) -> NodeTerms | None:
    """The terms of a node selector. None stands for no constraint."""
    return None if selector is None else tuple(map(parse_node_term, selector.node_selector_terms or ()))


class PodMatcher(Value, frozen=True):
    """Pods with certain labels, in the listed namespaces or in those that a selector picks."""

    selector: Selector
    namespaces: frozenset[str]
    namespace_selector: Selector | None = None

    @property
    def only_namespace(self) -> str | None:
        """The one namespace in which it can match pods, or None if there may be several."""
        return min(self.namespaces) if len(self.namespaces) == 1 and self.namespace_selector is None else None

    @property
    def work(self) -> int:
        """Roughly what one match takes, where a condition is 1."""
        return 4 + len(self.selector.requirements) + len((self.namespace_selector or EVERYTHING).requirements)

    def matches(self, namespace: str, namespace_labels: Mapping[str, str], labels: Mapping[str, str]) -> bool:
        covered = namespace in self.namespaces or (
            self.namespace_selector is not None and self.namespace_selector.matches(namespace_labels)
        )
        return covered and self.selector.matches(labels)
