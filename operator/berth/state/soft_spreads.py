"""The `ScheduleAnyway` spread constraints of placed pods. One pod's move can spoil another's."""

from collections import Counter

from berth.model.pods.constraints import Spread
from berth.model.pods.pod import Pod
from berth.model.pods.spread_rules import with_label_keys
from berth.state.selector_index import SelectorIndex


class SoftSpreads:
    def __init__(self) -> None:
        self._holders: Counter[tuple[str, Spread]] = Counter()
        """By namespace and constraint."""
        self._index: SelectorIndex[tuple[str, Spread]] = SelectorIndex()

    def counting(self, pod: Pod) -> list[Spread]:
        """The constraints whose selector matches this pod."""
        nearby = (each for _, each in self._index.candidates(pod.labels, pod.namespace))
        return [constraint for constraint in nearby if constraint.selector.matches(pod.labels)]

    # The rest is for the Store alone.

    def _replace(self, old: Pod | None, new: Pod | None) -> None:
        if new is not None and new.spec.spread:
            self._count(new, +1)
        if old is not None and old.spec.spread:
            self._count(old, -1)

    def _count(self, pod: Pod, sign: int) -> None:
        for written in pod.spec.spread:
            if written.required:
                continue
            constraint = with_label_keys(written, pod.labels)
            key = pod.namespace, constraint
            if key not in self._holders:
                self._index.add(key, constraint.selector, pod.namespace)
            self._holders[key] += sign
            if not self._holders[key]:
                del self._holders[key]
                self._index.remove(key)
