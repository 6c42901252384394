"""The objects that group pods: namespaces, Services, controllers and disruption budgets."""

from collections.abc import Hashable
from typing import Any

import msgspec

from berth.model import wire
from berth.model.record import Record
from berth.model.values.frozen import Labels, shared
from berth.model.values.selector import Selector, parse_selector

NAME_LABEL = "kubernetes.io/metadata.name"
"""The API server gives it to every namespace."""


class Namespace(Record, frozen=True):
    """A namespace and its labels."""

    labels: Labels


def parse_namespace(namespace: wire.Object) -> Namespace:
    metadata = namespace.metadata
    return Namespace(metadata.uid, "", metadata.name, shared(metadata.labels))


class Selecting(Record, frozen=True):
    """An object that selects pods of its own namespace."""

    selector: Selector


class Service(Selecting, frozen=True):
    """A Service, of which scheduling reads only the selector."""


class Controller(Selecting, frozen=True):
    """The base of the controllers that keep a number of replicas of a pod template."""

    packed_template: bytes = b""
    """Packed, since only drains and moves read it."""
    replicas: int = 0
    refusal: str = ""
    """Why the API server refuses the pods that it makes, if it does."""
    min_ready_seconds: int = 0

    @property
    def workload(self) -> str:
        """The UID of what its owner thinks of as one workload."""
        return self.uid

    @property
    def makes_pods_at_once(self) -> bool:
        return not self.refusal

    def template(self) -> wire.Template | None:
        """A fresh copy, which the caller may change."""
        return (
            msgspec.msgpack.decode(self.packed_template, type=wire.Template) if self.packed_template else None
        )


class ReplicationController(Controller, frozen=True):
    """A ReplicationController, reduced to what scheduling reads."""


class ReplicaSet(Controller, frozen=True):
    """A ReplicaSet, and the Deployment that it belongs to, if any."""

    deployment: str = ""
    """The UID of the Deployment, or the like, of which it is one revision."""
    deployment_replicas: int = 0
    """What that wants over all its revisions, or 0 if it does not say."""

    @property
    def workload(self) -> str:
        return self.deployment or self.uid

    def lookups(self) -> tuple[Hashable, ...]:
        return (self.deployment,) if self.deployment and self.replicas else ()


class StatefulSet(Controller, frozen=True):
    """A StatefulSet, and the state of its rollout."""

    revision: str = ""
    """The template's."""
    first_updated: int = 0
    """Pods with a lower ordinal are made again at the revision that they had."""
    is_whole: bool = True
    """Whether all its pods are ready. If not, it may not make an evicted one again."""
    is_rolling: bool = False
    """Whether some of its pods are, or may be, of an older revision than the template or no longer wanted."""
    left_to_roll: int = 0
    """How many of those its controller is going to remove by itself."""
    surplus: int = 0
    """How many pods it has beyond those that it wants."""
    is_ordered: bool = True
    """Whether it makes a pod only when all those before it are ready."""

    @property
    def makes_pods_at_once(self) -> bool:
        return not self.is_ordered


class _LabelsSpec(wire.Wire):
    """The spec of a Service, whose selector is a plain map of labels."""

    selector: dict[str, str] | None = None


class WireService(wire.Object):
    """A Service as the API server sends it."""

    spec: _LabelsSpec = msgspec.field(default_factory=_LabelsSpec)


class _SelectorSpec(wire.Wire):
    """A spec of which only the label selector is read."""

    selector: wire.LabelSelector | None = None


class WireBySelector(wire.Object):
    """An object whose spec has a label selector, as the API server sends it."""

    spec: _SelectorSpec = msgspec.field(default_factory=_SelectorSpec)


def parse_service(service: WireService) -> Service:
    metadata = service.metadata
    return Service(metadata.uid, metadata.namespace, metadata.name, Selector.of(service.spec.selector))


class Budget(Selecting, frozen=True):
    """A PodDisruptionBudget."""

    disruptions_allowed: int
    disrupted_pods: frozenset[str]
    """Pods whose eviction the budget has already counted."""


class _BudgetStatus(wire.Wire):
    """The status of a PodDisruptionBudget."""

    disruptions_allowed: int = 0
    disrupted_pods: dict[str, Any] | None = None


class WireBudget(WireBySelector):
    """A PodDisruptionBudget as the API server sends it."""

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
