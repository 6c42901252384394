"""Volumes that are on offer, found by the node label that they are tied to."""

from collections.abc import Iterable, Iterator

from berth.model.nodes.node import Node
from berth.model.pods.constraints import NodeConstraint
from berth.model.storage.storage import PersistentVolume

Label = tuple[str, str]


def only_label(wanted: NodeConstraint) -> Label | None:
    """The one label that the constraint demands, if that is all that it does."""
    terms = wanted.terms or ()
    alone = wanted.selector.requirements if wanted.terms is None else ()
    if len(terms) == 1 and not wanted.selector.requirements and not terms[0].fields.requirements:
        alone = terms[0].labels.requirements
    if len(alone) != 1 or alone[0].operator != "In" or len(alone[0].values) != 1:
        return None
    return alone[0].key, min(alone[0].values)


class Offers:
    def __init__(self) -> None:
        self._by_class: dict[str, dict[Label | None, dict[str, PersistentVolume]]] = {}

    def any_in(self, class_name: str) -> bool:
        return class_name in self._by_class

    def untied(self, class_name: str) -> tuple[PersistentVolume, ...]:
        """Those whose nodes take more to describe than one label."""
        return tuple(self._by_class.get(class_name, {}).get(None, {}).values())

    def near(self, class_name: str, nodes: Iterable[Node]) -> Iterator[PersistentVolume]:
        """All that these nodes could reach, and perhaps some more."""
        by_label = self._by_class.get(class_name, {})
        tied = len(by_label) > (None in by_label)
        labels = {label for node in nodes for label in node.labels.items()} if tied else ()
        for label in {None, *labels} & by_label.keys():
            yield from by_label[label].values()

    def _change(self, volume: PersistentVolume, sign: int) -> Label | None:
        """Returns the label of the nodes for which something changed."""
        if volume.claim_ref is not None or not volume.available:
            return None
        label, by_label = only_label(volume.nodes), self._by_class.setdefault(volume.class_name, {})
        if sign > 0:
            by_label.setdefault(label, {})[volume.uid] = volume
            return label
        del by_label[label][volume.uid]
        if not by_label[label]:
            del by_label[label]
        if not by_label:
            del self._by_class[volume.class_name]
        return label
