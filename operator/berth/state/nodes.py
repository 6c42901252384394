"""All nodes at once, as columns. Every array here has one row for each node, in the same order."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from berth.model.nodes.node import Node
from berth.model.nodes.taint import Taint, Toleration, untolerated
from berth.model.pods.constraints import NodeConstraint
from berth.model.values.selector import NodeTerm, Selector
from berth.state.domains import Domains, meeting
from berth.state.lru import Lru
from berth.state.offers import only_label
from berth.state.table import Column, Derived, Ints, Mask, Rows, Table, frozen
from berth.state.tallies import Tallies

_TAINTS, _NAME, _NO_LABEL = ("taints",), ("name",), ("no label",)
_MANY_NODES, _FEW_CONDITIONS = 1000, 8
_NO_ROWS = np.zeros(0, np.int64)


class Nodes:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._nodes: list[Node] = []
        self._cordoned = Column(table, np.bool_)
        self._allocatable = Tallies(table, np.int64, columns=128)
        self._images = Tallies(table, np.int32, columns=256)
        self._image_sizes: dict[str, int] = {}
        self._label_keys: Counter[str] = Counter()
        self._domains: Lru[Hashable, Domains[Any]] = Lru(128)
        self._by_layout: Lru[Hashable, Any] = Lru(1024)
        self._by_images: Lru[Hashable, Any] = Lru(256)
        self._by_node = Derived(table, limit=256)
        self._by_load = Derived(table, limit=256)

    def __len__(self) -> int:
        return len(self._nodes)

    def __iter__(self) -> Iterator[Node]:
        return iter(self._nodes)

    def __getitem__(self, row: int) -> Node:
        return self._nodes[row]

    def row(self, name: str) -> int | None:
        return self._table.rows.get(name)

    def get(self, name: str) -> Node | None:
        row = self.row(name)
        return None if row is None else self._nodes[row]

    def at(self, rows: Rows) -> list[Node]:
        return self._nodes[rows] if isinstance(rows, slice) else [self._nodes[row] for row in rows]

    @property
    def cordoned(self) -> Mask:
        return self._cordoned.read()

    def allocatable(self, resource: str) -> Ints:
        """Millicores for cpu, bytes or a count for the rest."""
        return self._allocatable.column(resource)

    def label(self, key: str) -> Domains[str]:
        if key not in self._label_keys:
            # A pod may name any keys that it likes. Those that no node has share one column.
            return self._domains_of(_NO_LABEL, lambda node: None)
        return self._domains_of(key, lambda node: node.labels.get(key))

    def prepare_labels(self, keys: Iterable[str]) -> Iterator[None]:
        """Does the work of the first `label` for each key. In a large cluster it yields after each."""
        for key in keys:
            if key in self._label_keys and key not in self._domains and len(self) > _MANY_NODES:
                self.label(key)
                yield

    def labelled(self, keys: tuple[str, ...]) -> Domains[tuple[str, ...]]:
        """By the values of all these labels together. With no keys, the cluster is one domain."""

        def values(node: Node) -> tuple[str, ...] | None:
            return tuple(node.labels[key] for key in keys) if node.labels.keys() >= set(keys) else None

        return self._domains_of((Selector, keys), values)

    def matching(self, wanted: Selector | NodeTerm | NodeConstraint) -> Mask:
        mask: Mask = self.by_layout(wanted, lambda: frozen(self._match(wanted)))
        return mask

    def rows_matching(self, wanted: NodeConstraint) -> Ints:
        """The rows of `matching`. Quick for the many constraints that each name one node or zone."""
        if (label := only_label(wanted)) is None:
            return self.matching(wanted).nonzero()[0]
        key, value = label
        rows: dict[str | None, Ints] = self.by_layout(("rows", key), lambda: self.label(key).rows())
        return rows.get(value, _NO_ROWS)

    def named(self, *names: str) -> Mask:
        return self._names().among(names)

    def untolerated(self, tolerations: tuple[Toleration, ...], effects: tuple[str, ...]) -> Ints:
        """How many of each node's taints with these effects are not tolerated."""

        def count() -> Ints:
            sets, by_key = self.taints, dict[str, list[Toleration]]()
            for toleration in tolerations:
                by_key.setdefault(toleration.key, []).append(toleration)

            # Each node may have a list of its own, and a pod many tolerations, so no pair is tried twice.
            @cache
            def bars(taint: Taint) -> int:
                relevant = (*by_key.get(taint.key, ()), *by_key.get("", ()))
                return len(untolerated([taint], relevant, effects))

            counts = [sum(map(bars, taints or ())) for taints in sets.values]
            return frozen(np.array(counts, np.int32)[sets.codes])

        counts: Ints = self.by_layout((tolerations, effects), count)
        return counts

    @property
    def taints(self) -> Domains[tuple[Taint, ...]]:
        """Nodes grouped by their list of taints."""
        return self._domains_of(_TAINTS, lambda node: node.taints or None)

    def image_size(self, image: str) -> int | None:
        """As the first node to report the image gave it. None when no node has it."""
        return self._image_sizes.get(image)

    def with_image(self, image: str) -> Mask:
        return self._images.column(image) > 0

    def by_layout(self, key: Hashable, compute: Callable[[], Any]) -> Any:
        """Remembers a result that depends only on which nodes exist, and their labels, taints and size."""
        return self._by_layout.remember(key, compute)

    def by_images(self, key: Hashable, compute: Callable[[], Any]) -> Any:
        """The same for which nodes exist and their images, which change far more often."""
        return self._by_images.remember(key, compute)

    def by_node(self, key: Hashable, compute: Callable[[Rows], NDArray[Any]]) -> NDArray[Any]:
        """Remembers a column in which each row depends only on the key and that row's Node."""
        return self._by_node.read(key, compute)

    def by_load(self, key: Hashable, compute: Callable[[Any], Any], singly: bool = False) -> NDArray[Any]:
        """Like `by_node`, but a row may also depend on its node's pods and their storage.

        With `singly`, `compute` may also be given one row's number, and then returns one value.
        """
        return self._by_load.read(key, compute, singly)

    def by_load_resumably(
        self, key: Hashable, compute: Callable[[list[int]], ArrayLike], at_once: int = 1, width: int = 1
    ) -> Ints:
        """Like `by_load`, for a few rows `at_once`, each of `width` numbers.

        If `compute` raises, the next call goes on from those rows.
        """
        return self._by_load.read_resumably(key, compute, at_once, width)

    def unknown_by_node(self, key: Hashable) -> list[Node]:
        """The nodes that `by_node` has no current answer for."""
        return [self._nodes[row] for row in self._by_node.outdated(key)]

    def _names(self) -> Domains[str]:
        return self._domains_of(_NAME, lambda node: node.name)

    def _domains_of(self, key: Hashable, value_of: Callable[[Node], Any]) -> Domains[Any]:
        return self._domains.remember(key, lambda: Domains(self._table, self._nodes, value_of))

    def _match(self, wanted: Selector | NodeTerm | NodeConstraint) -> Mask:
        mask = np.ones(len(self), np.bool_)
        if isinstance(wanted, Selector):
            # A remedy tries a selector again without one condition after another.
            is_long = len(wanted.requirements) > _FEW_CONDITIONS
            for each in wanted.requirements:
                mask &= self.matching(Selector((each,))) if is_long else meeting(self.label(each.key), each)
        elif isinstance(wanted, NodeTerm):
            mask &= self.matching(wanted.labels)
            for requirement in wanted.fields.requirements:
                mask &= meeting(self._names(), requirement) & (requirement.key == "metadata.name")
        else:
            if wanted.terms is not None:
                mask[:] = False
                for term in wanted.terms:
                    mask |= self.matching(term)
            mask &= self.matching(wanted.selector)
        return mask

    # The rest is for the Store alone.

    def _put(self, node: Node) -> Node | None:
        old, row = self.get(node.name), self.row(node.name)
        if old == node:
            return old
        if row is None:
            row = self._table.append(node.name)
            self._nodes.append(node)
        self._nodes[row] = node
        self._cordoned.cells[row] = node.cordoned
        self._tally(node, +1)
        if old is not None:
            self._tally(old, -1)
        if old is None or old.labels != node.labels or old.taints != node.taints:
            self._by_layout.clear()
            self._count_label_keys(old, node)
            for key, domains in list(self._domains.items()):
                domains.set(row, node)
                # Values of departed nodes pile up. Starting afresh sheds them.
                if len(domains.values) > 2 * len(self) + 64:
                    del self._domains[key]
        elif old.allocatable != node.allocatable:
            self._by_layout.clear()
        if old is None or old.images != node.images:
            self._by_images.clear()
        self._by_node.touch(row)
        self._by_load.touch(row)
        return old

    def _remove(self, node: Node) -> None:
        self._tally(node, -1)
        self._count_label_keys(node, None)
        row = self._table.remove(node.name)
        self._nodes[row] = self._nodes[-1]
        self._nodes.pop()
        self._by_images.clear()
        self._by_layout.clear()
        self._by_node.touch(row)
        self._by_load.touch(row)

    def _load_changed(self, name: str) -> None:
        if (row := self._table.rows.get(name)) is not None:
            self._by_load.touch(row)

    def _count_label_keys(self, old: Node | None, new: Node | None) -> None:
        self._label_keys.update(new.labels.keys() if new else ())
        for key in old.labels if old else ():
            self._label_keys[key] -= 1
            if not self._label_keys[key]:
                del self._label_keys[key]

    def _tally(self, node: Node, sign: int) -> None:
        for resource, amount in node.allocatable.items():
            self._allocatable.add(resource, node.name, sign * amount)
        for image, size in node.images.items():
            self._images.add(image, node.name, sign)
            if self._images.by_node(image):
                self._image_sizes.setdefault(image, size)
            else:
                del self._image_sizes[image]
