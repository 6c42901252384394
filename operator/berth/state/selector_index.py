"""Finds the selectors that could match a set of labels, without trying them all."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Generic, TypeVar

from berth.model.values.selector import Selector

T = TypeVar("T", bound=Hashable)
Pair = tuple[str, str]
_Shelf = Pair | None
"""A label that the selectors on it demand. None is for those that demand no particular one."""
_COMPARED, _MOST_VALUES = 16, 256
"""Only so many of a selector's conditions are considered for filing it, each with at most so many values."""


class SelectorIndex(Generic[T]):
    """Files each item by its namespace, under a label that its selector demands.

    Dicts stand in for sets, to keep order.
    """

    def __init__(self) -> None:
        self._shelves: dict[str | None, dict[_Shelf, dict[T, None]]] = {}
        self._filed: dict[T, tuple[str | None, list[_Shelf]]] = {}

    def __len__(self) -> int:
        return len(self._filed)

    def add(self, item: T, selector: Selector, namespace: str | None = None) -> None:
        """With no namespace, the item may concern objects in any."""
        shelves = self._shelves.get(namespace, {})
        places = _narrowest(selector, shelves)
        self._filed[item] = namespace, places
        for place in places:
            self._shelves.setdefault(namespace, shelves).setdefault(place, {})[item] = None

    def remove(self, item: T) -> None:
        namespace, places = self._filed.pop(item, (None, []))
        for place in places:
            shelves = self._shelves[namespace]
            del shelves[place][item]
            if not shelves[place]:
                del shelves[place]
            if not shelves:
                del self._shelves[namespace]

    def candidates(self, labels: Mapping[str, str], namespace: str = "") -> Iterator[T]:
        """Every item whose selector matches, once each, and some whose selector does not."""
        for shelves in (self._shelves.get(namespace), self._shelves.get(None)):
            if not shelves:
                continue
            yield from shelves.get(None, ())
            if len(labels) <= len(shelves):
                for pair in labels.items():
                    yield from shelves.get(pair, ())
            else:
                for place, items in shelves.items():
                    if place is not None and labels.get(place[0]) == place[1]:
                        yield from items


def _narrowest(selector: Selector, shelves: Mapping[_Shelf, Mapping[T, object]]) -> list[_Shelf]:
    """Labels of which every match has exactly one, chosen to have few items so far."""
    choices: list[list[_Shelf]] = [
        [(each.key, value) for value in each.values]
        for each in selector.requirements[:_COMPARED]
        if each.operator == "In" and len(each.values) <= _MOST_VALUES
    ]
    return min(choices, key=lambda pairs: sum(len(shelves.get(pair, ())) for pair in pairs), default=[None])
