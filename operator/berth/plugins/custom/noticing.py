"""Notices which of a pod's labels or annotations a function reads."""

from collections.abc import Callable, Hashable
from typing import Any

from berth.model.values.frozen import FrozenMap, Labels


class KeysRead:
    """All that the function has read so far, of any pod."""

    def __init__(self) -> None:
        self.keys: dict[str, None] = {}
        self.everything = False

    def within(self, labels: Labels) -> Hashable:
        """A key that is equal for two sets of labels if they agree on everything that has been read."""
        return labels if self.everything else (bool(labels), *map(labels.get, self.keys))

    def noticing(self, labels: Labels) -> Labels:
        copy = _Noticing(labels)
        copy.read = self
        return copy


class _Noticing(FrozenMap[str]):
    """A copy of a pod's labels or annotations that records which keys are read."""

    __slots__ = ("read",)
    read: KeysRead


def _reading_one(method: Callable[..., Any]) -> Callable[..., Any]:
    def noticed(self: _Noticing, key: str, /, *rest: Any) -> Any:
        self.read.keys[key] = None
        return method(self, key, *rest)

    return noticed


def _reading_all(method: Callable[..., Any]) -> Callable[..., Any]:
    def noticed(self: _Noticing, /, *rest: Any) -> Any:
        self.read.everything = True
        return method(self, *rest)

    return noticed


for _name in ("__getitem__", "__contains__", "get"):
    setattr(_Noticing, _name, _reading_one(getattr(FrozenMap, _name)))
for _name in (
    *("keys", "values", "items", "copy", "__iter__", "__reversed__", "__len__", "__reduce__"),
    *("__eq__", "__ne__", "__hash__", "__repr__", "__or__", "__ror__"),
):
    setattr(_Noticing, _name, _reading_all(getattr(FrozenMap, _name)))
