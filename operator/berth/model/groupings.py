"""The objects that group pods: namespaces, Services, controllers and disruption budgets."""

from typing import Any

import msgspec

from berth.model import wire
from berth.model.frozen import Labels, shared
from berth.model.record import Record
from berth.model.selector import Selector, parse_selector


class Namespace(Record, frozen=True):
    labels: Labels


def parse_namespace(namespace: wire.Object) -> Namespace:
    metadata = namespace.metadata
    return Namespace(metadata.uid, "", metadata.name, shared(metadata.labels))


class Selecting(Record, frozen=True):
    """An object that selects pods of its own namespace."""

    selector: Selector


class Service(Selecting, frozen=True):
    pass


class ReplicationController(Selecting, frozen=True):
    pass


class ReplicaSet(Selecting, frozen=True):
    pass


class StatefulSet(Selecting, frozen=True):
    pass


class _LabelsSpec(wire.Wire):
    selector: dict[str, str] | None = None


class WireByLabels(wire.Object):
    """A Service or a ReplicationController, whose selector is a plain map."""

    spec: _LabelsSpec = msgspec.field(default_factory=_LabelsSpec)


class _SelectorSpec(wire.Wire):
    selector: wire.LabelSelector | None = None


class WireBySelector(wire.Object):
    spec: _SelectorSpec = msgspec.field(default_factory=_SelectorSpec)


def parse_selecting(record: type[Selecting], source: WireByLabels | WireBySelector) -> Selecting:
    metadata = source.metadata
    if isinstance(source, WireByLabels):
        selector = Selector.of(source.spec.selector)
    else:
        selector = parse_selector(source.spec.selector)
    return record(metadata.uid, metadata.namespace, metadata.name, selector)


class Budget(Selecting, frozen=True):
    """A PodDisruptionBudget."""

    disruptions_allowed: int
    disrupted_pods: frozenset[str]
    """Pods whose eviction the budget has already counted."""


class _BudgetStatus(wire.Wire):
    disruptions_allowed: int = 0
    disrupted_pods: dict[str, Any] | None = None


class WireBudget(WireBySelector):
    status: _BudgetStatus = msgspec.field(default_factory=_BudgetStatus)


def parse_budget(budget: WireBudget) -> Budget:
    metadata, status = budget.metadata, budget.status
    return Budget(
        uid=metadata.uid,
        namespace=metadata.namespace,
        name=metadata.name,
        selector=parse_selector(budget.spec.selector),
        disruptions_allowed=status.disruptions_allowed,
        disrupted_pods=frozenset(status.disrupted_pods or ()),
    )
