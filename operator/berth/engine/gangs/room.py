"""Arithmetic on the room that a gang needs. It only rules plans out or orders them; the filters decide."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from math import ceil

import numpy as np
from numpy.typing import NDArray

from berth.engine.filtering import run_filters
from berth.engine.profile import Profile
from berth.model.eviction import belongs_to_node
from berth.model.node import HOSTNAME
from berth.model.pod import Pod
from berth.model.quantity import PODS
from berth.plugins import Cluster, Ints, Mask


def demand(pods: Iterable[Pod]) -> Counter[str]:
    total: Counter[str] = Counter()
    for requests, count in Counter(pod.requests for pod in pods).items():
        total.update({name: amount * count for name, amount in requests.items() if amount} | {PODS: count})
    return total


def free(cluster: Cluster, resource: str) -> Ints:
    return (cluster.nodes.allocatable(resource) - cluster.pods.requested(resource)).clip(min=0)


def shares(pod: Pod, cluster: Cluster) -> float:
    """The pod's size: its largest share of the largest node."""
    largest = (
        amount / (cluster.nodes.allocatable(name).max(initial=0) or 1)
        for name, amount in pod.requests.items()
    )
    return float(max(largest, default=0))


def slack(pod: Pod, cluster: Cluster) -> NDArray[np.float64]:
    """How many such pods each node has room for, as a fraction."""
    return np.minimum.reduce([free(cluster, name) / amount for name, amount in demand([pod]).items()])  # type: ignore[no-any-return]


def suitable(pod: Pod, profile: Profile, cluster: Cluster) -> Mask:
    """The nodes that could take the pod if they were empty."""
    mask = np.ones(len(cluster.nodes), np.bool_)
    for _, rejections in run_filters(pod, profile.filters, cluster):
        for rejection in rejections:
            mask &= ~rejection.nodes | rejection.preemption_helps
    return mask


def domains_by_tightness(key: str, pods: Sequence[Pod], cluster: Cluster) -> list[tuple[int, str]]:
    """Each domain with the most of these pods that it could hold, the least roomy first."""
    domains, open_nodes = cluster.nodes.label(key), ~cluster.nodes.cordoned
    smallest = min({pod.spec: pod for pod in pods}.values(), key=lambda pod: shares(pod, cluster))
    slots = domains.totals(slack(smallest, cluster).astype(np.int64) * open_nodes)
    for name in demand(pods).keys() - {PODS}:
        totals = np.bincount(domains.codes, free(cluster, name) * open_nodes, len(domains.values))
        smallest_first = np.sort([pod.requests.get(name, 0) for pod in pods]).cumsum(dtype=float)
        held = np.searchsorted(smallest_first, totals, side="right")
        slots = np.where(held < len(pods), np.minimum(slots, held), slots)
    return sorted((int(slots[code]), str(domains.values[code])) for code in np.unique(domains.codes) if code)


def lacking(wanted: Mapping[str, int], nodes: Mask, cluster: Cluster) -> dict[str, int]:
    """How much more of each resource these nodes would need between them."""
    short = {name: amount - sum(free(cluster, name)[nodes].tolist()) for name, amount in wanted.items()}
    return {name: amount for name, amount in short.items() if amount > 0}


def nodes_needed(missing: Sequence[Pod], profile: Profile, cluster: Cluster) -> tuple[int, str] | None:
    """How many more nodes, like which, would hold these pods."""
    kinds = list({pod.spec: pod for pod in missing}.values())
    able = np.logical_and.reduce([suitable(pod, profile, cluster) for pod in kinds])
    if not np.count_nonzero(able):
        return None
    total = demand(missing)
    bulk = np.maximum.reduce([n / cluster.nodes.allocatable(name).clip(min=1) for name, n in total.items()])
    like = cluster.nodes[int(np.where(able, bulk, np.inf).argmin())]
    daemons = demand(filter(belongs_to_node, cluster.pods.on(like.name)))
    count = 0
    for pod in kinds:
        each = min((like.allocatable.get(name, 0) - daemons[name]) // n for name, n in demand([pod]).items())
        if each < 1:
            return None
        shy = any(
            t.weight is None and not t.attracts and t.topology_key == HOSTNAME for t in pod.spec.pod_terms
        )
        count += ceil(
            sum(other.spec == pod.spec for other in missing) / (1 if shy or pod.spec.host_ports else each)
        )
    return count, like.name
