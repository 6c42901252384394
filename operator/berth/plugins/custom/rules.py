"""A SchedulingPolicy's rules, which are plain plugins written in CEL.

An expression shows which fields and keys it reads, and is given nothing else. So pods that agree on those
share their answers, and so do nodes: a rule about a label with three values runs three times.
"""

from collections.abc import Callable, Hashable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from berth.model.cel import SelectorError
from berth.model.errors import BerthError
from berth.model.nodes.node import Node
from berth.model.pods.pod import Pod
from berth.model.policies.policy import Rule
from berth.model.record import Owner
from berth.plugins.custom.plain import Failure, PlainFilter, PlainPlugin, PlainScore, as_score
from berth.plugins.preparation import PIECE, Preparing
from berth.plugins.resources.arithmetic import Numbers
from berth.state.changes import Change, Event
from berth.state.cluster import Cluster
from berth.state.table import Rows

if TYPE_CHECKING:
    from berth.model.cel.rule import Expression
    from berth.model.cel.subjects import Reads

_BUDGET = 100_000_000
"""What one rule may cost over all the nodes for one pod: about a second at the very worst."""
_OVER_BUDGET = (
    f"it could take too long on this many different nodes: its total cost is over the limit of {_BUDGET:,}"
)
_COSTED_AT_ONCE = 64
_NODE = 300
"""What it costs to read a node's fields."""
_WAKES_ON = {
    "labels": Change.NODE_LABELS,
    "annotations": Change.NODE_ANNOTATIONS,
    "taints": Change.NODE_TAINTS,
    "cordoned": Change.NODE_UNCORDONED,
    "allocatable": Change.NODE_ALLOCATABLE,
}

View = tuple[Any, ...]
"""What a rule reads of a pod or a node, field by field."""


class RulePlugin(PlainPlugin, Preparing):
    """The base of the plugins that run one CEL rule of a SchedulingPolicy."""

    def __init__(self, policy: str, index: int, rule: Rule, expression: "Expression") -> None:
        super().__init__()
        self.policy, self._index, self._expression = policy, index, expression
        self._message = " ".join(rule.message.split()) or "node(s) were rejected"
        self.of_pod, self.of_node = expression.reads["pod"], expression.reads["node"]
        self.weight = 1 if rule.weight is None else rule.weight
        self.wakes_on = Change.NODE_ADDED
        for field in self.of_node:
            self.wakes_on |= _WAKES_ON.get(field, Change.NONE)

    @property
    def name(self) -> str:
        return f"rules[{self._index}]"

    @property
    def title(self) -> str:
        return f"{self.name} of SchedulingPolicy {self.policy}"

    def signature(self, pod: Pod, cluster: Cluster) -> Hashable:
        return _view(pod, self.of_pod)

    def helped_by(self, event: Event, pod: Pod, cluster: Cluster) -> bool:
        if isinstance(event.old, Node) and event.node is not None:
            return _view(event.old, self.of_node) != _view(event.node, self.of_node)
        return True

    def prepare(self, pod: Pod, cluster: Cluster) -> Iterator[None]:
        seen, known = _view(pod, self.of_pod), dict[View, Any]()
        if nodes := cluster.nodes.unknown_by_node((self, seen)):
            yield from self._evaluate(seen, nodes, known)
            self._column(seen, cluster, known)
            if len(nodes) * _NODE >= PIECE:
                yield

    def answers(self, pod: Pod, cluster: Cluster, read: Callable[[Any], Any]) -> NDArray[Any]:
        return self._column(_view(pod, self.of_pod), cluster, {})

    def _column(self, seen: View, cluster: Cluster, known: dict[View, Any]) -> NDArray[Any]:
        def ask(rows: Rows) -> Numbers:
            nodes = cluster.nodes.at(rows)
            views = [_view(node, self.of_node) for node in nodes]
            unknown = [node for node, view in zip(nodes, views, strict=True) if view not in known]
            if unknown:
                list(self._evaluate(seen, unknown, known))
            return np.array([known[view] for view in views], object)

        return cluster.nodes.by_node((self, seen), ask)

    def _evaluate(self, seen: View, nodes: list[Node], answers: dict[View, Any]) -> Iterator[None]:
        """Adds the answers for these nodes, and yields after each piece. Nothing runs until all is costed."""
        expression, pod = self._expression, _fields(seen, self.of_pod)
        views = dict.fromkeys(_view(node, self.of_node) for node in nodes)
        pod_sizes, costs, total = expression.sizes_of("pod", pod), {}, 0
        for number, view in enumerate(views, 1):
            node_sizes = expression.sizes_of("node", _fields(view, self.of_node))
            try:
                costs[view] = expression.cost_at(pod_sizes + node_sizes)
            except SelectorError as error:
                answers[view] = Failure(error)
            total += costs.get(view, 0)
            if total > _BUDGET:
                answers |= dict.fromkeys(views, Failure(_OVER_BUDGET))
                return
            if number % _COSTED_AT_ONCE == 0:
                yield
        spent = 0
        for view, cost in costs.items():
            if spent >= PIECE:
                spent = 0
                yield
            spent += cost
            try:
                subjects = {"pod": pod, "node": _fields(view, self.of_node)}
                answers[view] = self._understood(expression.run(subjects))
            except (SelectorError, TypeError) as error:
                answers[view] = Failure(error)

    def _understood(self, answer: object) -> Any:
        return as_score(answer)


class _FilterRule(RulePlugin, PlainFilter):
    """A rule that accepts or rejects each node."""

    def _understood(self, answer: object) -> str:
        if not isinstance(answer, bool):
            raise TypeError(f"it must give true or false, not {answer!r:.60}")
        # Nothing in the pod's spec explains the rejection, so the reason says where the rule is.
        return "" if answer else f"{self._message} ({self.title})"


class _ScoreRule(RulePlugin, PlainScore):
    """A rule that scores each node."""

    def failed(self, node: Node, why: str) -> Exception:
        return BerthError(f"{self.title} failed in score on {node.name}: {why}")


def compile_rule(policy: str, index: int, rule: Rule) -> RulePlugin:
    """The plugin for one rule. Raises `BerthError`, naming the rule and the place in it."""
    # A cluster without rules never loads the library.
    from berth.model.cel.rule import Expression

    is_filter = bool(rule.filter)
    try:
        expression = Expression(rule.filter or rule.score, is_filter=is_filter)
    except SelectorError as error:
        raise BerthError(f"spec.rules[{index}].{'filter' if is_filter else 'score'}: {error}") from None
    return (_FilterRule if is_filter else _ScoreRule)(policy, index, rule, expression)


def _view(subject: Pod | Node, reads: "Reads") -> View:
    view = []
    for field, keys in reads.items():
        whole = getattr(subject.spec if isinstance(subject, Pod) and field == "images" else subject, field)
        view.append(whole if keys is None else tuple(map(whole.get, keys)))
    return tuple(view)


def _fields(view: View, reads: "Reads") -> dict[str, object]:
    """The fields that a rule reads, as values that CEL takes. A pod with no owner has no `owner` field."""
    fields: dict[str, object] = {}
    for (field, keys), value in zip(reads.items(), view, strict=True):
        if keys is not None:
            fields[field] = {key: each for key, each in zip(keys, value, strict=True) if each is not None}
        elif field == "taints":
            fields[field] = [{"key": t.key, "value": t.value, "effect": t.effect} for t in value]
        elif isinstance(value, Owner):
            fields[field] = {
                "apiVersion": value.api_version,
                "kind": value.kind,
                "name": value.name,
                "uid": value.uid,
            }
        elif isinstance(value, dict):
            # The library refuses a subclass.
            fields[field] = dict(value)
        elif value is not None:
            fields[field] = list(value) if isinstance(value, tuple) else value
    return fields
