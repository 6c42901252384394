"""Finds the selectors that could match a set of labels, without trying them all."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Generic, TypeVar

from berth.model.selector import Selector

T = TypeVar("T", bound=Hashable)
Pair = tuple[str, str]


def _narrowest(selector: Selector, index: Mapping[Pair, Mapping[T, object]]) -> list[Pair] | None:
    """Labels of which every match has exactly one, chosen to be rare in `index`. None if there are none."""
    choices = [[(r.key, value) for value in r.values] for r in selector.requirements if r.operator == "In"]
    return min(choices, key=lambda pairs: sum(len(index.get(pair, ())) for pair in pairs), default=None)


class SelectorIndex(Generic[T]):
    """Files each item under a label that its selector demands. Dicts stand in for sets, to keep order."""

    def __init__(self) -> None:
        self._by_label: dict[Pair, dict[T, None]] = {}
        self._unfiled: dict[T, None] = {}
        self._filed: dict[T, list[Pair]] = {}

    def __len__(self) -> int:
        return len(self._filed) + len(self._unfiled)

    def add(self, item: T, selector: Selector) -> None:
        pairs = _narrowest(selector, self._by_label)
        if pairs is None:
            self._unfiled[item] = None
            return
        self._filed[item] = pairs
        for pair in pairs:
            self._by_label.setdefault(pair, {})[item] = None

    def remove(self, item: T) -> None:
        self._unfiled.pop(item, None)
        for pair in self._filed.pop(item, ()):
            del self._by_label[pair][item]
            if not self._by_label[pair]:
                del self._by_label[pair]

    def candidates(self, labels: Mapping[str, str]) -> Iterator[T]:
        """Every item whose selector matches, once each, and some whose selector does not."""
        yield from self._unfiled
        if self._by_label:
            for pair in labels.items():
                yield from self._by_label.get(pair, ())
