"""A property of nodes, such as a label's value, as small integers that numpy can compare and count."""

from collections.abc import Callable, Hashable, Iterable
from itertools import count
from typing import Generic, TypeVar

import numpy as np

from berth.model.nodes.node import Node
from berth.model.values.selector import Requirement, as_int64
from berth.state.table import Column, Ints, Mask, Table

V = TypeVar("V", bound=Hashable)


class Domains(Generic[V]):
    """Nodes with the same value share a code. Code 0 is for nodes that have no value."""

    def __init__(self, table: Table, nodes: Iterable[Node], value_of: Callable[[Node], V | None]) -> None:
        held = list(map(value_of, nodes))
        self.values: list[V | None] = list(dict.fromkeys([None, *held]))
        """Indexed by code. It may still hold values that no node has any more."""
        self._codes: dict[V | None, int] = dict(zip(self.values, count()))
        self._value_of = value_of
        self._column = Column(table, np.int64)
        self._alone: bool | None = None
        self._numbers: tuple[Mask, Ints] | None = None
        self._column.cells[: len(held)] = list(map(self._codes.__getitem__, held))

    @property
    def codes(self) -> Ints:
        return self._column.read()

    @property
    def one_node_each(self) -> bool:
        """Whether every node is a domain of its own, as with host names. It may miss a node's departure."""
        if self._alone is None:
            sizes = np.bincount(self.codes, minlength=1)
            self._alone = bool(sizes[0] == 0 and sizes.max() <= 1)
        return self._alone

    def set(self, row: int, node: Node) -> None:
        value, self._alone = self._value_of(node), None
        code = self._column.cells[row] = self._codes.setdefault(value, len(self.values))
        if code == len(self.values):
            self.values.append(value)

    def among(self, values: Iterable[V | None]) -> Mask:
        """The nodes that have one of these values."""
        wanted = np.zeros(len(self.values), np.bool_)
        wanted[[self._codes[value] for value in values if value in self._codes]] = True
        return wanted[self.codes]

    def numbers(self) -> tuple[Mask, Ints]:
        """By code, whether the value is a whole number, and which."""
        if self._numbers is None or len(self._numbers[0]) != len(self.values):
            parsed = [as_int64(value) if isinstance(value, str) else None for value in self.values]
            is_number = np.array([each is not None for each in parsed])
            self._numbers = is_number, np.array([each or 0 for each in parsed], np.int64)
        return self._numbers

    def rows(self) -> dict[V | None, Ints]:
        """The rows of the nodes with each value."""
        ends = np.bincount(self.codes, minlength=len(self.values)).cumsum()
        return dict(zip(self.values, np.split(self.codes.argsort(kind="stable"), ends[:-1]), strict=True))

    def totals(self, amounts: Ints | Mask) -> Ints:
        """The sum of a column over each domain, indexed by code. Nodes with no value add to nothing."""
        totals = np.bincount(self.codes, weights=amounts, minlength=len(self.values)).astype(np.int64)
        totals[0] = 0
        return totals

    def shared(self, amounts: Ints) -> Ints:
        """For each node, the sum of a column over the node's domain."""
        if self.one_node_each:
            return amounts.astype(np.int64)
        return self.totals(amounts)[self.codes]

    def around(self, counts: Ints) -> Mask:
        """The nodes that share a domain with a node whose count is not zero."""
        present: Mask = counts != 0
        if self.one_node_each:
            return present
        occupied = np.zeros(len(self.values), np.bool_)
        occupied[self.codes[present]] = True
        occupied[0] = False
        return occupied[self.codes]


def meeting(domains: Domains[str], requirement: Requirement) -> Mask:
    if requirement.operator == "In":
        return domains.among(requirement.values)
    if requirement.operator == "NotIn":
        return ~domains.among(requirement.values)
    if requirement.operator in ("Exists", "DoesNotExist"):
        present: Mask = domains.codes > 0
        return present if requirement.operator == "Exists" else ~present
    bound = as_int64(min(requirement.values)) if len(requirement.values) == 1 else None
    if requirement.operator not in ("Gt", "Lt") or bound is None:
        return np.zeros(len(domains.codes), np.bool_)
    is_number, numbers = domains.numbers()
    met: Mask = is_number & (numbers > bound if requirement.operator == "Gt" else numbers < bound)
    return met[domains.codes]
