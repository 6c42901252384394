"""Sorts many placed pods into kinds, so that each kind can be added to the sums, or taken off, in one go."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from berth.model.gangs.gang import GANG_LABEL
from berth.model.pods.pod import Pod
from berth.model.policies.eviction import belongs_to_node


class Alike(NamedTuple):
    """Pods that add the same to a node's sums. They may differ in their volumes and in most labels."""

    pods: list[Pod]
    nodes: Counter[str]
    """How many of them each node has."""


def alike_among(pods: Iterable[Pod]) -> list[Alike]:
    kinds: dict[Hashable, list[Pod]] = defaultdict(list)
    for pod in pods:
        kinds[_kind(pod)].append(pod)
    return [Alike(each, Counter([pod.node_name for pod in each])) for each in kinds.values()]


def _kind(pod: Pod) -> Hashable:
    labels, spread = pod.labels, pod.spec.spread
    return (
        pod.namespace,
        pod.spec,
        pod.load,
        pod.owner,
        pod.terminating,
        belongs_to_node(pod),
        # These two and the spec say which gang it is in, and are quicker to read than `pod.gang`.
        labels.get(GANG_LABEL),
        pod._annotated_gang,
        tuple([labels.get(key) for each in spread for key in each.match_label_keys]) if spread else None,
    )
