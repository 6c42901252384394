"""The sums of what one Queue's pods are charged."""

from collections import Counter
from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple, TypeVar

from berth.model.gangs.gang import Gang
from berth.model.values.frozen import EMPTY
from berth.model.values.quantity import Resources

_Key = TypeVar("_Key")


class Charge(NamedTuple):
    """What one pod costs its Queue."""

    own: Resources = EMPTY
    shared: tuple[tuple[str, Resources], ...] = ()
    """By the UID of a claim that other pods may use too. A Queue pays for each such claim once."""

    @property
    def total(self) -> Mapping[str, int]:
        return sum_of(self.own, *(amounts for _, amounts in self.shared)) if self.shared else self.own


class Status(IntEnum):
    """A shared claim has the first of these that any of its pods has."""

    RUNNING, NOMINATED, LEAVING = range(3)


class Holding(NamedTuple):
    """How one pod counts."""

    queue: str
    charge: Charge
    status: Status
    priority: int
    node: str
    gang: Gang | None


class Account:
    """For a Queue and all those below it."""

    def __init__(self) -> None:
        self.by_status: tuple[dict[str, int], ...] = tuple({} for _ in Status)
        self.running, self.nominated, self.leaving = self.by_status
        self.by_priority: dict[int, dict[str, int]] = {}
        """What is running or nominated."""
        self.unspent: dict[str, int] = {}
        """What its started gangs have yet to take of their minResources."""
        self.claims: dict[str, Counter[tuple[Status, int, Resources]]] = {}
        """For each shared claim, how many pods use it, by their status and their priority's negative."""

    def expected(self, name: str, from_priority: int | None = None) -> int:
        """The use once the leaving pods have gone and the nominees are bound."""
        if from_priority is None:
            return self.running.get(name, 0) + self.nominated.get(name, 0)
        return sum(own.get(name, 0) for each, own in self.by_priority.items() if each >= from_priority)

    def pays_for(self, claim: str) -> bool:
        """Whether a pod that is not leaving uses this shared claim."""
        return any(status is not Status.LEAVING for status, _, _ in self.claims.get(claim, ()))

    def add(self, holding: Holding, times: int) -> None:
        """A negative number takes so many such pods off."""
        self._add_amounts(holding.status, holding.priority, holding.charge.own, times)
        for claim, amounts in holding.charge.shared:
            users = self.claims.setdefault(claim, Counter())
            self._add_claim(users, -1)
            adjust(users, (holding.status, -holding.priority, amounts), times)
            self._add_claim(users, +1)
            if not users:
                del self.claims[claim]

    def _add_claim(self, users: Counter[tuple[Status, int, Resources]], sign: int) -> None:
        if users:
            status, rank, amounts = min(users, key=lambda user: (*user[:2], sorted(user[2].items())))
            self._add_amounts(status, -rank, amounts, sign)

    def _add_amounts(self, status: Status, priority: int, amounts: Resources, times: int) -> None:
        add_to(self.by_status[status], amounts, times)
        if status is not Status.LEAVING:
            add_to(own := self.by_priority.setdefault(priority, {}), amounts, times)
            if not own:
                del self.by_priority[priority]


def adjust(totals: dict[_Key, int], key: _Key, change: int) -> None:
    if total := totals.get(key, 0) + change:
        totals[key] = total
    else:
        totals.pop(key, None)


def add_to(totals: dict[str, int], amounts: Mapping[str, int], times: int = 1) -> None:
    for name, amount in amounts.items():
        adjust(totals, name, times * amount)


def sum_of(*amounts: Mapping[str, int]) -> dict[str, int]:
    totals: dict[str, int] = {}
    for each in amounts:
        add_to(totals, each)
    return totals
