"""The affinity terms of running pods, which every later pod must be checked against.

One namespace could make that check as slow as it liked, with many pods that each have other terms. So each
namespace's terms get a budget of work for one pod. A pod whose own namespace exceeds it is not admitted. A
pod of another namespace goes on, and the terms beyond the budget are not heeded for it.
"""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from berth.model.pods.constraints import PodTerm
from berth.model.pods.pod import Pod
from berth.model.values.frozen import Labels
from berth.state.lru import Lru
from berth.state.selector_index import SelectorIndex

MOST_WORK = 20_000
"""As `PodMatcher.work` counts it: 4 for a term, and 1 for each of its conditions."""


class TermsAbout(NamedTuple):
    terms: list[PodTerm]
    is_crowded: bool
    """Whether the terms from the pod's own namespace were over the budget."""


class RunningTerms:
    def __init__(self) -> None:
        self._holders: Counter[tuple[str, PodTerm]] = Counter()
        self._inward: SelectorIndex[PodTerm] = SelectorIndex()
        """The terms that concern only the namespace of the pods that have them."""
        self._outward: dict[str, SelectorIndex[PodTerm]] = {}
        """The others, by the namespace of the pods that have them."""
        self._outward_work: Counter[str] = Counter()
        self._answers: Lru[tuple[str, Labels, Labels], TermsAbout] = Lru(64)
        self._last: tuple[tuple[str, Labels, Labels], TermsAbout] | None = None

    def __bool__(self) -> bool:
        return bool(self._holders)

    def about(self, pod: Pod, namespace_labels: Labels) -> TermsAbout:
        key = pod.namespace, pod.labels, namespace_labels
        # One decision asks several times, and comparing with the last question is quicker than hashing it.
        if self._last is None or self._last[0] != key:
            self._last = key, self._answers.remember(key, lambda: self._find(pod, namespace_labels))
        return self._last[1]

    def may_go_unheeded(self, namespace: str) -> bool:
        """Whether this namespace's terms about other namespaces are over the budget."""
        return self._outward_work[namespace] > MOST_WORK

    def change(self, namespace: str, term: PodTerm, sign: int) -> None:
        before = self._holders.get((namespace, term), 0)
        self._holders[namespace, term] = before + sign
        if not before:
            self._file(namespace, term)
        elif not before + sign:
            del self._holders[namespace, term]
            self._unfile(namespace, term)

    def _file(self, namespace: str, term: PodTerm) -> None:
        self._answers.clear()
        self._last = None
        if term.pods.only_namespace == namespace:
            self._inward.add(term, term.pods.selector, namespace)
        else:
            self._outward.setdefault(namespace, SelectorIndex()).add(term, term.pods.selector, None)
            self._outward_work[namespace] += term.pods.work

    def _unfile(self, namespace: str, term: PodTerm) -> None:
        self._answers.clear()
        self._last = None
        if term.pods.only_namespace == namespace:
            self._inward.remove(term)
            return
        self._outward[namespace].remove(term)
        self._outward_work[namespace] -= term.pods.work
        if not self._outward[namespace]:
            del self._outward[namespace], self._outward_work[namespace]

    def _find(self, pod: Pod, namespace_labels: Mapping[str, str]) -> TermsAbout:
        found: dict[PodTerm, None] = {}
        work: Counter[str] = Counter()
        for source, index in ((pod.namespace, self._inward), *self._outward.items()):
            spent = work.get(source, 0)
            for term in index.candidates(pod.labels, pod.namespace):
                spent += term.pods.work
                if spent > MOST_WORK:
                    break
                if term.pods.matches(pod.namespace, namespace_labels, pod.labels):
                    found[term] = None
            work[source] = spent
        return TermsAbout(list(found), work[pod.namespace] > MOST_WORK)
