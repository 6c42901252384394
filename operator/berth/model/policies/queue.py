"""Queues: a team's guaranteed part of the cluster, and how much more it may borrow."""

import re
from collections.abc import Mapping
from typing import Annotated, Self

from msgspec import Meta, field

from berth.model.errors import BerthError
from berth.model.policies.policy import LABEL_KEY, Choice, Choosing, LabelSelector, StoredPolicy
from berth.model.record import Record
from berth.model.values.checking import leniently, strictly
from berth.model.values.frozen import EMPTY
from berth.model.values.quantity import Quantity, Resources, likely_mistake, nanos, rounded
from berth.model.values.selector import NOTHING, Selector

OF_A_CLASS = ".deviceclass.resource.k8s.io/devices"
"""After a class's name, its devices, as in a ResourceQuota."""

_Amounts = Annotated[dict[str, Annotated[str, Meta(max_length=64)] | int | float], Meta(max_length=64)]


class QueueSpec(Choosing, frozen=True, kw_only=True):
    namespace_selector: LabelSelector
    guaranteed: _Amounts = field(default_factory=dict)
    limit: _Amounts = field(default_factory=dict)
    weight: Annotated[int, Meta(ge=1, lt=2**31)] = 1
    min_runtime_seconds: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0


class Flavor(Record, frozen=True):
    """A kind of node. A node may have several."""

    nodes: Selector


class OfFlavor(str):
    """Names an amount of a resource on the nodes of one flavor. A plain name stands for the whole cluster."""

    __slots__ = ("flavor", "resource")
    resource: str
    flavor: str

    def __new__(cls, resource: str, flavor: str) -> Self:
        name = super().__new__(cls, f"{resource} of flavor {flavor}")
        name.resource, name.flavor = resource, flavor
        return name


def resource_of(name: str) -> str:
    """The resource that an amount of this name is made of."""
    return name.resource if isinstance(name, OfFlavor) else name


class TeamQueue(Record, frozen=True):
    """A Queue, ready for use. Its amounts are named by a resource, or by an `OfFlavor`."""

    choice: Choice
    guaranteed: Resources = EMPTY
    limit: Resources = EMPTY
    weight: int = 1
    min_runtime: int = 0
    problem: str | None = None
    """While there is one, the Queue's pods wait, and those that run are not reclaimed."""
    warnings: tuple[str, ...] = ()
    """About amounts that are valid, but probably not what was meant."""
    parent: str = ""
    """The Queue that its use counts toward as well."""

    @property
    def place(self) -> tuple[Choice, str]:
        """All that decides whose pods it has, and toward which Queues they count."""
        return self.choice, self.parent


NO_QUEUE = TeamQueue("", "", "", Choice(""))
"""Shared by the pods that no Queue chooses. They have no guarantee, and are never reclaimed."""


def checked_queue(uid: str, name: str, written: object) -> TeamQueue:
    """Raises `BerthError`, naming the field that is wrong."""
    spec = strictly(written, QueueSpec, "spec")
    spec.check_labels()
    guaranteed, limit = _amounts(spec.guaranteed, "spec.guaranteed"), _amounts(spec.limit, "spec.limit")
    for resource in guaranteed.keys() & limit.keys():
        if limit[resource] < guaranteed[resource]:
            mistake = likely_mistake(resource, spec.limit[resource])
            hint = f" ({mistake})" if mistake else ""
            raise BerthError(f"spec.limit.{resource}: must not be less than what is guaranteed{hint}")
    warnings = tuple(
        f"spec.{key}.{resource}: {mistake}"
        for key, amounts in (("guaranteed", spec.guaranteed), ("limit", spec.limit))
        for resource, quantity in amounts.items()
        if (mistake := likely_mistake(resource, quantity))
    )
    choice, min_runtime = Choice.of(name, spec), spec.min_runtime_seconds
    return TeamQueue(uid, "", name, choice, guaranteed, limit, spec.weight, min_runtime, warnings=warnings)


def team_queue(stored: StoredPolicy) -> TeamQueue:
    """One that is not valid still chooses its pods, if that much of it can be read."""
    try:
        return checked_queue(stored.uid, stored.name, stored.spec)
    except BerthError as error:
        try:
            choosing = leniently(stored.spec, Choosing, "spec")
        except BerthError:
            choosing = Choosing()
        chosen = choosing.namespace_selector is not None
        choice = Choice.of(stored.name, choosing) if chosen else Choice(stored.name, namespaces=NOTHING)
        return TeamQueue(stored.uid, "", stored.name, choice, problem=str(error))


def _amounts(written: Mapping[str, Quantity], path: str) -> Resources:
    amounts = {}
    for resource, quantity in written.items():
        try:
            if not re.fullmatch(LABEL_KEY, resource):
                raise BerthError("is not the name of a resource")
            amounts[resource] = nanos(quantity)
            if amounts[resource] < 0:
                raise BerthError("must not be negative")
        except BerthError as error:
            raise BerthError(f"{path}.{resource[:80]}: {error}") from None
    return rounded(amounts)
